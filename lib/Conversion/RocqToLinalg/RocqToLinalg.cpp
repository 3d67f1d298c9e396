//===- RocqToLinalg.cpp - The reference lowering --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToLinalg/Attention.h"
#include "Conversion/RocqToLinalg/Codes.h"
#include "Conversion/RocqToLinalg/Routing.h"
#include "rocq/Conversion/LinalgPasses.h"
#include "rocq/Dialect/Rocq/IR/CheckOps.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::reference;

/// The values of a tensor, computed in `computed` and rounded to `result`.
static Value dequantize(GenericBuilder &b, Type type, ValueRange parts,
                        Type computed, Type result) {
  Unpacked tensor = unpack(b, type, parts);
  return b.generate(b.getSizes(tensor.codes), result, [&](const Index &index) {
    return convertFloat(b, tensor.getValue(b, index, computed), result);
  });
}

/// For each of `rows`, how many experts' rows end at or before it.
static Value findExperts(GenericBuilder &b, Value counts, OpFoldResult rows) {
  auto countOver = [&](OpFoldResult size, Value terms,
                       function_ref<Int(Int, Int)> getTerm) {
    auto getLoop = [&](unsigned loop) {
      return AffineMap::get(2, 0, b.getAffineDimExpr(loop));
    };
    return b.accumulate({size}, b.getI64Type(), terms, {getLoop(1), getLoop(0)},
                        [&](ValueRange values) {
                          return (Int(b, values[1]) +
                                  getTerm(Int(b, values[0]), b.getLoopIndex(0)))
                              .get(b);
                        });
  };
  Value ends =
      countOver(b.getSizes(counts).front(), counts, [&](Int count, Int expert) {
        b.require((count >> 31) == 0, "no count of rows may be negative");
        return select(b.getLoopIndex(1) <= expert, wide(count), 0);
      });
  return countOver(rows, ends, [&](Int end, Int row) {
    b.require(end <= b.toInt(rows),
              "the counts add up to more rows than there are");
    return wide(end <= row);
  });
}

static Value multiply(GenericBuilder &b, MatmulOpInterface op,
                      ArrayRef<ValueRange> operands) {
  Type f64 = b.getF64Type(), lhsType = op.getLhs().getType(),
       rhsType = op.getRhs().getType();
  Format weights = getFormatOf(rhsType);
  bool roundsWeights = getFormatOf(lhsType).element == Element::F16 &&
                       !getInfo(weights.element).isFloat() &&
                       weights.scale == ScaleType::F16 &&
                       weights.blockColumns != Format::whole;
  Value lhs = dequantize(b, lhsType, operands[0], f64, f64);
  if (Value rows = op.getRowIndices()) {
    Sizes all = b.getSizes(lhs);
    lhs = b.generate({b.getSizes(rows)[0], all[1]}, f64, [&](Index index) {
      Int row = b.readInt(rows, index[0]);
      b.require(row < b.toInt(all[0]), "a row lies outside the activations");
      return b.read(lhs, {row, index[1]});
    });
  }
  Value rhs = roundsWeights ? dequantize(b, rhsType, operands[1],
                                         b.getF32Type(), b.getF16Type())
                            : dequantize(b, rhsType, operands[1], f64, f64);
  Sizes sizes = b.getSizes(lhs, op.getResultType().getShape().back());

  // The loops are the result's axes, then K.
  unsigned rank = sizes.size();
  AffineMap loops = b.getMultiDimIdentityMap(rank + 1);
  SmallVector<Value> inputs = {lhs};
  SmallVector<AffineMap> maps = {loops.dropResult(rank - 1)};
  if (op.getRowCounts()) {
    inputs.push_back(findExperts(b, op.getRowCounts(), sizes.front()));
    maps.push_back(loops.getSubMap(0));
  } else {
    inputs.push_back(rhs);
    maps.push_back(getShapeOf(rhsType).size() == 3 ? loops.dropResult(1)
                                                   : loops.getMinorSubMap(2));
  }
  maps.push_back(loops.dropResult(rank));

  Value sums =
      b.accumulate(sizes, f64, inputs, maps, [&](ValueRange values) -> Value {
        auto addProduct = [&](Value weight) -> Value {
          Value product =
              arith::MulFOp::create(b, values[0], convertFloat(b, weight, f64));
          return arith::AddFOp::create(b, values[2], product);
        };
        if (!op.getRowCounts())
          return addProduct(values[1]);
        Int expert(b, values[1]);
        Index weight = {expert, b.getLoopIndex(1), b.getLoopIndex(2)};
        Int hasExpert = expert < b.toInt(b.getSizes(rhs).front());
        return b.when(hasExpert, values[2],
                      [&] { return addProduct(b.read(rhs, weight)); });
      });
  Type element = op.getResultType().getElementType();
  return b.generate(sizes, element, [&](const Index &index) {
    return convertFloat(b, convertFloat(b, b.read(sums, index), b.getF32Type()),
                        element);
  });
}

/// In f64, by the matrix itself.
static Value rotate(GenericBuilder &b, HadamardOp op) {
  Type f64 = b.getF64Type(), element = op.getType().getElementType();
  int64_t block = op.getBlockSize();
  Sizes sizes = b.getSizes(op.getInput());
  unsigned rank = sizes.size();
  AffineMap loops = b.getMultiDimIdentityMap(rank + 1);
  Value terms = tensor::EmptyOp::create(b, ArrayRef(block), f64);
  Value sums = b.accumulate(
      sizes, f64, terms, {loops.getMinorSubMap(1), loops.dropResult(rank)},
      [&](ValueRange values) -> Value {
        Index index;
        for (unsigned loop : llvm::seq(rank))
          index.push_back(b.getLoopIndex(loop));
        Int column = index.back(), term = b.getLoopIndex(rank);
        Value x =
            convertFloat(b,
                         b.read(op.getInput(),
                                atColumn(index, column / block * block + term)),
                         f64);
        Int bits(b, math::CtPopOp::create(b, (column & term).get(b)));
        x = arith::SelectOp::create(b, (bits % 2 == 1).get(b),
                                    arith::NegFOp::create(b, x), x);
        return arith::AddFOp::create(b, values[1], x);
      });
  return b.generate(sizes, element, [&](const Index &index) {
    Value root =
        arith::ConstantOp::create(b, b.getF64FloatAttr(std::sqrt(block)));
    Value y = arith::DivFOp::create(b, b.read(sums, index), root);
    return convertFloat(b, convertFloat(b, y, b.getF32Type()), element);
  });
}

/// One part, element by element. A quantized tensor's rows go whole.
static Value scatter(GenericBuilder &b, ScatterOp op, Value source,
                     Value destination) {
  auto sizes =
      getValueOrCreateConstantIndexOp(b, b.getLoc(), b.getSizes(source));
  auto repeat = [&](int64_t index) {
    return SmallVector<Value>(sizes.size(),
                              arith::ConstantIndexOp::create(b, index));
  };
  auto write = [&](OpBuilder &inner, Location, ValueRange at,
                   ValueRange carried) {
    OpBuilder::InsertionGuard guard(b);
    b.restoreInsertionPoint(inner.saveInsertionPoint());
    SmallVector<Value> inputs(at), place;
    Int isWritten(b, Int::getBool(true).get(b));
    for (Value indices : op.getIndices()) {
      Value index = tensor::ExtractOp::create(
          b, indices, at.take_front(getShapeOf(indices.getType()).size()));
      inputs.push_back(arith::IndexCastOp::create(b, b.getIndexType(), index));
      if (op.getSkip())
        isWritten =
            isWritten & (b.toInt(inputs.back()) != Int::getConstant(-1, 64));
    }
    auto branch = scf::IfOp::create(b, destination.getType(), isWritten.get(b),
                                    /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, carried);
    b.setInsertionPointToStart(branch.thenBlock());
    for (auto [axis, size] : llvm::enumerate(b.getSizes(destination))) {
      place.push_back(affine::AffineApplyOp::create(
          b, op.getMap().getSubMap(axis), inputs));
      b.require(b.toInt(place.back()) < b.toInt(size),
                "an index lies outside the destination");
    }
    Value element = tensor::ExtractOp::create(b, source, at);
    scf::YieldOp::create(
        b, tensor::InsertOp::create(b, element, carried[0], place).getResult());
    return scf::ValueVector(branch.getResults());
  };
  return scf::buildLoopNest(b, b.getLoc(), repeat(0), sizes, repeat(1),
                            destination, write)
      .results.front();
}

/// The parts of all results of `op`; none if it has no lowering.
static Parts lower(GenericBuilder &b, Operation *op,
                   ArrayRef<ValueRange> operands) {
  return TypeSwitch<Operation *, Parts>(op)
      .Case<AssembleOp, DisassembleOp>([&](Operation *) {
        Parts parts;
        for (ValueRange operand : operands)
          llvm::append_range(parts, operand);
        return parts;
      })
      .Case([&](ToBytesOp op) -> Parts {
        return {packRows(
            b, operands[0][0],
            getElementTypeOrSelf(op.getInput()).getIntOrFloatBitWidth())};
      })
      .Case([&](QuantizeOp op) {
        return quantize(b, operands[0][0], op.getType(), op.getRule(),
                        op.getScale());
      })
      .Case([&](DequantizeOp op) -> Parts {
        return {dequantize(b, op.getInput().getType(), operands[0],
                           b.getF32Type(), op.getType().getElementType())};
      })
      .Case([&](SparsifyOp op) {
        return sparsify(b, unpack(b, op.getInput().getType(), operands[0]),
                        op.getMask());
      })
      .Case([&](MatmulOpInterface op) -> Parts {
        return {multiply(b, op, operands)};
      })
      .Case([&](AttentionOpInterface op) {
        Value values[3];
        for (auto [type, parts, value] :
             llvm::zip(op->getOperandTypes(), operands, values))
          value =
              isa<QuantizedType>(type)
                  ? dequantize(b, type, parts, b.getF64Type(), b.getF64Type())
                  : convertFloat(b, parts[0], b.getF64Type());
        return Parts(attend(b, op, values[0], values[1], values[2]));
      })
      .Case([&](TopKOp op) { return Parts(selectTop(b, op)); })
      .Case([&](SortByExpertOp op) { return Parts(sortByExpert(b, op)); })
      .Case([&](GatherRowsOp op) -> Parts {
        Type f32 = b.getF32Type(), type = op.getTable().getType();
        return {gatherRows(b, op,
                           isa<QuantizedType>(type)
                               ? dequantize(b, type, operands[0], f32, f32)
                               : op.getTable())};
      })
      .Case([&](HadamardOp op) -> Parts { return {rotate(b, op)}; })
      .Case([&](ScatterOp op) {
        Parts parts;
        size_t count = op.getSources().size();
        for (size_t each : llvm::seq(count))
          for (auto [source, destination] :
               llvm::zip(operands[each], operands[count + each]))
            parts.push_back(scatter(b, op, source, destination));
        return parts;
      })
      .Default(Parts());
}

static bool isRocqOp(Operation *op) {
  return isa_and_present<RocqDialect>(op->getDialect());
}

namespace {
struct Lowering : ConversionPattern {
  Lowering(const TypeConverter &converter, MLIRContext *context)
      : ConversionPattern(converter, MatchAnyOpTypeTag(), /*benefit=*/1,
                          context) {}

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override {
    if (!isRocqOp(op))
      return failure();
    GenericBuilder b(op->getLoc(), rewriter);
    Parts parts = lower(b, op, operands);
    if (parts.empty())
      return op->emitOpError("has no reference lowering: it needs other ranks");
    SmallVector<ValueRange> results;
    ValueRange rest = parts;
    for (Type type : op->getResultTypes()) {
      auto quantized = dyn_cast<QuantizedType>(type);
      results.push_back(
          rest.take_front(quantized ? quantized.getStorageParts().size() : 1));
      rest = rest.drop_front(results.back().size());
    }
    rewriter.replaceOpWithMultiple(op, results);
    return success();
  }
};
} // namespace

/// A row's bytes do not tell how many elements it has.
static LogicalResult verifyColumns(ModuleOp module) {
  WalkResult walk = module.walk([](Operation *op) -> WalkResult {
    for (Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                        llvm::to_vector(op->getResultTypes())))
      if (isa<QuantizedType>(type) &&
          ShapedType::isDynamic(getShapeOf(type).back()))
        return op->emitOpError("has no reference lowering: the last axis of ")
               << type << " is dynamic";
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

/// Fusion, checks and the dialect's attributes are for the code generator and
/// the runtime.
static void dropAdvice(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module->removeAttr(RocqDialect::targetAttrName);
  module.walk([&](FusedOp fusion) {
    YieldOp yield = fusion.getYield();
    rewriter.inlineBlockBefore(fusion.getBody(), fusion);
    rewriter.replaceOp(fusion, yield.getValues());
    rewriter.eraseOp(yield);
  });
  module.walk([](Operation *op) {
    if (isa<RequireOp, CheckOp>(op))
      op->erase();
  });
  module.walk([](func::FuncOp function) {
    for (unsigned index = 0; index < function.getNumArguments(); ++index)
      for (StringRef name :
           {RocqDialect::weightAttrName, RocqDialect::complianceAttrName,
            RocqDialect::pruningErrorAttrName, RocqDialect::tiedAttrName,
            RocqDialect::strideAttrName})
        function.removeArgAttr(index, name);
  });
}

namespace rocq {
#define GEN_PASS_DEF_CONVERTROCQTOLINALGPASS
#include "rocq/Conversion/LinalgPasses.h.inc"

namespace {
struct ConvertRocqToLinalg
    : impl::ConvertRocqToLinalgPassBase<ConvertRocqToLinalg> {
  void runOnOperation() override {
    if (failed(verifyColumns(getOperation())))
      return signalPassFailure();
    dropAdvice(getOperation());

    TypeConverter converter;
    converter.addConversion([](Type type) { return type; });
    converter.addConversion(
        [](QuantizedType type, SmallVectorImpl<Type> &parts) {
          llvm::append_range(parts, type.getStorageTypes());
          return success();
        });
    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal([&](Operation *op) {
      if (auto function = dyn_cast<func::FuncOp>(op))
        return converter.isSignatureLegal(function.getFunctionType());
      return !isRocqOp(op) && converter.isLegal(op);
    });
    RewritePatternSet patterns(&getContext());
    patterns.add<Lowering>(converter, &getContext());
    populateAnyFunctionOpInterfaceTypeConversionPattern(patterns, converter);
    populateCallOpTypeConversionPattern(patterns, converter);
    populateReturnOpTypeConversionPattern(patterns, converter);
    scf::populateSCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                         target);
    if (failed(
            applyFullConversion(getOperation(), target, std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
} // namespace rocq
