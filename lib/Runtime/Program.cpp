//===- Program.cpp - Runs a plan on a device ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Runtime/Program.h"
#include "Runtime/Signature.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;
using Kind = Plan::Buffer::Kind;

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

Expected<std::unique_ptr<Program>> Program::load(std::shared_ptr<Device> device,
                                                 const CodeObject &object) {
  std::unique_ptr<Program> program(new Program(std::move(device), nullptr));
  if (Error error = program->initialize(object))
    return std::move(error);
  return program;
}

Expected<std::unique_ptr<Program>>
Program::load(const std::shared_ptr<Group> &group, const CodeObject &object) {
  std::unique_ptr<Program> program(new Program(group->device(), group));
  if (Error error = program->initialize(object))
    return std::move(error);
  return program;
}

Error Program::initialize(const CodeObject &object) {
  if (Error error = Plan::read(object).moveInto(launchPlan))
    return error;
  if (std::string chip = owner->chip(); !chip.empty() && chip != object.chip())
    return fail("{0} was compiled for {1}, but {2} is a {3}", launchPlan.name,
                object.chip(), owner->name(), chip);
  if (Error error = checkGroup())
    return error;
  if (Error error = loadCode(object))
    return error;
  if (Error error = loadConstants())
    return error;
  return createStreams();
}

Error Program::checkGroup() const {
  unsigned ranks = launchPlan.ranks();
  if (!group && ranks > 1)
    return fail("{0} runs on {1} ranks, so it must be loaded in a group",
                launchPlan.name, ranks);
  if (group && group->ranks() != ranks)
    return fail("{0} was compiled for {1} rank{2}, but the group has {3}",
                launchPlan.name, ranks, ranks == 1 ? "" : "s", group->ranks());
  if (group && group->isBroken())
    return createStringError("an earlier call failed and left the ranks out "
                             "of step; make a new group");
  return Error::success();
}

Error Program::loadCode(const CodeObject &object) {
  if (Error error = owner->loadModule(object).moveInto(module))
    return error;
  for (auto [launches, found] :
       {std::tie(launchPlan.preparations, preparationKernels),
        std::tie(launchPlan.launches, kernels)})
    for (const Plan::Launch &launch : launches)
      if (Error error = owner->findKernel(module, launch.kernel)
                            .moveInto(found.emplace_back()))
        return error;
  return Error::success();
}

Error Program::loadConstants() {
  memories.resize(launchPlan.buffers.size());
  addresses.resize(launchPlan.buffers.size());
  for (auto [i, buffer, memory] : enumerate(launchPlan.buffers, memories)) {
    names.push_back(launchPlan.nameOf(i));
    if (buffer.kind == Kind::Peer)
      names.back() =
          formatv("peer memory of rank {0}", group->rankAt(buffer.index));
    else if (group)
      names.back() += formatv(" of rank {0}", group->rank());
    if (buffer.data.empty())
      continue;
    if (Error error =
            owner->allocate(buffer.data.size()).moveInto(memory.handle))
      return error;
    if (Error error = owner->upload({memory.handle.get(), buffer.data.size()},
                                    buffer.data.data(), nullptr))
      return error;
  }
  return Error::success();
}

Error Program::createStreams() {
  const std::vector<Plan::Launch> &launches = launchPlan.launches;
  std::vector<bool> isAwaited(launches.size());
  std::array<std::optional<uint32_t>, Plan::maxStreams> lastOnStream;
  for (auto [i, launch] : enumerate(launches)) {
    forks.push_back(launch.stream != 0 && !lastOnStream[launch.stream] &&
                    launch.waits.empty());
    lastOnStream[launch.stream] = i;
    for (uint32_t awaited : launch.waits)
      isAwaited[awaited] = true;
  }

  for (auto [stream, last] : enumerate(lastOnStream)) {
    if (stream == 0 || !last)
      continue;
    streams.resize(stream + 1);
    if (Error error = owner->createStream().moveInto(streams.back()))
      return error;
    if (!isAwaited[*last])
      joins.push_back(*last);
    isAwaited[*last] = true;
  }

  events.resize(launches.size());
  for (auto [i, event] : enumerate(events))
    if (isAwaited[i])
      if (Error error = owner->createEvent().moveInto(event))
        return error;
  if (is_contained(forks, true))
    return owner->createEvent().moveInto(callStarted);
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Working out a call
//===----------------------------------------------------------------------===//

/// The grid of a launch, or nothing if it is skipped.
static Expected<std::optional<Dim3>> resolveGrid(const Plan::Launch &launch,
                                                 const Symbols &symbols) {
  if (launch.when) {
    Expected<int64_t> size = symbols.count(launch.when->size);
    if (!size)
      return size.takeError();
    if (*size < launch.when->min || *size > launch.when->max)
      return std::nullopt;
  }
  Expected<Shape> sizes = symbols.shape(launch.grid);
  if (!sizes)
    return sizes.takeError();
  if (is_contained(*sizes, 0))
    return std::nullopt;
  Dim3 grid;
  for (auto [axis, size, threads] : enumerate(*sizes, launch.block)) {
    // A dispatch packet counts the threads along each axis in 32 bits.
    if (size > UINT32_MAX / threads)
      return fail("{0} needs {1} workgroups along axis {2}, but the limit is "
                  "{3}",
                  launch.kernel, size, axis, UINT32_MAX / threads);
    grid[axis] = size;
  }
  return grid;
}

Expected<Program::Steps> Program::resolve(ArrayRef<Plan::Launch> launches,
                                          const Symbols &symbols) const {
  Steps resolved;
  resolved.usedBytes.resize(launchPlan.buffers.size());
  // Worked out only for buffers in use: an idle variant's may overflow.
  std::vector<int64_t> capacities(launchPlan.buffers.size(), -1);
  for (const Plan::Launch &launch : launches) {
    Step &step = resolved.list.emplace_back();
    std::optional<Dim3> grid;
    if (Error error = resolveGrid(launch, symbols).moveInto(grid))
      return std::move(error);
    if (!grid)
      continue;
    step.runs = true;
    step.grid = *grid;

    for (const Plan::Access &access : launch.pointers) {
      int64_t bytes = 0, &capacity = capacities[access.buffer];
      if (Error error = symbols.count(access.bytes).moveInto(bytes))
        return std::move(error);
      if (capacity < 0)
        if (Error error = symbols
                              .count(launchPlan.bytesOf(
                                  launchPlan.buffers[access.buffer]))
                              .moveInto(capacity))
          return std::move(error);
      if (bytes > capacity)
        return fail("the plan is invalid: {0} uses {1} bytes of {2}, which has "
                    "{3}",
                    launch.kernel, bytes, names[access.buffer], capacity);
      uint64_t &used = resolved.usedBytes[access.buffer];
      used = std::max<uint64_t>(used, bytes);
      step.pointers.push_back({.span = {.bytes = static_cast<uint64_t>(bytes)},
                               .written = access.written,
                               .name = names[access.buffer]});
    }
    for (const Size &scalar : launch.scalars) {
      std::optional<int64_t> value = symbols.evaluate(scalar);
      if (!value || !isInt<32>(*value))
        return fail("the shapes are too large: {0} takes {1} as an i32, whose "
                    "limit is {2}",
                    launch.kernel, toJSON(value ? Size(*value) : scalar),
                    INT32_MAX);
      step.scalars.push_back(static_cast<int32_t>(*value));
    }
  }
  return resolved;
}

Error Program::adoptSymbols(const Symbols &bound) {
  if (symbols != bound) {
    if (Error error = resolve(launchPlan.launches, bound).moveInto(steps))
      return error;
    symbols = bound;
  }
  return Error::success();
}

Error Program::checkShapes(ArrayRef<Tensor> arguments) {
  Expected<Symbols> bound = Symbols::bind(launchPlan, arguments);
  return bound ? adoptSymbols(*bound) : bound.takeError();
}

Error Program::runChecks(const Steps &resolved, const Symbols &bound,
                         ArrayRef<Tensor> arguments, Stream stream) {
  if (!owner->usesHostMemory())
    return Error::success();
  for (const Plan::Check &check : launchPlan.checks) {
    if (resolved.usedBytes[check.buffer] == 0 ||
        !errorToBool(checkContents(launchPlan, check, bound, arguments)))
      continue;
    // The argument may be a result of a call that is still queued.
    if (Error error = wait(stream))
      return error;
    if (Error error = checkContents(launchPlan, check, bound, arguments))
      return error;
  }
  return Error::success();
}

Error Program::checkWeights(ArrayRef<Tensor> arguments,
                            const Weights *weights) const {
  if (!weights) {
    bool needsWeights = any_of(launchPlan.buffers, [](const Plan::Buffer &b) {
      return b.kind == Kind::Prepared;
    });
    return needsWeights ? fail("the weights of {0} must be prepared first",
                               launchPlan.name)
                        : Error::success();
  }
  if (weights->module != module)
    return fail("the weights were prepared by another program");
  Expected<Symbols> bound =
      Symbols::bind(launchPlan, arguments, /*weightsOnly=*/true);
  if (!bound)
    return bound.takeError();
  if (*bound != weights->symbols)
    return fail("the weights were prepared from arguments of other shapes");
  return Error::success();
}

Error Program::reserveWorkspace(Stream stream) {
  std::optional<bool> capturing;
  for (auto [buffer, memory, bytes] :
       zip(launchPlan.buffers, memories, steps.usedBytes)) {
    if (buffer.kind != Kind::Workspace || bytes == 0)
      continue;
    if (!capturing)
      if (Error error = owner->isCapturing(stream).moveInto(capturing))
        return error;
    bool grows = bytes > memory.bytes;
    bool needsZeros = buffer.zeroed && (grows || !memory.holdsZeros);
    if (*capturing && (grows || needsZeros))
      return fail("{0} cannot set up its workspace while a graph is captured; "
                  "call it once with these shapes before",
                  launchPlan.name);
    if (grows) {
      // Freeing waits for the work that uses the memory.
      if (memory.captured)
        retired.push_back(memory.handle);
      memory = {};
      if (Error error = owner->allocate(bytes).moveInto(memory.handle))
        return error;
      memory.bytes = bytes;
    }
    if (needsZeros) {
      if (Error error =
              owner->zero({memory.handle.get(), memory.bytes}, stream))
        return error;
      memory.holdsZeros = true;
    }
    memory.captured |= *capturing;
  }
  return Error::success();
}

void Program::locateBuffers(ArrayRef<Tensor> arguments,
                            ArrayRef<Tensor> results, const Weights *weights) {
  for (auto [i, buffer, address] : enumerate(launchPlan.buffers, addresses)) {
    if (buffer.kind == Kind::Argument || buffer.kind == Kind::Result) {
      ArrayRef<Tensor> tensors =
          buffer.kind == Kind::Argument ? arguments : results;
      // A preparation is given no results, and of the arguments only weights.
      bool isGiven = buffer.index < tensors.size() &&
                     buffer.part < tensors[buffer.index].parts.size();
      address =
          isGiven ? tensors[buffer.index].parts[buffer.part].data : nullptr;
    } else if (buffer.kind == Kind::Peer) {
      address = group->memoryOf(group->rankAt(buffer.index));
    } else {
      address = buffer.kind == Kind::Prepared ? weights->buffers[i].get()
                                              : memories[i].handle.get();
    }
  }
}

//===----------------------------------------------------------------------===//
// Issuing it
//===----------------------------------------------------------------------===//

Error Program::issue(const Plan::Launch &launch, Kernel kernel, Step &step,
                     Stream stream) {
  if (!step.runs)
    return Error::success();
  for (auto [access, pointer] : zip(launch.pointers, step.pointers))
    pointer.span.data = addresses[access.buffer];
  if (Error error = owner->launch(
          {kernel, step.grid, launch.block, step.pointers, step.scalars},
          stream))
    return createStringError("cannot launch " + launch.kernel + ": " +
                             toString(std::move(error)));
  return Error::success();
}

Expected<Weights> Program::prepare(ArrayRef<Tensor> arguments, Stream stream) {
  Weights weights;
  weights.module = module;
  if (Error error = Symbols::bind(launchPlan, arguments, /*weightsOnly=*/true)
                        .moveInto(weights.symbols))
    return std::move(error);
  if (Error error = checkArguments(launchPlan, weights.symbols, arguments,
                                   /*weightsOnly=*/true, *owner))
    return std::move(error);
  Expected<Steps> resolved = resolve(launchPlan.preparations, weights.symbols);
  if (!resolved)
    return resolved.takeError();
  if (Error error = runChecks(*resolved, weights.symbols, arguments, stream))
    return std::move(error);
  Expected<bool> capturing = owner->isCapturing(stream);
  if (!capturing)
    return capturing.takeError();
  if (*capturing)
    return fail("{0} cannot prepare weights while a graph is captured; call it "
                "once with these weights before",
                launchPlan.name);

  weights.buffers.resize(launchPlan.buffers.size());
  for (auto [buffer, handle] : zip(launchPlan.buffers, weights.buffers)) {
    if (buffer.kind != Kind::Prepared)
      continue;
    Expected<int64_t> bytes = weights.symbols.count(buffer.bytes);
    if (!bytes)
      return bytes.takeError();
    if (Error error = owner->allocate(*bytes).moveInto(handle))
      return std::move(error);
    owner->discard({handle.get(), static_cast<uint64_t>(*bytes)}, stream);
  }

  locateBuffers(arguments, {}, &weights);
  for (auto [launch, kernel, step] :
       zip(launchPlan.preparations, preparationKernels, resolved->list)) {
    if (Error error = issue(launch, kernel, step, stream)) {
      consumeError(wait(stream));
      return std::move(error);
    }
  }
  if (Error error = wait(stream))
    return std::move(error);
  return weights;
}

/// After a failure only the launches are left out. The events still bring every
/// stream back to the caller's, so that waiting for that one waits for all.
Error Program::issueLaunches(Stream stream) {
  std::optional<std::string> failure;
  auto attempt = [&](Error error) {
    if (error && !failure)
      failure = toString(std::move(error));
    else
      consumeError(std::move(error));
  };

  if (callStarted)
    attempt(owner->record(callStarted.get(), stream));
  std::optional<uint32_t> previous;
  for (auto [i, launch, step] : enumerate(launchPlan.launches, steps.list)) {
    Stream own = launch.stream == 0 ? stream : streams[launch.stream].get();
    if (forks[i])
      attempt(owner->await(callStarted.get(), own));
    for (uint32_t awaited : launch.waits)
      attempt(owner->await(events[awaited].get(), own));
    if (step.runs && !failure) {
      if (previous.value_or(launch.stream) != launch.stream)
        owner->stagger(launchPlan.staggerMicroseconds);
      previous = launch.stream;
      attempt(issue(launch, kernels[i], step, own));
    }
    if (events[i])
      attempt(owner->record(events[i].get(), own));
  }
  for (uint32_t last : joins)
    attempt(owner->await(events[last].get(), stream));
  return failure ? createStringError(*failure) : Error::success();
}

Error Program::run(ArrayRef<Tensor> arguments, ArrayRef<Tensor> results,
                   const Weights *weights, Stream stream) {
  if (Error error = checkGroup())
    return error;
  Expected<Symbols> bound = Symbols::bind(launchPlan, arguments);
  if (!bound)
    return bound.takeError();
  if (Error error = checkArguments(launchPlan, *bound, arguments,
                                   /*weightsOnly=*/false, *owner))
    return error;
  if (Error error =
          checkResults(launchPlan, *bound, arguments, results, *owner))
    return error;
  if (Error error = checkWeights(arguments, weights))
    return error;
  if (Error error = adoptSymbols(*bound))
    return error;
  if (Error error = runChecks(steps, *bound, arguments, stream))
    return error;
  if (Error error = reserveWorkspace(stream))
    return error;

  for (const Tensor &result : results)
    for (Span part : result.parts)
      owner->discard(part, stream);
  for (auto [buffer, memory, bytes] :
       zip(launchPlan.buffers, memories, steps.usedBytes))
    if (buffer.kind == Kind::Workspace && !buffer.zeroed)
      owner->discard({memory.handle.get(), bytes}, stream);

  locateBuffers(arguments, results, weights);
  Error error = issueLaunches(stream);
  if (error)
    distrustWorkspace();
  return error;
}

Error Program::wait(Stream stream) {
  Error error = owner->synchronize(stream);
  if (!error && group)
    error = group->checkStatus(stream);
  if (error)
    distrustWorkspace();
  return error;
}

/// A call that stopped halfway has not put its zeros back.
void Program::distrustWorkspace() {
  for (Memory &memory : memories)
    memory.holdsZeros = false;
  if (group)
    group->markBroken();
}
