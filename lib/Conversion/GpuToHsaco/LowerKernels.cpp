//===- LowerKernels.cpp - From kernels to the LLVM dialect ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Conversion/HsacoPasses.h"
#include "rocq/Dialect/Rocq/IR/Interrupt.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Target/Target.h"

#include "mlir/Conversion/AMDGPUToROCDL/AMDGPUToROCDL.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToROCDL/MathToROCDL.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/AMDGPU/Utils/Chipset.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

/// LLVM has no expansion of the other math ops on AMDGPU, or a rough one.
static bool needsDeviceLibs(Operation *op) {
  using namespace math;
  if (isa<Exp2Op, ExpOp, Log10Op, Log2Op, LogOp>(op))
    return getElementTypeOrSelf(op->getResult(0)).isF64();
  return isa_and_present<MathDialect>(op->getDialect()) &&
         !isa<AbsFOp, AbsIOp, CeilOp, CopySignOp, CountLeadingZerosOp,
              CountTrailingZerosOp, CtPopOp, FloorOp, FmaOp, IsFiniteOp,
              IsInfOp, IsNaNOp, IsNormalOp, RoundEvenOp, RoundOp, RsqrtOp,
              SqrtOp, TruncOp>(op);
}

static LogicalResult callDeviceLibs(gpu::GPUModuleOp kernels,
                                    const LLVMTypeConverter &converter,
                                    amdgpu::Chipset chipset) {
  SmallVector<Operation *> ops;
  kernels.walk([&](Operation *op) {
    if (needsDeviceLibs(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  RewritePatternSet patterns(kernels.getContext());
  populateMathToROCDLConversionPatterns(converter, patterns, chipset);
  return applyFullConversion(ops, LLVMConversionTarget(*kernels.getContext()),
                             std::move(patterns));
}

static LogicalResult lower(gpu::GPUModuleOp kernels, amdgpu::Chipset chipset) {
  MLIRContext *context = kernels.getContext();
  LLVMTypeConverter converter(context);
  amdgpu::populateCommonGPUTypeAndAttributeConversions(converter);
  if (failed(callDeviceLibs(kernels, converter, chipset)))
    return failure();

  RewritePatternSet patterns(context);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  vector::populateVectorShapeCastLoweringPatterns(patterns);
  vector::populateVectorStepLoweringPatterns(patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  populateSCFToControlFlowConversionPatterns(patterns);

  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  populateAMDGPUToROCDLConversionPatterns(converter, patterns, chipset);
  populateGpuToROCDLConversionPatterns(converter, patterns,
                                       gpu::amd::Runtime::HIP, chipset);
  // These win over the library calls that come with the gpu patterns.
  populateMathToLLVMConversionPatterns(
      converter, patterns, /*approximateLog1p=*/false, /*benefit=*/2);

  LLVMConversionTarget target(*context);
  target.addLegalDialect<ROCDL::ROCDLDialect>();
  FrozenRewritePatternSet frozen(std::move(patterns));
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(*kernels.getBody())))
    if (rocq::isInterrupted(context) ||
        failed(applyFullConversion(op, target, frozen)))
      return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  kernels.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
  reconcileUnrealizedCasts(casts);
  return success();
}

namespace rocq {
#define GEN_PASS_DEF_LOWERKERNELSPASS
#include "rocq/Conversion/HsacoPasses.h.inc"

namespace {
struct LowerKernels : impl::LowerKernelsPassBase<LowerKernels> {
  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    if (!target)
      return signalPassFailure();
    amdgpu::Chipset chipset = *amdgpu::Chipset::parse(target->chip.name);
    for (auto kernels : getOperation().getOps<gpu::GPUModuleOp>())
      if (failed(lower(kernels, chipset)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace rocq
