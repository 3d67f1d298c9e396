//===- FusionEmitter.cpp - Computes a fusion on one tile ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/FusionEmitter.h"

#include "Conversion/RocqToBlock/FindScales.h"
#include "Conversion/RocqToBlock/Indexing.h"
#include "Conversion/RocqToBlock/Routing/Routing.h"
#include "Conversion/RocqToBlock/Scatter.h"
#include "Dialect/Block/Utils/TileMath.h"
#include "Dialect/Rocq/Transforms/Combiner.h"
#include "Dialect/Tile/Utils/Real.h"
#include "rocq/Dialect/Rocq/IR/AttentionOps.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;

using Values = FusionEmitter::Values;

int64_t rocq::getPaddedColumns(ProgramBuilder &program, FusedOp fusion) {
  int64_t columns = 0;
  for (Value result : fusion.getResults())
    if (auto packed = program.getStorage(result).packed)
      columns = std::max(columns, packed->paddedColumns);
  return columns;
}

FusionEmitter::FusionEmitter(LaunchBuilder &k, FusedOp fusion,
                             const TilePlace &place)
    : k(k), fusion(fusion), place(place),
      access{k.getProgram().getShapes(),
             getDomain(k.getProgram().getShapes(), fusion)},
      numbers(k) {}

//===----------------------------------------------------------------------===//
// Plain tensors
//===----------------------------------------------------------------------===//

Position FusionEmitter::getOwn(Value tensor) const {
  return getOwnPosition(access.shapes.getShape(tensor), k.getContext());
}

Position FusionEmitter::getPerRow(Value tensor) const {
  return getRowPosition(access.shapes.getShape(tensor), k.getContext());
}

void FusionEmitter::bind(Value tensor, Value tile) {
  bind(tensor, getOwn(tensor), tile);
}

void FusionEmitter::bind(Value tensor, const Position &position, Value tile) {
  tiles[tensor].emplace_back(
      position, convertFloat(k, tile, getElementTypeOrSelf(tensor)));
}

void FusionEmitter::bindRows(Value tensor, Value tile) {
  tiles[tensor].emplace_back(getPerRow(tensor), tile);
}

Value FusionEmitter::getWhole(Value tensor) {
  return block::createBroadcast(k, get(tensor, getOwn(tensor)), place.rows,
                                place.columns);
}

Value FusionEmitter::get(Value tensor, const Position &position) {
  for (auto &[at, tile] : tiles[tensor])
    if (at == position)
      return tile;
  Operation *op = tensor.getDefiningOp();
  if (op && op->getParentOp() == fusion) {
    Values results = compute(op, position);
    for (auto [result, tile] : llvm::zip(op->getResults(), results))
      tiles[result].emplace_back(position, tile);
    return results[cast<OpResult>(tensor).getResultNumber()];
  }
  Value tile = isa_and_nonnull<tensor::EmptyOp>(op)
                   ? arith::ConstantOp::create(
                         k, k.getZeroAttr(getElementTypeOrSelf(tensor)))
                   : loadAt(k, place, tensor, position, access);
  tiles[tensor].emplace_back(position, tile);
  return tile;
}

Value FusionEmitter::getOperand(OpOperand &operand, const Position &position) {
  if (!isTensor(operand.get().getType()))
    return numbers.get(operand.get());
  return get(operand.get(), *access.getOperandPosition(operand, position));
}

Values FusionEmitter::compute(Operation *op, const Position &position) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return getKind(op) == OpKind::Reduction
               ? finishReduction(structured, position)
               : computeBody(structured, position);
  if (auto conversion = dyn_cast<DequantizeOp>(op))
    return {dequantize(conversion)};
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    return {computeInsert(insert, position)};
  if (auto rotation = dyn_cast<HadamardOp>(op))
    return {rotate(rotation)};
  if (auto gather = dyn_cast<GatherRowsOp>(op))
    return {computeGather(gather, position)};
  // A reshape or a slice only changes the position.
  if (!op->hasTrait<OpTrait::Elementwise>())
    return {getOperand(op->getOpOperand(0), position)};
  Values operands;
  for (OpOperand &operand : op->getOpOperands())
    operands.push_back(getOperand(operand, position));
  return applyToTiles(k, op, operands);
}

static Value computeIndex(LaunchBuilder &k, const TilePlace &place,
                          AffineExpr loop) {
  IndexBuilder index(k);
  return index.build(index.locate(loop, place),
                     loop.isFunctionOfDim(0) ? place.rows : 1,
                     loop.isFunctionOfDim(1) ? place.columns : 1, 64);
}

Value FusionEmitter::computeInsert(tensor::InsertSliceOp op,
                                   const Position &position) {
  using block::TileValue;
  TileValue isOutside(k, k.i1(0));
  for (auto [axis, coordinate, offset, length] :
       llvm::enumerate(position, op.getMixedOffsets(), op.getMixedSizes())) {
    AffineExpr size = access.shapes.getSize(length);
    if (size == access.shapes.getDim(op, axis))
      continue;
    TileValue inSlice(
        k, computeIndex(k, place, coordinate - access.shapes.getSize(offset)));
    isOutside = isOutside |
                block::isOutside(inSlice, TileValue(k, k.i64(k.size(size))));
  }
  return select(isOutside,
                TileValue(k, getOperand(op.getDestMutable(), position)),
                TileValue(k, getOperand(op.getSourceMutable(), position)));
}

Value FusionEmitter::rotate(HadamardOp op) {
  Value tile = convertFloat(k, getWhole(op.getInput()), k.getF32Type());
  block::TileValue sums(
      k, block::ButterfliesOp::create(k, tile, op.getBlockSize()));
  return (sums * (1 / std::sqrt(op.getBlockSize())))
      .convert(op.getType().getElementType());
}

Value FusionEmitter::computeGather(GatherRowsOp op, const Position &position) {
  Values indices;
  for (int64_t term : llvm::seq(op.getTerms())) {
    Position at{position.front()};
    if (op.isSum())
      at.push_back(k.getAffineConstantExpr(term));
    indices.push_back(broadcastTogether(k, get(op.getIndices(), at))[0]);
  }
  return gatherRows(k, place, op, position, access.domain, indices,
                    op.getTable() == freshTable);
}

/// What the body yields or, in a reduction, what it feeds to the combiners.
Values FusionEmitter::computeBody(linalg::LinalgOp op,
                                  const Position &position) {
  // One op may be computed at two positions.
  BodyEmitter body(k);
  bool isReduction = getKind(op) == OpKind::Reduction;
  for (OpOperand &operand : op->getOpOperands())
    if (op.payloadUsesValueFromOperand(&operand) &&
        !(isReduction && op.isDpsInit(&operand)))
      body.bind(op.getMatchingBlockArgument(&operand),
                getOperand(operand, position));
  for (auto index : op.getBlock()->getOps<linalg::IndexOp>())
    body.bind(
        index,
        computeIndex(k, place, access.getLoops(op, position)[index.getDim()]));

  Operation *yield = op.getBlock()->getTerminator();
  Values outputs(yield->getOperands());
  for (auto [index, output] : llvm::enumerate(outputs))
    if (isReduction)
      output = getTerm(op, index);
  // In the body's order, so that a long one does not recurse deeply.
  for (Operation &inner : op.getBlock()->without_terminator())
    if (!isReduction || !llvm::is_contained(inner.getUsers(), yield))
      body.get(inner.getResult(0));
  for (Value &output : outputs)
    output = body.get(output);
  return outputs;
}

//===----------------------------------------------------------------------===//
// Row totals
//===----------------------------------------------------------------------===//

bool FusionEmitter::needsRowTotal(Operation *op) {
  auto quantize = dyn_cast<QuantizeOp>(op);
  if (!quantize)
    return getKind(op) == OpKind::Reduction;
  Format format = quantize.getType().getFormat();
  return format.blockRows == 1 && format.blockColumns == Format::whole;
}

SmallVector<RowReduction> FusionEmitter::getReductions(Operation *op) {
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return getRangeReductions(op->getContext(),
                              quantize.getType().getFormat().hasZeroPoints);
  SmallVector<RowReduction> reductions;
  for (unsigned index : llvm::seq(op->getNumResults())) {
    Operation *combiner = getCombiner(cast<linalg::LinalgOp>(op), index);
    reductions.push_back(
        {*linalg::getCombinerOpKind(combiner), getNeutral(combiner)});
  }
  return reductions;
}

static Value convertLike(LaunchBuilder &k, Value number, Type element) {
  return isa<FloatType>(element) ? convertFloat(k, number, element) : number;
}

Values FusionEmitter::getRowShare(Operation *op, int columns) {
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return measure(k, getQuantizeInput(quantize), columns,
                   quantize.getType().getFormat().hasZeroPoints);
  Values terms =
      computeBody(cast<linalg::LinalgOp>(op), getPerRow(op->getResult(0)));
  for (auto [term, reduction] : llvm::zip(terms, getReductions(op))) {
    term = convertLike(k, term, reduction.neutral.getType());
    term =
        fillPastEnd(k, place, term, reduction.neutral, access.domain.columns);
    term = reduction.reduce(k, term, place.rows, columns);
  }
  return terms;
}

void FusionEmitter::bindRowTotal(Operation *op, Values total) {
  rowTotals[op] = std::move(total);
}

Values FusionEmitter::finishReduction(linalg::LinalgOp op,
                                      const Position &position) {
  Values totals = rowTotals.at(op);
  for (auto [index, total] : llvm::enumerate(totals)) {
    Value first = getOperand(*op.getDpsInitOperand(index), position);
    Values both = broadcastTogether(
        k, {convertLike(k, first, getElementTypeOrSelf(total)), total});
    total = convertLike(k, combine(k, getCombiner(op, index), both[0], both[1]),
                        getElementTypeOrSelf(op->getResult(index)));
  }
  return totals;
}

//===----------------------------------------------------------------------===//
// Quantized tensors
//===----------------------------------------------------------------------===//

QuantizedTile FusionEmitter::getQuantized(Value tensor) {
  if (auto known = quantizedTiles.find(tensor); known != quantizedTiles.end())
    return known->second;
  Operation *op = tensor.getDefiningOp();
  QuantizedTile tile;
  if (!isa<QuantizedType>(tensor.getType()))
    tile.data = getWhole(tensor);
  else if (!op || op->getParentOp() != fusion)
    tile = loadQuantizedTile(k, place, tensor);
  else if (auto conversion = dyn_cast<QuantizeOp>(op))
    tile = quantize(conversion);
  else
    tile = sparsify(cast<SparsifyOp>(op));
  return quantizedTiles[tensor] = tile;
}

/// Zero past the end, wherever that can reach a scale or a packed layout.
Value FusionEmitter::getQuantizeInput(QuantizeOp op) {
  Value tile = getWhole(op.getInput());
  int blockColumns = op.getType().getFormat().blockColumns;
  AffineExpr columns = access.domain.columns;
  bool endsWithBlock = blockColumns != Format::whole &&
                       columns.isMultipleOf(blockColumns) &&
                       getPaddedColumns(k.getProgram(), fusion) <=
                           getConstant(columns).value_or(0);
  if (tile.getDefiningOp<block::LoadOp>() || endsWithBlock)
    return tile;
  return fillPastEnd(k, place, tile, k.getZeroAttr(getElementTypeOrSelf(tile)),
                     columns);
}

QuantizedTile FusionEmitter::quantizeStatically(QuantizeOp op, Value values) {
  using block::TileValue;
  Format format = op.getType().getFormat();
  Type f32 = k.getF32Type();
  TileValue scale(
      k, loadNumber(k, k.getProgram().getStorage(op.getScale()).data, f32));
  // This keeps a NaN.
  auto saturate = [](TileValue x, TileValue most) {
    return select(most < x, most, select(x < most * -1, most * -1, x));
  };
  double largest = getInfo(format.element).largest;
  TileValue x = TileValue(k, values).convert(f32);
  if (format.hasFactor) {
    x = saturate(x, scale * (largest * getInfo(Element::E4M3).largest));
    auto all = block::QuantizeOp::create(k, format, op.getRule(), x, scale);
    return {.data = all.getCodes(), .scales = all.getScales(), .factor = scale};
  }
  x = saturate(x * (1 / scale),
               TileValue::fill(k, k.getF32FloatAttr(float(largest)), 1, 1));
  Type code = block::getCodeType(k.getContext(), format.element);
  Value codes =
      isa<FloatType>(code)
          ? Value(x.convert(code))
          : arith::FPToSIOp::create(
                k, block::getTileType(x).clone(code),
                math::RoundEvenOp::create(k, Value(select(isEqual(x, x), x, 0)))
                    .getResult());
  return {codes, scale.repeat(place.rows, 1)};
}

QuantizedTile FusionEmitter::quantize(QuantizeOp op) {
  Format format = op.getType().getFormat();
  Value values = getQuantizeInput(op);
  Type code = block::getCodeType(k.getContext(), format.element);
  if (!format.isScaled())
    return {.data = convertFloat(k, values, code)};
  if (op.getScale())
    return quantizeStatically(op, values);

  auto getFactor = [&] {
    return format.hasFactor && foundScales.factor ? foundScales.factor
                                                  : loadFactorTile(k, op);
  };
  QuantizedTile tile;
  if (findsScalesApart(format) && foundScales.scales) {
    tile = foundScales;
    for (Value *part : {&tile.scales, &tile.zeroPoints})
      if (*part)
        *part = block::createBroadcast(k, *part, place.rows, 1);
  } else if (findsScalesApart(format)) {
    tile = loadScales(k, place, op);
  } else if (rowTotals.contains(op)) {
    tile.factor = getFactor();
    auto chosen = block::ChooseScalesOp::create(k, format, op.getRule(),
                                                rowTotals[op], tile.factor);
    tile.scales = chosen.getScales();
    tile.zeroPoints = chosen.getZeroPoints();
  } else {
    Value factor = getFactor();
    auto all =
        block::QuantizeOp::create(k, format, op.getRule(), values, factor);
    return {.data = all.getCodes(),
            .scales = all.getScales(),
            .zeroPoints = all.getZeroPoints(),
            .factor = factor};
  }
  tile.data = block::EncodeOp::create(k, format, values, tile);
  return tile;
}

QuantizedTile FusionEmitter::sparsify(SparsifyOp op) {
  QuantizedTile tile = getQuantized(op.getInput());
  Value mask = op.getMask() ? getWhole(op.getMask()) : Value();
  if (mask && block::getBits(mask) != 1)
    mask = arith::CmpIOp::create(
        k, arith::CmpIPredicate::ne, mask,
        arith::ConstantOp::create(k, k.getZeroAttr(mask.getType())));
  // The last four columns may be fewer.
  if (AffineExpr end = access.domain.columns; !end.isMultipleOf(4))
    mask =
        fillPastEnd(k, place, mask ? mask : k.i1(1), k.getBoolAttr(false), end);
  auto kept = RankedTensorType::get({place.rows, place.columns / 2},
                                    getElementTypeOrSelf(tile.data));
  auto sparse = block::SparsifyOp::create(k, kept, kept.clone(k.getI2Type()),
                                          op.getType().getFormat(), tile.data,
                                          tile.zeroPoints, mask);
  tile.data = sparse.getKept();
  tile.indices = sparse.getIndices();
  return tile;
}

Value FusionEmitter::dequantize(DequantizeOp op) {
  QuantizedTile tile = getQuantized(op.getInput());
  Value values = dequantizeCodes(k, op.getInput().getType().getFormat(), tile);
  if (tile.indices)
    values = block::DensifyOp::create(
        k, RankedTensorType::get({place.rows, place.columns}, k.getF32Type()),
        values, tile.indices);
  return convertFloat(k, values, getElementTypeOrSelf(op.getResult()));
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

void FusionEmitter::store(Value tensor) {
  // These store their own.
  if (isa<AttentionOpInterface, TopKOp>(tensor.getDefiningOp()))
    return;
  if (auto scatter = tensor.getDefiningOp<ScatterOp>()) {
    auto result = cast<OpResult>(tensor);
    Value source = scatter.getSources()[result.getResultNumber()];
    Values indices;
    for (OpOperand &operand : scatter.getIndicesMutable())
      indices.push_back(getOperand(operand, getOwn(source)));
    return scatterTile(k, place, result, getQuantized(source), indices);
  }
  if (auto type = dyn_cast<QuantizedType>(tensor.getType())) {
    QuantizedTile tile = getQuantized(tensor);
    if (tensor.getDefiningOp<QuantizeOp>() &&
        findsScalesApart(type.getFormat()) &&
        !k.getProgram().getStorage(tensor).packed)
      tile = {.data = tile.data};
    return storeQuantizedTile(k, place, tile, tensor);
  }
  if (access.shapes.getExtent(tensor) == access.domain)
    return storeTile(k, place, getWhole(tensor), tensor);

  Value tile = broadcastTogether(k, get(tensor, getPerRow(tensor)))[0];
  tile = block::createBroadcast(k, tile, place.rows, block::getColumns(tile));
  storeBlocks(k, place, tile, k.getProgram().getStorage(tensor).data,
              block::ViewType::get(access.domain.rows,
                                   k.getAffineConstantExpr(1),
                                   getElementTypeOrSelf(tensor)),
              Format::whole);
}

void FusionEmitter::storeResults() {
  // Totals come first, in the order in which they may depend on each other.
  for (Operation &op : *fusion.getBody()) {
    if (!needsRowTotal(&op) || rowTotals.contains(&op))
      continue;
    if (isa<QuantizeOp>(op))
      getQuantized(op.getResult(0));
    else
      bindRowTotal(&op, getRowShare(&op, 1));
  }
  for (Value tensor : fusion.getYield().getOperands())
    store(tensor);
  for (TopKOp op : fusion.getOps<TopKOp>())
    storeTopK(k, place, op, getWhole(op.getInput()),
              getWhole(op.getKeys() ? op.getKeys() : op.getInput()));
}
