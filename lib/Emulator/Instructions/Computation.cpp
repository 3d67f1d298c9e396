//===- Computation.cpp - Runs an operation on registers -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Computation.h"

#include "Emulator/Instructions/Minifloat.h"
#include "Emulator/Machine/Wave.h"

#include <cmath>

using namespace llvm;

namespace rocq::emulator {

/// Extends a field to 32 bits, keeps `mask` of those, and flips `flip`.
ROCQ_SIMD static void extract(const uint32_t *from, uint32_t *to,
                              unsigned lanes, Computation::Place field,
                              uint32_t mask, uint32_t flip) {
  unsigned above = 32 - field.shift - field.width, unused = 32 - field.width;
  if (!field.signExtends)
    mask &= lowBits(field.width);
#pragma clang loop vectorize(assume_safety) interleave(disable) unroll(disable)
  for (size_t i = 0; i < (lanes & -32u); ++i)
    to[i] = (int32_t(from[i] << above) >> unused & mask) ^ flip;
}

ROCQ_SIMD static void shiftLeft(uint32_t *row, unsigned lanes, unsigned shift) {
  for (size_t i = 0; i < (lanes & -32u); ++i)
    row[i] <<= shift;
}

ROCQ_SIMD static void flushBelow(const uint32_t *from, uint32_t *to,
                                 unsigned lanes, float smallest) {
  for (size_t i = 0; i < (lanes & -32u); ++i)
    to[i] =
        std::abs(asFloat(from[i])) < smallest ? from[i] & 1u << 31 : from[i];
}

ROCQ_SIMD static void expandMask(uint64_t mask, uint32_t *row) {
  for (unsigned lane = 0; lane < 32; ++lane)
    row[lane] = uint32_t(mask) >> lane & 1;
  for (unsigned lane = 0; lane < 32; ++lane)
    row[32 + lane] = uint32_t(mask >> 32) >> lane & 1;
}

ROCQ_SIMD static uint64_t collectMask(const uint32_t *row, unsigned lanes) {
  uint64_t mask = 0;
  for (unsigned first = 0; first < lanes; first += 32) {
    uint32_t part = 0;
    for (unsigned lane = 0; lane < 32; ++lane)
      part |= row[size_t(first) + lane] << lane;
    mask |= uint64_t(part) << first;
  }
  return mask;
}

static constexpr float smallestNormal(Type type) {
  return type == Type::F16 ? 0x1p-14f : 0x1p-126f;
}

bool Computation::flushes(const Wave &wave, Type type, bool isInput) const {
  uint32_t keeps =
      isInput ? mode::keepInputDenormals : mode::keepOutputDenormals;
  if (type == Type::F32)
    return operation.isTranscendental || !(wave.mode & keeps);
  return type == Type::F16 && !(wave.mode & keeps << 2);
}

template <typename T>
static T scaleAndClamp(T value, float factor, bool clamps, bool clampsNan) {
  value *= factor;
  if (!clamps || (std::isnan(value) && !clampsNan))
    return value;
  return value > 0 ? std::min<T>(value, 1) : 0;
}

void Computation::finishFloat(const Wave &wave, Result &result) const {
  Type type = operation.result;
  bool clampsNan = wave.mode & mode::dx10Clamp;
  for (unsigned lane = 0; (clamps || factor != 1) && lane < wave.lanes;
       ++lane) {
    uint32_t &low = result.low[lane], &high = result.high[lane];
    if (type == Type::F64) {
      double value = std::bit_cast<double>(low | uint64_t(high) << 32);
      auto bits = std::bit_cast<uint64_t>(
          scaleAndClamp(value, factor, clamps, clampsNan));
      low = bits;
      high = bits >> 32;
    } else {
      low = asBits(scaleAndClamp(asFloat(low), factor, clamps, clampsNan));
    }
  }
  if (flushes(wave, type, /*isInput=*/false))
    flushBelow(result.low.data(), result.low.data(), wave.lanes,
               smallestNormal(type));
  if (bitsOf(type) == 16)
    encodeLanes(type == Type::F16 ? half : bfloat,
                type == Type::F16 && wave.mode & mode::saturateOverflow,
                wave.lanes, result.low);
}

static void saturate(Type type, unsigned lanes, Computation::Result &result) {
  bool isSigned = type == Type::I16 || type == Type::I32;
  int64_t highest = lowBits(bitsOf(type) - isSigned);
  for (unsigned lane = 0; lane < lanes; ++lane)
    result.low[lane] = std::clamp<int64_t>(
        result.low[lane] | uint64_t(result.high[lane]) << 32,
        isSigned ? ~highest : 0, highest);
}

void Computation::compute(Wave &wave, const Instruction &instruction,
                          Result &result) const {
  unsigned lanes = wave.lanes;
  Sources in;
  in.lanes = lanes;
  in.context = {0, bool(wave.mode & mode::ieee), operation.immediate};
  result.lanes = wave.exec();
  Row spares[maxSources][2], shuffled[2];
  for (unsigned index = 0; index < sources.size(); ++index) {
    const Source &source = sources[index];
    const Operand &operand = instruction.operands[source.operand];
    Type type = operation.sources[index];
    unsigned bits = bitsOf(type);
    if (type == Type::Mask) {
      expandMask(wave.scalar(operand), spares[index][0].data());
      in.low[index] = spares[index][0].data();
      continue;
    }
    auto read = [&](unsigned word) {
      const Row &row =
          wave.source(operand, source.word + word, spares[index][word]);
      if (index > 0 || !shuffle)
        return row.data();
      result.lanes = shuffle->apply(row, wave.exec(), shuffled[word]);
      return std::as_const(shuffled[word]).data();
    };
    in.low[index] = read(0);
    if (bits == 64)
      in.high[index] = read(1);

    // The modifiers apply to the word that holds the sign.
    const uint32_t *&values = bits == 64 ? in.high[index] : in.low[index];
    Row &spare = spares[index][bits == 64];
    if (source.width < 32 || source.clear || source.flip) {
      uint32_t mask = bits == 16 && type != Type::I16 ? 0xFFFF : ~0u;
      extract(values, spare.data(), lanes, source, mask & ~source.clear,
              source.flip);
      values = spare.data();
    }
    if (type == Type::F16 || type == Type::BF16)
      decodeLanes(type == Type::F16 ? half : bfloat, lanes, spare);
    if (flushes(wave, type, /*isInput=*/true) && !operation.seesDenormals) {
      flushBelow(values, spare.data(), lanes, smallestNormal(type));
      values = spare.data();
    }
  }

  operation.kernel(in, result.low.data(), result.high.data());
  if (flagOperand)
    operation.flag(in, result.flag.data(), nullptr);
  if (isFloat(operation.result)) {
    if (wave.mode & (operation.result == Type::F32 ? mode::rounding32
                                                   : mode::roundingOther))
      return wave.fail(FindingKind::UnknownInstruction,
                       "the emulator has no rounding mode but to nearest even");
    finishFloat(wave, result);
  } else if (clamps && operation.isExact) {
    saturate(operation.result, lanes, result);
  }
}

void Computation::commit(Wave &wave, const Instruction &instruction,
                         Result &result) const {
  const Operand &operand = instruction.operands[target.operand];
  unsigned lanes = wave.lanes, bits = bitsOf(operation.result);
  if (isScalar)
    return wave.setScalar(operand, result.low[0] & lowBits(bits));
  if (operation.result == Type::Mask) {
    uint64_t mask = collectMask(result.low.data(), lanes) & result.lanes;
    wave.setScalar(operand, mask);
    if (execOperand)
      wave.setScalar(instruction.operands[*execOperand], mask);
    return;
  }
  if (target.width < 32 && !preserves)
    extract(result.low.data(), result.low.data(), lanes,
            {.width = target.width, .signExtends = target.signExtends}, ~0u, 0);
  if (target.shift)
    shiftLeft(result.low.data(), lanes, target.shift);
  wave.write(operand.first + target.word, result.low, result.lanes,
             preserves ? lowBits(target.width) << target.shift : ~0u);
  if (bits == 64)
    wave.write(operand.first + 1, result.high, result.lanes);
  if (flagOperand)
    wave.setScalar(instruction.operands[*flagOperand],
                   collectMask(result.flag.data(), lanes) & result.lanes);
}

} // namespace rocq::emulator
