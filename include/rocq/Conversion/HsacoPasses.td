//===- HsacoPasses.td - Passes that make machine code ------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_HSACOPASSES_TD
#define ROCQ_CONVERSION_HSACOPASSES_TD

include "mlir/Pass/PassBase.td"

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
    spills, LDS and occupancy of its machine code. Its `rocq.spilled_tilings`
    lists the `rocq.tiling` of each kernel that spills.
  }];
  let options = [
    Option<"form", "emit", "::rocq::CodeForm", "::rocq::CodeForm::Hsaco",
           "What the binary holds", [{::llvm::cl::values(
      clEnumValN(::rocq::CodeForm::Llvm, "llvm", "Optimized LLVM IR"),
      clEnumValN(::rocq::CodeForm::Asm, "asm", "Assembly"),
      clEnumValN(::rocq::CodeForm::Hsaco, "hsaco", "A linked code object"))}]>,
    Option<"deviceLibs", "device-libs", "std::string", "",
           "The folder of the ROCm device libs; by default it is searched for">,
  ];
  let dependentDialects = ["::mlir::gpu::GPUDialect",
                           "::mlir::ROCDL::ROCDLDialect"];
}

#endif // ROCQ_CONVERSION_HSACOPASSES_TD
