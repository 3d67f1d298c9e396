//===- SetTarget.cpp - Record the device to compile for -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"
#include "rocq/Target/Target.h"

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
    if (!target.empty())
      record(target);
    const Target *found = getTarget(module);
    if (!found)
      return signalPassFailure();
    record(found->device.name);
  }
};
} // namespace
} // namespace rocq
