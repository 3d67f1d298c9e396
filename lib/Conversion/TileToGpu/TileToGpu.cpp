//===- TileToGpu.cpp - From rocq_tile to instructions ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Conversion/KernelPasses.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace rocq {
#define GEN_PASS_DEF_CONVERTTILETOGPUPASS
#include "rocq/Conversion/KernelPasses.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

constexpr unsigned ldsAddressSpace = 3;

Value tile::callIntrinsic(OpBuilder &builder, Location location,
                          const Twine &name, Type result, ValueRange operands) {
  StringAttr callee = builder.getStringAttr("llvm.amdgcn." + name);
  if (!result) {
    LLVM::CallIntrinsicOp::create(builder, location, callee, operands);
    return {};
  }
  return LLVM::CallIntrinsicOp::create(builder, location, result, callee,
                                       operands)
      .getResult(0);
}

//===----------------------------------------------------------------------===//
// Device memory
//===----------------------------------------------------------------------===//

static Value addBytes(ImplicitLocOpBuilder &b, Value pointer, Value bytes,
                      LLVM::GEPNoWrapFlags flags) {
  return LLVM::GEPOp::create(b, pointer.getType(), b.getI8Type(), pointer,
                             ValueRange(bytes), flags);
}

static LogicalResult lowerWindow(WindowOp op, PatternRewriter &rewriter,
                                 const Chip &chip) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  // The scalar unit has no ordered comparison of 64 bits, and LLVM would make
  // one of a shift.
  Int size(b, reinterpret(b, op.getSize(), b.getI32Type()));
  Int low = size[0], high = size[1];
  Int clamped = select(high == 0, min(low, maxWindowBytes),
                       select((high >> 31) == 0, Int(maxWindowBytes), 0));
  // A part that the vector unit computed would put each access in a loop.
  auto toScalar = [&](Value value) -> Value {
    return ROCDL::ReadfirstlaneOp::create(b, value.getType(), value);
  };
  Value base = addBytes(b, op.getBase(), toScalar(op.getOffset()),
                        LLVM::GEPNoWrapFlags::none);
  Value stride = Int::getConstant(0, 16).get(b);
  Value records = wide(Int(b, toScalar(clamped.get(b)))).get(b);
  rewriter.replaceOpWithNewOp<ROCDL::MakeBufferRsrcOp>(
      op, op.getType(), base, stride, records, Int(chip.bufferFlags).get(b));
  return success();
}

/// The type in which the buffer intrinsics move a value.
static Type getCarrier(Builder &builder, Type type) {
  int bytes = getAccessBytes(type);
  if (bytes <= 4)
    return builder.getIntegerType(8 * bytes);
  return VectorType::get(bytes / 4, builder.getI32Type());
}

static Value bitcast(ImplicitLocOpBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  Value vector = reinterpret(b, value, getElementTypeOrSelf(type));
  return isa<VectorType>(type) ? vector
                               : b.createOrFold<vector::ExtractOp>(vector, 0);
}

template <typename Op>
static SmallVector<Value> getBufferOperands(ImplicitLocOpBuilder &b, Op op,
                                            const Chip &chip) {
  // CDNA has a bit for this, and RDNA a field of temporal hints.
  int nontemporal = chip.has(Feature::Mfma) ? 2 : 1;
  return {op.getWindow(), op.getOffset(),
          op.getUniformOffset() ? Value(op.getUniformOffset()) : Int(0).get(b),
          Int(op.getNontemporal() ? nontemporal : 0).get(b)};
}

static LogicalResult lowerLoad(LoadOp op, PatternRewriter &rewriter,
                               const Chip &chip) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type carrier = getCarrier(b, op.getType());
  Value loaded = ROCDL::RawPtrBufferLoadOp::create(
      b, TypeRange(carrier), getBufferOperands(b, op, chip));
  rewriter.replaceOp(op, bitcast(b, loaded, op.getType()));
  return success();
}

static LogicalResult lowerStore(StoreOp op, PatternRewriter &rewriter,
                                const Chip &chip) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value value = op.getValue();
  SmallVector<Value> operands{
      bitcast(b, value, getCarrier(b, value.getType()))};
  operands.append(getBufferOperands(b, op, chip));
  rewriter.replaceOpWithNewOp<ROCDL::RawPtrBufferStoreOp>(op, TypeRange(),
                                                          operands);
  return success();
}

//===----------------------------------------------------------------------===//
// Between lanes
//===----------------------------------------------------------------------===//

static std::string getArenaName(gpu::GPUFuncOp kernel) {
  return (kernel.getName() + ".lds").str();
}

Value tile::getLdsPointer(OpBuilder &builder, Operation *op, Value offset) {
  ImplicitLocOpBuilder b(op->getLoc(), builder);
  Value arena = LLVM::AddressOfOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), ldsAddressSpace),
      getArenaName(op->getParentOfType<gpu::GPUFuncOp>()));
  return addBytes(b, arena, offset,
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

/// A workgroup fence would also wait for loads. A wavefront fence costs
/// nothing, and still keeps the compiler from moving accesses across.
static LogicalResult lowerBarrier(BarrierOp op, PatternRewriter &rewriter,
                                  const Chip &chip) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::release, "wavefront");
  if (chip.has(Feature::Mfma)) {
    constexpr uint32_t onlyLgkmcntZero = 0xC07F;
    ROCDL::SWaitcntOp::create(b, onlyLgkmcntZero);
  } else {
    ROCDL::WaitDscntOp::create(b, 0);
  }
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
  auto dpp = [&](unsigned control) -> Value {
    return ROCDL::DPPUpdateOp::create(b, i32, LLVM::PoisonOp::create(b, i32),
                                      bits, control, /*rowMask=*/0xF,
                                      /*bankMask=*/0xF, /*boundCtrl=*/true);
  };
  constexpr unsigned swapNeighbours = 0xB1, swapPairs = 0x4E, rotateBy8 = 0x128;
  Value moved;
  if (distance <= 2) {
    moved = dpp(distance == 1 ? swapNeighbours : swapPairs);
  } else if (distance == 8) {
    moved = dpp(rotateBy8);
  } else if (distance < 32) {
    Value keepAllThenXor = Int(0x1F | distance << 10).get(b);
    moved = ROCDL::DsSwizzleOp::create(b, i32, bits, keepAllThenXor);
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

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

static LogicalResult createArena(gpu::GPUFuncOp kernel, const Chip &chip) {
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

namespace {

struct ConvertTileToGpuPass
    : rocq::impl::ConvertTileToGpuPassBase<ConvertTileToGpuPass> {
  void runOnOperation() override;
};

} // namespace

void ConvertTileToGpuPass::runOnOperation() {
  const Target *target = getTarget(getOperation());
  if (!target)
    return signalPassFailure();

  RewritePatternSet patterns(&getContext());
  addLowering(patterns, *target, lowerWindow);
  addLowering(patterns, *target, lowerLoad);
  addLowering(patterns, *target, lowerStore);
  addLowering(patterns, *target, lowerLdsRead);
  addLowering(patterns, *target, lowerLdsWrite);
  addLowering(patterns, *target, lowerBarrier);
  addLowering(patterns, *target, lowerShuffle);
  populateCodePatterns(patterns, *target);
  populateMatrixPatterns(patterns, *target);
  FrozenRewritePatternSet frozen(std::move(patterns));

  // Only the tile ops and what they become are visited, in program order.
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
      .enableFolding(false)
      .enableConstantCSE(false);
  auto isTileOp = [](Operation *op) {
    return isa_and_nonnull<TileDialect>(op->getDialect());
  };
  SmallVector<gpu::GPUFuncOp> kernels;
  getOperation().walk([&](gpu::GPUFuncOp op) { kernels.push_back(op); });
  for (gpu::GPUFuncOp kernel : kernels) {
    if (failed(createArena(kernel, target->chip)))
      return signalPassFailure();
    SmallVector<Operation *> ops;
    kernel.walk([&](Operation *op) {
      if (isTileOp(op))
        ops.push_back(op);
    });
    std::reverse(ops.begin(), ops.end());
    (void)applyOpPatternsGreedily(ops, frozen, config);
  }

  WalkResult left = getOperation().walk([&](Operation *op) -> WalkResult {
    if (!isTileOp(op))
      return WalkResult::advance();
    return op->emitOpError("cannot be lowered here for ") << target->chip.name;
  });
  if (left.wasInterrupted())
    signalPassFailure();
}
