//===- RowKernels.cpp - Kernels that are not matrix products --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/RowKernels.h"
#include "Dialect/Rocq/Transforms/Fusion.h"

#include "Conversion/RocqToBlock/RowEmitter.h"

#include <numeric>

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

constexpr int usualThreads = 256;

namespace {

/// How the threads of a row kernel divide its domain.
struct RowTiling {
  int length, lanesPerRow, threads;
  /// The columns to cover.
  AffineExpr columns;
  /// The lanes loop along their row, which is too long or of unknown length,
  /// rather than leave the rest to other workgroups.
  bool loops = false;

  int getStep() const { return length * lanesPerRow; }
  int getRows() const { return threads / lanesPerRow; }
};

} // namespace

static RowTiling chooseTiling(ProgramBuilder &program, FusedOp group) {
  Block &body = *group.getBody();
  RunNeeds needs = getRunNeeds(program, group);
  bool needsTotals =
      llvm::any_of(llvm::make_pointer_range(body), RowEmitter::needsRowTotal);
  bool converts = llvm::any_of(
      body, [](Operation &op) { return getKind(&op) == OpKind::Conversion; });
  AffineExpr columns = getDomain(program.getShapes(), group).columns;

  // Long runs share the work on a scale among many values. Short ones make each
  // access of a wave contiguous.
  int length = converts ? needs.maxLength : 8;
  std::optional<int64_t> known = getConstant(columns);
  if (!known) {
    int lanes = std::max<int>(program.getTarget().chip.waveSize * 2,
                              needs.blockColumns / length);
    return {length, lanes, lanes, columns, needsTotals};
  }

  int64_t covered = std::max({*known, needs.paddedColumns, int64_t(1)});
  auto countLanes = [&] {
    return int64_t(llvm::PowerOf2Ceil(llvm::divideCeil(covered, length)));
  };
  if (needsTotals) {
    constexpr int mostThreads = 512;
    while (countLanes() > usualThreads && length < needs.maxLength)
      length *= 2;
    bool loops = countLanes() > mostThreads;
    int lanes = loops ? mostThreads : countLanes();
    return {length, lanes, std::max(lanes, usualThreads),
            program.getSize(covered), loops};
  }

  // As many lanes to a row as leave at most an eighth of them idle.
  int lanes = std::min<int64_t>(countLanes(), usualThreads);
  int64_t runs = llvm::divideCeil(covered, length);
  while (lanes > 1 && lanes * length > needs.blockColumns &&
         int64_t(llvm::alignTo(runs, lanes)) * 7 > runs * 8)
    lanes /= 2;
  return {length, lanes, usualThreads, program.getSize(covered)};
}

/// As "reduce_quantize_mxfp4".
static std::string getKernelName(FusedOp group) {
  llvm::SmallSetVector<StringRef, 4> words;
  std::string format;
  for (Operation &op : group.getBody()->without_terminator()) {
    if (getKind(&op) == OpKind::Reduction)
      words.insert("reduce");
    if (getKind(&op) != OpKind::Conversion)
      continue;
    words.insert(op.getName().stripDialect());
    Format last = getConvertedFormat(&op);
    format = "_" + (findPreset(last.str()) ? last.str()
                                           : getInfo(last.element).name.str());
  }
  return words.empty() ? "elementwise" : llvm::join(words, "_") + format;
}

/// Each lane holds one run from start to end, so nothing is loaded twice.
static void emitInRegisters(LaunchBuilder &k, FusedOp group,
                            const RunPlace &place) {
  RowEmitter emitter(k, group, place);
  emitter.reduceRows();
  emitter.storeResults();
}

/// One sweep of the row for each total, and one for the results.
static void emitSweeps(LaunchBuilder &k, FusedOp group, const RunPlace &first,
                       const RowTiling &tiling) {
  SmallVector<std::pair<Operation *, Values>> totals;
  auto getEmitter = [&](Int start) {
    RunPlace place = first;
    place.baseColumn = start;
    place.column = start + first.column;
    RowEmitter emitter(k, group, place);
    for (auto &[op, total] : totals)
      emitter.bindRowTotal(op, total);
    return emitter;
  };

  Int end = max(k.scalar(tiling.columns), 1);
  for (Operation &op : *group.getBody()) {
    if (!RowEmitter::needsRowTotal(&op))
      continue;
    Reduction reduction = RowEmitter::getRowReduction(k, &op);
    Values share = k.loop(0, end, tiling.getStep(), reduction.neutral,
                          [&](Int start, ValueRange sum) {
                            return reduction.combine(
                                sum, getEmitter(start).getRowShare(&op));
                          });
    totals.emplace_back(&op,
                        reduction.acrossLanes(k, share, tiling.lanesPerRow));
  }

  const Shapes &shapes = k.getProgram().getShapes();
  bool storesRuns = llvm::any_of(group.getResults(), [&](Value result) {
    return shapes.getExtent(result) == getDomain(shapes, group);
  });
  k.loop(0, storesRuns ? end : Int(1), tiling.getStep(),
         [&](Int start) { getEmitter(start).storeResults(); });
}

void rocq::lowerPackedRows(ProgramBuilder &program, FusedOp group) {
  Extent domain = getDomain(program.getShapes(), group);
  RowTiling tiling = chooseTiling(program, group);
  AffineExpr across = tiling.loops ? program.getSize(1)
                                   : tiling.columns.ceilDiv(tiling.getStep());
  LaunchBuilder k(program, group.getLoc(), getKernelName(group),
                  tiling.threads);

  RunPlace place =
      dealRuns(k, tiling.length, tiling.lanesPerRow, domain.rows, across);
  place.mayPassEnd = tiling.columns != domain.columns ||
                     !domain.columns.isMultipleOf(tiling.getStep()) ||
                     !getConstant(domain.columns);

  if (tiling.loops)
    emitSweeps(k, group, place, tiling);
  else
    emitInRegisters(k, group, place);
  k.launch(domain.rows.ceilDiv(tiling.getRows()) * across);
}
