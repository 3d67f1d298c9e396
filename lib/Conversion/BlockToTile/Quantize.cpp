//===- Quantize.cpp - Quantizing, dequantizing and 2:4 --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Codes are made and read a vector at a time: 8 to 32 neighbours in a row,
// which lie within one block.
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Blocks.h"
#include "Conversion/BlockToTile/Reduce.h"
#include "Dialect/Tile/Codecs/Quantizer.h"
#include "Dialect/Tile/Codecs/Sparsity.h"

using namespace mlir;
using namespace rocq;

namespace rocq::block {

using Values = KernelBuilder::Values;

/// How many columns of `tile` a lane converts at once. Each of `elements` has
/// them in neighbouring registers, and `blocks` has one element for them. These
/// may be null.
static FailureOr<int> getVectorLength(Operation *op, Value tile, int least,
                                      ArrayRef<Value> elements, Value blocks) {
  int length = std::min(TileLayout(tile).getVectorLength(), 32);
  for (Value other : elements)
    if (other)
      length = std::min(length, TileLayout(other).getVectorLength() *
                                    getColumns(tile) / getColumns(other));
  if (blocks)
    length = std::min(length,
                      getLinearExtent(getColumns(tile) / getColumns(blocks)));
  if (length < least)
    return op->emitOpError("needs each lane to hold ")
           << least << " neighbouring columns of a block, but it holds "
           << length;
  return length;
}

static Value getFactor(Distributor &k, Value factor) {
  return factor ? k.get(factor).getScalar(k, 0) : Value();
}

//===----------------------------------------------------------------------===//
// Quantizing
//===----------------------------------------------------------------------===//

/// The range of each register of `blocks`, whose `sides` numbers stand
/// together.
static Values measureBlocks(Distributor &k, Value values, Value blocks,
                            size_t sides, bool isFinite) {
  Values ranges;
  for (Value vector : getBlocks(k, values, blocks)) {
    // Halves are compared as packed integers only as they come from memory:
    // LLVM folds a negation into modifiers that those instructions lack.
    if (!values.getDefiningOp<LoadOp>())
      vector = Real(k, vector).get(k);
    if (isFinite)
      ranges.push_back(measureFinite(k, vector));
    else
      ranges.append(measureRange(k, vector, /*hasSides=*/sides == 2));
  }
  reduceAcrossLanes(k, vector::CombiningKind::MAXUI, values, blocks, ranges);
  return ranges;
}

static void lowerMeasure(Distributor &k, MeasureOp op) {
  ResultRange sides = op.getRange();
  Values ranges =
      measureBlocks(k, op.getValues(), sides[0], sides.size(), op.getFinite());
  for (auto [side, tile] : llvm::enumerate(sides)) {
    Registers registers(k.getI32Type());
    for (int index : llvm::seq(TileLayout(tile).size()))
      registers.append(
          ranges[findRegister(tile, index, sides[0]) * sides.size() + side]);
    k.set(tile, registers);
  }
}

/// `ranges` are in the order of the scales' registers.
template <typename Op>
static void chooseScales(Distributor &k, Op op, ArrayRef<Value> ranges) {
  Value scales = op.getScales(), zeroPoints = op.getZeroPoints();
  Quantizer quantizer(k, op.getFormat(), op.getRule());
  size_t sides = zeroPoints ? 2 : 1;
  SmallVector<BlockScale> chosen;
  for (; !ranges.empty(); ranges = ranges.drop_front(sides))
    chosen.push_back(quantizer.chooseScale(ranges.take_front(sides),
                                           getFactor(k, op.getFactor())));
  auto set = [&](Value tile, Int BlockScale::*part) {
    Registers registers(getElementTypeOrSelf(tile));
    for (int index : llvm::seq(TileLayout(tile).size()))
      registers.append(k.i32(chosen[findRegister(tile, index, scales)].*part),
                       getBits(tile));
    k.set(tile, registers);
  };
  set(scales, &BlockScale::scale);
  if (zeroPoints)
    set(zeroPoints, &BlockScale::zeroPoint);
}

static void lowerChooseScales(Distributor &k, ChooseScalesOp op) {
  Values ranges;
  for (int index : llvm::seq(TileLayout(op.getScales()).size()))
    for (Value side : op.getRange())
      ranges.push_back(k.i32(getShared(k, op.getScales(), index, side)));
  chooseScales(k, op, ranges);
}

static void lowerChooseFactor(Distributor &k, ChooseFactorOp op) {
  Registers factor(k.getF32Type());
  factor.append(Quantizer(k, op.getFormat())
                    .chooseFactor(k.get(op.getRange()).getScalar(k, 0)));
  k.set(op, factor);
}

template <typename Op>
static BlockScale getBlockScale(Distributor &k, Op op, Value tile, int index) {
  return {getShared(k, tile, index, op.getScales()),
          getShared(k, tile, index, op.getZeroPoints()),
          getFactor(k, op.getFactor())};
}

template <typename Op>
static LogicalResult encode(Distributor &k, Op op) {
  Value values = op.getValues(), codes = op.getCodes();
  FailureOr<int> length = getVectorLength(op, codes, 8, values, op.getScales());
  if (failed(length))
    return failure();
  Quantizer quantizer(k, op.getFormat());
  Registers registers(getElementTypeOrSelf(codes));
  for (int first = 0; first < TileLayout(codes).size(); first += *length) {
    Value vector =
        k.get(values).getVector(k, findRegister(codes, first, values), *length);
    registers.append(
        quantizer.encode(vector, getBlockScale(k, op, codes, first)).data,
        *length * getBits(codes));
  }
  k.set(codes, registers);
  return success();
}

static LogicalResult lowerQuantize(Distributor &k, QuantizeOp op) {
  chooseScales(k, op,
               measureBlocks(k, op.getValues(), op.getScales(),
                             op.getZeroPoints() ? 2 : 1, /*isFinite=*/false));
  return encode(k, op);
}

static LogicalResult lowerDequantize(Distributor &k, DequantizeOp op) {
  Value codes = op.getCodes();
  FailureOr<int> length = getVectorLength(
      op, op, 8, codes, op.getScales() ? op.getScales() : op.getZeroPoints());
  if (failed(length))
    return failure();
  // What the op leaves out is no part of the format.
  Format format = op.getFormat();
  format.hasZeroPoints = bool(op.getZeroPoints());
  format.hasFactor = bool(op.getFactor());
  if (!op.getScales())
    format.scale = ScaleType::None;
  Registers values(k.getF32Type());
  for (int first = 0; first < TileLayout(op.getType()).size();
       first += *length) {
    Value data =
        k.get(codes).getDwords(k, findRegister(op, first, codes), *length);
    Quantizer quantizer(k, format);
    values.append(
        format.isCompound()
            ? quantizer.decode({{}, *length, data},
                               getBlockBits(k, op, first, op.getParts()))
            : quantizer.decode(
                  {getBlockScale(k, op, op, first), *length, data}));
  }
  k.set(op, values);
  return success();
}

//===----------------------------------------------------------------------===//
// 2:4
//===----------------------------------------------------------------------===//

static LogicalResult lowerSparsify(Distributor &k, SparsifyOp op) {
  Value codes = op.getCodes(), mask = op.getMask(), kept = op.getKept();
  if (getLayout(kept.getType()) != getLayout(op.getIndices().getType()))
    return op.emitOpError("needs one layout for both results");
  FailureOr<int> length =
      getVectorLength(op, codes, 8, {kept, mask}, op.getZeroPoints());
  if (failed(length))
    return failure();
  Registers data(getElementTypeOrSelf(kept)), indices(k.getI2Type());
  for (int first = 0; first < TileLayout(kept).size(); first += *length / 2) {
    QuantizedVector dense{
        {.zeroPoint = getShared(k, kept, first, op.getZeroPoints())},
        *length,
        k.get(codes).getDwords(k, findRegister(kept, first, codes), *length)};
    Value marks;
    if (mask)
      marks =
          k.get(mask).getVector(k, findRegister(kept, first, mask), *length);
    SparseVector sparse = sparsifyVector(k, op.getFormat(), dense, marks);
    data.append(sparse.data, *length / 2 * getBits(kept));
    indices.append(k.i32(sparse.indices), *length);
  }
  k.set(kept, data);
  k.set(op.getIndices(), indices);
  return success();
}

static LogicalResult lowerDensify(Distributor &k, DensifyOp op) {
  Value kept = op.getKept(), indices = op.getIndices();
  FailureOr<int> length = getVectorLength(op, op, 4, {kept, indices}, nullptr);
  if (failed(length))
    return failure();
  Registers values(k.getF32Type());
  int count = *length / 2;
  for (int first = 0; first < TileLayout(op.getType()).size();
       first += *length) {
    Value vector =
        k.get(kept).getVector(k, findRegister(op, first, kept), count);
    values.append(densifyVector(
        k, vector,
        k.get(indices).getField(k, findRegister(op, first, indices), count)));
  }
  k.set(op, values);
  return success();
}

void populateQuantizeLowerings(Lowerings &lowerings) {
  lowerings.add(lowerMeasure);
  lowerings.add(lowerChooseScales);
  lowerings.add(lowerChooseFactor);
  lowerings.add(encode<EncodeOp>);
  lowerings.add(lowerQuantize);
  lowerings.add(lowerDequantize);
  lowerings.add(lowerSparsify);
  lowerings.add(lowerDensify);
}

} // namespace rocq::block
