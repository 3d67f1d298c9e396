//===- Weights.cpp - What a program derives from its weights --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Checks.h"
#include "Runtime/Signature.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SetOperations.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;
using Kind = Plan::Buffer::Kind;

/// Adds the weights that define symbols of `size`, where `sources` do not.
static void addSourcesOf(const Size &size, const Plan &plan,
                         Program::Sources &sources) {
  size.allSymbols([&](unsigned symbol) {
    auto defines = [&](uint32_t argument) {
      return plan.arguments[argument].weight &&
             is_contained(plan.arguments[argument].shape, Size::symbol(symbol));
    };
    if (none_of(sources, defines))
      sources.insert(*find_if(seq<uint32_t>(plan.arguments.size()), defines));
    return true;
  });
}

void Program::traceSources() {
  for (auto [i, buffer] : enumerate(launchPlan.buffers))
    if (buffer.kind == Kind::Prepared)
      bufferSources[i];

  // A buffer with several writers passes the sources of each to the others, so
  // that all of them run or none does.
  for (bool hasGrown = true; std::exchange(hasGrown, false);) {
    for (const Plan::Launch &launch : launchPlan.preparations) {
      Sources sources;
      auto sizes =
          to_vector_of<Size>(concat<const Size>(launch.grid, launch.scalars));
      if (launch.when)
        sizes.push_back(launch.when->size);
      for (const Plan::Access &access : launch.pointers) {
        const Plan::Buffer &buffer = launchPlan.buffers[access.buffer];
        sizes.append({access.bytes, buffer.bytes});
        if (buffer.kind == Kind::Argument)
          sources.insert(buffer.index);
        else if (buffer.kind == Kind::Prepared)
          set_union(sources, bufferSources[access.buffer]);
      }
      for (const Size &size : sizes)
        addSourcesOf(size, launchPlan, sources);
      for (const Plan::Access &access : launch.pointers)
        if (access.written)
          hasGrown |= set_union(bufferSources[access.buffer], sources);
    }
  }
  for (auto &[buffer, sources] : bufferSources)
    addSourcesOf(launchPlan.buffers[buffer].bytes, launchPlan, sources);
}

Expected<Program::Kept>
Program::findKept(ArrayRef<Tensor> arguments,
                  ArrayRef<const Weights *> weights) const {
  Kept kept;
  for (const Weights *each : weights) {
    if (!each)
      continue;
    if (each->module != module)
      return fail("the weights were prepared by another program");
    for (const auto &[position, shape] : each->shapes)
      if (arguments[position].shape != shape)
        return fail("the weights were prepared from arguments of other shapes");
    for (const auto &[buffer, memory] : each->buffers)
      kept[buffer] = memory.get();
  }
  if (Error error = keepPacked(arguments, kept))
    return std::move(error);
  return kept;
}

Expected<Program::Steps>
Program::resolvePreparations(const std::set<uint32_t> &buffers,
                             const Symbols &symbols) const {
  return resolve(launchPlan.preparations, symbols,
                 [&](const Plan::Launch &launch) {
                   return any_of(launch.pointers, [&](const Plan::Access &a) {
                     return a.written && buffers.contains(a.buffer);
                   });
                 });
}

Expected<Weights> Program::prepare(ArrayRef<Tensor> arguments, Stream stream,
                                   ArrayRef<const Weights *> earlier) {
  std::lock_guard lock(mutex);
  Expected<Symbols> bound =
      Symbols::bind(launchPlan, arguments, /*weightsOnly=*/true);
  if (!bound)
    return bound.takeError();
  if (Error error = checkArguments(launchPlan, *bound, arguments,
                                   /*weightsOnly=*/true, *owner))
    return std::move(error);
  Expected<Kept> kept = findKept(arguments, earlier);
  if (!kept)
    return kept.takeError();

  Weights weights;
  weights.module = module;
  std::set<uint32_t> buffers;
  auto isGiven = [&](uint32_t i) { return !arguments[i].parts.empty(); };
  for (const auto &[buffer, sources] : bufferSources) {
    if (kept->contains(buffer) || !all_of(sources, isGiven))
      continue;
    buffers.insert(buffer);
    for (uint32_t source : sources)
      weights.shapes[source] = arguments[source].shape;
  }
  Expected<Steps> preparations = resolvePreparations(buffers, *bound);
  if (!preparations)
    return preparations.takeError();
  Expected<bool> capturing = owner->isCapturing(stream);
  if (!capturing)
    return capturing.takeError();
  if (*capturing)
    return fail("{0} cannot prepare weights while a graph is captured; call it "
                "once with these weights before",
                launchPlan.name);
  Expected<Inspections> inspections =
      startChecks(*preparations, /*launches=*/{}, *bound, arguments, stream);
  if (!inspections)
    return inspections.takeError();
  Ledger ledger;
  if (Error error =
          checker->reserve(ledger, *inspections, stream, /*isCaptured=*/false))
    return std::move(error);

  for (uint32_t buffer : buffers) {
    Expected<int64_t> bytes = bound->count(launchPlan.buffers[buffer].bytes);
    if (!bytes)
      return bytes.takeError();
    Handle &memory = weights.buffers[buffer];
    if (Error error = owner->allocate(*bytes).moveInto(memory))
      return std::move(error);
    owner->discard({memory.get(), static_cast<uint64_t>(*bytes)}, stream);
    (*kept)[buffer] = memory.get();
  }

  locateBuffers(arguments, {}, *kept, /*workspace=*/nullptr);
  Error error = issuePreparations(*preparations, stream);
  if (!error)
    error =
        checker->issue(ledger, *inspections, addresses, /*results=*/{}, stream);
  if (error) {
    consumeError(finish(stream));
    return std::move(error);
  }
  if (Error error = finish(stream))
    return std::move(error);
  if (Error error = checker->report(ledger, stream))
    return std::move(error);
  return weights;
}
