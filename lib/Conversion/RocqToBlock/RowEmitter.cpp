//===- RowEmitter.cpp - Computes a group, one run a lane ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/RowEmitter.h"
#include "Dialect/Rocq/Transforms/Combiner.h"
#include "Dialect/Rocq/Transforms/Fusion.h"

#include "Conversion/RocqToBlock/FindScales.h"
#include "Conversion/RocqToBlock/Gather.h"
#include "Conversion/RocqToBlock/Quantizer.h"
#include "Dialect/Tile/Codecs/Sparsity.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

using Values = RowEmitter::Values;

RunNeeds rocq::getRunNeeds(ProgramBuilder &program, FusedOp group) {
  RunNeeds needs;
  for (Operation &op : group.getBody()->without_terminator()) {
    if (getKind(&op) != OpKind::Conversion)
      continue;
    Format format = getConvertedFormat(&op);
    if (format.blockColumns == Format::whole)
      continue;
    needs.maxLength = std::min(needs.maxLength, format.blockColumns);
    if (isa<QuantizeOp>(op) && !findsScalesApart(format))
      needs.blockColumns =
          std::max<int64_t>(needs.blockColumns, format.blockColumns);
  }
  for (Value result : group.getResults())
    if (std::optional<PackedTensor> packed = program.getStorage(result).packed)
      needs.paddedColumns =
          std::max(needs.paddedColumns, packed->paddedColumns);
  return needs;
}

RowEmitter::RowEmitter(LaunchBuilder &k, FusedOp group, const RunPlace &place)
    : k(k), group(group), place(place),
      access{k.getProgram().getShapes(),
             getDomain(k.getProgram().getShapes(), group)},
      numbers(k) {}

static Value getZero(LaunchBuilder &k, Type type) {
  return arith::ConstantOp::create(k,
                                   k.getZeroAttr(getElementTypeOrSelf(type)));
}

//===----------------------------------------------------------------------===//
// Plain tensors
//===----------------------------------------------------------------------===//

Position RowEmitter::getOwn(Value tensor) const {
  return getOwnPosition(access.shapes.getShape(tensor), k.getContext());
}

void RowEmitter::bind(Value tensor, Value run) {
  runs[tensor] = {
      {getOwn(tensor), convertFloat(k, run, getElementTypeOrSelf(tensor))}};
}

Value RowEmitter::getRun(Value tensor) {
  return broadcast(k, get(tensor, getOwn(tensor)), place.length);
}

Value RowEmitter::get(Value tensor, const Position &position) {
  for (auto &[at, run] : runs[tensor])
    if (at == position)
      return run;
  Operation *op = tensor.getDefiningOp();
  if (op && op->getParentOp() == group) {
    Values results = compute(op, position);
    for (auto [result, run] : llvm::zip(op->getResults(), results))
      runs[result].emplace_back(position, run);
    return results[cast<OpResult>(tensor).getResultNumber()];
  }
  Value run = isa_and_nonnull<tensor::EmptyOp>(op)
                  ? getZero(k, tensor.getType())
                  : loadAt(k, tensor, position, access, place);
  runs[tensor].emplace_back(position, run);
  return run;
}

Value RowEmitter::getOperand(OpOperand &operand, const Position &position) {
  if (!isTensor(operand.get().getType()))
    return numbers.get(operand.get());
  return get(operand.get(), *access.getOperandPosition(operand, position));
}

Values RowEmitter::compute(Operation *op, const Position &position) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return getKind(op) == OpKind::Reduction
               ? finishReduction(structured, position)
               : computeBody(structured, position);
  if (auto conversion = dyn_cast<DequantizeOp>(op))
    return {dequantize(conversion)};
  // A reshape or a slice only changes the position.
  if (!op->hasTrait<OpTrait::Elementwise>())
    return {getOperand(op->getOpOperand(0), position)};
  Values operands;
  for (OpOperand &operand : op->getOpOperands())
    operands.push_back(getOperand(operand, position));
  return applyElementwise(k, op, operands);
}

Value RowEmitter::computeIndex(AffineExpr index) {
  Int column = place.column;
  if (index.isFunctionOfDim(1))
    column = column + countUp(k, place.length);
  return k.i64(k.evaluate(index, {place.row, column}));
}

/// What the body yields or, in a reduction, what it feeds to the combiners.
Values RowEmitter::computeBody(linalg::LinalgOp op, const Position &position) {
  bool isReduction = getKind(op) == OpKind::Reduction;
  for (OpOperand &operand : op->getOpOperands())
    if (op.payloadUsesValueFromOperand(&operand) &&
        !(isReduction && op.isDpsInit(&operand)))
      numbers.bind(op.getMatchingBlockArgument(&operand),
                   getOperand(operand, position));
  for (auto index : op.getBlock()->getOps<linalg::IndexOp>())
    numbers.bind(index,
                 computeIndex(access.getLoops(op, position)[index.getDim()]));

  Operation *yield = op.getBlock()->getTerminator();
  Values outputs(yield->getOperands());
  for (auto [index, output] : llvm::enumerate(outputs))
    if (isReduction)
      output = getTerm(op, index);
  // In the body's order, so that a long one does not recurse deeply.
  for (Operation &inner : op.getBlock()->without_terminator())
    if (!isReduction || !llvm::is_contained(inner.getUsers(), yield))
      numbers.get(inner.getResult(0));
  for (Value &output : outputs)
    output = numbers.get(output);
  return outputs;
}

//===----------------------------------------------------------------------===//
// Row totals
//===----------------------------------------------------------------------===//

static Quantizer getQuantizer(LaunchBuilder &k, QuantizeOp op) {
  return Quantizer(k, op.getType().getFormat(), op.getRule());
}

/// Halves are compared as packed integers only as they come from memory: LLVM
/// folds a negation into modifiers that those instructions do not define.
static Values measure(LaunchBuilder &k, QuantizeOp op, Value run) {
  if (op.getInput().getParentBlock() == op->getBlock())
    run = Real(k, run).get(k);
  return measureRange(k, run, op.getType().getFormat().hasZeroPoints);
}

bool RowEmitter::needsRowTotal(Operation *op) {
  auto quantize = dyn_cast<QuantizeOp>(op);
  if (!quantize)
    return getKind(op) == OpKind::Reduction;
  Format format = quantize.getType().getFormat();
  return format.blockRows == 1 && format.blockColumns == Format::whole;
}

Reduction RowEmitter::getRowReduction(LaunchBuilder &k, Operation *op) {
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return getUnion(k, quantize.getType().getFormat());
  return getReduction(k, cast<linalg::LinalgOp>(op));
}

static Value convertLike(LaunchBuilder &k, Value number, Type element) {
  return isa<FloatType>(element) ? convertFloat(k, number, element) : number;
}

Values RowEmitter::getRowShare(Operation *op) {
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return measure(k, quantize, getQuantizeInput(quantize));
  Reduction reduction = getRowReduction(k, op);
  Values terms = computeBody(
      cast<linalg::LinalgOp>(op),
      getRowPosition(access.shapes.getShape(op->getResult(0)), k.getContext()));
  for (auto [term, neutral] : llvm::zip(terms, reduction.neutral)) {
    term = broadcast(k, convertLike(k, term, neutral.getType()), place.length);
    term = fillPastEnd(k, term, neutral, access.domain.columns, place);
  }
  return reduction.acrossRun(k, terms);
}

void RowEmitter::bindRowTotal(Operation *op, Values total) {
  rowTotals[op] = std::move(total);
}

void RowEmitter::reduceRows() {
  for (Operation &op : *group.getBody())
    if (needsRowTotal(&op))
      bindRowTotal(&op, getRowReduction(k, &op).acrossLanes(k, getRowShare(&op),
                                                            place.lanesPerRow));
}

Values RowEmitter::finishReduction(linalg::LinalgOp op,
                                   const Position &position) {
  Values totals = rowTotals.at(op), initial;
  for (auto [init, total] : llvm::zip(op.getDpsInitsMutable(), totals)) {
    Value first = getOperand(init, position);
    if (isa<VectorType>(first.getType()))
      first = vector::ExtractOp::create(k, first, 0);
    initial.push_back(convertLike(k, first, total.getType()));
  }
  totals = getReduction(k, op).combine(initial, totals);
  for (auto [total, result] : llvm::zip(totals, op->getResults()))
    total = convertLike(k, total, getElementTypeOrSelf(result));
  return totals;
}

//===----------------------------------------------------------------------===//
// Quantized tensors
//===----------------------------------------------------------------------===//

QuantizedRun RowEmitter::getQuantized(Value tensor) {
  if (auto known = quantizedRuns.find(tensor); known != quantizedRuns.end())
    return known->second;
  Operation *op = tensor.getDefiningOp();
  QuantizedRun run;
  if (!isa<QuantizedType>(tensor.getType()))
    run = {{{}, place.length, reinterpret(k, getRun(tensor), k.getI32Type())}};
  else if (!op || op->getParentOp() != group)
    run = loadQuantizedRun(k, tensor, place);
  else if (auto conversion = dyn_cast<QuantizeOp>(op))
    run = quantize(conversion);
  else
    run = sparsify(cast<SparsifyOp>(op));
  return quantizedRuns[tensor] = run;
}

/// Zero past the end, wherever that can reach a scale or a packed layout.
Value RowEmitter::getQuantizeInput(QuantizeOp op) {
  Value input = op.getInput(), run = getRun(input);
  Operation *source = input.getDefiningOp();
  int blockColumns = op.getType().getFormat().blockColumns;
  AffineExpr columns = access.domain.columns;
  bool wasLoaded = (!source || source->getParentOp() != group) && columns != 1;
  bool endsWithBlock = blockColumns != Format::whole &&
                       columns.isMultipleOf(blockColumns) &&
                       getRunNeeds(k.getProgram(), group).paddedColumns <=
                           getConstant(columns).value_or(0);
  if (wasLoaded || endsWithBlock)
    return run;
  return fillPastEnd(k, run, getZero(k, run.getType()), columns, place);
}

QuantizedRun RowEmitter::quantize(QuantizeOp op) {
  Format format = op.getType().getFormat();
  Quantizer quantizer = getQuantizer(k, op);
  Value run = getQuantizeInput(op);
  if (!format.isScaled())
    return {quantizer.encode(run, {})};
  if (findsScalesApart(format))
    return {quantizer.encode(run, loadBlockScale(k, op, place))};

  Values range;
  if (needsRowTotal(op))
    range = rowTotals.at(op);
  else
    range = getUnion(k, format).acrossLanes(
        k, measure(k, op, run),
        std::min(format.blockColumns / place.length, place.lanesPerRow));
  Value factor = format.hasFactor ? loadFactor(k, op) : Value();
  return {quantizer.encode(run, quantizer.chooseScale(range, factor))};
}

QuantizedRun RowEmitter::sparsify(SparsifyOp op) {
  QuantizedRun dense = getQuantized(op.getInput());
  Value mask =
      op.getMask() ? (k.wrap(getRun(op.getMask())) != 0).get(k) : Value();
  if (AffineExpr end = access.domain.columns; !end.isMultipleOf(4))
    mask = fillPastEnd(k, mask ? mask : k.i1(1), k.i1(0), end, place);
  SparseVector sparse =
      sparsifyVector(k, op.getType().getFormat(), dense, mask);
  dense.data = sparse.data;
  dense.indices = sparse.indices;
  return dense;
}

Value RowEmitter::dequantize(DequantizeOp op) {
  QuantizedType type = op.getInput().getType();
  QuantizedRun run = getQuantized(op.getInput());
  Quantizer quantizer(k, type.getFormat());
  run.length /= type.isSparse() ? 2 : 1;
  Value values = quantizer.decode(run);
  if (type.isSparse())
    values = densifyVector(k, values, run.indices);
  return convertFloat(k, values, getElementTypeOrSelf(op.getResult()));
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

void RowEmitter::storePerRow(Value tensor) {
  Value value = get(
      tensor, getRowPosition(access.shapes.getShape(tensor), k.getContext()));
  if (isa<VectorType>(value.getType()))
    value = vector::ExtractOp::create(k, value, 0);
  int bytes = getElementBytes(tensor.getType());
  Int start = wide(place.baseRow) * bytes;
  Value window =
      k.descriptor(k.write(k.getProgram().getStorage(tensor).data), start,
                   wide(k.scalar(access.domain.rows)) * bytes - start);
  Int isFirst = place.valid & (place.column == 0);
  value = toStored(k, value);
  k.store(value, window, k.mask((place.row - place.baseRow) * bytes, isFirst));
}

void RowEmitter::storeResults() {
  for (Value tensor : group.getYield().getOperands()) {
    if (auto type = dyn_cast<QuantizedType>(tensor.getType())) {
      bool areScalesStored = tensor.getDefiningOp<QuantizeOp>() &&
                             findsScalesApart(type.getFormat());
      storeQuantizedRun(k, tensor, place, getQuantized(tensor),
                        !areScalesStored);
    } else if (access.shapes.getExtent(tensor) == access.domain) {
      storeRun(k, tensor, place, getRun(tensor));
    } else {
      storePerRow(tensor);
    }
  }
}
