//===- PackedRuns.cpp - What the two packing kernels share ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToTile/Product/PackedRuns.h"

#include "Conversion/RocqToTile/Product/Dwords.h"

using namespace mlir;
using namespace rocq;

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
