//===- Decode.cpp - From element codes to values --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Codecs/Decode.h"
#include "Conversion/TileToGpu/Patterns.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

static LogicalResult lowerDecode(DecodeOp op, PatternRewriter &rewriter,
                                 const Chip &chip) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Real values = decodeCodes(b, chip, op.getElement(), Int(b, op.getCodes()),
                            getLength(op.getValues()));
  rewriter.replaceOp(op, values.get(b));
  return success();
}

static LogicalResult lowerPermute(PermuteOp op, PatternRewriter &rewriter,
                                  const Chip &) {
  rewriter.replaceOp(op, callIntrinsic(rewriter, op.getLoc(), "perm",
                                       op.getType(), op->getOperands()));
  return success();
}

static LogicalResult lowerExtendPair(ExtendPairOp op, PatternRewriter &rewriter,
                                     const Chip &chip) {
  bool isFnuz = isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(op.getCodeType());
  if (!chip.has(op.getScale() ? Feature::ScaledConversions
                : isFnuz      ? Feature::FnuzFp8
                              : Feature::OcpFp8))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value codes = reinterpret(b, op.getCodes(), op.getCodeType());
  if (op.getScale())
    rewriter.replaceOpWithNewOp<amdgpu::ScaledExtPackedOp>(
        op, op.getType(), codes, op.getScale(), op.getPair());
  else
    rewriter.replaceOpWithNewOp<amdgpu::ExtPackedFp8Op>(op, op.getType(), codes,
                                                        op.getPair());
  return success();
}

void tile::populateDecodePatterns(RewritePatternSet &patterns,
                                  const Target &target) {
  addLowering(patterns, target, lowerDecode);
  addLowering(patterns, target, lowerPermute);
  addLowering(patterns, target, lowerExtendPair);
}
