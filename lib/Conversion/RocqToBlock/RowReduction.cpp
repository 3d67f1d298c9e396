//===- RowReduction.cpp - Reductions that a loop carries ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/RowReduction.h"

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

Value RowReduction::reduce(LaunchBuilder &k, Value tile, int rows,
                           int columns) const {
  RankedTensorType type = block::getTileType(tile).clone({rows, columns});
  return type == tile.getType() ? tile
                                : block::ReduceOp::create(k, type, kind, tile);
}

SmallVector<RowReduction> rocq::getRangeReductions(MLIRContext *context,
                                                   bool hasSides) {
  return SmallVector<RowReduction>(
      hasSides ? 2 : 1,
      {vector::CombiningKind::MAXUI, Builder(context).getI32IntegerAttr(0)});
}

Values rocq::measure(LaunchBuilder &k, Value tile, int columns, bool hasSides,
                     bool isFinite) {
  SmallVector<Type> types(
      hasSides ? 2 : 1,
      RankedTensorType::get({block::getRows(tile), columns}, k.getI32Type()));
  return block::MeasureOp::create(k, types, tile, isFinite).getRange();
}

Values rocq::sweep(LaunchBuilder &k, Int begin, Int end, Int step,
                   ArrayRef<RowReduction> reductions, int rows, int columns,
                   function_ref<Values(Int)> getShare) {
  Values neutral;
  for (const RowReduction &reduction : reductions)
    neutral.push_back(block::createSplat(k, reduction.neutral, rows, columns));
  return k.loop(begin, end, step, neutral, [&](Int index, ValueRange sofar) {
    Values joined = getShare(index);
    for (auto [reduction, old, share] : llvm::zip(reductions, sofar, joined))
      share =
          vector::makeArithReduction(k, k.getLoc(), reduction.kind, old, share);
    return joined;
  });
}
