//===- CertainLoads.cpp - The loads that LLVM must issue ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/CertainLoads.h"

#include "Dialect/Tile/Analysis/ControlFlow.h"
#include "Dialect/Tile/Analysis/Ranges.h"
#include "Dialect/Tile/Utils/Vectors.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

bool tile::ordersLoads(Operation *op) {
  return isa<SchedBarrierOp, BarrierOp, AwaitOp>(op);
}

//===----------------------------------------------------------------------===//
// Trips
//===----------------------------------------------------------------------===//

bool tile::isAlwaysEntered(scf::ForOp loop) {
  APInt first, end;
  if (Value addend = getAddend(loop)) {
    auto sum = loop.getUpperBound().getDefiningOp<arith::AddIOp>();
    return (loop.getUnsignedCmp() ? sum.hasNoUnsignedWrap()
                                  : sum.hasNoSignedWrap()) &&
           matchPattern(addend, m_ConstantInt(&end)) &&
           end.isStrictlyPositive();
  }
  return matchPattern(loop.getLowerBound(), m_ConstantInt(&first)) &&
         matchPattern(loop.getUpperBound(), m_ConstantInt(&end)) &&
         (loop.getUnsignedCmp() ? first.ult(end) : first.slt(end));
}

/// Whether the bounds leave room for a second trip, so that the loop stays one.
static bool mayRepeat(scf::ForOp loop, Ranges &ranges) {
  APInt step = ranges.get(loop.getStep()).umax();
  if (Value addend = getAddend(loop))
    return ranges.get(addend).umax().ugt(step);
  ConstantIntRanges first = ranges.get(loop.getLowerBound()),
                    end = ranges.get(loop.getUpperBound());
  APInt span = loop.getUnsignedCmp() ? end.umax().usub_sat(first.umin())
                                     : end.smax().ssub_sat(first.smin());
  return span.ugt(step) && (loop.getUnsignedCmp() || span.isNonNegative());
}

//===----------------------------------------------------------------------===//
// Loads that are dropped or sunk
//===----------------------------------------------------------------------===//

/// Stands for the bits of a load of less than a dword. Those may be joined with
/// others and split again, which is not traced.
static constexpr int64_t narrowBits = -1;

/// The element of its user's result that `element` of an operand goes into.
static std::optional<int64_t> traceElement(OpOperand &use, int64_t element) {
  using Traced = std::optional<int64_t>;
  Operation *user = use.getOwner();
  if (element == narrowBits) {
    if (isa<arith::AndIOp, arith::ExtUIOp, arith::ShLIOp, arith::TruncIOp,
            OpaqueCopyOp>(user))
      return narrowBits;
    // LLVM joins a load with the extension of its sign, and issues it there.
    bool convertsDword =
        isa<arith::SIToFPOp>(user) && getAccessBytes(use.get().getType()) >= 4;
    return convertsDword || isa<arith::BitcastOp, PermuteOp>(user)
               ? Traced(0)
               : std::nullopt;
  }
  int64_t length = std::max<int64_t>(getLength(use.get()), 1);
  auto within = [&](int64_t first) -> Traced {
    int64_t count = std::max<int64_t>(getLength(user->getResult(0)), 1);
    if (first < 0 || element < first || element >= first + count)
      return std::nullopt;
    return element - first;
  };
  auto isFlat = [](Type type) {
    return !isa<VectorType>(type) || cast<VectorType>(type).getRank() == 1;
  };
  if (user->getNumResults() != 1 || !isFlat(use.get().getType()) ||
      !isFlat(user->getResult(0).getType()))
    return std::nullopt;

  return TypeSwitch<Operation *, Traced>(user)
      .Case([&](vector::ExtractOp extract) {
        ArrayRef<int64_t> position = extract.getStaticPosition();
        return within(position.empty() ? 0 : position.front());
      })
      .Case([&](vector::ExtractStridedSliceOp extract) {
        ArrayAttr offsets = extract.getOffsets();
        return within(offsets.empty() ? 0
                                      : cast<IntegerAttr>(offsets[0]).getInt());
      })
      .Case([&](vector::ShuffleOp shuffle) -> Traced {
        ArrayRef<int64_t> mask = shuffle.getMask();
        int64_t first = use.getOperandNumber() * getLength(shuffle.getV1());
        const int64_t *found = find(mask, first + element);
        return found == mask.end() ? Traced() : found - mask.begin();
      })
      .Case([&](vector::FromElementsOp) { return use.getOperandNumber(); })
      // Its condition may fold.
      .Case([](arith::SelectOp) { return std::nullopt; })
      .Default([&](Operation *) -> Traced {
        if (!isa<vector::BitCastOp, vector::BroadcastOp>(user) &&
            !isa_and_present<arith::ArithDialect, math::MathDialect,
                             TileDialect>(user->getDialect()))
          return std::nullopt;
        return element * getLength(user->getResult(0)) / length;
      });
}

static bool writesMemory(Operation *op) {
  return isa<StoreOp, LdsWriteOp, LoadToLdsOp, AtomicRmwOp, AtomicCasOp>(op);
}

namespace {
/// Finds the values that every path needs, from their definitions on.
class Needs {
public:
  /// With no `reached`, it finds those that some path needs.
  explicit Needs(Block *reached) : takesAnyPath(!reached) {
    if (reached)
      onSomePath = std::make_unique<Needs>(nullptr);
    for (Block *block = reached; block && block->getParentOp();
         block = block->getParentOp()->getBlock())
      entered.insert(block);
  }

  bool isNeeded(Value value, int64_t element);

private:
  bool needs(OpOperand &use, int64_t element);
  bool isLive(Value value);
  bool isEntered(Block *block) const {
    auto loop = dyn_cast<scf::ForOp>(block->getParentOp());
    return takesAnyPath || entered.contains(block) ||
           (loop && isAlwaysEntered(loop));
  }

  bool takesAnyPath;
  std::unique_ptr<Needs> onSomePath;
  SmallPtrSet<Block *, 4> entered;
  Ranges ranges;
  DenseMap<std::pair<Value, int64_t>, bool> needed;
  /// An answer is false while it is being found, which ends cycles.
  DenseMap<Value, bool> live;
  /// Those that are being found, each with its place in that chain.
  DenseMap<std::pair<Value, int64_t>, size_t> open;
  /// So many of them flow into a loop's result that is needed. A cycle back to
  /// one of those is a sum over the loop's trips.
  size_t summed = 0;
};
} // namespace

/// Whether any path needs the value.
bool Needs::isLive(Value value) {
  if (auto [known, isNew] = live.try_emplace(value); !isNew)
    return known->second;
  auto anyIsLive = [&](auto values) {
    return llvm::any_of(values, [&](Value next) { return isLive(next); });
  };
  bool answer = llvm::any_of(value.getUses(), [&](OpOperand &use) {
    if (Forwarding forwarding(use); forwarding)
      return anyIsLive(forwarding.getValues());
    Operation *user = use.getOwner();
    return writesMemory(user) || user->hasTrait<OpTrait::ReturnLike>() ||
           anyIsLive(user->getResults());
  });
  return live[value] = answer;
}

bool Needs::needs(OpOperand &use, int64_t element) {
  Operation *user = use.getOwner();
  if (Forwarding next(use); next) {
    if (!next.argument)
      return isNeeded(next.result, element);
    auto loop = cast<scf::ForOp>(next.result.getOwner());
    bool reachesBody =
        user == loop ? isEntered(loop.getBody()) : mayRepeat(loop, ranges);
    bool isStraight = llvm::all_of(
        *loop.getBody(), [](Operation &op) { return op.getNumRegions() == 0; });
    // LLVM cannot sink a sum over the trips out of its loop.
    bool isSummed = user != loop && isStraight && reachesBody &&
                    (takesAnyPath ? this : onSomePath.get())
                        ->isNeeded(next.result, element);
    llvm::SaveAndRestore guard(summed, isSummed ? open.size() : summed);
    return isNeeded(next.argument, element) &&
           (reachesBody || isNeeded(next.result, element));
  }
  // It is convergent, so it is not sunk to where its result is used.
  if (auto mma = dyn_cast<MmaOp>(user))
    return isLive(mma);
  if (writesMemory(user))
    return true;
  std::optional<int64_t> traced = traceElement(use, element);
  return traced && isNeeded(user->getResult(0), *traced);
}

bool Needs::isNeeded(Value value, int64_t element) {
  if (auto found = open.find({value, element}); found != open.end())
    return found->second < summed;
  if (auto found = needed.find({value, element}); found != needed.end())
    return found->second;
  open.try_emplace({value, element}, open.size());
  // The blocks that need it, once they are entered.
  SmallPtrSet<Block *, 4> blocks;
  auto isOnEveryPath = [&](Block *block) {
    for (; block != value.getParentBlock();
         block = block->getParentOp()->getBlock()) {
      blocks.insert(block);
      auto branch = dyn_cast<scf::IfOp>(block->getParentOp());
      bool isInBothArms = branch && blocks.contains(branch.thenBlock()) &&
                          blocks.contains(branch.elseBlock());
      if (!isInBothArms && !isEntered(block))
        return false;
    }
    return true;
  };
  bool answer = llvm::any_of(value.getUses(), [&](OpOperand &use) {
    return needs(use, element) && isOnEveryPath(use.getOwner()->getBlock());
  });
  open.erase({value, element});
  return needed[{value, element}] = answer;
}

//===----------------------------------------------------------------------===//
// Loads that are hoisted or merged
//===----------------------------------------------------------------------===//

namespace {
/// A sum of multiples of unknowns, and a constant. The unknowns stand as hashes
/// of how they are computed, so that equal sums are equal however they are
/// written.
struct Address {
  uint64_t unknowns = 0, constant = 0;

  Address operator+(Address other) const {
    return {unknowns + other.unknowns, constant + other.constant};
  }
  Address operator*(uint64_t factor) const {
    return {unknowns * factor, constant * factor};
  }
  /// How far this lies past `other`, if that is known.
  std::optional<int32_t> getDistanceFrom(Address other) const {
    return unknowns == other.unknowns
               ? std::optional(int32_t(constant - other.constant))
               : std::nullopt;
  }
};

class Addresses {
public:
  Address get(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Address address = compute(value);
    return known[value] = address;
  }

private:
  Address compute(Value value);

  DenseMap<Value, Address> known;
};
} // namespace

Address Addresses::compute(Value value) {
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return {0, constant.sextOrTrunc(64).getZExtValue()};
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0)
    return {hash_value(value)};

  auto x = llvm::map_to_vector<3>(op->getOperands(),
                                  [&](Value operand) { return get(operand); });
  bool hasConstant = x.size() == 2 && (!x[0].unknowns || !x[1].unknowns);
  // LLVM takes an or and a xor as additions, if the constant's bits are free.
  if (isa<arith::AddIOp>(op) ||
      (isa<arith::OrIOp, arith::XOrIOp>(op) && hasConstant))
    return x[0] + x[1];
  if (isa<arith::SubIOp>(op))
    return x[0] + x[1] * -1;
  if (isa<arith::MulIOp>(op) && hasConstant)
    return x[0].unknowns ? x[0] * x[1].constant : x[1] * x[0].constant;
  if (isa<arith::ShLIOp>(op) && !x[1].unknowns)
    return x[0] * (uint64_t(1) << x[1].constant % 64);
  llvm::hash_code hash = hash_combine(op->getName(), op->hashProperties());
  for (Address operand : x)
    hash = llvm::hash_combine(hash, operand.unknowns, operand.constant);
  return {hash};
}

/// Whether the load's address changes in the loop around it, if there is one.
static bool staysInItsLoop(LoadOp load) {
  auto loop = load->getParentOfType<LoopLikeOpInterface>();
  if (!loop)
    return true;
  SetVector<Value> sources(llvm::from_range, load->getOperands());
  for (size_t index = 0; index < sources.size(); ++index) {
    Value source = sources[index];
    if (loop.isDefinedOutsideOfLoop(source))
      continue;
    if (Operation *op = source.getDefiningOp()) {
      sources.insert_range(op->getOperands());
      continue;
    }
    OpOperand *next = loop.getTiedLoopYieldedValue(cast<BlockArgument>(source));
    if (!next || next->get() != source)
      return true;
  }
  return false;
}

static bool isNeeded(Needs &needs, LoadOp load) {
  if (getAccessBytes(load.getType()) < 4)
    return !getLength(load) && needs.isNeeded(load, narrowBits);
  return llvm::any_of(
      llvm::seq(std::max<int64_t>(getLength(load), 1)),
      [&](int64_t element) { return needs.isNeeded(load, element); });
}

DenseSet<Operation *> tile::findCertainLoads(Operation *function,
                                             Block *reached) {
  DenseSet<Operation *> certain;
  Needs needs(reached);
  Addresses addresses;
  SmallVector<std::pair<LoadOp, Address>> neighbours;
  auto judgeNeighbours = [&] {
    for (auto [load, address] : neighbours) {
      // Of loads that touch, and so may become one, only the lowest counts.
      bool isEarlier = true;
      bool mayMerge = llvm::any_of(neighbours, [&](auto other) {
        isEarlier &= other.first != load;
        int32_t distance = address.getDistanceFrom(other.second).value_or(-1);
        return distance == 0
                   ? isEarlier
                   : distance > 0 &&
                         distance <= getAccessBytes(other.first.getType());
      });
      if (!mayMerge && staysInItsLoop(load) && isNeeded(needs, load))
        certain.insert(load);
    }
    neighbours.clear();
  };
  function->walk([&](Operation *op) {
    if (ordersLoads(op))
      judgeNeighbours();
    if (isa<LoadToLdsOp>(op))
      certain.insert(op);
    if (auto load = dyn_cast<LoadOp>(op)) {
      Address address;
      for (Value operand : load->getOperands())
        address = address + addresses.get(operand);
      neighbours.emplace_back(load, address);
    }
  });
  judgeNeighbours();
  return certain;
}
