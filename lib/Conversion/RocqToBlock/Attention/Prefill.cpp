//===- Prefill.cpp - Attention of many queries ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup has a tile of one head's queries, and all the keys that they see.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Attention/AttentionKernel.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

static void attendTile(LaunchBuilder &k, const Attention &attention,
                       FlashWork work, Int head, Int firstQuery) {
  const Sequence &sequence = work.sequence;
  const Tiling &tiling = work.tiling;
  Int firstToken = sequence.firstToken + firstQuery;
  Int endToken = sequence.firstToken + sequence.queries;
  Int firstKey = getFirstKey(attention, sequence, firstQuery);
  work.beginKey = firstKey / tiling.k * tiling.k;
  work.endKey = getEndKey(attention, sequence, firstQuery + (tiling.m - 1));
  work.places = TileValue::count(k, 0, tiling.m) + firstQuery;
  Softmax softmax = attend(k, attention, work, [&](const HeadsPart &part) {
    Value view = createView(
        k, k.read(part.buffer), part.getViewType(attention.tokens), firstToken,
        0, {.endRow = endToken, .offset = wide(head) * part.size});
    return createLoad(k, view, 0, 0, tiling.m, part.columns, part.isInBounds());
  });
  storeAttention(k, attention, softmax, firstToken, endToken, head,
                 work.firstColumn);
  if (attention.paged)
    k.when(head == 0,
           [&] { checkPages(k, attention, sequence, firstKey, work.endKey); });
}

plan::LaunchOp rocq::launchPrefill(ProgramBuilder &program,
                                   const Attention &attention,
                                   const Tiling &tiling,
                                   const AttentionRoute &route) {
  AttentionOpInterface op = attention.op;
  LaunchBuilder k(
      program, op.getLoc(),
      llvm::formatv("attention_{0}x{1}x{2}", tiling.m, tiling.n, tiling.k),
      tiling.getWaves() * program.getTarget().chip.waveSize);
  if (!attention.decodes)
    checkSequences(k, attention);
  Found found =
      findSequence(k, attention, k.workgroup() / op.getHeads(),
                   [&](TileValue queries, TileValue) {
                     return select(isDecoding(k, attention, queries), 0,
                                   (queries + (tiling.m - 1)) / tiling.m);
                   });

  // Workgroups go to the XCDs in turn, so a key head then stays in one L2.
  Int keyHead = k.workgroup() % op.getKeyHeads();
  Int head = keyHead * op.getGroup() +
             k.workgroup() / op.getKeyHeads() % op.getGroup();
  int64_t parts = llvm::divideCeil(op.getValueSize(), tiling.n);
  FlashWork work{.tiling = tiling,
                 .route = route,
                 .sequence = found.sequence,
                 .keyHead = keyHead,
                 .firstColumn = parts > 1 ? k.workgroup(1) * tiling.n : 0};
  k.when(attention.paged ? found.exists : Int::getBool(true), [&] {
    // Under a causal mask the last queries have the most work, so they go
    // first.
    attendTile(k, attention, work, head,
               (found.items - 1 - found.rank) * tiling.m);
  });

  AffineExpr tiles =
      attention.paged
          ? attention.tokens.floorDiv(tiling.m) + attention.sequences
          : attention.sequences *
                program.getDim(op.getQuery(), 1).ceilDiv(tiling.m);
  k.report("instruction", k.getStringAttr(route.scores.instruction->getMnemonic(
                              route.scores.rhs, route.scores.lhs)));
  k.setTiling(tiling);
  return k.launch({tiles * op.getHeads(), program.getSize(parts)});
}
