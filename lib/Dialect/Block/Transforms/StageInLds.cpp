//===- StageInLds.cpp - Pass tiles through LDS ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Analysis/Decoding.h"
#include "Dialect/Block/Utils/Build.h"
#include "Dialect/Block/Utils/Kernels.h"
#include "rocq/Dialect/Block/Transforms/Passes.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"
#include "rocq/Layout/Banks.h"
#include "rocq/Planning/Schedule.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace rocq::block {
#define GEN_PASS_DEF_STAGEINLDSPASS
#include "rocq/Dialect/Block/Transforms/Passes.h.inc"
} // namespace rocq::block

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// Of the widest access.
static constexpr int accessBits = 128;
static constexpr int64_t origin[] = {0, 0};

namespace {
class Stager : ImplicitLocOpBuilder {
public:
  Stager(gpu::GPUFuncOp kernel, const Chip &chip)
      : ImplicitLocOpBuilder(kernel.getLoc(), kernel), kernel(kernel),
        chip(chip) {}

  LogicalResult run();

private:
  Value allocate(Type reader, int rows, Type writer = {});
  RankedTensorType getLoadedType(Value tile, int laneRows,
                                 int leastWidth) const;
  RankedTensorType getPackedType(Value tile) const;
  Value endViewWith(LoadOp load);
  void stageOperands(scf::ForOp loop);
  void stageOperand(Value tile);
  Value loadForStaging(LoadOp load, int laneRows);
  void decodeInPlace(Value tile);
  void stageConversion(ConvertLayoutOp op);
  LogicalResult stageSlices(scf::ForOp loop, ArrayRef<SliceOp> slices);

  gpu::GPUFuncOp kernel;
  const Chip &chip;
  /// What the most demanding loop takes once it is pipelined. So much is free
  /// for use after that loop.
  int64_t loopBytes = 0;
};
} // namespace

static int64_t getRowBytes(Value tile) {
  return llvm::divideCeil(getColumns(tile) * getBits(tile), 8);
}

/// A buffer for `rows` rows like those of `reader`. Its swizzle also suits
/// `writer`, if there is one.
Value Stager::allocate(Type reader, int rows, Type writer) {
  int columns = cast<RankedTensorType>(reader).getDimSize(1);
  int elementBits = getElementTypeOrSelf(reader).getIntOrFloatBitWidth();
  auto getSwizzle = [&](int bits) {
    const Layout &read = getLayout(reader).getValue();
    int height = getLinearExtent(rows), width = getLinearExtent(columns);
    return LayoutAttr::get(
        getContext(),
        writer ? findSwizzle(chip.banks, getLayout(writer).getValue(), read,
                             height, width, bits)
               : findSwizzle(chip.banks, read, height, width, bits));
  };
  bool hasPlanes = elementBits == 6;
  InsertionGuard guard(*this);
  while (auto loop =
             getInsertionPoint()->getParentOfType<LoopLikeOpInterface>())
    setInsertionPoint(loop);
  return AllocOp::create(
      *this,
      LdsType::get(getContext(), rows, columns, getElementTypeOrSelf(reader),
                   getSwizzle(hasPlanes ? highPlaneBits : elementBits),
                   hasPlanes ? getSwizzle(lowPlaneBits) : nullptr),
      /*offset=*/nullptr);
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

static bool isMultiplied(Value tile) {
  return llvm::any_of(tile.getUsers(), [&](Operation *user) {
    auto mma = dyn_cast<MmaOp>(user);
    return mma ? tile == mma.getLhs() || tile == mma.getRhs()
               : isa<TransposeOp>(user) && isMultiplied(user->getResult(0));
  });
}

static bool isPacked(Value tile) {
  return cast<LoadOp>(findDecoding(tile).front())
             .getView()
             .getType()
             .getPanelRows() >= fragmentRows;
}

/// The instruction for which each lane needs whole rows of these weights; or
/// null.
static const MatrixInstruction *findWholeReader(Value tile) {
  for (Operation *user : tile.getUsers())
    if (auto mma = dyn_cast<MmaOp>(user); mma && mma.getRhs() == tile)
      if (MmaAttr method = mma.getMethod();
          method.getInstruction().holdsWholeRows(int(method.getVector()[1])))
        return &method.getInstruction();
  return nullptr;
}

/// An operand's layout takes a few bytes from each of many rows, and the same
/// for several waves. Only memory that is packed in that order serves it well,
/// and only if no two lanes would widen the same weights.
static bool needsStaging(Value tile) {
  return !findDecoding(tile).empty() && isMultiplied(tile) &&
         (findWholeReader(tile) ||
          (!isPacked(tile) && !tile.getDefiningOp<WidenOp>()));
}

static bool canCopy(LoadOp load, const Chip &chip) {
  constexpr int accessBytes = accessBits / 8;
  ViewType view = load.getView().getType();
  return chip.has(Feature::WideLdsLoads) && !load.getCoherent() &&
         load.getView().getDefiningOp<ViewOp>() &&
         (getBits(load) != 6 || view.getPanel()) &&
         llvm::isPowerOf2_32(getColumns(load)) &&
         getRowBytes(load) % accessBytes == 0 &&
         view.getStrideBytes().isMultipleOf(accessBytes) &&
         (view.getColumns() * getBits(load)).isMultipleOf(accessBits);
}

/// Each lane loads a vector of a row. If the reader takes vectors of `laneRows`
/// down the columns, each lane loads several rows and so transposes a block.
RankedTensorType Stager::getLoadedType(Value tile, int laneRows,
                                       int leastWidth) const {
  int rows = getLinearExtent(getRows(tile));
  int columns = getLinearExtent(getColumns(tile));
  int waves = countWaves(kernel, chip);
  int width = llvm::bit_ceil<unsigned>(accessBits / getBits(tile));
  if (laneRows > 1) {
    int share = rows * columns / (waves * chip.waveSize);
    laneRows = std::min(laneRows, width / 2);
    width = std::clamp(share / laneRows, width / 4, width);
  }
  width = std::min(std::max(width, leastWidth), columns);
  // Every thread takes part in every load, or some would load rows twice.
  // A load from pages keeps its height, of which its row is a multiple.
  auto load = tile.getDefiningOp<LoadOp>();
  int turn =
      columns == getColumns(tile) && load &&
              !load.getView().getDefiningOp<PagedViewOp>()
          ? std::max(waves * chip.waveSize * width * laneRows / columns, 1)
          : 1;
  auto type = getTileType(tile).clone(
      {int64_t(llvm::alignTo(getRows(tile), turn)), getColumns(tile)});
  rows = getLinearExtent(type.getDimSize(0));
  return withLayout(type,
                    Layout::identity(width, Dim::Register, Dim::Column) *
                        Layout::identity(laneRows, Dim::Register, Dim::Row) *
                        getBlockedLayout(rows / laneRows, columns / width, 1,
                                         chip.waveSize, waves));
}

/// Lanes hold packed weights as they were arranged, and the waves share them
/// out.
RankedTensorType Stager::getPackedType(Value tile) const {
  const MatrixInstruction &instruction = *findWholeReader(tile);
  int rows = getRows(tile), columns = getColumns(tile),
      waves = countWaves(kernel, chip);
  int down = std::min(waves, rows / instruction.m);
  Layout layout =
      instruction.dealVectors(columns,
                              instruction.k / instruction.getLaneGroups()) *
      Layout::identity(rows / instruction.m / down, Dim::Register, Dim::Row) *
      Layout::identity(down, Dim::Wave, Dim::Row);
  for (; down < waves; down *= 2)
    layout.append(Dim::Wave, Point());
  return withLayout(tile.getType(), layout);
}

/// Decodes `tile` in the layout of `type`. Its users are left for the caller.
static void retypeDecoding(Value tile, Type type) {
  for (Operation *op : findDecoding(tile)) {
    Value result = op->getResult(0);
    result.setType(getProjectedType(type, getRows(result), getColumns(result),
                                    getElementTypeOrSelf(result)));
  }
}

/// The view of `load`, cut off after its rows, so that padding reads no memory.
Value Stager::endViewWith(LoadOp load) {
  auto view = load.getView().getDefiningOp<ViewOp>();
  if (!view)
    return load.getView();
  Int end = toInt(*this, view.getRow()) + toInt(*this, load.getRow());
  end = end + getRows(load);
  if (view.getEndRow())
    end = min(end, Int(*this, view.getEndRow()));
  Value endRow = end.get(*this);
  auto cut = cast<ViewOp>(clone(*view));
  cut.getEndRowMutable().assign(endRow);
  return cut;
}

Value Stager::loadForStaging(LoadOp load, int laneRows) {
  RankedTensorType type = getLoadedType(load, laneRows, /*leastWidth=*/1);
  Value view =
      type.getDimSize(0) == getRows(load) ? load.getView() : endViewWith(load);
  return LoadOp::create(*this, type, view, load.getIndices(),
                        load.getStaticIndices(), load.getInBounds(),
                        load.getNontemporal(), load.getCoherent());
}

/// What needs decoding is decoded once, on its way to LDS.
void Stager::stageOperand(Value tile) {
  Operation *op = tile.getDefiningOp();
  auto load = isPacked(tile) ? nullptr : dyn_cast<LoadOp>(op);
  setInsertionPointAfter(op);
  setLoc(op->getLoc());
  int laneRows =
      TileLayout(tile).getLinear().getVectorLength(Dim::Register, Dim::Row);
  auto users = llvm::to_vector(tile.getUsers());
  Type type = tile.getType();
  Value buffer;
  SmallVector<Value, 1> tokens;
  // Around a branch the barrier comes too soon after a copy for it to arrive.
  bool branches = !op->getBlock()->getOps<scf::IfOp>().empty();
  if (load && laneRows == 1 && !branches && canCopy(load, chip)) {
    buffer = allocate(type, getRows(load));
    tokens.push_back(CopyOp::create(*this, load.getView(), load.getIndices(),
                                    load.getStaticIndices(), buffer,
                                    load.getInBounds()));
  } else {
    Value rows = load ? loadForStaging(load, laneRows) : tile;
    // Eight codes of any format are whole bytes.
    Type loaded = load ? rows.getType()
                  : isPacked(tile)
                      ? getPackedType(tile)
                      : getLoadedType(tile, laneRows, /*leastWidth=*/8);
    bool writesAlongRows = laneRows == 1 && !isPacked(tile);
    buffer = allocate(type, getRows(rows), writesAlongRows ? Type() : loaded);
    if (!load)
      retypeDecoding(tile, loaded);
    WriteOp::create(*this, rows, {}, origin, buffer);
  }
  // As late as can be, so that the other loads are issued before the wait.
  auto canPass = [&](Operation *next) {
    return (isMemoryEffectFree(next) ||
            isa<LoadOp, CopyOp, WriteOp, ReadOp, BarrierOp>(next)) &&
           llvm::none_of(
               users, [&](Operation *user) { return next->isAncestor(user); });
  };
  bool hasBarrier = false;
  for (; canPass(&*getInsertionPoint());
       setInsertionPointAfter(&*getInsertionPoint()))
    hasBarrier |= isa<BarrierOp>(*getInsertionPoint());
  if (!hasBarrier || !tokens.empty())
    BarrierOp::create(*this, tokens);
  Value read = ReadOp::create(*this, type, buffer, {}, origin);
  for (Operation *user : users)
    user->replaceUsesOfWith(tile, read);
  if (load)
    load.erase();
}

/// Each lane decodes what it will multiply, along the rows as they lie in
/// memory.
void Stager::decodeInPlace(Value tile) {
  Type type = tile.getType();
  const Layout &held = getLayout(type).getValue();
  SmallVector<Point> registers(held.getBases(Dim::Register));
  llvm::sort(registers);
  Layout inOrder;
  for (Point basis : registers)
    inOrder.append(Dim::Register, basis);
  for (Dim index : {Dim::Lane, Dim::Wave})
    for (Point basis : held.getBases(index))
      inOrder.append(index, basis);
  retypeDecoding(tile, withLayout(type, inOrder));
  setInsertionPointAfterValue(tile);
  auto renamed = ConvertLayoutOp::create(*this, type, tile);
  tile.replaceAllUsesExcept(renamed, renamed);
}

void Stager::stageOperands(scf::ForOp loop) {
  SmallVector<Value> operands;
  for (Operation &op : *loop.getBody())
    llvm::copy_if(op.getResults(), std::back_inserter(operands), needsStaging);
  if (loop->removeAttr(BlockDialect::directAttrName)) {
    for (Value tile : operands)
      if (!tile.getDefiningOp<LoadOp>())
        decodeInPlace(tile);
    return;
  }
  int64_t bytes = 0;
  for (Value tile : operands) {
    bytes += getRows(tile) * getRowBytes(tile);
    stageOperand(tile);
  }
  if (bytes == 0)
    return;
  // The next step overwrites the buffers.
  setInsertionPoint(loop.getBody()->getTerminator());
  BarrierOp::create(*this, ValueRange());
  if (auto stages =
          loop->getAttrOfType<IntegerAttr>(BlockDialect::stagesAttrName))
    bytes *= Schedule(chip, stages.getInt()).ldsSlots;
  loopBytes = std::max(loopBytes, bytes);
}

//===----------------------------------------------------------------------===//
// Conversions and slices
//===----------------------------------------------------------------------===//

void Stager::stageConversion(ConvertLayoutOp op) {
  if (TileLayout(op.getTile()).hasSameLanes(TileLayout(op.getType())))
    return;
  setInsertionPoint(op);
  setLoc(op.getLoc());
  Value buffer = allocate(op.getType(), getRows(op), op.getTile().getType());
  WriteOp::create(*this, op.getTile(), {}, origin, buffer);
  BarrierOp::create(*this, ValueRange());
  op.replaceAllUsesWith(
      ReadOp::create(*this, op.getType(), buffer, {}, origin).getResult());
  if (op->getParentOfType<LoopLikeOpInterface>())
    BarrierOp::create(*this, ValueRange());
  op.erase();
}

static bool walksRows(scf::ForOp loop, SliceOp slice) {
  Value tile = slice.getTile();
  return loop.getNumResults() == 0 && loop.isDefinedOutsideOfLoop(tile) &&
         isZeroInteger(loop.getLowerBound()) &&
         isConstantIntValue(loop.getUpperBound(), getRows(tile)) &&
         isConstantIntValue(loop.getStep(), getRows(slice)) &&
         getLinearExtent(getRows(tile)) % getRows(slice) == 0 &&
         getColumns(slice) == getColumns(tile);
}

/// Puts a loop over rounds around `loop`. Each round writes as many rows as
/// there is room for, and `loop` then reads its slices of those.
LogicalResult Stager::stageSlices(scf::ForOp loop, ArrayRef<SliceOp> slices) {
  int64_t rowBytes = 0;
  int rows = 1, allRows = 1;
  for (SliceOp slice : slices) {
    if (!walksRows(loop, slice))
      return slice.emitOpError(
          "at a run-time row must take whole rows, in a "
          "loop that walks all of them and has no results");
    allRows = getRows(slice.getTile());
    rowBytes += getRowBytes(slice);
    rows = std::max(rows, getRows(slice));
    for (Point basis :
         TileLayout(slice.getTile()).getLinear().getBases(Dim::Lane))
      rows = std::max(rows, 2 * basis.row);
  }
  // A persistent loop keeps its slots, which hold the next trip's tiles.
  int64_t room = loopBytes;
  if (loop->getParentOp()->hasAttr(BlockDialect::persistentAttrName))
    room = chip.ldsBytesPerWorkgroup - loopBytes;
  while (allRows % (2 * rows) == 0 && 2 * rows * rowBytes <= room)
    rows *= 2;

  setInsertionPoint(loop);
  setLoc(loop.getLoc());
  auto buffers = llvm::map_to_vector(slices, [&](SliceOp slice) {
    return allocate(slice.getType(), rows, slice.getTile().getType());
  });
  Value row = loop.getInductionVar(), roundRows = Int(rows).get(*this);
  Int first = 0;
  if (rows < allRows) {
    auto rounds =
        scf::ForOp::create(*this, loop.getLowerBound(), loop.getUpperBound(),
                           roundRows, {}, nullptr, /*unsignedCmp=*/true);
    loop->moveBefore(rounds.getBody()->getTerminator());
    loop.setUpperBound(roundRows);
    first = Int(*this, rounds.getInductionVar());
    setInsertionPoint(loop);
  }
  BarrierOp::create(*this, ValueRange());
  Indices round(*this, first, 0);
  for (auto [slice, buffer] : llvm::zip(slices, buffers))
    WriteOp::create(*this, SliceOp(slice).getTile(), round.values,
                    round.constants, buffer);
  BarrierOp::create(*this, ValueRange());

  auto uses = llvm::to_vector(llvm::make_pointer_range(row.getUses()));
  setInsertionPointToStart(loop.getBody());
  Value rowInTile = (first + Int(*this, row)).get(*this);
  for (OpOperand *use : uses)
    use->set(rowInTile);
  for (auto [index, buffer] : llvm::enumerate(buffers)) {
    SliceOp slice = slices[index];
    setInsertionPoint(slice);
    slice.replaceAllUsesWith(ReadOp::create(*this, slice.getType(), buffer, row,
                                            slice.getStaticIndices())
                                 .getResult());
    slice.erase();
  }
  return success();
}

LogicalResult Stager::run() {
  SmallVector<scf::ForOp> loops;
  SmallVector<ConvertLayoutOp> conversions;
  llvm::MapVector<scf::ForOp, SmallVector<SliceOp>> slices;
  WalkResult walk = kernel.walk([&](Operation *op) -> WalkResult {
    if (failed(verifyHasLayouts(op)))
      return failure();
    if (auto loop = dyn_cast<scf::ForOp>(op))
      loops.push_back(loop);
    if (auto conversion = dyn_cast<ConvertLayoutOp>(op))
      conversions.push_back(conversion);
    auto slice = dyn_cast<SliceOp>(op);
    if (!slice || slice.getIndices().empty())
      return success();
    scf::ForOp loop = scf::getForInductionVarOwner(slice.getIndices().front());
    if (!loop)
      return LogicalResult(
          op->emitOpError("at a run-time row needs the counter of a loop"));
    slices[loop].push_back(slice);
    return success();
  });
  if (walk.wasInterrupted())
    return failure();

  for (scf::ForOp loop : loops)
    stageOperands(loop);
  for (ConvertLayoutOp conversion : conversions)
    stageConversion(conversion);
  for (auto &[loop, taken] : slices)
    if (failed(stageSlices(loop, taken)))
      return failure();
  return success();
}

namespace {
struct StageInLds : block::impl::StageInLdsPassBase<StageInLds> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(),
                             [](gpu::GPUFuncOp kernel, const Target &target) {
                               return Stager(kernel, target.chip).run();
                             })))
      signalPassFailure();
  }
};
} // namespace
