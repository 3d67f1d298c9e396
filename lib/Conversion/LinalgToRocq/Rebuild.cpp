//===- Rebuild.cpp - Terms as new tensors ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Rebuild.h"
#include "Conversion/LinalgToRocq/View.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

static bool isNarrow(Type type) {
  return type.isIntOrFloat() && type.getIntOrFloatBitWidth() > 1 &&
         type.getIntOrFloatBitWidth() < 8;
}

/// Kernels read no element under a byte, but can take nibbles out of bytes.
static bool canRead(const Read &read) {
  auto type = cast<RankedTensorType>(read.tensor.getType());
  if (!type.getElementType().isIntOrFloat())
    return false;
  unsigned bits = type.getElementTypeBitWidth();
  return bits == 1 || bits >= 8 ||
         (bits == 4 && type.getRank() > 0 && type.getShape().back() > 0 &&
          type.getShape().back() % 2 == 0);
}

/// Where the term reads, as formulas of the loops. Fails for an op that cannot
/// be repeated.
static LogicalResult listCoordinates(const Term &term,
                                     SmallVectorImpl<AffineExpr> &coordinates,
                                     int depth = Term::maxDepth) {
  if (term.getSplat())
    return success(!isNarrow(term.getType()));
  if (!term.getReads().empty()) {
    llvm::append_range(coordinates,
                       term.getReads().back().position.getResults());
    return success(canRead(term.getReads().back()));
  }
  Operation *op = term.getValue().getDefiningOp();
  if (op && llvm::any_of(op->getOperandTypes(), isNarrow) &&
      !isa<arith::ExtUIOp, arith::UIToFPOp>(op))
    return failure();
  if (isNarrow(term.getType()) &&
      !(term.is<arith::TruncIOp>() && term.getType().isInteger(4)))
    return failure();
  if (!term.isInBody())
    return success(!isa<ShapedType>(term.getValue().getType()));
  if (auto index = dyn_cast_if_present<linalg::IndexOp>(op)) {
    coordinates.push_back(term.getPoint().getResult(index.getDim()));
    return success();
  }
  return success(
      op && depth > 0 && op->getNumResults() == 1 &&
      op->hasTrait<OpTrait::Elementwise>() &&
      llvm::all_of(llvm::seq(op->getNumOperands()), [&](unsigned index) {
        return succeeded(listCoordinates(term[index], coordinates, depth - 1));
      }));
}

std::optional<int32_t> import::findRun(const Side &side, const Term &term) {
  SmallVector<AffineExpr> coordinates;
  if (failed(listCoordinates(term, coordinates)))
    return std::nullopt;
  linalg::LinalgOp contraction = side.contraction;
  AffineMap loops = side.getLoops();
  for (auto [loop, size] : llvm::enumerate(contraction.getStaticLoopRanges()))
    if (size != 1 && isa<AffineConstantExpr>(loops.getResult(loop)) &&
        term.variesWith(loop))
      return std::nullopt;

  SmallVector<int64_t> shape = side.getShape();
  int64_t run = 0;
  for (AffineExpr coordinate : coordinates) {
    coordinate = coordinate.compose(loops);
    // Where rows and columns mix, as in a flat tensor, one row does not tell.
    bool isMixed = coordinate.isFunctionOfDim(shape.size() - 1) &&
                   llvm::any_of(llvm::seq(shape.size() - 1), [&](size_t axis) {
                     return coordinate.isFunctionOfDim(axis);
                   });
    if (isMixed)
      return 1;
    SmallVector<int64_t> at(shape.size());
    int64_t before = evaluate(coordinate, at);
    for (int64_t &k = at.back(); k < shape.back() && run != 1; ++k)
      if (int64_t now = evaluate(coordinate, at);
          now != std::exchange(before, now))
        run = std::gcd(run, k);
  }
  return run;
}

namespace {
/// Builds one `linalg.generic`, whose inputs it finds as it writes the body.
class Rebuilder {
public:
  Rebuilder(ImplicitLocOpBuilder &b, const Side &side)
      : body(b.getLoc(), b.getContext()), outer(b), side(side),
        rank(side.getShape().size()), block(std::make_unique<Block>()) {
    body.setInsertionPointToStart(block.get());
  }

  /// The term at the column `step * j + offset`, for the last loop j. A nibble
  /// comes in the low bits of an i8.
  Value emit(const Term &term, int64_t step, int64_t offset = 0);
  Value finish(Value element, int64_t columns);
  Value getByte(int64_t number) {
    return arith::ConstantIntOp::create(body, number, 8);
  }

  Value narrow(Value integer) {
    return integer.getType().isInteger(8)
               ? integer
               : arith::TruncIOp::create(body, body.getI8Type(), integer);
  }

  ImplicitLocOpBuilder body;

private:
  Value emitIndex(AffineExpr formula);
  Value load(Value tensor, AffineMap position);

  ImplicitLocOpBuilder &outer;
  const Side &side;
  unsigned rank;
  std::unique_ptr<Block> block;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
};
} // namespace

Value Rebuilder::emitIndex(AffineExpr formula) {
  auto loops =
      llvm::map_to_vector(llvm::seq(rank), [&](unsigned loop) -> Value {
        return linalg::IndexOp::create(body, loop);
      });
  return affine::AffineApplyOp::create(body, AffineMap::get(rank, 0, formula),
                                       loops);
}

Value Rebuilder::load(Value tensor, AffineMap position) {
  Type element = getElementTypeOrSelf(tensor);
  unsigned bits = element.getIntOrFloatBitWidth();
  if (bits != 4) {
    // Kernels hold only some of the types of 8 bits.
    inputs.push_back(bits == 8 && position.getNumResults() > 0
                         ? toBytes(outer, tensor)
                         : tensor);
    maps.push_back(position);
    return body.createOrFold<arith::BitcastOp>(
        element,
        block->addArgument(getElementTypeOrSelf(inputs.back()), body.getLoc()));
  }
  SmallVector<AffineExpr> at(position.getResults());
  AffineExpr column = std::exchange(at.back(), at.back().floorDiv(2));
  Value byte = load(toBytes(outer, tensor),
                    AffineMap::get(rank, 0, at, body.getContext()));
  Value shift = arith::IndexCastOp::create(body, body.getI8Type(),
                                           emitIndex(column % 2 * 4));
  return arith::AndIOp::create(body, arith::ShRUIOp::create(body, byte, shift),
                               getByte(15));
}

Value Rebuilder::emit(const Term &term, int64_t step, int64_t offset) {
  AffineExpr column = body.getAffineDimExpr(rank - 1);
  AffineMap loops =
      side.getLoops().replace(column, column * step + offset, rank, 0);
  if (TypedAttr splat = term.getSplat())
    return arith::ConstantOp::create(body, splat);
  if (!term.getReads().empty()) {
    const Read &read = term.getReads().back();
    return load(read.tensor, read.position.compose(loops));
  }
  if (!term.isInBody())
    return term.getValue();
  Operation *op = term.getValue().getDefiningOp();
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return emitIndex(term.getPoint().getResult(index.getDim()).compose(loops));
  SmallVector<Value> operands;
  for (unsigned index : llvm::seq(op->getNumOperands()))
    operands.push_back(emit(term[index], step, offset));
  if (isNarrow(term.getType()))
    return arith::AndIOp::create(body, narrow(operands.front()), getByte(15));
  if (isa<arith::ExtUIOp>(op) && operands.front().getType() == term.getType())
    return operands.front();
  Operation *copy = body.clone(*op);
  copy->setOperands(operands);
  return copy->getResult(0);
}

Value Rebuilder::finish(Value element, int64_t columns) {
  linalg::YieldOp::create(body, element);
  block->addArgument(element.getType(), body.getLoc());
  SmallVector<OpFoldResult> sizes = side.getSizes(outer);
  sizes.push_back(outer.getIndexAttr(columns));
  Value empty = tensor::EmptyOp::create(outer, sizes, element.getType());
  maps.push_back(outer.getMultiDimIdentityMap(rank));
  auto generic = linalg::GenericOp::create(
      outer, empty.getType(), inputs, empty, maps,
      SmallVector(rank, utils::IteratorType::parallel));
  generic.getRegion().push_back(block.release());
  return generic.getResult(0);
}

Value import::rebuild(ImplicitLocOpBuilder &b, const Side &side,
                      const Term &term, int32_t run) {
  Rebuilder rebuilder(b, side);
  Value element = rebuilder.emit(term, run);
  // No kernel holds a tensor of E8M0.
  if (element.getType().getIntOrFloatBitWidth() == 8)
    element =
        rebuilder.body.createOrFold<arith::BitcastOp>(b.getI8Type(), element);
  return rebuilder.finish(
      element, run == 0 ? 1 : llvm::divideCeil(side.getShape().back(), run));
}

Value import::rebuildNibbles(ImplicitLocOpBuilder &b, const Side &side,
                             const Term &term) {
  Rebuilder rebuilder(b, side);
  ImplicitLocOpBuilder &body = rebuilder.body;
  auto getNibble = [&](int64_t offset) -> Value {
    return arith::AndIOp::create(
        body, rebuilder.narrow(rebuilder.emit(term, 2, offset)),
        rebuilder.getByte(15));
  };
  Value low = getNibble(0);
  Value high = arith::ShLIOp::create(body, getNibble(1), rebuilder.getByte(4));
  return rebuilder.finish(arith::OrIOp::create(body, low, high),
                          side.getShape().back() / 2);
}
