//===- HostCall.h - One call of a plan, in host memory ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_TEST_HOSTCALL_H
#define ROCQ_TEST_HOSTCALL_H

#include "rocq/Runtime/Program.h"

#include <random>

namespace rocq::runtime {

/// Made-up arguments for a program on the emulator, and room for its results.
class HostCall {
public:
  /// Each dynamic dimension is `extent`. No part gets more than `maxBytes`.
  HostCall(const Plan &plan, int64_t extent, int64_t maxBytes,
           unsigned seed = 0) {
    std::vector<int64_t> symbols(Size::maxSymbols, extent);
    auto allocate = [&](const Plan::Tensor &type, Tensor &tensor,
                        Parts &parts) {
      for (const Size &size : type.shape)
        tensor.shape.push_back(size.evaluate(symbols).value_or(0));
      for (const Plan::Part &part : type.parts) {
        int64_t bytes = part.bytes().evaluate(symbols).value_or(0);
        parts.emplace_back(std::clamp<int64_t>(bytes, 0, maxBytes));
        tensor.parts.push_back({parts.back().data(), parts.back().size()});
      }
    };
    for (const Plan::Tensor &type : plan.arguments)
      allocate(type, arguments.emplace_back(), inputs);
    for (const Plan::Tensor &type : plan.results)
      allocate(type, results.emplace_back(), outputs);
    // Such bytes make small, finite numbers in every format.
    std::minstd_rand random(seed + 1);
    for (std::vector<uint8_t> &part : inputs)
      for (uint8_t &byte : part)
        byte = random() & 0x37;
  }

  HostCall(const HostCall &) = delete;

  /// Prepares the weights if that is yet to do, and issues the call.
  llvm::Error issue(Program &program, Stream stream = nullptr) {
    if (!weights)
      if (llvm::Error error =
              program.prepare(arguments, stream).moveInto(weights))
        return error;
    return program.run(arguments, results, &*weights, stream);
  }

  using Parts = std::vector<std::vector<uint8_t>>;
  Parts outputs;

private:
  Parts inputs;
  std::vector<Tensor> arguments, results;
  std::optional<Weights> weights;
};

} // namespace rocq::runtime

#endif // ROCQ_TEST_HOSTCALL_H
