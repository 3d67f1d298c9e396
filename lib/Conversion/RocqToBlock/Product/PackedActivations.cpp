//===- PackedActivations.cpp - Activations as a product reads them --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/PackedActivations.h"

#include "Conversion/RocqToBlock/Product/Dwords.h"
#include "Conversion/RocqToBlock/Product/PackedRuns.h"
#include "Conversion/RocqToBlock/Product/PackedWeights.h"
#include "Dialect/Rocq/Transforms/Matmuls.h"
#include "Dialect/Tile/Codecs/Recipes.h"

using namespace mlir;
using namespace rocq;

static constexpr int floatBytes = sizeof(float);

/// What every variant of the product reads, in whole runs.
static int64_t getPaddedColumns(MatmulOpInterface product) {
  int64_t columns = getShapeOf(product.getLhs().getType()).back(), padded = 0;
  for (TilingAttr variant : product.getTilings())
    padded = std::max(padded, getTiling(variant).getPaddedDepth(columns));
  return llvm::alignTo(padded, 32);
}

static PackedTensor allocate(ProgramBuilder &program, Value tensor,
                             const OperandRoute &route, int64_t paddedColumns) {
  PackedTensor packed{route, program.getRows(tensor),
                      getShapeOf(tensor.getType()).back(), paddedColumns};
  auto create = [&](AffineExpr bytes) {
    return program.createBufferFor(tensor, bytes);
  };
  packed.data = create(packed.rows * packed.getRowBytes());
  if (route.scaling == Scaling::Instruction)
    packed.blockScales = create(packed.rows.ceilDiv(ScalePanels::rows) *
                                ScalePanels{paddedColumns}.getBytes());
  if (route.scaling == Scaling::PartialSum)
    packed.blockScales =
        create(packed.rows * packed.getRowBlocks() * floatBytes);
  if (hasRowScale(route))
    packed.rowScales = create(packed.rows * floatBytes);
  return packed;
}

std::optional<PackedTensor> rocq::choosePacking(ProgramBuilder &program,
                                                Value tensor) {
  std::optional<OperandRoute> agreed;
  int64_t paddedColumns = 0;
  for (Operation *user : tensor.getUsers()) {
    auto product = cast<MatmulOpInterface>(user);
    // A fault here is reported when the product is lowered.
    ScopedDiagnosticHandler silence(user->getContext(), [](Diagnostic &) {});
    FailureOr<Route> route = getRoute(product, program.getTarget().chip);
    if (failed(route) || product.getRhs() == tensor || !product.getTilingAttr())
      return std::nullopt;
    // The layout is row-major whatever the runs are.
    route->lhs.vector = 0;
    if (agreed && *agreed != route->lhs)
      return std::nullopt;
    agreed = route->lhs;
    paddedColumns = std::max(paddedColumns, getPaddedColumns(product));
  }
  if (!agreed)
    return std::nullopt;
  return allocate(program, tensor, *agreed, paddedColumns);
}

/// The run's values, as the dwords that the instruction reads.
static Value expand(LaunchBuilder &k, const PackedTensor &tensor, Int column,
                    const QuantizedRun &run) {
  const Format &format = tensor.route.format;
  Real values(
      k, tile::DecodeOp::create(k, VectorType::get(run.length, k.getF32Type()),
                                format.element, run.data));
  if (format.hasZeroPoints)
    values = values - Real::fromSigned(run.zeroPoint);
  if (tensor.route.scaling == Scaling::Widening)
    values = values * decodeScale(k, format.scale, run.scale);
  // In these formats, the zero bits that pad a row are not worth zero.
  if (tensor.columns != tensor.paddedColumns &&
      (format.hasZeroPoints || format.element == Element::Ternary))
    values = select(countUp(k, run.length) + column < tensor.columns, values,
                    Real(0));

  MatrixType type = tensor.route.type;
  if (type == MatrixType::I8)
    return packFields(values.toSigned() & 0xFF, 8).get(k);
  return reinterpret(
      k,
      convertFloat(k, values.get(k),
                   type == MatrixType::F16 ? k.getF16Type() : k.getBF16Type()),
      k.getI32Type());
}

/// The first 16 bytes of each 32 codes go to one plane, and the last 8 to the
/// other. A shorter run may straddle the two.
static void storeFp6(LaunchBuilder &k, const PackedTensor &tensor, Value window,
                     Int rowOffset, Int column, const QuantizedRun &run,
                     Int valid) {
  Dwords dwords(k, run.data);
  Int first = rowOffset + column / 32 * 16;
  Int second = rowOffset + tensor.paddedColumns / 2 + column / 32 * 8;
  if (run.length == 32) {
    k.store(dwords.slice(0, 4), window, k.mask(first, valid));
    k.store(dwords.slice(4, 2), window, k.mask(second, valid));
    return;
  }
  int width = run.length / 4;
  for (int piece = 0; piece < 3; ++piece) {
    Int byte = column % 32 * 6 / 8 + piece * width;
    k.store(truncate(k, dwords.getField(piece, 8 * width), width), window,
            k.mask(select(byte < 16, first + byte, second + byte - 16), valid));
  }
}

void rocq::storePacked(LaunchBuilder &k, const PackedTensor &tensor,
                       Int baseRow, Int row, Int column,
                       const QuantizedRun &run, Int valid) {
  const OperandRoute &route = tensor.route;
  valid = valid & (column < tensor.paddedColumns);
  auto open = [&](Value buffer, Int first, AffineExpr count, int64_t bytes) {
    return k.descriptor(k.write(buffer), wide(first) * bytes,
                        k.size(count * bytes) - wide(first) * bytes);
  };

  Value window = open(tensor.data, baseRow, tensor.rows, tensor.getRowBytes());
  Int rowOffset = (row - baseRow) * tensor.getRowBytes();
  if (route.getPackedBits() == 6) {
    storeFp6(k, tensor, window, rowOffset, column, run, valid);
  } else {
    Value data = run.data;
    if (route.recipe == Recipe::Expanded)
      data = expand(k, tensor, column, run);
    if (route.recipe == Recipe::AsFnuz)
      data = recodeAsFnuz(route.format.element, k.wrap(data)).get(k);
    Dwords dwords(k, data);
    Int offset = k.mask(rowOffset + column * route.getPackedBits() / 8, valid);
    for (int first = 0; first < dwords.size(); first += 4)
      k.store(dwords.slice(first, std::min(dwords.size(), 4)), window,
              offset + 4 * first);
  }

  auto startsBlock = [&](int depth) {
    return depth == run.length ? valid : valid & (column % depth == 0);
  };
  if (route.scaling == Scaling::Instruction) {
    ScalePanels panels{tensor.paddedColumns};
    Int panel = baseRow / ScalePanels::rows;
    k.store(truncate(k, run.scale, 1),
            open(tensor.blockScales, panel,
                 tensor.rows.ceilDiv(ScalePanels::rows), panels.getBytes()),
            k.mask(panels.getOffset(row - panel * ScalePanels::rows, column),
                   startsBlock(ScalePanels::blockDepth)));
  }
  if (route.scaling == Scaling::PartialSum) {
    int64_t blocks = tensor.getRowBlocks();
    Int block = (row - baseRow) * blocks + column / route.getBlockDepth();
    k.store(decodeScale(k, route.format.scale, run.scale).get(k),
            open(tensor.blockScales, baseRow, tensor.rows, blocks * floatBytes),
            k.mask(block * floatBytes, startsBlock(route.getBlockDepth())));
  }
  if (tensor.rowScales)
    k.store(getRowScale(k, route, run).get(k),
            open(tensor.rowScales, baseRow, tensor.rows, floatBytes),
            k.mask((row - baseRow) * floatBytes, valid & (column == 0)));
}

static void launchPacking(ProgramBuilder &program, MatmulOpInterface product,
                          const PackedTensor &packed) {
  constexpr int threads = 256;
  LaunchBuilder k(program, product.getLoc(), "pack_activations", threads);
  int length =
      getRunLength(packed.route, packed.route.getPackedBits() > 8 ? 8 : 32);
  int64_t runs = packed.paddedColumns / length;
  int lanesPerRow =
      std::min<int64_t>(llvm::PowerOf2Ceil(runs), k.getWaveSize());
  int64_t across = llvm::divideCeil(runs, lanesPerRow);
  int64_t rows = threads / lanesPerRow;
  RunPlace place =
      dealRuns(k, length, lanesPerRow, packed.rows, program.getSize(across));
  storePacked(k, packed, place.baseRow, place.row, place.column,
              loadOperandRun(k, product.getLhs(), place), place.valid);
  k.launch(packed.rows.ceilDiv(rows) * across);
}

/// The K loop masks whole loads of 16 bytes past a row's end, but no scales.
static bool isReadableAsStored(const OperandRoute &route, int64_t columns,
                               int64_t paddedColumns) {
  const Format &format = route.format;
  if ((route.recipe != Recipe::AsStored && route.recipe != Recipe::SplitF16) ||
      format.getBits() < 8 || columns * format.getBits() % 128 != 0)
    return false;
  if (!format.isScaled())
    return true;
  return format.scale == ScaleType::F32 && format.blockRows == 1 &&
         (route.scaling == Scaling::Epilogue || columns == paddedColumns);
}

PackedTensor rocq::getPackedActivations(ProgramBuilder &program,
                                        MatmulOpInterface product,
                                        const Route &route) {
  Value tensor = product.getLhs();
  Storage storage = program.getStorage(tensor);
  if (storage.packed)
    return *storage.packed;

  int64_t columns = getShapeOf(tensor.getType()).back();
  int64_t paddedColumns = getPaddedColumns(product);
  if (isReadableAsStored(route.lhs, columns, paddedColumns)) {
    PackedTensor view{route.lhs, program.getRows(tensor), columns, columns,
                      storage.data};
    (route.lhs.hasBlockScales() ? view.blockScales : view.rowScales) =
        storage.scales;
    return view;
  }
  PackedTensor packed = allocate(program, tensor, route.lhs, paddedColumns);
  launchPacking(program, product, packed);
  return packed;
}
