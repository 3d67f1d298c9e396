//===- Channel.h - Rounds of exchange between ranks -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Workgroup b of a rank talks to workgroup b of the others, and to no one else.
// In a round, each writes into the others' slots, raises a flag there, waits
// for their flags, and reads its own slot.
//
// Rounds use two slots in turn. A rank that writes round n + 2 has seen every
// flag of round n + 1, so all have finished reading round n. This holds across
// kernels too: the round number stays in device memory, and no address depends
// on the size of a message.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_COLLECTIVETOTILE_CHANNEL_H
#define ROCQ_CONVERSION_COLLECTIVETOTILE_CHANNEL_H

#include "Conversion/RocqToPlan/LaunchBuilder.h"

namespace rocq {

/// The `rocq_plan.peer`s of the program. Makes `ranks` of them if it has none.
llvm::SmallVector<mlir::Value> getPeers(ProgramBuilder &program, int ranks);

class Channel {
public:
  /// Ranks meet only if they agree on `purpose` and on the i64 `values`.
  Channel(LaunchBuilder &k, int ranks, llvm::StringRef purpose, Int values);

  Int getRank() const { return rank; }

  /// Calls `body` for each index of the range, and then saves the round number.
  void loop(Int begin, Int end, Int step, llvm::function_ref<void(Int)> body);

  /// One round. `send` stores to the descriptors that `getOutbox` gives, and
  /// the result is the descriptor that holds what the others sent. Once a round
  /// has failed, the channel neither sends nor waits, and receives NaN.
  mlir::Value exchange(llvm::function_ref<void()> send);
  /// This round's slot, from byte `offset` on, of the rank that comes
  /// `distance` after this one.
  mlir::Value getOutbox(int distance, Int offset) const;

private:
  Int locateSlot() const;
  mlir::Value addressChannel(mlir::Value peer, Int offset) const;
  void synchronizeWorkgroup() const;
  Int meet() const;

  LaunchBuilder &k;
  /// By distance: the first is this rank's own memory.
  llvm::SmallVector<mlir::Value, 8> peers;
  Int rank, timeoutTicks;
  /// A flag without its round.
  Int signature;
  Int round, failed;
  /// Where in LDS the first wave tells the others how a round went.
  int64_t verdict;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_COLLECTIVETOTILE_CHANNEL_H
