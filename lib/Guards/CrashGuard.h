//===- CrashGuard.h - Surviving a crash of LLVM or MLIR ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_GUARDS_CRASHGUARD_H
#define ROCQ_GUARDS_CRASHGUARD_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace rocq {

/// Runs `work`, and gives an error if it crashes. Whatever it had allocated is
/// then lost, so it must own all that it changes. The process's handlers of
/// signals are put back when the last thread returns from here.
llvm::Error runGuarded(llvm::function_ref<void()> work);

/// While any result of this lives, a fatal error of LLVM in guarded work
/// becomes that work's error. It is for a program that has no handler of its
/// own: LLVM has room for one, and cannot tell what was there before.
std::shared_ptr<void> catchFatalErrors();

} // namespace rocq

#endif // ROCQ_GUARDS_CRASHGUARD_H
