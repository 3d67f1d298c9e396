//===- Passes.td - The last steps, and the whole compile ---*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PIPELINES_PASSES_TD
#define ROCQ_PIPELINES_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar deviceLibsOption = Option<"deviceLibs", "device-libs", "std::string", "",
  "The folder of the ROCm device libs; by default it is searched for">;

def ToHsacoPass : Pass<"rocq-to-hsaco", "::mlir::ModuleOp"> {
  let summary = "Compile a function to a code object";
  let description = [{
    Runs every stage, as `rocq-compile` does, and leaves a `gpu.binary` beside
    the `rocq_plan.program` that is stored in it. A module that holds a
    `gpu.module` already starts at the tile stage, with its schedule as written.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "A chip or a device">,
    Option<"entry", "entry", "std::string", "", "The function to compile">,
    Option<"emit", "emit", "std::string", "\"hsaco\"",
           "The last stage: rocq, tile, gpu, llvm, asm or hsaco">,
    deviceLibsOption,
    Option<"allowPruning", "allow-pruning", "bool", "false",
           "Prune weights that nearly comply with 2:4">,
    Option<"maxStreams", "max-streams", "int", "-1", "The most streams to use">,
    Option<"maxWavefronts", "max-wavefronts", "int64_t", "-1",
           "The most wavefronts in flight; 0 for no limit">,
    Option<"occupancyCeiling", "occupancy-ceiling", "double", "-1",
           "The share of the device, up to 1, that launches may fill together">,
    Option<"stagger", "stagger", "double", "-1",
           "The least microseconds between the starts of concurrent launches">,
  ];
}

def LowerKernelsPass : Pass<"rocq-lower-kernels", "::mlir::ModuleOp"> {
  let summary = "Convert kernels to the LLVM and ROCDL dialects";
  let description = [{
    Applies upstream's conversions to each `gpu.module`. Math that LLVM expands
    accurately by itself, such as `exp`, `log` and `rsqrt`, becomes intrinsics.
    The rest, such as `erf` and `tanh`, becomes calls of the ROCm device libs.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::ROCDL::ROCDLDialect",
    "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect"];
}

def EmitHsacoPass : Pass<"rocq-emit-hsaco", "::mlir::ModuleOp"> {
  let summary = "Run LLVM and lld on the kernels";
  let description = [{
    Replaces the module's one `gpu.module` with a `gpu.binary`. The plan of the
    `rocq_plan.program`, if there is one, goes into the section `.rocq.plan`.
    The binary's `rocq.report` holds each kernel's own, with the registers,
    spills, LDS and occupancy of its machine code.
  }];
  let options = [
    Option<"stage", "emit", "::rocq::Stage", "::rocq::Stage::Hsaco",
           "What the binary holds", [{::llvm::cl::values(
      clEnumValN(::rocq::Stage::Llvm, "llvm", "Optimized LLVM IR"),
      clEnumValN(::rocq::Stage::Asm, "asm", "Assembly"),
      clEnumValN(::rocq::Stage::Hsaco, "hsaco", "A linked code object"))}]>,
    deviceLibsOption,
  ];
  let dependentDialects = ["::mlir::gpu::GPUDialect",
                           "::mlir::ROCDL::ROCDLDialect"];
}

#endif // ROCQ_PIPELINES_PASSES_TD
