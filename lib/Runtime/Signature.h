//===- Signature.h - Checks a call against the plan -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_SIGNATURE_H
#define ROCQ_RUNTIME_SIGNATURE_H

#include "rocq/Runtime/Program.h"

#include "llvm/Support/FormatVariadic.h"

namespace rocq::runtime {

/// A mistake of the caller's, as opposed to a failure of the device.
template <typename... Values>
llvm::Error fail(const char *format, const Values &...values) {
  return llvm::createStringError(
      std::make_error_code(std::errc::invalid_argument),
      llvm::formatv(format, values...).str());
}

/// Checks the plan's requirements, or only those of the weights. The arguments
/// have the ranks that the plan gives them.
llvm::Error checkRequirements(const Plan &plan,
                              llvm::ArrayRef<Tensor> arguments,
                              bool weightsOnly);

/// Checks the parts of the arguments that are not packed, or only of weights.
llvm::Error checkArguments(const Plan &plan, const Symbols &symbols,
                           llvm::ArrayRef<Tensor> arguments, bool weightsOnly,
                           const Device &device);

/// In weights of this shape. Nothing if no memory could hold them.
std::optional<int64_t> countMatrices(const Packing &packing,
                                     llvm::ArrayRef<int64_t> shape);
/// For an argument that has no packing.
llvm::Error refusePacked(const Plan &plan, size_t argument);

/// Checks the shapes and parts of the results, and that they overlap nothing.
llvm::Error checkResults(const Plan &plan, const Symbols &symbols,
                         llvm::ArrayRef<Tensor> arguments,
                         llvm::ArrayRef<Tensor> results, const Device &device);

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_SIGNATURE_H
