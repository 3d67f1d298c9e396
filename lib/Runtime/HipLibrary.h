//===- HipLibrary.h - Finds and calls libamdhip64 ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_HIPLIBRARY_H
#define ROCQ_RUNTIME_HIPLIBRARY_H

#include "Runtime/HipApi.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace rocq::hip {

template <typename Signature>
struct Function {
  const char *name;
  Signature *address = nullptr;
  /// A status that is no failure to the caller.
  Status harmless = success;
};

/// No place that was searched has the library, not even a broken one.
struct NotInstalled : llvm::ErrorInfo<NotInstalled, llvm::StringError> {
  using ErrorInfo::ErrorInfo;
  static inline char ID; // NOLINT(readability-identifier-naming)
};

/// The library is never unloaded: HIP's threads outlive its last user.
struct Library {
#define DECLARE(result, name, parameters)                                      \
  Function<result parameters> name{#name};
  ROCQ_HIP_FUNCTIONS(DECLARE) // NOLINT(readability-identifier-naming)
#undef DECLARE

  /// Takes what ROCQ_HIP_LIBRARY names, or else the first of: a copy that is
  /// loaded already, `preferred`, the linker's path, and ROCm's folder.
  static llvm::Expected<Library> load(llvm::ArrayRef<std::string> preferred);

  llvm::Expected<int> countDevices() const;

  template <typename... Parameters, typename... Arguments>
  llvm::Error call(Function<Status(Parameters...)> function,
                   Arguments... arguments) const {
    Status status = function.address(arguments...);
    // HIP would hand the status to the next library that asks, as PyTorch does.
    if (status != success)
      hipGetLastError.address();
    if (status == success || status == function.harmless)
      return llvm::Error::success();
    return llvm::createStringError("%s failed: %s (%s)", function.name,
                                   hipGetErrorString.address(status),
                                   hipGetErrorName.address(status));
  }
};

} // namespace rocq::hip

#endif // ROCQ_RUNTIME_HIPLIBRARY_H
