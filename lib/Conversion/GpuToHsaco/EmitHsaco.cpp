//===- EmitHsaco.cpp - From the LLVM dialect to a code object -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Backend.h"
#include "Conversion/GpuToHsaco/Describe.h"
#include "rocq/CodeObject/Plan.h"
#include "rocq/Conversion/HsacoPasses.h"
#include "rocq/Dialect/Plan/Transforms/Export.h"
#include "rocq/Dialect/Rocq/IR/Interrupt.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace rocq;

static void addAttributes(LLVM::LLVMFuncOp kernel, llvm::Function &function) {
  function.setDoesNotThrow();
  if (auto block = kernel->getAttrOfType<DenseI32ArrayAttr>(
          gpu::GPUDialect::KnownBlockSizeAttrHelper::getNameStr())) {
    auto *i32 = llvm::Type::getInt32Ty(function.getContext());
    auto sizes = llvm::map_to_vector(block.asArrayRef(),
                                     [&](int32_t size) -> llvm::Metadata * {
                                       return llvm::ConstantAsMetadata::get(
                                           llvm::ConstantInt::get(i32, size));
                                     });
    function.setMetadata("reqd_work_group_size",
                         llvm::MDNode::get(function.getContext(), sizes));
    int32_t threads = llvm::product_of(block.asArrayRef());
    function.addFnAttr("amdgpu-flat-work-group-size",
                       llvm::formatv("{0},{0}", threads).str());
  }
  if (auto extra = kernel->getAttrOfType<DictionaryAttr>(
          RocqDialect::llvmAttributesAttrName))
    for (NamedAttribute entry : extra)
      function.addFnAttr(entry.getName(), cast<StringAttr>(entry.getValue()));
}

namespace rocq {
#define GEN_PASS_DEF_EMITHSACOPASS
#include "rocq/Conversion/HsacoPasses.h.inc"

namespace {
struct EmitHsaco : impl::EmitHsacoPassBase<EmitHsaco> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registerGPUDialectTranslation(registry);
    registerLLVMDialectTranslation(registry);
    registerROCDLDialectTranslation(registry);
  }

  void runOnOperation() override {
    if (failed(emit(getOperation())))
      signalPassFailure();
  }

  llvm::Expected<std::string> compile(Backend &backend, const Chip &chip,
                                      StringRef plan) {
    llvm::Module &module = backend.getModule();
    if (llvm::Error error = linkDeviceLibs(module, chip, deviceLibs))
      return error;
    if (llvm::Error error = backend.optimize())
      return error;
    if (form == CodeForm::Llvm)
      return llvm::formatv("{0}", module).str();
    if (form == CodeForm::Asm)
      return backend.emitAssembly();
    if (!plan.empty())
      backend.addSection(Plan::sectionName, plan);
    return backend.emitHsaco();
  }

  LogicalResult emit(ModuleOp module) {
    auto allKernels = module.getOps<gpu::GPUModuleOp>();
    auto programs = module.getOps<plan::ProgramOp>();
    if (!llvm::hasSingleElement(allKernels) ||
        llvm::hasNItemsOrMore(programs, 2))
      return emitError(module.getLoc(), "a code object needs one 'gpu.module', "
                                        "and at most one 'rocq_plan.program'");
    gpu::GPUModuleOp kernels = *allKernels.begin();
    const Target *target = getTarget(module);
    FailureOr<std::string> plan =
        programs.empty() ? std::string() : plan::exportPlan(*programs.begin());
    if (!target || failed(plan))
      return failure();
    auto refuse = [&](llvm::Error error) {
      return emitError(kernels.getLoc(), llvm::toString(std::move(error)));
    };

    auto llvmContext = std::make_unique<llvm::LLVMContext>();
    std::unique_ptr<llvm::Module> llvmModule =
        translateModuleToLLVMIR(kernels, *llvmContext, "rocq");
    if (!llvmModule)
      return failure();
    for (auto kernel : kernels.getOps<LLVM::LLVMFuncOp>())
      if (!kernel.isExternal())
        addAttributes(kernel, *llvmModule->getFunction(kernel.getName()));
    auto isStopped = [&] { return isInterrupted(&getContext()); };
    Backend backend(std::move(llvmContext), std::move(llvmModule), target->chip,
                    isStopped);
    llvm::Expected<std::string> code = compile(backend, target->chip, *plan);
    if (!code)
      return refuse(code.takeError());
    if (isStopped())
      return failure();

    auto builder = OpBuilder::atBlockEnd(module.getBody());
    auto chip = ROCDL::ROCDLTargetAttr::get(
        &getContext(), /*optLevel=*/2, "amdgcn-amd-amdhsa", target->chip.name,
        /*features=*/"", /*abiVersion=*/"500");
    Attribute object = gpu::ObjectAttr::get(
        chip,
        form == CodeForm::Hsaco ? gpu::CompilationTarget::Binary
                                : gpu::CompilationTarget::Assembly,
        builder.getStringAttr(*code));
    auto binary =
        gpu::BinaryOp::create(builder, kernels.getLoc(), kernels.getName(),
                              /*offloadingHandler=*/nullptr, ArrayRef(object));
    if (form == CodeForm::Hsaco)
      if (llvm::Error error =
              describeBinary(binary, kernels, *target, !plan->empty()))
        return refuse(std::move(error));
    kernels.erase();
    return success();
  }
};
} // namespace
} // namespace rocq
