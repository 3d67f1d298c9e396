//===- CheckOps.cpp - What a call is held to ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/CheckOps.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace rocq;

#include "rocq/Dialect/Rocq/IR/CheckEnums.cpp.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/CheckOps.cpp.inc"

std::string rocq::describeOrigin(Operation *op) {
  std::string name = llvm::formatv("'{0}'", op->getName().getStringRef());
  auto at = op->getLoc()->findInstanceOf<FileLineColLoc>();
  if (!at)
    return name;
  // Text gives the same bytes from Python as from standard input.
  StringRef file = llvm::sys::path::filename(at.getFilename());
  if (file == "<stdin>")
    file = "<source>";
  return llvm::formatv("{0}:{1}:{2}: {3}", file, at.getLine(), at.getColumn(),
                       name);
}

static bool suits(CheckKind kind, Value input) {
  Type type = input.getType(), element = getElementTypeOrSelf(type);
  switch (kind) {
  case CheckKind::Mask:
    return (element.isInteger(1) || element.isInteger(8)) &&
           !getShapeOf(type).empty();
  case CheckKind::Indices:
    return isSparse(type);
  case CheckKind::Compliance:
    return isa<BlockArgument>(input) && !isSparse(type) &&
           !getShapeOf(type).empty() &&
           isa<QuantizedType, Float16Type, BFloat16Type>(element);
  case CheckKind::Counts:
    return element.isInteger(32);
  case CheckKind::Gather:
    return element.isInteger() && !element.isInteger(1);
  }
  llvm_unreachable("every kind is handled");
}

LogicalResult CheckOp::verify() {
  StringRef kind = stringifyCheckKind(getKind());
  if (!suits(getKind(), getInput()))
    return emitOpError() << "of kind '" << kind << "' cannot take this "
                         << getInput().getType();
  bool hasBound =
      getKind() == CheckKind::Counts || getKind() == CheckKind::Gather;
  if (hasBound != bool(getBound()))
    return emitOpError() << "of kind '" << kind
                         << (hasBound ? "' needs a" : "' takes no") << " bound";
  bool hasShare = getKind() == CheckKind::Compliance;
  if (hasShare != bool(getShareAttr()))
    return emitOpError() << "of kind '" << kind
                         << (hasShare ? "' needs a" : "' takes no") << " share";
  return success();
}
