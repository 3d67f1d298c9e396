//===- Slice.h - The instructions that steer a kernel -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_TIMING_SLICE_H
#define ROCQ_LIB_EMULATOR_TIMING_SLICE_H

#include "Emulator/Timing/Operation.h"

#include "llvm/ADT/BitVector.h"

namespace rocq::emulator {

/// The instructions whose results can decide a branch, EXEC or an address. The
/// others take the same time whatever their data, so a recording passes over
/// them: in a GEMM, that is every load and every matrix instruction.
///
/// Values are followed through registers, LDS and scratch memory. Whether one
/// passes through global memory shows only in a run, so the caller names the
/// `stores` whose data is wanted.
llvm::BitVector sliceSteering(const Program &program,
                              llvm::ArrayRef<Operation> operations,
                              const llvm::BitVector &stores);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_TIMING_SLICE_H
