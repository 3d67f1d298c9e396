//===- KernelBuilder.h - Builds the ops of one lane -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_UTILS_KERNELBUILDER_H
#define ROCQ_DIALECT_TILE_UTILS_KERNELBUILDER_H

#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"
#include "rocq/Target/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace rocq {

/// The flags of a load or a store.
struct CachePolicy {
  bool nontemporal = false, coherent = false;
};

/// Builds lane-level code in a kernel that exists.
///
///     KernelBuilder k(kernel, target);
///     k.setInsertionPoint(op);
///     Value source = k.descriptor(pointer, 0, k.size(bytes));
///     Value dword = k.load(k.getI32Type(), source, k.thread() * 4);
class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Values = llvm::SmallVector<mlir::Value>;

  /// Starts at the top of `kernel`, whose block size must be known.
  KernelBuilder(mlir::gpu::GPUFuncOp kernel, const Target &target);
  KernelBuilder(const KernelBuilder &) = delete;
  virtual ~KernelBuilder() = default;

  mlir::gpu::GPUFuncOp getKernel() const { return function; }
  const Target &getTarget() const { return target; }
  int getThreads() const { return threads; }
  int getWaveSize() const;

  // Arguments and ids. They can be asked for anywhere, and used anywhere.

  /// A size below 2^31, as an i32: a constant, the argument whose
  /// `rocq_plan.size` it is, or else computed from those that are its symbols.
  virtual Int scalar(mlir::AffineExpr size);
  /// An i64 of any size, computed in the kernel from the symbols.
  Int size(mlir::AffineExpr size) { return evaluate(size, {}, 64); }
  /// `expression` at these values of its dimensions, in `width` bits.
  Int evaluate(mlir::AffineExpr expression, llvm::ArrayRef<Int> dimensions,
               unsigned width = 32);

  Int thread();
  Int lane();
  /// Known to be the same in all lanes, like `workgroup`.
  Int wave();
  Int workgroup(int axis = 0);

  // Values.

  Int wrap(mlir::Value value) { return Int(*this, value); }
  mlir::Value i1(Int value) { return resize(value, 1).get(*this); }
  mlir::Value i32(Int value) { return narrow(value).get(*this); }
  mlir::Value i64(Int value) { return wide(value).get(*this); }
  /// Tells the compiler that `value` is the same in all lanes.
  Int uniform(Int value);
  mlir::VectorType getDwordsType(int64_t count) {
    return mlir::VectorType::get(count, getI32Type());
  }

  // Memory: see the ops of the same names.

  mlir::Value descriptor(mlir::Value pointer, Int offset, Int size);
  /// `offset` in the lanes that are `valid`, and out of range in all others.
  /// Add constants afterwards, so that they fold into the instruction.
  static Int mask(Int offset, Int valid) {
    return select(valid, offset, tile::maskedOffset);
  }
  mlir::Value load(mlir::Type type, mlir::Value descriptor, Int offset,
                   Int uniformOffset = 0, CachePolicy policy = {});
  void store(mlir::Value value, mlir::Value descriptor, Int offset,
             Int uniformOffset = 0, CachePolicy policy = {});

  /// Returns the offset of `bytes` more bytes in the arena.
  int64_t allocateLds(int64_t bytes, int64_t alignment = 16);
  mlir::Value ldsRead(mlir::Type type, Int offset);
  void ldsWrite(mlir::Value value, Int offset);
  void barrier();

  // Control flow.

  /// `for (i = begin; i < end; i += step)`. The body takes the values carried
  /// so far and returns the next; the last are returned.
  Values loop(Int begin, Int end, Int step, mlir::ValueRange initial,
              llvm::function_ref<Values(Int, mlir::ValueRange)> body);
  void loop(Int begin, Int end, Int step, llvm::function_ref<void(Int)> body);
  void when(Int condition, llvm::function_ref<void()> body);
  /// What `body` returns if `condition` holds, and else `otherwise`.
  Values when(Int condition, llvm::function_ref<Values()> body,
              mlir::ValueRange otherwise);
  /// What `body` returns if `condition` holds, and else what `other` does.
  Values choose(Int condition, llvm::function_ref<Values()> body,
                llvm::function_ref<Values()> other);

protected:
  /// What `thread` and `lane` return, once they have been asked for.
  mlir::Value threadId, laneId;

private:
  /// Emits a value once, at the top of the kernel.
  Int getAtEntry(mlir::Value &cache, llvm::function_ref<Int()> build);

  mlir::gpu::GPUFuncOp function;
  const Target &target;
  int threads;
  mlir::Value waveId, workgroupIds[3];
};

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_UTILS_KERNELBUILDER_H
