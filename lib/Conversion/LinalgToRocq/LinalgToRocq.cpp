//===- LinalgToRocq.cpp - Import linalg contractions ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Operand.h"
#include "rocq/Conversion/LinalgPasses.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/Transforms/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

/// Matching takes a step for each position along K.
constexpr int64_t maxDepth = 1 << 20;

/// The product in a body that yields `sum + a * b`.
static std::optional<Term> matchProduct(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || op.getNumDpsInits() != 1 ||
      op.getNumReductionLoops() == 0 ||
      llvm::any_of(op.getIndexingMapsArray(),
                   [](AffineMap map) { return map.getNumSymbols() != 0; }))
    return std::nullopt;
  BlockArgument sum = op.getRegionOutputArgs().front();
  auto addition = op.getBlock()
                      ->getTerminator()
                      ->getOperand(0)
                      .getDefiningOp<arith::AddFOp>();
  if (!addition || !sum.hasOneUse() || *sum.user_begin() != addition)
    return std::nullopt;
  Value product =
      addition.getLhs() == sum ? addition.getRhs() : addition.getLhs();
  if (auto widening = product.getDefiningOp<arith::ExtFOp>())
    product = widening.getIn();
  if (!product.getDefiningOp<arith::MulFOp>() ||
      getElementTypeOrSelf(product).getIntOrFloatBitWidth() < 16)
    return std::nullopt;
  return Term(op, product);
}

/// Whether `term` changes along a loop. No formula is deeper than `depth`.
static bool variesWith(const Term &term, unsigned loop, int depth = 10) {
  if (depth == 0)
    return false;
  if (!term.getReads().empty())
    return term.getReads().front().position.isFunctionOfDim(loop);
  bool isBinary = term.is<arith::MulFOp, arith::SubFOp, arith::SubIOp,
                          arith::ScalingExtFOp>();
  bool isCast = term.is<CastOpInterface>();
  return ((isBinary || isCast) && variesWith(term[0], loop, depth - 1)) ||
         (isBinary && variesWith(term[1], loop, depth - 1));
}

/// As a sum of squares at one token. It would fill one column of a matrix
/// instruction, and as a reduction it shares a kernel with its neighbours.
static bool hasOneColumn(linalg::LinalgOp op) {
  ArrayRef<int64_t> shape = op.getShape(op.getDpsInitOperand(0));
  return !shape.empty() && shape.back() == 1;
}

static llvm::Expected<Value> buildProduct(linalg::LinalgOp op,
                                          const Term &product) {
  OpOperand *output = op.getDpsInitOperand(0);
  auto type = cast<RankedTensorType>(output->get().getType());
  AffineMap written = op.getMatchingIndexingMap(output);
  Type element = type.getElementType();
  SmallVector<unsigned> parallel;
  op.getParallelDims(parallel);
  auto isWritten = [&](unsigned loop) { return written.isFunctionOfDim(loop); };
  if (!written.isProjectedPermutation() || !llvm::all_of(parallel, isWritten) ||
      type.getRank() != op.getNumParallelLoops() || type.getRank() < 1 ||
      type.getRank() > 3 || type.getEncoding() ||
      !isa<Float32Type, Float16Type, BFloat16Type>(element))
    return llvm::createStringError(
        "the result must have 1 to 3 axes, of f32, f16 or bf16");
  unsigned column = written.getDimPosition(type.getRank() - 1);
  double depth = 1;
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    if (!isWritten(loop) || loop == column) {
      if (size < 1 || (loop != column && (depth *= size) > maxDepth))
        return llvm::createStringError(
            "N and K must be static, and K at most %lld", (long long)maxDepth);
    }

  unsigned weights = variesWith(product[0], column) ? 0 : 1;
  Side left = {op}, right = {op, {column}};
  for (int64_t axis = 0; axis + 1 < type.getRank(); ++axis)
    left.rows.push_back(written.getDimPosition(axis));
  if (left.rows.size() == 2 && variesWith(product[weights], left.rows.front()))
    right.rows = {left.rows.front(), column};

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Operand lhs, rhs;
  if (llvm::Error error =
          buildOperand(b, left, product[1 - weights]).moveInto(lhs))
    return llvm::createStringError("the left operand has no format, as " +
                                   llvm::toString(std::move(error)));
  if (llvm::Error error =
          buildOperand(b, right, product[weights]).moveInto(rhs))
    return llvm::createStringError("the right operand has no format, as " +
                                   llvm::toString(std::move(error)));
  if (lhs.offsets)
    return llvm::createStringError(
        "the left operand has zero points that no format holds");

  SmallVector<int64_t> shape = left.getShape();
  shape.back() = right.getShape().end()[-2];
  Value result = MatmulOp::create(
      b, RankedTensorType::get(shape, rhs.offsets ? b.getF32Type() : element),
      lhs.value, rhs.value);
  if (rhs.offsets) {
    if (llvm::Error error =
            subtractOffsets(b, result, lhs.value, rhs).moveInto(result))
      return error;
    if (!element.isF32())
      result = arith::TruncFOp::create(b, RankedTensorType::get(shape, element),
                                       result);
  }
  if (!(result = reshape(b, result, type.getShape())))
    return llvm::createStringError(
        "the operands and the result disagree on which sizes are dynamic");
  TypedAttr start = Term(op, op.getRegionOutputArgs().front()).getSplat();
  if (start && matchPattern(start, m_AnyZeroFloat()))
    return result;
  return arith::AddFOp::create(b, result, output->get()).getResult();
}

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
    module.walk([&](linalg::LinalgOp op) { convert(op); });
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

  void convert(linalg::LinalgOp op) {
    std::optional<Term> product = matchProduct(op);
    if (!product)
      return;
    bool hasCodes = isQuantized((*product)[0]) || isQuantized((*product)[1]);
    if (!hasCodes && (quantizedOnly || hasOneColumn(op)))
      return;
    llvm::Expected<Value> result = buildProduct(op, *product);
    if (result)
      return IRRewriter(op).replaceOp(op, *result);
    std::string reason = llvm::toString(result.takeError());
    if (hasCodes)
      emitRemark(op.getLoc(), "the contraction is not imported: " + reason);
  }
};
} // namespace
} // namespace rocq
