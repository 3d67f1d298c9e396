//===- BlockDialect.cpp - The rocq_block dialect --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Block/IR/BlockOps.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"
#include "rocq/Planning/Schedule.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

#include "rocq/Dialect/Block/IR/BlockDialect.cpp.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Block/IR/BlockOps.cpp.inc"

namespace {
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &out) const override {
    if (auto layout = dyn_cast<LayoutAttr>(attribute))
      out << (layout.getValue().getBases(Dim::Offset).empty() ? "layout"
                                                              : "memory");
    else if (isa<MmaAttr>(attribute))
      out << "mma";
    else
      return AliasResult::NoAlias;
    return AliasResult::FinalAlias;
  }
};
} // namespace

void BlockDialect::initialize() {
  registerTypesAndAttributes();
  addOperations<
#define GET_OP_LIST
#include "rocq/Dialect/Block/IR/BlockOps.cpp.inc"
      >();
  addInterfaces<Aliases>();
}

LogicalResult BlockDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  if ((attribute.getName() == peelAttrName ||
       attribute.getName() == boundedAttrName ||
       attribute.getName() == directAttrName ||
       attribute.getName() == persistentAttrName) &&
      isa<scf::ForOp>(op))
    return success();
  if (attribute.getName() != stagesAttrName || !isa<scf::ForOp>(op))
    return op->emitOpError("cannot have the attribute ") << attribute.getName();
  auto stages = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!stages || !stages.getType().isSignlessInteger(64))
    return op->emitOpError("needs an i64 for its stages");
  if (stages.getInt() < 2 || stages.getInt() > Schedule::maxStages)
    return op->emitOpError("has ")
           << stages.getInt() << " stages, but may have 2 to "
           << Schedule::maxStages;
  return success();
}
