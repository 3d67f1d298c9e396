//===- QuantizedTile.cpp - The parts of a quantized tensor ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Indexing.h"

#include "Dialect/Tile/Utils/Real.h"

using namespace mlir;
using namespace rocq;

static Shape getBlocksShape(ProgramBuilder &program, Value tensor,
                            StoragePart part) {
  return getPartShape(cast<QuantizedType>(tensor.getType()),
                      program.getShapes().getShape(tensor), part);
}

/// A part whose rows are the tensor's.
static block::ViewType getViewType(ProgramBuilder &program, Value tensor,
                                   StoragePart part) {
  AffineExpr columns = program.getColumns(tensor);
  if (isOfBlocks(part))
    columns = getBlocksShape(program, tensor, part).back();
  else if (isSparse(tensor.getType()))
    columns = columns.ceilDiv(4) * 2;
  return block::ViewType::get(program.getRows(tensor), columns,
                              block::getPartType(program.getContext(),
                                                 getFormatOf(tensor.getType()),
                                                 part));
}

/// Scales or zero points of blocks that span rows. Such blocks start again with
/// each matrix.
static Value gatherBlocks(LaunchBuilder &k, const TilePlace &place,
                          Value tensor, Value buffer, Type element,
                          int rowStep) {
  ProgramBuilder &program = k.getProgram();
  Format format = getFormatOf(tensor.getType());
  Shape blocks = getBlocksShape(program, tensor, StoragePart::Scales);
  auto getBlock = [&](AffineExpr index, int size) {
    return size == Format::whole ? program.getSize(0) : index.floorDiv(size);
  };
  auto getBlockRow = [&](AffineExpr row) {
    if (blocks.size() == 2)
      return getBlock(row, format.blockRows);
    AffineExpr height = program.getDim(tensor, -2);
    return row.floorDiv(height) * blocks.end()[-2] +
           getBlock(row % height, format.blockRows);
  };

  int step = format.blockColumns == Format::whole
                 ? place.columns
                 : std::min(format.blockColumns, place.columns);
  int rows = place.rows / rowStep, columns = place.columns / step;
  IndexBuilder index(k);
  AffineExpr base = getBlockRow(index.add(place.baseRow));
  AffineExpr row = index.getRow() * rowStep + index.add(place.getRow());
  AffineExpr column = index.getColumn() + getBlock(index.add(place.getColumn()),
                                                   format.blockColumns);
  Value offsets = index.build(
      (getBlockRow(row) - base) * blocks.back() + column, rows, columns);

  Value mask;
  if (!place.inBounds)
    mask = arith::CmpIOp::create(
        k, arith::CmpIPredicate::ult, index.build(column, rows, columns),
        block::createBroadcast(k, k.i32(k.scalar(blocks.back())), rows,
                               columns));
  Int first =
      wide(k.evaluate(getBlockRow(k.getAffineDimExpr(0)), {place.baseRow})) *
      k.scalar(blocks.back());
  return createGather(k, buffer, element, offsets, columns, first,
                      getProduct(blocks, k.getContext()), mask);
}

Value rocq::loadFactorTile(LaunchBuilder &k, Value tensor) {
  Value buffer = k.getProgram().getStorage(tensor).factor;
  return buffer ? loadNumber(k, buffer, k.getF32Type()) : Value();
}

QuantizedTile rocq::loadScales(LaunchBuilder &k, const TilePlace &place,
                               Value tensor, int rowStep) {
  ProgramBuilder &program = k.getProgram();
  Format format = getFormatOf(tensor.getType());
  Storage storage = program.getStorage(tensor);
  auto load = [&](StoragePart part) {
    block::ViewType type = getViewType(program, tensor, part);
    if (format.blockRows != 1 && getShapeOf(tensor.getType()).size() > 1)
      return gatherBlocks(k, place, tensor, storage[part],
                          type.getElementType(),
                          part == StoragePart::Scales ? rowStep : 1);
    return loadBlocks(k, place, storage[part], type,
                      format.describe(part).blockColumns);
  };
  QuantizedTile tile;
  for (StoragePart part : format.getBlockParts())
    tile[part] = load(part);
  tile.factor = loadFactorTile(k, tensor);
  return tile;
}

QuantizedTile rocq::loadQuantizedTile(LaunchBuilder &k, const TilePlace &place,
                                      Value tensor, int rowStep) {
  if (!isa<QuantizedType>(tensor.getType()))
    return {.data = loadTile(k, place, tensor)};
  Storage storage = k.getProgram().getStorage(tensor);
  auto load = [&](StoragePart part) {
    return loadBlocks(k, place, storage[part],
                      getViewType(k.getProgram(), tensor, part),
                      storage.indices ? 2 : 1);
  };
  Value codes = load(StoragePart::Data);
  Value indices = storage.indices ? load(StoragePart::Indices) : Value();
  QuantizedTile tile = loadScales(k, place, tensor, rowStep);
  tile.data = codes;
  tile.indices = indices;
  return tile;
}

QuantizedTile rocq::gatherQuantizedTile(LaunchBuilder &k,
                                        const TilePlace &place, Value tensor,
                                        Value list, Value rows) {
  using block::TileValue;
  ProgramBuilder &program = k.getProgram();
  Format format = getFormatOf(tensor.getType());
  Storage storage = program.getStorage(tensor);
  Value view = block::createView(
      k, k.read(storage.data), getViewType(program, tensor, StoragePart::Data),
      place.getRow(), place.baseColumn,
      {.endRow = k.scalar(program.getDim(list, 0)),
       .rowList = k.read(program.getStorage(list).data)});
  auto gatherPart = [&](StoragePart part) {
    Shape blocks = getBlocksShape(program, tensor, part);
    int blockColumns = format.describe(part).blockColumns;
    auto getBlock = [](TileValue index, int size) {
      return size == Format::whole ? index * 0 : index / size;
    };
    int step = std::gcd(blockColumns, place.columns);
    TileValue row(k, rows),
        column = getBlock(TileValue::count(k, 1, place.columns / step) * step +
                              place.getColumn(),
                          blockColumns);
    TileValue isMissing = isOutside(row, k.scalar(program.getRows(tensor))) |
                          isOutside(column, k.scalar(blocks[1]));
    return createGather(
        k, storage[part], getViewType(program, tensor, part).getElementType(),
        getBlock(row, format.blockRows) * k.scalar(blocks[1]) + column,
        place.columns / step, 0, getProduct(blocks, k.getContext()),
        isFalse(k, isMissing));
  };
  QuantizedTile tile{block::createLoad(k, view, 0, place.column, place.rows,
                                       place.columns, place.inBounds)};
  for (StoragePart part : format.getBlockParts())
    tile[part] = gatherPart(part);
  tile.factor = loadFactorTile(k, tensor);
  return tile;
}

Value rocq::dequantizeCodes(LaunchBuilder &k, const Format &format,
                            const QuantizedTile &tile) {
  return format.isScaled() ? block::DequantizeOp::create(k, format, tile)
                           : convertFloat(k, tile.data, k.getF32Type());
}

void rocq::storeQuantizedTile(LaunchBuilder &k, const TilePlace &place,
                              const QuantizedTile &tile, Value tensor) {
  Storage storage = k.getProgram().getStorage(tensor);
  if (storage.packed)
    return storePacked(k, *storage.packed, place, tile);
  auto store = [&](Value part, StoragePart kind, int blockColumns) {
    if (part)
      storeBlocks(k, place, part, storage[kind],
                  getViewType(k.getProgram(), tensor, kind), blockColumns);
  };
  store(tile.data, StoragePart::Data, tile.indices ? 2 : 1);
  store(tile.indices, StoragePart::Indices, 2);
  Format format = getFormatOf(tensor.getType());
  if (format.blockRows != 1)
    return;
  for (StoragePart part : format.getBlockParts())
    store(tile[part], part, format.describe(part).blockColumns);
}
