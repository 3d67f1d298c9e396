//===- MatrixOps.cpp - The ops of the K loop ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Target/MatrixInstruction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

static Value getInteger(ImplicitLocOpBuilder &b, int64_t value,
                        unsigned width = 32) {
  return arith::ConstantIntOp::create(b, value, width);
}

static int64_t countBits(Value dwords) {
  return 32 * cast<VectorType>(dwords.getType()).getNumElements();
}

/// Each generation of intrinsics has types of its own for the same registers.
static Value castOperand(ImplicitLocOpBuilder &b, const MatrixInstruction &row,
                         MatrixType type, Value dwords) {
  if (type == MatrixType::F16)
    return reinterpret(b, dwords, b.getF16Type());
  if (type == MatrixType::BF16)
    return reinterpret(b, dwords,
                       row.features.contains({Feature::WideMfma})
                           ? Type(b.getBF16Type())
                           : b.getI16Type());
  if (row.features.contains({Feature::Mfma}) && !row.isSparse())
    return LLVM::BitcastOp::create(b, b.getI64Type(), dwords);
  return dwords;
}

/// The assembly is empty: it only constrains the registers, and hides the value
/// from the optimizer.
static Value placeIn(ImplicitLocOpBuilder &b, const Twine &registers,
                     Value value) {
  return LLVM::InlineAsmOp::create(
             b, value.getType(), value, "", ("=" + registers + ",0").str(),
             /*has_side_effects=*/false,
             /*is_align_stack=*/false, LLVM::TailCallKind::None,
             LLVM::AsmDialectAttr(), ArrayAttr())
      .getResult(0);
}

static bool fits(MmaOp op, const MatrixInstruction &row, MatrixType a,
                 MatrixType b, const Chip &chip) {
  int held = row.k / row.getLaneGroups();
  VectorType sums = op.getAccumulators().getType();
  return row.takes(a) && row.takes(b) &&
         row.getMnemonic(a, b) == op.getInstruction() &&
         countBits(op.getA()) == held * getBits(a) / (row.isSparse() ? 2 : 1) &&
         countBits(op.getB()) == held * getBits(b) &&
         sums.getNumElements() == row.getLaneAccumulators() &&
         sums.getElementType().isInteger() == (a == MatrixType::I8) &&
         row.isSparse() == bool(op.getIndices()) &&
         (chip.has(Feature::Mfma) || !op.getAccumulator()) &&
         (row.takesScales() || (!op.getAScale() && !op.getBScale()));
}

static LogicalResult lowerMma(MmaOp op, PatternRewriter &rewriter,
                              const Chip &chip) {
  std::optional<MatrixType> aType = findMatrixType(op.getAType());
  std::optional<MatrixType> bType = findMatrixType(op.getBType());
  if (!aType || !bType)
    return failure();
  SmallVector<const MatrixInstruction *> rows = getInstructions(chip);
  auto *found = find_if(
      rows, [&](auto *row) { return fits(op, *row, *aType, *bType, chip); });
  if (found == rows.end())
    return failure();
  const MatrixInstruction &row = **found;

  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  bool takesSigns = chip.has(Feature::Wmma) && aType == MatrixType::I8;
  SmallVector<Value> operands;
  for (auto [type, dwords] :
       {std::pair(*aType, op.getA()), {*bType, op.getB()}}) {
    if (takesSigns)
      operands.push_back(getInteger(b, 1, 1));
    operands.push_back(castOperand(b, row, type, dwords));
  }
  operands.push_back(op.getAccumulators());
  if (row.isSparse())
    operands.push_back(op.getIndices());

  if (row.takesScales()) {
    // Two constant zeros select the shorter instruction that has no scales.
    Value none = getInteger(b, op.getAScale() || op.getBScale() ? 127 : 0);
    operands.append({getInteger(b, int(*aType)), getInteger(b, int(*bType)),
                     getInteger(b, op.getAScaleByte()),
                     op.getAScale() ? Value(op.getAScale()) : none,
                     getInteger(b, op.getBScaleByte()),
                     op.getBScale() ? Value(op.getBScale()) : none});
  } else if (chip.has(Feature::Mfma)) {
    // No broadcast between lanes, and the first set of indices.
    operands.append(row.isSparse() ? 2 : 3, getInteger(b, 0));
  } else if (takesSigns) {
    operands.push_back(getInteger(b, /*clamp*/ 0, 1));
  }
  Value result =
      LLVM::CallIntrinsicOp::create(
          b, op.getType(), b.getStringAttr(row.getIntrinsic(*aType, *bType)),
          operands)
          .getResult(0);
  if (std::optional<uint32_t> slot = op.getAccumulator())
    result = placeIn(
        b, llvm::formatv("{{a[{0}:{1}]}", 4 * *slot, 4 * *slot + 3), result);
  rewriter.replaceOp(op, result);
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
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type result = op.getType().getElementType();
  bool isByte = op.getCodeType() == "fp8" || op.getCodeType() == "bf8";
  if (isByte ? op.getPair() > 1 : op.getCodeType() != "fp4")
    return failure();
  if (op.getScale() ? !chip.has(Feature::ScaledConversions)
                    : !isByte || !result.isF32())
    return failure();

  SmallVector<Value> operands{op.getCodes()};
  if (op.getScale())
    operands.push_back(op.getScale());
  operands.push_back(getInteger(b, op.getPair(), isByte ? 1 : 32));
  rewriter.replaceOp(
      op, callIntrinsic(b, op.getLoc(),
                        Twine(op.getScale() ? "cvt.scalef32.pk." : "cvt.pk.") +
                            getFloatName(result) + "." + op.getCodeType(),
                        op.getType(), operands));
  return success();
}

static LogicalResult lowerOpaqueCopy(OpaqueCopyOp op, PatternRewriter &rewriter,
                                     const Chip &) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, placeIn(b, "v", op.getValue()));
  return success();
}

ArrayAttr tile::getLdsCopyScope(MLIRContext *context) {
  auto name = StringAttr::get(context, "copies to LDS");
  auto domain = LLVM::AliasScopeDomainAttr::get(
      context, StringAttr::get(context, "rocq"), StringAttr());
  return ArrayAttr::get(
      context, LLVM::AliasScopeAttr::get(context, name, domain, StringAttr()));
}

static LogicalResult lowerLoadToLds(LoadToLdsOp op, PatternRewriter &rewriter,
                                    const Chip &chip) {
  if (!chip.has(Feature::WideLdsLoads))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto load = ROCDL::RawPtrBufferLoadLdsOp::create(
      b, TypeRange(),
      ValueRange{op.getDescriptor(), getLdsPointer(b, op, op.getLdsOffset()),
                 getInteger(b, 16), op.getOffset(), op.getUniformOffset(),
                 getInteger(b, op.getSkip()), getInteger(b, 0)});
  load.setAliasScopes(getLdsCopyScope(b.getContext()));
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lowerWaitCount(WaitCountOp op, PatternRewriter &rewriter,
                                    const Chip &chip) {
  if (chip.has(Feature::SplitWaits))
    return failure();
  // vmcnt lies in bits 3:0 and 15:14; the counters between are left alone.
  uint32_t pending = op.getCount();
  rewriter.replaceOpWithNewOp<ROCDL::SWaitcntOp>(op, 0x0F70 | (pending & 15) |
                                                         pending >> 4 << 14);
  return success();
}

static LogicalResult
lowerSchedBarrier(SchedBarrierOp op, PatternRewriter &rewriter, const Chip &) {
  rewriter.replaceOpWithNewOp<ROCDL::SchedBarrier>(op, 0);
  return success();
}

void tile::populateMatrixPatterns(RewritePatternSet &patterns,
                                  const Target &target) {
  addLowering(patterns, target, lowerMma);
  addLowering(patterns, target, lowerPermute);
  addLowering(patterns, target, lowerExtendPair);
  addLowering(patterns, target, lowerOpaqueCopy);
  addLowering(patterns, target, lowerLoadToLds);
  addLowering(patterns, target, lowerWaitCount);
  addLowering(patterns, target, lowerSchedBarrier);
}
