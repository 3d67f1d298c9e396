//===- Backend.cpp - LLVM's code generator --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Backend.h"

#include "Codegen/Errata/Errata.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/PassInfo.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using rocq::Backend;

/// rocq's passes have already unrolled, vectorized and ordered what they want.
/// The attributor finds the hidden arguments that a kernel can do without.
static constexpr StringLiteral optimizations =
    "always-inline,globaldce,"
    "function(lower-expect,early-cse,instcombine<no-verify-fixpoint>,"
    "simplifycfg,"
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
                 std::unique_ptr<Module> ownModule, const Chip &chip,
                 function_ref<bool()> isInterrupted)
    : context(std::move(ownContext)), module(std::move(ownModule)), chip(chip),
      isInterrupted(isInterrupted) {
  Triple triple("amdgcn-amd-amdhsa");
  std::string features = "+wavefrontsize" + std::to_string(chip.waveSize) +
                         errata::getFeatures(chip.name);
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

Error Backend::takeErrors() {
  if (errors.empty())
    return Error::success();
  return createStringError("LLVM failed: " +
                           StringRef(std::exchange(errors, {})).trim());
}

Error Backend::optimize() {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback(
      [&](StringRef, const Any &) { return !isInterrupted(); });
  PassBuilder builder(machine.get(), {}, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, optimizations));
  passes.run(*module, modules);
  errata::fixModule(*module, machine->getTargetCPU());
  return takeErrors();
}

void Backend::addSection(StringRef name, StringRef contents) {
  // A global variable would make its section a loaded one.
  std::string assembly;
  raw_string_ostream stream(assembly);
  stream << ".pushsection " << name << ", \"\", @progbits\n.ascii \"";
  stream.write_escaped(contents) << "\"\n.popsection";
  module->appendModuleInlineAsm(assembly);
}

namespace {
/// A pipeline cannot be left halfway, but empty kernels take no time.
struct EmptyWhenInterrupted : FunctionPass {
  static inline char id = 0;
  explicit EmptyWhenInterrupted(function_ref<bool()> isInterrupted)
      : FunctionPass(id), isInterrupted(isInterrupted) {}

  bool runOnFunction(Function &function) override {
    if (!isInterrupted())
      return false;
    function.dropAllReferences();
    LLVMContext &context = function.getContext();
    new UnreachableInst(context, BasicBlock::Create(context, "", &function));
    return true;
  }

  function_ref<bool()> isInterrupted;
};

/// Takes the target's passes, and puts rocq's between them.
struct CodeGenPasses : legacy::PassManager {
  CodeGenPasses(const rocq::Chip &chip, function_ref<bool()> isInterrupted)
      : chip(chip), isInterrupted(isInterrupted) {}

  void add(Pass *pass) override {
    const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
    StringRef name = info ? info->getPassArgument() : "";
    // It takes time with the square of a block's length, and finds nothing in
    // code that is emitted where it is needed.
    bool isUseless = name == "sink";
    if (isUseless || rocq::errata::dropsPass(name, chip.name)) {
      delete pass;
      return;
    }
    SmallVector<Pass *> passes;
    // The first pass of each long run over one kernel.
    if (is_contained({"amdgpu-atomic-optimizer", "lowerswitch", "amdgpu-isel"},
                     name))
      passes.push_back(new EmptyWhenInterrupted(isInterrupted));
    if (name == "amdgpu-isel")
      passes.push_back(createSinkOffsets(chip));
    rocq::errata::createPassesBefore(name, chip.name, passes);
    passes.push_back(pass);
    for (Pass *each : passes)
      PassManager::add(each);
  }

  const rocq::Chip &chip;
  function_ref<bool()> isInterrupted;
};
} // namespace

Expected<std::string> Backend::generateCode(bool asText) {
  if (Error error = checkIntrinsics(*module, *machine->getMCSubtargetInfo()))
    return error;
  SmallString<0> code;
  raw_svector_ostream stream(code);
  machine->Options.MCOptions.AsmVerbose = asText;
  CodeGenPasses passes(chip, isInterrupted);
  machine->addPassesToEmitFile(passes, stream, nullptr,
                               asText ? CodeGenFileType::AssemblyFile
                                      : CodeGenFileType::ObjectFile);
  passes.run(*module);
  if (Error error = takeErrors())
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
