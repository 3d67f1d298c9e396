//===- Recipes.cpp - From packed weights to what an instruction reads -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/Recipes.h"

#include "Conversion/RocqToBlock/Product/PackedRuns.h"
#include "Dialect/Tile/Utils/Real.h"

using namespace mlir;
using namespace rocq;

static constexpr int64_t eachByte = 0x01010101, eachHalf = 0x00010001;

bool rocq::keepsBitStream(const OperandRoute &operand) {
  return operand.isNative() || operand.recipe == Recipe::ScaledConversion ||
         operand.recipe == Recipe::SplitF16 ||
         (operand.recipe == Recipe::ThroughF32 &&
          operand.format.getBits() == 8);
}

/// What is added to an integer to make it a code that is not negative.
static int getIntegerBias(const Format &format) {
  if (format.element == Element::UInt4)
    return 0;
  return format.element == Element::Ternary ? 1 : 1 << (format.getBits() - 1);
}

static Int recode(const OperandRoute &operand, Int code) {
  const Format &format = operand.format;
  int sign = 1 << (format.getBits() - 1);
  if (keepsBitStream(operand) || format.element == Element::Ternary)
    return code;
  // On its way through FNUZ, -0 would become NaN.
  if (getInfo(format.element).isFloat())
    return select(code == sign, 0, code);
  if (operand.recipe == Recipe::IntegerToI8)
    return ((code ^ sign) - sign) & ((1 << operand.getPackedBits()) - 1);
  return code ^ getIntegerBias(format);
}

/// Deals the fields of each dword out over `lanes` equal parts of it.
static void appendPlane(ArrayRef<Int> fields, int bits, int lanes,
                        SmallVectorImpl<Int> &dwords) {
  for (auto [index, field] : enumerate(fields)) {
    int place = index % (32 / bits);
    if (place == 0)
      dwords.emplace_back(0);
    dwords.back() = dwords.back() | field << (place % lanes * 32 / lanes +
                                              place / lanes * bits);
  }
}

SmallVector<Int> rocq::arrangeCodes(const OperandRoute &operand,
                                    ArrayRef<Int> codes) {
  SmallVector<Int> fields, dwords;
  for (Int code : codes)
    fields.push_back(recode(operand, code));
  if (operand.getPackedBits() == 6) {
    appendPlane(map_to_vector(fields, [](Int field) { return field & 15; }), 4,
                4, dwords);
    appendPlane(map_to_vector(fields, [](Int field) { return field >> 4; }), 2,
                4, dwords);
    return dwords;
  }
  int lanes = keepsBitStream(operand)                  ? 1
              : operand.recipe == Recipe::IntegerToF16 ? 2
                                                       : 4;
  appendPlane(fields, operand.getPackedBits(), lanes, dwords);
  return dwords;
}

Int rocq::recodeAsFnuz(Element element, Int dwords) {
  // A carry into the top bit of a byte tells how large the rest of it is.
  int64_t leastSpecial = element == Element::E5M2 ? 0x7C : 0x7F;
  Int magnitude = dwords & 0x7F * eachByte;
  Int special =
      (magnitude + (0x80 - leastSpecial) * eachByte) & 0x80 * eachByte;
  Int nonzero = (magnitude + 0x7F * eachByte) & 0x80 * eachByte;
  Int kept = magnitude ^ (magnitude & (special - (special >> 7)));
  return kept | special | (dwords & nonzero);
}

static Int toDword(KernelBuilder &k, Value pair) {
  return k.wrap(reinterpret(k, pair, k.getI32Type()))[0];
}

static Value toHalves(KernelBuilder &k, Int dword) {
  return reinterpret(k, gather(k, {dword}).get(k), k.getF16Type());
}

/// The bf16 pair of two f32s that it holds exactly.
static Int packBf16(KernelBuilder &k, Int lowBits, Int highBits) {
  return permute(k, highBits, lowBits, 0x07060302);
}

/// Four `bits`-wide fields of a plane, each at the bottom of a byte.
static Int getFields(const Dwords &packed, int plane, int bits, int first) {
  int perDword = 32 / bits;
  return packed[plane + first / perDword] >> first % perDword / 4 * bits;
}

/// Looks up the magnitudes of four FP4 codes in a table of eight bytes.
static Int lookUpFp4(KernelBuilder &k, const Dwords &packed, int first,
                     uint64_t table) {
  Int magnitudes = permute(k, table >> 32, table & 0xFFFFFFFF,
                           getFields(packed, 0, 4, first) & 7 * eachByte);
  // Multiplied in 64 bits, as the shift drops the high ones.
  Int dword = packed[first / 8];
  Int signs = first % 8 ? dword : narrow(wide(dword) << 4);
  return (signs & 0x80 * eachByte) | magnitudes;
}

/// Four FP4 codes as FP8, or four FP6 codes as FP8 or BF8 of a smaller value.
static Int lookUpBytes(KernelBuilder &k, const OperandRoute &operand,
                       const Dwords &packed, int first) {
  if (operand.format.element == Element::E2M1)
    return lookUpFp4(k, packed, first,
                     k.getTarget().chip.has(Feature::FnuzFp8)
                         ? 0x54504C4844403800
                         : 0x4C4844403C383000);
  Int top = getFields(packed, packed.size() * 2 / 3, 2, first) & 3 * eachByte;
  return (getFields(packed, 0, 4, first) & 15 * eachByte) |
         permute(k, 0, 0x90801000, top);
}

static Value extendPair(KernelBuilder &k, MatrixType type, Int codes, int pair,
                        Type result, Value scale = {}) {
  return tile::ExtendPairOp::create(k, VectorType::get(2, result),
                                    getName(type), k.i32(codes), pair, scale);
}

/// Applies a scale that is not a power of two to a pair of f16.
static Int scaleF16(KernelBuilder &k, const OperandRoute &operand, Value pair,
                    const BlockBits &block) {
  ScaleType type = operand.format.scale;
  if (operand.scaling != Scaling::Widening || type == ScaleType::E8M0)
    return toDword(k, pair);
  Value scale = type == ScaleType::F16
                    ? arith::BitcastOp::create(k, k.getF16Type(),
                                               truncate(k, block.scale, 2))
                    : convertFloat(k, decodeScale(k, type, block.scale).get(k),
                                   k.getF16Type());
  return toDword(k, arith::MulFOp::create(k, pair, broadcast(k, scale, 2)));
}

/// A field at bit o of the mantissa of 2^(10 - o) adds its own value to it.
static Value widenIntegerPair(KernelBuilder &k, const OperandRoute &operand,
                              const Dwords &packed, int first,
                              const BlockBits &block) {
  int bits = operand.getPackedBits();
  int place = first % (32 / bits) / 2 * bits, offset = place % 8;
  Int exponents = k.wrap(
      tile::OpaqueCopyOp::create(k, k.i32(((25 - offset) << 10) * eachHalf)));
  Int fields = packed[first * bits / 32] >> (place - offset) &
               (((1 << bits) - 1) << offset) * eachHalf;

  auto getPair = [&](float value) {
    return broadcast(k, arith::ConstantOp::create(k, k.getF16FloatAttr(value)),
                     2);
  };
  int power = 1024 >> offset;
  Value bias = getPair(power + getIntegerBias(operand.format));
  if (operand.format.hasZeroPoints) {
    bias = toHalves(k, permute(k, 0x64, block.zeroPoint, 0x04000400));
    if (offset != 0)
      bias = arith::SubFOp::create(k, bias, getPair(1024 - power));
  }
  return arith::SubFOp::create(k, toHalves(k, fields | exponents), bias);
}

static Real decodeFour(KernelBuilder &k, const OperandRoute &operand,
                       const Dwords &packed, int first,
                       const BlockBits &block) {
  const Format &format = operand.format;
  const ElementInfo &info = getInfo(format.element);
  auto floats = VectorType::get(4, k.getF32Type());
  if (info.bits == 8)
    return Real(k,
                tile::DecodeOp::create(k, floats, format.element,
                                       gather(k, {packed[first / 4]}).get(k)));
  if (!info.isFloat()) {
    int bits = operand.getPackedBits();
    Int bytes =
        getFields(packed, 0, bits, first) & ((1 << bits) - 1) * eachByte;
    Real codes(k,
               arith::UIToFPOp::create(
                   k, floats,
                   reinterpret(k, gather(k, {bytes}).get(k), k.getI8Type())));
    return codes - (format.hasZeroPoints ? Real::fromSigned(block.zeroPoint)
                                         : Real(getIntegerBias(format)));
  }

  Int bytes = lookUpBytes(k, operand, packed, first);
  MatrixType type = getByteType(format.element);
  Real values(k,
              vector::ShuffleOp::create(
                  k, extendPair(k, type, bytes, 0, k.getF32Type()),
                  extendPair(k, type, bytes, 1, k.getF32Type()), {0, 1, 2, 3}));
  return info.bits == 6
             ? values * getFp6ByteFactor(k.getTarget().chip, format.element)
             : values;
}

static void widenThroughF32(KernelBuilder &k, const OperandRoute &operand,
                            const Dwords &packed, int first,
                            const BlockBits &block,
                            SmallVectorImpl<Int> &dwords) {
  Real values = decodeFour(k, operand, packed, first, block);
  if (operand.scaling == Scaling::Widening)
    values = values * (operand.format.scale == ScaleType::E8M0
                           ? Real::fromBits(max(block.scale << 23, 1 << 22))
                           : decodeScale(k, operand.format.scale, block.scale));
  if (operand.type == MatrixType::F16) {
    Int halves = k.wrap(reinterpret(
        k, convertFloat(k, values.get(k), k.getF16Type()), k.getI32Type()));
    dwords.append({halves[0], halves[1]});
    return;
  }
  Int bits = values.getBits();
  dwords.append({packBf16(k, bits[0], bits[1]), packBf16(k, bits[2], bits[3])});
}

static Int convertPair(KernelBuilder &k, const OperandRoute &operand,
                       const Dwords &packed, int first,
                       const BlockBits &block) {
  Element element = operand.format.element;
  int perDword = 32 / operand.format.getBits();
  bool isScaled = operand.scaling == Scaling::Widening &&
                  operand.format.scale == ScaleType::E8M0;
  Value pair = extendPair(
      k, element == Element::E2M1 ? MatrixType::FP4 : getByteType(element),
      packed[first / perDword], first % perDword / 2,
      operand.type == MatrixType::F16 ? k.getF16Type() : k.getBF16Type(),
      (isScaled ? Real::fromBits(block.scale << 23) : Real(1)).get(k));
  return scaleF16(k, operand, pair, block);
}

static Int widenToI8(KernelBuilder &k, const OperandRoute &operand,
                     const Dwords &packed, int first) {
  int bits = operand.getPackedBits();
  Int dword = packed[first * bits / 32];
  if (bits == 2)
    return permute(k, 0, 0x020100FF,
                   getFields(packed, 0, 2, first) & 3 * eachByte);
  if (bits == 4)
    return first % 8 ? dword & 0xF0 * eachByte : (dword & 15 * eachByte) << 4;
  return dword;
}

void rocq::widenFour(KernelBuilder &k, const OperandRoute &operand,
                     const Dwords &packed, int first, const BlockBits &block,
                     SmallVectorImpl<Int> &dwords) {
  switch (operand.recipe) {
  case Recipe::IntegerToF16:
    for (int pair : {first, first + 2})
      dwords.push_back(
          scaleF16(k, operand,
                   widenIntegerPair(k, operand, packed, pair, block), block));
    return;
  case Recipe::IntegerToI8:
    dwords.push_back(widenToI8(k, operand, packed, first));
    return;
  case Recipe::ScaledConversion:
    for (int pair : {first, first + 2})
      dwords.push_back(convertPair(k, operand, packed, pair, block));
    return;
  case Recipe::LookUp: {
    if (operand.type != MatrixType::F16) {
      dwords.push_back(lookUpBytes(k, operand, packed, first));
      return;
    }
    // As f16, every FP4 value has a low byte of zero.
    Int bytes = lookUpFp4(k, packed, first, 0x464442403E3C3800);
    for (int64_t spread : {0x010C000C, 0x030C020C})
      dwords.push_back(scaleF16(
          k, operand, toHalves(k, permute(k, 0, bytes, spread)), block));
    return;
  }
  case Recipe::ThroughF32:
    widenThroughF32(k, operand, packed, first, block, dwords);
    return;
  default:
    llvm_unreachable("this recipe widens nothing");
  }
}

SmallVector<Value, 2> rocq::splitF16(KernelBuilder &k, Value dwords) {
  Real values(k, reinterpret(k, dwords, k.getF16Type()));
  Real rest = values - Real::fromBits(values.getBits() & 0xFFFF0000);
  // A term of zero would make NaN of an infinity in the other operand, so what
  // bf16 holds whole is halved.
  Int hasRest = Real(0) < abs(rest);
  Real half = values * Real(0.5);
  SmallVector<Value, 2> terms;
  for (Real term : {values, rest}) {
    Int bits = select(hasRest, term, half).getBits();
    SmallVector<Int> pairs;
    for (int first = 0; first < bits.getLength(); first += 2)
      pairs.push_back(packBf16(k, bits[first], bits[first + 1]));
    terms.push_back(gather(k, pairs).get(k));
  }
  return terms;
}
