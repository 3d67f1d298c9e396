//===- Decode.cpp - Attention of few queries ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The rows of a tile are all the heads that share a key head, of one query
// after another. So each byte of the cache is read once. The keys of all
// sequences are cut to one length, which gives every unit work however ragged
// the batch is. Each split leaves its softmax in a slot, and a second launch
// merges a query's slots in a fixed order.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Attention/AttentionKernel.h"

#include "Conversion/RocqToBlock/Indexing.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;
using vector::CombiningKind;

/// Fewer keys are not worth a workgroup, and more splits would be slow to
/// merge.
static constexpr int leastKeys = 128, mostSplits = 256;

namespace {
class Decoder {
public:
  Decoder(ProgramBuilder &program, const Attention &attention, bool isAlone);
  plan::LaunchOp launchSplits();
  plan::LaunchOp launchMerge();

private:
  TileValue countTiles(LaunchBuilder &k, TileValue queries) const;
  TileValue countSeen(TileValue queries, TileValue keys) const;
  TileValue chooseSplitKeys(LaunchBuilder &k) const;
  TileValue countSplits(TileValue queries, TileValue keys,
                        TileValue splitKeys) const;

  void attendSplit(LaunchBuilder &k, FlashWork work, Int tile, Int slot) const;
  Value gatherQueries(LaunchBuilder &k, const FlashWork &work, Int firstRow,
                      const HeadsPart &part) const;
  Softmax merge(LaunchBuilder &k, Int slot, Int splits, Int row,
                Int firstColumn, int columns) const;

  ProgramBuilder &program;
  const Attention &attention;
  mutable AttentionOpInterface op;
  Tiling tiling;
  int64_t keyHeads, group, size, parts;
  /// How many splits beyond one for each tile fill the device.
  int64_t spareSlots;
  /// Bounds on the queries that it takes, and on the splits of all their tiles.
  AffineExpr tokens, slots;
  /// By slot, key head and row: the weighted sums, and the peak and the total.
  Value sums, totals;
};
} // namespace

Decoder::Decoder(ProgramBuilder &program, const Attention &attention,
                 bool isAlone)
    : program(program), attention(attention), op(attention.op),
      tiling(chooseDecodeTiling(program.getTarget().chip, attention.problem)),
      keyHeads(op.getKeyHeads()), group(op.getGroup()), size(op.getValueSize()),
      parts(llvm::divideCeil(size, tiling.n)),
      tokens(isAlone ? attention.tokens
                     : attention.sequences * Attention::fewQueries) {
  // One wave on each SIMD keeps memory busy if it is wide and loads for itself.
  const Chip &chip = program.getTarget().chip;
  int wavesPerSimd = chip.waveSize == 32 ? 4 : tiling.getWaves() == 1 ? 1 : 2;
  int wavesPerUnit = Chip::simdsPerUnit * wavesPerSimd;
  spareSlots =
      llvm::divideCeil(program.getTarget().device.computeUnits * wavesPerUnit,
                       tiling.getWaves() * keyHeads * parts);
  slots =
      (tokens * group).floorDiv(tiling.m) + attention.sequences + spareSlots;
  AffineExpr rows = slots * (keyHeads * tiling.m);
  sums = program.createWorkspace(rows * (size * int64_t(sizeof(float))));
  totals = program.createWorkspace(rows * (2 * int64_t(sizeof(float))));
}

//===----------------------------------------------------------------------===//
// How keys are split
//===----------------------------------------------------------------------===//

TileValue Decoder::countTiles(LaunchBuilder &k, TileValue queries) const {
  return select(isDecoding(k, attention, queries),
                (queries * group + (tiling.m - 1)) / tiling.m, 0);
}

TileValue Decoder::countSeen(TileValue queries, TileValue keys) const {
  std::optional<int64_t> window = op.getWindow();
  return window ? min(max(keys - queries, 0), *window) + min(keys, queries)
                : keys;
}

/// The one length of a split, for all sequences, that takes the spare slots.
TileValue Decoder::chooseSplitKeys(LaunchBuilder &k) const {
  Type i64 = k.getI64Type();
  TileValue work =
      sumOverSequences(k, attention, [&](TileValue queries, TileValue keys) {
        return countTiles(k, queries).convert(i64) *
               countSeen(queries, keys).convert(i64);
      });
  TileValue keys =
      min(max(work / spareSlots + 1, leastKeys), Attention::mostKeys);
  return createExtract(k, keys.convert(k.getI32Type()), 0);
}

TileValue Decoder::countSplits(TileValue queries, TileValue keys,
                               TileValue splitKeys) const {
  return min(max(countSeen(queries, keys) - 1, 0) / splitKeys + 1, mostSplits);
}

//===----------------------------------------------------------------------===//
// The splits
//===----------------------------------------------------------------------===//

Value Decoder::gatherQueries(LaunchBuilder &k, const FlashWork &work,
                             Int firstRow, const HeadsPart &part) const {
  const Sequence &sequence = work.sequence;
  int run = std::gcd<int64_t>(part.size, getLinearExtent(part.columns));
  TileValue rows = TileValue::count(k, 0, tiling.m) + firstRow % group;
  TileValue columns = TileValue::count(k, 1, part.columns / run) * run;
  TileValue heads =
      rows / group * part.heads + rows % group + work.keyHead * group;
  Int first =
      wide(sequence.firstToken + firstRow / group) * (part.heads * part.size);
  return createGather(k, part.buffer, part.element, heads * part.size + columns,
                      part.columns, first,
                      attention.tokens * (part.heads * part.size),
                      (work.places < sequence.queries) & (columns < part.size));
}

void Decoder::attendSplit(LaunchBuilder &k, FlashWork work, Int tile,
                          Int slot) const {
  Int firstRow = tile * tiling.m;
  work.places = (TileValue::count(k, 0, tiling.m) + firstRow) / group;
  Softmax softmax = attend(k, attention, work, [&](const HeadsPart &part) {
    return gatherQueries(k, work, firstRow, part);
  });

  Int rows = work.sequence.queries * group;
  auto open = [&](Value buffer, int64_t columns, Int column) {
    auto type = ViewType::get(program.getSize(tiling.m),
                              program.getSize(columns), k.getF32Type());
    return createView(k, k.write(buffer), type, 0, column,
                      {.endRow = rows - min(firstRow, rows),
                       .offset = (wide(slot) * keyHeads + work.keyHead) *
                                 (tiling.m * columns)});
  };
  createStore(k, softmax.weighted, open(sums, size, work.firstColumn), 0, 0,
              size % tiling.n == 0);
  k.when(work.firstColumn == 0, [&] {
    Value view = open(totals, 2, 0);
    createStore(k, softmax.peak, view, 0, 0);
    createStore(k, softmax.total, view, 0, 1);
  });
}

plan::LaunchOp Decoder::launchSplits() {
  const Chip &chip = program.getTarget().chip;
  LaunchBuilder k(
      program, op.getLoc(),
      llvm::formatv("decode_{0}x{1}x{2}", tiling.m, tiling.n, tiling.k),
      tiling.getWaves() * chip.waveSize);
  Int slot = k.workgroup() / keyHeads;
  TileValue splitKeys = chooseSplitKeys(k);
  Found found =
      findSequence(k, attention, slot, [&](TileValue queries, TileValue keys) {
        return countTiles(k, queries) * countSplits(queries, keys, splitKeys);
      });
  k.when(found.exists, [&] {
    const Sequence &sequence = found.sequence;
    AttentionProblem problem = attention.problem;
    problem.hasEpilogue = false;
    FlashWork work{.tiling = tiling,
                   .route =
                       llvm::cantFail(routeAttention(chip, problem, tiling)),
                   .isDirect = tiling.getWaves() == 1,
                   .sequence = sequence,
                   .keyHead = k.workgroup() % keyHeads,
                   .firstColumn = parts > 1 ? k.workgroup(1) * tiling.n : 0};
    Int tiles = max(ceilDiv(sequence.queries * group, tiling.m), 1);
    Int splits = max(found.items / tiles, 1);
    Int firstKey = getFirstKey(attention, sequence, 0);
    Int firstStep = firstKey / tiling.k;
    Int steps = ceilDiv(ceilDiv(sequence.keys, tiling.k) - firstStep, splits);
    work.beginKey = (firstStep + found.rank % splits * steps) * tiling.k;
    work.endKey = min(work.beginKey + steps * tiling.k, sequence.keys);
    attendSplit(k, work, found.rank / splits, slot);
    if (attention.paged)
      k.when(work.keyHead == 0, [&] {
        checkPages(k, attention, sequence, max(work.beginKey, firstKey),
                   work.endKey);
      });
  });
  checkSequences(k, attention);
  return k.launch({slots * keyHeads, program.getSize(parts)});
}

//===----------------------------------------------------------------------===//
// Merging them
//===----------------------------------------------------------------------===//

/// Each row of a tile takes every so many splits, and then the rows are joined.
Softmax Decoder::merge(LaunchBuilder &k, Int slot, Int splits, Int row,
                       Int firstColumn, int columns) const {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  // A lane has eight columns, and a trip loads several tiles at once.
  constexpr int tiles = 8;
  int rows = 8 * k.getWaveSize() / columns;
  // Wrong starts can count more slots than there are.
  Int end = min(slot + splits, k.scalar(slots));
  auto open = [&](Value buffer, int64_t width, Int first, Int column) {
    auto type = ViewType::get(slots, program.getSize(width), k.getF32Type(),
                              /*panel=*/{},
                              program.getSize(keyHeads * tiling.m * width));
    return createView(k, k.read(buffer), type, first, column,
                      {.endRow = end, .offset = wide(row) * width});
  };
  auto fill = [&](float number, int width) -> Value {
    return TileValue::fill(k, k.getF32FloatAttr(number), rows, width);
  };
  auto join = [&](Int first, ValueRange carried) -> Values {
    Softmax before{{k, carried[0]}, {k, carried[1]}, {k, carried[2]}};
    SmallVector<Softmax> loaded;
    Value pairs = open(totals, 2, first, 0);
    Value rest = open(sums, size, first, firstColumn);
    for (int at = 0; at < tiles * rows; at += rows) {
      TileValue total(k, createLoad(k, pairs, at, 1, rows, 1));
      TileValue own(k, createLoad(k, pairs, at, 0, rows, 1));
      TileValue sum(
          k, createLoad(k, rest, at, 0, rows, columns, size % columns == 0));
      loaded.push_back({own, total, sum});
    }
    // Else LLVM issues some loads only once others have arrived.
    tile::SchedBarrierOp::create(k);
    TileValue peak = before.peak;
    for (Softmax &split : loaded) {
      split.peak = select(isEqual(split.total, 0), lowest, split.peak);
      peak = max(peak, split.peak);
    }
    TileValue decay = exp2(before.peak - peak);
    TileValue total = before.total * decay, weighted = before.weighted * decay;
    for (const Softmax &split : loaded) {
      TileValue share = exp2(split.peak - peak);
      total = fma(split.total, share, total);
      weighted = fma(split.weighted, share, weighted);
    }
    return {peak, total, weighted};
  };
  Values each = k.loop(slot, end, tiles * rows,
                       {fill(lowest, 1), fill(0, 1), fill(0, columns)}, join);
  TileValue peak = TileValue(k, each[0]).reduce(CombiningKind::MAXNUMF, 1, 1);
  TileValue share = exp2(TileValue(k, each[0]) - peak);
  return {
      peak, (TileValue(k, each[1]) * share).reduce(CombiningKind::ADD, 1, 1),
      (TileValue(k, each[2]) * share).reduce(CombiningKind::ADD, 1, columns)};
}

/// A wave for each head of each query.
plan::LaunchOp Decoder::launchMerge() {
  int columns = int(std::clamp<uint64_t>(llvm::PowerOf2Ceil(size), 32, 128));
  int64_t across = llvm::divideCeil(size, columns), heads = op.getHeads();
  LaunchBuilder k(program, op.getLoc(), "merge_splits",
                  program.getTarget().chip.waveSize);
  TileValue splitKeys = chooseSplitKeys(k);
  Found found = findSequence(
      k, attention, k.workgroup() / heads,
      [&](TileValue queries, TileValue) {
        return select(isDecoding(k, attention, queries), queries, 0);
      },
      [&](TileValue queries, TileValue keys) {
        return countTiles(k, queries) * countSplits(queries, keys, splitKeys);
      });
  const Sequence &sequence = found.sequence;
  k.when(found.exists & (found.rank < sequence.queries), [&] {
    auto toTile = [&](Int number) {
      return TileValue(k, k.i32(number)).repeat(1, 1);
    };
    Int splits = createExtract(
        k, countSplits(toTile(found.items), toTile(sequence.keys), splitKeys),
        0);
    Int head = k.workgroup() % heads, row = found.rank * group + head % group;
    Int firstColumn = across > 1 ? k.workgroup(1) * columns : 0;
    Softmax softmax =
        merge(k, found.before + row / tiling.m * splits, splits,
              head / group * tiling.m + row % tiling.m, firstColumn, columns);
    Int token = sequence.firstToken + found.rank;
    storeAttention(k, attention, softmax, token, token + 1, head, firstColumn);
  });
  return k.launch({tokens * heads, program.getSize(across)});
}

SmallVector<plan::LaunchOp> rocq::launchDecode(ProgramBuilder &program,
                                               const Attention &attention,
                                               bool isAlone) {
  Decoder decoder(program, attention, isAlone);
  plan::LaunchOp splits = decoder.launchSplits();
  return {splits, decoder.launchMerge()};
}
