//===- SplitPhases.cpp - Cut an mma into phases ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Utils/Build.h"
#include "Dialect/Block/Utils/Kernels.h"
#include "rocq/Dialect/Block/Transforms/Passes.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace rocq::block {
#define GEN_PASS_DEF_SPLITPHASESPASS
#include "rocq/Dialect/Block/Transforms/Passes.h.inc"
} // namespace rocq::block

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

namespace {
struct Part {
  int row, column, rows, columns;

  auto operator<=>(const Part &) const = default;
};

/// Splits mmas that share their lhs, and so share their phases.
class Splitter : ImplicitLocOpBuilder {
public:
  explicit Splitter(ArrayRef<MmaOp> mmas)
      : ImplicitLocOpBuilder(mmas.back()->getLoc(), mmas.back()), mmas(mmas),
        last(mmas.back()) {}

  void run();

private:
  Value getPart(Value tile, Part part);
  Value makePart(Value tile, Part part);
  Value getBlocks(Value tile, int64_t rows, Part part);
  void multiply(MmaOp op, Value &accumulators, int row, int column, int firstK);

  ArrayRef<MmaOp> mmas;
  MmaOp last;
  std::map<std::pair<void *, Part>, Value> parts;
};
} // namespace

/// Whether LDS still holds at `user` what `read` found there.
static bool canReadLater(ReadOp read, Operation *user) {
  if (read->getBlock() != user->getBlock() || !read.getIndices().empty())
    return false;
  return std::none_of(
      read->getIterator(), user->getIterator(), [](Operation &op) {
        return isa<BarrierOp, WriteOp, CopyOp>(op) || op.getNumRegions() != 0;
      });
}

/// Moves the cut up to where the data comes from, if that spares registers.
Value Splitter::makePart(Value tile, Part part) {
  RankedTensorType type = getSliceType(tile.getType(), part.rows, part.columns);
  auto cloneForPart = [&](auto op) -> Value {
    auto copy = cast<decltype(op)>(clone(*op));
    copy.setStaticIndices({op.getStaticIndices()[0] + part.row,
                           op.getStaticIndices()[1] + part.column});
    copy->getResult(0).setType(type);
    return copy;
  };
  if (auto read = tile.getDefiningOp<ReadOp>();
      read && canReadLater(read, last))
    return cloneForPart(read);
  if (auto widen = tile.getDefiningOp<WidenOp>())
    return cloneForPart(widen);
  if (auto transpose = tile.getDefiningOp<TransposeOp>())
    return TransposeOp::create(
        *this, type,
        getPart(transpose.getTile(),
                {part.column, part.row, part.columns, part.rows}));
  return createSlice(*this, tile, part.row, part.column, part.rows,
                     part.columns);
}

Value Splitter::getPart(Value tile, Part part) {
  Value &known = parts[{tile.getAsOpaquePointer(), part}];
  if (!known)
    known = makePart(tile, part);
  return known;
}

/// The part of `tile` that goes with `part` of an operand of `rows` x K.
static Part findBlocks(Value tile, int64_t rows, int64_t k, Part part) {
  int blockRows = rows / getRows(tile), blockK = k / getColumns(tile);
  return {part.row / blockRows, part.column / blockK,
          std::max(part.rows / blockRows, 1),
          std::max(part.columns / blockK, 1)};
}

Value Splitter::getBlocks(Value tile, int64_t rows, Part part) {
  return tile ? getPart(tile, findBlocks(tile, rows, last.getK(), part)) : tile;
}

void Splitter::multiply(MmaOp op, Value &accumulators, int row, int column,
                        int firstK) {
  MmaAttr method = op.getMethod();
  int m = method.getPhase()[0], n = method.getPhase()[1];
  int k = method.getPhase()[2];
  if (!accumulators)
    accumulators = getPart(op.getAccumulators(), {row, column, m, n});
  Part left{row, firstK, m, k}, right{column, firstK, n, k};
  Value lhs = getBlocks(op.getLhs(), op.getM(), left);
  Value lhsScales = getBlocks(op.getLhsScales(), op.getM(), left);
  Value rhs = getBlocks(op.getRhs(), op.getN(), right);
  Value rhsScales = getBlocks(op.getRhsScales(), op.getN(), right);
  Value indices = getBlocks(op.getIndices(), op.getN(), right);
  accumulators =
      MmaOp::create(*this, accumulators.getType(), lhs, lhsScales, rhs,
                    rhsScales, indices, accumulators,
                    MmaAttr::get(getContext(), method.getName(),
                                 method.getWaves(), method.getVector(), {}),
                    op.getInterleaved());
}

/// Erases `op` if nothing uses it, and then likewise what it used.
static void eraseIfDead(Operation *op) {
  if (!op || !isOpTriviallyDead(op))
    return;
  llvm::SmallSetVector<Operation *, 8> sources;
  for (Value operand : op->getOperands())
    if (operand.hasOneUse())
      sources.insert(operand.getDefiningOp());
  op->erase();
  for (Operation *source : sources)
    eraseIfDead(source);
}

void Splitter::run() {
  ArrayRef<int64_t> phase = last.getMethod().getPhase();
  std::map<std::tuple<size_t, int, int>, Value> accumulators;
  for (int firstK = 0; firstK < last.getK(); firstK += phase[2])
    for (int row = 0; row < last.getM(); row += phase[0])
      for (int column = 0; column < last.getN(); column += phase[1]) {
        for (auto [index, op] : llvm::enumerate(mmas))
          multiply(op, accumulators[{index, row, column}], row, column, firstK);
        tile::SchedBarrierOp::create(*this);
      }

  auto results = llvm::map_to_vector(
      mmas, [](MmaOp op) -> Value { return op.getAccumulators(); });
  for (auto [place, part] : accumulators) {
    auto [index, row, column] = place;
    Value &result = results[index];
    if (part.getType() != result.getType())
      part = InsertOp::create(*this, part, result, {},
                              ArrayRef<int64_t>{row, column});
    result = part;
  }
  for (auto [op, result] : llvm::zip(mmas, results)) {
    op->replaceAllUsesWith(ValueRange(result));
    eraseIfDead(op);
  }
}

/// Each lane must hold its share of every phase.
static LogicalResult verifyPhases(MmaOp op) {
  if (failed(verifyHasLayouts(op)))
    return failure();
  ArrayRef<int64_t> phase = op.getMethod().getPhase();
  auto fits = [&](Value tile, int64_t rows, int64_t phaseRows) {
    if (!tile)
      return true;
    Part part = findBlocks(tile, rows, op.getK(),
                           {0, 0, int(phaseRows), int(phase[2])});
    return bool(getSliceType(tile.getType(), part.rows, part.columns));
  };
  if (getSliceType(op.getType(), phase[0], phase[1]) &&
      fits(op.getLhs(), op.getM(), phase[0]) &&
      fits(op.getLhsScales(), op.getM(), phase[0]) &&
      fits(op.getRhs(), op.getN(), phase[1]) &&
      fits(op.getRhsScales(), op.getN(), phase[1]))
    return success();
  return op.emitOpError("has phases that are smaller than what its lanes and "
                        "waves span");
}

static LogicalResult splitPhases(gpu::GPUFuncOp kernel, const Target &) {
  SmallVector<SmallVector<MmaOp, 2>> families;
  WalkResult walk = kernel.walk([&](MmaOp op) -> WalkResult {
    if (op.getMethod().getPhase().empty())
      return success();
    auto previous = dyn_cast_or_null<MmaOp>(op->getPrevNode());
    if (!previous || previous.getLhs() != op.getLhs() ||
        previous.getMethod() != op.getMethod() ||
        previous.getType() != op.getType() ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return llvm::is_contained(families.back(), operand.getDefiningOp());
        }))
      families.emplace_back();
    families.back().push_back(op);
    return verifyPhases(op);
  });
  if (walk.wasInterrupted())
    return failure();
  for (ArrayRef<MmaOp> family : families)
    Splitter(family).run();
  return success();
}

namespace {
struct SplitPhases : block::impl::SplitPhasesPassBase<SplitPhases> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), splitPhases)))
      signalPassFailure();
  }
};
} // namespace
