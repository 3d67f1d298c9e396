//===- Conversion.cpp - Conversions of narrow floats ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/CrossLane.h"
#include "Emulator/Instructions/Minifloat.h"
#include "Emulator/Instructions/Operations.h"
#include "Emulator/Machine/Wave.h"

#include <cmath>

using namespace llvm;

namespace rocq::emulator {
namespace {

/// An element of a conversion: f32 if it has no format.
using Format = std::optional<Minifloat>;

/// `v_cvt_[scalef32_][sr_][pk_|pk32_|2xpk16_]TO_FROM`. Its sources are the
/// values, the random bits and the scale.
struct Conversion {
  Format from, to;
  unsigned count = 1;
  /// With two, they take turns to supply an element.
  unsigned valueOperands = 1;
  bool isStochastic = false, isScaled = false;
  std::optional<Shuffle> shuffle;

  void operator()(Wave &wave, const Instruction &instruction) const;

private:
  uint64_t read(Wave &wave, const Instruction &instruction, unsigned index,
                Row &values) const;
  uint64_t findOpenLanes(const Wave &wave, const Row &values) const;
};

} // namespace

static unsigned bitsOf(Format format) { return format ? format->bits() : 32; }

/// Only the exponent field of a scale counts. 0 stands for 2^-127.
ROCQ_SIMD static void applyScale(uint32_t *__restrict values,
                                 const uint32_t *__restrict scales,
                                 unsigned lanes, bool divides) {
  for (size_t i = 0; i < (lanes & -32u); ++i) {
    uint32_t field = scales[i] & 0x7F800000;
    uint32_t power = divides ? 0x7F000000 - field : field;
    float factor =
        field == 0x7F800000 ? NAN : asFloat(power ? power : 0x400000);
    values[i] = asBits(asFloat(values[i]) * factor);
  }
}

ROCQ_SIMD static void deposit(const uint32_t *__restrict codes, unsigned shift,
                              unsigned lanes, uint32_t *__restrict low,
                              uint32_t *__restrict high) {
  for (size_t i = 0; i < (lanes & -32u); ++i) {
    low[i] |= codes[i] << shift;
    high[i] |= codes[i] >> 1 >> (31 - shift);
  }
}

/// The lanes whose magnitude, as bits, lies from `lowest` to `highest`.
ROCQ_SIMD static uint64_t lanesBetween(const uint32_t *row, unsigned lanes,
                                       uint32_t lowest, uint32_t highest) {
  uint64_t mask = 0;
  for (size_t i = 0; i < (lanes & -32u); ++i)
    mask |= uint64_t((row[i] & 0x7FFFFFFF) - lowest <= highest - lowest) << i;
  return mask;
}

static constexpr uint32_t infinityBits = 0x7F800000, largestBits = 0x7FFFFFFF;

/// Moves `value` to the next number toward zero, or away from it with a chance
/// that is its share of the gap.
static float roundStochastically(Minifloat format, float value,
                                 uint32_t random) {
  if (!std::isfinite(value) || value == 0)
    return value;
  int exponent = std::max(std::ilogb(value), 1 - int(format.bias));
  double step = std::ldexp(1.0, exponent - int(format.mantissaBits));
  return std::copysign(
      std::floor(std::abs(value) / step + random * 0x1p-32) * step, value);
}

/// Fills `values` with element `index` as f32, and returns the lanes to write.
uint64_t Conversion::read(Wave &wave, const Instruction &instruction,
                          unsigned index, Row &values) const {
  const Operand &operand = instruction.operands[1 + index % valueOperands];
  unsigned bits = bitsOf(from);
  unsigned element = index / valueOperands + operand.shift / bits;
  Row spares[2];
  const Row *registers = &wave.source(operand, 0, spares[0]);
  if (!operand.isVector())
    wave.source(operand, 1, spares[1]);
  uint64_t mask = wave.exec();
  if (shuffle && index % valueOperands == 0) {
    mask = shuffle->apply(*registers, mask, spares[1]);
    registers = &spares[1];
  }
  extractField(registers, operand.isVector() ? element : element % (64 / bits),
               bits, wave.lanes, values);
  if (from)
    decodeLanes(*from, wave.lanes, values);
  for (unsigned lane = 0;
       (operand.absolute || operand.negate) && lane < wave.lanes; ++lane)
    values[lane] = (values[lane] & ~(uint32_t(operand.absolute) << 31)) ^
                   uint32_t(operand.negate) << 31;
  return mask;
}

uint64_t Conversion::findOpenLanes(const Wave &wave, const Row &values) const {
  if (bitsOf(to) < 8)
    return lanesBetween(values.data(), wave.lanes, infinityBits + 1,
                        largestBits);
  if (bitsOf(to) > 8 || wave.chip.overflowIsKnown)
    return 0;
  // A tie rounds to the even code.
  uint32_t tie =
      asBits(to->decode(to->largestCode())) + (1 << (22 - to->mantissaBits));
  bool holdsInfinity = to->specials == Minifloat::Ieee;
  return lanesBetween(values.data(), wave.lanes,
                      tie + (to->largestCode() % 2 == 0),
                      infinityBits - holdsInfinity);
}

void Conversion::operator()(Wave &wave, const Instruction &instruction) const {
  const Operand &target = instruction.operands[0];
  unsigned lanes = wave.lanes, bits = bitsOf(to);
  Row results[33], random, spare;
  for (unsigned word = 0; word <= target.count; ++word)
    results[word].fill(0);
  if (isStochastic)
    random = wave.source(instruction.operands[1 + valueOperands], 0, spare);
  const Row &scales =
      isScaled ? wave.source(instruction.operands.back(), 0, spare) : spare;

  uint64_t mask = wave.exec();
  std::array<uint64_t, 32> openLanes;
  for (unsigned index = 0; index < count; ++index) {
    Row values;
    mask &= read(wave, instruction, index, values);
    if (isScaled)
      applyScale(values.data(), scales.data(), lanes, bits < bitsOf(from));
    for (unsigned lane = 0; isStochastic && lane < lanes; ++lane) {
      values[lane] =
          asBits(roundStochastically(*to, asFloat(values[lane]), random[lane]));
      random[lane] = nextRandom(random[lane]);
    }
    openLanes[index] = wave.checks ? findOpenLanes(wave, values) : 0;
    if (to)
      encodeLanes(*to, wave.mode & mode::saturateOverflow && *to != bfloat,
                  lanes, values);
    unsigned bit = target.shift + index * bits;
    deposit(values.data(), bit % 32, lanes, results[bit / 32].data(),
            results[bit / 32 + 1].data());
  }
  uint64_t openScales =
      isScaled && wave.checks
          ? lanesBetween(scales.data(), lanes, infinityBits, largestBits)
          : 0;
  for (unsigned word = 0; word < target.count; ++word)
    wave.write(target.first + word, results[word], mask,
               lowBits(target.width) << target.shift);

  for (unsigned index = 0; index < count; ++index)
    for (unsigned lane : LanesOf((openLanes[index] | openScales) & mask)) {
      StringRef question =
          hasBit(openScales, lane) ? "what a scale of 0xFF does to a conversion"
          : bits < 8 ? "what NaN becomes in a format that has none"
                     : "how this chip's conversion to 8 bits overflows";
      OriginId origin = wave.openQuestion(question, lane);
      unsigned bit = target.shift + index * bits;
      uint64_t field = lowBits(bits) << bit % 32;
      wave.taint.add(target.first + bit / 32, lane, field, origin);
      wave.taint.add(target.first + bit / 32 + 1, lane, field >> 32, origin);
    }
}

/// Picks the parts of registers that take less than a whole one.
static void selectFields(const Decoding &decoding,
                         const Conversion &conversion) {
  Syntax &syntax = decoding.syntax;
  Operand &target = decoding.operand(0), &source = decoding.operand(1);
  unsigned sourceBits = conversion.count * bitsOf(conversion.from);
  unsigned targetBits = conversion.count * bitsOf(conversion.to);
  SmallVector<unsigned, 8> selects = syntax.list("op_sel");
  std::optional<int64_t> byte = syntax.number("byte_sel");
  source.select(syntax.word("src0_sel"));
  if (source.width == 32 && sourceBits < 32) {
    unsigned index = selects.empty()
                         ? 0
                         : selects[0] + (sourceBits == 8 ? 2 * selects[1] : 0);
    source.select(byte.value_or(index), sourceBits);
  }
  if (target.width == 32 && targetBits < 32) {
    unsigned index = selects.empty() ? 0 : selects.back();
    if (targetBits == 8 && !selects.empty())
      index = 2 * index + selects[selects.size() - 2];
    target.select(byte.value_or(index), targetBits);
  }
  if (target.shift)
    decoding.instruction.forwarding = Instruction::Forwarding::Shifted;
}

bool bindConversion(const Decoding &decoding) {
  StringRef name = decoding.name();
  if (!name.consume_front("v_cvt_"))
    return false;
  Conversion conversion;
  conversion.isScaled = name.consume_front("scalef32_");
  conversion.isStochastic = name.consume_front("sr_");
  bool interleaves = name.consume_front("2xpk16_");
  conversion.count = interleaves || name.consume_front("pk32_") ? 32
                     : name.consume_front("pk_")                ? 2
                                                                : 1;
  auto [to, from] = name.split('_');
  conversion.to = Minifloat::named(to, decoding.chip);
  conversion.from = Minifloat::named(from, decoding.chip);
  if ((!conversion.to && to != "f32") || (!conversion.from && from != "f32"))
    return false;
  if (interleaves ||
      (conversion.count == 2 && !conversion.from && !conversion.isStochastic))
    conversion.valueOperands = 2;
  if (decoding.syntax.encoding == "dpp") {
    if (!(conversion.shuffle = Shuffle::parse(decoding.syntax)))
      return false;
    decoding.operand(1).valuWait = crossingWait;
  }

  decoding.operand(0).written();
  if (bitsOf(conversion.from) == 16)
    decoding.operand(1).resolve(*conversion.from);
  for (Operand &operand : decoding.instruction.operands)
    operand.resolve();
  selectFields(decoding, conversion);
  return decoding.bindPure(conversion);
}

} // namespace rocq::emulator
