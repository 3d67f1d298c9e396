//===- Tiles.cpp - The shapes and layouts of tiles ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Block/IR/Tiles.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// Whether each bit of the rows and columns that `layout` must cover is one
/// basis, and the other bases are zero. Coordinates can then simply be added.
static bool covers(const Layout &layout, int rows, int columns) {
  Point seen;
  for (Dim index : {Dim::Register, Dim::Lane, Dim::Wave})
    for (Point basis : layout.getBases(index)) {
      int bits = llvm::popcount<unsigned>(basis.row) +
                 llvm::popcount<unsigned>(basis.column);
      if (bits > 1 || (bits == 0 && index == Dim::Register) ||
          (seen.row & basis.row) || (seen.column & basis.column))
        return false;
      seen = seen ^ basis;
    }
  return layout.getBases(Dim::Offset).empty() && seen.row == rows - 1 &&
         seen.column == columns - 1;
}

bool block::hasBlockOps(Operation *root) {
  return root
      ->walk([](Operation *op) {
        return isa_and_present<BlockDialect>(op->getDialect())
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

bool block::isElement(Type type) {
  int bits = type.isIntOrFloat() ? int(type.getIntOrFloatBitWidth()) : 0;
  return (bits >= 1 && bits <= 8) || bits == 16 || bits == 32 || bits == 64;
}

bool block::isTile(Type type) {
  constexpr int64_t maxElements = 1 << 20;
  auto tile = dyn_cast<RankedTensorType>(type);
  if (!tile || tile.getRank() != 2 || !isElement(tile.getElementType()))
    return false;
  int64_t rows = tile.getDimSize(0), columns = tile.getDimSize(1);
  if (rows < 1 || columns < 1 || rows > maxElements / columns)
    return false;
  if (!tile.getEncoding())
    return true;
  auto layout = dyn_cast<LayoutAttr>(tile.getEncoding());
  return layout && covers(layout.getValue(), getLinearExtent(rows),
                          getLinearExtent(columns));
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

/// A signless bit is a mask, which takes a byte in memory.
static Type getFieldType(MLIRContext *context, int bits) {
  return IntegerType::get(
      context, bits, bits == 1 ? IntegerType::Unsigned : IntegerType::Signless);
}

Type block::getCodeType(MLIRContext *context, Element element) {
  switch (element) {
  case Element::E2M1:
    return Float4E2M1FNType::get(context);
  case Element::E2M3:
    return Float6E2M3FNType::get(context);
  case Element::E3M2:
    return Float6E3M2FNType::get(context);
  case Element::E4M3:
    return Float8E4M3FNType::get(context);
  case Element::E5M2:
    return Float8E5M2Type::get(context);
  case Element::E4M3FNUZ:
    return Float8E4M3FNUZType::get(context);
  case Element::F16:
    return Float16Type::get(context);
  case Element::BF16:
    return BFloat16Type::get(context);
  default:
    return getFieldType(context, getInfo(element).bits);
  }
}

Type block::getScaleType(MLIRContext *context, ScaleType type) {
  switch (type) {
  case ScaleType::None:
    return {};
  case ScaleType::E8M0:
    return Float8E8M0FNUType::get(context);
  case ScaleType::E4M3:
    return Float8E4M3FNType::get(context);
  case ScaleType::F16:
    return Float16Type::get(context);
  case ScaleType::BF16:
    return BFloat16Type::get(context);
  case ScaleType::F32:
    return Float32Type::get(context);
  case ScaleType::I8:
  case ScaleType::U4:
    return IntegerType::get(context, 8);
  }
  llvm_unreachable("every scale type is handled");
}

Type block::getPartType(MLIRContext *context, const Format &format,
                        StoragePart part) {
  if (part == StoragePart::Data)
    return getCodeType(context, format.element);
  PartInfo info = format.describe(part);
  return info.number == ScaleType::None ? getFieldType(context, info.bits)
                                        : getScaleType(context, info.number);
}

std::optional<ScaleType> block::findScaleType(Type element) {
  using enum ScaleType;
  for (ScaleType type : {E8M0, E4M3, F16, BF16, F32})
    if (getScaleType(element.getContext(), type) == element)
      return type;
  return std::nullopt;
}

Type block::getOperandType(MLIRContext *context, const Chip &chip,
                           MatrixType type) {
  using enum Element;
  static constexpr Element elements[] = {E4M3, E5M2, E2M3, E3M2,
                                         E2M1, F16,  BF16, Int8};
  if (chip.has(Feature::FnuzFp8) && type == MatrixType::FP8)
    return Float8E4M3FNUZType::get(context);
  if (chip.has(Feature::FnuzFp8) && type == MatrixType::BF8)
    return Float8E5M2FNUZType::get(context);
  return getCodeType(context, elements[llvm::to_underlying(type)]);
}

Type block::getPackedType(MLIRContext *context, const Chip &chip,
                          const OperandRoute &operand, int plane) {
  if (operand.isNative() || operand.recipe == Recipe::Expanded)
    return getOperandType(context, chip, operand.type);
  Type code = getCodeType(context, operand.format.element);
  SmallVector<int, 2> planes = operand.getPlanes();
  return isa<FloatType>(code) && planes.size() == 1
             ? code
             : getFieldType(context, planes[plane]);
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

RankedTensorType block::withLayout(Type tile, const Layout &layout) {
  return cast<RankedTensorType>(tile).cloneWithEncoding(
      LayoutAttr::get(tile.getContext(), layout));
}

RankedTensorType block::getProjectedType(Type tile, int rows, int columns,
                                         Type element) {
  auto type = RankedTensorType::get({rows, columns}, element);
  LayoutAttr layout = getLayout(tile);
  if (!layout)
    return type;
  ArrayRef<int64_t> shape = cast<RankedTensorType>(tile).getShape();
  auto getFactor = [](int from, int to) {
    return std::max(getLinearExtent(from) / getLinearExtent(to), 1);
  };
  return withLayout(type,
                    layout.getValue()
                        .divide(Dim::Row, getFactor(shape[0], rows))
                        .divide(Dim::Column, getFactor(shape[1], columns)));
}

RankedTensorType block::getSliceType(Type tile, int rows, int columns) {
  auto type =
      RankedTensorType::get({rows, columns}, getElementTypeOrSelf(tile));
  if (LayoutAttr layout = getLayout(tile))
    type = withLayout(type, layout.getValue()
                                .limit(Dim::Row, getLinearExtent(rows))
                                .limit(Dim::Column, getLinearExtent(columns)));
  return isTile(type) ? type : nullptr;
}

Layout block::getBlockedLayout(int rows, int columns, int vector, int waveSize,
                               int waves) {
  rows = getLinearExtent(rows);
  columns = getLinearExtent(columns);
  Layout layout;
  int dealt = 1;
  auto deal = [&](Dim index, int count) {
    for (; count > 1; count /= 2, dealt *= 2)
      layout.append(index, dealt >= rows * columns
                               ? Point()
                               : Point{.row = dealt / columns,
                                       .column = dealt % columns});
  };
  deal(Dim::Register, std::min(vector, columns));
  deal(Dim::Lane, waveSize);
  deal(Dim::Wave, waves);
  deal(Dim::Register, rows * columns / dealt);
  return layout;
}

TileLayout::TileLayout(Type tile) : linear(&getLayout(tile).getValue()) {
  ArrayRef<int64_t> shape = cast<RankedTensorType>(tile).getShape();
  rows = getLinearExtent(shape[0]);
  columns = getLinearExtent(shape[1]);
  down = shape[0] / rows;
  across = shape[1] / columns;
}

Point TileLayout::operator[](int index) const {
  int count = linear->getSize(Dim::Register), repeat = index / count;
  return (*linear)({.reg = index % count}) +
         Point{.row = repeat / across * rows,
               .column = repeat % across * columns};
}

std::optional<int> TileLayout::find(int row, int column) const {
  if (row >= rows * down || column >= columns * across)
    return std::nullopt;
  int index =
      (row / rows * across + column / columns) * linear->getSize(Dim::Register);
  Point left{.row = row % rows, .column = column % columns};
  for (auto [bit, basis] : llvm::enumerate(linear->getBases(Dim::Register)))
    if ((left.row & basis.row) || (left.column & basis.column)) {
      index += 1 << bit;
      left = left ^ basis;
    }
  return left == Point() ? std::optional(index) : std::nullopt;
}

bool TileLayout::hasSameLanes(const TileLayout &other) const {
  return linear->getBases(Dim::Lane) == other.linear->getBases(Dim::Lane) &&
         linear->getBases(Dim::Wave) == other.linear->getBases(Dim::Wave);
}
