//===- Backend.h - LLVM and lld, in this process ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_CODEGEN_BACKEND_H
#define ROCQ_LIB_CODEGEN_BACKEND_H

#include "rocq/Target/Target.h"

#include "llvm/Support/Error.h"

#include <memory>
#include <string>

namespace llvm {
class LLVMContext;
class MCSubtargetInfo;
class Module;
class Pass;
class TargetMachine;
} // namespace llvm

namespace rocq {

/// Compiles one LLVM module for a chip. Threads may each use their own.
class Backend {
public:
  /// Gives `module` the chip's triple and data layout. Once `isInterrupted`,
  /// the steps end soon, and what they give is of no use.
  Backend(std::unique_ptr<llvm::LLVMContext> context,
          std::unique_ptr<llvm::Module> module, const Chip &chip,
          llvm::function_ref<bool()> isInterrupted);
  ~Backend();

  llvm::Module &getModule() const { return *module; }

  /// Tidies the kernels up, and leaves their loops as they were written.
  llvm::Error optimize();

  /// Adds a section that the loader skips.
  void addSection(llvm::StringRef name, llvm::StringRef contents);

  llvm::Expected<std::string> emitAssembly();
  llvm::Expected<std::string> emitHsaco();

private:
  llvm::Error takeErrors();
  llvm::Expected<std::string> generateCode(bool asText);

  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;
  const Chip &chip;
  llvm::function_ref<bool()> isInterrupted;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::string errors;
};

/// Refuses intrinsics that the chip lacks, and that LLVM would let through.
llvm::Error checkIntrinsics(const llvm::Module &module,
                            const llvm::MCSubtargetInfo &chip);

/// The pass that lets a load in a loop take its constant offset.
llvm::Pass *createSinkOffsets(const Chip &chip);

/// Makes a loadable code object of a relocatable one.
llvm::Expected<std::string> linkObject(llvm::StringRef object);

/// Links in what `module` calls of the ROCm device libs, if anything. They are
/// searched for where `folder` is empty.
llvm::Error linkDeviceLibs(llvm::Module &module, const Chip &chip,
                           llvm::StringRef folder);

} // namespace rocq

#endif // ROCQ_LIB_CODEGEN_BACKEND_H
