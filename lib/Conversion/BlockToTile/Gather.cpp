//===- Gather.cpp - Indexed loads -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Blocks.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// Only sums and products need 64 bits, and a division in 64 bits is slow.
static Int evaluateWide(Distributor &k, AffineExpr expression,
                        SmallVector<Int> dimensions) {
  auto takeDivisions = [&](auto &self, AffineExpr part) -> AffineExpr {
    auto binary = dyn_cast<AffineBinaryOpExpr>(part);
    if (!binary || part.isSymbolicOrConstant())
      return part;
    if (part.getKind() == AffineExprKind::Add ||
        part.getKind() == AffineExprKind::Mul) {
      AffineExpr lhs = self(self, binary.getLHS());
      return getAffineBinaryOpExpr(part.getKind(), lhs,
                                   self(self, binary.getRHS()));
    }
    Value quotient = k.i32(k.evaluate(part, dimensions));
    dimensions.push_back(
        k.wrap(arith::ExtSIOp::create(k, k.getI64Type(), quotient)));
    return k.getAffineDimExpr(dimensions.size() - 1);
  };
  expression = takeDivisions(takeDivisions, expression);
  return k.evaluate(expression, dimensions, 64);
}

/// Each register is computed as a scalar, so that LLVM and the cost model see
/// through addresses.
static void lowerIndex(Distributor &k, IndexOp op) {
  TileLayout layout(op.getType());
  Int row = k.getOrigin(layout.getLinear(), Dim::Row);
  Int column = k.getOrigin(layout.getLinear(), Dim::Column);
  bool hasWideOperand = llvm::any_of(op.getDimensions(), [](Value operand) {
    return getElementTypeOrSelf(operand).isInteger(64);
  });
  AffineExpr expression = op.getMap().getResult(0);
  Registers result(op.getType().getElementType());
  for (int index : llvm::seq(layout.size())) {
    SmallVector<Int> dimensions = {row + layout[index].row,
                                   column + layout[index].column};
    for (Value operand : op.getDimensions())
      dimensions.push_back(k.wrap(
          isTile(operand.getType())
              ? k.get(operand).getScalar(k, findRegister(op, index, operand))
              : operand));
    Int value = hasWideOperand      ? k.evaluate(expression, dimensions, 64)
                : getBits(op) == 64 ? evaluateWide(k, expression, dimensions)
                                    : k.evaluate(expression, dimensions);
    result.append(resize(value, getBits(op)).get(k));
  }
  k.set(op, result);
}

namespace {

class GatherLowering {
public:
  GatherLowering(Distributor &k, GatherOp op);

  void lower();

private:
  using Values = KernelBuilder::Values;

  /// The bytes from `first` to the vector that starts at a register.
  Int locate(int index);
  Int isWanted(int index);
  Values loadThroughDescriptor();
  Values loadByAddress();

  Distributor &k;
  GatherOp op;
  TileLayout layout;
  int bytes, blockColumns;
  /// Of one access.
  int length;
  VectorType type;
  /// In bytes.
  Int start, size;
};

} // namespace

GatherLowering::GatherLowering(Distributor &k, GatherOp op)
    : k(k), op(op), layout(op.getType()), bytes(std::max(getBits(op) / 8, 1)),
      blockColumns(getColumns(op) / getColumns(op.getOffsets())),
      length(std::min({layout.getVectorLength(), getLinearExtent(blockColumns),
                       16 / bytes})),
      type(VectorType::get(length, getBits(op) == 1
                                       ? k.getI8Type()
                                       : op.getType().getElementType())),
      start(op.getFirst() ? k.wrap(op.getFirst()) * bytes : wide(0)),
      size(k.getIndex(op.getSize()) * bytes) {}

Int GatherLowering::isWanted(int index) {
  Value mask = op.getMask();
  return mask ? k.wrap(k.get(mask).getScalar(k, findRegister(op, index, mask)))
              : Int::getBool(true);
}

Int GatherLowering::locate(int index) {
  Value offsets = op.getOffsets();
  Int offset =
      k.wrap(k.get(offsets).getScalar(k, findRegister(op, index, offsets)));
  Int inBlock = k.getOrigin(layout.getLinear(), Dim::Column) % blockColumns;
  // A shift may wrap, as the offset of a block outside does.
  int shift = llvm::Log2_32(bytes);
  return (offset << shift) + (inBlock << shift);
}

GatherLowering::Values GatherLowering::loadThroughDescriptor() {
  Value descriptor = k.descriptor(op.getPointer(), start, wide(size) - start);
  Values vectors;
  for (int first = 0; first < layout.size(); first += length)
    vectors.push_back(k.load(type, descriptor,
                             k.mask(locate(first), isWanted(first)) +
                                 layout[first].column % blockColumns * bytes,
                             0, {.coherent = op.getCoherent()}));
  return vectors;
}

/// Addresses are clamped to the array, so that no load needs a branch.
GatherLowering::Values GatherLowering::loadByAddress() {
  Value zeros = arith::ConstantOp::create(k, k.getZeroAttr(type));
  auto load = [&] {
    Int last = wide(size) - length * bytes;
    Values vectors;
    for (int first = 0; first < layout.size(); first += length) {
      Int offset =
          locate(first) + start + layout[first].column % blockColumns * bytes;
      Value vector = LLVM::LoadOp::create(
          k, type, addBytes(k, op.getPointer(), min(offset, last)),
          std::min(length * bytes, 4));
      if (op.getMask())
        vector =
            arith::SelectOp::create(k, k.i1(isWanted(first)), vector, zeros);
      vectors.push_back(vector);
    }
    return vectors;
  };
  return k.when(size != 0, load, Values(layout.size() / length, zeros));
}

void GatherLowering::lower() {
  Registers result(op.getType().getElementType());
  for (Value vector : getBits(op.getOffsets()) == 32 ? loadThroughDescriptor()
                                                     : loadByAddress())
    result.append(getBits(op) == 1 ? (k.wrap(vector) != 0).get(k) : vector);
  k.set(op, result);
}

static void lowerGather(Distributor &k, GatherOp op) {
  GatherLowering(k, op).lower();
}

void block::populateGatherLowerings(Lowerings &lowerings) {
  lowerings.add(lowerIndex);
  lowerings.add(lowerGather);
}
