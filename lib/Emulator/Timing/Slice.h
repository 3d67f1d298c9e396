//===- Slice.h - The instructions that steer a kernel -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Most instructions take the same time whatever their data, so a recording runs
// only those whose results decide a branch, EXEC or an address. In a GEMM, that
// leaves out every load and every matrix instruction.
//
// Which they are is guessed from the code, and checked as the waves run. If the
// guess proves too small, the recording starts again with more.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_TIMING_SLICE_H
#define ROCQ_LIB_EMULATOR_TIMING_SLICE_H

#include "Emulator/Timing/Operation.h"

#include "llvm/ADT/BitVector.h"

namespace rocq::emulator {

/// Guesses the instructions to run, which include `known`. Unless
/// `throughData`, it hopes that no further vector load, LDS instruction or
/// matrix instruction is among them.
llvm::BitVector guessSteering(const Program &program,
                              llvm::ArrayRef<Operation> operations,
                              const llvm::BitVector &known, bool throughData);

/// The lanes of a wave's registers that are wrong, as an instruction that they
/// depend on was passed over.
class StaleValues {
public:
  /// Follows an instruction that is about to run or to be passed over. Adds to
  /// `missed` any earlier one whose result it cannot do without.
  void follow(const Instruction &instruction, const Operation &operation,
              bool runs, const Wave &wave,
              llvm::SmallVectorImpl<uint32_t> &missed);

private:
  std::array<uint64_t, reg::end> lanes = {};
  /// An instruction that is to blame for each.
  std::array<uint32_t, reg::end> causes;
};

/// The same for a workgroup's LDS. A GEMM that splits K passes one counter
/// through LDS, and the tiles that it also keeps there need not be computed.
class StaleLds {
public:
  /// As `StaleValues::follow`, for an instruction that has `ldsOffsets`.
  void follow(const Instruction &instruction, const Operation &operation,
              bool runs, const Wave &wave,
              llvm::SmallVectorImpl<uint32_t> &missed);

private:
  static constexpr uint32_t fresh = UINT32_MAX;
  /// For each dword, the last write to it that was passed over, or `fresh`.
  std::vector<uint32_t> causes;
};

/// All that is stale in one workgroup.
struct StaleState {
  std::vector<StaleValues> waves;
  StaleLds lds;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_TIMING_SLICE_H
