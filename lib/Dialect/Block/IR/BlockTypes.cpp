//===- BlockTypes.cpp - Types and attributes of rocq_block ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Utils/Planes.h"
#include "Dialect/Rocq/IR/FormatSyntax.h"
#include "rocq/Dialect/Block/IR/Tiles.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// No tile, buffer or panel has a longer side.
static constexpr int maxSide = 1 << 16;

static ParseResult parseIntegers(AsmParser &parser,
                                 SmallVectorImpl<int64_t> &integers) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parser.parseInteger(integers.emplace_back());
  });
}

static ParseResult parseOptionalLists(AsmParser &parser,
                                      SmallVector<int64_t> &vector,
                                      SmallVector<int64_t> &phase) {
  while (succeeded(parser.parseOptionalComma())) {
    bool isVector = succeeded(parser.parseOptionalKeyword("vector"));
    if ((!isVector && parser.parseKeyword("phase", " or 'vector'")) ||
        parser.parseEqual() || parseIntegers(parser, isVector ? vector : phase))
      return failure();
  }
  return success();
}

static void printOptionalLists(AsmPrinter &printer, ArrayRef<int64_t> vector,
                               ArrayRef<int64_t> phase) {
  if (!vector.empty())
    printer << ", vector = [" << vector << ']';
  if (!phase.empty())
    printer << ", phase = [" << phase << ']';
}

#define GET_ATTRDEF_CLASSES
#include "rocq/Dialect/Block/IR/BlockAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "rocq/Dialect/Block/IR/BlockTypes.cpp.inc"

void BlockDialect::registerTypesAndAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "rocq/Dialect/Block/IR/BlockAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "rocq/Dialect/Block/IR/BlockTypes.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

static constexpr std::pair<StringLiteral, Dim> indexNames[] = {
    {"register", Dim::Register},
    {"lane", Dim::Lane},
    {"wave", Dim::Wave},
    {"offset", Dim::Offset}};

static ParseResult parseBasis(AsmParser &parser, Dim index, Layout &layout) {
  constexpr size_t maxBases = 20;
  SMLoc location = parser.getCurrentLocation();
  SmallVector<int64_t> basis;
  if (parseIntegers(parser, basis))
    return failure();
  if (basis.size() != 2 ||
      llvm::any_of(basis, [](int64_t x) { return x < 0 || x >= maxSide; }))
    return parser.emitError(location, "expected a row and a column below ")
           << maxSide;
  if (layout.getBases(index).size() == maxBases)
    return parser.emitError(location, "an index may have at most ")
           << maxBases << " bits";
  layout.append(index, {.row = int(basis[0]), .column = int(basis[1])});
  return success();
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  Layout layout;
  auto parseIndex = [&]() -> ParseResult {
    for (auto [name, index] : indexNames)
      if (succeeded(parser.parseOptionalKeyword(name)))
        return failure(
            parser.parseEqual() ||
            parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
              return parseBasis(parser, index, layout);
            }));
    return parser.emitError(parser.getCurrentLocation(),
                            "expected register, lane, wave or offset");
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseIndex))
    return {};
  return get(parser.getContext(), layout);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  llvm::ListSeparator separator;
  printer << '<';
  for (auto [name, index] : indexNames) {
    if (getValue().getBases(index).empty())
      continue;
    printer << StringRef(separator) << name << " = [";
    llvm::interleaveComma(getValue().getBases(index), printer, [&](Point p) {
      printer << '[' << p.row << ", " << p.column << ']';
    });
    printer << ']';
  }
  printer << '>';
}

Attribute FormatAttr::parse(AsmParser &parser, Type) {
  Format format;
  if (parser.parseLess() || parseFormat(parser, format) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), format);
}

void FormatAttr::print(AsmPrinter &printer) const {
  printer << '<' << getValue().str() << '>';
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// Whether `layout` gives each element of its extent one offset.
static bool ordersMemory(const Layout &layout) {
  return layout.getSize(Dim::Offset) == int64_t(layout.getExtent(Dim::Row)) *
                                            layout.getExtent(Dim::Column) &&
         layout.isInjective() && layout.isSurjective();
}

ViewType ViewType::get(AffineExpr rows, AffineExpr columns, Type element,
                       LayoutAttr panel, AffineExpr pitch) {
  MLIRContext *context = element.getContext();
  return get(context, plan::SizesAttr::get(context, {rows, columns}), element,
             pitch ? plan::SizeAttr::get(pitch) : nullptr, panel);
}

int ViewType::getPanelRows() const {
  return getPanel() ? getPanel().getValue().getExtent(Dim::Row) : 1;
}

int ViewType::getPanelColumns() const {
  return getPanel() ? getPanel().getValue().getExtent(Dim::Column) : 1;
}

AffineExpr ViewType::getStrideBytes() const {
  AffineExpr columns = getPitch() ? getPitch().getValue() : getColumns();
  int64_t panelBits = getPanelRows() * int64_t(getPanelColumns()) *
                      getStoredBits(getElementType());
  return (columns.ceilDiv(getPanelColumns()) * panelBits).ceilDiv(8);
}

LogicalResult ViewType::verify(function_ref<InFlightDiagnostic()> emitError,
                               plan::SizesAttr shape, Type element,
                               plan::SizeAttr pitch, LayoutAttr panel) {
  if (shape.getValues().size() != 2)
    return emitError() << "a view has 2 sizes, not "
                       << shape.getValues().size();
  if (!isElement(element))
    return emitError() << "a view holds integers or floats of 1 to 8, 16, 32 "
                          "or 64 bits, not "
                       << element;
  if (panel && !ordersMemory(panel.getValue()))
    return emitError() << "a panel must give each element one offset";
  return success();
}

/// Parses `name = attribute`, if the name comes next.
template <typename Attr>
static ParseResult parseOptionalField(AsmParser &parser, StringRef name,
                                      Attr &attribute) {
  if (failed(parser.parseOptionalKeyword(name)))
    return success();
  return failure(parser.parseEqual() ||
                 parser.parseCustomAttributeWithFallback(attribute));
}

Type ViewType::parse(AsmParser &parser) {
  plan::SizesAttr shape;
  plan::SizeAttr pitch;
  LayoutAttr panel;
  Type element;
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseLess() || parser.parseCustomAttributeWithFallback(shape) ||
      parser.parseComma() || parser.parseType(element))
    return {};
  if (succeeded(parser.parseOptionalComma()) &&
      (parseOptionalField(parser, "pitch", pitch) ||
       (!pitch && parseOptionalField(parser, "panel", panel))))
    return {};
  if (parser.parseGreater())
    return {};
  return parser.getChecked<ViewType>(location, parser.getContext(), shape,
                                     element, pitch, panel);
}

void ViewType::print(AsmPrinter &printer) const {
  printer << '<';
  getShape().print(printer);
  printer << ", " << getElementType();
  if (getPitch()) {
    printer << ", pitch = ";
    getPitch().print(printer);
  }
  if (getPanel())
    printer << ", panel = " << getPanel();
  printer << '>';
}

LogicalResult LdsType::verify(function_ref<InFlightDiagnostic()> emitError,
                              int64_t rows, int64_t columns, Type element,
                              LayoutAttr layout, LayoutAttr lowPlane) {
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > maxSide)
    return emitError() << "the sides of a buffer are from 1 to " << maxSide;
  if (!isElement(element))
    return emitError()
           << "LDS holds integers or floats of 1 to 8, 16, 32 or 64 bits, not "
           << element;
  if (bool(lowPlane) != (element.getIntOrFloatBitWidth() == 6))
    return emitError() << "six-bit elements, and no others, have a low_plane";
  for (LayoutAttr plane : {layout, lowPlane})
    if (plane &&
        (!ordersMemory(plane.getValue()) ||
         plane.getValue().getExtent(Dim::Row) != getLinearExtent(rows) ||
         plane.getValue().getExtent(Dim::Column) != getLinearExtent(columns)))
      return emitError() << "the layout must give each of "
                         << getLinearExtent(rows) << "x"
                         << getLinearExtent(columns) << " elements one offset";
  return success();
}

Type LdsType::parse(AsmParser &parser) {
  Type element;
  LayoutAttr layout, lowPlane;
  SMLoc location = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element) || parser.parseComma() ||
      parser.parseCustomAttributeWithFallback(layout) ||
      (succeeded(parser.parseOptionalComma()) &&
       parseOptionalField(parser, "low_plane", lowPlane)) ||
      parser.parseGreater())
    return {};
  if (shape.size() != 2) {
    parser.emitError(location, "a buffer has 2 sizes, not ") << shape.size();
    return {};
  }
  return parser.getChecked<LdsType>(location, parser.getContext(), shape[0],
                                    shape[1], element, layout, lowPlane);
}

void LdsType::print(AsmPrinter &printer) const {
  printer << '<' << getRows() << 'x' << getColumns() << 'x' << getElementType()
          << ", " << getLayout();
  if (getLowPlane())
    printer << ", low_plane = " << getLowPlane();
  printer << '>';
}
