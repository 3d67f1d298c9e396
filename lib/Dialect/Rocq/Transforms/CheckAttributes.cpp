//===- CheckAttributes.cpp - No attribute is ignored ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/CheckAttributes.h"

#include "rocq/Dialect/Block/IR/BlockOps.h"
#include "rocq/Dialect/Plan/IR/PlanOps.h"
#include "rocq/Dialect/Rocq/IR/CheckOps.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;

using Names = SmallVector<StringRef>;

namespace {
/// The attributes that rocq defines, by where they stand.
struct Place {
  StringRef description;
  Names names;
};
} // namespace

static const Place onModule = {
    "a module",
    {RocqDialect::targetAttrName, RocqDialect::unscheduledAttrName,
     RocqDialect::batchInvariantAttrName, spilledTilingsAttrName}};
static const Place onArgument = {
    "an argument",
    {RocqDialect::weightAttrName, RocqDialect::complianceAttrName,
     RocqDialect::pruningErrorAttrName, RocqDialect::tiedAttrName,
     RocqDialect::strideAttrName, RocqDialect::scalarAttrName}};
static const Place onMatmul = {"a matmul", {RocqDialect::exactAttrName}};
static const Place onKernel = {
    "a kernel",
    {RocqDialect::llvmAttributesAttrName, RocqDialect::reportAttrName,
     RocqDialect::tilingAttrName, tile::ldsBytesAttrName}};

static bool resembles(StringRef name, StringRef known) {
  constexpr unsigned mostTypos = 2;
  return name.edit_distance_insensitive(known, /*AllowReplacements=*/true,
                                        mostTypos) <= mostTypos;
}

/// `owner` starts the message. Front ends leave notes of their own on modules
/// and signatures, which `takesNotes` lets pass.
static LogicalResult checkName(Operation *op, const Twine &owner,
                               StringRef name, ArrayRef<StringRef> known,
                               bool takesNotes) {
  if (llvm::is_contained(known, name))
    return success();
  auto refuse = [&] {
    return emitError(op->getLoc())
           << owner << " has the attribute '" << name << "', which ";
  };
  for (StringRef other : known)
    if (resembles(name, other) || name == ("rocq." + other).str() ||
        other == ("rocq." + name).str())
      return refuse() << "is unknown; did you mean '" << other << "'?";
  for (const Place *place : {&onModule, &onArgument, &onMatmul, &onKernel})
    for (StringRef other : place->names)
      if (resembles(name, other))
        return refuse() << "means nothing there; '" << other << "' belongs on "
                        << place->description;
  if (takesNotes && name.contains('.') && !name.starts_with_insensitive("rocq"))
    return success();
  return refuse() << "is unknown, and would be ignored";
}

static LogicalResult checkSignature(func::FuncOp function) {
  auto check = [&](const Twine &owner, DictionaryAttr attributes,
                   ArrayRef<StringRef> known) {
    return !attributes || llvm::all_of(attributes, [&](NamedAttribute each) {
      return succeeded(checkName(function, owner, each.getName(), known,
                                 /*takesNotes=*/true));
    });
  };
  for (unsigned index : llvm::seq(function.getNumArguments()))
    if (!check("argument " + Twine(index), function.getArgAttrDict(index),
               onArgument.names))
      return failure();
  for (unsigned index : llvm::seq(function.getNumResults()))
    if (!check("result " + Twine(index), function.getResultAttrDict(index), {}))
      return failure();
  return success();
}

/// What an op defines for itself is honoured where it is lowered, but for
/// these.
static LogicalResult checkInherent(Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op);
      generic && generic.getLibraryCall())
    return op->emitOpError("names a library_call, but a kernel calls no "
                           "library; without it, the body is compiled");
  if (auto rounding = dyn_cast<arith::TruncFOp>(op);
      rounding && rounding.getRoundingmode() &&
      op->getParentOfType<gpu::GPUModuleOp>())
    return op->emitOpError("has a rounding mode, which is honoured in a "
                           "function on tensors, but not in a kernel");
  return success();
}

static LogicalResult checkEncodings(Operation *op) {
  // A tile's encoding is its layout.
  if (op->getParentOfType<gpu::GPUModuleOp>())
    return success();
  SmallVector<Value> values(op->getResults());
  if (auto function = dyn_cast<func::FuncOp>(op))
    llvm::append_range(values, function.getArguments());
  for (Value value : values)
    if (auto type = dyn_cast<RankedTensorType>(value.getType());
        type && type.getEncoding())
      return emitError(value.getLoc(), "cannot compile a tensor of type ")
             << type << ": its encoding would be ignored";
  return success();
}

LogicalResult rocq::checkAttributes(Operation *op) {
  Names known;
  for (StringAttr inherent : op->getName().getAttributeNames())
    known.push_back(inherent);
  if (isa<ModuleOp>(op))
    known.append(onModule.names);
  if (isa<MatmulOpInterface>(op))
    known.append(onMatmul.names);
  if (isa<gpu::GPUFuncOp>(op)) {
    known.append(onKernel.names);
    known.append({SymbolTable::getSymbolAttrName(),
                  gpu::GPUFuncOp::getNumWorkgroupAttributionsAttrName()});
  }
  if (isa<scf::ForOp>(op) && op->getParentOfType<gpu::GPUFuncOp>())
    known.append({block::BlockDialect::stagesAttrName,
                  block::BlockDialect::peelAttrName,
                  block::BlockDialect::boundedAttrName,
                  block::BlockDialect::directAttrName,
                  block::BlockDialect::persistentAttrName});
  if (isa<linalg::LinalgOp>(op))
    known.push_back(linalg::LinalgDialect::kMemoizedIndexingMapsAttrName);
  if (isa<linalg::LinalgOp, tensor::ExtractOp>(op))
    known.push_back(checkedAttrName);
  if (plan::isCheck(op))
    known.push_back(plan::originAttrName);

  // In a kernel, the attributes of upstream's dialects go on to LLVM.
  bool takesNotes = !op->getParentOfType<func::FuncOp>();
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (failed(checkName(op, "'" + op->getName().getStringRef() + "'",
                         attribute.getName(), known, takesNotes)))
      return failure();
  if (auto function = dyn_cast<func::FuncOp>(op);
      function && failed(checkSignature(function)))
    return failure();
  return success(succeeded(checkInherent(op)) && succeeded(checkEncodings(op)));
}

namespace rocq {
#define GEN_PASS_DEF_CHECKATTRIBUTESPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"

namespace {
struct CheckAttributes : impl::CheckAttributesPassBase<CheckAttributes> {
  void runOnOperation() override {
    WalkResult walk = getOperation()->walk<WalkOrder::PreOrder>(
        [](Operation *op) { return WalkResult(checkAttributes(op)); });
    if (walk.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
} // namespace rocq
