//===- Channel.cpp - Rounds of exchange between ranks ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/CollectiveToTile/Channel.h"

#include "rocq/CodeObject/PeerMemory.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace rocq;

using LLVM::AtomicOrdering;
using tile::Ordering;
using tile::Scope;
using Values = KernelBuilder::Values;

constexpr int flagBytes = sizeof(peer::Flag);

SmallVector<Value> rocq::getPeers(ProgramBuilder &program, int ranks) {
  OpBuilder &builder = program.getBuilder();
  Block &body = *builder.getBlock();
  if (body.getOps<plan::PeerOp>().empty())
    for (int distance = 0; distance < ranks; ++distance)
      plan::PeerOp::create(builder, body.getParentOp()->getLoc(), distance);
  return llvm::to_vector_of<Value>(body.getOps<plan::PeerOp>());
}

//===----------------------------------------------------------------------===//
// Words that other devices use meanwhile
//===----------------------------------------------------------------------===//

static Int loadShared(LaunchBuilder &k, Value pointer) {
  auto load = LLVM::LoadOp::create(k, k.getI64Type(), pointer, flagBytes);
  load.setOrdering(AtomicOrdering::monotonic);
  return k.wrap(load);
}

static void storeShared(LaunchBuilder &k, Int word, Value pointer) {
  LLVM::StoreOp::create(k, k.i64(word), pointer, flagBytes)
      .setOrdering(AtomicOrdering::monotonic);
}

static Int readClock(LaunchBuilder &k) {
  return k.wrap(LLVM::CallIntrinsicOp::create(
                    k, k.getI64Type(),
                    k.getStringAttr("llvm.readsteadycounter"), ValueRange())
                    .getResult(0));
}

/// Repeats `attempt`, with a short sleep between, while its first value holds
/// and `ticks` have not passed. Returns its other values, which have `types`.
static Values spin(LaunchBuilder &k, Int ticks, SmallVector<Type> types,
                   function_ref<Values()> attempt) {
  // The loop carries the deadline, which its first trip sets.
  types.push_back(k.getI64Type());
  auto loop =
      scf::WhileOp::create(k, types, ValueRange(k.i64(0)), nullptr, nullptr);
  OpBuilder::InsertionGuard guard(k);
  k.setInsertionPointToEnd(loop.getBeforeBody());
  // The clock comes first, so that a late look cannot miss a timely flag.
  Int now = readClock(k), earlier = k.wrap(loop.getBeforeArguments().front());
  Int deadline = select(earlier == 0, now + ticks, earlier);
  Values values = attempt();
  values.push_back(k.i64(deadline));
  Value goesOn = k.i1(k.wrap(values.front()) & (now < deadline));
  scf::ConditionOp::create(k, goesOn, ArrayRef(values).drop_front());

  k.setInsertionPointToEnd(loop.getAfterBody());
  ROCDL::SSleepOp::create(k, 1);
  scf::YieldOp::create(k, ValueRange(loop.getAfterArguments().back()));
  return loop.getResults().drop_back();
}

//===----------------------------------------------------------------------===//
// The channel
//===----------------------------------------------------------------------===//

Channel::Channel(LaunchBuilder &k, int ranks, StringRef purpose, Int values)
    : k(k), verdict(k.allocateLds(4)) {
  for (Value buffer : getPeers(k.getProgram(), ranks))
    peers.push_back(k.write(buffer));
  Value header = k.descriptor(peers.front(), offsetof(peer::Memory, header),
                              sizeof(peer::Header));
  rank = k.uniform(
      k.wrap(k.load(k.getI32Type(), header, offsetof(peer::Header, rank))));
  timeoutTicks = k.wrap(
      k.load(k.getI64Type(), header, offsetof(peer::Header, timeoutTicks)));

  auto hash = int64_t(llvm::xxh3_64bits(purpose) >> (64 - peer::hashBits));
  signature = wide(values) << peer::valuesShift | hash << peer::roundBits;
}

Value Channel::addressChannel(Value peer, Int offset) const {
  return addBytes(k, peer,
                  k.workgroup() * sizeof(peer::Channel) + offset +
                      offsetof(peer::Memory, channel));
}

void Channel::loop(Int begin, Int end, Int step, function_ref<void(Int)> body) {
  Value savedState = k.descriptor(
      addressChannel(peers.front(), offsetof(peer::Channel, round)), 0, 8);
  Int saved = k.wrap(k.load(k.getDwordsType(2), savedState, 0));
  Values first = {k.i32(k.uniform(saved[0])), k.i1(k.uniform(saved[1]) != 0)};
  Values last =
      k.loop(begin, end, step, first, [&](Int index, ValueRange state) {
        round = k.wrap(state[0]);
        failed = k.wrap(state[1]);
        body(index);
        return Values{k.i32(round), k.i1(failed)};
      });
  k.store(gather(k, {k.wrap(last[0]), narrow(k.wrap(last[1]))}).get(k),
          savedState, k.mask(0, k.thread() == 0));
}

Int Channel::locateSlot() const {
  return (k.workgroup() * 2 + round % 2) * peer::slotBytes +
         offsetof(peer::Memory, slots);
}

Value Channel::getOutbox(int distance, Int offset) const {
  return k.descriptor(peers[distance], locateSlot() + offset,
                      select(failed, 0, peer::slotBytes - offset));
}

void Channel::synchronizeWorkgroup() const {
  tile::FenceOp::create(k, Ordering::Release, Scope::Workgroup);
  k.barrier();
  tile::FenceOp::create(k, Ordering::Acquire, Scope::Workgroup);
}

/// Thread t raises the flag of the rank at distance t, and waits for that of
/// rank t. Returns whether any of them failed.
Int Channel::meet() const {
  Value own = peers.front(), receiver = own;
  for (int distance = 1; distance < std::ssize(peers); ++distance)
    receiver = arith::SelectOp::create(k, k.i1(k.thread() == distance),
                                       peers[distance], receiver);
  Int flag = signature | wide(round);
  Int flags = round % 2 * (int64_t(peer::maxRanks) * flagBytes) +
              offsetof(peer::Channel, flags);
  tile::FenceOp::create(k, Ordering::Release, Scope::System);
  storeShared(k, flag, addressChannel(receiver, flags + rank * flagBytes));

  Value awaited = addressChannel(own, flags + k.thread() * flagBytes);
  Value alarm = addBytes(
      k, own, offsetof(peer::Memory, header) + offsetof(peer::Header, alarm));
  Values found = spin(k, timeoutTicks, {k.getI64Type(), k.getI1Type()}, [&] {
    Int seen = loadShared(k, awaited), isCalm = loadShared(k, alarm) == 0;
    Int isPending = (narrow(seen) & peer::roundMask) != round;
    return Values{k.i1(isPending & isCalm), k.i64(seen), k.i1(isCalm)};
  });
  tile::FenceOp::create(k, Ordering::Acquire, Scope::System);

  auto inAnyLane = [&](Int condition) {
    Type lanes = k.getIntegerType(k.getWaveSize());
    return k.wrap(ROCDL::BallotOp::create(k, lanes, k.i1(condition))) != 0;
  };
  Int seen = k.wrap(found[0]);
  Int isAlarmed = inAnyLane(!k.wrap(found[1])), isBad = inAnyLane(seen != flag);
  // Only a channel that found the cause reports it.
  k.when(isBad & !isAlarmed, [&] {
    Int ownSeen = k.thread() * flagBytes + offsetof(peer::Channel, seen);
    storeShared(k, seen, addressChannel(own, ownSeen));
    storeShared(k, flag, addressChannel(own, offsetof(peer::Channel, wanted)));
    // Several channels may raise it.
    LLVM::AtomicRMWOp::create(k, LLVM::AtomicBinOp::xchg, alarm,
                              k.i64(k.workgroup() + 1),
                              AtomicOrdering::monotonic);
  });
  return isBad | isAlarmed;
}

Value Channel::exchange(function_ref<void()> send) {
  round = (round + 1) & peer::roundMask;
  send();

  // The first wave releases and acquires for all.
  synchronizeWorkgroup();
  k.when(k.thread() < std::ssize(peers), [&] {
    Values isBad =
        k.when(!failed, [&] { return Values{k.i32(meet())}; }, k.i32(1));
    k.ldsWrite(isBad.front(), verdict);
  });
  synchronizeWorkgroup();
  failed = k.uniform(k.wrap(k.ldsRead(k.getI32Type(), verdict))) != 0;
  return k.descriptor(
      peers.front(),
      select(failed, offsetof(peer::Memory, poison), locateSlot()),
      peer::slotBytes);
}
