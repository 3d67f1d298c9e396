//===- KLoop.cpp - The loop of a matmul -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A step loads a tile of each operand, widens the weights if the instruction
// cannot read them, and multiplies. The passes of `rocq_block` decide which
// lane holds what, and when each of those things happens.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Matmul/MatmulKernel.h"
#include "rocq/Planning/Schedule.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;

namespace {

struct PackedTile : QuantizedTile {
  Value highCodes;
};

/// Loads each step's tiles of some rows of an operand.
class Loader {
public:
  Loader(LaunchBuilder &k, const MatmulKernel &kernel,
         const PackedMatrix &matrix, int64_t rows,
         function_ref<Value(const PackedMatrix::Part &)> openPart);

  PackedTile load(Int firstK) const;

private:
  bool isInBounds(const PackedMatrix::Part &part) const {
    return *getConstant(part.type.getColumns()) * part.blockColumns >= paddedK;
  }
  Value load(const PackedMatrix::Part &part, Value view, Int firstK) const;

  LaunchBuilder &k;
  const PackedMatrix &matrix;
  int rows, step;
  int64_t paddedK;
  PackedTile views;
};

} // namespace

Loader::Loader(LaunchBuilder &k, const MatmulKernel &kernel,
               const PackedMatrix &matrix, int64_t rows,
               function_ref<Value(const PackedMatrix::Part &)> openPart)
    : k(k), matrix(matrix), rows(int(rows)), step(int(kernel.tiling.k)),
      paddedK(kernel.tiling.getPaddedK(kernel.problem.k)) {
  auto open = [&](const PackedMatrix::Part &part) {
    return part ? openPart(part) : Value();
  };
  for (StoragePart part : allParts)
    views[part] = open(matrix[part]);
  views.highCodes = open(matrix.highCodes);
}

Value Loader::load(const PackedMatrix::Part &part, Value view,
                   Int firstK) const {
  if (!part)
    return {};
  return createLoad(k, view, 0, firstK / part.blockColumns,
                    rows / part.blockRows,
                    std::max(step / part.blockColumns, 1), isInBounds(part));
}

PackedTile Loader::load(Int firstK) const {
  // Loads return in order, so a wait for the codes covers what comes before.
  PackedTile tile;
  for (StoragePart part : llvm::reverse(allParts))
    if (isOfBlocks(part))
      tile[part] = load(matrix[part], views[part], firstK);
  tile.highCodes = load(matrix.highCodes, views.highCodes, firstK);
  tile.data = load(matrix.data, views.data, firstK);
  tile.indices = load(matrix.indices, views.indices, firstK);
  if (tile.indices && !isInBounds(matrix.indices))
    tile.indices =
        LegalizeIndicesOp::create(k, tile.indices.getType(), tile.indices);
  return tile;
}

/// The weights as the instruction reads them, with the scales that are left.
static QuantizedTile widen(LaunchBuilder &k, const OperandRoute &operand,
                           PackedTile tile) {
  if (!operand.isWidened())
    return tile;
  QuantizedTile left{.indices = std::exchange(tile.indices, {})};
  if (operand.scaling != Scaling::Widening)
    left.scales = std::exchange(tile.scales, {});
  Type element =
      getOperandType(k.getContext(), k.getTarget().chip, operand.type);
  left.data = WidenOp::create(k, getTileType(tile.data).clone(element),
                              operand.format, tile, tile.highCodes);
  return left;
}

static MmaAttr getMethod(LaunchBuilder &k, const Route &route,
                         const Tiling &tiling) {
  Phase phase(k.getTarget().chip, route, tiling);
  return MmaAttr::get(
      k.getContext(),
      route.instruction->getName(route.rhs.type, route.lhs.type),
      {tiling.wavesM, tiling.wavesN},
      {route.lhs.vector,
       tiling.stagesWeights(route) ? route.instruction->k : route.rhs.vector},
      {tiling.wavesM * phase.fragments * fragmentRows, tiling.n, phase.k});
}

Value rocq::openActivations(LaunchBuilder &k, const MatmulKernel &kernel,
                            const MatmulTile &tile,
                            const PackedMatrix::Part &part) {
  ViewBounds bounds{.endRow = tile.endRow};
  if (Value indices = MatmulOpInterface(kernel.matmuls[0]).getRowIndices())
    bounds.rowList = k.read(k.getProgram().getStorage(indices).data);
  return createView(k, k.read(part.buffer), part.type, tile.row, 0, bounds);
}

static Value openWeights(LaunchBuilder &k, const PackedMatrix &matrix,
                         const MatmulTile &tile,
                         const PackedMatrix::Part &part) {
  Int firstRow = matrix.getNumber(tile.batch) * matrix.paddedRows;
  ViewBounds bounds;
  if (tile.endRow || matrix.half)
    bounds.endRow = select(tile.isLeftOver, 0, firstRow + matrix.paddedRows) /
                    part.blockRows;
  return createView(k, k.read(part.buffer), part.type,
                    (firstRow + tile.column) / part.blockRows, 0, bounds);
}

Values rocq::emitKLoop(LaunchBuilder &k, const MatmulKernel &kernel,
                       const MatmulTile &tile) {
  const Route &route = kernel.route;
  const Tiling &tiling = kernel.tiling;
  Loader activations(k, kernel, kernel.activations, tiling.m, [&](auto &part) {
    return openActivations(k, kernel, tile, part);
  });
  SmallVector<Loader, 2> weights;
  for (const PackedMatrix &matrix : kernel.weights)
    weights.emplace_back(k, kernel, matrix, tiling.n, [&](auto &part) {
      return openWeights(k, matrix, tile, part);
    });

  auto multiply = [&](Int firstK, ValueRange accumulators) {
    QuantizedTile a = activations.load(firstK);
    auto bs = llvm::map_to_vector(weights, [&](const Loader &loader) {
      return widen(k, route.rhs, loader.load(firstK));
    });
    Values results;
    for (auto [b, c] : llvm::zip_equal(bs, accumulators))
      results.push_back(MmaOp::create(k, c.getType(), a.data, a.scales, b.data,
                                      b.scales, b.indices, c,
                                      getMethod(k, route, tiling)));
    return results;
  };

  Type element = route.accumulatesIntegers() && !route.getPartialK()
                     ? Type(k.getI32Type())
                     : k.getF32Type();
  Value zeros = createSplat(k, k.getZeroAttr(element), tiling.m, tiling.n);
  int64_t steps = tiling.getSteps(kernel.problem.k);
  Int first = tile.split * (steps * tiling.k);
  Values results = k.loop(first, first + steps * tiling.k, tiling.k,
                          Values(weights.size(), zeros), multiply);

  Operation *loop = results.front().getDefiningOp();
  loop->setAttr(BlockDialect::stagesAttrName,
                k.getI64IntegerAttr(tiling.stages));
  // Unrolling the last steps would double a large tile's code, while a small
  // tile is bound by memory, and must not read anything twice.
  if (tiling.getRowFragments() <= 2)
    loop->setAttr(BlockDialect::peelAttrName, k.getUnitAttr());
  return results;
}
