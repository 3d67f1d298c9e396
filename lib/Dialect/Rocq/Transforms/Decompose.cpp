//===- Decompose.cpp - Spells ops as simpler ones -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Argmax.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace rocq {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;

static void carryScalar(func::FuncOp function, BlockArgument argument) {
  Type type = argument.getType();
  RankedTensorType carrier = getScalarCarrier(type);
  if (!carrier)
    return;
  auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
  argument.setType(carrier);
  function.setArgAttr(argument.getArgNumber(), RocqDialect::scalarAttrName,
                      TypeAttr::get(type));

  auto b = ImplicitLocOpBuilder::atBlockBegin(argument.getLoc(),
                                              argument.getOwner());
  Value number = tensor::DimOp::create(b, argument, 0);
  if (!type.isIndex()) {
    Type bits = b.getIntegerType(type.getIntOrFloatBitWidth());
    number = arith::IndexCastUIOp::create(b, bits, number);
    for (int64_t axis = 1; axis + 1 < carrier.getRank(); ++axis) {
      Value piece = arith::IndexCastUIOp::create(
          b, bits, tensor::DimOp::create(b, argument, axis));
      Value shift =
          arith::ConstantIntOp::create(b, bits, axis * scalarPieceBits);
      number = arith::OrIOp::create(b, number,
                                    arith::ShLIOp::create(b, piece, shift));
    }
    number = b.createOrFold<arith::BitcastOp>(type, number);
  }
  for (OpOperand *use : uses)
    use->set(number);
}

static void decompose(IRRewriter &rewriter, tensor::PadOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  SmallVector<OpFoldResult> inner =
      tensor::getMixedSizes(b, b.getLoc(), op.getSource());
  SmallVector<Value> sizes;
  AffineExpr sum =
      b.getAffineDimExpr(0) + b.getAffineDimExpr(1) + b.getAffineDimExpr(2);
  for (auto [axis, low, size, high] :
       llvm::enumerate(op.getMixedLowPad(), inner, op.getMixedHighPad()))
    if (op.getType().isDynamicDim(axis))
      sizes.push_back(affine::makeComposedAffineApply(b, b.getLoc(), sum,
                                                      {low, size, high}));

  int64_t rank = op.getType().getRank();
  Value empty = tensor::EmptyOp::create(b, op.getType(), sizes);
  auto padding = linalg::GenericOp::create(
      b, op.getType(), ValueRange(), empty, b.getMultiDimIdentityMap(rank),
      SmallVector(rank, utils::IteratorType::parallel),
      [&](OpBuilder &body, Location location, ValueRange) {
        IRMapping mapping;
        for (BlockArgument index : op.getBody()->getArguments())
          mapping.map(index, linalg::IndexOp::create(body, location,
                                                     index.getArgNumber()));
        for (Operation &inner : op.getBody()->without_terminator())
          body.clone(inner, mapping);
        linalg::YieldOp::create(
            body, location,
            mapping.lookupOrDefault(op.getBody()->back().getOperand(0)));
      });
  rewriter.replaceOpWithNewOp<tensor::InsertSliceOp>(
      op, op.getSource(), padding.getResult(0), op.getMixedLowPad(), inner,
      SmallVector<OpFoldResult>(rank, b.getIndexAttr(1)));
}

static void decompose(Operation *op) {
  IRRewriter rewriter(op);
  auto replace = [&](FailureOr<SmallVector<Value>> results) {
    if (succeeded(results))
      rewriter.replaceOp(op, *results);
  };
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    replace(concat.decomposeOperation(rewriter));
  else if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
           softmax && softmax.hasPureTensorSemantics())
    replace(softmax.decomposeOperation(rewriter));
  else if (auto pad = dyn_cast<tensor::PadOp>(op))
    decompose(rewriter, pad);
  else if (auto generic = dyn_cast<linalg::GenericOp>(op))
    replace(decomposeArgmax(rewriter, generic));
}

namespace {
struct Decompose : rocq::impl::DecomposePassBase<Decompose> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.isDeclaration())
        continue;
      function.walk([](Operation *op) { decompose(op); });
      if (!SymbolTable::symbolKnownUseEmpty(function, getOperation()))
        continue;
      for (BlockArgument argument : function.getArguments())
        carryScalar(function, argument);
      function.setType(FunctionType::get(&getContext(),
                                         function.front().getArgumentTypes(),
                                         function.getResultTypes()));
    }
  }
};
} // namespace
