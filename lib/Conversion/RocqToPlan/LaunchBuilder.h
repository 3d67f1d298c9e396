//===- LaunchBuilder.h - A new kernel and its launch ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOPLAN_LAUNCHBUILDER_H
#define ROCQ_CONVERSION_ROCQTOPLAN_LAUNCHBUILDER_H

#include "Conversion/RocqToPlan/ProgramBuilder.h"
#include "Dialect/Tile/Utils/KernelBuilder.h"
#include "rocq/Planning/Tiling.h"

namespace rocq {

/// Builds a new kernel. Its arguments are whatever the body asks for.
///
///     LaunchBuilder k(program, loc, "copy", /*threads=*/256);
///     Int row = k.workgroup() * 8;
///     Value source = block::createView(k, k.read(from), type, row, 0);
///     Value tile = block::createLoad(k, source, 0, 0, 8, 256);
///     Value target = block::createView(k, k.write(to), type, row, 0);
///     block::createStore(k, tile, target, 0, 0);
///     k.launch(type.getRows().ceilDiv(8));
class LaunchBuilder : public KernelBuilder {
public:
  LaunchBuilder(ProgramBuilder &program, mlir::Location location,
                const llvm::Twine &name, int threads);

  ProgramBuilder &getProgram() const { return program; }

  /// The pointer to a `!rocq_plan.buffer`. One that is only read must not
  /// change while the kernel runs.
  mlir::Value read(mlir::Value buffer);
  mlir::Value write(mlir::Value buffer);
  /// A constant, or an i32 that the host computes; it must stay below 2^31.
  Int scalar(mlir::AffineExpr size) override;

  /// Sets `rocq.tiling`, so that another is tried if the kernel spills.
  void setTiling(const Tiling &tiling);
  /// Adds to `rocq.report`, of the kernel and of its launch. It is for people.
  void report(llvm::StringRef name, mlir::Attribute value);

  /// Ends the kernel, and appends its launch to the program. The caller may go
  /// on to `setWhen` and `setCost`.
  plan::LaunchOp launch(llvm::ArrayRef<mlir::AffineExpr> grid);

private:
  ProgramBuilder &program;
  mlir::OwningOpRef<mlir::gpu::GPUFuncOp> owner;
  llvm::SmallVector<mlir::Value> buffers;
  llvm::SmallVector<bool> written;
  llvm::SmallVector<mlir::AffineExpr> scalars;
  mlir::NamedAttrList reported;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOPLAN_LAUNCHBUILDER_H
