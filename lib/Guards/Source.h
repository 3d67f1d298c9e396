//===- Source.h - What MLIR's parser may be given ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_GUARDS_SOURCE_H
#define ROCQ_GUARDS_SOURCE_H

#include "rocq/Guards/Limits.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace rocq {

/// Strings, and so constants in hexadecimal, cost far less than their length.
constexpr size_t maxCodeBytes = 64 << 20;

/// A copy of MLIR text or bytecode that is within the limits, which the parser
/// lacks: it would run out of stack or memory.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
admitSource(llvm::StringRef source, llvm::StringRef name,
            const mlir::DialectRegistry &registry);

/// The parts of that for text and for bytecode. An error reads on from the
/// source's name. Other faults are left to the parser.
llvm::Error measureText(llvm::StringRef text);
llvm::Error measureBytecode(llvm::MemoryBufferRef bytecode,
                            const mlir::DialectRegistry &registry);

/// Verifies what has just been parsed, first of all for what would crash
/// upstream's verifiers.
mlir::LogicalResult verifySource(mlir::Operation *source);

} // namespace rocq

#endif // ROCQ_GUARDS_SOURCE_H
