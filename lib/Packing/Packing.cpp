//===- Packing.cpp - How a matmul's weights lie in memory -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Packing/Packing.h"

#include "rocq/Packing/Recode.h"
#include "rocq/Planning/Tiling.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace rocq;
using enum StoragePart;

Layout rocq::getPanel(const Layout &held, int bits) {
  constexpr int accessBits = 128;
  ArrayRef<Point> registers = held.getBases(Dim::Register);
  Layout panel;
  while (!registers.empty() && panel.getSize(Dim::Offset) * bits < accessBits)
    panel.append(Dim::Offset, registers.consume_front());
  for (Point basis : held.getBases(Dim::Lane))
    if (!basis.isZero())
      panel.append(Dim::Offset, basis);
  while (!panel.isSurjective())
    panel.append(Dim::Offset, registers.consume_front());
  return panel;
}

int rocq::getPlaneGroup(const Layout &panel) {
  constexpr int largest = 32;
  int group = 1;
  while (group < std::min(panel.getSize(Dim::Offset), largest) &&
         panel({.offset = group}).row == 0)
    group *= 2;
  return group;
}

static Layout repeatRows(int fragments) {
  return Layout::identity(fragments, Dim::Register, Dim::Row);
}

Layout rocq::getScalePanel(const MatrixInstruction &instruction) {
  constexpr int block = MatrixInstruction::scaleBlock;
  return getPanel(
      instruction.dealVectors(instruction.k, block).divide(Dim::Column, block) *
          repeatRows(scalePanelRows / fragmentRows),
      8);
}

namespace {
/// Fills in the arrays of a packing.
class ArrayLister {
public:
  explicit ArrayLister(Packing &packing) : packing(packing) {}

  void addCodes();
  void addScales();

private:
  int findDepth(int least, int most, double mostPadding) const;
  Layout getOperand(int depth, int blockColumns) const;
  Layout getBlockPanel(const PartInfo &part, bool followsSums) const;
  void add(StoragePart part, int bits, int blockRows, int blockColumns,
           const Layout &panel, int firstBit = 0);

  Packing &packing;
  const Route &route = packing.route;
  const Format &format = route.rhs.format;
  int64_t k = std::max<int64_t>(packing.columns, 1);
};
} // namespace

/// The deepest step that pads K by no more than this share.
int ArrayLister::findDepth(int least, int most, double mostPadding) const {
  int depth = most;
  while (depth > least && alignTo(k, depth) > k * (1 + mostPadding))
    depth /= 2;
  return std::max(depth, least);
}

Layout ArrayLister::getOperand(int depth, int blockColumns) const {
  return route.instruction->dealVectors(depth, route.rhs.vector)
      .divide(Dim::Column, blockColumns);
}

/// A step that passes the end of an array must mask its loads. So arrays are
/// padded to deep steps, as far as that costs little.
void ArrayLister::add(StoragePart part, int bits, int blockRows,
                      int blockColumns, const Layout &panel, int firstBit) {
  bool isLarge = !isOfBlocks(part);
  int depth = findDepth(route.getLeastK(), deepestStep, isLarge ? 0.02 : 0.125);
  int64_t columns = alignTo(divideCeil(alignTo(k, depth), blockColumns),
                            panel.getExtent(Dim::Column));
  packing.arrays.push_back(
      {part, firstBit, bits, blockRows, blockColumns, columns, panel});
}

/// A panel is no deeper than a large tile's step, which would otherwise load
/// what it has no use for. Narrow codes fill a lane's 16 bytes from several
/// fragments.
void ArrayLister::addCodes() {
  int firstBit = 0, columnsPerCode = route.isSparse() ? 2 : 1;
  int depth = std::max(route.getLeastK(), 16 * route.laneGroups);
  int fragments = scalePanelRows / fragmentRows;
  for (int bits : route.rhs.getPlanes()) {
    add(Data, bits, 1, columnsPerCode,
        getPanel(getOperand(depth, columnsPerCode) *
                     repeatRows(bits == 6 ? 1 : fragments),
                 bits),
        firstBit);
    firstBit += bits;
  }
  if (route.isSparse())
    add(Indices, 2, 1, 2,
        getPanel(getOperand(std::max(depth, 32 * route.laneGroups), 2) *
                     repeatRows(fragments),
                 2));
}

/// At most a cache line: of the blocks of the rows that a lane widens, or of
/// those that it has partial sums for.
Layout ArrayLister::getBlockPanel(const PartInfo &part,
                                  bool followsSums) const {
  int bits = part.bits,
      blockK = std::max(route.rhs.getBlockK(), part.blockColumns);
  int blocks = 8 * Chip::cacheLineBytes / fragmentRows / bits;
  int depth = findDepth(
      route.span, std::min(std::min(blockK, deepestStep) * blocks, deepestStep),
      0.125);
  if (!followsSums)
    return getPanel(getOperand(depth, blockK), bits);
  Layout sums =
      route.instruction->getC().transpose().divide(Dim::Column, fragmentRows);
  return getPanel(sums * Layout::identity(std::max(depth / blockK, 1),
                                          Dim::Register, Dim::Column),
                  bits);
}

void ArrayLister::addScales() {
  Scaling scaling = route.rhs.scaling;
  int bits = 8 * getBytes(format.scale);
  if (scaling == Scaling::Instruction) {
    add(Scales, bits, 1, MatrixInstruction::scaleBlock,
        getScalePanel(*route.instruction));
  } else if (scaling == Scaling::PartialSum && format.blockRows != 1) {
    add(Scales, bits, fragmentRows, format.blockColumns,
        Layout::identity(scalePanelRows / fragmentRows, Dim::Offset, Dim::Row));
  } else if (route.rhs.hasBlockScales()) {
    // Scales that any route to 16 bits widens with lie alike for all of those.
    bool mayWiden = getBits(route.rhs.type) == 16 &&
                    (format.scale != ScaleType::F32 || format.isCompound());
    add(Scales, bits, 1, format.blockColumns,
        getBlockPanel(format.describe(Scales), !mayWiden));
  }
  for (StoragePart part : format.getBlockParts())
    if (PartInfo info = format.describe(part); part != Scales)
      add(part, info.bits, 1,
          std::max(route.rhs.getBlockK(), info.blockColumns),
          getBlockPanel(info, /*followsSums=*/false));
  if (scaling == Scaling::Epilogue || format.hasFactor ||
      packing.clearsNanScales())
    packing.arrays.push_back(
        {std::nullopt, 0, 32, 1, Format::whole, 1, Layout()});
}

Packing::Packing(const Chip &chip, const Route &route, int64_t rows,
                 int64_t columns)
    : chip(&chip), route(route), rows(rows), columns(columns),
      paddedRows(alignTo(rows, scalePanelRows)) {
  ArrayLister lister(*this);
  lister.addCodes();
  lister.addScales();
}

bool Packing::clearsNanScales() const {
  return route.rhs.hasBlockScales() && getBits(route.rhs.type) == 16 &&
         route.rhs.format.scale == ScaleType::E8M0;
}

int64_t Packing::getOffset(size_t array, int64_t matrices) const {
  int64_t offset = 0;
  for (const PackedArray &earlier : ArrayRef(arrays).take_front(array))
    offset += alignTo(getBytes(earlier, matrices), Chip::cacheLineBytes);
  return offset;
}

std::string Packing::getDigest() const {
  const OperandRoute &operand = route.rhs;
  std::string text =
      formatv("{0} {1} {2} {3} {4} {5}", operand.format.str(), rows, columns,
              paddedRows, getDealtParts(operand), clearsNanScales());
  for (const PackedArray &array : arrays)
    text += formatv(" [{0} {1} {2} {3} {4} {5}]",
                    array.part ? getName(*array.part) : "row scales",
                    array.bits, array.blockRows, array.blockColumns,
                    array.columns, array.panel.str());
  for (uint32_t code : seq(1u << std::min(operand.format.getBits(), 8)))
    text += char(recode(*chip, operand, code));
  return utohexstr(xxh3_64bits(text), /*LowerCase=*/true, /*Width=*/16);
}

std::string Packing::getKey() const {
  return join_items(";", route.lhs.format.str(), route.getMnemonic(),
                    getName(route.rhs.scaling), getDigest());
}

std::optional<Packing> Packing::find(StringRef key, const Chip &chip,
                                     const Format &format, bool isSparse,
                                     int64_t rows, int64_t columns) {
  SmallVector<StringRef, 4> fields;
  key.split(fields, ';');
  if (fields.size() != 4)
    return std::nullopt;
  std::optional<Format> activations =
      expectedToOptional(Format::parse(fields[0]));
  if (!activations)
    return std::nullopt;
  Rounding rounding = fields[2] == getName(Scaling::PartialSum)
                          ? Rounding::Never
                          : Rounding::Always;
  std::optional<Route> route = expectedToOptional(planRoute(
      chip, *activations, format, isSparse, columns, fields[1], rounding));
  if (!route)
    return std::nullopt;
  Packing packing(chip, *route, rows, columns);
  if (packing.getDigest() != fields[3])
    return std::nullopt;
  return packing;
}
