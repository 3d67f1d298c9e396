//===- Arrive.cpp - Finds the last workgroup to arrive --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A release for the whole device would write all of L2 back. Coherent stores
// need only to have completed, which the release for the workgroup waits for.
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using tile::Ordering;
using tile::Scope;

static void lowerArrive(Distributor &k, ArriveOp op) {
  constexpr int counterBytes = 4;
  bool hasWaves = k.getThreads() > k.getWaveSize();
  tile::FenceOp::create(k, Ordering::Release, Scope::Workgroup);
  if (hasWaves)
    k.barrier();

  Value counter =
      k.descriptor(op.getCounters(), wide(k.wrap(op.getIndex())) * counterBytes,
                   counterBytes);
  Int isFirstThread = k.thread() == 0;
  Value earlier = tile::AtomicRmwOp::create(
      k, tile::AtomicKind::Add, k.i32(1), counter,
      k.i32(k.mask(0, isFirstThread)), Ordering::Relaxed, Scope::Device);
  if (hasWaves) {
    std::optional<uint32_t> lent = op.getLdsOffset();
    int64_t word = lent ? *lent : k.allocateLds(counterBytes);
    k.when(isFirstThread, [&] { k.ldsWrite(earlier, word); });
    k.barrier();
    earlier = k.ldsRead(k.getI32Type(), word);
    if (lent)
      k.barrier();
  }
  Int isLast = k.uniform(k.wrap(earlier)) == k.getIndex(op.getCount()) - 1;
  k.when(isLast, [&] {
    k.store(k.i32(0), counter, k.mask(0, isFirstThread), 0, {.coherent = true});
  });
  op.replaceAllUsesWith(k.i1(isLast));
}

void block::populateArriveLowering(Lowerings &lowerings) {
  lowerings.add(lowerArrive);
}
