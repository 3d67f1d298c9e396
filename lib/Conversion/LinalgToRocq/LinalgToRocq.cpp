//===- LinalgToRocq.cpp - Import linalg contractions ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Contraction.h"
#include "rocq/Conversion/LinalgPasses.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/Transforms/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

static LogicalResult lowerDequantizeCasts(ModuleOp module) {
  SmallVector<Operation *> casts;
  module.walk([&](quant::DequantizeCastOp op) {
    if (isa<RankedTensorType>(op.getType()))
      casts.push_back(op);
  });
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !isa<quant::DequantizeCastOp>(op); });
  RewritePatternSet patterns(module.getContext());
  quant::populateLowerQuantOpsPatterns(patterns);
  return applyPartialConversion(casts, target, std::move(patterns));
}

/// Makes bytes of an argument that is only read as such, or asked for its rows.
static void packArgument(BlockArgument argument) {
  Value codes = argument;
  if (argument.hasOneUse() && isa<quant::StorageCastOp>(*argument.user_begin()))
    codes = argument.user_begin()->getResult(0);
  auto type = dyn_cast<RankedTensorType>(codes.getType());
  Type bytes =
      type && type.getElementType().isSignlessInteger(8) ? type : Type();
  bool isReadOtherwise = false;
  for (Operation *user : codes.getUsers()) {
    auto size = dyn_cast<tensor::DimOp>(user);
    if (isa<ToBytesOp>(user))
      bytes = user->getResult(0).getType();
    else if (!size || !type ||
             size.getConstantIndex().value_or(type.getRank()) >=
                 type.getRank() - 1)
      isReadOtherwise = true;
  }
  if (!bytes || (isReadOtherwise && bytes != type))
    return;
  argument.setType(bytes);
  if (codes != argument) {
    codes.replaceAllUsesWith(argument);
    codes.getDefiningOp()->erase();
  }
}

namespace rocq {
#define GEN_PASS_DEF_CONVERTLINALGTOROCQPASS
#include "rocq/Conversion/LinalgPasses.h.inc"

namespace {
struct ConvertLinalgToRocq
    : impl::ConvertLinalgToRocqPassBase<ConvertLinalgToRocq> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(lowerDequantizeCasts(module)))
      return signalPassFailure();
    Builder types(&getContext());
    Type rounding = llvm::StringSwitch<Type>(roundActivations)
                        .Case("f16", types.getF16Type())
                        .Case("bf16", types.getBF16Type())
                        .Default({});
    if (!rounding && !roundActivations.empty()) {
      module.emitError("activations are rounded to bf16 or f16, not to '" +
                       roundActivations + "'");
      return signalPassFailure();
    }
    module.walk([&](linalg::LinalgOp op) { convert(op, rounding); });
    module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (!isa<SymbolOpInterface>(op) && isOpTriviallyDead(op))
        op->erase();
    });
    if (!packArguments)
      return;
    for (auto function : module.getOps<func::FuncOp>()) {
      if (function.isExternal() || !function.symbolKnownUseEmpty(module))
        continue;
      llvm::for_each(function.getArguments(), packArgument);
      function.setType(FunctionType::get(&getContext(),
                                         function.front().getArgumentTypes(),
                                         function.getResultTypes()));
    }
  }

  void convert(linalg::LinalgOp op, Type rounding) {
    std::optional<Contraction> contraction = Contraction::match(op);
    // Such as a sum of squares, which shares a kernel with its neighbours.
    if (!contraction ||
        (!contraction->hasCodes() && !contraction->hasColumns()))
      return;
    llvm::Expected<Value> result =
        quantizedOnly && !contraction->hasCodes()
            ? llvm::createStringError("neither operand is quantized; spell one "
                                      "as `(code - zero point) * scale`")
            : contraction->build(rounding);
    if (result)
      return IRRewriter(op).replaceOp(op, *result);
    emitRemark(op.getLoc(), "the contraction is not imported: " +
                                llvm::toString(result.takeError()));
  }
};
} // namespace
} // namespace rocq
