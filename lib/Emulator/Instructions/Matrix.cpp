//===- Matrix.cpp - MFMA, SMFMAC, WMMA and SWMMAC -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Lane l works on row or column x = l % T of a T x T tile, in group g = l / T.
// Its registers are one string of bits, which holds n values of k in runs: with
// G groups and runs of r, element e has k = r * (G * (e / r) + g) + e % r.
// With r = n that is plain n * g + e. On RDNA3, A and B have one group, which
// the upper half of the wave repeats.
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Decoding.h"
#include "Emulator/Instructions/Minifloat.h"
#include "Emulator/Machine/Wave.h"

#include <cmath>

using namespace llvm;

namespace rocq::emulator {
namespace {

constexpr unsigned maxTile = 32, maxDepth = 128, maxElements = 32;
/// The products that share a scale. They are summed in f32, and the blocks and
/// the accumulator in f64.
constexpr unsigned blockDepth = 32;

struct Input {
  unsigned bits = 32;
  /// Unset for integers and f32.
  std::optional<Minifloat> format;
  bool isSigned = true;
  /// XF32 keeps ten bits of an f32's mantissa.
  bool isTruncated = false;
  /// For each k, where its T values start among the decoded registers.
  std::array<uint16_t, maxDepth> offsets;

  void layOut(unsigned tile, unsigned groups, unsigned depth, unsigned run) {
    for (unsigned k = 0; k < depth; ++k)
      offsets[k] = (k / run / groups * run + k % run) * maxLanes +
                   k / run % groups * tile;
  }
  void decode(const Wave &wave, const Operand &operand, unsigned count,
              Row *values) const;
};

struct alignas(128) Sums : std::array<std::array<double, maxTile>, maxTile> {};

/// Decoded operands.
struct Factors {
  Row a[maxElements], b[maxElements];
  /// For each block and each row or column.
  alignas(128) std::array<double, maxLanes> scaleA, scaleB;
  /// Laid out like `a`: for each stored value, the offset of its row of B.
  Row selected[maxElements / 2];
};

struct MatrixInstruction {
  enum class Accumulator : uint8_t { F32, I32, F16, BF16 };

  unsigned tile, depth, groups;
  Input a, b;
  Accumulator accumulator = Accumulator::F32;
  bool isSparse = false, isScaled = false, clamps = false;
  /// Whether the upper half of the wave must repeat A and B.
  bool repeatsInputs = false;
  /// Set if each 16-bit result has a register to itself, and takes this half.
  std::optional<unsigned> resultHalf;
  /// Where the sparse indices start in their register.
  unsigned indexShift = 0;
  /// The k of each of a lane's dense elements of A, by group.
  std::array<std::array<uint8_t, maxElements>, 4> sparseK;
  /// For each row of the result, where it starts among its elements' rows.
  std::array<uint16_t, maxTile> resultOffsets;

  bool isF32() const { return a.bits == 32 && !a.isTruncated; }
  unsigned elements() const { return depth / groups; }
  void operator()(Wave &wave, const Instruction &instruction) const;

private:
  /// Where a lane keeps one element of C or D.
  struct Field {
    unsigned word, shift;
    uint32_t bits;
  };
  Field fieldOf(unsigned element) const {
    if (accumulator < Accumulator::F16)
      return {element, 0, ~0u};
    unsigned shift = 16 * resultHalf.value_or(element % 2);
    return {resultHalf ? element : element / 2, shift, 0xFFFFu << shift};
  }

  uint32_t selectRows(const Wave &wave, const Operand &indices,
                      Factors &factors) const;
  void accumulate(Wave &wave, const Instruction &instruction,
                  const Sums &sums) const;
  void leaveOpen(Wave &wave, const Operand &result, uint32_t rows,
                 uint32_t columns, StringRef question) const;
};

using Floats = float __attribute__((vector_size(64)));
using Doubles = double __attribute__((vector_size(128)));

} // namespace

ROCQ_SIMD static void decodeIntegers(uint32_t *row, unsigned lanes,
                                     unsigned unusedBits) {
  for (size_t i = 0; i < (lanes & -32u); ++i)
    row[i] = asBits(float(int32_t(row[i] << unusedBits) >> unusedBits));
}

void Input::decode(const Wave &wave, const Operand &operand, unsigned count,
                   Row *values) const {
  const Row *registers = &wave.row(operand.first);
  if (format)
    return decodeFields(registers, *format, count, wave.lanes, values);
  for (unsigned e = 0; e < count; ++e) {
    extractField(registers, e, bits, wave.lanes, values[e]);
    if (isTruncated)
      for (uint32_t &value : values[e])
        value &= ~lowBits(13);
    if (bits < 32)
      decodeIntegers(values[e].data(), wave.lanes, isSigned ? 32 - bits : 0);
  }
}

ROCQ_SIMD static void multiply(const MatrixInstruction &shape,
                               const Factors &factors, Sums &sums) {
  constexpr unsigned rows = 8, columns = 16;
  const auto *a = reinterpret_cast<const float *>(factors.a);
  const auto *b = reinterpret_cast<const float *>(factors.b);
  const auto *selected = reinterpret_cast<const uint32_t *>(factors.selected);
  unsigned depth = shape.isSparse ? shape.depth / 2 : shape.depth;
  for (unsigned i = 0; i < shape.tile; i += rows)
    for (unsigned j = 0; j < shape.tile; j += columns)
      for (unsigned first = 0; first < depth; first += blockDepth) {
        Floats partial[rows] = {};
        for (unsigned k = first; k < std::min(depth, first + blockDepth); ++k) {
          size_t at = shape.a.offsets[k] + i;
          auto add = [&](unsigned r,
                         size_t row) __attribute__((always_inline)) {
            partial[r] = __builtin_elementwise_fma(
                a[at + r] - Floats{},
                *reinterpret_cast<const Floats *>(b + row + j), partial[r]);
          };
          if (shape.isSparse) {
#pragma unroll
            for (unsigned r = 0; r < rows; ++r)
              add(r, selected[at + r]);
          } else {
#pragma unroll
            for (unsigned r = 0; r < rows; ++r)
              add(r, shape.b.offsets[k]);
          }
        }
        size_t block = first / blockDepth * shape.tile;
#pragma unroll
        for (unsigned r = 0; r < rows; ++r) {
          Doubles sum = __builtin_convertvector(partial[r], Doubles);
          if (shape.isScaled)
            sum *=
                factors.scaleA[block + i + r] *
                *reinterpret_cast<const Doubles *>(&factors.scaleB[block + j]);
          auto &total = *reinterpret_cast<Doubles *>(&sums[i + r][j]);
          total = first ? total + sum : sum;
        }
      }
}

ROCQ_SIMD static void decodeScales(const uint32_t *row, unsigned shift,
                                   double *scales) {
  for (unsigned lane = 0; lane < maxLanes; ++lane) {
    uint64_t code = row[lane] >> shift & 0xFF;
    scales[lane] =
        code == 0xFF ? NAN : std::bit_cast<double>((code + 1023 - 127) << 52);
  }
}

ROCQ_SIMD static void addFloats(const MatrixInstruction &shape,
                                const Sums &sums, const float *from,
                                float *to) {
  for (unsigned i = 0; i < shape.tile; ++i)
    for (unsigned j = 0; j < shape.tile; j += 16) {
      size_t at = shape.resultOffsets[i] + j;
      Doubles sum = __builtin_convertvector(
                        *reinterpret_cast<const Floats *>(from + at), Doubles) +
                    *reinterpret_cast<const Doubles *>(&sums[i][j]);
      *reinterpret_cast<Floats *>(to + at) =
          __builtin_convertvector(sum, Floats);
    }
}

/// Returns the rows in which a pair of indices is illegal and matters.
uint32_t MatrixInstruction::selectRows(const Wave &wave, const Operand &indices,
                                       Factors &factors) const {
  Row spare;
  const Row &words = wave.source(indices, 0, spare);
  uint32_t illegal = 0;
  for (unsigned g = 0; g < groups; ++g)
    for (unsigned e = 0; e < elements() / 2; e += 2) {
      std::array<uint16_t, 4> rows;
      for (unsigned p = 0; p < 4; ++p)
        rows[p] = b.offsets[sparseK[g][2 * e + p]];
      for (unsigned x = 0, lane = g * tile; x < tile; ++x, ++lane) {
        unsigned pair = words[lane] >> (indexShift + 2 * e);
        unsigned first = pair & 3, second = pair >> 2 & 3;
        factors.selected[e][lane] = rows[first];
        factors.selected[e + 1][lane] = rows[second];
        bool isZero = (factors.a[e][lane] | factors.a[e + 1][lane]) << 1 == 0;
        illegal |= uint32_t((first >= second) & !isZero) << x;
      }
    }
  return illegal;
}

void MatrixInstruction::accumulate(Wave &wave, const Instruction &instruction,
                                   const Sums &sums) const {
  const Operand &d = instruction.operands[0],
                &c = instruction.operands[isSparse ? 0 : 3];
  Row constants[16];
  for (unsigned word = 0; !c.isVector() && word < d.count; ++word)
    constants[word].fill(wave.scalar(c));
  const Row *from = c.isVector() ? &wave.row(c.first) : constants;
  Row results[16];
  if (accumulator == Accumulator::F32) {
    addFloats(*this, sums, reinterpret_cast<const float *>(from),
              reinterpret_cast<float *>(results));
  } else {
    for (unsigned i = 0; i < tile; ++i)
      for (unsigned j = 0; j < tile; ++j) {
        unsigned e = resultOffsets[i] / maxLanes,
                 lane = resultOffsets[i] % maxLanes + j;
        if (accumulator == Accumulator::I32) {
          int64_t sum = int32_t(from[e][lane]) + int64_t(sums[i][j]);
          results[e][lane] =
              clamps ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
          continue;
        }
        Minifloat format = accumulator == Accumulator::F16 ? half : bfloat;
        Field field = fieldOf(e);
        double sum =
            format.decode(from[field.word][lane] >> field.shift & 0xFFFF) +
            sums[i][j];
        uint32_t &word = results[field.word][lane];
        word = (field.shift && !resultHalf ? word : 0) |
               format.encode(roundToOdd(sum), /*saturate=*/false)
                   << field.shift;
      }
  }
  for (unsigned word = 0; word < d.count; ++word)
    wave.write(d.first + word, results[word], wave.allLanes(),
               resultHalf ? fieldOf(0).bits : ~0u);
}

/// Makes those whole rows and columns of the result undefined.
void MatrixInstruction::leaveOpen(Wave &wave, const Operand &result,
                                  uint32_t rows, uint32_t columns,
                                  StringRef question) const {
  if (!rows && !columns)
    return;
  OriginId origin =
      wave.openQuestion(question, std::countr_zero(rows ? rows : columns));
  for (unsigned i = 0; i < tile; ++i) {
    Field field = fieldOf(resultOffsets[i] / maxLanes);
    for (unsigned j : LanesOf(hasBit(rows, i) ? lowBits(tile) : columns))
      wave.taint.add(result.first + field.word, resultOffsets[i] % maxLanes + j,
                     field.bits, origin);
  }
}

/// The lanes of the lower half of the wave that the upper half does not repeat.
static uint32_t findUnrepeated(const Wave &wave, const Operand &operand) {
  uint32_t found = 0;
  for (unsigned reg = operand.first; reg < operand.end(); ++reg) {
    const Row &row = wave.row(reg);
    for (unsigned x = 0; x < 16; ++x)
      found |= uint32_t(row[x] != row[16 + x]) << x;
    // Undefined bits of the lower half reach the result by themselves.
    if (wave.taint.originOf(Operand::registers(reg)))
      for (unsigned x = 0; x < 16; ++x)
        if (wave.taint.bits(reg, 16 + x) & ~wave.taint.bits(reg, x))
          found |= 1u << x;
  }
  return found;
}

void MatrixInstruction::operator()(Wave &wave,
                                   const Instruction &instruction) const {
  ArrayRef<Operand> operands = instruction.operands;
  if (!wave.chip.isCdna() && wave.exec() != wave.allLanes() &&
      !wave.report(FindingKind::InactiveLanes,
                   "a matrix instruction needs all of EXEC set"))
    return;
  Factors factors;
  a.decode(wave, operands[1], elements() >> isSparse, factors.a);
  b.decode(wave, operands[2], elements(), factors.b);
  uint32_t illegalRows = isSparse ? selectRows(wave, operands[3], factors) : 0;
  auto readScales = [&](const Operand &scale, double *scales) {
    // A scalar gives its exponent field, whichever byte is selected.
    Row spare;
    decodeScales(wave.source(scale, 0, spare).data(),
                 scale.isVector() ? scale.shift : 23, scales);
  };
  if (isScaled) {
    readScales(operands[4], factors.scaleA.data());
    readScales(operands[5], factors.scaleB.data());
  }
  bool checksHalves = repeatsInputs && wave.checks;
  uint32_t unequalRows = checksHalves ? findUnrepeated(wave, operands[1]) : 0;
  uint32_t unequalColumns =
      checksHalves ? findUnrepeated(wave, operands[2]) : 0;
  Sums sums;
  multiply(*this, factors, sums);
  accumulate(wave, instruction, sums);
  leaveOpen(wave, operands[0], unequalRows, 0,
            "lanes 16 to 31 of A that do not repeat lanes 0 to 15");
  leaveOpen(wave, operands[0], 0, unequalColumns,
            "lanes 16 to 31 of B that do not repeat lanes 0 to 15");
  leaveOpen(wave, operands[0], illegalRows, 0,
            "a pair of sparse indices that is not ascending");
  // The sources disagree (ROCm/composable_kernel#3753).
  if (isSparse && a.bits == 4)
    leaveOpen(wave, operands[0], lowBits(tile), 0,
              "which 4-bit value each sparse index belongs to");
}

static std::optional<Input> inputNamed(StringRef name, const Chip &chip) {
  if (std::optional<Minifloat> format = Minifloat::named(name, chip))
    return Input{format->bits(), format};
  if (name == "f32" || name == "xf32")
    return Input{.bits = 32, .isTruncated = name == "xf32"};
  if (name == "i8" || name == "iu8" || name == "iu4")
    return Input{name == "iu4" ? 4u : 8u};
  return std::nullopt;
}

static bool parseInputs(const Decoding &decoding, StringRef types,
                        MatrixInstruction &matrix) {
  Syntax &syntax = decoding.syntax;
  auto [first, second] = types.split('_');
  if (types == "f8f6f4") {
    static constexpr StringRef formats[8] = {"fp8", "bf8", "fp6", "bf6", "fp4"};
    first = formats[syntax.number("cbsz").value_or(0) & 7];
    second = formats[syntax.number("blgp").value_or(0) & 7];
  }
  std::optional<Input> a = inputNamed(first, decoding.chip);
  std::optional<Input> b =
      second.empty() ? a : inputNamed(second, decoding.chip);
  if (!a || !b)
    return false;
  if (first.starts_with("iu")) {
    unsigned signs = syntax.mask("neg_lo");
    a->isSigned = signs & 1;
    b->isSigned = signs & 2;
    matrix.clamps = syntax.flag("clamp");
  }
  matrix.a = *a;
  matrix.b = *b;
  return true;
}

static void layOut(MatrixInstruction &matrix, const Chip &chip,
                   unsigned lanes) {
  bool isCdna = chip.isCdna();
  matrix.repeatsInputs = chip.isRdna3();
  matrix.groups = matrix.repeatsInputs ? 1 : lanes / matrix.tile;
  unsigned n = matrix.elements(), tile = matrix.tile, groups = matrix.groups;
  // A run has at most 16 bytes, but 6-bit values have only one, and dense
  // 16-bit values on RDNA come in fours.
  auto runOf = [&](const Input &input) {
    if (!isCdna && !matrix.isSparse && input.bits == 16)
      return 4u;
    return input.bits == 6 ? n : std::min(n, 128 / input.bits);
  };
  matrix.b.layOut(tile, groups, matrix.depth, runOf(matrix.b));
  if (matrix.isSparse) {
    matrix.a.layOut(tile, groups, matrix.depth / 2, n / 2);
    unsigned run = isCdna ? n : runOf(matrix.a);
    for (unsigned g = 0; g < groups; ++g)
      for (unsigned e = 0; e < n; ++e)
        matrix.sparseK[g][e] = run * (groups * (e / run) + g) + e % run;
  } else {
    matrix.a.layOut(tile, groups, matrix.depth, runOf(matrix.a));
  }
  // The rows of the result are dealt out in the same way.
  Input result;
  result.layOut(tile, lanes / tile, tile, isCdna ? 4 : chip.isRdna3() ? 1 : 8);
  std::copy_n(result.offsets.begin(), tile, matrix.resultOffsets.begin());
}

static unsigned cyclesOf(const MatrixInstruction &matrix, const Chip &chip,
                         bool mixesFormats) {
  unsigned bits = std::max(matrix.a.bits, matrix.b.bits);
  if (chip.isRdna3())
    return bits == 4 ? 16 : 32;
  if (chip.isRdna4())
    return bits == 16 ? 16 : 8;
  return matrix.isF32() || (mixesFormats && bits == 8) ? 2 * matrix.tile
                                                       : matrix.tile;
}

bool bindMatrix(const Decoding &decoding) {
  using Accumulator = MatrixInstruction::Accumulator;
  if (decoding.instruction.unit != Unit::Matrix)
    return false;
  bool isCdna = decoding.chip.isCdna();
  Syntax &syntax = decoding.syntax;
  MatrixInstruction matrix;
  // Such as v_mfma_scale_f32_16x16x128_f8f6f4.
  auto [family, rest] = decoding.name().drop_front(2).split('_');
  matrix.isSparse = family.starts_with("s");
  matrix.isScaled = rest.consume_front("scale_");
  static constexpr StringRef accumulators[] = {"f32_", "i32_", "f16_", "bf16_"};
  const StringRef *accumulator = find_if(
      accumulators, [&](StringRef name) { return rest.consume_front(name); });
  matrix.tile = rest.consume_front("16x16x")   ? 16
                : rest.consume_front("32x32x") ? 32
                                               : 0;
  if (accumulator == std::end(accumulators) || !matrix.tile ||
      rest.consumeInteger(10, matrix.depth) || !rest.consume_front("_") ||
      !parseInputs(decoding, rest, matrix) ||
      (!isCdna && decoding.lanes != 32) || !decoding.operand(1).isVector() ||
      !decoding.operand(2).isVector())
    return false;
  matrix.accumulator = Accumulator(accumulator - accumulators);
  layOut(matrix, decoding.chip, decoding.lanes);

  if (matrix.isSparse) {
    unsigned set = syntax.number(isCdna ? "abid" : "index_key").value_or(0);
    if (syntax.number("cbsz").value_or(0) & 3)
      set = 0;
    matrix.indexShift = set * matrix.elements() % 32;
    decoding.operand(0).updated();
  } else {
    decoding.operand(0).written();
    Operand &c = decoding.operand(3);
    if (c.kind == Operand::Float && matrix.accumulator >= Accumulator::F16) {
      c.resolve(matrix.accumulator == Accumulator::F16 ? half : bfloat);
      c.value *= 0x10001;
    }
    c.resolve();
    if (decoding.chip.isRdna3() && matrix.accumulator >= Accumulator::F16) {
      unsigned selects = syntax.mask("op_sel");
      if (selects & 3)
        return false;
      matrix.resultHalf = selects >> 2;
      decoding.operand(0).select(*matrix.resultHalf, 16);
      c.select(*matrix.resultHalf, 16);
    }
  }
  if (matrix.isScaled) {
    unsigned low = syntax.mask("op_sel"), high = syntax.mask("op_sel_hi");
    for (unsigned index : {0, 1}) {
      Operand &scale = decoding.operand(4 + index);
      scale.resolve();
      scale.select(hasBit(low, index) + 2 * hasBit(high, index), 8);
    }
  }
  decoding.instruction.matrixCycles =
      cyclesOf(matrix, decoding.chip, rest == "f8f6f4");
  decoding.instruction.isWideMatrix = matrix.isF32();
  return decoding.bindPure(matrix);
}

} // namespace rocq::emulator
