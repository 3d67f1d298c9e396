//===- Route.cpp - How two formats reach a matrix instruction -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/Route.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <set>

using namespace llvm;
using namespace rocq;

StringRef rocq::getName(Recipe recipe) {
  static constexpr StringRef names[] = {"as stored",     "as FNUZ",
                                        "decoded once",  "bit masks",
                                        "mixed FMAs",    "FMAs of subnormals",
                                        "tables",        "byte moves",
                                        "byte look-ups", "scaled conversions",
                                        "through f32",   "as two terms"};
  return names[int(recipe)];
}

StringRef rocq::getName(Scaling scaling) {
  static constexpr StringRef names[] = {"none", "in the instruction",
                                        "while widening", "on partial sums",
                                        "in the epilogue"};
  return names[int(scaling)];
}

MatrixType rocq::getByteType(Element element) {
  return getInfo(element).mantissaBits == 2 ? MatrixType::BF8 : MatrixType::FP8;
}

float rocq::getFp6ByteFactor(const Chip &chip, Element element) {
  int byteBias = getByteType(element) == MatrixType::BF8 ? 15 : 7;
  return std::exp2f(byteBias + chip.has(Feature::FnuzFp8) -
                    getInfo(element).bias);
}

int OperandRoute::getPackedBits() const {
  if (recipe == Recipe::Expanded)
    return getBits(type);
  // Padded, int3 and int6 suit the integer instructions.
  bool isPadded = !getInfo(format.element).isFloat() && !format.isReadOnly();
  return isPadded ? PowerOf2Ceil(format.getBits()) : format.getBits();
}

SmallVector<int, 2> OperandRoute::getPlanes() const {
  unsigned bits = getPackedBits(), low = bit_floor(bits);
  if (low == bits || isNative())
    return {int(bits)};
  return {int(low), int(bits - low)};
}

double OperandRoute::getPackedBytes(bool isSparse) const {
  double bits = getPackedBits();
  if (isSparse)
    bits = bits / 2 + 1;
  for (StoragePart part : format.getBlockParts())
    if (PartInfo info = format.describe(part);
        info.blockColumns != Format::whole)
      bits += 1.0 * info.bits / info.blockColumns;
  return bits / 8;
}

int OperandRoute::getFetchingCost() const {
  return getInfo(format.element).coding == Coding::Table ? 16
         : getPlanes().size() > 1                        ? 8
                                                         : 0;
}

int OperandRoute::getWideningCost(const Chip &chip) const {
  int scale = scaling == Scaling::Widening ? 4 : 0;
  int bits = getPackedBits();
  switch (recipe) {
  case Recipe::AsStored:
  case Recipe::AsFnuz:
  case Recipe::Expanded:
    return 0;
  case Recipe::IntegerToF16:
    return 9 + scale + getFetchingCost();
  case Recipe::IntegerToBF16:
    return (!scale                                    ? 17
            : chip.has(Feature::PackedBf16Conversion) ? 18
                                                      : 34) +
           getFetchingCost();
  case Recipe::Compound:
    return (type == MatrixType::F16                   ? 17
            : chip.has(Feature::PackedBf16Conversion) ? 21
                                                      : 37) +
           getFetchingCost();
  case Recipe::Ternary:
    return scale ? (type == MatrixType::F16 ? 14 : 15)
           : chip.has(Feature::ScaledConversions) ? 8
                                                  : 13;
  case Recipe::IntegerToI8:
    return bits <= 2 ? 4 : 3;
  case Recipe::LookUp:
    return (bits == 6 ? 12 : 8) + (type == MatrixType::F16 ? 4 + scale : 0);
  case Recipe::ScaledConversion:
    return 5 + (format.scale == ScaleType::E8M0 ? 0 : scale);
  case Recipe::ThroughF32:
    return (bits == 8 ? 12 : bits == 6 ? 24 : 18) + scale;
  case Recipe::SplitF16:
    return 48;
  }
  llvm_unreachable("unknown recipe");
}

int Route::getPartialK() const {
  int k = INT_MAX;
  for (const OperandRoute *operand : {&lhs, &rhs})
    if (operand->scaling == Scaling::PartialSum)
      k = std::min(k, operand->getBlockK());
  return k == INT_MAX ? 0 : k;
}

int Route::getExchangingCost() const {
  if (!instruction->repeatsOperands())
    return 0;
  int exchanging = 3 * getBits(rhs.type) / 4;
  return isSparse() ? 2 * (exchanging + 20) : exchanging;
}

int Route::getLeastK() const {
  int bits = rhs.getPlanes().back();
  int k = span;
  while (getLaneWeights(k) * bits < 32)
    k *= 2;
  return k;
}

/// The type as which the chip's instructions read this element's own codes.
static std::optional<MatrixType> getNativeType(const Chip &chip,
                                               Element element) {
  switch (element) {
  case Element::E2M1:
    return MatrixType::FP4;
  case Element::E2M3:
    return MatrixType::FP6;
  case Element::E3M2:
    return MatrixType::BF6;
  case Element::E4M3FNUZ:
    // OCP E4M3 lacks twice its largest value.
    if (!chip.has(Feature::FnuzFp8))
      return std::nullopt;
    [[fallthrough]];
  case Element::E4M3:
    return MatrixType::FP8;
  case Element::E5M2:
    return MatrixType::BF8;
  case Element::F16:
    return MatrixType::F16;
  case Element::BF16:
    return MatrixType::BF16;
  case Element::Int8:
  case Element::MxInt8:
    return MatrixType::I8;
  default:
    return std::nullopt;
  }
}

std::optional<Recipe> rocq::findRecipe(const Chip &chip, const Format &format,
                                       MatrixType type, bool isWeight) {
  Element element = format.element;
  bool isOcp = element == Element::E4M3 || element == Element::E5M2;
  if (getNativeType(chip, element) == type)
    return isOcp && chip.has(Feature::FnuzFp8) ? Recipe::AsFnuz
                                               : Recipe::AsStored;
  if (element == Element::F16 && type == MatrixType::BF16)
    return Recipe::SplitF16;
  if (format.getBits() == 16)
    return std::nullopt;

  bool isFloat = getInfo(element).isFloat();
  if (format.isCompound())
    return getBits(type) == 16 ? std::optional(Recipe::Compound) : std::nullopt;
  if (type == MatrixType::I8) {
    if (isFloat || format.hasZeroPoints ||
        (format.isReadOnly() && element != Element::Sign))
      return std::nullopt;
    return isWeight ? Recipe::IntegerToI8 : Recipe::Expanded;
  }
  if (getBits(type) != 16) {
    if (isWeight && isFloat && format.getBits() < 8 &&
        type == getByteType(element))
      return Recipe::LookUp;
    return std::nullopt;
  }

  if (!isWeight)
    return Recipe::Expanded;
  // Beside a WMMA, the table takes longer to make than it saves for f16.
  if (element == Element::Ternary &&
      (type == MatrixType::BF16 || chip.has(Feature::Mfma)))
    return Recipe::Ternary;
  if (!isFloat && type == MatrixType::F16)
    return Recipe::IntegerToF16;
  if (!isFloat)
    return format.getBits() <= 4 || format.isReadOnly() ? Recipe::IntegerToBF16
                                                        : Recipe::ThroughF32;
  // The conversion applies no scale but a power of two, and bf16 has no packed
  // multiplication to apply another.
  if (chip.has(Feature::ScaledConversions) &&
      (isOcp || element == Element::E2M1) &&
      (format.scale != ScaleType::E4M3 || type == MatrixType::F16))
    return Recipe::ScaledConversion;
  return element == Element::E2M1 && type == MatrixType::F16
             ? Recipe::LookUp
             : Recipe::ThroughF32;
}

/// The one rounding that the matmul's contract allows.
static bool mayRound(const OperandRoute &operand, const Format &other) {
  ScaleType scale = operand.format.scale;
  if (operand.recipe != Recipe::IntegerToF16 &&
      operand.recipe != Recipe::IntegerToBF16 &&
      operand.recipe != Recipe::Ternary)
    return false;
  if (operand.type == MatrixType::F16)
    return other.element == Element::F16 && scale == ScaleType::F16;
  return other.element == Element::BF16 && operand.format.getBits() <= 5 &&
         (scale == ScaleType::F16 || scale == ScaleType::BF16);
}

static Scaling placeScales(const MatrixInstruction &instruction,
                           const OperandRoute &operand, const Format &other,
                           Rounding rounding) {
  const Format &format = operand.format;
  if (!format.isScaled())
    return Scaling::None;
  if (format.isCompound())
    return Scaling::Widening;
  if (format.blockColumns == Format::whole)
    return Scaling::Epilogue;
  if (instruction.takesScales() && format.scale == ScaleType::E8M0 &&
      format.blockColumns >= MatrixInstruction::scaleBlock)
    return Scaling::Instruction;

  bool isExact =
      (format.scale == ScaleType::E8M0 && operand.type == MatrixType::BF16) ||
      (format.scale == ScaleType::E4M3 && getBits(operand.type) == 16);
  return isExact || (rounding != Rounding::Never && mayRound(operand, other))
             ? Scaling::Widening
             : Scaling::PartialSum;
}

static float getFactor(const Chip &chip, const OperandRoute &operand) {
  Element element = operand.format.element;
  if (operand.recipe == Recipe::AsFnuz)
    return 2;
  if (element == Element::MxInt8 && (operand.recipe == Recipe::AsStored ||
                                     operand.recipe == Recipe::IntegerToF16))
    return 1.0f / 64;
  // A field is moved to the top of its byte, which extends its sign. Ternary's
  // -1 to 2 fit two signed bits only once they are negated.
  if (operand.recipe == Recipe::IntegerToI8 && operand.getPackedBits() < 8)
    return operand.getPackedBits() <= 2 ? -1.0f / 64 : 1.0f / 16;
  if (operand.recipe == Recipe::LookUp && operand.format.getBits() == 6)
    return getFp6ByteFactor(chip, element);
  return 1;
}

static SmallVector<OperandRoute>
routeOperand(const Chip &chip, const MatrixInstruction &instruction,
             const Format &format, const Format &other, bool isWeight,
             Rounding rounding) {
  SmallVector<OperandRoute> routes;
  for (MatrixType type : instruction.getTypes()) {
    std::optional<Recipe> recipe = findRecipe(chip, format, type, isWeight);
    // Only plain f16 activations show that the weights are within its range.
    if (!recipe || (recipe == Recipe::Compound && type == MatrixType::F16 &&
                    other.element != Element::F16))
      continue;
    OperandRoute operand{format, type, *recipe};
    operand.scaling = placeScales(instruction, operand, other, rounding);
    operand.factor = getFactor(chip, operand);
    routes.push_back(operand);
  }
  return routes;
}

/// Makes the vectors 16 bytes, the widest read, unless a block of scales is
/// narrower. Fails if one instruction would sum across such blocks.
static bool chooseVectors(Route &route) {
  const MatrixInstruction &instruction = *route.instruction;
  if (instruction.repeatsOperands()) {
    route.span = route.lhs.vector = instruction.k;
    route.rhs.vector = instruction.k / route.laneGroups;
    return true;
  }
  auto getWidestVector = [](MatrixType type) {
    return getBits(type) == 6 ? 32 : 128 / getBits(type);
  };
  route.lhs.vector = getWidestVector(route.lhs.type);
  route.rhs.vector = instruction.isSparse() ? instruction.aVector
                                            : getWidestVector(route.rhs.type);
  route.span = std::max(instruction.k, route.laneGroups * route.lhs.vector);

  int partialK = route.getPartialK();
  if (partialK == 0 || route.span <= partialK)
    return true;
  if (instruction.k > partialK)
    return false;
  route.span = partialK;
  route.lhs.vector = route.rhs.vector = partialK / route.laneGroups;
  return true;
}

/// Cycles per position along K, for a wave that is four fragments wide.
static double getCost(const Chip &chip, const Route &route, int lhsFragments) {
  constexpr int rhsFragments = 4;
  int tiles = lhsFragments * rhsFragments;
  double matrix = 1.0 * tiles * route.lhs.getTerms() * route.rhs.getTerms() *
                  route.getCycles() / route.instruction->k;
  double vector =
      (rhsFragments *
           (route.rhs.getWideningCost(chip) + route.getExchangingCost()) /
           (route.isSparse() ? 2.0 : 1.0) +
       lhsFragments * route.lhs.getWideningCost(chip)) /
      (8 * route.laneGroups);
  if (int k = route.getPartialK())
    vector += 1.0 * tiles * route.instruction->getLaneAccumulators() / k;
  return matrix + vector * route.laneGroups;
}

Expected<Route> rocq::planRoute(const Chip &chip, const Format &lhs,
                                const Format &rhs, bool isSparse, int64_t k,
                                StringRef mnemonic, Rounding rounding) {
  // 2^17 products of -128 by -128 would overflow an i32.
  constexpr int64_t deepestIntegerSum = (1 << 17) - 1;
  if (rhs.isCompound() && rounding == Rounding::Never)
    return createStringError(formatv(
        "there is no exact route for {0}: weights with minimums or super "
        "scales are always rounded to 16 bits",
        rhs.str()));
  SmallVector<Route> routes;
  for (const MatrixInstruction *instruction : getInstructions(chip)) {
    if (instruction->m != fragmentRows || instruction->isSparse() != isSparse)
      continue;
    for (const OperandRoute &left : routeOperand(chip, *instruction, lhs, rhs,
                                                 /*isWeight=*/false, rounding))
      for (const OperandRoute &right : routeOperand(
               chip, *instruction, rhs, lhs, /*isWeight=*/true, rounding)) {
        Route route{instruction, left, right, instruction->getLaneGroups()};
        bool mayOverflow = route.accumulatesIntegers() &&
                           !route.getPartialK() && k > deepestIntegerSum;
        if (mayOverflow || !chooseVectors(route))
          continue;
        // Against f16, the contract says that other integers are rounded.
        route.mayDeferScales = rounding == Rounding::WhereFaster &&
                               right.scaling == Scaling::Widening &&
                               (right.recipe == Recipe::IntegerToBF16 ||
                                right.recipe == Recipe::Ternary) &&
                               rhs.blockRows == 1 &&
                               route.span <= right.getBlockK();
        routes.push_back(route);
      }
  }
  if (routes.empty())
    return createStringError(formatv(
        "{0} has no sparse instruction that stays within the scale blocks of "
        "{1} x {2}; blocks of 32 columns, or dense weights, would compile",
        chip.name, lhs.str(), rhs.str()));

  auto rank = [&](const Route &route) {
    return std::tuple(!route.lhs.isNative() + !route.rhs.isNative(),
                      getCost(chip, route, /*lhsFragments=*/8),
                      route.instruction, route.lhs.type, route.rhs.type);
  };
  sort(routes,
       [&](const Route &a, const Route &b) { return rank(a) < rank(b); });
  SetVector<std::string, std::vector<std::string>, std::set<std::string>>
      usable;
  for (const Route &route : routes) {
    if (mnemonic.empty() || mnemonic == route.getMnemonic())
      return route;
    usable.insert(route.getMnemonic());
  }
  return createStringError(
      formatv("'{0}' cannot compute {1} x {2} on {3}; these can: {4}", mnemonic,
              lhs.str(), rhs.str(), chip.name, join(usable, ", ")));
}

Route rocq::adaptRoute(const Chip &chip, const Route &route, int rowFragments) {
  if (!route.mayDeferScales)
    return route;
  Route own = route;
  own.mayDeferScales = false;
  Route deferred = own;
  deferred.rhs.scaling = Scaling::PartialSum;
  // With more, partial sums would take the registers that wide tiles need.
  constexpr int mostFragments = 2;
  return rowFragments <= mostFragments &&
                 getCost(chip, deferred, rowFragments) <
                     getCost(chip, own, rowFragments)
             ? deferred
             : own;
}
