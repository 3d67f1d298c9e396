//===- ScaleKernels.cpp - Scales that span many workgroups ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup sweeps a block, and writes its scale. Where that would take long,
// several share the block and write their ranges, and a second launch joins
// these. Ranges are maxima, so the order changes no bit.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/FindScales.h"
#include "Conversion/RocqToBlock/Quantizer.h"
#include "Conversion/RocqToBlock/RowKernels.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

namespace {

/// Finds either the factor of a quantize, or its scales.
class ScaleSearch {
public:
  ScaleSearch(ProgramBuilder &program, QuantizeOp op, bool isFactor);

  void emit();

private:
  static constexpr int threads = 256, length = 8;

  Values sweep(LaunchBuilder &k, Int block, Int sharer) const;
  void finish(LaunchBuilder &k, Int block, const Values &range) const;
  Quantizer getQuantizer(LaunchBuilder &k) const {
    return Quantizer(k, format, rule);
  }

  ProgramBuilder &program;
  Value input, result;
  Format format;
  ScaleRule rule;
  bool isFactor;
  /// The rows of one matrix and the columns, and those of a block.
  Extent matrix, tile;
  /// The blocks along each matrix, and in all.
  AffineExpr down, across, blocks;
  int lanesPerRow;
  /// The workgroups that share a block: a power of two.
  int sharers;
};

} // namespace

ScaleSearch::ScaleSearch(ProgramBuilder &program, QuantizeOp op, bool isFactor)
    : program(program), input(op.getInput()), result(op.getResult()),
      format(op.getType().getFormat()), rule(op.getRule()), isFactor(isFactor) {
  Shape shape = program.getShapes().getShape(input);
  down = across = blocks = program.getSize(1);
  tile = matrix = program.getShapes().getExtent(input);
  if (!isFactor) {
    Shape scales = getPartShape(op.getType(), shape, StoragePart::Scales);
    blocks = getProduct(scales, program.getContext());
    across = scales.back();
    if (shape.size() > 1) {
      tile.rows = matrix.rows = shape.end()[-2];
      down = scales.end()[-2];
    }
    if (format.blockRows != Format::whole)
      tile.rows = program.getSize(format.blockRows);
    if (format.blockColumns != Format::whole)
      tile.columns = program.getSize(format.blockColumns);
  }

  std::optional<int64_t> rows = getConstant(tile.rows);
  std::optional<int64_t> columns = getConstant(tile.columns);
  auto roundUp = [](int64_t count, int64_t most) {
    return std::clamp<int64_t>(llvm::PowerOf2Ceil(count), 1, most);
  };
  lanesPerRow =
      columns ? roundUp(llvm::divideCeil(*columns, length), threads) : threads;
  constexpr int64_t valuesPerWorkgroup = 8 * threads * length;
  if (rows && columns)
    sharers = roundUp(*rows * *columns / valuesPerWorkgroup, 1024);
  else
    sharers = blocks == 1 ? 256 : 16;
}

Values ScaleSearch::sweep(LaunchBuilder &k, Int block, Int sharer) const {
  Int height = k.scalar(tile.rows), width = k.scalar(tile.columns);
  Int blockRow = block / k.scalar(across);
  Int top = blockRow % k.scalar(down) * height;
  Int left = block % k.scalar(across) * width;
  height = min(height, k.scalar(matrix.rows) - top);
  width = min(width, k.scalar(matrix.columns) - left);
  top = top + blockRow / k.scalar(down) * k.scalar(matrix.rows);

  int rowsPerStep = threads / lanesPerRow,
      columnsPerStep = lanesPerRow * length;
  Int stepsAcross = ceilDiv(width, columnsPerStep);
  Int steps = ceilDiv(height, rowsPerStep) * stepsAcross;
  Reduction range = getUnion(k, format);
  auto step = [&](Int index, ValueRange sofar) {
    RunPlace place{length, lanesPerRow};
    place.baseRow = top + index / stepsAcross * rowsPerStep;
    place.baseColumn = left + index % stepsAcross * columnsPerStep;
    place.row = place.baseRow + k.thread() / lanesPerRow;
    place.column = place.baseColumn + k.thread() % lanesPerRow * length;
    place.valid = place.row < top + height;
    Value run = loadRun(k, input, place);
    return range.combine(sofar,
                         isFactor ? Values{measureFinite(k, run)}
                                  : measureRange(k, run, format.hasZeroPoints));
  };
  return range.acrossLanes(
      k, k.loop(sharer, steps, sharers, range.neutral, step), threads);
}

/// The first thread stores element `index` of a buffer.
static void storeOnce(LaunchBuilder &k, Value buffer, Int index, Value value) {
  int bytes = getElementBytes(value.getType());
  Value window = k.descriptor(k.write(buffer), wide(index) * bytes, bytes);
  k.store(value, window, k.mask(0, k.thread() == 0));
}

void ScaleSearch::finish(LaunchBuilder &k, Int block,
                         const Values &range) const {
  Storage storage = program.getStorage(result);
  if (isFactor)
    return storeOnce(k, storage.factor, 0,
                     getQuantizer(k).chooseFactor(range[0]));
  BlockScale chosen = getQuantizer(k).chooseScale(range, loadFactor(k, result));
  storeOnce(k, storage.scales, block,
            resize(chosen.scale, 8 * getBytes(format.scale)).get(k));
  if (format.hasZeroPoints)
    storeOnce(k, storage.zeroPoints, block, resize(chosen.zeroPoint, 8).get(k));
}

void ScaleSearch::emit() {
  StringRef name = isFactor ? "factor" : "scales";
  LaunchBuilder first(program, result.getLoc(), "find_" + name, threads);
  Int block = first.workgroup() / sharers;
  Values range = sweep(first, block, first.workgroup() % sharers);
  if (sharers == 1) {
    finish(first, block, range);
    first.launch(blocks);
    return;
  }

  int words = range.size();
  int blockBytes = sharers * words * 4;
  Value ranges = program.createBufferFor(result, blocks * blockBytes);
  for (auto [word, bits] : llvm::enumerate(range))
    storeOnce(first, ranges, wide(first.workgroup()) * words + word, bits);
  first.launch(blocks * sharers);

  // Threads past the last sharer read zeros, which change no range.
  LaunchBuilder k(program, result.getLoc(), "join_" + name,
                  std::max(sharers, program.getTarget().chip.waveSize));
  Value window = k.descriptor(k.read(ranges), wide(k.workgroup()) * blockBytes,
                              blockBytes);
  for (auto [word, bits] : llvm::enumerate(range))
    bits = k.load(k.getI32Type(), window, (k.thread() * words + word) * 4);
  finish(k, k.workgroup(), getUnion(k, format).acrossLanes(k, range, sharers));
  k.launch(blocks);
}

void rocq::findScales(ProgramBuilder &program, QuantizeOp op) {
  Format format = op.getType().getFormat();
  if (format.hasFactor)
    ScaleSearch(program, op, /*isFactor=*/true).emit();
  if (findsScalesApart(format))
    ScaleSearch(program, op, /*isFactor=*/false).emit();
}
