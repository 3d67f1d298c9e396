//===- Sequences.cpp - Which sequence a workgroup works for ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A paged batch has its lengths on the device, so a grid is only a bound on the
// work. Each workgroup counts the items of all sequences for itself, and finds
// the one that its number falls in.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Attention/AttentionKernel.h"

#include "Conversion/RocqToBlock/Indexing.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;

/// The sequences, or the entries of the table, that a wave looks at together.
static constexpr int chunk = 256;

namespace {
/// Some sequences of a paged batch. Wrong numbers are clamped.
struct Chunk {
  Chunk(LaunchBuilder &k, const Attention &attention, Int first);

  TileValue indices, queries, keys, isWrong;
};
} // namespace

static TileValue gatherIntegers(LaunchBuilder &k, Value tensor,
                                TileValue offsets, TileValue mask,
                                Int first = 0) {
  ProgramBuilder &program = k.getProgram();
  AffineExpr size =
      getProduct(program.getShapes().getShape(tensor), k.getContext());
  return {k, createGather(k, program.getStorage(tensor).data, k.getI32Type(),
                          offsets, chunk, first, size, mask)};
}

Chunk::Chunk(LaunchBuilder &k, const Attention &attention, Int first)
    : indices(countInEachWave(k, first, chunk)) {
  PagedAttentionOp op = attention.paged;
  ProgramBuilder &program = k.getProgram();
  Int listed = k.scalar(attention.sequences - 1),
      tokens = k.scalar(attention.tokens);
  TileValue isListed = indices < listed, exists = indices <= listed;
  TileValue start = gatherIntegers(k, op.getQueryStarts(), indices, exists);
  TileValue end = select(
      isListed, gatherIntegers(k, op.getQueryStarts(), indices + 1, isListed),
      select(exists, tokens, start));
  TileValue length = gatherIntegers(k, op.getLengths(), indices, isListed);

  Int capacity = narrow(
      min(k.size(program.getDim(op.getBlockTable(), 1) * op.getPageSize()),
          Attention::mostKeys));
  capacity =
      select(k.scalar(program.getDim(op.getKey(), 0)) == 0, Int(0), capacity);
  auto clamp = [](TileValue x, Int most) { return min(max(x, 0), most); };
  queries = max(clamp(end, tokens) - clamp(start, tokens), 0);
  keys = clamp(length, capacity);
  isWrong = (end < start) | (isEqual(indices, 0) & isOutside(start, 1)) |
            isOutside(length, capacity + 1);
}

static Sequence getDenseSequence(LaunchBuilder &k, const Attention &attention,
                                 Int index) {
  AttentionOpInterface op = attention.op;
  Int queries = k.scalar(k.getProgram().getDim(op.getQuery(), 1));
  return {index, index * queries, queries,
          k.scalar(k.getProgram().getDim(op.getKey(), 1))};
}

/// All sequences of a dense batch count the same.
static TileValue countDense(LaunchBuilder &k, const Attention &attention,
                            SequenceCount count) {
  Sequence any = getDenseSequence(k, attention, 0);
  return count(TileValue(k, k.i32(any.queries)).repeat(1, 1),
               TileValue(k, k.i32(any.keys)).repeat(1, 1));
}

Found rocq::findSequence(LaunchBuilder &k, const Attention &attention, Int item,
                         SequenceCount count, SequenceCount other) {
  Int sequences = k.scalar(attention.sequences);
  if (!attention.paged) {
    Int items = createExtract(k, countDense(k, attention, count), 0);
    Int index = item / max(items, 1);
    Int others =
        other ? createExtract(k, countDense(k, attention, other), 0) : 0;
    return {(items != 0) & (index < sequences),
            getDenseSequence(k, attention, index), item - index * items, items,
            index * others};
  }

  // Each is a sum over the sequences before the item's, or over that one alone.
  enum Sum : uint8_t { Index, Tokens, Items, Others, Queries, Keys, Own, All };
  Values sums(All + 1, k.i32(0));
  sums = k.loop(0, sequences, chunk, sums, [&](Int first, ValueRange carried) {
    Chunk some(k, attention, first);
    TileValue items = count(some.queries, some.keys);
    TileValue ends =
        TileValue(k, ScanOp::create(k, Value(items))) + k.wrap(carried[All]);
    TileValue isBefore = ends <= item;
    TileValue isOwn = (ends - items <= item) & (TileValue(item) < ends);
    TileValue terms[] = {
        select(isBefore, 1, 0),
        select(isBefore, some.queries, 0),
        select(isBefore, items, 0),
        other ? select(isBefore, other(some.queries, some.keys), 0) : 0,
        select(isOwn, some.queries, 0),
        select(isOwn, some.keys, 0),
        select(isOwn, items, 0),
        items};
    Values next(carried);
    for (auto [sum, term] : llvm::zip(next, terms))
      if (Value(term))
        sum = arith::AddIOp::create(k, sum, k.i32(term.getSum()));
    return next;
  });
  auto get = [&](Sum sum) { return k.wrap(sums[sum]); };
  Int tokens = k.scalar(attention.tokens), first = min(get(Tokens), tokens);
  return {get(Own) != 0,
          {get(Index), first, min(get(Queries), tokens - first), get(Keys)},
          item - get(Items),
          get(Own),
          get(Others)};
}

TileValue rocq::sumOverSequences(LaunchBuilder &k, const Attention &attention,
                                 SequenceCount count) {
  Int sequences = k.scalar(attention.sequences);
  if (!attention.paged)
    return countDense(k, attention, count) * TileValue(k, k.i64(sequences));
  Value zeros = TileValue::fill(k, k.getI64IntegerAttr(0), 1, chunk);
  Values sums =
      k.loop(0, sequences, chunk, zeros, [&](Int first, ValueRange carried) {
        Chunk some(k, attention, first);
        return Values{TileValue(k, carried[0]) +
                      count(some.queries, some.keys)};
      });
  return TileValue(k, sums[0]).reduce(vector::CombiningKind::ADD, 1, 1);
}

TileValue rocq::isDecoding(LaunchBuilder &k, const Attention &attention,
                           TileValue queries) {
  if (!attention.decodes)
    return queries < 0; // None.
  if (!attention.paged)
    return queries <= Attention::fewQueries;
  Int isAlone = k.scalar(attention.tokens.ceilDiv(attention.sequences)) <=
                Attention::meanDecodeQueries;
  return queries <= select(isAlone, Int(INT32_MAX), Attention::fewQueries);
}

void rocq::checkSequences(LaunchBuilder &k, const Attention &attention) {
  if (attention.paged)
    k.when(k.workgroup() == 0, [&] {
      k.loop(0, k.scalar(attention.sequences), chunk, [&](Int first) {
        FlagOp::create(k, k.write(attention.wrongLength),
                       Chunk(k, attention, first).isWrong);
      });
    });
}

void rocq::checkPages(LaunchBuilder &k, const Attention &attention,
                      const Sequence &sequence, Int firstKey, Int endKey) {
  PagedAttentionOp op = attention.paged;
  ProgramBuilder &program = k.getProgram();
  Int end = select(firstKey < endKey, ceilDiv(endKey, op.getPageSize()), 0);
  Int row =
      wide(sequence.index) * k.scalar(program.getDim(op.getBlockTable(), 1));
  k.loop(firstKey / op.getPageSize(), end, chunk, [&](Int first) {
    TileValue entries = countInEachWave(k, first, chunk);
    TileValue pages =
        gatherIntegers(k, op.getBlockTable(), entries, entries < end, row);
    FlagOp::create(k, k.write(attention.wrongPage),
                   isOutside(pages, k.scalar(program.getDim(op.getKey(), 0))));
  });
}

Int rocq::getEndKey(const Attention &attention, const Sequence &sequence,
                    Int query) {
  AttentionOpInterface op = attention.op;
  if (!op.isCausal())
    return sequence.keys;
  Int later = sequence.queries - min(query + 1, sequence.queries);
  return sequence.keys - min(later, sequence.keys);
}

Int rocq::getFirstKey(const Attention &attention, const Sequence &sequence,
                      Int query) {
  std::optional<uint32_t> window =
      AttentionOpInterface(attention.op).getWindow();
  if (!window)
    return 0;
  Int end = getEndKey(attention, sequence, query);
  return end - min(end, int64_t(*window));
}
