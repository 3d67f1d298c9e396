//===- PackedRuns.cpp - What the two packing kernels share ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/PackedRuns.h"

#include "Conversion/RocqToBlock/Product/Dwords.h"

using namespace mlir;
using namespace rocq;

Real rocq::getRowScale(KernelBuilder &k, const OperandRoute &operand,
                       const QuantizedRun &run) {
  if (operand.scaling != Scaling::Epilogue)
    return run.factor ? Real(k, run.factor) : Real(1);
  Real scale = decodeScale(k, operand.format.scale, run.scale);
  return run.factor ? scale * Real(k, run.factor) : scale;
}

QuantizedRun rocq::loadOperandRun(LaunchBuilder &k, Value tensor,
                                  const RunPlace &place) {
  if (!isa<QuantizedType>(tensor.getType()))
    return {{{},
             place.length,
             reinterpret(k, loadRun(k, tensor, place), k.getI32Type())}};

  QuantizedRun run = loadQuantizedRun(k, tensor, place);
  int64_t columns = getShapeOf(tensor.getType()).back();
  int bits = getFormatOf(tensor.getType()).getBits();
  Int inside = min(max(columns, place.column) - place.column, place.length);
  int64_t rowBits = columns * bits;
  Int runBits = inside * bits;
  if (isSparse(tensor.getType())) {
    Int groups = select(place.valid, ceilDiv(inside, 4), 0);
    constexpr int64_t firstTwo = 0x44444444;
    run.indices = keepBits(run.indices ^ firstTwo, groups * 4) ^
                  firstTwo >> (32 - place.length);
    rowBits = llvm::divideCeil(columns, 4) * 2 * bits;
    runBits = groups * 2 * bits;
  }
  if (rowBits % 8 != 0)
    run.data = keepBits(k.wrap(run.data), runBits).get(k);
  return run;
}
