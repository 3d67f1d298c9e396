//===- BufferOps.cpp - Accesses to device memory --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Utils/Int.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

static LogicalResult lowerDescriptor(DescriptorOp op, PatternRewriter &rewriter,
                                     const Chip &chip) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  // The scalar unit has no ordered comparison of 64 bits, and LLVM would make
  // one of a shift.
  Int size(b, reinterpret(b, op.getSize(), b.getI32Type()));
  Int low = size[0], high = size[1];
  Int clamped = select(high == 0, min(low, maxDescriptorBytes),
                       select((high >> 31) == 0, Int(maxDescriptorBytes), 0));
  // A part that the vector unit computed would put each access in a loop.
  auto toScalar = [&](Value value) -> Value {
    return ROCDL::ReadfirstlaneOp::create(b, value.getType(), value);
  };
  Value base = addBytes(b, op.getBase(), Int(b, toScalar(op.getOffset())));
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
  return {op.getDescriptor(), op.getOffset(),
          op.getUniformOffset() ? Value(op.getUniformOffset()) : Int(0).get(b),
          Int((op.getNontemporal() ? chip.nontemporalPolicy : 0) |
              (op.getCoherent() ? chip.coherentPolicy : 0))
              .get(b)};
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

static LogicalResult lowerScalarLoad(ScalarLoadOp op, PatternRewriter &rewriter,
                                     const Chip &) {
  constexpr unsigned constantAddressSpace = 4;
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value address = LLVM::AddrSpaceCastOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext(), constantAddressSpace),
      addBytes(b, op.getBase(), Int(b, op.getOffset())));
  rewriter.replaceOpWithNewOp<LLVM::LoadOp>(op, op.getType(), address)
      .setInvariant(true);
  return success();
}

void tile::populateBufferPatterns(RewritePatternSet &patterns,
                                  const Target &target) {
  addLowering(patterns, target, lowerDescriptor);
  addLowering(patterns, target, lowerLoad);
  addLowering(patterns, target, lowerScalarLoad);
  addLowering(patterns, target, lowerStore);
}
