//===- Distributor.cpp - Lowers the tiles of one kernel -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/SaveAndRestore.h"

#include <map>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

Distributor::~Distributor() {
  for (Operation *op : lowered) {
    op->dropAllReferences();
    op->dropAllDefinedValueUses();
  }
  for (Operation *op : lowered)
    op->erase();
}

static bool isOnTiles(Operation *op) {
  return isa_and_present<BlockDialect>(op->getDialect()) ||
         llvm::any_of(op->getOperandTypes(), isDistributed) ||
         llvm::any_of(op->getResultTypes(), isDistributed);
}

bool block::isDistributed(Type type) {
  return isa<TensorType, ViewType, LdsType, TokenType>(type);
}

LogicalResult Distributor::lower(Operation *op) {
  if (!isOnTiles(op)) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (failed(lower(block)))
          return failure();
    return success();
  }

  if (failed(verifyHasLayouts(op)))
    return failure();
  for (Type type : op->getResultTypes())
    if (isTile(type) && failed(verifyLanes(op, type)))
      return failure();
  Lowerings::Function function = lowerings.lookup(op);
  if (!function && op->hasTrait<OpTrait::Elementwise>())
    function = lowerElementwise;
  if (!function)
    return op->emitOpError("cannot be distributed to lanes");
  setInsertionPoint(op);
  setLoc(op->getLoc());
  if (failed(function(*this, op)))
    return failure();
  lowered.push_back(op);
  return success();
}

LogicalResult Distributor::verifyLanes(Operation *op, Type tile) {
  const Layout &layout = getLayout(tile).getValue();
  int waves = llvm::divideCeil(getThreads(), getWaveSize());
  if (layout.getSize(Dim::Lane) != getWaveSize() ||
      layout.getSize(Dim::Wave) != waves)
    return op->emitOpError("has a layout for ")
           << layout.getSize(Dim::Wave) << " waves of "
           << layout.getSize(Dim::Lane) << " lanes, but the kernel has "
           << waves << " of " << getWaveSize();
  return success();
}

/// The last of `ops` that multiplies, if one of them is a loop that does.
static Operation *findEndOfKLoop(ArrayRef<Operation *> ops) {
  Operation *last = nullptr;
  for (Operation *op : ops)
    if (auto loop = dyn_cast<scf::ForOp>(op);
        loop ? !loop.getOps<MmaOp>().empty() : last && isa<MmaOp>(op))
      last = op;
  return last;
}

LogicalResult Distributor::lower(Block &block) {
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  Operation *lastMma = findEndOfKLoop(ops);
  std::optional<llvm::SaveAndRestore<Value>> ownThread, ownLane;
  auto mmas = llvm::count_if(ops, llvm::IsaPred<MmaOp>);
  bool followsBranch = mmaFollows && isa<scf::IfOp>(block.getParentOp());
  llvm::SaveAndRestore restoreFollows(mmaFollows);
  for (Operation *op : ops) {
    mmas -= isa<MmaOp>(op);
    mmaFollows = mmas > 0 || followsBranch;
    if (failed(lower(op)))
      return failure();
    // Else the epilogue's addresses share terms with the loop's, which then
    // take registers throughout the loop.
    if (op == lastMma) {
      // The wave's number is computed at the top, from the thread's own.
      wave();
      setInsertionPoint(op);
      Value copy = tile::OpaqueCopyOp::create(*this, i32(thread()));
      Value renewed = i32(wrap(copy) % getThreads());
      ownThread.emplace(threadId, renewed);
      ownLane.emplace(laneId, i32(thread() % getWaveSize()));
    }
  }
  return success();
}

/// For each distance, the bits of `in` that move so far. Each entry costs a
/// mask and a shift.
static std::map<int, int> getMoves(const Layout &layout, Dim in, Dim out) {
  std::map<int, int> movedBy;
  for (auto [bit, basis] : llvm::enumerate(layout.getBases(in)))
    for (unsigned rest = basis[out]; rest != 0; rest &= rest - 1)
      movedBy[llvm::countr_zero(rest) - int(bit)] |= 1 << bit;
  return movedBy;
}

Int Distributor::apply(const Layout &layout, Dim in, Int index, Dim out) {
  Int value = 0;
  int used = 0;
  for (auto [distance, bits] : getMoves(layout, in, out)) {
    Int term = index & bits;
    term = distance < 0 ? term >> -distance : term * (1 << distance);
    int images = distance < 0 ? bits >> -distance : bits << distance;
    value = used & images ? value ^ term : value + term;
    used |= images;
  }
  return value;
}

Int Distributor::getOrigin(const Layout &layout, Dim out) {
  // Where the waves go on as the lanes began, the thread's number has both.
  Layout threads = layout;
  for (Point basis : layout.getBases(Dim::Wave))
    threads.append(Dim::Lane, basis);
  if (getMoves(threads, Dim::Lane, out).size() ==
      getMoves(layout, Dim::Lane, out).size())
    return apply(threads, Dim::Lane, thread(), out);

  auto getImages = [&](Dim in) {
    int images = 0;
    for (Point basis : layout.getBases(in))
      images |= basis[out];
    return images;
  };
  Int ofWave = apply(layout, Dim::Wave, wave(), out);
  Int ofLane = apply(layout, Dim::Lane, lane(), out);
  return getImages(Dim::Wave) & getImages(Dim::Lane) ? ofWave ^ ofLane
                                                     : ofWave + ofLane;
}

Int Distributor::isFirstHolder(const Layout &layout) {
  return ((lane() & layout.getReplicatedMask(Dim::Lane)) |
          (wave() & layout.getReplicatedMask(Dim::Wave))) == 0;
}
