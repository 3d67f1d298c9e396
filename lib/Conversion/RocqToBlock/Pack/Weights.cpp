//===- Weights.cpp - Packs the weights of a matmul ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/RowReduction.h"
#include "Conversion/RocqToBlock/TilePlace.h"

#include <cmath>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// A workgroup packs one panel of codes of each of these fragments.
static constexpr int fragments = PackedMatrix::scalePanelRows / fragmentRows;

/// Codes are arranged by the lane that will widen them. If its share of a
/// stored row ends within a byte, one lane does the work of all lane groups.
static Layout getPackingLayout(const PackedMatrix &packed, const Route &route) {
  int thinning = packed.codes.blockColumns;
  Layout held =
      route.instruction
          ->dealVectors(packed.codes.type.getPanelColumns() * thinning,
                        route.rhs.vector)
          .divide(Dim::Column, thinning);
  if (route.rhs.vector / thinning * route.rhs.format.getBits() % 8 != 0) {
    Layout wholeRows;
    for (Dim index : {Dim::Register, Dim::Lane})
      for (Point basis : held.getBases(index))
        wholeRows.append(basis.row ? Dim::Lane : Dim::Register, basis);
    held =
        wholeRows * Layout::identity(route.laneGroups, Dim::Lane, Dim::Column);
  }
  return held * Layout::identity(fragments, Dim::Wave, Dim::Row);
}

static Value splatLike(LaunchBuilder &k, Value tile, TypedAttr number) {
  return createSplat(k, number, getRows(tile), getColumns(tile));
}

static Value castBits(LaunchBuilder &k, Value tile, Type element) {
  return arith::BitcastOp::create(k, getTileType(tile).clone(element), tile);
}

static Value isNan(LaunchBuilder &k, Value e8m0) {
  return arith::CmpIOp::create(k, arith::CmpIPredicate::eq,
                               castBits(k, e8m0, k.getI8Type()),
                               splatLike(k, e8m0, k.getI8IntegerAttr(-1)));
}

static Value clearNans(LaunchBuilder &k, Value e8m0) {
  Value isCleared = isNan(k, e8m0);
  Value zeros = splatLike(k, e8m0, k.getI8IntegerAttr(0));
  return castBits(k,
                  arith::SelectOp::create(k, isCleared, zeros,
                                          castBits(k, e8m0, k.getI8Type())),
                  getElementTypeOrSelf(e8m0));
}

/// `rowScales`, with NaN for each row of `tensor` that has a NaN scale.
static Value markNans(LaunchBuilder &k, TilePlace place, Value tensor,
                      Value rowScales) {
  constexpr int blocks = 16;
  place.columns = blocks * getFormatOf(tensor.getType()).blockColumns;
  place.inBounds = false;
  RowReduction any{vector::CombiningKind::MAXUI, k.getI32IntegerAttr(0)};
  auto findNans = [&](Int column) -> KernelBuilder::Values {
    place.baseColumn = column;
    Value nans = isNan(k, loadScales(k, place, tensor).scales);
    return {arith::ExtUIOp::create(k, getTileType(nans).clone(k.getI32Type()),
                                   nans)};
  };
  Value found = sweep(k, 0, getShapeOf(tensor.getType()).back(), place.columns,
                      any, place.rows, blocks, findNans)[0];
  found = any.reduce(k, found, place.rows, 1);
  Value isClean = arith::CmpIOp::create(k, arith::CmpIPredicate::eq, found,
                                        splatLike(k, found, any.neutral));
  return arith::SelectOp::create(k, isClean, rowScales,
                                 splatLike(k, found, k.getF32FloatAttr(NAN)));
}

static void launchPacking(ProgramBuilder &program, MatmulOpInterface matmul,
                          const PackedMatrix &packed, const Route &route) {
  const Chip &chip = program.getTarget().chip;
  Value tensor = matmul.getRhs();
  Layout layout = getPackingLayout(packed, route);
  int columns = layout.getExtent(Dim::Column) * packed.codes.blockColumns;
  AffineExpr across = program.getSize(packed.paddedColumns).ceilDiv(columns);

  LaunchBuilder k(program, matmul.getLoc(), "pack_weights",
                  fragments * chip.waveSize);
  TilePlace to = dealTiles(k, PackedMatrix::scalePanelRows, columns, across);
  to.inBounds = packed.paddedColumns % columns == 0;
  TilePlace from = to;
  int64_t rows = getShapeOf(tensor.getType()).take_back(2)[0];
  Int firstRow = to.baseRow / packed.paddedRows * rows;
  from.baseRow = firstRow + to.baseRow % packed.paddedRows;
  from.endRow = firstRow + rows;
  from.inBounds &= packed.columns == packed.paddedColumns;

  QuantizedTile tile =
      loadQuantizedTile(k, from, tensor, packed.scales.blockRows);
  auto type = withLayout(tile.codes.getType(), layout);
  auto arranged = ArrangeOp::create(
      k, type.clone(packed.codes.type.getElementType()),
      tile.indices ? type.clone(k.getI2Type()) : Type(), route.rhs.format,
      getOperandType(k.getContext(), chip, route.rhs.type), tile.codes,
      tile.indices);
  packed.codes.store(k, to, arranged.getArranged());
  if (packed.indices)
    packed.indices.store(k, to, arranged.getLegalIndices());
  if (packed.zeroPoints)
    packed.zeroPoints.store(k, to, tile.zeroPoints);
  if (packed.scales)
    packed.scales.store(
        k, to, packed.widensE8M0() ? clearNans(k, tile.scales) : tile.scales);
  if (packed.rowScales)
    k.when(to.baseColumn == 0, [&] {
      Value scales = packed.getRowScales(k, tile, to.rows);
      if (packed.widensE8M0())
        scales = markNans(k, from, tensor, scales);
      to.baseColumn = 0;
      packed.rowScales.store(k, to, scales);
    });
  k.launch(packed.rows.floorDiv(to.rows) * across);
}

PackedMatrix rocq::packWeights(ProgramBuilder &program,
                               MatmulOpInterface matmul, const Route &route,
                               const Problem &problem,
                               ArrayRef<Tiling> tilings) {
  Value tensor = matmul.getRhs();
  AffineExpr batches = getShapeOf(tensor.getType()).size() > 2
                           ? program.getDim(tensor, 0)
                           : program.getSize(1);
  PackedMatrix packed = describeWeights(program.getTarget().chip, route,
                                        problem, batches, tilings);
  packed.allocate(program, tensor);
  launchPacking(program, matmul, packed, route);
  return packed;
}
