//===- Source.h - What MLIR's parser may be given ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PIPELINES_SOURCE_H
#define ROCQ_PIPELINES_SOURCE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace rocq {

/// A copy of MLIR text or bytecode that is within the limits, which the parser
/// lacks: it would run out of stack or memory.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
admitSource(llvm::StringRef source, llvm::StringRef name);

} // namespace rocq

#endif // ROCQ_PIPELINES_SOURCE_H
