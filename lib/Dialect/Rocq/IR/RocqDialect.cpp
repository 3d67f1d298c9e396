//===- RocqDialect.cpp - The dialect and the attributes it owns -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Dialect/Rocq/IR/CheckOps.h"
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"
#include "rocq/Target/Target.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace rocq;

#include "rocq/Dialect/Rocq/IR/RocqDialect.cpp.inc"

namespace {
struct RocqInliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
  bool isLegalToInline(Region *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

/// Types and attributes are stored as their text. The version rises with any
/// change to that text or to an op's properties, and with each new op, whose
/// properties an older reader would take for an attribute.
struct RocqBytecode : BytecodeDialectInterface {
  explicit RocqBytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  /// Version 2 only adds to version 1, so one reader serves both.
  static constexpr uint64_t version = 2;

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(version);
  }
  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    uint64_t stored = 0;
    if (failed(reader.readVarInt(stored)))
      return nullptr;
    if (stored >= 1 && stored <= version)
      return std::make_unique<DialectVersion>();
    reader.emitError()
        << "the bytecode has version " << stored
        << " of the rocq dialect, but this release reads versions 1 to "
        << version;
    return nullptr;
  }
};
} // namespace

void RocqDialect::initialize() {
  registerTypesAndAttributes();
  addOperations<
#define GET_OP_LIST
#include "rocq/Dialect/Rocq/IR/RocqOps.cpp.inc"
      >();
  addOperations<AttentionOp, PagedAttentionOp, ScatterOp>();
  addOperations<TopKOp, SortByExpertOp, GatherRowsOp>();
  addOperations<AllReduceOp, ReduceScatterOp, AllGatherOp>();
  addOperations<RequireOp, CheckOp>();
  addInterfaces<RocqBytecode, RocqInliner>();
}

Operation *RocqDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

static const Target *resolveTarget(Operation *op, Attribute value) {
  auto name = dyn_cast<StringAttr>(value);
  if (!name) {
    emitError(op->getLoc()) << "'rocq.target' must be a string, not " << value;
    return nullptr;
  }
  const Target *target = nullptr;
  if (llvm::Error error = findTarget(name.getValue()).moveInto(target))
    emitError(op->getLoc(), llvm::toString(std::move(error)));
  return target;
}

const Target *rocq::getTarget(Operation *op) {
  for (Operation *parent = op; parent; parent = parent->getParentOp())
    if (Attribute name = parent->getAttr(RocqDialect::targetAttrName))
      return resolveTarget(parent, name);
  emitError(op->getLoc(), "the module has no target; run --rocq-set-target, "
                          "or give it a 'rocq.target' attribute");
  return nullptr;
}

bool rocq::isBatchInvariant(Operation *op) {
  return op && (op->hasAttr(RocqDialect::batchInvariantAttrName) ||
                isBatchInvariant(op->getParentOp()));
}

LogicalResult RocqDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (name == targetAttrName)
    return success(resolveTarget(op, attribute.getValue()));
  if (name == weightAttrName || name == complianceAttrName ||
      name == pruningErrorAttrName || name == tiedAttrName ||
      name == strideAttrName || name == scalarAttrName)
    return op->emitError() << "'" << name << "' belongs on an argument";
  if ((name == batchInvariantAttrName || name == exactAttrName) &&
      !isa<UnitAttr>(attribute.getValue()))
    return op->emitError() << "'" << name << "' takes no value";
  if (name != llvmAttributesAttrName && name != reportAttrName)
    return success();

  auto entries = dyn_cast<DictionaryAttr>(attribute.getValue());
  if (!entries)
    return op->emitError() << "'" << name << "' must be a dictionary";
  if (name == llvmAttributesAttrName)
    for (NamedAttribute entry : entries)
      if (!isa<StringAttr>(entry.getValue()))
        return op->emitError() << "LLVM attribute " << entry.getName()
                               << " must be a string, not " << entry.getValue();
  return success();
}

using Refuse = function_ref<InFlightDiagnostic()>;

static LogicalResult verifyTied(FunctionOpInterface function, unsigned index,
                                IntegerAttr result, Refuse refuse) {
  if (!result || result.getValue().uge(function.getNumResults()))
    return refuse() << "must be the number of a result";
  Type type = function.getResultTypes()[result.getValue().getZExtValue()];
  if (type != function.getArgumentTypes()[index] ||
      !isa<RankedTensorType, QuantizedType>(type) || isSparse(type))
    return refuse() << "needs a dense tensor of the result's type, " << type;
  if (function.getArgAttr(index, RocqDialect::weightAttrName))
    return refuse() << "cannot go with 'rocq.weight'";
  for (unsigned other : llvm::seq(index))
    if (auto taken = function.getArgAttrOfType<IntegerAttr>(
            other, RocqDialect::tiedAttrName);
        taken && APInt::isSameValue(taken.getValue(), result.getValue()))
      return refuse() << "names the result that argument " << other << " does";
  return success();
}

static LogicalResult verifyStride(Type argument, IntegerAttr stride,
                                  Refuse refuse) {
  auto type = dyn_cast<RankedTensorType>(argument);
  if (!type || type.getRank() < 2 ||
      ShapedType::isDynamicShape(type.getShape().drop_front()))
    return refuse() << "needs a plain tensor whose later axes are static";
  uint64_t entry = 1;
  for (int64_t size : type.getShape().drop_front())
    entry = llvm::SaturatingMultiply<uint64_t>(entry, size);
  constexpr int alignment = 16;
  if (!stride || stride.getValue().ult(entry) ||
      stride.getValue().ugt(INT32_MAX) ||
      stride.getValue().getZExtValue() % alignment != 0)
    return refuse() << "must be a multiple of " << alignment << " from "
                    << entry << " to 2^31 - 1";
  return success();
}

static LogicalResult verifyScalar(Type argument, TypeAttr number,
                                  Refuse refuse) {
  if (!number || argument != getScalarCarrier(number.getValue()))
    return refuse() << "must be the type of a number that the argument carries";
  return success();
}

RankedTensorType rocq::getScalarCarrier(Type number) {
  bool isWholeBytes =
      number.isSignlessInteger() &&
      llvm::is_contained({8u, 16u, 32u, 64u}, number.getIntOrFloatBitWidth());
  if (!isWholeBytes && !number.isInteger(1) &&
      !isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(
          number))
    return {};
  SmallVector<int64_t> shape(
      number.isIndex()
          ? 1
          : llvm::divideCeil(number.getIntOrFloatBitWidth(), scalarPieceBits),
      ShapedType::kDynamic);
  shape.push_back(0);
  return RankedTensorType::get(shape, IntegerType::get(number.getContext(), 8));
}

LogicalResult RocqDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned index,
                                                    NamedAttribute attribute) {
  StringRef name = attribute.getName();
  auto refuse = [&] {
    return emitError(op->getLoc())
           << "'" << name << "' on argument " << index << " ";
  };
  if (name == weightAttrName) {
    if (!isa<UnitAttr>(attribute.getValue()))
      return refuse() << "takes no value";
    return success();
  }
  if (name == complianceAttrName || name == pruningErrorAttrName) {
    auto share = dyn_cast<FloatAttr>(attribute.getValue());
    if (!share ||
        !(share.getValueAsDouble() >= 0 && share.getValueAsDouble() <= 1))
      return refuse() << "must be a float from 0 to 1, not "
                      << attribute.getValue();
    return success();
  }
  if (auto function = dyn_cast<FunctionOpInterface>(op)) {
    Type type = function.getArgumentTypes()[index];
    auto integer = dyn_cast<IntegerAttr>(attribute.getValue());
    if (name == tiedAttrName)
      return verifyTied(function, index, integer, refuse);
    if (name == strideAttrName)
      return verifyStride(type, integer, refuse);
    if (name == scalarAttrName)
      return verifyScalar(type, dyn_cast<TypeAttr>(attribute.getValue()),
                          refuse);
  }
  return refuse() << "is unknown; expected '" << weightAttrName << "', '"
                  << complianceAttrName << "', '" << pruningErrorAttrName
                  << "', '" << tiedAttrName << "' or '" << strideAttrName
                  << "'";
}
