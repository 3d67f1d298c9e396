//===- AttentionTiling.cpp - How attention is divided ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/AttentionTiling.h"

#include "rocq/Planning/Occupancy.h"
#include "rocq/Planning/Schedule.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <numeric>

using namespace llvm;
using namespace rocq;

/// What a lane holds of the keys or the values of one phase.
static constexpr int phaseRegisters = 16;
/// Of a tile's columns, and of a step's keys.
static constexpr int64_t largestExtent = 256;

std::pair<int, int> AttentionProduct::getPhase(int n, int k) const {
  // A lane reads 16 bytes at once.
  int bits = std::max(getBits(rhs), 8);
  int readK =
      std::max(instruction->k, 128 / bits * instruction->getLaneGroups());
  int elements = 32 / bits * phaseRegisters * instruction->getWaveSize();
  if (instruction->repeatsOperands()) {
    readK = instruction->k;
    elements /= instruction->getLaneGroups();
  }
  int columns = std::gcd(n, std::max(elements / readK, instruction->m));
  return {columns, std::gcd(k, std::max(elements / columns, instruction->k))};
}

/// What an instruction of `chip` reads such codes as, if any does.
static std::optional<MatrixType> findCodeType(const Chip &chip,
                                              Element element) {
  bool hasNarrow = chip.has(Feature::WideMfma);
  auto onlyIf = [](bool holds, MatrixType type) {
    return holds ? std::optional(type) : std::nullopt;
  };
  switch (element) {
  case Element::E4M3:
    return onlyIf(chip.has(Feature::OcpFp8), MatrixType::FP8);
  case Element::E4M3FNUZ:
    return onlyIf(chip.has(Feature::FnuzFp8), MatrixType::FP8);
  case Element::E5M2:
    return onlyIf(chip.has(Feature::OcpFp8), MatrixType::BF8);
  case Element::E2M3:
    return onlyIf(hasNarrow, MatrixType::FP6);
  case Element::E3M2:
    return onlyIf(hasNarrow, MatrixType::BF6);
  case Element::E2M1:
    return onlyIf(hasNarrow, MatrixType::FP4);
  default:
    return std::nullopt;
  }
}

/// This and `routeSums` leave the instruction to `takeInstruction`.
static AttentionProduct routeScores(const Chip &chip,
                                    const AttentionProblem &problem) {
  const Format &query = problem.query, &key = problem.key;
  auto lhs = findCodeType(chip, query.element),
       rhs = findCodeType(chip, key.element);
  auto isMx = [&](const Format &format) {
    return chip.has(Feature::WideMfma) && format.scale == ScaleType::E8M0 &&
           format.blockColumns == MatrixInstruction::scaleBlock;
  };
  if (lhs && rhs && isMx(query) && isMx(key))
    return {nullptr, *lhs, *rhs, /*isScaled=*/true};
  // A query's one scale joins the softmax's own.
  if (lhs && rhs && !key.isScaled() && query.getBits() == 8 &&
      query.blockColumns == Format::whole && query.scale != ScaleType::E8M0)
    return {nullptr, *lhs, *rhs};
  return {nullptr, problem.half, problem.half};
}

static AttentionProduct routeSums(const Chip &chip,
                                  const AttentionProblem &problem) {
  auto rhs = findCodeType(chip, problem.value.element);
  if (rhs && !problem.value.isScaled() && problem.query.getBits() < 16)
    return {nullptr, MatrixType::FP8, *rhs};
  return {nullptr, problem.half, problem.half};
}

/// Takes the deepest instruction for so many queries whose K divides `k`.
static bool takeInstruction(const Chip &chip, AttentionProduct &product,
                            int64_t queries, int64_t k) {
  for (const MatrixInstruction *each : getInstructions(chip))
    if (!each->isSparse() && each->takes(product.rhs) && each->n == queries &&
        (product.isScaled ? each->takesScales() : k % each->k == 0) &&
        (!product.instruction || each->k > product.instruction->k))
      product.instruction = each;
  return product.instruction;
}

/// How many lanes hold each element of a query.
static int countCopies(const AttentionRoute &route) {
  const MatrixInstruction &instruction = *route.scores.instruction;
  return instruction.repeatsOperands() ? instruction.getLaneGroups() : 1;
}

static Footprint getFootprint(const Chip &chip, const AttentionRoute &route,
                              const Tiling &tiling) {
  // Addresses, and the state of the softmax.
  constexpr int otherRegisters = 24;
  auto getBytes = [](int64_t count, MatrixType type) {
    return count * getBits(type) / 8;
  };
  int64_t stepBytes = getBytes(tiling.k * route.keySize, route.scores.rhs) +
                      getBytes(tiling.k * tiling.n, route.sums.rhs);
  int64_t queryBytes =
      countCopies(route) * getBytes(route.keySize, route.scores.lhs) +
      4 * (tiling.n + tiling.k) +
      countCopies(route) * getBytes(tiling.k, route.sums.lhs);
  int64_t laneBytes =
      (tiling.m * queryBytes + stepBytes) / (tiling.wavesM * chip.waveSize);
  return {tiling.getWaves(),
          int(laneBytes / 4) + 2 * phaseRegisters + otherRegisters,
          Schedule(chip, int(tiling.stages)).ldsSlots * stepBytes};
}

Expected<AttentionRoute> rocq::routeAttention(const Chip &chip,
                                              const AttentionProblem &problem,
                                              const Tiling &tiling) {
  constexpr int64_t mostWaves = 16;
  auto refuse = [&](const Twine &reason) {
    return createStringError(
        formatv("tile {0}x{1}x{2} ", tiling.m, tiling.n, tiling.k) + reason);
  };
  if (tiling.wavesN != 1 || tiling.splitK != 1 || tiling.band != 0 ||
      tiling.workgroups != 0 || !isPowerOf2_64(tiling.wavesM) ||
      uint64_t(tiling.wavesM) > mostWaves)
    return refuse(
        formatv("of attention needs a power of two of up to {0} waves "
                "along the queries alone, and no split_k, band or workgroups",
                mostWaves));
  if (tiling.n < 1 || tiling.n > largestExtent ||
      tiling.n % problem.padding != 0)
    return refuse(
        formatv("has {0} columns, but needs a multiple of {1} up to {2}",
                tiling.n, problem.padding, largestExtent));
  // A block that is wider than any tile is a dequantize's, which can take it in
  // parts.
  bool suitsEpilogue =
      !problem.hasEpilogue ||
      (problem.valueSize % tiling.n == 0 &&
       tiling.n >= std::min<int64_t>(problem.resultBlock, largestExtent));
  int block = problem.value.blockColumns;
  bool suitsValues =
      block == Format::whole || tiling.n % block == 0 || block % tiling.n == 0;
  if (!suitsEpilogue || !suitsValues)
    return refuse(
        "has columns that do not suit the blocks of its values, or the "
        "ops that share its kernel");
  if (tiling.k < 1 || tiling.k > largestExtent || !isPowerOf2_64(tiling.k))
    return refuse(formatv("has {0} keys, but needs a power of two up to {1}",
                          tiling.k, largestExtent));
  if (tiling.stages < 2 || tiling.stages > Schedule::maxStages)
    return refuse(formatv("has {0} stages, but must have 2 to {1}",
                          tiling.stages, Schedule::maxStages));

  AttentionRoute route{routeScores(chip, problem), routeSums(chip, problem),
                       int(alignTo(problem.keySize, problem.padding))};
  int64_t queries = tiling.m / tiling.wavesM;
  if (tiling.m % tiling.wavesM != 0 || tiling.k < queries ||
      !takeInstruction(chip, route.scores, queries, route.keySize) ||
      !takeInstruction(chip, route.sums, queries, tiling.k))
    return refuse(formatv("must give each wave the queries, and each step at "
                          "least the keys, of one instruction of {0}",
                          chip.name));
  route.keySize = alignTo(route.keySize, route.scores.instruction->k);
  if (int64_t bytes = getFootprint(chip, route, tiling).ldsBytes;
      bytes > chip.ldsBytesPerWorkgroup)
    return refuse(formatv("needs {0} bytes of LDS, but {1} has {2}", bytes,
                          chip.name, chip.ldsBytesPerWorkgroup));
  return route;
}

/// All that can be built: first those that leave room for two waves on a SIMD,
/// in the order given, and then the others, the smallest first.
static SmallVector<Tiling> listTilings(const Chip &chip,
                                       const AttentionProblem &problem,
                                       ArrayRef<int64_t> waveQueries,
                                       ArrayRef<int64_t> waves,
                                       int mostRegisters) {
  bool hasNarrowSums = routeSums(chip, problem).readsCodes();
  SmallVector<Tiling> roomy;
  std::multimap<int, Tiling> tight;
  for (uint64_t columns = std::min<uint64_t>(
           alignTo(problem.valueSize, problem.padding), largestExtent);
       columns >= problem.padding; columns = bit_floor(columns - 1))
    for (int64_t queries : waveQueries)
      for (int64_t count : waves)
        for (int64_t keys = hasNarrowSums ? 128 : 64; keys >= 16; keys /= 2) {
          Tiling tiling{.m = queries * count,
                        .n = int64_t(columns),
                        .k = keys,
                        .wavesM = count,
                        .wavesN = 1};
          auto route =
              expectedToOptional(routeAttention(chip, problem, tiling));
          if (!route)
            continue;
          Footprint footprint = getFootprint(chip, *route, tiling);
          if (footprint.registers <= mostRegisters &&
              computeOccupancy(chip, footprint).wavesPerSimd >= 2)
            roomy.push_back(tiling);
          else
            tight.emplace(footprint.registers, tiling);
        }
  append_range(roomy, make_second_range(tight));
  return roomy;
}

SmallVector<Tiling>
rocq::rankAttentionTilings(const Chip &chip, const AttentionProblem &problem) {
  return listTilings(chip, problem, /*waveQueries=*/{32, 16}, /*waves=*/{8, 4},
                     Chip::addressableRegisters);
}

Tiling rocq::chooseDecodeTiling(const Chip &chip,
                                const AttentionProblem &problem) {
  // A lane that decodes blocks must hold eight neighbours of a value.
  int64_t most =
      problem.value.isScaled() || problem.valueSize > 128
          ? 128
          : std::max<int64_t>(PowerOf2Ceil(problem.valueSize), problem.padding);
  AttentionProblem alone = problem;
  alone.hasEpilogue = false;
  SmallVector<std::pair<int64_t, int64_t>> steps{
      {64, most}, {32, most}, {16, most}};
  // Rather than share a step among waves, read the keys twice.
  if (chip.has(Feature::RepeatedWmma) && most == 128 &&
      !problem.value.isScaled())
    steps.emplace_back(16, 64);
  for (auto [keys, columns] : steps) {
    Tiling tiling{fragmentRows, columns, keys, 1, 1};
    auto route = expectedToOptional(routeAttention(chip, alone, tiling));
    if (!route)
      continue;
    // Two steps are in flight as stored, and one is decoded.
    auto getRowBits = [](const Format &format, int size, int64_t padded) {
      // A row that is not whole dwords takes a register for each element.
      return padded * (size * format.getBits() % 32 ? 32 : format.getBits());
    };
    int64_t stored =
        keys * (getRowBits(problem.key, problem.keySize, route->keySize) +
                getRowBits(problem.value, problem.valueSize, columns));
    int64_t bits =
        2 * stored + fragmentRows * (16 * countCopies(*route) * route->keySize +
                                     32 * columns);
    if (!route->scores.readsCodes() && problem.key.getBits() < 16)
      bits += keys * columns * 16;
    constexpr int mostRegisters = 192;
    if (bits / 32 / chip.waveSize <= mostRegisters)
      return tiling;
  }
  // No other is tried if this one spills, so it leaves some registers over.
  return listTilings(chip, alone, {fragmentRows}, /*waves=*/{4, 8},
                     /*mostRegisters=*/208)
      .front();
}
