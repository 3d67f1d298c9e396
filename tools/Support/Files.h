//===- Files.h - The files of a command-line program ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_TOOLS_SUPPORT_FILES_H
#define ROCQ_TOOLS_SUPPORT_FILES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace rocq {

/// Reads a file, or standard input for "-". Of an endless one, it reads just
/// enough for the compiler to refuse.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readSource(llvm::StringRef path);

struct Output {
  std::string path;
  std::string contents;
};

/// Fails if writing to `path` would destroy `input`, or a file of tensors.
llvm::Error checkOutput(llvm::StringRef path, llvm::StringRef input);

/// Replaces no file until all have been written in full.
llvm::Error writeAll(llvm::ArrayRef<Output> outputs);

/// The file that a path names, through any links; "-" if standard output is
/// redirected to it.
std::string resolve(llvm::StringRef path);

/// Prints `error` as `program`'s, and returns the exit status.
int fail(llvm::StringRef program, llvm::Error error);

} // namespace rocq

#endif // ROCQ_TOOLS_SUPPORT_FILES_H
