//===- EmulatorDevice.cpp - The emulator as a device ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Runtime/EmulatorDevice.h"
#include "Runtime/HostMemory.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Endian.h"

#include <map>

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

namespace {

struct LoadedKernel {
  emulator::Module module;
  const KernelInfo *info;
};

struct LoadedModule {
  emulator::Module module;
  StringMap<LoadedKernel> kernels;
};

/// An event: whether its latest recording has been reached.
using Recording = std::shared_ptr<bool>;

} // namespace

/// A launch whose pointers have no device addresses yet.
class EmulatorDevice::Call {
public:
  explicit Call(const KernelLaunch &source);

  /// Maps each span once, however many of the calls take it, and gives the
  /// calls their addresses.
  static Expected<emulator::Memory> bind(ArrayRef<Call *> calls);

  const emulator::Launch &launch() const { return packed; }

private:
  struct Pointer {
    std::pair<void *, std::string> region;
    uint64_t bytes;
    bool written;
    size_t offset;
  };

  emulator::Launch packed;
  std::vector<Pointer> pointers;
};

static const LoadedKernel &kernelOf(const KernelLaunch &launch) {
  return *static_cast<const LoadedKernel *>(launch.kernel);
}

EmulatorDevice::Call::Call(const KernelLaunch &source)
    : packed{kernelOf(source).module, kernelOf(source).info->name, source.grid,
             source.block} {
  packed.dynamicLdsBytes = source.dynamicLdsBytes;
  ArrayRef<int32_t> scalars = source.scalars;
  for (const KernelArgument &argument : kernelOf(source).info->arguments) {
    if (argument.isHidden())
      continue;
    packed.arguments.resize(std::max<size_t>(packed.arguments.size(),
                                             argument.offset + argument.size));
    if (!argument.isPointer()) {
      support::endian::write32le(&packed.arguments[argument.offset],
                                 scalars.consume_front());
      continue;
    }
    const KernelLaunch::Pointer &pointer = source.pointers[pointers.size()];
    pointers.push_back({{pointer.span.data, pointer.name.str()},
                        pointer.span.bytes,
                        pointer.written,
                        argument.offset});
  }
}

Expected<emulator::Memory> EmulatorDevice::Call::bind(ArrayRef<Call *> calls) {
  struct Region {
    uint64_t bytes = 0, address = 0;
    bool written = false;
  };
  std::map<std::pair<void *, std::string>, Region> regions;
  for (Call *call : calls) {
    for (const Pointer &pointer : call->pointers) {
      Region &region = regions[pointer.region];
      region.bytes = std::max(region.bytes, pointer.bytes);
      region.written |= pointer.written;
    }
  }
  emulator::Memory memory;
  for (Call *call : calls) {
    for (const Pointer &pointer : call->pointers) {
      const auto &[data, name] = pointer.region;
      Region &region = regions[pointer.region];
      if (!region.address)
        if (Error error = memory.map(name, data, region.bytes, region.written)
                              .moveInto(region.address))
          return std::move(error);
      support::endian::write64le(&call->packed.arguments[pointer.offset],
                                 region.address);
    }
  }
  return memory;
}

std::shared_ptr<EmulatorDevice> EmulatorDevice::create() {
  return std::shared_ptr<EmulatorDevice>(new EmulatorDevice);
}

void EmulatorDevice::configure(Options newOptions) {
  options = std::move(newOptions);
  random.seed(options.seed.value_or(0));
  lastChosen = nullptr;
}

Expected<Handle> EmulatorDevice::loadModule(const CodeObject &object) {
  Expected<emulator::Module> module = emulator::Module::load(object);
  if (!module)
    return module.takeError();
  return std::make_shared<LoadedModule>(LoadedModule{*module});
}

Expected<Kernel> EmulatorDevice::findKernel(const Handle &module,
                                            const std::string &name) {
  auto &loaded = *static_cast<LoadedModule *>(module.get());
  Expected<const KernelInfo &> info = loaded.module.codeObject().kernel(name);
  if (!info)
    return info.takeError();
  return &loaded.kernels.insert({name, {loaded.module, &*info}}).first->second;
}

Expected<Handle> EmulatorDevice::allocate(uint64_t bytes) {
  // Poison touches every page, and the system kills a process that has too
  // many.
  Expected<Handle> memory =
      options.poison ? allocateOnHost(bytes) : allocateLazily(bytes);
  if (!memory)
    return memory;
  return Handle(memory->get(),
                [device = weak_from_this(), memory = *memory](void *) {
                  std::shared_ptr<EmulatorDevice> self = device.lock();
                  if (!self)
                    return;
                  std::lock_guard lock(self->queueMutex);
                  if (self->isRunning || !self->queues.empty())
                    self->retired.push_back(memory);
                });
}

Expected<Handle> EmulatorDevice::createStream() {
  Handle stream = std::make_shared<char>();
  // An earlier stream may have had this address.
  std::lock_guard lock(queueMutex);
  dropped.erase(stream.get());
  return stream;
}

Expected<Handle> EmulatorDevice::createEvent() {
  return std::make_shared<Recording>();
}

Expected<Handle> EmulatorDevice::allocateShared(uint64_t bytes) {
  return allocateSharedOnHost(bytes);
}

Expected<SharedName> EmulatorDevice::nameShared(const Handle &memory) {
  return nameSharedOnHost(memory);
}

Expected<Handle> EmulatorDevice::openShared(const SharedName &name) {
  waitsForOtherProcesses = true;
  return openSharedOnHost(name);
}

Error EmulatorDevice::reach(const Device &peer) {
  if (!peer.usesHostMemory())
    return createStringError("the emulator cannot reach " + peer.name());
  return Error::success();
}

Error EmulatorDevice::upload(Span to, const void *from, Stream stream) {
  if (Error error = synchronize(stream))
    return error;
  std::copy_n(static_cast<const char *>(from), to.bytes,
              static_cast<char *>(to.data));
  return Error::success();
}

Error EmulatorDevice::download(void *to, Span from, Stream stream) {
  return upload({to, from.bytes}, from.data, stream);
}

static std::function<void()> filling(Span span, uint8_t value) {
  return [=] {
    std::fill_n(static_cast<uint8_t *>(span.data), span.bytes, value);
  };
}

Error EmulatorDevice::zero(Span span, Stream stream) {
  enqueue(stream, {.run = filling(span, 0)});
  return Error::success();
}

void EmulatorDevice::discard(Span span, Stream stream) {
  if (options.poison)
    enqueue(stream, {.run = filling(span, 0xFF)});
}

Error EmulatorDevice::launch(const KernelLaunch &launch, Stream stream) {
  enqueue(stream, {.call = std::make_shared<Call>(launch)});
  return Error::success();
}

Error EmulatorDevice::record(Event event, Stream stream) {
  Recording reached = std::make_shared<bool>(false);
  *static_cast<Recording *>(event) = reached;
  enqueue(stream, {.run = [reached] { *reached = true; }});
  return Error::success();
}

Error EmulatorDevice::await(Event event, Stream stream) {
  enqueue(stream, {.awaited = *static_cast<Recording *>(event)});
  return Error::success();
}

void EmulatorDevice::enqueue(Stream stream, Task task) {
  std::lock_guard lock(queueMutex);
  task.issued = issued++;
  task.stream = stream;
  queues[stream].push_back(std::move(task));
}

EmulatorDevice::Queue &EmulatorDevice::chooseQueue() {
  // The oldest task can always run: what it awaits was issued before it.
  auto *oldest = min_element(queues, [](const auto &a, const auto &b) {
    return a.second.front().issued < b.second.front().issued;
  });
  if (!options.seed)
    return oldest->second;

  SmallVector<Stream> ready;
  for (const auto &[stream, queue] : queues)
    if (stream == oldest->first || !queue.front().awaited ||
        *queue.front().awaited)
      ready.push_back(stream);
  // Staying on a stream lets it get far ahead, which fair choices seldom do.
  if (!is_contained(ready, lastChosen) || random() % 4 == 0)
    lastChosen = ready[random() % ready.size()];
  return queues[lastChosen];
}

EmulatorDevice::Task EmulatorDevice::takeTask() {
  Queue &queue = chooseQueue();
  Task task = std::move(queue.front());
  queue.pop_front();
  if (queue.empty())
    queues.remove_if([](const auto &entry) { return entry.second.empty(); });
  return task;
}

Expected<bool> EmulatorDevice::choose(const emulator::Launch &launch,
                                      emulator::Options &chosen) const {
  std::optional<std::vector<Dim3>> workgroups;
  if (options.chooseWorkgroups)
    if (Error error = options.chooseWorkgroups(launch.kernel, launch.grid)
                          .moveInto(workgroups))
      return std::move(error);
  chosen.workgroups = workgroups.value_or(std::vector<Dim3>());
  return !workgroups || !workgroups->empty();
}

Error EmulatorDevice::execute(Call &call) {
  emulator::Options chosen = options.emulator;
  chosen.realTime |= waitsForOtherProcesses;
  Expected<bool> runs = choose(call.launch(), chosen);
  if (!runs || (!*runs && !chosen.timing))
    return runs.takeError();
  if (!*runs)
    chosen.timing->only = true;
  Expected<emulator::Memory> memory = Call::bind(&call);
  if (!memory)
    return memory.takeError();
  Expected<emulator::Counters> counters =
      emulator::launch(call.launch(), *memory, chosen);
  if (!counters)
    return counters.takeError();
  if (options.observe)
    options.observe(call.launch(), std::move(*counters));
  return Error::success();
}

std::optional<EmulatorDevice::Task> EmulatorDevice::takeTaskFor(Stream stream) {
  std::lock_guard lock(queueMutex);
  isRunning = queues.contains(stream);
  if (isRunning)
    return takeTask();
  if (queues.empty())
    retired.clear();
  return std::nullopt;
}

Error EmulatorDevice::synchronize(Stream stream) {
  std::lock_guard running(runMutex);
  while (std::optional<Task> task = takeTaskFor(stream)) {
    if (task->run)
      task->run();
    if (Error error = task->call ? execute(*task->call) : Error::success()) {
      std::lock_guard lock(queueMutex);
      std::string message = toStringWithoutConsuming(error);
      dropped[task->stream] = message;
      for (Stream other : make_first_range(queues))
        dropped[other] = message;
      dropped.erase(stream);
      queues.clear();
      retired.clear();
      isRunning = false;
      return error;
    }
  }
  std::lock_guard lock(queueMutex);
  if (auto lost = dropped.extract(stream))
    return createStringError("a failure dropped this stream's work: " +
                             lost.mapped());
  return Error::success();
}

Expected<std::vector<emulator::Counters>> EmulatorDevice::synchronizeTogether(
    ArrayRef<std::shared_ptr<EmulatorDevice>> devices) {
  scope_exit release([&] {
    for (const std::shared_ptr<EmulatorDevice> &device : devices) {
      std::lock_guard lock(device->queueMutex);
      device->retired.clear();
      device->isRunning = false;
    }
  });
  // Fills run ahead of every launch. That is safe: a program fills only memory
  // that no earlier call leaves anything in.
  std::vector<std::pair<size_t, std::shared_ptr<Call>>> queued;
  for (auto [rank, device] : enumerate(devices)) {
    std::lock_guard lock(device->queueMutex);
    device->isRunning = true;
    while (!device->queues.empty()) {
      Task task = device->takeTask();
      if (task.run)
        task.run();
      if (task.call)
        queued.emplace_back(rank, task.call);
    }
  }
  if (queued.empty())
    return std::vector<emulator::Counters>(devices.size());

  Expected<emulator::Memory> memory = Call::bind(
      map_to_vector(queued, [](auto &entry) { return entry.second.get(); }));
  if (!memory)
    return memory.takeError();
  emulator::Options chosen = devices.front()->options.emulator;
  std::optional<std::vector<Dim3>> common;
  std::vector<std::vector<emulator::Launch>> ranks(devices.size());
  for (const auto &[rank, call] : queued) {
    Expected<bool> runs = devices.front()->choose(call->launch(), chosen);
    if (!runs)
      return runs.takeError();
    if (!*runs)
      continue;
    if (common && *common != chosen.workgroups)
      return createStringError("with several ranks, the same workgroups must "
                               "be chosen of every launch");
    common = chosen.workgroups;
    ranks[rank].push_back(call->launch());
  }
  chosen.workgroups = common.value_or(std::vector<Dim3>());
  return emulator::launchRanks(ranks, *memory, chosen);
}
