//===- AttentionKernel.h - What attention's kernels share -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_ATTENTION_ATTENTIONKERNEL_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_ATTENTION_ATTENTIONKERNEL_H

#include "Conversion/RocqToBlock/TilePlace.h"
#include "Dialect/Block/Utils/TileMath.h"
#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Planning/AttentionTiling.h"

namespace rocq {

using block::TileValue;

/// One attention of a program.
struct Attention {
  /// A sequence of up to so many queries counts as decoding.
  static constexpr int fewQueries = 16;
  /// So does every sequence of a paged batch that has up to so many on average.
  static constexpr int meanDecodeQueries = 4;
  /// Of a paged sequence, and of a split. An i32 then has room to round them up
  /// to whole steps.
  static constexpr int mostKeys = 1 << 30;

  FusedOp fusion;
  AttentionOpInterface op;
  /// Null for dense attention.
  PagedAttentionOp paged;
  AttentionProblem problem;
  /// Of all sequences together.
  mlir::AffineExpr tokens;
  /// A paged batch has one more than it lists, for the tokens past its last.
  mlir::AffineExpr sequences;
  /// If not, the kernel for many queries takes all sequences.
  bool decodes;
  /// The flags for a page outside the cache, and for wrong starts or lengths.
  mlir::Value wrongPage, wrongLength;
};

//===----------------------------------------------------------------------===//
// Sequences.cpp
//===----------------------------------------------------------------------===//

struct Sequence {
  Int index, firstToken, queries, keys;
};

/// What a workgroup finds when it looks for the sequence of its item of work.
struct Found {
  Int exists;
  Sequence sequence;
  /// The item's place among those of its sequence, and their number.
  Int rank, items;
  /// The sum of another count over the sequences before.
  Int before;
};

/// A count for each of some sequences, from their queries and their keys.
using SequenceCount = llvm::function_ref<TileValue(TileValue, TileValue)>;

/// Items are numbered sequence by sequence, and `count` says how many each has.
Found findSequence(LaunchBuilder &k, const Attention &attention, Int item,
                   SequenceCount count, SequenceCount other = nullptr);
/// A tile of one i64.
TileValue sumOverSequences(LaunchBuilder &k, const Attention &attention,
                           SequenceCount count);
/// Which of some sequences the kernels for few queries take.
TileValue isDecoding(LaunchBuilder &k, const Attention &attention,
                     TileValue queries);
/// The first workgroup raises the flag for wrong starts and lengths.
void checkSequences(LaunchBuilder &k, const Attention &attention);
/// Raises the flag if one of these paged keys lies outside the cache.
void checkPages(LaunchBuilder &k, const Attention &attention,
                const Sequence &sequence, Int firstKey, Int endKey);
/// The first key that some query from `query` on sees, and the end of those
/// that `query` sees. A query past the last counts as the last.
Int getFirstKey(const Attention &attention, const Sequence &sequence,
                Int query);
Int getEndKey(const Attention &attention, const Sequence &sequence, Int query);

//===----------------------------------------------------------------------===//
// Operands.cpp
//===----------------------------------------------------------------------===//

/// A tensor's codes, scales or zero points, and the columns that a tile takes
/// of each head's.
struct HeadsPart {
  mlir::Value buffer;
  mlir::Type element;
  int64_t heads, size, stride;
  Int firstColumn;
  int columns;

  /// One head's matrix, of so many tokens.
  block::ViewType getViewType(mlir::AffineExpr tokens) const;
  bool isInBounds() const { return size % columns == 0; }
};
using PartLoader = llvm::function_ref<mlir::Value(const HeadsPart &)>;

/// Loads `columns` of `tensor` as an instruction takes them: as codes and their
/// scales, or else decoded to the result's type.
QuantizedTile loadHeads(LaunchBuilder &k, const Attention &attention,
                        mlir::Value tensor, Int firstColumn, int columns,
                        bool asCodes, PartLoader load);

/// Some keys and values of one head of a sequence. Later ones read as zero.
class KeyReader {
public:
  KeyReader(LaunchBuilder &k, const Attention &attention,
            const Sequence &sequence, Int head, Int firstKey, Int endKey);
  /// So many rows of a part, from key `row` on.
  mlir::Value load(const HeadsPart &part, Int row, int rows);

private:
  mlir::Value openPages(const HeadsPart &part);

  LaunchBuilder &k;
  const Attention &attention;
  Sequence sequence;
  Int head, firstKey, endKey;
};

//===----------------------------------------------------------------------===//
// Flash.cpp
//===----------------------------------------------------------------------===//

/// A softmax over some keys, with a row for each query. Both sums are of
/// weights 2^(score - `peak`), where scores are in units of ln 2.
struct Softmax {
  TileValue peak, total, weighted;
};

/// A workgroup's queries, and what they attend to.
struct FlashWork {
  Tiling tiling;
  AttentionRoute route;
  /// Whether its operands skip LDS.
  bool isDirect = false;
  Sequence sequence;
  Int keyHead, firstColumn;
  /// The first is a multiple of the step.
  Int beginKey, endKey;
  /// For each row, its query's place in the sequence.
  TileValue places;
};

Softmax attend(LaunchBuilder &k, const Attention &attention,
               const FlashWork &work, PartLoader loadQueries);

//===----------------------------------------------------------------------===//
// Results.cpp
//===----------------------------------------------------------------------===//

/// Normalizes the rows of consecutive tokens of one head, and stores them and
/// all that follows from them.
void storeAttention(LaunchBuilder &k, const Attention &attention,
                    const Softmax &softmax, Int firstToken, Int endToken,
                    Int head, Int firstColumn);

//===----------------------------------------------------------------------===//
// Prefill.cpp and Decode.cpp
//===----------------------------------------------------------------------===//

plan::LaunchOp launchPrefill(ProgramBuilder &program,
                             const Attention &attention, const Tiling &tiling,
                             const AttentionRoute &route);

/// `isAlone` says that it takes all sequences of the batch.
llvm::SmallVector<plan::LaunchOp>
launchDecode(ProgramBuilder &program, const Attention &attention, bool isAlone);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ATTENTION_ATTENTIONKERNEL_H
