//===- FuzzCodeObject.cpp - Any bytes as an HSACO -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Runtime/EmulatorDevice.h"
#include "rocq/Runtime/Program.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

/// Keeps a damaged size from taking all memory, which is no fault.
static constexpr int64_t maxBytes = 1 << 20;

static Error allocate(ArrayRef<Plan::Tensor> types, ArrayRef<int64_t> symbols,
                      std::vector<Tensor> &tensors, std::vector<Handle> &held) {
  for (const Plan::Tensor &type : types) {
    Tensor &tensor = tensors.emplace_back();
    for (const Size &size : type.shape)
      tensor.shape.push_back(size.evaluate(symbols).value_or(0));
    for (const Plan::Part &part : type.parts) {
      uint64_t bytes = std::clamp<int64_t>(
          part.bytes().evaluate(symbols).value_or(0), 0, maxBytes);
      if (Error error = allocateLazily(bytes).moveInto(held.emplace_back()))
        return error;
      tensor.parts.push_back({held.back().get(), bytes});
    }
  }
  return Error::success();
}

/// Runs the first workgroup of each launch, with every check on.
static Error run(StringRef bytes) {
  Expected<CodeObject> object = CodeObject::read(bytes);
  if (!object)
    return object.takeError();
  std::shared_ptr<EmulatorDevice> device = EmulatorDevice::create();
  device->configure({.emulator = {.stepLimit = 2000, .threads = 1},
                     .poison = false,
                     .chooseWorkgroups = [](StringRef, Dim3) {
                       return std::optional(std::vector<Dim3>(1));
                     }});
  std::unique_ptr<Program> program;
  if (Error error = Program::load(device, *object).moveInto(program))
    return error;

  const Plan &plan = program->plan();
  std::vector<int64_t> symbols(Size::maxSymbols, 3);
  for (const Plan::Buffer &buffer : plan.buffers)
    if (buffer.zeroed && buffer.bytes.evaluate(symbols) > maxBytes)
      return Error::success();
  std::vector<Handle> held;
  std::vector<Tensor> arguments, results;
  if (Error error = allocate(plan.arguments, symbols, arguments, held))
    return error;
  if (Error error = allocate(plan.results, symbols, results, held))
    return error;
  Expected<Weights> weights = program->prepare(arguments);
  if (!weights)
    return weights.takeError();
  if (Error error = program->run(arguments, results, &*weights))
    return error;
  return program->wait();
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  consumeError(run({data, size}));
  return 0;
}
