//===- CollectiveOps.cpp - Syntax and verifiers of collectives ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"

#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace rocq;

static ParseResult parseCodec(OpAsmParser &parser, StringAttr &codec) {
  std::string name;
  if (parser.parseKeywordOrString(&name))
    return failure();
  codec = parser.getBuilder().getStringAttr(name);
  return success();
}

static void printCodec(OpAsmPrinter &printer, Operation *, StringAttr codec) {
  printer.printKeywordOrString(codec.getValue());
}

/// Takes `0` as well as `0.0`.
static ParseResult parseBound(OpAsmParser &parser, FloatAttr &bound) {
  double sign = succeeded(parser.parseOptionalMinus()) ? -1 : 1, magnitude = 0;
  int64_t whole = 0;
  OptionalParseResult asInteger = parser.parseOptionalInteger(whole);
  if (asInteger.has_value() ? *asInteger : parser.parseFloat(magnitude))
    return failure();
  bound =
      parser.getBuilder().getF64FloatAttr(sign * (magnitude + double(whole)));
  return success();
}

static void printBound(OpAsmPrinter &printer, Operation *, FloatAttr bound) {
  printer.printAttributeWithoutType(bound);
}

#include "rocq/Dialect/Rocq/IR/CollectiveInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/CollectiveOps.cpp.inc"

template <typename Op>
static llvm::Expected<Collective>
read(Op op, CollectiveKind kind, std::optional<int64_t> shots = std::nullopt) {
  std::optional<double> maxError;
  if (FloatAttr bound = op.getMaxErrorAttr())
    maxError = bound.getValueAsDouble();
  return Collective::get(kind, op.getRanksAttr().getInt(),
                         op.getCodec().value_or("none"), maxError, shots);
}

llvm::Expected<Collective> AllReduceOp::readCollective() {
  return read(*this, CollectiveKind::AllReduce, getShots());
}

llvm::Expected<Collective> ReduceScatterOp::readCollective() {
  return read(*this, CollectiveKind::ReduceScatter);
}

llvm::Expected<Collective> AllGatherOp::readCollective() {
  return read(*this, CollectiveKind::AllGather);
}

static LogicalResult verifyCollective(CollectiveOpInterface op) {
  llvm::Expected<Collective> collective = op.readCollective();
  if (!collective)
    return op.emitOpError(llvm::toString(collective.takeError()));

  auto input = cast<RankedTensorType>(op.getInput().getType());
  auto result = cast<RankedTensorType>(op->getResult(0).getType());
  SmallVector<int64_t> shape(input.getShape());
  bool scatters = collective->kind == CollectiveKind::ReduceScatter;
  if (!input.isDynamicDim(0) && scatters)
    shape[0] = llvm::divideCeilSigned(shape[0], collective->ranks);
  if (!input.isDynamicDim(0) && collective->kind == CollectiveKind::AllGather) {
    std::optional<int64_t> joined =
        llvm::checkedMul<int64_t>(shape[0], collective->ranks);
    if (!joined)
      return op.emitOpError("has a result whose first axis overflows");
    shape[0] = *joined;
  }
  Type element = scatters && result.getElementType().isF32()
                     ? result.getElementType()
                     : input.getElementType();
  if (Type expected = input.clone(shape, element); result != expected)
    return op.emitOpError("over ") << collective->ranks << " ranks gives "
                                   << expected << ", not " << result;
  return success();
}

LogicalResult AllReduceOp::verify() { return verifyCollective(*this); }
LogicalResult ReduceScatterOp::verify() { return verifyCollective(*this); }
LogicalResult AllGatherOp::verify() { return verifyCollective(*this); }
