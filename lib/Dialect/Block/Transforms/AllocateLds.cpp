//===- AllocateLds.cpp - Give each LDS buffer its offset ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Utils/Kernels.h"
#include "Dialect/Block/Utils/Planes.h"
#include "Dialect/Tile/Analysis/ControlFlow.h"
#include "rocq/Dialect/Block/Transforms/Passes.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace rocq::block {
#define GEN_PASS_DEF_ALLOCATELDSPASS
#include "rocq/Dialect/Block/Transforms/Passes.h.inc"
} // namespace rocq::block

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

namespace {
struct Buffer {
  AllocOp alloc;
  int64_t bytes = 0, offset = 0;
  /// It is in use from the start of one op to the end of another. Both stand in
  /// the block of `alloc`, so a use in a loop lasts the whole loop.
  Operation *first = nullptr, *last = nullptr;

  int64_t getEnd() const { return offset + bytes; }
  bool sharesBytesWith(const Buffer &other) const {
    return offset < other.getEnd() && other.offset < getEnd();
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// Liveness
//===----------------------------------------------------------------------===//

/// The ops that a copy lasts to: the barriers that name its token, and the
/// loops and branches that carry it there.
static SmallVector<Operation *> followToken(CopyOp copy) {
  SmallVector<Operation *> reached;
  llvm::SetVector<Value> tokens;
  tokens.insert(copy.getToken());
  for (size_t index = 0; index < tokens.size(); ++index) {
    Value token = tokens[index];
    if (token.use_empty())
      reached.push_back(
          &copy->getParentOfType<gpu::GPUFuncOp>().front().back());
    for (OpOperand &use : token.getUses()) {
      tile::Forwarding next(use);
      reached.push_back(next ? next.result.getOwner() : use.getOwner());
      tokens.insert_range(next.getValues());
    }
  }
  return reached;
}

static LogicalResult findLifetime(Buffer &buffer) {
  SmallVector<Operation *> uses(buffer.alloc->getUsers());
  for (Operation *user : buffer.alloc->getUsers()) {
    if (!isa<CopyOp, ReadOp, WriteOp>(user))
      return user->emitOpError("cannot take a buffer in LDS");
    if (auto copy = dyn_cast<CopyOp>(user))
      uses.append(followToken(copy));
  }
  for (Operation *use : uses) {
    Operation *op = buffer.alloc->getBlock()->findAncestorOpInBlock(*use);
    if (!op)
      return buffer.alloc.emitOpError(
          "has a copy that no barrier in its block waits for");
    if (!buffer.first || op->isBeforeInBlock(buffer.first))
      buffer.first = op;
    if (!buffer.last || buffer.last->isBeforeInBlock(op))
      buffer.last = op;
  }
  return success();
}

/// Whether `a` has ended when `b` starts, in one trip of the loops around both.
static bool endsBefore(Operation *a, Operation *b) {
  for (; a; a = a->getParentOp())
    if (Block *block = a->getBlock())
      if (Operation *other = block->findAncestorOpInBlock(*b))
        return a->isBeforeInBlock(other);
  return false;
}

//===----------------------------------------------------------------------===//
// Barriers
//===----------------------------------------------------------------------===//

namespace {
/// Finds whether a buffer may be touched while some wave still works on what
/// its bytes held before: another buffer, or itself in a loop's last trip.
class ReuseCheck {
public:
  ReuseCheck(const Buffer &buffer, ArrayRef<Buffer> all) : own(buffer.alloc) {
    for (const Buffer &other : all)
      if (other.sharesBytesWith(buffer))
        for (Operation *user : other.alloc->getUsers())
          accesses[user] = &other == &buffer ? Own : Foreign;
  }

  bool needsBarrier(gpu::GPUFuncOp kernel) {
    visit(kernel.getBody(), 0);
    return isRacing;
  }

private:
  /// Whose accesses there may have been since the last barrier.
  enum Pending : uint8_t { Own = 1, Foreign = 2 };

  unsigned visit(Region &region, unsigned pending);
  unsigned visit(Operation *op, unsigned pending);

  Operation *own;
  llvm::DenseMap<Operation *, Pending> accesses;
  bool isRacing = false;
};
} // namespace

unsigned ReuseCheck::visit(Region &region, unsigned pending) {
  for (Operation &op : region.getOps())
    pending = visit(&op, pending);
  return pending;
}

static bool runsAtLeastOnce(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  std::optional<APInt> trips = loop ? loop.getStaticTripCount() : std::nullopt;
  return trips && !trips->isZero();
}

unsigned ReuseCheck::visit(Operation *op, unsigned pending) {
  if (isa<BarrierOp, tile::BarrierOp>(op))
    return 0;
  if (op == own)
    return pending ? Foreign : 0;
  if (auto access = accesses.find(op); access != accesses.end()) {
    isRacing |= access->second == Own && (pending & Foreign);
    return pending | access->second;
  }
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return visit(branch.getThenRegion(), pending) |
           visit(branch.getElseRegion(), pending);

  // Any other region may run again and again.
  unsigned after = 0, before = 0;
  do {
    before = pending | after;
    for (Region &region : op->getRegions())
      after |= visit(region, before);
  } while (after & ~before);
  return runsAtLeastOnce(op) ? after : pending | after;
}

//===----------------------------------------------------------------------===//
// Offsets
//===----------------------------------------------------------------------===//

/// Takes the lowest offset from `start` on that is free while it is in use.
static void place(Buffer &buffer, ArrayRef<Buffer> placed, int64_t start) {
  auto conflicts = [&](const Buffer &other) {
    return other.sharesBytesWith(buffer) &&
           !endsBefore(other.last, buffer.first) &&
           !endsBefore(buffer.last, other.first);
  };
  buffer.offset = llvm::alignTo(start, copyBytes);
  for (const Buffer *other = nullptr;
       (other = llvm::find_if(placed, conflicts)) != placed.end();)
    buffer.offset = other->getEnd();
}

static LogicalResult allocate(gpu::GPUFuncOp kernel, const Target &target) {
  auto taken = kernel->getAttrOfType<IntegerAttr>(tile::ldsBytesAttrName);
  int64_t total = taken ? taken.getInt() : 0;
  SmallVector<Buffer> buffers;
  WalkResult walk = kernel.walk([&](AllocOp alloc) -> WalkResult {
    Buffer buffer{alloc};
    for (LdsPlane plane : getPlanes(alloc, kernel.getKnownBlockSizeAttr()[0]))
      buffer.bytes += plane.bytes;
    if (std::optional<uint64_t> offset = alloc.getOffset())
      total = std::max<int64_t>(total, *offset + buffer.bytes);
    else if (alloc->use_empty())
      alloc.erase();
    else
      return findLifetime(buffers.emplace_back(buffer));
    return success();
  });
  if (walk.wasInterrupted())
    return failure();

  // The largest first, and equal ones in the kernel's order.
  std::multimap<int64_t, Buffer, std::greater<>> bySize;
  for (const Buffer &buffer : buffers)
    bySize.emplace(buffer.bytes, buffer);
  llvm::copy(llvm::make_second_range(bySize), buffers.begin());
  int64_t start = total;
  for (auto [index, buffer] : llvm::enumerate(buffers)) {
    place(buffer, ArrayRef(buffers).take_front(index), start);
    buffer.alloc.setOffset(buffer.offset);
    total = std::max(total, buffer.getEnd());
  }
  if (total > target.chip.ldsBytesPerWorkgroup)
    return kernel.emitOpError("needs ")
           << total << " bytes of LDS, but " << target.chip.name << " has "
           << target.chip.ldsBytesPerWorkgroup;

  // A word more could cost a workgroup on each unit.
  kernel.walk([&](ArriveOp arrive) {
    if (!buffers.empty() && llvm::all_of(buffers, [&](const Buffer &buffer) {
          return endsBefore(buffer.last, arrive) ||
                 endsBefore(arrive, buffer.first);
        }))
      arrive.setLdsOffset(buffers.front().offset);
  });

  // In program order, so that one barrier serves all buffers that it can.
  OpBuilder builder(kernel);
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (const Buffer &buffer : buffers)
      if (op == buffer.first &&
          ReuseCheck(buffer, buffers).needsBarrier(kernel)) {
        builder.setInsertionPoint(op);
        BarrierOp::create(builder, op->getLoc(), ValueRange());
      }
  });
  if (total > 0)
    kernel->setAttr(tile::ldsBytesAttrName, builder.getI64IntegerAttr(total));
  return success();
}

namespace {
struct AllocateLds : block::impl::AllocateLdsPassBase<AllocateLds> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), allocate)))
      signalPassFailure();
  }
};
} // namespace
