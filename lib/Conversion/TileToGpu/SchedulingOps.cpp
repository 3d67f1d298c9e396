//===- SchedulingOps.cpp - Copies to LDS, waits and hints -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Planning/Schedule.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

static LogicalResult lowerOpaqueCopy(OpaqueCopyOp op, PatternRewriter &rewriter,
                                     const Chip &) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, placeIn(b, "v", op.getValue()));
  return success();
}

ArrayAttr tile::getLdsCopyScope(MLIRContext *context) {
  auto name = StringAttr::get(context, "copies to LDS");
  auto domain = LLVM::AliasScopeDomainAttr::get(
      context, StringAttr::get(context, "rocq"), StringAttr());
  return ArrayAttr::get(
      context, LLVM::AliasScopeAttr::get(context, name, domain, StringAttr()));
}

static LogicalResult lowerLoadToLds(LoadToLdsOp op, PatternRewriter &rewriter,
                                    const Chip &chip) {
  if (!chip.has(Feature::WideLdsLoads))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto load = ROCDL::RawPtrBufferLoadLdsOp::create(
      b, TypeRange(),
      ValueRange{op.getDescriptor(), getLdsPointer(b, op, op.getLdsOffset()),
                 Int(copyBytes).get(b), op.getOffset(), op.getUniformOffset(),
                 Int(op.getSkip()).get(b), Int(0).get(b)});
  load.setAliasScopes(getLdsCopyScope(b.getContext()));
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lowerWaitCount(WaitCountOp op, PatternRewriter &rewriter,
                                    const Chip &) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  waitForCounters(b, {.loads = op.getCount()});
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult
lowerSchedBarrier(SchedBarrierOp op, PatternRewriter &rewriter, const Chip &) {
  rewriter.replaceOpWithNewOp<amdgpu::SchedBarrierOp>(
      op, amdgpu::sched_barrier_opt_enum::none);
  return success();
}

void tile::populateSchedulingPatterns(RewritePatternSet &patterns,
                                      const Target &target) {
  addLowering(patterns, target, lowerOpaqueCopy);
  addLowering(patterns, target, lowerLoadToLds);
  addLowering(patterns, target, lowerWaitCount);
  addLowering(patterns, target, lowerSchedBarrier);
}
