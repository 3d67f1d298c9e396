//===- QuantizeActivations.cpp - A pass on tensors ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace {
/// Makes W4A6 of W4A16.
struct QuantizeActivations
    : PassWrapper<QuantizeActivations, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(QuantizeActivations)

  StringRef getArgument() const override { return "quantize-activations"; }
  StringRef getDescription() const override {
    return "Quantize the plain activations of each matmul to MXFP6";
  }

  void runOnOperation() override {
    getOperation().walk([](rocq::MatmulOp matmul) {
      auto plain = dyn_cast<RankedTensorType>(matmul.getLhs().getType());
      if (!plain)
        return;
      OpBuilder builder(matmul);
      auto type =
          rocq::QuantizedType::get(builder.getContext(), plain.getShape(),
                                   *rocq::findPreset("mxfp6_e2m3"));
      matmul.getLhsMutable().assign(rocq::QuantizeOp::create(
          builder, matmul.getLoc(), type, matmul.getLhs()));
    });
  }
};
} // namespace

void registerQuantizeActivations() { PassRegistration<QuantizeActivations>(); }
