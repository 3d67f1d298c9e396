//===- Patterns.h - From rocq_tile to instructions --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The patterns are applied greedily, so they may emit other tile ops. No type
// changes: a buffer descriptor is an `!llvm.ptr<8>` already.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_TILETOGPU_PATTERNS_H
#define ROCQ_CONVERSION_TILETOGPU_PATTERNS_H

#include "rocq/Dialect/Tile/IR/TileOps.h"
#include "rocq/Target/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/PatternMatch.h"

namespace rocq::tile {

/// Adds a pattern that calls `lower`.
template <typename Op>
void addLowering(mlir::RewritePatternSet &patterns, const Target &target,
                 mlir::LogicalResult (*lower)(Op, mlir::PatternRewriter &,
                                              const Chip &)) {
  struct Lowering : mlir::OpRewritePattern<Op> {
    using Function = decltype(lower);
    Lowering(mlir::MLIRContext *context, const Chip &chip, Function function)
        : mlir::OpRewritePattern<Op>(context), chip(chip), function(function) {}
    mlir::LogicalResult
    matchAndRewrite(Op op, mlir::PatternRewriter &rewriter) const override {
      return function(op, rewriter, chip);
    }
    const Chip &chip;
    Function function;
  };
  patterns.add<Lowering>(patterns.getContext(), target.chip, lower);
}

void populateAtomicPatterns(mlir::RewritePatternSet &patterns,
                            const Target &target);
void populateMmaPatterns(mlir::RewritePatternSet &patterns,
                         const Target &target);
void populateBufferPatterns(mlir::RewritePatternSet &patterns,
                            const Target &target);
void populateLanePatterns(mlir::RewritePatternSet &patterns,
                          const Target &target);
void populateEncodePatterns(mlir::RewritePatternSet &patterns,
                            const Target &target);
void populateDecodePatterns(mlir::RewritePatternSet &patterns,
                            const Target &target);
void populateSchedulingPatterns(mlir::RewritePatternSet &patterns,
                                const Target &target);

/// The `!llvm.ptr<3>` to byte `offset` in the arena of the kernel around `op`.
mlir::Value getLdsPointer(mlir::OpBuilder &builder, mlir::Operation *op,
                          mlir::Value offset);

/// The alias scope of `load_to_lds`. LLVM would wait for all loads before an
/// access to LDS that does not name it as `noalias`; `await` orders the two.
mlir::ArrayAttr getLdsCopyScope(mlir::MLIRContext *context);

/// Makes the arena that `kernel` asks for, if the chip has so much LDS.
mlir::LogicalResult createArena(mlir::gpu::GPUFuncOp kernel, const Chip &chip);

/// The most accesses of each kind that may stay in flight.
struct Counters {
  std::optional<int> loads, stores, lds;
};
void waitForCounters(mlir::ImplicitLocOpBuilder &builder, Counters counters);

/// Hides `value` from the optimizer, and keeps it in these `registers`, which
/// are a constraint of inline assembly.
mlir::Value placeIn(mlir::ImplicitLocOpBuilder &builder,
                    const llvm::Twine &registers, mlir::Value value);

/// Calls `llvm.amdgcn.<name>`.
mlir::Value callIntrinsic(mlir::OpBuilder &builder, mlir::Location location,
                          const llvm::Twine &name, mlir::Type result,
                          mlir::ValueRange operands);

} // namespace rocq::tile

#endif // ROCQ_CONVERSION_TILETOGPU_PATTERNS_H
