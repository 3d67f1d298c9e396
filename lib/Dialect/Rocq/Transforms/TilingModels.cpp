//===- TilingModels.cpp - TilingInterface for rocq's ops ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/ReifyShapes.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Dialect/Rocq/Transforms/Interfaces.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/TilingInterface.h"

#include <numeric>

using namespace mlir;
using namespace rocq;

namespace {
struct Tile {
  SmallVector<OpFoldResult> offsets, sizes;

  SmallVector<int64_t> getShape() const {
    return decomposeMixedValues(sizes).first;
  }
  /// That of a matmul's operand, given the result's axes that it has.
  Tile select(ArrayRef<size_t> axes, Attribute zero, Attribute k) const {
    Tile part;
    for (size_t axis : axes) {
      part.offsets.push_back(offsets[axis]);
      part.sizes.push_back(sizes[axis]);
    }
    part.offsets.push_back(zero);
    part.sizes.push_back(k);
    return part;
  }
};

/// Builds the tile of an op, and lists the slices through which upstream fuses.
class Tiler {
public:
  Tiler(OpBuilder &b, Operation *op) : b(b), op(op) {}
  FailureOr<TilingResult> build(const Tile &tile);

private:
  Value slice(Value tensor, const Tile &tile);
  Value sliceParts(Value tensor, const Tile &tile);
  Operation *copy(Operation *of, ValueRange leading, const Tile &tile);

  OpBuilder &b;
  Operation *op;
  SmallVector<Operation *> slices;
};
} // namespace

/// A number that divides the offset in every trip of the loops; 0 if it is 0.
static int64_t findDivisor(OpFoldResult offset) {
  if (std::optional<int64_t> constant = getConstantIntValue(offset))
    return std::abs(*constant);
  auto value = cast<Value>(offset);
  if (auto apply = value.getDefiningOp<affine::AffineApplyOp>()) {
    AffineMap map = apply.getAffineMap();
    SmallVector<AffineExpr> multiples;
    for (auto [index, operand] : llvm::enumerate(apply.getMapOperands()))
      multiples.push_back(getAffineDimExpr(index, value.getContext()) *
                          findDivisor(operand));
    return map.getResult(0)
        .replaceDimsAndSymbols(ArrayRef(multiples).take_front(map.getNumDims()),
                               ArrayRef(multiples).drop_front(map.getNumDims()))
        .getLargestKnownDivisor();
  }
  auto counter = dyn_cast<BlockArgument>(value);
  Operation *owner = counter ? counter.getOwner()->getParentOp() : nullptr;
  if (!isa_and_present<scf::ForOp, scf::ForallOp>(owner))
    return 1;
  auto loop = cast<LoopLikeOpInterface>(owner);
  SmallVector<OpFoldResult> firsts = *loop.getLoopLowerBounds();
  unsigned axis = counter.getArgNumber();
  return axis < firsts.size()
             ? std::gcd(findDivisor(firsts[axis]),
                        findDivisor((*loop.getLoopSteps())[axis]))
             : 1;
}

static bool covers(const Tile &tile, ArrayRef<int64_t> shape, size_t axis) {
  return isZeroInteger(tile.offsets[axis]) &&
         ShapedType::isStatic(shape[axis]) &&
         getConstantIntValue(tile.sizes[axis]) == shape[axis];
}

/// Whether the tile starts and ends where blocks and bytes do.
static bool cutsBetweenBlocks(QuantizedType type, const Tile &tile) {
  Format format = type.getFormat();
  size_t last = type.getRank() - 1;
  int64_t columns = std::max({format.blockColumns, format.superColumns, 16});
  auto isAligned = [&](size_t axis, int64_t unit) {
    return unit <= 1 || covers(tile, type.getShape(), axis) ||
           (findDivisor(tile.offsets[axis]) % unit == 0 &&
            getConstantIntValue(tile.sizes[axis]).value_or(1) % unit == 0);
  };
  return isAligned(last, columns) &&
         (last == 0 || isAligned(last - 1, format.blockRows));
}

/// Whether no scale depends on values outside the tile.
static bool ownsItsScales(QuantizeOp op, const Tile &tile) {
  Format format = op.getType().getFormat();
  return op.getScale() || !format.isScaled() ||
         (!format.hasFactor && format.blockRows != Format::whole &&
          (format.blockColumns != Format::whole ||
           covers(tile, op.getType().getShape(), tile.sizes.size() - 1)));
}

static Type withShape(Type type, ArrayRef<int64_t> shape) {
  if (auto quantized = dyn_cast<QuantizedType>(type))
    return QuantizedType::get(type.getContext(), shape, quantized.getFormat(),
                              quantized.isSparse());
  return cast<RankedTensorType>(type).clone(shape);
}

/// With other first operands. Null if one of them is.
Operation *Tiler::copy(Operation *of, ValueRange leading, const Tile &tile) {
  if (llvm::is_contained(leading, Value()))
    return nullptr;
  Operation *tiled = b.clone(*of);
  tiled->setOperands(0, leading.size(), leading);
  tiled->getResult(0).setType(
      withShape(of->getResult(0).getType(), tile.getShape()));
  return tiled;
}

Value Tiler::sliceParts(Value tensor, const Tile &tile) {
  auto type = cast<QuantizedType>(tensor.getType());
  auto sliced = cast<QuantizedType>(withShape(type, tile.getShape()));
  SmallVector<Value> parts;
  b.createOrFold<DisassembleOp>(parts, op->getLoc(), tensor);
  for (auto [part, kind] : llvm::zip(parts, type.getStorageParts())) {
    if (kind == StoragePart::Factor)
      continue;
    // Along the last two axes, a part has so many elements for 2^16 of the
    // tensor's.
    constexpr int64_t unit = Format::maxBlockExtent;
    auto sample = cast<QuantizedType>(withShape(type, {2 * unit, 2 * unit}))
                      .getStorageType(kind)
                      .getShape();
    ArrayRef<int64_t> shape = sliced.getStorageType(kind).getShape();
    Tile own = tile;
    for (auto [offset, size, known, count] :
         llvm::zip(llvm::reverse(own.offsets), llvm::reverse(own.sizes),
                   llvm::reverse(shape), llvm::reverse(sample))) {
      int64_t common = std::gcd(count / 2, unit);
      AffineExpr place = b.getAffineSymbolExpr(0).floorDiv(unit / common) *
                         (count / 2 / common);
      offset = affine::makeComposedFoldedAffineApply(b, op->getLoc(), place,
                                                     {offset});
      if (ShapedType::isStatic(known))
        size = b.getIndexAttr(known);
    }
    part = slice(part, own);
  }
  return AssembleOp::create(b, op->getLoc(), sliced, parts);
}

/// A quantize is tiled along with its reader, as no slice can stand between
/// them.
Value Tiler::slice(Value tensor, const Tile &tile) {
  ArrayRef<int64_t> shape = getShapeOf(tensor.getType());
  auto type = dyn_cast<QuantizedType>(tensor.getType());
  if (!type) {
    SmallVector<OpFoldResult> strides(shape.size(), b.getIndexAttr(1));
    return slices
        .emplace_back(tensor::ExtractSliceOp::create(
            b, op->getLoc(), tensor, tile.offsets, tile.sizes, strides))
        ->getResult(0);
  }
  if (llvm::all_of(llvm::seq(shape.size()),
                   [&](size_t axis) { return covers(tile, shape, axis); }))
    return tensor;
  if (!cutsBetweenBlocks(type, tile)) {
    op->emitOpError()
        << "cannot be tiled so, as a tile would cut the blocks of " << type;
    return {};
  }
  if (auto quantize = tensor.getDefiningOp<QuantizeOp>();
      quantize && ownsItsScales(quantize, tile))
    return copy(quantize, slice(quantize.getInput(), tile), tile)->getResult(0);
  return sliceParts(tensor, tile);
}

FailureOr<TilingResult> Tiler::build(const Tile &tile) {
  Operation *tiled = nullptr;
  if (auto quantize = dyn_cast<QuantizeOp>(op)) {
    if (!cutsBetweenBlocks(quantize.getType(), tile) ||
        !ownsItsScales(quantize, tile))
      return op->emitOpError("cannot be tiled so, as its scales would change");
    tiled = copy(op, slice(quantize.getInput(), tile), tile);
  } else if (auto matmul = dyn_cast<MatmulOp>(op)) {
    size_t column = tile.sizes.size() - 1;
    if (!getConstantIntValue(tile.sizes[column]))
      return op->emitOpError("cannot be tiled so, as N must stay static; "
                             "choose a size that divides it");
    ArrayRef<int64_t> weights = getShapeOf(matmul.getRhs().getType());
    Attribute zero = b.getIndexAttr(0), k = b.getIndexAttr(weights.back());
    SmallVector<size_t> left = llvm::to_vector(llvm::seq(column)),
                        right{0, column};
    Value lhs = slice(matmul.getLhs(), tile.select(left, zero, k));
    Value rhs = slice(
        matmul.getRhs(),
        tile.select(ArrayRef(right).take_back(weights.size() - 1), zero, k));
    tiled = copy(op, {lhs, rhs}, tile);
  } else {
    tiled = copy(op, slice(op->getOperand(0), tile), tile);
  }
  if (!tiled)
    return failure();
  return TilingResult{{tiled}, {tiled->getResult(0)}, slices};
}

namespace {
/// There is a loop for each axis of the result. So K is never tiled.
template <typename Op>
struct TilingModel : TilingInterface::ExternalModel<TilingModel<Op>, Op> {
  using Numbers = ArrayRef<OpFoldResult>;

  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *op) const {
    return SmallVector(getShapeOf(op->getResult(0).getType()).size(),
                       utils::IteratorType::parallel);
  }

  SmallVector<Range> getIterationDomain(Operation *op, OpBuilder &b) const {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op);
    SmallVector<Range> loops;
    for (auto [axis, known] :
         llvm::enumerate(getShapeOf(op->getResult(0).getType()))) {
      OpFoldResult size = ShapedType::isStatic(known)
                              ? b.getIndexAttr(known)
                              : buildSize(b, op->getOperand(0), int64_t(axis));
      if (!size) {
        b.setInsertionPointAfter(op);
        size = buildSize(b, op->getResult(0), int64_t(axis));
      }
      loops.push_back({b.getIndexAttr(0), size, b.getIndexAttr(1)});
    }
    return loops;
  }

  FailureOr<TilingResult> getTiledImplementation(Operation *op, OpBuilder &b,
                                                 Numbers offsets,
                                                 Numbers sizes) const {
    return Tiler(b, op).build(
        {llvm::to_vector(offsets), llvm::to_vector(sizes)});
  }

  FailureOr<TilingResult> generateResultTileValue(Operation *op, OpBuilder &b,
                                                  unsigned, Numbers offsets,
                                                  Numbers sizes) const {
    return getTiledImplementation(op, b, offsets, sizes);
  }

  LogicalResult
  getResultTilePosition(Operation *op, OpBuilder &, unsigned, Numbers offsets,
                        Numbers sizes, SmallVector<OpFoldResult> &resultOffsets,
                        SmallVector<OpFoldResult> &resultSizes) const {
    if (isa<QuantizeOp>(op))
      return op->emitOpError(
          "gives a quantized tensor, which no loop can carry; tile the op that "
          "reads it, and it is tiled with that");
    resultOffsets.assign(offsets.begin(), offsets.end());
    resultSizes.assign(sizes.begin(), sizes.end());
    return success();
  }
};
} // namespace

void rocq::registerTilingInterfaces(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, RocqDialect *) {
    MatmulOp::attachInterface<TilingModel<MatmulOp>>(*context);
    QuantizeOp::attachInterface<TilingModel<QuantizeOp>>(*context);
    DequantizeOp::attachInterface<TilingModel<DequantizeOp>>(*context);
  });
}
