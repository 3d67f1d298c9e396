//===- ProgramBuilder.h - A function's buffers and kernels ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOPLAN_PROGRAMBUILDER_H
#define ROCQ_CONVERSION_ROCQTOPLAN_PROGRAMBUILDER_H

#include "Conversion/RocqToBlock/Pack/PackedMatrix.h"
#include "Dialect/Rocq/Transforms/Shapes.h"
#include "rocq/Dialect/Plan/IR/PlanOps.h"
#include "rocq/Target/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/StringMap.h"

#include <map>

namespace rocq {

/// Where a tensor lives: `!rocq_plan.buffer`s, null for the parts it lacks. A
/// plain tensor has only `data`, in which an i1 takes a byte.
struct Storage : PartsOf<mlir::Value> {
  /// In place of the row-major parts.
  std::optional<PackedMatrix> packed;
  /// The `rocq.stride` of a plain tensor; 0 if it is dense.
  int64_t stride = 0;
};

/// The parts of a plain or quantized tensor, in storage order.
llvm::SmallVector<StoragePart> getParts(mlir::Type type);

/// What an element of a plain tensor takes in memory.
int getElementBytes(mlir::Type type);

/// Builds the `rocq_plan.program` of a function, and collects its kernels.
///
/// Every query takes any tensor of the function. A value that a fusion yields
/// stands for the fusion's result.
class ProgramBuilder {
public:
  ProgramBuilder(const Target &target, const Shapes &shapes,
                 plan::ProgramOp program, mlir::gpu::GPUModuleOp kernels);

  const Target &getTarget() const { return target; }
  const Shapes &getShapes() const { return shapes; }
  mlir::MLIRContext *getContext() const { return builder.getContext(); }
  /// Appends to the program.
  mlir::OpBuilder &getBuilder() { return builder; }

  /// A negative `axis` counts from the end.
  mlir::AffineExpr getDim(mlir::Value tensor, int axis) const {
    return shapes.getDim(tensor, axis);
  }
  /// The product of all dimensions but the last.
  mlir::AffineExpr getRows(mlir::Value tensor) const {
    return shapes.getExtent(tensor).rows;
  }
  mlir::AffineExpr getColumns(mlir::Value tensor) const {
    return shapes.getExtent(tensor).columns;
  }
  mlir::AffineExpr getSize(int64_t constant) const {
    return mlir::getAffineConstantExpr(constant, getContext());
  }

  /// The size of a row-major part.
  mlir::AffineExpr getBytes(mlir::Value tensor, StoragePart part) const;

  /// A constant gets its buffer when it is first asked for.
  Storage getStorage(mlir::Value tensor);
  void setStorage(mlir::Value tensor, Storage storage);

  /// Whether `tensor` depends only on weights and constants, so that whatever
  /// is made of it alone can be made once.
  bool isPrepared(mlir::Value tensor) const;
  void markPrepared(mlir::Value tensor);

  mlir::Value createWorkspace(mlir::AffineExpr bytes, bool zeroed = false);
  /// A launch that writes such a buffer is a preparation launch.
  mlir::Value createPrepared(mlir::AffineExpr bytes);
  /// Either of the two, as suits a buffer that is needed to compute `tensor`.
  mlir::Value createBufferFor(mlir::Value tensor, mlir::AffineExpr bytes);

  /// A buffer for `rocq_block.flag`, which fails the call with an error about
  /// `op`.
  mlir::Value createFlag(mlir::Operation *op, const llvm::Twine &fault);
  /// The last that was made for `op`.
  mlir::Value getFlag(mlir::Operation *op) const { return flags.at(op); }

  /// Adds a kernel under a free name, unless there is an equal one. Returns the
  /// name to launch.
  llvm::StringRef addKernel(mlir::OwningOpRef<mlir::gpu::GPUFuncOp> kernel);

private:
  const Target &target;
  const Shapes &shapes;
  mlir::OpBuilder builder;
  mlir::gpu::GPUModuleOp kernels;
  llvm::DenseMap<mlir::Value, Storage> storages;
  llvm::DenseSet<mlir::Value> prepared;
  llvm::DenseMap<mlir::Operation *, mlir::Value> flags;
  std::multimap<size_t, mlir::gpu::GPUFuncOp> kernelsByHash;
  llvm::StringMap<int> nameCounts;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOPLAN_PROGRAMBUILDER_H
