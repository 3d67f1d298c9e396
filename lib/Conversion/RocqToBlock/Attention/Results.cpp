//===- Results.cpp - What follows attention's softmax ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Attention/AttentionKernel.h"

#include "Conversion/RocqToBlock/FusionEmitter.h"

#include "mlir/IR/TypeUtilities.h"

#include <numbers>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// Some columns of one head of a result, if the fusion has that result.
static void storeHead(LaunchBuilder &k, const Attention &attention,
                      Value tensor, int64_t size, TileValue tile,
                      const TilePlace &place, Int head, Int firstColumn) {
  if (!tensor || llvm::none_of(tensor.getUsers(), llvm::IsaPred<YieldOp>))
    return;
  HeadsPart part{.element = getElementTypeOrSelf(tensor),
                 .heads = AttentionOpInterface(attention.op).getHeads(),
                 .size = size,
                 .columns = getColumns(tile)};
  Value view =
      createView(k, k.write(k.getProgram().getStorage(tensor).data),
                 part.getViewType(attention.tokens), place.baseRow, firstColumn,
                 {.endRow = place.endRow, .offset = wide(head) * size});
  createStore(k, tile.convert(part.element), view, place.row, 0,
              part.isInBounds());
}

/// The last head also covers the padding of a result that is packed.
static void storeEpilogue(LaunchBuilder &k, const Attention &attention,
                          Value tile, TilePlace place) {
  FusedOp fusion = attention.fusion;
  Operation &merge = *llvm::find_if(*fusion.getBody(), [](Operation &op) {
    return findMergedAttention(&op);
  });
  auto store = [&](Int column) {
    place.baseColumn = column;
    FusionEmitter emitter(k, fusion, place);
    emitter.bind(merge.getResult(0), tile);
    emitter.storeResults();
  };
  int64_t columns = getShapeOf(merge.getResult(0).getType()).back();
  int64_t padded = getPaddedColumns(k.getProgram(), fusion);
  place.inBounds = padded <= columns;
  if (place.inBounds)
    return store(place.baseColumn);
  Int next = place.baseColumn + place.columns;
  k.loop(place.baseColumn, select(next == columns, Int(padded), next),
         place.columns, store);
}

void rocq::storeAttention(LaunchBuilder &k, const Attention &attention,
                          const Softmax &softmax, Int firstToken, Int endToken,
                          Int head, Int firstColumn) {
  AttentionOpInterface op = attention.op;
  TileValue seesNothing = isEqual(softmax.total, 0);
  TileValue peak =
      select(seesNothing, std::numeric_limits<float>::lowest(), softmax.peak);
  TileValue total = softmax.total, share = 1;
  if (Value sinks = op.getSinks()) {
    auto type = ViewType::get(k.getAffineConstantExpr(op.getHeads()),
                              k.getAffineConstantExpr(1), k.getF32Type());
    Value view = createView(k, k.read(k.getProgram().getStorage(sinks).data),
                            type, head, 0);
    TileValue sink =
        TileValue(k, createLoad(k, view, 0, 0, 1, 1)) * std::numbers::log2e;
    TileValue highest = max(peak, sink);
    share = exp2(peak - highest);
    total = total * share + exp2(sink - highest);
    peak = highest;
  }
  TileValue factor = share / total;
  if (op.getValueScale())
    factor = factor * TileValue(k, BodyEmitter(k).get(op.getValueScale()));
  Value results = select(seesNothing, 0, softmax.weighted * factor)
                      .convert(getElementTypeOrSelf(op.getOutput()));

  int rows = getRows(results), columns = getColumns(results);
  TilePlace place{.rows = rows,
                  .columns = columns,
                  .baseRow = firstToken,
                  .baseColumn = head * op.getValueSize() + firstColumn,
                  .endRow = endToken};
  if (op.getLse())
    k.when(firstColumn == 0, [&] {
      storeHead(k, attention, op.getLse(), 1,
                (peak + log2(total)) * std::numbers::ln2, place, head, 0);
    });
  auto store = [&](Value tile) {
    storeHead(k, attention, op.getOutput(), op.getValueSize(), {k, tile}, place,
              head, firstColumn);
    if (attention.problem.hasEpilogue)
      storeEpilogue(k, attention, tile, place);
  };
  // Through LDS, each thread gets 16 bytes of a row at least twice.
  int width = getLinearExtent(columns);
  place.rows =
      std::min(rows, (width == columns ? 16 : 8) * k.getThreads() / width);
  if (rows == 1)
    return store(results);
  k.loop(0, rows, place.rows, [&](Int row) {
    place.row = row;
    store(createSlice(k, results, row, 0, place.rows, columns));
  });
}
