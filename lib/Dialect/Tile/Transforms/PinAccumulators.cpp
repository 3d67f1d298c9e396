//===- PinAccumulators.cpp - Fixed registers for accumulators -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/ControlFlow.h"
#include "Dialect/Tile/Utils/Vectors.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"
#include "rocq/Dialect/Tile/Transforms/Passes.h"
#include "rocq/Planning/Schedule.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace rocq::tile {
#define GEN_PASS_DEF_PINACCUMULATORSPASS
#include "rocq/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace rocq::tile

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

/// The values that go on to hold the accumulators that `use` takes. There are
/// none if it reads them.
static SmallVector<Value, 2> getSuccessors(OpOperand &use) {
  Operation *user = use.getOwner();
  auto mma = dyn_cast<MmaOp>(user);
  if (mma ? &use == &mma.getAccumulatorsMutable() : isa<OpaqueCopyOp>(user))
    return {user->getResult(0)};
  return Forwarding(use).getValues();
}

static bool carries(Operation *loop, Value accumulators) {
  return llvm::is_contained(loop->getResultTypes(), accumulators.getType());
}

/// The ops that can only run once the chain of `last` has ended. A loop that
/// carries no accumulators starts them anew in each trip.
static DenseSet<Operation *> findOpsAfter(gpu::GPUFuncOp kernel, MmaOp last) {
  Operation *end = last;
  while (auto loop = end->getParentOfType<LoopLikeOpInterface>()) {
    if (!carries(loop, last))
      break;
    end = loop;
  }
  DenseSet<Operation *> after;
  bool hasEnded = false;
  kernel.walk([&](Operation *op) {
    if (hasEnded)
      after.insert(op);
    hasEnded |= op == end;
  });
  return after;
}

/// Groups the values that hold the same accumulators at different times. It
/// follows them forwards, so chains that start from one zero stay apart. Fails
/// if a chain is read early, as vector instructions cannot reach an AGPR.
static FailureOr<llvm::EquivalenceClasses<Value>>
findChains(gpu::GPUFuncOp kernel, ArrayRef<MmaOp> mmas) {
  DenseSet<Operation *> epilogue = findOpsAfter(kernel, mmas.back());
  llvm::EquivalenceClasses<Value> chains;
  SetVector<Value> values;
  for (MmaOp mma : mmas)
    values.insert(mma);
  for (size_t index = 0; index < values.size(); ++index) {
    Value value = values[index];
    chains.insert(value);
    for (OpOperand &use : value.getUses()) {
      SmallVector<Value, 2> successors = getSuccessors(use);
      if (successors.empty() && !epilogue.contains(use.getOwner()))
        return failure();
      for (Value next : successors) {
        chains.unionSets(value, next);
        values.insert(next);
      }
    }
  }
  return chains;
}

/// Returns how many AGPRs the chains take, and 0 if they stay in VGPRs.
static int pinChains(gpu::GPUFuncOp kernel, ArrayRef<MmaOp> mmas) {
  FailureOr<llvm::EquivalenceClasses<Value>> chains = findChains(kernel, mmas);
  if (failed(chains))
    return 0;
  DenseMap<Value, int> firstRegisters;
  int registers = 0;
  for (MmaOp mma : mmas)
    if (firstRegisters.try_emplace(chains->getLeaderValue(mma), registers)
            .second)
      registers += getLength(mma);
  if (registers <= fewAccumulators || registers > Chip::addressableRegisters)
    return 0;
  // A sparse instruction always writes where it reads.
  for (MmaOp mma : mmas)
    if (!mma.getRow().isSparse())
      mma.setAgpr(firstRegisters.at(chains->getLeaderValue(mma)));
  return registers;
}

static LogicalResult setBudget(gpu::GPUFuncOp kernel) {
  SmallVector<MmaOp> mmas;
  kernel.walk([&](MmaOp mma) { mmas.push_back(mma); });
  if (mmas.empty())
    return success();
  const Target *target = getTarget(kernel);
  if (!target)
    return failure();
  const Chip &chip = target->chip;

  constexpr StringLiteral name = RocqDialect::llvmAttributesAttrName;
  NamedAttrList attributes(kernel->getAttrOfType<DictionaryAttr>(name));
  auto set = [&](StringRef key, int64_t value) {
    attributes.set(key, StringAttr::get(kernel.getContext(), Twine(value)));
  };
  // Without it, LLVM aims at more waves than the registers leave room for.
  constexpr StringLiteral wavesPerSimd = "amdgpu-waves-per-eu";
  if (auto size = kernel.getKnownBlockSize();
      size && !attributes.get(wavesPerSimd))
    set(wavesPerSimd, llvm::divideCeil(llvm::product_of(*size, int64_t(1)),
                                       chip.waveSize * Chip::simdsPerUnit));
  if (int registers = chip.has(Feature::Mfma) ? pinChains(kernel, mmas) : 0)
    set("amdgpu-agpr-alloc", registers);
  if (!attributes.empty())
    kernel->setAttr(name, attributes.getDictionary(kernel.getContext()));
  return success();
}

namespace {
struct PinAccumulators : tile::impl::PinAccumulatorsPassBase<PinAccumulators> {
  void runOnOperation() override {
    getOperation()->walk<WalkOrder::PreOrder>([&](gpu::GPUFuncOp kernel) {
      if (failed(setBudget(kernel)))
        signalPassFailure();
      return WalkResult::skip();
    });
  }
};
} // namespace
