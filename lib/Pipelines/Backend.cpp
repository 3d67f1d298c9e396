//===- Backend.cpp - LLVM's code generator --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Backend.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/BuryPointer.h"
#include "llvm/Support/PrettyStackTrace.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <csetjmp>
#include <mutex>

using namespace llvm;
using rocq::Backend;

/// The generator has already unrolled, vectorized and ordered what it wants.
/// The attributor finds the hidden arguments that a kernel can do without.
static constexpr StringLiteral optimizations =
    "always-inline,globaldce,"
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm,loop-rotate,licm),early-cse,instsimplify,simplifycfg,adce),"
    "amdgpu-attributor";

static const Target &getAmdgpuTarget(const Triple &triple) {
  static const Target *target = [&] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmParser();
    LLVMInitializeAMDGPUAsmPrinter();
    std::string error;
    return TargetRegistry::lookupTarget(triple, error);
  }();
  return *target;
}

/// Without a handler, LLVM ends the process at its first error.
static void collectError(const DiagnosticInfo *info, void *errors) {
  if (info->getSeverity() != DS_Error)
    return;
  raw_string_ostream stream(*static_cast<std::string *>(errors));
  DiagnosticPrinterRawOStream printer(stream);
  info->print(printer);
  stream << '\n';
}

Backend::Backend(std::unique_ptr<LLVMContext> ownContext,
                 std::unique_ptr<Module> ownModule, const Chip &chip)
    : context(std::move(ownContext)), module(std::move(ownModule)) {
  Triple triple("amdgcn-amd-amdhsa");
  std::string features = "+wavefrontsize" + std::to_string(chip.waveSize);
  machine.reset(getAmdgpuTarget(triple).createTargetMachine(
      triple, chip.name, features, TargetOptions(), Reloc::PIC_, std::nullopt,
      CodeGenOptLevel::Default));
  module->setTargetTriple(triple);
  module->setDataLayout(machine->createDataLayout());
  // ROCm loads version 5 from 5.3 on, and version 6 only from 6.3.
  module->setModuleFlag(Module::Error, "amdhsa_code_object_version", 500);
  context->setDiagnosticHandlerCallBack(collectError, &errors);
}

Backend::~Backend() = default;

namespace {
/// Where a fatal error on this thread goes.
struct Recovery {
  std::jmp_buf place;
  std::string &errors;
};
thread_local Recovery *recovery = nullptr;
} // namespace

/// Kernels that were written by hand can ask for what a chip lacks, and LLVM
/// takes that for fatal.
static void recover(void *, const char *reason, bool) {
  if (!recovery) {
    errs() << "LLVM ERROR: " << reason << "\n";
    return;
  }
  recovery->errors += reason;
  std::longjmp(recovery->place, 1);
}

Error Backend::run(function_ref<void()> passes) {
  static std::once_flag installed;
  std::call_once(installed, install_fatal_error_handler, recover, nullptr);

  const void *trace = SavePrettyStackState();
  Recovery own{.errors = errors};
  recovery = &own;
  if (setjmp(own.place) == 0) {
    passes();
  } else {
    // These still point into the frames that were left, and cannot be freed.
    RestorePrettyStackState(trace);
    BuryPointer(std::move(machine));
    BuryPointer(std::move(module));
    BuryPointer(std::move(context));
  }
  recovery = nullptr;
  if (errors.empty())
    return Error::success();
  return createStringError("LLVM failed: " + StringRef(errors).trim());
}

static void runOptimizations(Module &module, TargetMachine &machine) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, optimizations));
  passes.run(module, modules);
}

Error Backend::optimize() {
  return run([&] { runOptimizations(*module, *machine); });
}

void Backend::addSection(StringRef name, StringRef contents) {
  // A global variable would make its section a loaded one.
  std::string assembly;
  raw_string_ostream stream(assembly);
  stream << ".pushsection " << name << ", \"\", @progbits\n.ascii \"";
  stream.write_escaped(contents) << "\"\n.popsection";
  module->appendModuleInlineAsm(assembly);
}

Expected<std::string> Backend::generateCode(bool asText) {
  if (Error error = checkIntrinsics(*module, *machine->getMCSubtargetInfo()))
    return error;
  SmallString<0> code;
  raw_svector_ostream stream(code);
  machine->Options.MCOptions.AsmVerbose = asText;
  if (Error error = run([&] {
        legacy::PassManager passes;
        machine->addPassesToEmitFile(passes, stream, nullptr,
                                     asText ? CodeGenFileType::AssemblyFile
                                            : CodeGenFileType::ObjectFile);
        passes.run(*module);
      }))
    return error;
  return std::string(code);
}

Expected<std::string> Backend::emitAssembly() {
  return generateCode(/*asText=*/true);
}

Expected<std::string> Backend::emitHsaco() {
  Expected<std::string> object = generateCode(/*asText=*/false);
  return object ? linkObject(*object) : object.takeError();
}
