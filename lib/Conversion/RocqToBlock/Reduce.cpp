//===- Reduce.cpp - Reductions within a run and across lanes --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Reduce.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace rocq;

using Values = Reduction::Values;

Values Reduction::acrossRun(KernelBuilder &k, Values runs) const {
  auto each = [&](function_ref<Value(Value)> take) -> Values {
    return llvm::map_to_vector(runs, take);
  };
  auto halve = [&](int64_t first, int64_t half) {
    return each([&](Value run) { return slice(k, run, first, half); });
  };
  auto pick = [&](int64_t index) {
    return each([&](Value run) -> Value {
      return vector::ExtractOp::create(k, run, index);
    });
  };
  int64_t length = cast<VectorType>(runs.front().getType()).getNumElements();
  for (int64_t half = length / 2; half > 1; half /= 2) {
    Values low = halve(0, half);
    runs = combine(low, halve(half, half));
  }
  Values first = pick(0);
  return combine(first, pick(1));
}

/// Lanes exchange whole dwords, so a number travels as an i32 or an i64.
static Int toCarrier(KernelBuilder &k, Value number) {
  unsigned width = number.getType().getIntOrFloatBitWidth();
  Value bits =
      k.createOrFold<arith::BitcastOp>(k.getIntegerType(width), number);
  return resize(k.wrap(bits), std::max(width, 32u));
}

static Value fromCarrier(KernelBuilder &k, Int carrier, Type type) {
  return k.createOrFold<arith::BitcastOp>(
      type, resize(carrier, type.getIntOrFloatBitWidth()).get(k));
}

static Values shuffle(KernelBuilder &k, ValueRange numbers, int distance) {
  auto move = [&](Int dword) {
    return k.wrap(tile::ShuffleXorOp::create(k, k.i32(dword), distance));
  };
  return llvm::map_to_vector(numbers, [&](Value number) {
    Int carrier = toCarrier(k, number);
    Int moved = move(carrier);
    if (carrier.getWidth() == 64)
      moved = wide(move(carrier >> 32)) << 32 | moved;
    return fromCarrier(k, moved, number.getType());
  });
}

Values Reduction::acrossLanes(KernelBuilder &k, Values values,
                              int lanes) const {
  auto acrossWave = [&](int count) {
    for (int distance = 1; distance < count; distance *= 2)
      values = combine(values, shuffle(k, values, distance));
  };
  int waveSize = k.getWaveSize();
  acrossWave(std::min(lanes, waveSize));
  if (lanes <= waveSize)
    return values;

  // Each lane then reads the total of one of its row's waves.
  int waves = lanes / waveSize;
  SmallVector<Int> carriers, slots;
  for (Value value : values) {
    carriers.push_back(toCarrier(k, value));
    slots.push_back(k.allocateLds(8 * k.getThreads() / waveSize));
  }
  k.when(k.lane() == 0, [&] {
    for (auto [carrier, slot] : llvm::zip(carriers, slots))
      k.ldsWrite(carrier.get(k), k.wave() * 8 + slot);
  });
  k.barrier();
  Int source = k.wave() / waves * waves + k.lane() % waves;
  for (auto [value, carrier, slot] : llvm::zip(values, carriers, slots)) {
    Value total =
        k.ldsRead(k.getIntegerType(carrier.getWidth()), source * 8 + slot);
    value = fromCarrier(k, k.wrap(total), value.getType());
  }
  // The next trip of a loop writes the same slots.
  if (k.getInsertionBlock()->getParent()->getParentOfType<scf::ForOp>())
    k.barrier();
  acrossWave(waves);
  return values;
}
