//===- AssignLayouts.cpp - Give every tile a layout -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Most ops work lane by lane, which ties the layouts of their tiles together.
// The pass sets a few layouts, and lets each spread through the ties before it
// sets the next. At the end it converts wherever a tie does not hold.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Utils/Build.h"
#include "Dialect/Block/Utils/Kernels.h"
#include "rocq/Dialect/Block/Transforms/Passes.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace rocq::block {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "rocq/Dialect/Block/Transforms/Passes.h.inc"
} // namespace rocq::block

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

namespace {
/// Tiles whose layouts follow from that of the largest.
struct Tie {
  enum Kind : uint8_t { Blocks, Parts, Transposed, Folded };

  SmallVector<Value> results;
  SmallVector<OpOperand *, 3> operands;
  Kind kind = Blocks;

  SmallVector<Value> getTiles() const;
  bool isSlice() const { return kind == Parts && operands.size() == 1; }
  /// A tile that has a layout, and decides those of the others; or null.
  Value findLeader() const;
  /// The type that `tile` should have; null if it cannot follow `leader`.
  Type follow(Value tile, Value leader) const;
};

class LayoutAssigner {
public:
  LayoutAssigner(gpu::GPUFuncOp kernel, const Chip &chip);
  LogicalResult run();

private:
  void collectTies(Operation *op);
  void offer(Value tile, Type type);
  void spread();
  Type getContiguousType(Value tile) const;
  LogicalResult enforce(const Tie &tie);

  int waveSize, waves;
  SmallVector<Value> tiles;
  SmallVector<MmaOp> mmas;
  /// Of tiles that came with their layouts.
  SmallVector<ConvertLayoutOp> seeds;
  SmallVector<Tie> ties;
  bool hasChanged = false;
  SmallVector<std::pair<OpOperand *, Type>> demands;
};
} // namespace

static bool hasLayout(Value tile) { return bool(getLayout(tile.getType())); }

static int64_t getSize(Value tile) {
  return getTileType(tile).getNumElements();
}

static void setType(Value tile, Type type) {
  tile.setType(type);
  if (auto constant = tile.getDefiningOp<arith::ConstantOp>())
    if (auto elements = dyn_cast<DenseElementsAttr>(constant.getValue()))
      constant.setValueAttr(elements.reshape(cast<ShapedType>(type)));
}

//===----------------------------------------------------------------------===//
// Ties
//===----------------------------------------------------------------------===//

SmallVector<Value> Tie::getTiles() const {
  SmallVector<Value> tiles(results);
  for (OpOperand *operand : operands)
    tiles.push_back(operand->get());
  return tiles;
}

Value Tie::findLeader() const {
  SmallVector<Value> tiles = getTiles();
  int64_t largest = *llvm::max_element(llvm::map_range(tiles, getSize));
  for (Value tile : tiles)
    if (getSize(tile) == largest && hasLayout(tile))
      return tile;
  return {};
}

Type Tie::follow(Value tile, Value leader) const {
  Type type = leader.getType();
  if (kind == Parts)
    return getSliceType(type, getRows(tile), getColumns(tile));
  if (kind == Folded && tile != leader)
    return FoldOp::getFoldedType(type).getDimSize(1) == getColumns(tile)
               ? FoldOp::getFoldedType(type)
               : nullptr;
  if (kind == Transposed && tile != leader)
    return withLayout(tile.getType(), getLayout(type).getValue().transpose());
  return getProjectedType(type, getRows(tile), getColumns(tile),
                          getElementTypeOrSelf(tile));
}

/// The type of `whole` in which each lane repeats what it holds of `part`.
static Type repeatLayout(Value part, Value whole) {
  const Layout &layout = getLayout(part.getType()).getValue();
  auto repeat = [&](Dim axis, int side) {
    return Layout::identity(
        std::max(getLinearExtent(side) / layout.getExtent(axis), 1),
        Dim::Register, axis);
  };
  Type type = withLayout(whole.getType(),
                         layout * repeat(Dim::Column, getColumns(whole)) *
                             repeat(Dim::Row, getRows(whole)));
  return isTile(type) ? type : nullptr;
}

void LayoutAssigner::collectTies(Operation *op) {
  Tie tie;
  for (Value result : op->getResults())
    if (isTile(result.getType()))
      tie.results.push_back(result);
  tiles.append(tie.results);

  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (Value result : tie.results) {
      OpOperand *initial = loop.getTiedLoopInit(cast<OpResult>(result));
      BlockArgument carried = loop.getTiedLoopRegionIterArg(initial);
      ties.push_back({{result, carried},
                      {initial, loop.getTiedLoopYieldedValue(carried)}});
    }
    return;
  }
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    for (Value result : tie.results) {
      unsigned index = cast<OpResult>(result).getResultNumber();
      ties.push_back({{result},
                      {&branch.thenYield()->getOpOperand(index),
                       &branch.elseYield()->getOpOperand(index)}});
    }
    return;
  }
  if (auto mma = dyn_cast<MmaOp>(op)) {
    mmas.push_back(mma);
    return ties.push_back({tie.results, {&mma.getAccumulatorsMutable()}});
  }

  if (auto conversion = dyn_cast<ConvertLayoutOp>(op);
      conversion && hasLayout(conversion.getTile()))
    seeds.push_back(conversion);
  // These move elements between lanes.
  auto slice = dyn_cast<SliceOp>(op);
  if (isa<ConvertLayoutOp>(op) || (slice && !slice.getIndices().empty()) ||
      op->hasTrait<OpTrait::IsTerminator>())
    return;
  for (OpOperand &operand : op->getOpOperands())
    if (isTile(operand.get().getType()))
      tie.operands.push_back(&operand);
  if (isa<SliceOp, InsertOp>(op))
    tie.kind = Tie::Parts;
  if (isa<TransposeOp>(op))
    tie.kind = Tie::Transposed;
  if (isa<FoldOp>(op))
    tie.kind = Tie::Folded;
  if (tie.results.size() + tie.operands.size() > 1)
    ties.push_back(tie);
}

//===----------------------------------------------------------------------===//
// Spreading
//===----------------------------------------------------------------------===//

/// Gives each user a copy of its own of a tile that is made from no other, so
/// that a shared constant ties no layouts together.
static void unshare(Operation *op) {
  // A tile that is also used transposed is cheaper to load twice.
  if (auto transpose = dyn_cast<TransposeOp>(op))
    if (auto load = transpose.getTile().getDefiningOp<LoadOp>();
        load && !load->hasOneUse())
      transpose.getTileMutable().set(
          OpBuilder(load).clone(*load)->getResult(0));

  if (!isa<arith::ConstantOp, IotaOp, BroadcastOp>(op) ||
      !isTile(op->getResult(0).getType()) ||
      llvm::any_of(op->getOperandTypes(), isTile))
    return;
  OpBuilder builder(op);
  while (op->getResult(0).hasNUsesOrMore(2))
    op->use_begin()->set(builder.clone(*op)->getResult(0));
}

LayoutAssigner::LayoutAssigner(gpu::GPUFuncOp kernel, const Chip &chip)
    : waveSize(chip.waveSize), waves(countWaves(kernel, chip)) {
  kernel.walk([](Operation *op) { unshare(op); });
  kernel.walk([&](Operation *op) { collectTies(op); });
}

void LayoutAssigner::offer(Value tile, Type type) {
  if (hasLayout(tile) || !type)
    return;
  setType(tile, type);
  hasChanged = true;
}

void LayoutAssigner::spread() {
  auto pass = [&](const Tie &tie) {
    SmallVector<Value> tied = tie.getTiles();
    if (Value leader = tie.findLeader())
      for (Value tile : llvm::make_filter_range(tied, std::not_fn(hasLayout)))
        offer(tile, tie.follow(tile, leader));
    if (tie.isSlice() && hasLayout(tied[0]) && !hasLayout(tied[1]))
      offer(tied[1], repeatLayout(tied[0], tied[1]));
  };
  do {
    hasChanged = false;
    llvm::for_each(ties, pass);
    llvm::for_each(llvm::reverse(ties), pass);
  } while (hasChanged);
}

/// Long vectors share the work on a scale among many values, and eight values
/// of any format are whole bytes. Short ones make a wave's stores contiguous,
/// which is what the results of an mma need.
Type LayoutAssigner::getContiguousType(Value tile) const {
  int rows = getLinearExtent(getRows(tile));
  int columns = getLinearExtent(getColumns(tile));
  int vector =
      std::clamp(rows * columns / (waves * waveSize), 8, mmas.empty() ? 32 : 8);
  return withLayout(tile.getType(),
                    getBlockedLayout(rows, columns, vector, waveSize, waves));
}

/// The vectors of an lhs that another mma has computed, so that it can stay
/// where it is; or else the widest that one access reads.
static void chooseVectors(MmaOp op) {
  MmaAttr method = op.getMethod();
  if (!method.getVector().empty())
    return;
  const MatrixInstruction &instruction = method.getInstruction();
  Layout a = instruction.getA(op.getMatrixType(op.getRhs()));
  Layout b = instruction.getB(op.getMatrixType(op.getLhs()));
  SmallVector<int64_t> vectors{b.getVectorLength(Dim::Register, Dim::Column),
                               a.getVectorLength(Dim::Register, Dim::Column)};
  if (instruction.repeatsOperands() && !instruction.isSparse()) {
    // Only what comes from LDS is had whole at little cost.
    int share = instruction.k / instruction.getLaneGroups();
    if (hasLayout(op.getLhs()) &&
        !instruction.holdsWholeRows(TileLayout(op.getLhs()).getVectorLength()))
      vectors[0] = std::min(TileLayout(op.getLhs()).getVectorLength(), share);
    if (op->getParentOp()->hasAttr(BlockDialect::directAttrName))
      vectors[1] = share;
  } else if (op.takesAnyOrder()) {
    int64_t wanted = hasLayout(op.getLhs())
                         ? TileLayout(op.getLhs()).getVectorLength()
                         : 128 / getBits(op.getLhs());
    if (!method.getPhase().empty())
      wanted = std::min<int64_t>(wanted, getLinearExtent(method.getPhase()[2]) /
                                             instruction.getLaneGroups());
    vectors.assign(2, std::min(wanted, op.getLongestVector()));
  }
  op.setMethodAttr(MmaAttr::get(op.getContext(), method.getName(),
                                method.getWaves(), vectors, method.getPhase()));
}

//===----------------------------------------------------------------------===//
// Conflicts
//===----------------------------------------------------------------------===//

LogicalResult LayoutAssigner::enforce(const Tie &tie) {
  Value leader = tie.findLeader();
  if (tie.isSlice() && !tie.follow(tie.results[0], leader))
    if (Type type = repeatLayout(tie.results[0], leader)) {
      demands.emplace_back(tie.operands[0], type);
      return success();
    }
  for (Value tile : tie.getTiles())
    if (!tie.follow(tile, leader))
      return emitError(tile.getLoc(), "the lanes of ")
             << leader.getType() << " span more than this part of it";
  for (OpOperand *operand : tie.operands)
    demands.emplace_back(operand, tie.follow(operand->get(), leader));
  for (Value result : tie.results)
    setType(result, tie.follow(result, leader));
  return success();
}

static void convert(OpOperand &operand, Type type) {
  Value tile = operand.get();
  if (tile.getType() == type)
    return;
  OpBuilder builder(operand.getOwner());
  operand.set(ConvertLayoutOp::create(builder, tile.getLoc(), type, tile));
}

LogicalResult LayoutAssigner::run() {
  for (MmaOp op : mmas) {
    if (int64_t needed = llvm::product_of(op.getMethod().getWaves());
        needed != waves)
      return op.emitOpError("is for ")
             << needed << " waves, but the kernel has " << waves;
    offer(op, withLayout(op.getType(), op.getUsualLayout()));
  }
  spread();
  for (MmaOp op : mmas) {
    chooseVectors(op);
    for (OpOperand &operand : op->getOpOperands()) {
      demands.emplace_back(&operand, op.getRequiredType(operand));
      offer(operand.get(), demands.back().second);
    }
    spread();
  }
  for (ConvertLayoutOp op : seeds)
    offer(op, op.getTile().getType());
  spread();

  for (llvm::erase_if(tiles, hasLayout); !tiles.empty();
       llvm::erase_if(tiles, hasLayout)) {
    Value largest = *llvm::max_element(
        tiles, [](Value a, Value b) { return getSize(a) < getSize(b); });
    offer(largest, getContiguousType(largest));
    spread();
  }

  for (const Tie &tie : ties)
    if (failed(enforce(tie)))
      return failure();
  for (auto [operand, type] : demands)
    convert(*operand, type);
  return success();
}

namespace {
struct AssignLayouts : block::impl::AssignLayoutsPassBase<AssignLayouts> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(),
                             [](gpu::GPUFuncOp kernel, const Target &target) {
                               return LayoutAssigner(kernel, target.chip).run();
                             })))
      signalPassFailure();
  }
};
} // namespace
