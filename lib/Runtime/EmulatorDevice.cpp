//===- EmulatorDevice.cpp - The emulator as a device ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Runtime/EmulatorDevice.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Endian.h"

#include <cstring>
#include <sys/mman.h>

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

Expected<Handle> rocq::runtime::allocateLazily(uint64_t bytes) {
  size_t length = std::max<uint64_t>(bytes, 1);
  void *data = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED)
    return createStringError("out of memory: cannot allocate " + Twine(bytes) +
                             " bytes on the host");
  return Handle(data, [length](void *data) { munmap(data, length); });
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
  Expected<Handle> memory = allocateLazily(bytes);
  if (!memory)
    return memory;
  return Handle(memory->get(),
                [device = weak_from_this(), memory = *memory](void *) {
                  std::shared_ptr<EmulatorDevice> self = device.lock();
                  if (self && !self->queues.empty())
                    self->retired.push_back(memory);
                });
}

Expected<Handle> EmulatorDevice::createStream() {
  return std::make_shared<char>();
}

Expected<Handle> EmulatorDevice::createEvent() {
  return std::make_shared<Recording>();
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

static Error fillWith(Span span, uint8_t value) {
  std::fill_n(static_cast<uint8_t *>(span.data), span.bytes, value);
  return Error::success();
}

Error EmulatorDevice::zero(Span span, Stream stream) {
  enqueue(stream, [span] { return fillWith(span, 0); });
  return Error::success();
}

void EmulatorDevice::discard(Span span, Stream stream) {
  if (options.poison)
    enqueue(stream, [span] { return fillWith(span, 0xFF); });
}

/// Maps each span once, however often the kernel takes it, and returns the
/// address of each pointer.
static Expected<SmallVector<uint64_t>>
mapPointers(ArrayRef<KernelLaunch::Pointer> pointers,
            emulator::Memory &memory) {
  SmallVector<uint64_t> addresses;
  for (const KernelLaunch::Pointer &pointer : pointers) {
    auto isSame = [&](const KernelLaunch::Pointer &other) {
      return other.span.data == pointer.span.data && other.name == pointer.name;
    };
    size_t first = find_if(pointers, isSame) - pointers.begin();
    if (first < addresses.size()) {
      addresses.push_back(addresses[first]);
      continue;
    }
    uint64_t bytes = 0;
    bool written = false;
    for (const auto &same : make_filter_range(pointers, isSame)) {
      bytes = std::max(bytes, same.span.bytes);
      written |= same.written;
    }
    if (Error error =
            memory.map(pointer.name.str(), pointer.span.data, bytes, written)
                .moveInto(addresses.emplace_back()))
      return std::move(error);
  }
  return addresses;
}

Error EmulatorDevice::launch(const KernelLaunch &launch, Stream stream) {
  const auto &kernel = *static_cast<const LoadedKernel *>(launch.kernel);
  emulator::Memory memory;
  SmallVector<uint64_t> values;
  if (Error error = mapPointers(launch.pointers, memory).moveInto(values))
    return error;
  for (int32_t scalar : launch.scalars)
    values.push_back(static_cast<uint32_t>(scalar));

  emulator::Launch packed{kernel.module, kernel.info->name, launch.grid,
                          launch.block};
  auto isExplicit = [](const KernelArgument &a) { return !a.isHidden(); };
  for (auto [argument, value] :
       zip(make_filter_range(kernel.info->arguments, isExplicit), values)) {
    size_t size = std::min<size_t>(argument.size, sizeof(value));
    packed.arguments.resize(
        std::max(packed.arguments.size(), argument.offset + size));
    support::ulittle64_t bytes(value);
    std::memcpy(&packed.arguments[argument.offset], &bytes, size);
  }
  enqueue(stream,
          [this, packed = std::move(packed), memory = std::move(memory)] {
            return execute(packed, memory);
          });
  return Error::success();
}

Error EmulatorDevice::execute(const emulator::Launch &launch,
                              const emulator::Memory &memory) {
  emulator::Options chosen = options.emulator;
  if (options.chooseWorkgroups) {
    std::optional<std::vector<Dim3>> workgroups;
    if (Error error = options.chooseWorkgroups(launch.kernel, launch.grid)
                          .moveInto(workgroups))
      return error;
    if (workgroups && workgroups->empty())
      return Error::success();
    chosen.workgroups = workgroups.value_or(std::vector<Dim3>());
  }
  Expected<emulator::Counters> counters =
      emulator::launch(launch, memory, chosen);
  if (!counters)
    return counters.takeError();
  if (options.observe)
    options.observe(launch, std::move(*counters));
  return Error::success();
}

Error EmulatorDevice::record(Event event, Stream stream) {
  Recording reached = std::make_shared<bool>(false);
  *static_cast<Recording *>(event) = reached;
  enqueue(stream, [reached] {
    *reached = true;
    return Error::success();
  });
  return Error::success();
}

Error EmulatorDevice::await(Event event, Stream stream) {
  enqueue(
      stream, [] { return Error::success(); },
      *static_cast<Recording *>(event));
  return Error::success();
}

void EmulatorDevice::enqueue(Stream stream, std::function<Error()> run,
                             std::shared_ptr<bool> awaited) {
  queues[stream].push_back({std::move(run), std::move(awaited), issued++});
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

Error EmulatorDevice::synchronize(Stream stream) {
  while (queues.contains(stream)) {
    Queue &queue = chooseQueue();
    Task task = std::move(queue.front());
    queue.pop_front();
    if (queue.empty())
      queues.remove_if([](const auto &entry) { return entry.second.empty(); });
    if (Error error = task.run()) {
      queues.clear();
      retired.clear();
      return error;
    }
  }
  if (queues.empty())
    retired.clear();
  return Error::success();
}
