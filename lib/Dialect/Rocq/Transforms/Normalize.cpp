//===- Normalize.cpp - One spelling for later passes ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

/// A resource gives each element whole bytes, even one of under 8 bits.
static LogicalResult inlineResource(arith::ConstantOp op,
                                    DenseResourceElementsAttr resource) {
  ShapedType type = resource.getType();
  if (!type.hasStaticShape() || !type.getElementType().isIntOrFloat())
    return op.emitOpError("cannot be compiled for the type ") << type;
  auto refuse = [&] {
    return op.emitOpError("names the resource '")
           << resource.getRawHandle().getKey() << "', ";
  };
  if (!resource.getRawHandle().getBlob())
    return refuse() << "whose data the source does not hold";
  unsigned bits = type.getElementTypeBitWidth();
  ArrayRef<char> data = resource.getData();
  size_t elementBytes = llvm::divideCeil(bits, 8);
  size_t bytes = elementBytes;
  for (int64_t size : type.getShape())
    bytes = llvm::SaturatingMultiply<size_t>(bytes, size);
  if (data.size() != bytes)
    return refuse() << "which has " << data.size() << " bytes, not "
                    << elementBytes << " for each element of " << type;

  if (bits == 1) {
    op.setValueAttr(
        DenseElementsAttr::get(type, ArrayRef(SmallVector<bool>(data))));
  } else if (bits < 8) {
    auto codes = llvm::map_to_vector(
        data, [&](char byte) { return char(byte & ((1 << bits) - 1)); });
    op.setValueAttr(DenseElementsAttr::getFromRawBuffer(type, codes));
  } else {
    op.setValueAttr(DenseElementsAttr::getFromRawBuffer(type, data));
  }
  return success();
}

/// Unlike its two halves, this op is not elementwise to MLIR.
static void splitSincos(math::SincosOp op) {
  IRRewriter rewriter(op);
  Value sin = math::SinOp::create(rewriter, op.getLoc(), op.getOperand(),
                                  op.getFastmath());
  Value cos = math::CosOp::create(rewriter, op.getLoc(), op.getOperand(),
                                  op.getFastmath());
  rewriter.replaceOp(op, {sin, cos});
}

namespace rocq {
#define GEN_PASS_DEF_NORMALIZEPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"

namespace {
struct Normalize : impl::NormalizePassBase<Normalize> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    module.walk(splitSincos);

    bool hadResources = false;
    WalkResult walk = module.walk([&](arith::ConstantOp op) -> WalkResult {
      TypedAttr value = op.getValue();
      if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
        hadResources = true;
        return inlineResource(op, resource);
      }
      if (isa<ElementsAttr>(value) && !isa<DenseElementsAttr>(value))
        return op.emitOpError("cannot be compiled: its value must be spelled "
                              "as dense or dense_resource");
      return WalkResult::advance();
    });
    // Only now can the verifiers read constant masks and indices.
    if (walk.wasInterrupted() || (hadResources && failed(verify(module))))
      signalPassFailure();
  }
};
} // namespace
} // namespace rocq
