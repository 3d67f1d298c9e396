//===- Distribute.cpp - From tiles to what a lane holds -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"
#include "rocq/Conversion/KernelPasses.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace rocq {
#define GEN_PASS_DEF_DISTRIBUTEPASS
#include "rocq/Conversion/KernelPasses.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

namespace {
struct Distribute : rocq::impl::DistributePassBase<Distribute> {
  void runOnOperation() override {
    Lowerings lowerings;
    populateArriveLowering(lowerings);
    populateButterfliesLowering(lowerings);
    populateCodecLowerings(lowerings);
    populateControlFlowLowerings(lowerings);
    populateGatherLowerings(lowerings);
    populateGlobalMemoryLowerings(lowerings);
    populateLdsLowerings(lowerings);
    populateMatrixLowerings(lowerings);
    populateQuantizeLowerings(lowerings);
    populateReduceLowerings(lowerings);
    populateScatterLowerings(lowerings);
    populateShapeLowerings(lowerings);

    if (failed(forEachKernel(getOperation(), [&](gpu::GPUFuncOp kernel,
                                                 const Target &target) {
          return Distributor(kernel, target, lowerings).lower(kernel.front());
        })))
      signalPassFailure();
  }
};
} // namespace
