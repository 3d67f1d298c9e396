//===- Errata.h - Faults of LLVM and of the chips ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Errata.cpp has the table of all workarounds. They act on whole kernels, so
// no lowering needs to know of them, and kernels written by hand get them too.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_CODEGEN_ERRATA_ERRATA_H
#define ROCQ_LIB_CODEGEN_ERRATA_ERRATA_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace llvm {
class Module;
class Pass;
template <typename T>
class SmallVectorImpl;
} // namespace llvm

namespace rocq::errata {

/// The subtarget features to turn off, each as ",-name".
std::string getFeatures(llvm::StringRef chip);

/// Applies the workarounds that LLVM IR can express, and that therefore travel
/// with it to another compiler.
void fixModule(llvm::Module &module, llvm::StringRef chip);

/// Creates those that must run just before the code generator's pass `next`,
/// which is named as on llc's command line.
void createPassesBefore(llvm::StringRef next, llvm::StringRef chip,
                        llvm::SmallVectorImpl<llvm::Pass *> &passes);

/// Whether the pass of LLVM's that has this argument must not run.
bool dropsPass(llvm::StringRef name, llvm::StringRef chip);

} // namespace rocq::errata

#endif // ROCQ_LIB_CODEGEN_ERRATA_ERRATA_H
