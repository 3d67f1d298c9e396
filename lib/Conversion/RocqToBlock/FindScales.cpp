//===- FindScales.cpp - Scales that span many workgroups ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup sweeps a block, and writes its scale. Where that would take long,
// several share the block and write their ranges, and a second launch joins
// these. Ranges are maxima, so the order changes no bit. A small tensor needs
// no launch: every workgroup that quantizes a part of it sweeps it all first.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/FindScales.h"

#include "Conversion/RocqToBlock/RowReduction.h"

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

namespace {

/// Finds either the factor of a quantize, or its scales.
class ScaleSearch {
public:
  ScaleSearch(ProgramBuilder &program, QuantizeOp op, bool isFactor);

  SmallVector<plan::LaunchOp> launch();
  /// Searches the one block in `k`, and adds to `found`.
  void emitAlone(LaunchBuilder &k, QuantizedTile &found, Int storer);
  bool hasOneBlock() const { return blocks == 1; }

  /// What a workgroup that is alone loads before it waits.
  static constexpr int loneTileValues = 1 << 14;

private:
  static constexpr int threads = 256, vector = 8;

  Values measureShare(LaunchBuilder &k, Int block, Int sharer) const;
  Values join(LaunchBuilder &k, Values range) const;
  void choose(LaunchBuilder &k, ValueRange range, QuantizedTile &found) const;
  void store(LaunchBuilder &k, Int block, const QuantizedTile &found) const;
  void finish(LaunchBuilder &k, Int block, ValueRange range) const;

  ProgramBuilder &program;
  Value input, result;
  Format format;
  ScaleRule rule;
  bool isFactor;
  SmallVector<RowReduction> reductions;
  /// The rows of one matrix and the columns, and those of a block.
  Extent matrix, extent;
  /// The blocks along each matrix, and in all.
  AffineExpr down, across, blocks;
  int tileValues = threads * vector;
  /// The workgroups that share a block: a power of two.
  int sharers;
};

} // namespace

static int toPowerOfTwo(int64_t count, int least, int most) {
  return int(std::clamp<uint64_t>(llvm::PowerOf2Ceil(count), least, most));
}

ScaleSearch::ScaleSearch(ProgramBuilder &program, QuantizeOp op, bool isFactor)
    : program(program), input(op.getInput()), result(op.getResult()),
      format(op.getType().getFormat()), rule(op.getRule()), isFactor(isFactor),
      reductions(getRangeReductions(op.getContext(), format.hasZeroPoints)) {
  Shape shape = program.getShapes().getShape(input);
  down = across = blocks = program.getSize(1);
  extent = matrix = program.getShapes().getExtent(input);
  if (!isFactor) {
    Shape scales = getPartShape(op.getType(), shape, StoragePart::Scales);
    blocks = getProduct(scales, program.getContext());
    across = scales.back();
    if (shape.size() > 1) {
      extent.rows = matrix.rows = shape.end()[-2];
      down = scales.end()[-2];
    }
    if (format.blockRows != Format::whole)
      extent.rows = program.getSize(format.blockRows);
    if (format.blockColumns != Format::whole)
      extent.columns = program.getSize(format.blockColumns);
  }

  std::optional<int64_t> rows = getConstant(extent.rows);
  std::optional<int64_t> columns = getConstant(extent.columns);
  int valuesPerWorkgroup = 8 * tileValues;
  if (rows && columns)
    sharers = toPowerOfTwo(*rows * *columns / valuesPerWorkgroup, 1, 1024);
  else
    sharers = blocks == 1 ? 256 : 16;
}

Values ScaleSearch::join(LaunchBuilder &k, Values range) const {
  for (auto [reduction, side] : llvm::zip(reductions, range))
    side = reduction.reduce(k, side, 1, 1);
  return range;
}

/// The range of those tiles of a block that fall to one sharer.
Values ScaleSearch::measureShare(LaunchBuilder &k, Int block,
                                 Int sharer) const {
  Int height = k.scalar(extent.rows), width = k.scalar(extent.columns);
  Int blockRow = block / k.scalar(across);
  Int top = blockRow % k.scalar(down) * height;
  Int left = block % k.scalar(across) * width;
  height = min(height, k.scalar(matrix.rows) - top);
  width = min(width, k.scalar(matrix.columns) - left);
  top = top + blockRow / k.scalar(down) * k.scalar(matrix.rows);

  int tileColumns = toPowerOfTwo(
      getConstant(extent.columns).value_or(tileValues), vector, tileValues);
  TilePlace place{.rows = tileValues / tileColumns,
                  .columns = tileColumns,
                  .endRow = top + height,
                  .inBounds = matrix.columns.isMultipleOf(tileColumns)};
  Int tilesAcross = ceilDiv(width, place.columns);
  Int tiles = ceilDiv(height, place.rows) * tilesAcross;
  int shares = place.columns / vector;
  return join(k, sweep(k, sharer, tiles, sharers, reductions, place.rows,
                       shares, [&](Int index) {
                         place.baseRow = top + index / tilesAcross * place.rows;
                         place.baseColumn =
                             left + index % tilesAcross * place.columns;
                         return measure(k, loadTile(k, place, input), shares,
                                        format.hasZeroPoints, isFactor);
                       }));
}

void ScaleSearch::choose(LaunchBuilder &k, ValueRange range,
                         QuantizedTile &found) const {
  if (isFactor) {
    found.factor = block::ChooseFactorOp::create(
        k, RankedTensorType::get({1, 1}, k.getF32Type()), format, range[0]);
    return;
  }
  auto chosen =
      block::ChooseScalesOp::create(k, format, rule, range, found.factor);
  found.scales = chosen.getScales();
  found.zeroPoints = chosen.getZeroPoints();
}

void ScaleSearch::store(LaunchBuilder &k, Int block,
                        const QuantizedTile &found) const {
  auto storePart = [&](Value tile, Value buffer) {
    storeBlocks(k, {.rows = 1, .columns = 1, .baseRow = block}, tile, buffer,
                block::ViewType::get(blocks, program.getSize(1),
                                     getElementTypeOrSelf(tile)),
                Format::whole);
  };
  Storage storage = program.getStorage(result);
  if (isFactor)
    return storePart(found.factor, storage.factor);
  storePart(found.scales, storage.scales);
  if (format.hasZeroPoints)
    storePart(found.zeroPoints, storage.zeroPoints);
}

void ScaleSearch::finish(LaunchBuilder &k, Int block, ValueRange range) const {
  QuantizedTile found;
  if (!isFactor)
    found.factor = loadFactorTile(k, result);
  choose(k, range, found);
  store(k, block, found);
}

void ScaleSearch::emitAlone(LaunchBuilder &k, QuantizedTile &found,
                            Int storer) {
  sharers = 1;
  int64_t values =
      getConstant(extent.rows * extent.columns).value_or(loneTileValues);
  tileValues = toPowerOfTwo(values, tileValues, loneTileValues);
  choose(k, measureShare(k, 0, 0), found);
  if (!program.getStorage(result).packed)
    k.when(k.workgroup() == storer, [&] { store(k, 0, found); });
}

SmallVector<plan::LaunchOp> ScaleSearch::launch() {
  StringRef name = isFactor ? "factor" : "scales";
  LaunchBuilder find(program, result.getLoc(), "find_" + name, threads);
  Int block = find.workgroup() / sharers, sharer = find.workgroup() % sharers;
  Values range = measureShare(find, block, sharer);
  if (sharers == 1) {
    finish(find, block, range);
    return {find.launch(blocks)};
  }

  // A block's row has one side of every sharer's range, and then the other.
  auto type = block::ViewType::get(
      blocks, program.getSize(int64_t(range.size()) * sharers),
      find.getI32Type());
  Value ranges = program.createBufferFor(result, type.getBytes());
  Value view = block::createView(find, find.write(ranges), type, block, sharer);
  for (auto [index, side] : llvm::enumerate(range))
    block::createStore(find, side, view, 0, int64_t(index) * sharers,
                       /*inBounds=*/true);
  plan::LaunchOp first = find.launch(blocks * sharers);

  LaunchBuilder k(program, result.getLoc(), "join_" + name,
                  program.getTarget().chip.waveSize);
  view = block::createView(k, k.read(ranges), type, k.workgroup(), 0);
  for (auto [index, side] : llvm::enumerate(range))
    side = block::createLoad(k, view, 0, int64_t(index) * sharers, 1, sharers,
                             /*inBounds=*/true);
  finish(k, k.workgroup(), join(k, range));
  return {first, k.launch(blocks)};
}

/// The factor comes first, as the scales depend on it.
static std::vector<ScaleSearch> getSearches(ProgramBuilder &program,
                                            QuantizeOp op) {
  std::vector<ScaleSearch> searches;
  Format format = op.getType().getFormat();
  if (op.getScale())
    return searches;
  if (format.hasFactor)
    searches.emplace_back(program, op, /*isFactor=*/true);
  if (findsScalesApart(format))
    searches.emplace_back(program, op, /*isFactor=*/false);
  return searches;
}

SmallVector<plan::LaunchOp> rocq::findScales(ProgramBuilder &program,
                                             QuantizeOp op) {
  SmallVector<plan::LaunchOp> launches;
  for (ScaleSearch &search : getSearches(program, op))
    launches.append(search.launch());
  return launches;
}

int64_t rocq::getFewRows(ProgramBuilder &program, QuantizeOp op) {
  constexpr int64_t mostValues = int64_t(4) * ScaleSearch::loneTileValues;
  std::vector<ScaleSearch> searches = getSearches(program, op);
  std::optional<int64_t> columns =
      getConstant(program.getShapes().getExtent(op.getInput()).columns);
  if (searches.empty() || !searches.back().hasOneBlock() || !columns)
    return 0;
  return mostValues / std::max<int64_t>(llvm::PowerOf2Ceil(*columns), 1);
}

QuantizedTile rocq::findScalesOfFewRows(LaunchBuilder &k, QuantizeOp op,
                                        Int storer) {
  QuantizedTile found;
  for (ScaleSearch &search : getSearches(k.getProgram(), op))
    search.emitAlone(k, found, storer);
  return found;
}
