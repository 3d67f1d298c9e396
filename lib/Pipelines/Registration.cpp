//===- Registration.cpp - The lists of dialects and passes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Conversion/HsacoPasses.h"
#include "rocq/Conversion/KernelPasses.h"
#include "rocq/Conversion/LinalgPasses.h"
#include "rocq/Dialect/Block/IR/BlockOps.h"
#include "rocq/Dialect/Block/Transforms/Passes.h"
#include "rocq/Dialect/Plan/IR/PlanOps.h"
#include "rocq/Dialect/Plan/Transforms/Passes.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Dialect/Rocq/Transforms/Interfaces.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"
#include "rocq/Dialect/Tile/Transforms/Passes.h"
#include "rocq/Pipelines/Pipelines.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

void rocq::registerDialects(DialectRegistry &registry) {
  registry.insert<RocqDialect>();
  registry.insert<block::BlockDialect>();
  registry.insert<plan::PlanDialect>();
  registry.insert<tile::TileDialect>();
  registerShapeInterfaces(registry);
  registerTilingInterfaces(registry);

  registry
      .insert<affine::AffineDialect, amdgpu::AMDGPUDialect, arith::ArithDialect,
              cf::ControlFlowDialect, func::FuncDialect, gpu::GPUDialect,
              linalg::LinalgDialect, LLVM::LLVMDialect, math::MathDialect,
              quant::QuantDialect, ROCDL::ROCDLDialect, scf::SCFDialect,
              tensor::TensorDialect, vector::VectorDialect>();
}

void rocq::registerPasses() {
  registerRocqPasses();
  registerTilingPasses();
  registerKernelPasses();
  block::registerBlockPasses();
  tile::registerTilePasses();
  registerRocqLinalgPasses();
  plan::registerPlanPasses();
  registerHsacoPasses();
  registerPipelinePasses();
  PassPipelineRegistration<>("convert-rocq-to-tile",
                             "Generate kernels, and lower them to lanes",
                             [](OpPassManager &pm) {
                               buildRocqToBlock(pm);
                               buildBlockToTile(pm);
                             });
}
