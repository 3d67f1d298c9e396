//===- PackedMatrix.cpp - What both operands' packing shares --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/TilePlace.h"
#include "Dialect/Tile/Utils/Real.h"

using namespace mlir;
using namespace rocq;
using Part = PackedMatrix::Part;

Part PackedMatrix::describe(Type element, int blockRows, int blockColumns,
                            const std::optional<Layout> &panel) const {
  MLIRContext *context = element.getContext();
  int64_t blocks = blockColumns == Format::whole
                       ? 1
                       : llvm::divideCeil(paddedColumns, blockColumns);
  auto type = block::ViewType::get(
      rows.floorDiv(blockRows), getAffineConstantExpr(blocks, context), element,
      panel ? block::LayoutAttr::get(context, *panel) : nullptr);
  return {{}, type, blockRows, blockColumns};
}

void PackedMatrix::allocate(ProgramBuilder &program, Value tensor) {
  for (Part *part : {&data, &scales, &rowScales})
    if (part->type)
      part->buffer = program.createBufferFor(tensor, part->type.getBytes());
}

Value PackedMatrix::getRowScales(LaunchBuilder &k, const QuantizedTile &tile,
                                 int rows) const {
  Value factor = block::createBroadcast(
      k, tile.factor ? tile.factor : Real(1).get(k), rows, 1);
  if (route.scaling != Scaling::Epilogue)
    return factor;
  Value own = convertFloat(k, tile.scales, k.getF32Type());
  return tile.factor ? arith::MulFOp::create(k, own, factor) : own;
}

void Part::store(LaunchBuilder &k, TilePlace place, Value tile) const {
  // The instruction's blocks may be shorter than the format's.
  if (blockColumns != Format::whole && blockColumns < place.columns)
    tile = block::createBroadcast(k, tile, block::getRows(tile),
                                  place.columns / blockColumns);
  place.baseRow = place.baseRow / blockRows;
  storeBlocks(k, place, tile, buffer, type, blockColumns);
}
