//===- Symbols.cpp - The program's symbols in a kernel --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Utils/Symbols.h"

#include "rocq/Dialect/Block/IR/BlockOps.h"

#include "mlir/IR/AttrTypeSubElements.h"

using namespace mlir;
using namespace rocq;

/// Replaces each expression in the attributes and types of `op` and its ops.
static void replaceSizes(Operation *op, unsigned symbols,
                         function_ref<AffineExpr(AffineExpr)> replace) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](plan::SizeAttr size) {
    return plan::SizeAttr::get(replace(size.getValue()));
  });
  replacer.addReplacement([&](plan::SizesAttr sizes) {
    return plan::SizesAttr::get(
        op->getContext(), llvm::map_to_vector(sizes.getValues(), replace));
  });
  replacer.addReplacement([&](AffineMapAttr attribute) {
    AffineMap map = attribute.getValue();
    return AffineMapAttr::get(AffineMap::get(
        map.getNumDims(), symbols,
        llvm::map_to_vector(map.getResults(), replace), op->getContext()));
  });
  replacer.recursivelyReplaceElementsIn(op, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

static void collectSymbols(AffineExpr size, SetVector<AffineExpr> &symbols) {
  size.walk([&](AffineExpr part) {
    if (isa<AffineSymbolExpr>(part))
      symbols.insert(part);
  });
}

SetVector<AffineExpr> rocq::getUsedSymbols(gpu::GPUFuncOp kernel) {
  SetVector<AffineExpr> symbols;
  AttrTypeWalker walker;
  walker.addWalk(
      [&](plan::SizeAttr size) { collectSymbols(size.getValue(), symbols); });
  walker.addWalk([&](plan::SizesAttr sizes) {
    for (AffineExpr size : sizes.getValues())
      collectSymbols(size, symbols);
  });
  kernel.getBody().walk([&](Operation *op) {
    if (auto view = dyn_cast<block::ViewOp>(op))
      walker.walk(view.getType());
    if (auto index = dyn_cast<block::IndexOp>(op))
      collectSymbols(index.getMap().getResult(0), symbols);
  });
  return symbols;
}

OwningOpRef<gpu::GPUFuncOp> rocq::anonymize(gpu::GPUFuncOp kernel) {
  SetVector<AffineExpr> symbols;
  for (unsigned index : llvm::seq(kernel.getNumArguments()))
    if (auto size =
            kernel.getArgAttrOfType<plan::SizeAttr>(index, plan::sizeAttrName))
      collectSymbols(size.getValue(), symbols);
  DenseMap<AffineExpr, AffineExpr> renumbered;
  for (auto [position, symbol] : llvm::enumerate(symbols))
    renumbered[symbol] = getAffineSymbolExpr(position, kernel.getContext());

  OwningOpRef<gpu::GPUFuncOp> copy = kernel.clone();
  copy->setName("");
  replaceSizes(*copy, symbols.size(),
               [&](AffineExpr size) { return size.replace(renumbered); });
  return copy;
}
