//===- Message.h - A message in memory and on the wire ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A message is a tensor's values in row-major order, in one part or in one for
// each rank. A step is the stretch of a part that a workgroup holds at once, a
// block of 32 values in each thread. With 256 threads, step 3 starts at value
// 24576, and thread 5 holds its values 160 to 191.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_COLLECTIVETOTILE_MESSAGE_H
#define ROCQ_CONVERSION_COLLECTIVETOTILE_MESSAGE_H

#include "Conversion/RocqToPlan/LaunchBuilder.h"
#include "Dialect/Tile/Codecs/Quantizer.h"

namespace rocq {

/// How threads hold a step. It is made of whole rows, whose last threads may be
/// idle.
struct StepShape {
  int64_t columns;
  int lanesPerRow, threads;

  int getRows() const { return threads / lanesPerRow; }
  int64_t getValues() const { return getRows() * columns; }
};

struct Step {
  Int part, index;
  /// How many of its values lie inside the part.
  Int values;
  /// Whether this thread holds any of those.
  Int isHeld;
};

class Message {
public:
  Message(LaunchBuilder &k, const StepShape &shape, mlir::AffineExpr partValues,
          Format wire);

  Step getStep(Int part, Int index) const;

  /// This thread's block of a plain tensor, with zeros past the end.
  mlir::Value load(mlir::Value tensor, const Step &step) const;
  void store(mlir::Value tensor, const Step &step, mlir::Value block) const;

  /// What a step takes in a slot.
  int64_t getPieceBytes() const;
  void send(const QuantizedVector &block, mlir::Value outbox,
            const Step &step) const;
  QuantizedVector receive(mlir::Value inbox, Int sender,
                          const Step &step) const;

private:
  /// Some bytes of each block. A plane holds them for all blocks of a step, so
  /// that a wave's accesses are contiguous.
  struct Plane {
    int start, bytes;
  };

  mlir::Value access(mlir::Value pointer, mlir::Value tensor, const Step &step,
                     mlir::Value stored) const;
  Int locate(Plane plane, const Step &step) const;

  LaunchBuilder &k;
  int64_t stepValues;
  mlir::AffineExpr partValues;
  llvm::SmallVector<Plane, 4> codePlanes;
  Plane scalePlane;
  /// This thread's block, counted within the step; past its end if it is idle.
  Int ownBlock;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_COLLECTIVETOTILE_MESSAGE_H
