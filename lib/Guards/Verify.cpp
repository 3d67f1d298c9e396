//===- Verify.cpp - Typos on which MLIR's verifiers crash -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Guards/Source.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

static bool isSet(ArrayRef<int64_t> axes) {
  SmallVector<int64_t> sorted(axes);
  llvm::sort(sorted);
  return llvm::adjacent_find(sorted) == sorted.end();
}

/// On these, upstream reads or writes out of bounds, and need not crash at
/// once. Nothing has been verified, so any attribute may be missing.
static LogicalResult checkAxes(Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([](tensor::ConcatOp concat) -> LogicalResult {
        if (IntegerAttr axis = concat.getDimAttr();
            axis && axis.getValue().isNegative())
          return concat.emitOpError("has a negative axis");
        return success();
      })
      .Case([](linalg::BroadcastOp broadcast) -> LogicalResult {
        DenseI64ArrayAttr axes = broadcast.getDimensionsAttr();
        if (axes && !isSet(axes))
          return broadcast.emitOpError("names an axis twice");
        return success();
      })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
          [](auto reshape) -> LogicalResult {
            ArrayAttr groups = reshape.getReassociationAttr();
            if (groups && llvm::is_contained(
                              groups, ArrayAttr::get(reshape.getContext(), {})))
              return reshape.emitOpError("has an empty group of axes");
            return success();
          })
      .Default(success());
}

LogicalResult rocq::verifySource(Operation *source) {
  WalkResult checked =
      source->walk([](Operation *op) { return WalkResult(checkAxes(op)); });
  return checked.wasInterrupted() ? failure() : verify(source);
}
