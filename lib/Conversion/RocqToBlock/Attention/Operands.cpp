//===- Operands.cpp - Loads queries, keys and values ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Attention/AttentionKernel.h"

#include "Dialect/Tile/Utils/Real.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

ViewType HeadsPart::getViewType(AffineExpr tokens) const {
  auto constant = [&](int64_t value) {
    return getAffineConstantExpr(value, tokens.getContext());
  };
  return ViewType::get(tokens, constant(size), element, /*panel=*/{},
                       /*pitch=*/constant(heads * size));
}

QuantizedTile rocq::loadHeads(LaunchBuilder &k, const Attention &attention,
                              Value tensor, Int firstColumn, int columns,
                              bool asCodes, PartLoader load) {
  Storage storage = k.getProgram().getStorage(tensor);
  ArrayRef<int64_t> shape = getShapeOf(tensor.getType());
  int64_t heads = shape.end()[-2], size = shape.back();
  Type half =
      getElementTypeOrSelf(AttentionOpInterface(attention.op).getOutput());
  auto quantized = dyn_cast<QuantizedType>(tensor.getType());
  if (!quantized) {
    Value codes = load({storage.data, getElementTypeOrSelf(tensor), heads, size,
                        storage.stride, firstColumn, columns});
    return {asCodes ? codes : convertFloat(k, codes, half)};
  }

  Format format = quantized.getFormat();
  auto loadBlocks = [&](Value buffer, Type element) {
    int block = format.blockColumns == Format::whole ? Format::maxBlockExtent
                                                     : format.blockColumns;
    return load({buffer, element, heads, format.getScaleColumns(size),
                 /*stride=*/0, block < size ? firstColumn / block : 0,
                 std::max(columns / block, 1)});
  };
  QuantizedTile tile;
  tile.data = load({storage.data, getCodeType(k.getContext(), format.element),
                    heads, size, /*stride=*/0, firstColumn, columns});
  for (StoragePart part : format.getBlockParts())
    tile[part] =
        loadBlocks(storage[part], getPartType(k.getContext(), format, part));
  if (asCodes)
    return tile;
  Value values = block::DequantizeOp::create(k, format, tile);
  return {convertFloat(k, values, half)};
}

KeyReader::KeyReader(LaunchBuilder &k, const Attention &attention,
                     const Sequence &sequence, Int head, Int firstKey,
                     Int endKey)
    : k(k), attention(attention), sequence(sequence), head(head),
      firstKey(firstKey), endKey(endKey) {}

Value KeyReader::openPages(const HeadsPart &part) {
  PagedAttentionOp op = attention.paged;
  ProgramBuilder &program = k.getProgram();
  Int entry =
      wide(sequence.index) * k.scalar(program.getDim(op.getBlockTable(), 1));
  return PagedViewOp::create(
      k, part.getViewType(program.getSize(op.getPageSize())),
      k.read(part.buffer), k.i32(head * part.size),
      k.i32(k.scalar(program.getDim(op.getKey(), 0))),
      part.stride ? part.stride : op.getPageSize() * part.heads * part.size,
      k.read(program.getStorage(op.getBlockTable()).data), k.i64(entry),
      firstKey.is(0) ? Value() : k.i32(firstKey), k.i32(endKey));
}

/// Each tile of a dense batch opens a view of its own, so a sequence may be of
/// any length.
Value KeyReader::load(const HeadsPart &part, Int row, int rows) {
  if (attention.paged)
    return createLoad(k, openPages(part), row, part.firstColumn, rows,
                      part.columns, part.isInBounds());
  AffineExpr keys =
      k.getProgram().getDim(AttentionOpInterface(attention.op).getKey(), 1);
  Int offset =
      (wide(sequence.index) * sequence.keys * part.heads + head) * part.size;
  Value view =
      createView(k, k.read(part.buffer), part.getViewType(keys), row,
                 part.firstColumn, {.endRow = endKey, .offset = offset});
  return createLoad(k, view, 0, 0, rows, part.columns, part.isInBounds());
}
