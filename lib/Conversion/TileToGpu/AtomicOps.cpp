//===- AtomicOps.cpp - Atomics and fences ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Utils/Int.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

static LogicalResult lowerFence(FenceOp op, PatternRewriter &rewriter,
                                const Chip &chip) {
  using LLVM::AtomicOrdering;
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  AtomicOrdering ordering =
      op.getOrdering() == Ordering::Acquire   ? AtomicOrdering::acquire
      : op.getOrdering() == Ordering::Release ? AtomicOrdering::release
                                              : AtomicOrdering::acq_rel;
  // On CDNA, LLVM's fence for a workgroup leaves stores in flight, and another
  // wave's wider release would miss them.
  if (op.getScope() == Scope::Workgroup &&
      ordering != AtomicOrdering::acquire) {
    waitForCounters(b, {.loads = 0, .stores = 0});
    // The `amdgpu` dialect takes stores for loads on every chip before RDNA4.
    if (chip.has(Feature::StoreWaits))
      LLVM::InlineAsmOp::create(
          b, TypeRange(), ValueRange(), "s_waitcnt_vscnt null, 0", "~{memory}",
          /*has_side_effects=*/true, /*is_align_stack=*/false,
          LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  }
  constexpr std::array scopes{"workgroup", "agent", ""};
  rewriter.replaceOpWithNewOp<LLVM::FenceOp>(
      op, ordering, scopes[llvm::to_underlying(op.getScope())]);
  return success();
}

/// The buffer intrinsics know neither orderings nor scopes. Left without a
/// policy, an atomic of RDNA4 is coherent only within its compute unit.
template <typename Op>
static LogicalResult lowerAtomic(Op op, PatternRewriter &rewriter,
                                 const Chip &chip, StringRef name,
                                 SmallVector<Value> operands) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto fence = [&](Ordering half) {
    if (op.getOrdering() == half ||
        op.getOrdering() == Ordering::AcquireRelease)
      FenceOp::create(b, half, op.getScope());
  };
  uint32_t policy = chip.atomicPolicies[llvm::to_underlying(op.getScope())];
  operands.append(
      {op.getDescriptor(), op.getOffset(), Int(0).get(b), Int(policy).get(b)});
  fence(Ordering::Release);
  Value old = callIntrinsic(b, op.getLoc(), "raw.ptr.buffer.atomic." + name,
                            op.getType(), operands);
  fence(Ordering::Acquire);
  rewriter.replaceOp(op, old);
  return success();
}

static LogicalResult lowerRmw(AtomicRmwOp op, PatternRewriter &rewriter,
                              const Chip &chip) {
  return lowerAtomic(op, rewriter, chip, stringifyAtomicKind(op.getKind()),
                     {op.getValue()});
}

static LogicalResult lowerCas(AtomicCasOp op, PatternRewriter &rewriter,
                              const Chip &chip) {
  return lowerAtomic(op, rewriter, chip, "cmpswap",
                     {op.getValue(), op.getExpected()});
}

void tile::populateAtomicPatterns(RewritePatternSet &patterns,
                                  const Target &target) {
  addLowering(patterns, target, lowerFence);
  addLowering(patterns, target, lowerRmw);
  addLowering(patterns, target, lowerCas);
}
