//===- UnrollLoops.cpp - Loops on tensors as straight code ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace rocq {
#define GEN_PASS_DEF_UNROLLLOOPSPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"
} // namespace rocq

using namespace mlir;

namespace {
struct Budget {
  int64_t trips = 4096, ops = 100'000;
};

class Unroller {
public:
  Unroller(Operation *outermost, Budget &left)
      : b(outermost->getLoc(), outermost), left(left) {}

  /// Maps the loop's results.
  LogicalResult unroll(LoopLikeOpInterface loop);
  IRMapping mapping;

private:
  LogicalResult emitTrip(LoopLikeOpInterface loop, SmallVector<Value> &carried);
  SmallVector<OpFoldResult> lookUp(ArrayRef<OpFoldResult> numbers) const;

  ImplicitLocOpBuilder b;
  Budget &left;
};
} // namespace

static bool isLoop(Operation *op) { return isa<scf::ForOp, scf::ForallOp>(op); }

SmallVector<OpFoldResult>
Unroller::lookUp(ArrayRef<OpFoldResult> numbers) const {
  return llvm::map_to_vector(numbers, [&](OpFoldResult number) -> OpFoldResult {
    auto value = dyn_cast<Value>(number);
    return value ? mapping.lookupOrDefault(value) : number;
  });
}

LogicalResult Unroller::emitTrip(LoopLikeOpInterface loop,
                                 SmallVector<Value> &carried) {
  Block &body = loop->getRegion(0).front();
  mapping.map(loop.getRegionIterArgs(), carried);
  for (Operation &op : body.without_terminator()) {
    if (isLoop(&op)) {
      if (failed(unroll(cast<LoopLikeOpInterface>(op))))
        return failure();
      continue;
    }
    if (--left.ops < 0)
      return loop->emitOpError(
          "cannot be compiled: unrolled, it has too many ops");
    // A clone leaves out the block arguments that the last trip mapped.
    op.walk([&](Block *block) {
      for (Value argument : block->getArguments())
        mapping.erase(argument);
    });
    Operation *copy = b.clone(op, mapping);
    // The bounds of an inner loop may follow from this one's counter.
    if (SmallVector<Value> folded;
        succeeded(b.tryFold(copy, folded)) && !folded.empty()) {
      mapping.map(op.getResults(), folded);
      copy->erase();
    }
  }
  auto forall = dyn_cast<scf::ForallOp>(*loop);
  if (!forall) {
    for (auto [value, yielded] : llvm::zip(carried, loop.getYieldedValues()))
      value = mapping.lookupOrDefault(yielded);
    return success();
  }
  for (auto [value, shared] : llvm::zip(carried, forall.getRegionIterArgs()))
    for (auto insert : forall.getTerminator()
                           .getBody()
                           ->getOps<tensor::ParallelInsertSliceOp>())
      if (insert.getDest() == shared)
        value = tensor::InsertSliceOp::create(
            b, insert.getLoc(), mapping.lookupOrDefault(insert.getSource()),
            value, lookUp(insert.getMixedOffsets()),
            lookUp(insert.getMixedSizes()), lookUp(insert.getMixedStrides()));
  return success();
}

LogicalResult Unroller::unroll(LoopLikeOpInterface loop) {
  auto firsts = getConstantIntValues(lookUp(*loop.getLoopLowerBounds())),
       ends = getConstantIntValues(lookUp(*loop.getLoopUpperBounds())),
       steps = getConstantIntValues(lookUp(*loop.getLoopSteps()));
  auto areSmall = [](const std::optional<SmallVector<int64_t>> &numbers) {
    return numbers && llvm::all_of(*numbers, [](int64_t number) {
             return llvm::isUInt<31>(number);
           });
  };
  if (!areSmall(firsts) || !areSmall(ends) || !areSmall(steps))
    return loop->emitOpError(
        "cannot be compiled: a loop on tensors needs constant bounds from 0 to "
        "2^31 - 1; tile only static axes");
  auto carried = llvm::map_to_vector(loop.getInits(), [&](Value value) {
    return mapping.lookupOrDefault(value);
  });
  SmallVector<Value> counters = *loop.getLoopInductionVars();
  auto count = [&](auto &self, size_t axis) -> LogicalResult {
    if (axis == counters.size())
      return emitTrip(loop, carried);
    for (int64_t at = (*firsts)[axis]; at < (*ends)[axis];
         at += (*steps)[axis]) {
      if (--left.trips < 0)
        return loop->emitOpError("cannot be compiled: the loops on tensors "
                                 "have more than 4096 trips");
      mapping.map(counters[axis],
                  arith::ConstantOp::create(
                      b, b.getIntegerAttr(counters[axis].getType(), at)));
      if (failed(self(self, axis + 1)))
        return failure();
    }
    return success();
  };
  if (failed(count(count, 0)))
    return failure();
  mapping.map(loop->getResults(), carried);
  return success();
}

namespace {
struct UnrollLoops : rocq::impl::UnrollLoopsPassBase<UnrollLoops> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      Budget left;
      for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
        if (!isLoop(&op))
          continue;
        Unroller unroller(&op, left);
        if (failed(unroller.unroll(cast<LoopLikeOpInterface>(op))))
          return signalPassFailure();
        for (Value result : op.getResults())
          result.replaceAllUsesWith(unroller.mapping.lookup(result));
        op.erase();
      }
    }
  }
};
} // namespace
