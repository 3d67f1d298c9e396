//===- TileOps.cpp - The rocq_tile dialect --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

#include "rocq/Dialect/Tile/IR/TileDialect.cpp.inc"
#include "rocq/Dialect/Tile/IR/TileEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "rocq/Dialect/Tile/IR/TileAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "rocq/Dialect/Tile/IR/TileTypes.cpp.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Tile/IR/TileOps.cpp.inc"

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "rocq/Dialect/Tile/IR/TileAttrs.cpp.inc"
      >();
  addTypes<TokenType>();
  addOperations<
#define GET_OP_LIST
#include "rocq/Dialect/Tile/IR/TileOps.cpp.inc"
      >();
}

bool tile::isPointer(Type type, unsigned addressSpace) {
  auto pointer = dyn_cast<LLVM::LLVMPointerType>(type);
  return pointer && pointer.getAddressSpace() == addressSpace;
}

int tile::getAccessBytes(Type type) {
  int64_t count = 1;
  if (auto vector = dyn_cast<VectorType>(type)) {
    if (vector.getRank() != 1 || vector.isScalable())
      return 0;
    count = vector.getNumElements();
    type = vector.getElementType();
  }
  if (!type.isIntOrFloat() || count > 128)
    return 0;
  int64_t bits = count * type.getIntOrFloatBitWidth();
  return llvm::is_contained({8, 16, 32, 64, 96, 128}, bits) ? bits / 8 : 0;
}

LogicalResult AtomicRmwOp::verify() {
  bool takesFloats = getKind() == AtomicKind::FloatAdd;
  if (getType().isF32() == takesFloats)
    return success();
  return emitOpError() << stringifyAtomicKind(getKind()) << " takes "
                       << (takesFloats ? "f32" : "i32 or i64") << ", not "
                       << getType();
}

LogicalResult FenceOp::verify() {
  if (getOrdering() == Ordering::Relaxed)
    return emitOpError("must acquire, release or do both");
  return success();
}

Attribute ElementAttr::parse(AsmParser &parser, Type) {
  StringRef name;
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseLess() || parser.parseKeyword(&name) || parser.parseGreater())
    return {};
  llvm::Expected<Element> element = parseElement(name);
  if (!element) {
    parser.emitError(location, llvm::toString(element.takeError()));
    return {};
  }
  return get(parser.getContext(), *element);
}

void ElementAttr::print(AsmPrinter &printer) const {
  printer << '<' << getInfo(getValue()).name << '>';
}
