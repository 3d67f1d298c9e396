//===- Codes.cpp - Quantized tensors, a code at a time --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToLinalg/Codes.h"

#include "Numerics/Codes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::reference;

static int64_t getColumns(Value tensor) {
  return getShapeOf(tensor.getType()).back();
}

static Int readBits(GenericBuilder &b, Value tensor, const Index &index) {
  Value element = b.read(tensor, index);
  Type bits = b.getIntegerType(element.getType().getIntOrFloatBitWidth());
  return narrow(Int(b, b.createOrFold<arith::BitcastOp>(bits, element)));
}

/// Reads the last element of the row in place of one past its end.
static Int readClamped(GenericBuilder &b, Value tensor, const Index &row,
                       Int column) {
  int64_t last = std::max<int64_t>(getColumns(tensor) - 1, 0);
  return readBits(b, tensor, atColumn(row, min(column, last)));
}

/// The field that `index` counts to, in rows that are bit streams.
static Int readField(GenericBuilder &b, Value bytes, const Index &index,
                     int bits) {
  Int start = index.back() * bits;
  Int word = readClamped(b, bytes, index, start / 8) |
             readClamped(b, bytes, index, start / 8 + 1) << 8;
  return word >> narrow(start % 8) & ((1 << bits) - 1);
}

Value reference::packRows(GenericBuilder &b, Value codes, int bits) {
  int64_t columns = getColumns(codes);
  Sizes sizes = b.getSizes(codes, llvm::divideCeil(columns * bits, 8));
  return b.generate(sizes, b.getI8Type(), [&](const Index &index) {
    Int first = index.back() * 8 / bits, word = 0;
    for (int step = 0; step * bits < 8 + bits; ++step) {
      Int code = readClamped(b, codes, index, first + step);
      word = word | select(first + step < columns, code, 0) << step * bits;
    }
    return b.toBits(word >> narrow(index.back() * 8 % bits), 8);
  });
}

Parts Unpacked::pack(GenericBuilder &b) const {
  return llvm::map_to_vector(format.getParts(), [&](StoragePart part) {
    return part == StoragePart::Data ? packRows(b, codes, format.getBits())
                                     : (*this)[part];
  });
}

Unpacked reference::unpack(GenericBuilder &b, Type type, ValueRange parts) {
  Unpacked result = {.format = getFormatOf(type)};
  for (auto [part, value] :
       llvm::zip_equal(result.format.getParts(isSparse(type)), parts))
    result[part] = value;
  Value data = result.data, indices = result.indices;
  bool quantized = isa<QuantizedType>(type);
  int bits = result.format.getBits();
  auto getCode = [&](const Index &index) {
    if (!indices)
      return quantized ? readField(b, data, index, bits)
                       : readBits(b, data, index);
    Int code = Unpacked::absent, places[2];
    for (int slot : {0, 1}) {
      Index kept = atColumn(index, index.back() / 4 * 2 + slot);
      places[slot] = readField(b, indices, kept, 2);
      code = select(places[slot] == narrow(index.back() % 4),
                    readField(b, data, kept, bits), code);
    }
    b.require(places[0] < places[1], "the 2:4 indices of a group must ascend");
    return code;
  };
  result.codes = b.generate(
      b.getSizes(data, getShapeOf(type).back()), b.getI32Type(),
      [&](const Index &index) { return b.toBits(getCode(index), 32); });
  return result;
}

Index reference::getBlock(Format format, Index index) {
  const int32_t extents[] = {format.blockColumns, format.blockRows};
  for (auto [coordinate, extent] : llvm::zip(llvm::reverse(index), extents))
    coordinate = extent == Format::whole ? Int(0) : coordinate / extent;
  return index;
}

static Real decode(GenericBuilder &b, Element element, Int code) {
  if (getInfo(element).bits == 16) {
    Type half = getHalfType(b, element);
    return Real(b, arith::BitcastOp::create(b, half, b.toBits(code, 16)));
  }
  ArrayRef<float> values = numerics::getValues(element);
  Int entry = code % int64_t(values.size());
  auto type = RankedTensorType::get(values.size(), b.getF32Type());
  Value table;
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(b.getInsertionBlock()->getParentOp());
    table = arith::ConstantOp::create(b, DenseElementsAttr::get(type, values));
  }
  return Real(b, b.read(table, entry));
}

Real reference::getScaleValue(GenericBuilder &b, ScaleType type, Value stored) {
  if (isa<FloatType>(stored.getType()))
    return Real(b, stored);
  Int code = narrow(Int(b, stored));
  if (type == ScaleType::I8)
    return decode(b, Element::Int8, code);
  if (type == ScaleType::U4)
    return Real::fromSigned(code & 15);
  if (type == ScaleType::E4M3)
    return decode(b, Element::E4M3, code);
  return select(code == 0, 0x1p-127f,
                select(code == 255, NAN, Real::fromBits(code << 23)));
}

Int Unpacked::getZeroPoint(GenericBuilder &b, const Index &index) const {
  return zeroPoints ? b.readInt(zeroPoints, getBlock(format, index)) : 0;
}

Real Unpacked::getUnscaled(GenericBuilder &b, const Index &index) const {
  Real value = decode(b, format.element, b.readInt(codes, index));
  return zeroPoints ? value - Real::fromSigned(getZeroPoint(b, index)) : value;
}

static Real getCompoundValue(GenericBuilder &b, const Unpacked &tensor,
                             const Index &index) {
  const Format &format = tensor.format;
  auto withSuper = [&](Real own, Value part) {
    return part ? own * Real(b, b.read(part, atColumn(index,
                                                      index.back() /
                                                          format.superColumns)))
                : own;
  };
  Index block = getBlock(format, index);
  Value scale = b.read(tensor.scales, block);
  Real value =
      tensor.getUnscaled(b, index) *
      withSuper(getScaleValue(b, format.scale, scale), tensor.superScales);
  if (!format.hasMinimums)
    return value;
  Real minimum = tensor.minimums ? getScaleValue(b, format.scale,
                                                 b.read(tensor.minimums, block))
                                 : Real::fromSigned(narrow(Int(b, scale)) >> 4);
  return value + withSuper(minimum, tensor.superMinimums);
}

Value Unpacked::getValue(GenericBuilder &b, const Index &index,
                         Type type) const {
  auto widen = [&](Real number) {
    return convertFloat(b, number.get(b), type);
  };
  // Such values are defined in f32.
  if (format.isCompound())
    return widen(getCompoundValue(b, *this, index));
  Value value = widen(getUnscaled(b, index));
  if (scales) {
    Value stored = b.read(scales, getBlock(format, index));
    value = arith::MulFOp::create(
        b, value, widen(getScaleValue(b, format.scale, stored)));
  }
  if (factor)
    value =
        arith::MulFOp::create(b, value, widen(Real(b, b.read(factor, Int(0)))));
  Int isAbsent = b.readInt(codes, index) == absent;
  return arith::SelectOp::create(b, isAbsent.get(b), widen(0), value);
}

Parts reference::sparsify(GenericBuilder &b, const Unpacked &dense,
                          Value mask) {
  int64_t columns = getColumns(dense.codes);
  auto isMarked = [&](const Index &index) {
    Int isInside = index.back() < columns;
    return mask ? isInside & (readClamped(b, mask, index, index.back()) != 0)
                : isInside;
  };
  auto getRank = [&](const Index &index) {
    if (mask)
      return narrow(isMarked(index));
    constexpr int64_t leastNan = 0x7F800001;
    Index inside =
        atColumn(index, min(index.back(), std::max<int64_t>(columns - 1, 0)));
    Int magnitude = abs(dense.getUnscaled(b, inside)).getBits();
    return select(isMarked(index), min(magnitude, leastNan), 0);
  };

  Sizes sizes = b.getSizes(dense.codes, getKeptColumns(columns));
  Value positions = b.generate(sizes, b.getI32Type(), [&](const Index &index) {
    Int ranks[4], position = 0, keptBefore = 0;
    for (int column = 0; column < 4; ++column)
      ranks[column] = getRank(atColumn(index, index.back() / 2 * 4 + column));
    if (mask)
      b.require(ranks[0] + ranks[1] + ranks[2] + ranks[3] <= 2,
                "a mask may mark only two elements of a group");
    for (int column = 0; column < 4; ++column) {
      Int rivals = 0;
      for (int other = 0; other < 4; ++other)
        rivals = rivals + narrow(other < column ? ranks[other] >= ranks[column]
                                                : ranks[other] > ranks[column]);
      Int isKept = rivals < 2;
      position = select(isKept & (keptBefore == narrow(index.back() % 2)),
                        column, position);
      keptBefore = keptBefore + narrow(isKept);
    }
    return b.toBits(position, 32);
  });

  Unpacked kept = dense;
  kept.codes = b.generate(sizes, b.getI32Type(), [&](const Index &index) {
    Index group = atColumn(index, index.back() / 2 * 4);
    Int column = group.back() + b.readInt(positions, index);
    Int zero = dense.format.element == Element::Ternary
                   ? 1
                   : dense.getZeroPoint(b, group) % 16;
    return b.toBits(select(isMarked(atColumn(index, column)),
                           readClamped(b, dense.codes, index, column), zero),
                    32);
  });
  Parts parts = kept.pack(b);
  parts.push_back(packRows(b, positions, 2));
  return parts;
}
