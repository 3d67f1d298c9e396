//===- Kernels.cpp - The kernels that block passes work on ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Utils/Kernels.h"

#include "Dialect/Block/Utils/Symbols.h"
#include "rocq/Dialect/Block/IR/Tiles.h"
#include "rocq/Dialect/Rocq/IR/Interrupt.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

static LogicalResult verifyKernel(gpu::GPUFuncOp kernel, const Chip &chip) {
  constexpr int maxThreads = 1024;
  if (!kernel.getBody().hasOneBlock() ||
      llvm::any_of(kernel.getArgumentTypes(),
                   llvm::IsaPred<TensorType, ViewType, LdsType, TokenType>))
    return kernel.emitOpError("works on tiles, so it must have one block, and "
                              "take only pointers and numbers");
  DenseI32ArrayAttr size = kernel.getKnownBlockSizeAttr();
  if (!size || size[0] < chip.waveSize || size[0] > maxThreads ||
      !llvm::isPowerOf2_32(size[0]) || size[1] != 1 || size[2] != 1)
    return kernel.emitOpError("works on tiles, so its known_block_size must be "
                              "a power of two from ")
           << chip.waveSize << " to " << maxThreads << ", along x";

  SetVector<AffineExpr> symbols = getUsedSymbols(kernel);
  for (unsigned index : llvm::seq(kernel.getNumArguments()))
    if (auto given =
            kernel.getArgAttrOfType<plan::SizeAttr>(index, plan::sizeAttrName))
      symbols.remove(given.getValue());
  if (!symbols.empty())
    return kernel.emitOpError("has no argument whose rocq_plan.size is s")
           << cast<AffineSymbolExpr>(symbols.front()).getPosition();
  return success();
}

LogicalResult block::forEachKernel(
    ModuleOp module,
    function_ref<LogicalResult(gpu::GPUFuncOp, const Target &)> transform) {
  for (auto kernels : module.getOps<gpu::GPUModuleOp>())
    for (auto kernel : kernels.getOps<gpu::GPUFuncOp>()) {
      if (!hasBlockOps(kernel))
        continue;
      const Target *target = getTarget(kernel);
      if (!target || isInterrupted(module.getContext()) ||
          failed(verifyKernel(kernel, target->chip)) ||
          failed(transform(kernel, *target)))
        return failure();
    }
  return success();
}

LogicalResult block::verifyHasLayouts(Operation *op) {
  for (Type type : op->getResultTypes()) {
    if (isa<TensorType>(type) && !isTile(type))
      return op->emitOpError("gives ") << type << ", which is not a tile";
    if (isa<TensorType>(type) && !getLayout(type))
      return op->emitOpError("needs a tile with a layout, not ")
             << type << "; --rocq-block-assign-layouts gives it one";
  }
  return success();
}
