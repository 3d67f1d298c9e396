//===- Offsets.cpp - Zero points that no format holds ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Operand.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

/// Adds `term` of the inputs' elements, as f32, to `sums` at each point of the
/// loops. The last loop is the reduction.
static Value
addUp(ImplicitLocOpBuilder &b, Value sums, ValueRange inputs,
      SmallVector<AffineMap> maps,
      function_ref<Value(ImplicitLocOpBuilder &, ValueRange)> term) {
  unsigned rank = getShapeOf(sums.getType()).size();
  maps.push_back(b.getMultiDimIdentityMap(rank + 1).dropResult(rank));
  SmallVector<utils::IteratorType> loops(rank, utils::IteratorType::parallel);
  loops.push_back(utils::IteratorType::reduction);
  auto buildBody = [&](OpBuilder &builder, Location location,
                       ValueRange values) {
    ImplicitLocOpBuilder body(location, builder);
    Value sum = arith::AddFOp::create(body, values.back(), term(body, values));
    linalg::YieldOp::create(body, sum);
  };
  return linalg::GenericOp::create(b, sums.getType(), inputs, sums, maps, loops,
                                   buildBody)
      .getResult(0);
}

llvm::Expected<Value> import::subtractOffsets(ImplicitLocOpBuilder &b,
                                              Value product, Value lhs,
                                              const Operand &rhs) {
  Format format = getFormatOf(rhs.value.getType());
  ArrayRef<int64_t> blocks = getShapeOf(rhs.scales.getType());
  SmallVector<int64_t> shape(getShapeOf(lhs.getType()));
  int64_t k = shape.pop_back_val();
  shape.append({blocks.back(), format.blockColumns == Format::whole
                                   ? k
                                   : format.blockColumns});
  Value grouped =
      isa<RankedTensorType>(lhs.getType()) ? reshape(b, lhs, shape) : Value();
  if (!grouped || blocks.size() != 2 || getBytes(format.scale) == 1)
    return llvm::createStringError(
        "such zero points need plain activations, "
        "whole blocks and one matrix of weights; make them unsigned integers");

  Type f32 = b.getF32Type();
  auto widen = [&](ImplicitLocOpBuilder &body, Value value,
                   bool isUnsigned = false) {
    return convertScalarToDtype(body, body.getLoc(), value, f32, isUnsigned);
  };
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), grouped);
  sizes.pop_back();
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  Value zeros = linalg::FillOp::create(
                    b, zero, tensor::EmptyOp::create(b, sizes, f32).getResult())
                    .getResult(0);
  unsigned rank = sizes.size();
  AffineMap loops = b.getMultiDimIdentityMap(rank + 1);
  Value sums = addUp(b, zeros, grouped, {loops},
                     [&](ImplicitLocOpBuilder &body, ValueRange values) {
                       return widen(body, values[0]);
                     });

  AffineExpr column = loops.getResult(rank - 1);
  AffineMap block = AffineMap::get(rank + 1, 0,
                                   {format.blockRows == Format::whole
                                        ? column * 0
                                        : column.floorDiv(format.blockRows),
                                    loops.getResult(rank)},
                                   b.getContext());
  Value bias = arith::ConstantOp::create(b, b.getF32FloatAttr(rhs.bias));
  return addUp(b, product, {sums, rhs.offsets, rhs.scales},
               {loops.dropResult(rank - 1), block, block},
               [&](ImplicitLocOpBuilder &body, ValueRange values) -> Value {
                 Value steps = arith::SubFOp::create(
                     body, bias,
                     widen(body, values[1], rhs.areOffsetsUnsigned));
                 Value excess =
                     arith::MulFOp::create(body, steps, widen(body, values[2]));
                 return arith::MulFOp::create(body, values[0], excess);
               });
}
