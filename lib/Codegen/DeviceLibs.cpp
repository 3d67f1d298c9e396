//===- DeviceLibs.cpp - Find and link the ROCm device libs ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Backend.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/TargetParser/TargetParser.h"

using namespace llvm;

static SmallVector<std::string> getDefaultFolders() {
  SmallVector<std::string> folders = {
      sys::Process::GetEnv("ROCM_PATH").value_or(""), "/opt/rocm",
      sys::Process::GetEnv("CONDA_PREFIX").value_or(""), ROCQ_DEVICE_LIBS};
  llvm::erase(folders, "");
  return folders;
}

/// A folder is that of the bitcode, a ROCm install or a conda prefix.
static Expected<std::string> findMathLibrary(StringRef chosen, StringRef use) {
  SmallVector<std::string> folders =
      chosen.empty() ? getDefaultFolders() : SmallVector{chosen.str()};
  for (StringRef folder : folders) {
    for (StringRef inner : {"", "amdgcn/bitcode", "lib/amdgcn/bitcode"}) {
      SmallString<128> path = folder;
      sys::path::append(path, inner, "ocml.bc");
      if (sys::fs::exists(path))
        return std::string(path);
    }
  }
  return createStringError(
      "'" + use + "' needs the ROCm device libs, but there is no ocml.bc in " +
      join(folders, ", ") +
      "; install ROCm or conda-forge's rocm-device-libs, and name its folder "
      "with --device-libs or ROCM_PATH");
}

/// The library reads its mode from constants: IEEE results, subnormals kept.
static void defineControls(Module &module, const rocq::Chip &chip) {
  AMDGPU::IsaVersion isa = AMDGPU::getIsaVersion(chip.name);
  const std::pair<StringRef, unsigned> controls[] = {
      {"__oclc_ISA_version", isa.Major * 1000 + isa.Minor * 100 + isa.Stepping},
      {"__oclc_correctly_rounded_sqrt32", 1},
      {"__oclc_daz_opt", 0},
      {"__oclc_finite_only_opt", 0},
      {"__oclc_unsafe_math_opt", 0},
      {"__oclc_wavefrontsize64", chip.waveSize == 64}};
  for (auto [name, value] : controls) {
    if (GlobalVariable *control = module.getNamedGlobal(name)) {
      control->setInitializer(ConstantInt::get(control->getValueType(), value));
      control->setLinkage(GlobalValue::PrivateLinkage);
    }
  }
}

Error rocq::linkDeviceLibs(Module &module, const Chip &chip, StringRef folder) {
  auto use = find_if(module, [](const Function &function) {
    return function.isDeclaration() &&
           function.getName().starts_with("__ocml_");
  });
  if (use == module.end())
    return Error::success();
  Expected<std::string> path = findMathLibrary(folder, use->getName());
  if (!path)
    return path.takeError();

  SMDiagnostic problem;
  std::unique_ptr<Module> library =
      getLazyIRFileModule(*path, problem, module.getContext());
  if (!library)
    return createStringError("cannot read " + *path + ": " +
                             problem.getMessage());
  if (!library->getTargetTriple().isAMDGCN())
    return createStringError(*path + " is not a library for AMD GPUs");
  library->setDataLayout(module.getDataLayout());

  auto inlineAll = [](Module &linked, const StringSet<> &names) {
    for (GlobalValue &value : linked.global_values())
      if (names.contains(value.getName()) && !value.isDeclaration())
        value.setLinkage(GlobalValue::InternalLinkage);
    for (Function &function : linked) {
      if (!function.hasLocalLinkage())
        continue;
      function.removeFnAttr(Attribute::NoInline);
      function.addFnAttr(Attribute::AlwaysInline);
    }
  };
  if (Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded,
                          inlineAll))
    return createStringError("cannot link " + *path);
  defineControls(module, chip);
  return Error::success();
}
