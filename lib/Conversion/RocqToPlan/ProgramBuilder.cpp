//===- ProgramBuilder.cpp - The buffers and kernels of one function -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToPlan/ProgramBuilder.h"

#include "Dialect/Block/Utils/Symbols.h"
#include "rocq/Dialect/Block/IR/Tiles.h"
#include "rocq/Dialect/Rocq/IR/CheckOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

SmallVector<StoragePart> rocq::getParts(Type type) {
  if (auto quantized = dyn_cast<QuantizedType>(type))
    return quantized.getStorageParts();
  return {StoragePart::Data};
}

int rocq::getElementBytes(Type type) {
  return llvm::divideCeil(getElementTypeOrSelf(type).getIntOrFloatBitWidth(),
                          8);
}

ProgramBuilder::ProgramBuilder(const Target &target, const Shapes &shapes,
                               plan::ProgramOp program,
                               gpu::GPUModuleOp kernels)
    : target(target), shapes(shapes),
      builder(OpBuilder::atBlockEnd(program.getBody())), kernels(kernels) {}

AffineExpr ProgramBuilder::getBytes(Value tensor, StoragePart part) const {
  Shape shape = shapes.getShape(tensor);
  Type type = tensor.getType();
  if (auto quantized = dyn_cast<QuantizedType>(type)) {
    shape = getPartShape(quantized, shape, part);
    type = quantized.getStorageType(part);
  }
  return getProduct(shape, getContext()) * getElementBytes(type);
}

/// The fusion's result for a value that it yields, and else `tensor` itself.
static Value getRepresentative(Value tensor) {
  if (auto fusion = dyn_cast<FusedOp>(tensor.getParentBlock()->getParentOp()))
    for (OpOperand &use : tensor.getUses())
      if (isa<YieldOp>(use.getOwner()))
        return fusion->getResult(use.getOperandNumber());
  return tensor;
}

Storage ProgramBuilder::getStorage(Value tensor) {
  auto [entry, isNew] = storages.try_emplace(getRepresentative(tensor));
  ElementsAttr constant;
  if (isNew && matchPattern(tensor, m_Constant(&constant))) {
    if (auto bits = dyn_cast<DenseIntElementsAttr>(constant);
        bits && bits.getElementType().isInteger(1))
      constant = bits.mapValues(builder.getI8Type(),
                                [](const APInt &bit) { return bit.zext(8); });
    entry->second.data =
        plan::ConstantOp::create(builder, tensor.getLoc(), constant);
  } else if (isNew) {
    // A `tensor.empty`.
    entry->second.data = createWorkspace(getBytes(tensor, StoragePart::Data),
                                         /*zeroed=*/true);
  }
  return entry->second;
}

void ProgramBuilder::setStorage(Value tensor, Storage storage) {
  storages[getRepresentative(tensor)] = storage;
}

bool ProgramBuilder::isPrepared(Value tensor) const {
  return prepared.contains(getRepresentative(tensor));
}

void ProgramBuilder::markPrepared(Value tensor) { prepared.insert(tensor); }

Value ProgramBuilder::createWorkspace(AffineExpr bytes, bool zeroed) {
  return plan::WorkspaceOp::create(builder, kernels.getLoc(), bytes, zeroed);
}

Value ProgramBuilder::createPrepared(AffineExpr bytes) {
  return plan::PreparedOp::create(builder, kernels.getLoc(), bytes);
}

Value ProgramBuilder::createBufferFor(Value tensor, AffineExpr bytes) {
  return isPrepared(tensor) ? createPrepared(bytes) : createWorkspace(bytes);
}

Value ProgramBuilder::createFlag(Operation *op, const Twine &fault) {
  Value flag = createWorkspace(getSize(sizeof(int32_t)), /*zeroed=*/true);
  plan::CheckFlagOp::create(builder, op->getLoc(), flag,
                            plan::SizeAttr::get(getSize(1)))
      ->setAttr(plan::originAttrName,
                builder.getStringAttr(describeOrigin(op) + ": " + fault));
  return flags[op] = flag;
}

/// Moves them to the top, where CSE leaves one of each.
static void hoistScalarConstants(gpu::GPUFuncOp kernel) {
  SmallVector<Operation *> constants;
  kernel.walk([&](arith::ConstantOp constant) {
    if (constant.getType().isIntOrIndexOrFloat())
      constants.push_back(constant);
  });
  for (Operation *constant : llvm::reverse(constants))
    constant->moveBefore(&kernel.front().front());
}

StringRef ProgramBuilder::addKernel(OwningOpRef<gpu::GPUFuncOp> kernel) {
  // Only ops on tiles read which size an argument is. A kernel without them
  // does not say, and so serves launches of any sizes.
  if (block::hasBlockOps(*kernel))
    hoistScalarConstants(*kernel);
  else
    for (unsigned index : llvm::seq(kernel->getNumArguments()))
      kernel->removeArgAttr(index, plan::sizeAttrName);

  OwningOpRef<gpu::GPUFuncOp> key = anonymize(*kernel);
  llvm::hash_code hash = hash_value(key.get()->getAttrDictionary());
  key->getBody().walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
  });
  for (auto [_, other] : llvm::make_range(kernelsByHash.equal_range(hash)))
    if (OperationEquivalence::isEquivalentTo(
            *key, *anonymize(other), OperationEquivalence::IgnoreLocations))
      return other.getName();

  std::string stem = kernel->getName().str();
  while (!nameCounts.try_emplace(kernel->getName(), 0).second)
    kernel->setName(stem + "_" + std::to_string(++nameCounts[stem]));
  gpu::GPUFuncOp added = kernel.release();
  kernels.getBody()->push_back(added);
  kernelsByHash.emplace(hash, added);
  return added.getName();
}
