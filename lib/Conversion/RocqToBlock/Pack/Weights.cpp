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
static constexpr int fragments = scalePanelRows / fragmentRows;

/// Codes are arranged by the lane that will widen them. If its share of a
/// stored row ends within a byte, one lane does the work of all lane groups.
static Layout getPackingLayout(const PackedMatrix &packed, const Route &route) {
  int thinning = packed.data.blockColumns;
  Layout held =
      route.instruction
          ->dealVectors((packed.highCodes ? packed.highCodes : packed.data)
                                .type.getPanelColumns() *
                            thinning,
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
                          const PackedMatrix &packed, const Packing &packing) {
  const Chip &chip = program.getTarget().chip;
  const Route &route = packing.route;
  Value tensor = matmul.getRhs();
  Layout layout = getPackingLayout(packed, route);
  int columns = layout.getExtent(Dim::Column) * packed.data.blockColumns;
  AffineExpr across = program.getSize(packed.paddedColumns).ceilDiv(columns);

  LaunchBuilder k(program, matmul.getLoc(), "pack_weights",
                  fragments * chip.waveSize);
  TilePlace to = dealTiles(k, scalePanelRows, columns, across);
  to.inBounds =
      packed.paddedColumns % columns == 0 &&
      llvm::all_of(packing.arrays, [&](const PackedArray &array) {
        return array.blockColumns == Format::whole ||
               array.columns * array.blockColumns >= packed.paddedColumns;
      });
  TilePlace from = to;
  int64_t rows = getShapeOf(tensor.getType()).take_back(2)[0];
  Int firstRow = to.baseRow / packed.paddedRows * rows;
  from.baseRow = firstRow + to.baseRow % packed.paddedRows;
  from.endRow = firstRow + rows;
  from.inBounds &= packed.columns == packed.paddedColumns;

  QuantizedTile tile =
      loadQuantizedTile(k, from, tensor, packed.scales.blockRows);
  auto type = withLayout(tile.data.getType(), layout);
  for (const PackedPart *plane : {&packed.data, &packed.highCodes})
    if (*plane)
      plane->store(k, to,
                   ArrangeOp::create(
                       k, type.clone(plane->type.getElementType()),
                       route.rhs.format,
                       getOperandType(k.getContext(), chip, route.rhs.type),
                       tile.data, plane != &packed.data));
  if (packed.indices)
    packed.indices.store(
        k, to,
        LegalizeIndicesOp::create(k, type.clone(k.getI2Type()), tile.indices));
  for (StoragePart part : route.rhs.format.getBlockParts())
    if (packed[part])
      packed[part].store(k, to,
                         packing.clearsNanScales() ? clearNans(k, tile[part])
                                                   : tile[part]);
  if (packed.rowScales)
    k.when(to.baseColumn == 0, [&] {
      Value scales = packed.getRowScales(k, tile, to.rows);
      if (packing.clearsNanScales())
        scales = markNans(k, from, tensor, scales);
      to.baseColumn = 0;
      packed.rowScales.store(k, to, scales);
    });
  k.launch(packed.rows.floorDiv(to.rows) * across);
}

static Type getElementType(Builder &b, const Packing &packing,
                           const PackedArray &array) {
  const OperandRoute &operand = packing.route.rhs;
  if (array.part == StoragePart::Data)
    return getPackedType(b.getContext(), *packing.chip, operand,
                         array.firstBit != 0);
  return array.part ? getPartType(b.getContext(), operand.format, *array.part)
                    : b.getF32Type();
}

static PackedPart &getPart(PackedMatrix &packed, const PackedArray &array) {
  return !array.part           ? packed.rowScales
         : array.firstBit != 0 ? packed.highCodes
                               : packed[*array.part];
}

PackedMatrix rocq::packWeights(ProgramBuilder &program,
                               MatmulOpInterface matmul, const Route &route) {
  Value tensor = matmul.getRhs();
  ArrayRef<int64_t> shape = getShapeOf(tensor.getType());
  Packing packing(program.getTarget().chip, route, shape.end()[-2],
                  shape.back());
  PackedMatrix packed{.route = route.rhs, .columns = packing.columns};
  packed.batches =
      shape.size() > 2 ? program.getDim(tensor, 0) : program.getSize(1);
  packed.paddedRows = packing.paddedRows;
  packed.rows = packed.batches * packed.paddedRows;

  Builder b(program.getContext());
  for (auto [index, array] : llvm::enumerate(packing.arrays)) {
    auto type = ViewType::get(
        packed.rows.floorDiv(array.blockRows), program.getSize(array.columns),
        getElementType(b, packing, array),
        array.panel == Layout() ? nullptr
                                : LayoutAttr::get(b.getContext(), array.panel));
    Value buffer = program.createBufferFor(tensor, type.getBytes());
    getPart(packed, array) = {buffer, type, array.blockRows,
                              array.blockColumns};
    // Each element is written by the tile that starts its block.
    packed.paddedColumns =
        std::max(packed.paddedColumns,
                 array.columns == 1 ? 0 : array.columns * array.blockColumns);
    if (auto argument = dyn_cast<BlockArgument>(tensor);
        argument && program.isPrepared(tensor)) {
      auto prepared = buffer.getDefiningOp<plan::PreparedOp>();
      prepared.setPacking(packing.getKey());
      prepared.setArgument(argument.getArgNumber());
      prepared.setArray(index);
    }
  }
  launchPacking(program, matmul, packed, packing);
  return packed;
}
