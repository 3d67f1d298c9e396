//===- Rows.cpp - Kernels without a matrix instruction --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Rows.h"

#include "Conversion/RocqToBlock/Copy.h"
#include "Conversion/RocqToBlock/FindScales.h"
#include "Conversion/RocqToBlock/FusionEmitter.h"
#include "Conversion/RocqToBlock/Routing/Routing.h"

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

constexpr int usualThreads = 256;

namespace {

/// How the workgroups of a row kernel divide its domain.
struct RowTiling {
  /// The elements of a tile for each thread, and the threads for each row.
  int vector, threadsPerRow, threads;
  /// The columns to cover.
  AffineExpr covered;
  /// A workgroup sweeps its rows, which are too long or of unknown length,
  /// rather than leave the rest to others.
  bool sweeps = false;

  int getRows() const { return threads / threadsPerRow; }
  int getColumns() const { return vector * threadsPerRow; }
};

/// What the formats of a fusion ask of its tiles.
struct FormatNeeds {
  explicit FormatNeeds(FusedOp fusion);

  bool converts = false;
  /// A thread's elements stay within a block.
  int maxVector = 32;
  /// A tile holds whole blocks, if it is to find their scales or rotate them.
  int minColumns = 1;
};

} // namespace

FormatNeeds::FormatNeeds(FusedOp fusion) {
  for (Operation &op : fusion.getBody()->without_terminator()) {
    if (auto rotation = dyn_cast<HadamardOp>(op))
      minColumns = std::max(minColumns, int(rotation.getBlockSize()));
    if (getKind(&op) != OpKind::Conversion)
      continue;
    converts = true;
    Format format = getConvertedFormat(&op);
    if (format.blockColumns == Format::whole)
      continue;
    maxVector = std::min(maxVector, format.blockColumns);
    if (isa<QuantizeOp>(op) && !findsScalesApart(format))
      minColumns = std::max(minColumns, format.blockColumns);
  }
}

static RowTiling chooseTiling(ProgramBuilder &program, FusedOp fusion) {
  FormatNeeds needs(fusion);
  bool needsTotals = llvm::any_of(llvm::make_pointer_range(*fusion.getBody()),
                                  FusionEmitter::needsRowTotal) ||
                     !fusion.getOps<TopKOp>().empty();
  AffineExpr columns = getDomain(program.getShapes(), fusion).columns;

  // Long vectors share the work on a scale among many values. Short ones make
  // each access of a wave contiguous.
  int vector = needs.converts ? needs.maxVector : 8;
  while (vector * usualThreads < needs.minColumns && vector < needs.maxVector)
    vector *= 2;
  std::optional<int64_t> known = getConstant(columns);
  if (!known) {
    int threads = std::max(program.getTarget().chip.waveSize * 2,
                           needs.minColumns / vector);
    return {vector, threads, threads, columns, needsTotals};
  }

  int64_t covered =
      std::max({*known, getPaddedColumns(program, fusion), int64_t(1)});
  auto countThreads = [&] {
    return int64_t(llvm::PowerOf2Ceil(llvm::divideCeil(covered, vector)));
  };
  if (needsTotals) {
    constexpr int mostThreads = 512;
    while (countThreads() > usualThreads && vector < needs.maxVector)
      vector *= 2;
    bool sweeps = countThreads() > mostThreads;
    int threads = sweeps ? mostThreads : int(countThreads());
    return {vector, threads, std::max(threads, usualThreads),
            program.getSize(covered), sweeps};
  }

  // As many threads to a row as leave at most an eighth of them idle.
  int threads = int(std::min<int64_t>(countThreads(), usualThreads));
  int64_t vectors = llvm::divideCeil(covered, vector);
  while (threads > 1 && threads * vector > needs.minColumns &&
         int64_t(llvm::alignTo(vectors, threads)) * 7 > vectors * 8)
    threads /= 2;
  if (covered >= needs.minColumns)
    threads = std::max(threads, needs.minColumns / vector);
  return {vector, threads, std::max(threads, usualThreads),
          program.getSize(covered)};
}

/// As "reduce_quantize_mxfp4".
static std::string getKernelName(FusedOp fusion) {
  llvm::SmallSetVector<StringRef, 4> words;
  std::string format;
  for (Operation &op : fusion.getBody()->without_terminator()) {
    if (getKind(&op) == OpKind::Reduction)
      words.insert("reduce");
    if (getKind(&op) == OpKind::Scatter)
      words.insert("scatter");
    if (isa<TopKOp, GatherRowsOp, HadamardOp>(op))
      words.insert(op.getName().stripDialect());
    if (getKind(&op) != OpKind::Conversion)
      continue;
    words.insert(op.getName().stripDialect());
    Format last = getConvertedFormat(&op);
    format = "_" + (findPreset(last.str()) ? last.str()
                                           : getInfo(last.element).name.str());
  }
  return words.empty() ? "elementwise" : llvm::join(words, "_") + format;
}

/// One sweep of the rows for each total, and one for the results.
static void emitSweeps(LaunchBuilder &k, FusedOp fusion, TilePlace place,
                       const RowTiling &tiling, const QuantizedTile &scales) {
  SmallVector<std::pair<Operation *, Values>> totals;
  auto getEmitter = [&](Int column) {
    place.baseColumn = column;
    FusionEmitter emitter(k, fusion, place);
    emitter.bindScales(scales);
    for (auto &[op, total] : totals)
      emitter.bindRowTotal(op, total);
    return emitter;
  };

  Int end = max(k.scalar(tiling.covered), 1);
  for (Operation &op : *fusion.getBody()) {
    if (!FusionEmitter::needsRowTotal(&op))
      continue;
    // The loop carries a share for each thread, so that none waits for another.
    SmallVector<RowReduction> reductions = FusionEmitter::getReductions(&op);
    int shares = tiling.threadsPerRow;
    Values total = sweep(k, 0, end, place.columns, reductions, place.rows,
                         shares, [&](Int column) {
                           return getEmitter(column).getRowShare(&op, shares);
                         });
    for (auto [reduction, tile] : llvm::zip(reductions, total))
      tile = reduction.reduce(k, tile, place.rows, 1);
    totals.emplace_back(&op, total);
  }

  const Shapes &shapes = k.getProgram().getShapes();
  if (llvm::none_of(fusion.getResults(), [&](Value result) {
        return shapes.getExtent(result) == getDomain(shapes, fusion);
      }))
    return getEmitter(0).storeResults();
  k.loop(0, end, place.columns,
         [&](Int column) { getEmitter(column).storeResults(); });
}

/// A sparsify keeps what its operand's blocks share. Its kernel leaves out the
/// parts that no one row owns.
static void copySharedParts(ProgramBuilder &program, SparsifyOp op) {
  for (StoragePart part : getParts(op.getType())) {
    if (part == StoragePart::Factor ||
        (isOfBlocks(part) && op.getType().getFormat().blockRows != 1))
      copyBuffer(program, op.getLoc(), program.getStorage(op.getInput())[part],
                 program.getStorage(op)[part], program.getBytes(op, part));
  }
}

/// With `searched`, the kernel finds the scales of that quantize itself.
static plan::LaunchOp launchRows(ProgramBuilder &program, FusedOp fusion,
                                 QuantizeOp searched, SortByExpertOp sort) {
  Extent domain = getDomain(program.getShapes(), fusion);
  RowTiling tiling = chooseTiling(program, fusion);
  AffineExpr across = tiling.sweeps
                          ? program.getSize(1)
                          : tiling.covered.ceilDiv(tiling.getColumns());
  LaunchBuilder k(program, fusion.getLoc(),
                  (sort ? "sort_" : "") + getKernelName(fusion),
                  tiling.threads);
  AffineExpr sorting =
      sort ? countWorkgroups(program, sort) : program.getSize(0);
  Int sorters = k.scalar(sorting);
  auto emitRows = [&] {
    TilePlace place =
        dealTiles(k, tiling.getRows(), tiling.getColumns(), across, sorters);
    place.inBounds = tiling.covered == domain.columns &&
                     getConstant(domain.columns) &&
                     domain.columns.isMultipleOf(place.columns);
    QuantizedTile scales;
    if (searched)
      scales = findScalesOfFewRows(k, searched, sorters);
    if (tiling.sweeps)
      return emitSweeps(k, fusion, place, tiling, scales);
    FusionEmitter emitter(k, fusion, place);
    emitter.bindScales(scales);
    emitter.storeResults();
  };
  if (sort) {
    k.when(k.workgroup() < sorters, [&] { emitSort(k, sort); });
    k.when(k.workgroup() >= sorters, emitRows);
  } else {
    emitRows();
  }

  AffineExpr down = domain.rows.ceilDiv(tiling.getRows());
  // A tensor with no rows has scales all the same, which a workgroup must
  // store.
  if (searched && !program.getStorage(searched).packed &&
      getConstant(down).value_or(0) == 0)
    return k.launch(down * across + sorting + 1);
  return k.launch(down * across + sorting);
}

static SmallVector<plan::LaunchOp>
launchManyRows(ProgramBuilder &program, FusedOp fusion, SortByExpertOp sort) {
  SmallVector<plan::LaunchOp> launches;
  for (auto quantize : fusion.getOps<QuantizeOp>())
    launches.append(findScales(program, quantize));
  launches.push_back(launchRows(program, fusion, /*searched=*/nullptr, sort));
  return launches;
}

SmallVector<plan::LaunchOp>
rocq::lowerRows(ProgramBuilder &program, FusedOp fusion, SortByExpertOp sort) {
  AffineExpr rows = getDomain(program.getShapes(), fusion).rows;
  auto quantize = dyn_cast<QuantizeOp>(fusion.getBody()->front());
  int64_t few = quantize ? getFewRows(program, quantize) : 0;
  SmallVector<plan::LaunchOp> launches;
  if (few != 0 && !getConstant(rows)) {
    launches = {launchRows(program, fusion, quantize, sort)};
    launches.front().setWhen(rows, 0, few);
    for (plan::LaunchOp launch : launchManyRows(program, fusion, sort))
      launches.emplace_back(launch).setWhen(rows, few + 1, INT64_MAX);
  } else if (few != 0 && *getConstant(rows) <= few) {
    launches = {launchRows(program, fusion, quantize, sort)};
  } else {
    launches = launchManyRows(program, fusion, sort);
  }
  for (Value result : fusion.getYield().getOperands())
    if (auto sparsify = result.getDefiningOp<SparsifyOp>())
      copySharedParts(program, sparsify);
  return launches;
}
