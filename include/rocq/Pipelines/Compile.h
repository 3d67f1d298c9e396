//===- Compile.h - From MLIR text to a code object --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The whole compiler as one call, for programs that do not use MLIR themselves.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PIPELINES_COMPILE_H
#define ROCQ_PIPELINES_COMPILE_H

#include "rocq/Guards/Limits.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace rocq {

/// Where a compile stops.
enum class Stage : uint8_t { Rocq, Block, Tile, Gpu, Llvm, Asm, Hsaco };

llvm::Expected<Stage> parseStage(llvm::StringRef name);

/// Adds passes to a pass manager on a module. One compile may call it, and run
/// those passes, several times: once for each tiling that it tries.
using Extension = std::function<void(mlir::OpPassManager &)>;

struct CompileOptions {
  /// A chip or a device; empty for the module's own `rocq.target`.
  std::string target;
  /// The function to compile; empty for the only public one.
  std::string entry;
  /// The folder of the ROCm device libs; empty to search for it.
  std::string deviceLibs;
  /// Whether a weight that nearly complies with 2:4 may be pruned.
  bool allowPruning = false;
  /// Limits on concurrent launches; -1 for the device's policy.
  int maxStreams = -1;
  int64_t maxWavefronts = -1;
  double occupancyCeiling = -1;
  double stagger = -1;
  Stage emit = Stage::Hsaco;
  /// Asked between kernels. Once it says so, it must keep saying so, and the
  /// compile fails.
  std::function<bool()> isInterrupted;
  /// On tensors, before they are fused.
  Extension rocqPasses;
  /// On the block level, before layouts are assigned.
  Extension blockPasses;
  /// On the tile level, before launches are scheduled.
  Extension tilePasses;
  /// Whether short independent launches become one.
  bool joinLaunches = false;
  /// "bf16" or "f16" for the f32 activations of an imported matmul, or empty.
  std::string roundActivations;
  /// Whether each row's bits are independent of the rest of its batch.
  bool batchInvariant = false;
};

struct CompileDiagnostic {
  /// "error", "warning" or "remark".
  std::string severity;
  std::string message;
  /// Empty, and zeros, where there is no location.
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
  /// As a terminal shows it, with the source line and any notes.
  std::string text;
};

struct CompileResult {
  bool succeeded = false;
  std::vector<CompileDiagnostic> diagnostics;
  /// The HSACO, or the text of an earlier stage.
  std::string output;
  /// For an HSACO, what was chosen for each kernel and what it uses.
  std::string reportText;
  std::string reportJson;
};

/// Takes MLIR text or bytecode; `name` stands for it in diagnostics. Equal
/// arguments give equal bytes, and threads may call it at the same time. A
/// crash of LLVM or MLIR is an error of the result.
CompileResult compile(llvm::StringRef source, llvm::StringRef name,
                      const CompileOptions &options);

/// Runs a pipeline of rocq's passes, such as "rocq-fuse", on a module. The
/// output is in the generic form, which a program that lacks rocq's dialects
/// can read.
CompileResult runPasses(llvm::StringRef source, llvm::StringRef name,
                        llvm::StringRef pipeline,
                        std::function<bool()> isInterrupted = {});

} // namespace rocq

#endif // ROCQ_PIPELINES_COMPILE_H
