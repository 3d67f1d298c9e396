//===- BlockMatrix.cpp - MFMA on several blocks, and on f64 ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Decoding.h"
#include "Emulator/Instructions/Minifloat.h"
#include "Emulator/Machine/Wave.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;

namespace rocq::emulator {
namespace {

/// `blocks` independent products of a tile by `depth`. Quantized kernels have
/// little use for these, so they run one element at a time.
struct BlockMatrix {
  enum Element : uint8_t { F16, BF16, I8, F32, F64 };

  Element element;
  unsigned tile, depth, blocks;
  /// Each `2^broadcastBits` blocks share the A of number `broadcastBlock`.
  unsigned broadcastBits = 0, broadcastBlock = 0;
  /// BLGP: which lanes supply B.
  unsigned pattern = 0;

  void operator()(Wave &wave, const Instruction &instruction) const;

private:
  double factor(const Wave &wave, const Operand &operand, unsigned block,
                unsigned x, unsigned k, unsigned swizzle) const;
  /// The item and the lane that hold an element of C or D.
  std::pair<unsigned, unsigned> place(unsigned block, unsigned i,
                                      unsigned j) const;
};

} // namespace

static uint64_t itemOf(const Wave &wave, const Operand &operand, unsigned bits,
                       unsigned index, unsigned lane) {
  if (!operand.isVector())
    return wave.scalar(operand) & lowBits(bits);
  unsigned reg = operand.first + index * bits / 32;
  uint64_t high = bits == 64 ? wave.row(reg + 1)[lane] : 0;
  return (wave.row(reg)[lane] | high << 32) >> index * bits % 32 &
         lowBits(bits);
}

double BlockMatrix::factor(const Wave &wave, const Operand &operand,
                           unsigned block, unsigned x, unsigned k,
                           unsigned swizzle) const {
  static constexpr unsigned widths[] = {16, 16, 8, 32, 64};
  unsigned perLane = depth * tile * blocks / maxLanes;
  unsigned lane = x + tile * (block + blocks * (k / perLane));
  if (swizzle == 3)
    lane = (lane + 16) % maxLanes;
  else if (swizzle)
    lane = swizzle < 3 ? lane % 32 + 32 * (swizzle - 1)
                       : lane % 16 + 16 * (swizzle - 4);
  uint64_t bits = itemOf(wave, operand, widths[element], k % perLane, lane);
  switch (element) {
  case F16:
    return half.decode(bits);
  case BF16:
    return bfloat.decode(bits);
  case I8:
    return int8_t(bits);
  case F32:
    return asFloat(bits);
  case F64:
    return std::bit_cast<double>(bits);
  }
  llvm_unreachable("every element is handled");
}

std::pair<unsigned, unsigned> BlockMatrix::place(unsigned block, unsigned i,
                                                 unsigned j) const {
  if (element == F64)
    return {i / 4, j + tile * block + 16 * (i % 4)};
  // Rows come in fours, which fill the lanes and then the next four items.
  unsigned position = (block * tile / 4 + i / 4) * tile + j;
  return {position / maxLanes * 4 + i % 4, position % maxLanes};
}

void BlockMatrix::operator()(Wave &wave, const Instruction &instruction) const {
  ArrayRef<Operand> operands = instruction.operands;
  unsigned words = element == F64 ? 2 : 1;
  Row results[32];
  for (unsigned index = 0; index < blocks * tile * tile; ++index) {
    unsigned block = index / tile / tile, i = index / tile % tile,
             j = index % tile;
    unsigned source =
        (block >> broadcastBits << broadcastBits | broadcastBlock) % blocks;
    auto [item, lane] = place(block, i, j);
    uint64_t bits = itemOf(wave, operands[3], 32 * words, item, lane);
    double sum = element == F64  ? std::bit_cast<double>(bits)
                 : element == I8 ? double(int32_t(bits))
                                 : asFloat(bits);
    for (unsigned k = 0; k < depth; ++k)
      sum = std::fma(factor(wave, operands[1], source, i, k, 0),
                     factor(wave, operands[2], block, j, k, pattern), sum);
    bits = element == F64  ? std::bit_cast<uint64_t>(sum)
           : element == I8 ? int64_t(sum)
                           : asBits(float(sum));
    for (unsigned word = 0; word < words; ++word)
      results[item * words + word][lane] = bits >> 32 * word;
  }
  for (unsigned word = 0; word < operands[0].count; ++word)
    wave.write(operands[0].first + word, results[word], wave.allLanes());
}

bool bindBlockMatrix(const Decoding &decoding) {
  StringRef name = decoding.name();
  if (!name.consume_front("v_mfma_"))
    return false;
  // Such as f32_4x4x4_16b_f16.
  SmallVector<StringRef, 4> parts;
  name.split(parts, '_');
  static constexpr StringRef elements[] = {"f16", "bf16", "i8", "f32", "f64"};
  const StringRef *element = find(elements, parts.back());
  if (element == std::end(elements))
    return false;
  BlockMatrix matrix{.element = BlockMatrix::Element(element - elements),
                     .blocks = 1};
  bool isWide = matrix.element == BlockMatrix::F64;
  bool hasBlocks = parts.size() == 4 && parts[2].consume_back("b") &&
                   to_integer(parts[2], matrix.blocks);
  if ((!hasBlocks && !isWide) ||
      !to_integer(parts[1].split('x').first, matrix.tile) ||
      !to_integer(parts[1].rsplit('x').second, matrix.depth))
    return false;
  if (!isWide) {
    matrix.broadcastBits = decoding.syntax.number("cbsz").value_or(0);
    matrix.broadcastBlock = decoding.syntax.number("abid").value_or(0) &
                            lowBits(matrix.broadcastBits);
    matrix.pattern = decoding.syntax.number("blgp").value_or(0);
  }
  decoding.operand(0).written();
  for (Operand &operand : decoding.instruction.operands)
    operand.resolve(isWide);
  Instruction &instruction = decoding.instruction;
  instruction.matrixCycles = 2 * matrix.tile;
  if (isWide && (matrix.tile == 4 || decoding.chip.hasSlowF64Matrix))
    instruction.matrixCycles *= 2;
  instruction.isWideMatrix = matrix.element >= BlockMatrix::F32;
  return decoding.bindPure(matrix);
}

} // namespace rocq::emulator
