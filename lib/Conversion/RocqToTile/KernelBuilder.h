//===- KernelBuilder.h - One kernel and its launch --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOTILE_KERNELBUILDER_H
#define ROCQ_CONVERSION_ROCQTOTILE_KERNELBUILDER_H

#include "Conversion/RocqToTile/ProgramBuilder.h"
#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

namespace rocq {

/// Builds the body of a kernel. Its arguments are whatever the body asks for.
///
///     KernelBuilder k(program, loc, "copy", /*threads=*/256);
///     Int start = wide(k.workgroup()) * 1024, rest = k.size(bytes) - start;
///     Value source = k.window(k.read(from), start, rest);
///     Value dword = k.load(k.getI32Type(), source, k.thread() * 4);
///     k.store(dword, k.window(k.write(to), start, rest), k.thread() * 4);
///     k.launch({bytes.ceilDiv(1024)});
class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Values = llvm::SmallVector<mlir::Value>;

  KernelBuilder(ProgramBuilder &program, mlir::Location location,
                const llvm::Twine &name, int threads);
  KernelBuilder(const KernelBuilder &) = delete;

  ProgramBuilder &getProgram() const { return program; }
  const Target &getTarget() const { return program.getTarget(); }
  int getThreads() const { return threads; }
  int getWaveSize() const;

  // Arguments and ids. They can be asked for anywhere, and used anywhere.

  /// The pointer to a `!rocq_plan.buffer`. One that is only read must not
  /// change while the kernel runs.
  mlir::Value read(mlir::Value buffer);
  mlir::Value write(mlir::Value buffer);
  /// A constant, or an i32 that the host computes; it must stay below 2^31.
  Int scalar(mlir::AffineExpr size);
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

  mlir::Value window(mlir::Value pointer, Int offset, Int size);
  /// `offset` in the lanes that are `valid`, and outside any window elsewhere.
  /// Add constants afterwards, so that they fold into the instruction.
  static Int mask(Int offset, Int valid) {
    return select(valid, offset, tile::maskedOffset);
  }
  mlir::Value load(mlir::Type type, mlir::Value window, Int offset,
                   Int uniformOffset = 0, bool nontemporal = false);
  void store(mlir::Value value, mlir::Value window, Int offset,
             Int uniformOffset = 0, bool nontemporal = false);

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

  // The kernel as a whole.

  /// Adds to `rocq.llvm_attributes`, such as "amdgpu-waves-per-eu".
  void setLlvmAttribute(llvm::StringRef name, const llvm::Twine &value);
  /// Adds to `rocq.report`, of the kernel and of its launch.
  void report(llvm::StringRef name, mlir::Attribute value);

  /// Ends the kernel, and appends its launch to the program. The caller may go
  /// on to `setWhen` and `setCost`.
  plan::LaunchOp launch(llvm::ArrayRef<mlir::AffineExpr> grid);

private:
  /// Emits a value once, at the top of the kernel.
  Int getAtEntry(mlir::Value &cache, llvm::function_ref<Int()> build);

  ProgramBuilder &program;
  mlir::OwningOpRef<mlir::gpu::GPUFuncOp> function;
  int threads;
  int64_t ldsBytes = 0;
  llvm::SmallVector<mlir::Value> buffers;
  llvm::SmallVector<bool> written;
  llvm::SmallVector<mlir::AffineExpr> scalars;
  mlir::Value threadId, laneId, waveId, workgroupIds[3];
  mlir::NamedAttrList llvmAttributes, reported;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOTILE_KERNELBUILDER_H
