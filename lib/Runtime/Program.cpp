//===- Program.cpp - Runs a plan on a device ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Runtime/Program.h"
#include "Runtime/Signature.h"
#include "Runtime/Workspace.h"
#include "rocq/Packing/Packing.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;
using Kind = Plan::Buffer::Kind;

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

Program::Program(std::shared_ptr<Device> device, std::shared_ptr<Group> group)
    : owner(std::move(device)), group(std::move(group)) {}

Program::~Program() = default;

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
  if (Error error =
          Checker::load(*owner, launchPlan, object.chip()).moveInto(checker))
    return error;
  traceSources();
  packings = findPackings(launchPlan, object.chip());
  for (const std::shared_ptr<const Packing> &packing : packings)
    digests.push_back(packing ? packing->getDigest() : "");
  return loadConstants();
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
  constants.resize(launchPlan.buffers.size());
  addresses.resize(launchPlan.buffers.size());
  for (auto [i, buffer, memory] : enumerate(launchPlan.buffers, constants)) {
    names.push_back(launchPlan.nameOf(i));
    if (buffer.kind == Kind::Peer)
      names.back() =
          formatv("peer memory of rank {0}", group->rankAt(buffer.index));
    else if (group)
      names.back() += formatv(" of rank {0}", group->rank());
    if (buffer.data.empty())
      continue;
    if (Error error = owner->allocate(buffer.data.size()).moveInto(memory))
      return error;
    if (Error error = owner->upload({memory.get(), buffer.data.size()},
                                    buffer.data.data(), nullptr))
      return error;
  }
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

Expected<Program::Steps>
Program::resolve(ArrayRef<Plan::Launch> launches, const Symbols &symbols,
                 function_ref<bool(const Plan::Launch &)> isWanted) const {
  Steps resolved;
  resolved.usedBytes.resize(launchPlan.buffers.size());
  // Worked out only for buffers in use: an idle variant's may overflow.
  std::vector<int64_t> capacities(launchPlan.buffers.size(), -1);
  for (const Plan::Launch &launch : launches) {
    Step &step = resolved.list.emplace_back();
    if (isWanted && !isWanted(launch))
      continue;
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

/// So that after the largest call, no other allocates.
void Program::reserveForSmallerCalls(const Symbols &symbols,
                                     Steps &steps) const {
  steps.reservedBytes = steps.usedBytes;
  for (const Plan::Launch &launch : launchPlan.launches) {
    if (!launch.when ||
        symbols.evaluate(launch.when->size).value_or(0) <= launch.when->max)
      continue;
    for (const Plan::Access &access : launch.pointers) {
      uint64_t &reserved = steps.reservedBytes[access.buffer];
      if (launchPlan.buffers[access.buffer].kind == Kind::Workspace)
        reserved = std::max<int64_t>(
            reserved, symbols.evaluate(access.bytes).value_or(0));
    }
  }
}

Error Program::adoptSymbols(const Symbols &bound) {
  if (symbols != bound) {
    if (Error error = resolve(launchPlan.launches, bound).moveInto(steps))
      return error;
    reserveForSmallerCalls(bound, steps);
    symbols = bound;
  }
  return Error::success();
}

Error Program::checkShapes(ArrayRef<Tensor> arguments) {
  std::lock_guard lock(mutex);
  Expected<Symbols> bound = Symbols::bind(launchPlan, arguments);
  return bound ? adoptSymbols(*bound) : bound.takeError();
}

Expected<Inspections> Program::startChecks(const Steps &preparations,
                                           const Steps &launches,
                                           const Symbols &bound,
                                           ArrayRef<Tensor> arguments,
                                           Stream stream) {
  Expected<Inspections> inspections = checker->select(
      preparations.usedBytes, launches.usedBytes, bound, arguments);
  if (inspections)
    if (Error error =
            checker->runOnHost(*inspections, [&] { return finish(stream); }))
      return std::move(error);
  return inspections;
}

Expected<Workspace &> Program::findWorkspace(Stream stream) {
  Expected<Sequence> sequence = owner->findSequence(stream);
  if (!sequence)
    return sequence.takeError();
  auto found = find_if(workspaces, [&](const Workspace &workspace) {
    return workspace.sequence == *sequence;
  });
  if (found != workspaces.end()) {
    workspaces.splice(workspaces.begin(), workspaces, found);
    return *found;
  }

  // Nothing tells of a stream that is destroyed, so the idlest make room. A
  // graph can be replayed at any time.
  constexpr unsigned mostStreams = 32;
  unsigned streams = 1;
  if (!sequence->capture)
    workspaces.remove_if([&](const Workspace &workspace) {
      return !workspace.sequence.capture && ++streams > mostStreams;
    });
  return workspaces.emplace_front(launchPlan, *sequence);
}

void Program::locateBuffers(ArrayRef<Tensor> arguments,
                            ArrayRef<Tensor> results, const Kept &kept,
                            const Workspace *workspace) {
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
    } else if (buffer.kind == Kind::Constant) {
      address = constants[i].get();
    } else if (auto found = kept.find(i); found != kept.end()) {
      address = found->second;
    } else {
      address = workspace ? workspace->addressOf(i) : nullptr;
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

Error Program::issuePreparations(Steps &preparations, Stream stream) {
  for (auto [launch, kernel, step] :
       zip(launchPlan.preparations, preparationKernels, preparations.list))
    if (Error error = issue(launch, kernel, step, stream))
      return error;
  return Error::success();
}

Error Program::issueCall(Steps &preparations, Workspace &workspace) {
  const Sequence &sequence = workspace.sequence;
  if (Error error = issuePreparations(preparations, sequence.stream))
    return error;
  std::optional<Stream> previous;
  auto issueLaunch = [&](size_t i, Stream stream) {
    if (steps.list[i].runs &&
        std::exchange(previous, stream).value_or(stream) != stream)
      owner->stagger(launchPlan.staggerMicroseconds);
    return issue(launchPlan.launches[i], kernels[i], steps.list[i], stream);
  };
  return workspace.issue(*owner, launchPlan, issueLaunch);
}

Error Program::run(ArrayRef<Tensor> arguments, ArrayRef<Tensor> results,
                   ArrayRef<const Weights *> weights, Stream stream) {
  std::lock_guard lock(mutex);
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
  Expected<Kept> kept = findKept(arguments, weights);
  if (!kept)
    return kept.takeError();
  if (Error error = adoptSymbols(*bound))
    return error;

  std::set<uint32_t> missing;
  for (uint32_t buffer : make_first_range(bufferSources))
    if (!kept->contains(buffer))
      missing.insert(buffer);
  Expected<Steps> preparations = resolvePreparations(missing, *bound);
  if (!preparations)
    return preparations.takeError();
  Expected<Inspections> inspections =
      startChecks(*preparations, steps, *bound, arguments, stream);
  if (!inspections)
    return inspections.takeError();

  Expected<Workspace &> workspace = findWorkspace(stream);
  if (!workspace)
    return workspace.takeError();
  // A graph's sizes are fixed.
  ArrayRef<uint64_t> launched =
      workspace->sequence.capture ? steps.usedBytes : steps.reservedBytes;
  SmallVector<uint64_t, 32> bytes(launchPlan.buffers.size());
  for (auto [i, buffer] : enumerate(launchPlan.buffers))
    if (buffer.kind == Kind::Workspace || missing.contains(i))
      bytes[i] = std::max(launched[i], preparations->usedBytes[i]);
  if (Error error = workspace->reserve(*owner, launchPlan, bytes))
    return error;
  if (Error error = checker->reserve(workspace->ledger, *inspections, stream,
                                     bool(workspace->sequence.capture)))
    return error;
  for (auto [type, result] : zip(launchPlan.results, results))
    if (!type.tied)
      for (Span part : result.parts)
        owner->discard(part, stream);

  locateBuffers(arguments, results, *kept, &*workspace);
  checker->locateFlags(workspace->ledger, *inspections, addresses);
  auto issueAll = [&] {
    if (Error error = issueCall(*preparations, *workspace))
      return error;
    return checker->issue(workspace->ledger, *inspections, addresses, results,
                          stream);
  };
  Error error =
      group ? group->takeTurn(workspace->sequence, issueAll) : issueAll();
  if (error)
    distrustWorkspaces();
  return error;
}

Expected<double> Program::time(ArrayRef<Tensor> arguments,
                               ArrayRef<Tensor> results,
                               ArrayRef<const Weights *> weights,
                               unsigned repeats) {
  std::lock_guard lock(mutex);
  size_t before = workspaces.size();
  Expected<double> microseconds = owner->time(
      [&](Stream stream) { return run(arguments, results, weights, stream); },
      repeats);
  // The graph is gone, and so its workspace can go.
  if (workspaces.size() > before)
    workspaces.pop_front();
  return microseconds;
}

Error Program::wait(Stream stream) {
  if (Error error = finish(stream))
    return error;
  if (launchPlan.checks.empty())
    return Error::success();
  std::lock_guard lock(mutex);
  for (const Workspace &workspace : workspaces)
    if (workspace.sequence.stream == stream && !workspace.sequence.capture)
      if (Error error = checker->report(workspace.ledger, stream))
        return error;
  return checker->reportGraphs(stream);
}

Error Program::finish(Stream stream) {
  Error error = owner->synchronize(stream);
  if (!error && group)
    error = group->checkStatus(stream);
  if (error)
    distrustWorkspaces();
  return error;
}

void Program::distrustWorkspaces() {
  std::lock_guard lock(mutex);
  for (Workspace &workspace : workspaces)
    workspace.distrust();
  if (group)
    group->markBroken();
}
