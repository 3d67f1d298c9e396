//===- Timetable.h - When each op of a loop runs ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A step of the loop is a row of phases. What feeds its matrix instructions
// runs earlier than they do, much of it in the steps before. With two phases,
// and loads that lead by two steps, this is the work for step 2:
//
//     step 0              step 1                 step 2
//     phase 0  phase 1    phase 0  phase 1       phase 0  phase 1
//     copy                         barrier       mma 0    mma 1
//     load                widen    read 0        read 1
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_ANALYSIS_TIMETABLE_H
#define ROCQ_DIALECT_BLOCK_ANALYSIS_TIMETABLE_H

#include "rocq/Dialect/Block/IR/BlockOps.h"
#include "rocq/Planning/Schedule.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace rocq::block {

class Timetable {
public:
  struct Entry {
    /// Null for the step's one barrier.
    mlir::Operation *op;
    /// By how many steps it runs ahead of the step that it works for.
    int lead;
    /// A scheduling barrier parts neighbours that differ in this. It is the
    /// phase, or a negative number for what stands apart at a pause.
    int section;
  };

  /// Gives the reason if the loop cannot be pipelined.
  static llvm::Expected<Timetable> get(mlir::scf::ForOp loop,
                                       const Schedule &schedule);

  /// In the order in which they run. The loop's own barriers are left out, and
  /// so are its addresses.
  llvm::ArrayRef<Entry> getEntries() const { return entries; }
  /// Whether `op` only computes scalars and views from the loop's counter, and
  /// so can be repeated for any step.
  bool isAddress(mlir::Operation *op) const { return addresses.contains(op); }

  /// The buffers that each step fills anew, and the tokens of its copies.
  llvm::ArrayRef<mlir::Value> getBuffers() const { return buffers; }
  llvm::ArrayRef<mlir::Value> getTokens() const { return tokens; }

  /// Whether the barrier stands amid the step, at a branch that leaves LDS
  /// idle, and so also serves the step that it runs in.
  bool hasPause() const { return pauses; }

  /// What is alive from one step into the next: a value of the loop, and for
  /// which step it was computed, counted from the one that begins.
  llvm::SmallVector<std::pair<mlir::Value, int>> getInFlight() const;

private:
  friend class Planner;

  llvm::SmallVector<Entry> entries;
  llvm::DenseSet<mlir::Operation *> addresses;
  llvm::SmallVector<mlir::Value> buffers, tokens;
  mlir::scf::ForOp loop;
  bool pauses = false;
};

} // namespace rocq::block

#endif // ROCQ_DIALECT_BLOCK_ANALYSIS_TIMETABLE_H
