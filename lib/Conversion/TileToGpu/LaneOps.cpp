//===- LaneOps.cpp - LDS, barriers and shuffles ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Utils/Int.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

constexpr unsigned ldsAddressSpace = 3;

static std::string getArenaName(gpu::GPUFuncOp kernel) {
  return (kernel.getName() + ".lds").str();
}

LogicalResult tile::createArena(gpu::GPUFuncOp kernel, const Chip &chip) {
  auto bytes = dyn_cast_or_null<IntegerAttr>(
      kernel->removeDiscardableAttr(ldsBytesAttrName));
  if (!bytes)
    return success();
  const APInt &size = bytes.getValue();
  if (size.isZero() || size.ugt(chip.ldsBytesPerWorkgroup))
    return kernel.emitOpError("needs from 1 to ")
           << chip.ldsBytesPerWorkgroup << " bytes of LDS on " << chip.name
           << ", not " << llvm::toString(size, 10, /*Signed=*/true);
  OpBuilder builder(kernel);
  auto type =
      LLVM::LLVMArrayType::get(builder.getI8Type(), size.getZExtValue());
  LLVM::GlobalOp::create(builder, kernel.getLoc(), type, /*isConstant=*/false,
                         LLVM::Linkage::Internal, getArenaName(kernel),
                         Attribute(), /*alignment=*/16, ldsAddressSpace);
  return success();
}

Value tile::getLdsPointer(OpBuilder &builder, Operation *op, Value offset) {
  ImplicitLocOpBuilder b(op->getLoc(), builder);
  Value arena = LLVM::AddressOfOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), ldsAddressSpace),
      getArenaName(op->getParentOfType<gpu::GPUFuncOp>()));
  return LLVM::GEPOp::create(
      b, arena.getType(), b.getI8Type(), arena, ValueRange(offset),
      LLVM::GEPNoWrapFlags::inbounds | LLVM::GEPNoWrapFlags::nuw);
}

static unsigned getLdsAlignment(Type type) {
  return llvm::bit_ceil<unsigned>(getAccessBytes(type));
}

static LogicalResult lowerLdsRead(LdsReadOp op, PatternRewriter &rewriter,
                                  const Chip &) {
  Value pointer = getLdsPointer(rewriter, op, op.getOffset());
  rewriter
      .replaceOpWithNewOp<LLVM::LoadOp>(op, op.getType(), pointer,
                                        getLdsAlignment(op.getType()))
      .setNoAliasScopes(getLdsCopyScope(rewriter.getContext()));
  return success();
}

static LogicalResult lowerLdsWrite(LdsWriteOp op, PatternRewriter &rewriter,
                                   const Chip &) {
  Value pointer = getLdsPointer(rewriter, op, op.getOffset());
  rewriter
      .replaceOpWithNewOp<LLVM::StoreOp>(
          op, op.getValue(), pointer, getLdsAlignment(op.getValue().getType()))
      .setNoAliasScopes(getLdsCopyScope(rewriter.getContext()));
  return success();
}

/// A workgroup fence, as in `amdgpu.lds_barrier`, would also wait for copies to
/// LDS. A wavefront fence costs nothing, and still keeps the compiler from
/// moving accesses across.
static LogicalResult lowerBarrier(BarrierOp op, PatternRewriter &rewriter,
                                  const Chip &chip) {
  if (op.getSkip() && !chip.has(Feature::Mfma))
    return op.emitOpError("cannot be skipped on ") << chip.name;
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::release, "wavefront");
  waitForCounters(b, {.lds = 0});
  if (op.getSkip())
    LLVM::InlineAsmOp::create(
        b, TypeRange(), op.getSkip(),
        "s_cmp_lg_u32 $0, 0\ns_cbranch_scc1 1\ns_barrier", "s,~{scc}",
        /*has_side_effects=*/true, /*is_align_stack=*/false,
        LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  else
    ROCDL::SBarrierOp::create(b);
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acquire, "wavefront");
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult lowerShuffle(ShuffleXorOp op, PatternRewriter &rewriter,
                                  const Chip &chip) {
  int distance = op.getDistance();
  if (distance >= chip.waveSize)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type i32 = b.getI32Type();
  Value bits = b.createOrFold<arith::BitcastOp>(i32, op.getValue());
  auto dpp = [&](amdgpu::DPPPerm kind, Attribute argument) -> Value {
    return amdgpu::DPPOp::create(b, LLVM::PoisonOp::create(b, i32), bits, kind,
                                 argument, /*row_mask=*/0xF, /*bank_mask=*/0xF,
                                 /*bound_ctrl=*/true);
  };
  Value moved;
  if (distance <= 2) {
    moved = dpp(amdgpu::DPPPerm::quad_perm,
                b.getI32ArrayAttr(
                    {distance, 1 ^ distance, 2 ^ distance, 3 ^ distance}));
  } else if (distance == 8) {
    moved = dpp(amdgpu::DPPPerm::row_ror, b.getI32IntegerAttr(8));
  } else if (distance == 16 && chip.has(Feature::RepeatedWmma)) {
    Value no = Int::getBool(false).get(b);
    moved =
        callIntrinsic(b, op.getLoc(), "permlanex16", i32,
                      {LLVM::PoisonOp::create(b, i32), bits,
                       Int(0x76543210).get(b), Int(0xFEDCBA98).get(b), no, no});
  } else if (distance < 32) {
    moved = amdgpu::SwizzleBitModeOp::create(b, bits, /*and_mask=*/0x1F,
                                             /*or_mask=*/0, distance);
  } else {
    Value all = Int(-1).get(b), zero = Int(0).get(b);
    Value low = callIntrinsic(b, op.getLoc(), "mbcnt.lo", i32, {all, zero});
    Int lane(b, callIntrinsic(b, op.getLoc(), "mbcnt.hi", i32, {all, low}));
    moved = ROCDL::DsBpermuteOp::create(b, i32, ((lane ^ distance) * 4).get(b),
                                        bits);
  }
  rewriter.replaceOp(op, b.createOrFold<arith::BitcastOp>(op.getType(), moved));
  return success();
}

void tile::populateLanePatterns(RewritePatternSet &patterns,
                                const Target &target) {
  addLowering(patterns, target, lowerLdsRead);
  addLowering(patterns, target, lowerLdsWrite);
  addLowering(patterns, target, lowerBarrier);
  addLowering(patterns, target, lowerShuffle);
}
