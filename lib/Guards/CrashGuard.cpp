//===- CrashGuard.cpp - Surviving a crash of LLVM or MLIR -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Guards/CrashGuard.h"

#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/raw_ostream.h"

#include <cstring>
#include <mutex>
#include <optional>

using namespace llvm;

/// The reason for which the guarded work of this thread was given up.
static thread_local std::string *fatalError = nullptr;

static void leaveGuardedWork(void *, const char *reason, bool) {
  if (!fatalError) {
    errs() << "LLVM ERROR: " << reason << "\n";
    return;
  }
  *fatalError = reason;
  CrashRecoveryContext::GetCurrent()->HandleExit(1);
}

namespace {
struct FatalErrorScope : ScopedFatalErrorHandler {
  FatalErrorScope() : ScopedFatalErrorHandler(leaveGuardedWork) {}
};

/// Leaves crash recovery on if the host had turned it on.
struct RecoveryScope {
  RecoveryScope() {
    CrashRecoveryContext().RunSafely(
        [&] { wasEnabled = CrashRecoveryContext::GetCurrent(); });
    CrashRecoveryContext::Enable();
  }
  ~RecoveryScope() {
    if (!wasEnabled)
      CrashRecoveryContext::Disable();
  }
  bool wasEnabled = false;
};
} // namespace

/// Both scopes change the whole process, so threads share one of each.
template <typename Scope>
static std::shared_ptr<void> enter() {
  static std::mutex mutex;
  static std::optional<Scope> scope;
  static int users = 0;
  std::lock_guard lock(mutex);
  if (users++ == 0)
    scope.emplace();
  return {nullptr, [](void *) {
            std::lock_guard lock(mutex);
            if (--users == 0)
              scope.reset();
          }};
}

std::shared_ptr<void> rocq::catchFatalErrors() {
  return enter<FatalErrorScope>();
}

Error rocq::runGuarded(function_ref<void()> work) {
  std::shared_ptr<void> recovery = enter<RecoveryScope>();
  const void *trace = SavePrettyStackState();
  std::string reason;
  std::string *outer = std::exchange(fatalError, &reason);
  CrashRecoveryContext context;
  bool survived = context.RunSafely(work);
  fatalError = outer;
  if (survived)
    return Error::success();
  RestorePrettyStackState(trace);
  if (!reason.empty())
    return createStringError("LLVM failed: " + StringRef(reason).trim());
  // As in a shell, the code is 128 more than the signal.
  return createStringError("the compiler crashed on this input (%s)",
                           strsignal(context.RetCode - 128));
}
