//===- SetTarget.cpp - Record the device to compile for -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"
#include "rocq/Target/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace rocq {
#define GEN_PASS_DEF_SETTARGETPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"

namespace {
struct SetTarget : impl::SetTargetPassBase<SetTarget> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto record = [&](StringRef name) {
      module->setAttr(RocqDialect::targetAttrName,
                      StringAttr::get(&getContext(), name));
    };
    // Kernels are built around a chip's waves, encodings and instructions.
    const Target *builtFor = nullptr;
    if (module->hasAttr(RocqDialect::targetAttrName) &&
        !module.getOps<gpu::GPUModuleOp>().empty())
      builtFor = getTarget(module);
    if (!target.empty())
      record(target);
    const Target *found = getTarget(module);
    if (!found)
      return signalPassFailure();
    if (builtFor && &builtFor->chip != &found->chip) {
      emitError(module.getLoc())
          << "the kernels were built for " << builtFor->chip.name
          << ", not for " << found->chip.name
          << "; compile their function again";
      return signalPassFailure();
    }
    record(found->device.name);
    if (!batchInvariant || isBatchInvariant(module))
      return;
    if (builtFor) {
      emitError(module.getLoc(),
                "the kernels were not built to be batch-invariant; compile "
                "their function again");
      return signalPassFailure();
    }
    module->setAttr(RocqDialect::batchInvariantAttrName,
                    UnitAttr::get(&getContext()));
  }
};
} // namespace
} // namespace rocq
