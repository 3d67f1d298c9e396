//===- Fusion.cpp - What may share a kernel -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Fusion.h"

#include "Dialect/Rocq/Transforms/MergedWeights.h"
#include "rocq/CodeObject/PeerMemory.h"
#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"
#include "rocq/Packing/Packing.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace rocq;

ScaleReach rocq::getScaleReach(const Format &format) {
  // What the lanes of a matmul's wave, and of a workgroup, hold of one row.
  constexpr int waveColumns = 128, workgroupColumns = 4096;
  if (!format.isScaled())
    return ScaleReach::Lanes;
  if (format.blockRows != 1 || format.hasFactor ||
      format.blockColumns > workgroupColumns)
    return ScaleReach::Tensor;
  if (format.blockColumns == Format::whole || format.blockColumns > waveColumns)
    return ScaleReach::Row;
  return ScaleReach::Lanes;
}

Format rocq::getConvertedFormat(Operation *op) {
  Value quantized =
      isa<DequantizeOp>(op) ? op->getOperand(0) : op->getResult(0);
  return getFormatOf(quantized.getType());
}

SetVector<Value> rocq::getInputs(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

bool rocq::readsElements(OpOperand &operand) {
  auto structured = dyn_cast<linalg::LinalgOp>(operand.getOwner());
  return isTensor(operand.get().getType()) &&
         (!structured || structured.payloadUsesValueFromOperand(&operand));
}

Extent rocq::getDomain(const Shapes &shapes, FusedOp fusion) {
  for (Operation &op : *fusion.getBody())
    if (getKind(&op) == OpKind::Reduction)
      return getDomain(shapes, &op);
  return getDomain(shapes, fusion.getYield()->getPrevNode());
}

ScaleReach rocq::getScaleReach(Operation *op) {
  auto quantize = dyn_cast<QuantizeOp>(op);
  return quantize && !quantize.getScale()
             ? getScaleReach(quantize.getType().getFormat())
             : ScaleReach::Lanes;
}

/// Whether `op` is more than a matmul's epilogue can do.
static bool isRowOp(Operation *op) {
  return getKind(op) == OpKind::Reduction ||
         getKind(op) == OpKind::Collective || getKind(op) == OpKind::Scatter ||
         isa<TopKOp, HadamardOp>(op) ||
         getScaleReach(op) != ScaleReach::Lanes || isa<SparsifyOp>(op) ||
         (isa<GatherRowsOp>(op) &&
          isa<QuantizedType>(op->getOperand(0).getType())) ||
         (isa<DequantizeOp>(op) && isSparse(op->getOperand(0).getType()));
}

/// Such matmuls share one loop over their left operand.
static bool areSiblings(MatmulOpInterface a, MatmulOpInterface b) {
  return a.getLhs() == b.getLhs() &&
         a.getRhs().getType() == b.getRhs().getType() &&
         a.getRowCounts() == b.getRowCounts() &&
         a.getRowIndices() == b.getRowIndices() &&
         a->getAttrDictionary() == b->getAttrDictionary();
}

/// Whether a workgroup can receive whole rows of the result, with a block of
/// the codec in each thread.
static bool deliversRows(CollectiveOpInterface op) {
  constexpr int64_t mostThreads = 512;
  Collective collective = op.getCollective();
  ArrayRef<int64_t> shape = getShapeOf(op->getResult(0).getType());
  int64_t blocks = shape.back() / WireCodec::blockValues;
  const WireCodec &widest =
      collective.codec ? *collective.codec : getWireCodecs().front();
  return (shape.size() > 1 || isa<AllReduceOp>(op)) && blocks > 0 &&
         blocks <= mostThreads && shape.back() % WireCodec::blockValues == 0 &&
         blocks * widest.getBlockBytes() * collective.ranks <= peer::slotBytes;
}

/// Whether `op` can take its rows from a collective, in the codec's blocks.
static bool mayFollowCollective(Operation *op) {
  if (getKind(op) != OpKind::Conversion)
    return !isa<CollectiveOpInterface, ScatterOp, TopKOp, HadamardOp>(op);
  return getConvertedFormat(op).blockColumns % WireCodec::blockValues == 0;
}

/// Whether `op` can work on the tiles of `attention`, each within one head.
static bool mayFollowAttention(Operation *op, Operation *attention) {
  if (isRowOp(op) || getKind(op) == OpKind::Matmul)
    return false;
  return getKind(op) != OpKind::Conversion ||
         getConvertedFormat(op).blockColumns <=
             cast<AttentionOpInterface>(attention).getValueSize();
}

/// Whether `operand` is read at no one position, and so comes from memory.
static bool isReadWhole(OpOperand &operand) {
  if (isa<QuantizeOp>(operand.getOwner()))
    return operand.getOperandNumber() == 1;
  // Its operands are the sources, as many destinations, and the indices.
  if (auto scatter = dyn_cast<ScatterOp>(operand.getOwner()))
    return operand.getOperandNumber() / scatter.getSources().size() == 1;
  return isa<MatmulOpInterface, CollectiveOpInterface, AttentionOpInterface,
             SortByExpertOp, GatherRowsOp>(operand.getOwner());
}

/// Whether `op` gathers rows that it must add up or decode, which it does only
/// at its own position.
static bool takesRowsWhole(Operation *op) {
  auto gather = dyn_cast<GatherRowsOp>(op);
  return gather &&
         (gather.isSum() || isa<QuantizedType>(gather.getTable().getType()));
}

bool Fusion::admitsParts(Operation *op, const Access &access,
                         ArrayRef<Position> positions) const {
  Value result = op->getResult(0);
  Merging merging = matchParts(positions, result, access.domain);
  if (merging == Merging::None || hasCollective || attention)
    return false;
  auto matmul = dyn_cast<MatmulOpInterface>(op);
  if (!matmul)
    return getKind(op) == OpKind::Map && !takesRowsWhole(op);
  Shape rows = shapes->getShape(result);
  rows.pop_back();
  // A half must start with a panel of the packed weights.
  return !hasRowOp && matmuls.empty() && findSlicing(matmul) == merging &&
         getProduct(rows, op->getContext()) == access.domain.rows &&
         ArrayRef(positions.front()).drop_back() ==
             ArrayRef(getRowPosition(rows, op->getContext())) &&
         (merging == Merging::Interleaved ||
          access.domain.columns.isMultipleOf(scalePanelRows));
}

bool Fusion::admits(Operation *op, const Access &access,
                    const Position &position, bool isStored) const {
  Value result = getCovered(op);
  bool isOwn = access.isOwn(result, position);
  bool isPerRow = access.isPerRow(result, position);
  if (isRowOp(op) && !matmuls.empty())
    return false;
  if (hasCollective && !mayFollowCollective(op))
    return false;
  if (attention && op != attention && !mayFollowAttention(op, attention))
    return false;
  switch (getKind(op)) {
  case OpKind::None:
    return false;
  case OpKind::Reshape:
    if (Operation *merged = findMergedAttention(op);
        merged &&
        (attention || !isOwn || !llvm::all_of(ops, [&](Operation *user) {
           return mayFollowAttention(user, merged);
         })))
      return false;
    return !isStored &&
           access.getOperandPosition(op->getOpOperand(0), position);
  case OpKind::Map:
    // What is read at other positions may not be covered, or more than once.
    return isOwn || (!takesRowsWhole(op) && (!isStored || isPerRow));
  case OpKind::Reduction:
    return isPerRow && getDomain(*shapes, op) == access.domain;
  case OpKind::Rotation:
    return isOwn;
  case OpKind::Conversion:
    // A sparsify copies a tensor's one scale from memory.
    if (auto quantize = dyn_cast<QuantizeOp>(op);
        quantize && quantize.getScale() &&
        llvm::any_of(ops, llvm::IsaPred<SparsifyOp>))
      return false;
    return isOwn && (ops.empty() || getScaleReach(op) != ScaleReach::Tensor);
  case OpKind::Matmul:
    return isOwn && !hasRowOp &&
           (matmuls.empty() ||
            (matmuls.size() < maxMatmuls &&
             areSiblings(matmuls.front(), cast<MatmulOpInterface>(op))));
  case OpKind::Collective:
    return ops.empty() ||
           (isOwn && deliversRows(cast<CollectiveOpInterface>(op)) &&
            llvm::all_of(ops, mayFollowCollective));
  case OpKind::Attention:
    return ops.empty() || op == attention;
  case OpKind::Scatter:
  case OpKind::Selection:
  case OpKind::Sort:
    return ops.empty();
  }
  llvm_unreachable("every kind is handled");
}

bool Fusion::tryAdd(Operation *op, bool isStored) {
  OpKind kind = getKind(op);
  if (kind == OpKind::None || isClosed || ops.size() == maxOps)
    return false;
  Access access{*shapes, domain.rows ? domain : getDomain(*shapes, op)};
  Shape shape = shapes->getShape(getCovered(op));
  bool isPerRow = kind == OpKind::Reduction ||
                  shapes->getExtent(getCovered(op)) != access.domain;
  Positions positions = {isPerRow ? getRowPosition(shape, op->getContext())
                                  : getOwnPosition(shape, op->getContext())};
  if (auto demand = demands.find(op); demand != demands.end())
    positions = demand->second;
  if (positions.size() == 1 ? !admits(op, access, positions.front(), isStored)
                            : isStored || !admitsParts(op, access, positions))
    return false;

  SmallVector<std::pair<Value, std::optional<Position>>> reads;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!readsElements(operand))
      continue;
    for (const Position &position : positions) {
      std::optional<Position> read;
      if (!isReadWhole(operand) &&
          !(read = access.getOperandPosition(operand, position)))
        return false;
      if (read && !llvm::all_of(*read, isShort))
        read.reset();
      reads.emplace_back(operand.get(), read);
    }
  }
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *captured) {
    reads.emplace_back(captured->get(), std::nullopt);
  });
  for (auto &[value, read] : reads) {
    auto [demand, isNew] = demands.try_emplace(value.getDefiningOp());
    Positions &wanted = demand->second;
    if (read && llvm::is_contained(wanted, *read))
      continue;
    // A third position, or a read at none, leaves the value to memory.
    if (read && (isNew || wanted.size() == 1))
      wanted.push_back(*read);
    else
      wanted.clear();
  }

  domain = access.domain;
  ops.push_back(op);
  if (kind == OpKind::Matmul)
    matmuls.push_back(cast<MatmulOpInterface>(op));
  if (Operation *merged = findMergedAttention(op))
    attention = merged;
  hasRowOp |= isRowOp(op);
  hasCollective |= kind == OpKind::Collective;
  isClosed = (hasCollective && ops.size() == 1) ||
             (kind == OpKind::Attention && ops.size() == 1) ||
             kind == OpKind::Sort || getScaleReach(op) == ScaleReach::Tensor;
  return true;
}

LogicalResult Fusion::verify(FusedOp fused, const Shapes &shapes) {
  Block &body = *fused.getBody();
  for (Value yielded : fused.getYield().getOperands())
    if (yielded.getParentBlock() != &body ||
        llvm::count(fused.getYield().getOperands(), yielded) != 1)
      return fused.emitOpError("must yield distinct values that it computes");
  if (fused.getNumResults() == 0)
    return fused.emitOpError("must have a result");

  for (Operation &op : body.without_terminator())
    if (getKind(&op) == OpKind::None)
      return op.emitOpError("cannot share a kernel with the ops after it");
  Fusion fusion(shapes, getDomain(shapes, fused));
  for (Operation &op : llvm::reverse(body.without_terminator()))
    if (!fusion.tryAdd(&op, llvm::is_contained(op.getUsers(), &body.back())))
      return op.emitOpError("cannot share a kernel with the ops after it");
  return success();
}
