//===- Activations.cpp - Packs the activations of a matmul ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/TilePlace.h"
#include "Dialect/Rocq/Transforms/Matmuls.h"
#include "Dialect/Tile/Utils/Real.h"

using namespace mlir;
using namespace rocq;

/// The most columns that a lane converts at once.
static constexpr int longestVector = 32;

/// Enough columns for every variant of the matmul.
static int64_t getPaddedK(MatmulOpInterface matmul) {
  int64_t columns = getShapeOf(matmul.getLhs().getType()).back(), padded = 0;
  for (TilingAttr variant : matmul.getTilings())
    padded = std::max(padded, getTiling(variant).getPaddedK(columns));
  return llvm::alignTo(padded, longestVector);
}

namespace {
/// In panels, the scales and narrow codes of a step are few cache lines. But a
/// tile must then start with a panel, and so a batch or an expert could take
/// one more. Rows that are gathered must lie by themselves.
enum class Panels : uint8_t { None, OfInstructionScales, All };
} // namespace

static Panels getPanels(MatmulOpInterface matmul) {
  if (matmul.getRowIndices())
    return Panels::None;
  return getShapeOf(matmul.getRhs().getType()).size() == 2
             ? Panels::All
             : Panels::OfInstructionScales;
}

/// Scales of one row, of which a lane finds those of two instructions together.
static Layout getRowPanel(const MatrixInstruction &instruction) {
  int groups = instruction.getLaneGroups();
  Layout panel;
  panel.append(Dim::Offset, {.column = groups});
  for (int group = 1; group < groups; group *= 2)
    panel.append(Dim::Offset, {.column = group});
  return panel;
}

static PackedMatrix describe(ProgramBuilder &program, Value tensor,
                             const Route &route, int64_t paddedColumns,
                             Panels panels) {
  bool hasPanels = panels == Panels::All;
  PackedMatrix packed{{},
                      route.lhs,
                      program.getRows(tensor),
                      getShapeOf(tensor.getType()).back(),
                      paddedColumns};
  Type f32 = Float32Type::get(program.getContext());
  Type code = block::getPackedType(program.getContext(),
                                   program.getTarget().chip, route.lhs);
  // A view has planes only if it has panels.
  std::optional<Layout> panel;
  if (code.getIntOrFloatBitWidth() == 6)
    panel = Layout::identity(route.lhs.vector, Dim::Offset, Dim::Column);
  // A step may take less than a cache line of a row, but not of several.
  if (int bits = getPlaneBits(route.lhs).back(); bits < 8 && hasPanels)
    panel = Layout::identity(route.span, Dim::Offset, Dim::Column) *
            Layout::identity(8 * Chip::cacheLineBytes / (route.span * bits),
                             Dim::Offset, Dim::Row);
  packed.data = packed.describe(code, 1, 1, panel);

  if (route.lhs.scaling == Scaling::Instruction)
    packed.scales = packed.describe(
        Float8E8M0FNUType::get(program.getContext()), 1,
        MatrixInstruction::scaleBlock,
        panels == Panels::None ? getRowPanel(*route.instruction)
                               : getScalePanel(*route.instruction));
  if (route.lhs.scaling == Scaling::PartialSum) {
    Layout twoFragments = Layout::identity(fragmentRows, Dim::Lane, Dim::Row) *
                          Layout::identity(2, Dim::Register, Dim::Row);
    packed.scales = packed.describe(
        f32, 1, route.lhs.format.blockColumns,
        hasPanels ? std::optional(getPanel(twoFragments, 32)) : std::nullopt);
  }
  if (route.lhs.scaling == Scaling::Epilogue || route.lhs.format.hasFactor)
    packed.rowScales = packed.describe(f32, 1, Format::whole);
  return packed;
}

std::optional<PackedMatrix> rocq::choosePacking(ProgramBuilder &program,
                                                Value tensor) {
  // The layout is row-major whatever the vectors are.
  auto packsAlike = [](OperandRoute a, const OperandRoute &b) {
    a.vector = b.vector;
    return a == b;
  };
  std::optional<Route> agreed;
  int64_t paddedColumns = 0;
  Panels panels = Panels::All;
  for (Operation *user : tensor.getUsers()) {
    auto matmul = cast<MatmulOpInterface>(user);
    // A fault here is reported when the matmul is lowered.
    ScopedDiagnosticHandler silence(user->getContext(), [](Diagnostic &) {});
    FailureOr<Route> route = getRoute(matmul, program.getTarget().chip);
    if (failed(route) || matmul.getRhs() == tensor || !matmul.getTilingAttr() ||
        (agreed && !packsAlike(agreed->lhs, route->lhs)))
      return std::nullopt;
    agreed = *route;
    panels = std::min(panels, getPanels(matmul));
    paddedColumns = std::max(paddedColumns, getPaddedK(matmul));
  }
  if (!agreed)
    return std::nullopt;
  PackedMatrix packed =
      describe(program, tensor, *agreed, paddedColumns, panels);
  packed.allocate(program, tensor);
  return packed;
}

/// The values of the codes, in the type that the instruction reads.
static Value expand(LaunchBuilder &k, const PackedMatrix &packed,
                    const TilePlace &place, const QuantizedTile &tile) {
  const Format &format = packed.route.format;
  Value values = block::DequantizeOp::create(
      k, format,
      QuantizedTile{.data = tile.data,
                    .scales = packed.route.scaling == Scaling::Widening
                                  ? tile.scales
                                  : Value(),
                    .zeroPoints = tile.zeroPoints});
  // In these formats, the zero bits that pad a row are not worth zero.
  if (packed.columns != packed.paddedColumns &&
      (format.hasZeroPoints || format.element == Element::Ternary))
    values = fillPastEnd(k, place, values, k.getF32FloatAttr(0),
                         k.getAffineConstantExpr(packed.columns));

  Type element = packed.data.type.getElementType();
  if (isa<FloatType>(element))
    return convertFloat(k, values, element);
  return arith::FPToSIOp::create(k, block::getTileType(values).clone(element),
                                 values);
}

void rocq::storePacked(LaunchBuilder &k, const PackedMatrix &packed,
                       const TilePlace &place, const QuantizedTile &tile) {
  Value codes = tile.data;
  if (packed.route.recipe == Recipe::Expanded)
    codes = expand(k, packed, place, tile);
  if (Type element = packed.data.type.getElementType();
      packed.route.recipe == Recipe::AsFnuz)
    codes =
        block::ArrangeOp::create(k, block::getTileType(codes).clone(element),
                                 packed.route.format, element, codes);
  packed.data.store(k, place, codes);
  if (packed.scales)
    packed.scales.store(
        k, place,
        convertFloat(k, tile.scales, packed.scales.type.getElementType()));
  if (packed.rowScales)
    packed.rowScales.store(k, place, packed.getRowScales(k, tile, place.rows));
}

static void launchPacking(ProgramBuilder &program, MatmulOpInterface matmul,
                          const PackedMatrix &packed) {
  constexpr int threads = 256;
  int vector = std::min(packed.route.getPackedBits() > 8 ? 8 : longestVector,
                        packed.route.getBlockK());
  int threadsPerRow =
      int(std::min<int64_t>(llvm::PowerOf2Ceil(packed.paddedColumns / vector),
                            program.getTarget().chip.waveSize));
  int columns = threadsPerRow * vector;
  AffineExpr across = program.getSize(packed.paddedColumns).ceilDiv(columns);

  LaunchBuilder k(program, matmul.getLoc(), "pack_activations", threads);
  TilePlace place = dealTiles(k, threads / threadsPerRow, columns, across);
  place.inBounds =
      packed.columns == packed.paddedColumns && packed.columns % columns == 0;
  storePacked(k, packed, place, loadQuantizedTile(k, place, matmul.getLhs()));
  k.launch(packed.rows.ceilDiv(place.rows) * across);
}

/// The K loop copies rows 16 bytes at a time, and takes scales as f32.
static bool isReadableAsStored(const OperandRoute &route, int64_t columns) {
  const Format &format = route.format;
  return (route.recipe == Recipe::AsStored ||
          route.recipe == Recipe::SplitF16) &&
         format.getBits() >= 8 && columns * format.getBits() % 128 == 0 &&
         (!format.isScaled() ||
          (format.scale == ScaleType::F32 && format.blockRows == 1));
}

PackedMatrix rocq::getPackedActivations(ProgramBuilder &program,
                                        MatmulOpInterface matmul,
                                        const Route &route) {
  Value tensor = matmul.getLhs();
  Storage storage = program.getStorage(tensor);
  if (storage.packed)
    return *storage.packed;

  int64_t columns = getShapeOf(tensor.getType()).back();
  if (columns != 0 && isReadableAsStored(route.lhs, columns)) {
    PackedMatrix stored =
        describe(program, tensor, route, columns, Panels::None);
    stored.data.buffer = storage.data;
    (route.lhs.hasBlockScales() ? stored.scales : stored.rowScales).buffer =
        storage.scales;
    return stored;
  }
  PackedMatrix packed =
      describe(program, tensor, route, getPaddedK(matmul), getPanels(matmul));
  packed.allocate(program, tensor);
  launchPacking(program, matmul, packed);
  return packed;
}
