//===- PackedRuns.cpp - What the two packing kernels share ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToTile/Product/PackedRuns.h"

#include "Conversion/RocqToTile/Product/Dwords.h"

using namespace mlir;
using namespace rocq;

Real rocq::decodeScale(KernelBuilder &k, ScaleType type, Int bits) {
  switch (type) {
  case ScaleType::E8M0:
    // The one mantissa bit makes code 0 the subnormal 2^-127, and code 255 NaN.
    return Real::fromBits(bits << 23 | select((bits - 1) >= 254, 1 << 22, 0));
  case ScaleType::E4M3:
    return Real(
        k, vector::ExtractOp::create(
               k,
               tile::DecodeOp::create(k, VectorType::get(4, k.getF32Type()),
                                      Element::E4M3, gather(k, {bits}).get(k)),
               0));
  case ScaleType::F16:
    return Real(
        k, arith::BitcastOp::create(k, k.getF16Type(), truncate(k, bits, 2)));
  case ScaleType::BF16:
    return Real::fromBits(bits << 16);
  default:
    return Real::fromBits(bits);
  }
}

Real rocq::getRowScale(KernelBuilder &k, const OperandRoute &operand,
                       const QuantizedRun &run) {
  if (operand.scaling != Scaling::Epilogue)
    return run.factor ? Real(k, run.factor) : Real(1);
  Real scale = decodeScale(k, operand.format.scale, run.scale);
  return run.factor ? scale * Real(k, run.factor) : scale;
}

/// `bits`, which starts at bit `first` of a stream, without those from `end`.
static Int keepBefore(Int bits, int first, Int end) {
  Int kept = min(max(end, first) - first, 32);
  return bits & narrow((Int::getConstant(1, 64) << kept) - 1);
}

QuantizedRun rocq::loadOperandRun(KernelBuilder &k, Value tensor,
                                  const RunPlace &place) {
  if (!isa<QuantizedType>(tensor.getType()))
    return {.length = place.length,
            .data = reinterpret(k, loadRun(k, tensor, place), k.getI32Type())};

  QuantizedRun run = loadQuantizedRun(k, tensor, place);
  int64_t columns = getShapeOf(tensor.getType()).back();
  int bits = getFormatOf(tensor.getType()).getBits();
  Int inside = min(max(columns, place.column) - place.column, place.length);
  int64_t rowBits = columns * bits;
  Int runBits = inside * bits;
  if (isSparse(tensor.getType())) {
    Int groups = select(place.valid, ceilDiv(inside, 4), 0);
    constexpr int64_t firstTwo = 0x44444444;
    run.indices = keepBefore(run.indices ^ firstTwo, 0, groups * 4) ^
                  firstTwo >> (32 - place.length);
    rowBits = llvm::divideCeil(columns, 4) * 2 * bits;
    runBits = groups * 2 * bits;
  }
  if (rowBits % 8 != 0) {
    Dwords loaded(k, run.data);
    SmallVector<Int> dwords;
    for (int index = 0; index < loaded.size(); ++index)
      dwords.push_back(keepBefore(loaded[index], 32 * index, runBits));
    run.data = gather(k, dwords).get(k);
  }
  return run;
}
