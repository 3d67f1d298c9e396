//===- Mma.cpp - Matrix instructions --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Dialect/Block/IR/Tiles.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

/// The `amdgpu` dialect has no sparse WMMA, and on gfx950 it gives the older
/// sparse bf16 instructions operands of the wrong type.
static bool needsIntrinsic(MmaOp op, const Chip &chip) {
  const MatrixInstruction &row = op.getRow();
  return row.isSparse() &&
         (chip.has(Feature::Wmma) ||
          (row.takes(MatrixType::BF16) && chip.has(Feature::WideMfma) &&
           !row.features.contains({Feature::WideMfma})));
}

/// The intrinsics are named as the instructions are.
static Value callSparseIntrinsic(ImplicitLocOpBuilder &b, MmaOp op,
                                 const Chip &chip) {
  MatrixType type = op.getInstruction().getAType();
  SmallVector<Value> operands;
  for (Value dwords : {op.getA(), op.getB()}) {
    if (type == MatrixType::I8)
      operands.push_back(Int::getConstant(/*isSigned*/ 1, 1).get(b));
    if (getBits(type) == 16)
      dwords = reinterpret(b, dwords,
                           type == MatrixType::F16 ? Type(b.getF16Type())
                                                   : b.getI16Type());
    operands.push_back(dwords);
  }
  operands.append({op.getAccumulators(), op.getIndices()});
  if (type == MatrixType::I8)
    operands.push_back(Int::getConstant(/*clamps*/ 0, 1).get(b));
  // No broadcast between lanes, and the first set of indices.
  if (chip.has(Feature::Mfma))
    operands.append(2, Int(0).get(b));
  std::string name = op.getInstruction().getMnemonicOfTypes().substr(2);
  llvm::replace(name, '_', '.');
  return callIntrinsic(b, op.getLoc(), name, op.getType(), operands);
}

static Value buildInstruction(ImplicitLocOpBuilder &b, MmaOp op,
                              const Chip &chip) {
  const MatrixInstruction &row = op.getRow();
  if (needsIntrinsic(op, chip))
    return callSparseIntrinsic(b, op, chip);

  InstructionAttr types = op.getInstruction();
  Type aType = block::getOperandType(b.getContext(), chip, types.getAType());
  Value lhs = reinterpret(b, op.getA(), aType);
  Value rhs = reinterpret(
      b, op.getB(),
      block::getOperandType(b.getContext(), chip, types.getBType()));
  Value accumulators = op.getAccumulators();
  if (chip.has(Feature::Wmma))
    return amdgpu::WMMAOp::create(b, row.m, row.n, row.k, lhs, rhs,
                                  accumulators);
  if (row.isSparse()) {
    Type set = b.getIntegerType(getBits(types.getAType()) == 16 ? 8 : 16);
    return amdgpu::SparseMFMAOp::create(b, row.m, row.n, row.k, lhs, rhs,
                                        accumulators,
                                        reinterpret(b, op.getIndices(), set));
  }
  if (!op.getAScale() && !op.getBScale())
    return amdgpu::MFMAOp::create(b, row.m, row.n, row.k, /*blocks=*/1, lhs,
                                  rhs, accumulators);

  auto getScales = [&](Value dword) {
    constexpr int e8m0One = 127;
    return reinterpret(b, dword ? dword : Int(e8m0One).get(b),
                       b.getType<Float8E8M0FNUType>());
  };
  Value aScales = getScales(op.getAScale());
  return amdgpu::ScaledMFMAOp::create(
      b, row.m, row.n, row.k, lhs, rhs, accumulators, aScales,
      getScales(op.getBScale()), op.getAScaleByte(), op.getBScaleByte());
}

static LogicalResult lowerMma(MmaOp op, PatternRewriter &rewriter,
                              const Chip &chip) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value result = buildInstruction(b, op, chip);
  if (std::optional<uint32_t> first = op.getAgpr())
    result = placeIn(
        b, llvm::formatv("{{a[{0}:{1}]}", *first, *first + getLength(op) - 1),
        result);
  rewriter.replaceOp(op, result);
  return success();
}

void tile::populateMmaPatterns(RewritePatternSet &patterns,
                               const Target &target) {
  addLowering(patterns, target, lowerMma);
}
