//===- Ranges.cpp - Bounds on a kernel's integers -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/Ranges.h"

#include "Dialect/Tile/Analysis/KnownBits.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rocq::tile;

ConstantIntRanges Ranges::infer(Value value) {
  unsigned width = ConstantIntRanges::getStorageBitwidth(value.getType());
  ConstantIntRanges range = ConstantIntRanges::maxRange(width);
  if (scf::ForOp loop = scf::getForInductionVarOwner(value);
      loop && loop.getUnsignedCmp())
    return ConstantIntRanges::fromUnsigned(APInt::getZero(width),
                                           get(loop.getUpperBound()).umax());
  Operation *op = value.getDefiningOp();
  if (isa_and_present<OpaqueCopyOp, ROCDL::ReadfirstlaneOp>(op))
    return get(op->getOperand(0));
  if (isa_and_present<gpu::ThreadIdOp>(op) && threads == Threads::First)
    return ConstantIntRanges::constant(APInt::getZero(width));

  auto inferrable = dyn_cast_if_present<InferIntRangeInterface>(op);
  if (!inferrable || !llvm::all_of(op->getOperandTypes(), [](Type type) {
        return type.isIntOrIndex();
      }))
    return range;
  auto operands = llvm::map_to_vector<3>(op->getOperands(), [&](Value operand) {
    return IntegerValueRange(get(operand));
  });
  inferrable.inferResultRangesFromOptional(
      operands, [&](Value result, const IntegerValueRange &inferred) {
        if (result == value && !inferred.isUninitialized())
          range = inferred.getValue();
      });
  // Upstream takes a swizzle to set any bit.
  if (isa<arith::XOrIOp>(op))
    range = range.intersection(ConstantIntRanges::fromUnsigned(
        APInt::getZero(width), getKnownBits(value).getMaxValue()));
  return range;
}

ConstantIntRanges Ranges::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  ConstantIntRanges range = infer(value);
  known.try_emplace(value, range);
  return range;
}

std::optional<LdsBytes> Ranges::getLdsBytes(Operation *op) {
  auto getBytes = [&](Value offset, uint64_t skip,
                      uint64_t size) -> std::optional<LdsBytes> {
    ConstantIntRanges range = get(offset);
    if (threads == Threads::First && !range.getConstantValue())
      return std::nullopt;
    return LdsBytes{range.umin().getZExtValue() + skip,
                    range.umax().getZExtValue() + skip + size};
  };
  if (auto read = dyn_cast<LdsReadOp>(op))
    return getBytes(read.getOffset(), 0, getAccessBytes(read.getType()));
  if (auto write = dyn_cast<LdsWriteOp>(op))
    return getBytes(write.getOffset(), 0,
                    getAccessBytes(write.getValue().getType()));
  if (auto copy = dyn_cast<LoadToLdsOp>(op))
    return getBytes(copy.getLdsOffset(), copy.getSkip(),
                    LoadToLdsOp::waveBytes);
  return std::nullopt;
}
