//===- Schedule.h - What orders a program's launches ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A launch is known here by its position among those that run in each call.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_PLAN_TRANSFORMS_SCHEDULE_H
#define ROCQ_DIALECT_PLAN_TRANSFORMS_SCHEDULE_H

#include "rocq/Dialect/Plan/IR/PlanOps.h"

namespace rocq::plan {

/// The program's launches without its preparations.
llvm::SmallVector<LaunchOp> getLaunches(ProgramOp program);

/// An earlier launch that must end first, and the memory that makes it so.
struct Dependence {
  unsigned launch;
  mlir::Value buffer;
};

/// For each launch, the last writer of all that it uses, and the readers since
/// then of all that it writes. Any other conflict follows from these.
std::vector<llvm::SmallVector<Dependence, 2>>
findDependences(llvm::ArrayRef<LaunchOp> launches);

/// Which launches end before which start. Each has a vector clock: for every
/// stream, the last launch there that it is known to follow.
class Order {
public:
  /// One more than that launch's position, by stream, or zero for none.
  using Clock = llvm::SmallVector<unsigned, 4>;

  explicit Order(unsigned streams) : lastOnStream(streams) {}
  /// The order that the launches' streams and events give.
  explicit Order(llvm::ArrayRef<LaunchOp> launches);

  /// Those of `earlier` that a launch appended to `stream` must wait for, so as
  /// to follow them all.
  llvm::SmallVector<unsigned> findWaits(unsigned stream,
                                        llvm::ArrayRef<unsigned> earlier) const;
  void append(unsigned stream, llvm::ArrayRef<unsigned> waits);

  bool precedes(unsigned first, unsigned second) const {
    return first < clocks[second][streams[first]];
  }
  const Clock &getClock(unsigned launch) const { return clocks[launch]; }
  unsigned getStream(unsigned launch) const { return streams[launch]; }
  unsigned getStreamCount() const { return lastOnStream.size(); }
  llvm::ArrayRef<unsigned> getWaits(unsigned launch) const {
    return waitLists[launch];
  }

private:
  llvm::SmallVector<std::optional<unsigned>> lastOnStream;
  std::vector<unsigned> streams;
  std::vector<Clock> clocks;
  std::vector<llvm::SmallVector<unsigned, 2>> waitLists;
};

/// Of launches that are variants for ranges of a size, the model runs those for
/// the lowest range, where streams gain most. Marks the others.
std::vector<bool> findIdleVariants(llvm::ArrayRef<LaunchOp> launches);

/// When launches run in the model, in microseconds from the start of the call.
class Timeline {
public:
  struct Interval {
    double start = 0, end = 0;
  };

  explicit Timeline(double stagger) : stagger(stagger) {}
  Interval append(unsigned stream, double ready, double microseconds);

private:
  double stagger;
  unsigned previousStream = 0;
  Interval previous;
};

/// Starts each launch as early as its stream, its events and the stagger allow.
/// An idle variant has no start.
std::vector<std::optional<double>> modelStarts(ProgramOp program);

} // namespace rocq::plan

#endif // ROCQ_DIALECT_PLAN_TRANSFORMS_SCHEDULE_H
