//===- CertainLoads.h - The loads that LLVM must issue ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A wait that lets n loads stay in flight is a race if fewer than n follow the
// copy that it waits for. So a load may be counted only if it is sure to be an
// instruction of its own, issued where it stands. LLVM
//
//   - drops a load whose result is dead, also once a loop of a single trip is
//     dissolved, or once a vector that held it is taken apart;
//   - sinks a load into the branch, or behind the loop, that alone uses it;
//   - hoists a load out of a loop in which its address does not change;
//   - merges loads of the same or of neighbouring bytes.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_ANALYSIS_CERTAINLOADS_H
#define ROCQ_DIALECT_TILE_ANALYSIS_CERTAINLOADS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace rocq::tile {

/// Whether LLVM keeps every access to memory on its side of `op`.
bool ordersLoads(mlir::Operation *op);

/// Whether the loop is plain to run at least once, so that LLVM drops its
/// guard.
bool isAlwaysEntered(mlir::scf::ForOp loop);

/// The `load`s and `load_to_lds` of `function` that are certain on the paths
/// that enter `reached`. No loop may lie around the op that owns that block.
llvm::DenseSet<mlir::Operation *> findCertainLoads(mlir::Operation *function,
                                                   mlir::Block *reached);

} // namespace rocq::tile

#endif // ROCQ_DIALECT_TILE_ANALYSIS_CERTAINLOADS_H
