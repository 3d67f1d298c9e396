//===- KernelPasses.td - Passes that make kernels ----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_KERNELPASSES_TD
#define ROCQ_CONVERSION_KERNELPASSES_TD

include "mlir/Pass/PassBase.td"

def FusePass : Pass<"rocq-fuse", "::mlir::ModuleOp"> {
  let summary = "Fuse the ops that share a kernel";
  let description = [{
    Moves every op that computes a tensor into a `rocq.fused`. Views, constants
    and sizes stay outside. [Fusion](fusion.md) gives the rules.
    It runs `--rocq-insert-checks` first.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect",
    "::rocq::RocqDialect"];
}

def ConvertRocqToBlockPass : Pass<"convert-rocq-to-block", "::mlir::ModuleOp"> {
  let summary = "Generate the kernels of a function, and its launches";
  let description = [{
    Replaces the module's function by a `rocq_plan.program` and a `gpu.module`.
    Each `rocq.fused` becomes one or a few launches, and equal kernels are
    emitted once. Reshapes, `rocq.assemble` and `rocq.disassemble` move no data.

    `--convert-rocq-to-tile` is a pipeline: this pass, and then those that take
    its kernels from `rocq_block` to `rocq_tile`.
  }];
  let dependentDialects = [
    "::mlir::amdgpu::AMDGPUDialect", "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::ROCDL::ROCDLDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
    "::rocq::block::BlockDialect", "::rocq::plan::PlanDialect",
    "::rocq::RocqDialect",
    "::rocq::tile::TileDialect"];
}

def DistributePass : Pass<"rocq-block-distribute", "::mlir::ModuleOp"> {
  let summary = "Replace each tile by what a lane holds of it";
  let description = [{
    Lowers the ops of `rocq_block`, and upstream's ops on tiles, to
    `rocq_tile`. Every tile must have a layout, and every buffer an offset.
    Each access computes its own address, so run CSE and
    `--loop-invariant-code-motion` afterwards.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::ROCDL::ROCDLDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
    "::rocq::tile::TileDialect"];
}

def AddCodecLibraryPass : Pass<"rocq-add-codec-library", "::mlir::ModuleOp"> {
  let summary = "Add the formats' codecs, as functions for other compilers";
  let description = [{
    Adds a `gpu.module` that scales, encodes and decodes each preset whose
    blocks are parts of one row. [Triton](triton.md) lists its functions.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::vector::VectorDialect", "::rocq::plan::PlanDialect",
    "::rocq::tile::TileDialect"];
}

def ConvertTileToGpuPass : Pass<"convert-tile-to-gpu", "::mlir::ModuleOp"> {
  let summary = "Replace the tile ops by the target's instructions";
  let description = [{
    What is left of each kernel is `arith`, `math`, `vector`, `scf`, `gpu`,
    `amdgpu`, `rocdl` and `llvm`. A kernel's LDS arena becomes a global.
    It runs `--rocq-tile-count-waits` first on a kernel that still has tokens.
  }];
  let dependentDialects = [
    "::mlir::amdgpu::AMDGPUDialect", "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::ROCDL::ROCDLDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}

#endif // ROCQ_CONVERSION_KERNELPASSES_TD
