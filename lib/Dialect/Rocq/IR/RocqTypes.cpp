//===- RocqTypes.cpp - The quantized type and the attributes --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/IR/FormatSyntax.h"
#include "Dialect/Rocq/IR/RuleSyntax.h"
#include "Dialect/Rocq/IR/Sizes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include <limits>

using namespace mlir;
using namespace rocq;

#define GET_ATTRDEF_CLASSES
#include "rocq/Dialect/Rocq/IR/RocqAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "rocq/Dialect/Rocq/IR/RocqTypes.cpp.inc"

void RocqDialect::registerTypesAndAttributes() {
  addTypes<QuantizedType>();
  addAttributes<ScaleRuleAttr, TilingAttr>();
}

//===----------------------------------------------------------------------===//
// QuantizedType
//===----------------------------------------------------------------------===//

/// Gathers the tokens of a format, whose grammar is `Format::parse`'s.
static ParseResult parseFormatText(AsmParser &parser, std::string &text) {
  auto parseWord = [&]() -> ParseResult {
    StringRef word;
    if (parser.parseKeyword(&word))
      return failure();
    text += word;
    return success();
  };
  if (failed(parser.parseOptionalLess()))
    return parseWord();

  text = "<";
  auto parseField = [&]() -> ParseResult {
    if (text.size() > 1)
      text += ", ";
    if (parseWord())
      return failure();
    bool isBlock = text.ends_with("block");
    if (failed(parser.parseOptionalEqual()))
      return success();
    text += " = ";
    if (!isBlock && !text.ends_with("super = "))
      return parseWord();
    SmallVector<int64_t> block;
    if (parser.parseDimensionList(block, /*allowDynamic=*/true,
                                  /*withTrailingX=*/false))
      return failure();
    text += spellShape(block);
    return success();
  };
  if (parser.parseCommaSeparatedList(parseField) || parser.parseGreater())
    return failure();
  text += ">";
  return success();
}

ParseResult rocq::parseFormat(AsmParser &parser, Format &format) {
  SMLoc loc = parser.getCurrentLocation();
  std::string text;
  if (parseFormatText(parser, text))
    return failure();
  if (llvm::Error error = Format::parse(text).moveInto(format))
    return parser.emitError(loc, llvm::toString(std::move(error)));
  return success();
}

static ParseResult parseSparsity(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  int64_t kept = 0, group = 0;
  if (parser.parseInteger(kept) || parser.parseColon() ||
      parser.parseInteger(group))
    return failure();
  if (kept != 2 || group != 4)
    return parser.emitError(loc) << "sparsity is " << kept << ":" << group
                                 << ", but only 2:4 is supported";
  return success();
}

Type QuantizedType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Format format;
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/true,
                                /*withTrailingX=*/false) ||
      parser.parseComma() || parseFormat(parser, format))
    return {};
  bool sparse = succeeded(parser.parseOptionalComma());
  if ((sparse && parseSparsity(parser)) || parser.parseGreater())
    return {};
  return parser.getChecked<QuantizedType>(loc, parser.getContext(),
                                          ArrayRef(shape), format, sparse);
}

void QuantizedType::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printDimensionList(getShape());
  printer << ", " << getFormat().str() << (isSparse() ? ", 2:4>" : ">");
}

LogicalResult
QuantizedType::verify(function_ref<InFlightDiagnostic()> emitError,
                      ArrayRef<int64_t> shape, Format format, bool sparse) {
  // Kernels take sizes as i32.
  constexpr int64_t limit = std::numeric_limits<int32_t>::max();
  if (shape.empty())
    return emitError() << "a quantized tensor needs at least one axis";
  for (int64_t size : shape)
    if (ShapedType::isStatic(size) && (size < 0 || size > limit))
      return emitError() << "an axis has size " << size
                         << ", but must have from 0 to " << limit;
  if (llvm::Error error = format.verify())
    return emitError() << llvm::toString(std::move(error));
  if (sparse)
    if (llvm::Error error = format.verifyNotReadOnly("make 2:4 of"))
      return emitError() << llvm::toString(std::move(error));
  return success();
}

SmallVector<StoragePart> QuantizedType::getStorageParts() const {
  return getFormat().getParts(isSparse());
}

static Type getPartElement(Builder builder, Format format, StoragePart part) {
  switch (format.describe(part).number) {
  case ScaleType::F16:
    return builder.getF16Type();
  case ScaleType::BF16:
    return builder.getBF16Type();
  case ScaleType::F32:
    return builder.getF32Type();
  default:
    return builder.getI8Type();
  }
}

RankedTensorType QuantizedType::getStorageType(StoragePart part) const {
  Builder builder(getContext());
  Shape whole;
  for (int64_t size : getShape())
    whole.push_back(ShapedType::isDynamic(size)
                        ? builder.getAffineSymbolExpr(0)
                        : builder.getAffineConstantExpr(size));
  SmallVector<int64_t> shape;
  for (AffineExpr size : getPartShape(*this, whole, part))
    shape.push_back(getConstant(size).value_or(ShapedType::kDynamic));
  return RankedTensorType::get(shape,
                               getPartElement(builder, getFormat(), part));
}

SmallVector<RankedTensorType> QuantizedType::getStorageTypes() const {
  return llvm::map_to_vector(getStorageParts(), [&](StoragePart part) {
    return getStorageType(part);
  });
}

ArrayRef<int64_t> rocq::getShapeOf(Type type) {
  if (auto quantized = dyn_cast<QuantizedType>(type))
    return quantized.getShape();
  return cast<RankedTensorType>(type).getShape();
}

Format rocq::getFormatOf(Type type) {
  if (auto quantized = dyn_cast<QuantizedType>(type))
    return quantized.getFormat();
  Type element = cast<RankedTensorType>(type).getElementType();
  assert((element.isF16() || element.isBF16()) && "the tensor has no format");
  return {element.isF16() ? Element::F16 : Element::BF16};
}

bool rocq::isSparse(Type type) {
  auto quantized = dyn_cast<QuantizedType>(type);
  return quantized && quantized.isSparse();
}

//===----------------------------------------------------------------------===//
// TilingAttr
//===----------------------------------------------------------------------===//

LogicalResult TilingAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 int64_t blockM, int64_t blockN, int64_t blockK,
                                 int64_t wavesM, int64_t wavesN, int64_t stages,
                                 int64_t splitK, int64_t band, int64_t maxRows,
                                 int64_t workgroups) {
  struct Field {
    StringLiteral name;
    int64_t value, min, max;
  };
  // What fits a chip is for --rocq-select-tiling to say.
  const Field fields[] = {
      {"block M", blockM, 1, 1 << 16},
      {"block N", blockN, 1, 1 << 16},
      {"block K", blockK, 1, 1 << 16},
      {"waves along M", wavesM, 1, 32},
      {"waves along N", wavesN, 1, 32},
      {"stages", stages, 1, 32},
      {"split_k", splitK, 1, 1 << 10},
      {"band", band, 0, 1 << 16},
      {"workgroups", workgroups, 0, 1 << 16},
      {"max_rows", maxRows, 0, std::numeric_limits<int32_t>::max()}};
  for (const Field &field : fields)
    if (field.value < field.min || field.value > field.max)
      return emitError() << field.name << " is " << field.value
                         << ", but must be from " << field.min << " to "
                         << field.max;
  return success();
}
