//===- Fixes.h - The workarounds that change code ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The table in Errata.cpp says what each is for, and when it runs.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_CODEGEN_ERRATA_FIXES_H
#define ROCQ_LIB_CODEGEN_ERRATA_FIXES_H

#include "llvm/ADT/StringRef.h"

namespace llvm {
class Function;
class MCInstrInfo;
class Pass;
} // namespace llvm

namespace rocq::errata {

/// `name` is one of the target's, such as "S_NOP".
unsigned findOpcode(const llvm::MCInstrInfo &info, llvm::StringRef name);

void widenFp8FromHighWord(llvm::Function &function);
void reserveLastRegisters(llvm::Function &function);
llvm::Pass *createHideSignBits();
llvm::Pass *createHideNarrowDividends();

llvm::Pass *createSeparateFp6Results();
llvm::Pass *createReadPackedFmaFromLowHalves();
llvm::Pass *createAddNegativeZero();
llvm::Pass *createHideShortShifts();
llvm::Pass *createAwaitWriteBacks();
llvm::Pass *createBoundCounters();
llvm::Pass *createPadLongMfmas();
llvm::Pass *createPadShortPaths();

} // namespace rocq::errata

#endif // ROCQ_LIB_CODEGEN_ERRATA_FIXES_H
