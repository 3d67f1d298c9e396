//===- custom-opt.cpp - rocq-opt, with one more pass ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Pipelines/Pipelines.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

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

int main(int argc, char **argv) {
  rocq::registerPasses();
  PassRegistration<QuantizeActivations>();
  DialectRegistry registry;
  rocq::registerDialects(registry);
  return asMainReturnCode(MlirOptMain(argc, argv, "custom-opt\n", registry));
}
