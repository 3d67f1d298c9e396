//===- QuantizedTile.cpp - The parts of a quantized tensor ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Indexing.h"

using namespace mlir;
using namespace rocq;

static Shape getScalesShape(ProgramBuilder &program, Value tensor) {
  return getPartShape(cast<QuantizedType>(tensor.getType()),
                      program.getShapes().getShape(tensor),
                      StoragePart::Scales);
}

/// A part whose rows are the tensor's.
static block::ViewType getViewType(ProgramBuilder &program, Value tensor,
                                   StoragePart part) {
  MLIRContext *context = program.getContext();
  Format format = getFormatOf(tensor.getType());
  AffineExpr rows = program.getRows(tensor);
  if (part == StoragePart::Scales || part == StoragePart::ZeroPoints)
    return block::ViewType::get(rows, getScalesShape(program, tensor).back(),
                                part == StoragePart::Scales
                                    ? block::getScaleType(context, format.scale)
                                    : IntegerType::get(context, 8));
  AffineExpr columns = program.getColumns(tensor);
  return block::ViewType::get(
      rows, isSparse(tensor.getType()) ? columns.ceilDiv(4) * 2 : columns,
      part == StoragePart::Data ? block::getCodeType(context, format.element)
                                : IntegerType::get(context, 2));
}

/// Scales or zero points of blocks that span rows. Such blocks start again with
/// each matrix.
static Value gatherBlocks(LaunchBuilder &k, const TilePlace &place,
                          Value tensor, Value buffer, Type element,
                          int rowStep) {
  ProgramBuilder &program = k.getProgram();
  Format format = getFormatOf(tensor.getType());
  Shape blocks = getScalesShape(program, tensor);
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
  auto load = [&](StoragePart part) -> Value {
    if (!storage[part])
      return {};
    block::ViewType type = getViewType(program, tensor, part);
    if (format.blockRows != 1 && getShapeOf(tensor.getType()).size() > 1)
      return gatherBlocks(k, place, tensor, storage[part],
                          type.getElementType(),
                          part == StoragePart::Scales ? rowStep : 1);
    return loadBlocks(k, place, storage[part], type, format.blockColumns);
  };
  return {.scales = load(StoragePart::Scales),
          .zeroPoints = load(StoragePart::ZeroPoints),
          .factor = loadFactorTile(k, tensor)};
}

QuantizedTile rocq::loadQuantizedTile(LaunchBuilder &k, const TilePlace &place,
                                      Value tensor, int rowStep) {
  if (!isa<QuantizedType>(tensor.getType()))
    return {.codes = loadTile(k, place, tensor)};
  Storage storage = k.getProgram().getStorage(tensor);
  auto load = [&](StoragePart part) {
    return loadBlocks(k, place, storage[part],
                      getViewType(k.getProgram(), tensor, part),
                      storage.indices ? 2 : 1);
  };
  Value codes = load(StoragePart::Data);
  Value indices = storage.indices ? load(StoragePart::Indices) : Value();
  QuantizedTile tile = loadScales(k, place, tensor, rowStep);
  tile.codes = codes;
  tile.indices = indices;
  return tile;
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
  store(tile.codes, StoragePart::Data, tile.indices ? 2 : 1);
  store(tile.indices, StoragePart::Indices, 2);
  Format format = getFormatOf(tensor.getType());
  if (format.blockRows != 1)
    return;
  store(tile.scales, StoragePart::Scales, format.blockColumns);
  store(tile.zeroPoints, StoragePart::ZeroPoints, format.blockColumns);
}
