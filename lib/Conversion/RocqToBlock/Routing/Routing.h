//===- Routing.h - Top-k, sorting and gathering -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_ROUTING_ROUTING_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_ROUTING_ROUTING_H

#include "Conversion/RocqToBlock/TilePlace.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"

namespace rocq {

/// Chooses from tiles of whole rows, and stores the results that are used.
void storeTopK(LaunchBuilder &k, const TilePlace &place, TopKOp op,
               mlir::Value values, mlir::Value keys);

/// A sort takes the first workgroups of a launch, of any size.
mlir::AffineExpr countWorkgroups(ProgramBuilder &program, SortByExpertOp op);
void emitSort(LaunchBuilder &k, SortByExpertOp op);
void launchSort(ProgramBuilder &program, SortByExpertOp op);

/// Whether an index of `op` may lie outside its table, so that it has a flag.
bool mayFail(const Shapes &shapes, GatherRowsOp op);

/// The result of `op` at `position`, given a tile of indices for each term.
/// `isFresh` says that this launch has written the table, which is small.
mlir::Value gatherRows(LaunchBuilder &k, const TilePlace &place,
                       GatherRowsOp op,
                       llvm::ArrayRef<mlir::AffineExpr> position, Extent domain,
                       mlir::ValueRange indices, bool isFresh);

/// A fusion that sums each token's rows of a grouped matmul. For few tokens,
/// the last workgroup to finish some columns of the matmul does that for them.
class Combine {
public:
  static constexpr int64_t mostTokens = 16;

  /// Whether `fusion` is such a sum of the one result of `matmuls`.
  static bool follows(const Shapes &shapes, FusedOp fusion, FusedOp matmuls);

  /// The matmul's kernels can combine up to `mostRows` of its rows.
  Combine(ProgramBuilder &program, FusedOp fusion, int64_t mostRows);

  int64_t getMostRows() const { return mostRows; }
  /// Ends a workgroup that has stored one of the `tiles` in these columns.
  void arrive(LaunchBuilder &k, Int tiles, Int firstColumn, int columns) const;

private:
  FusedOp fusion;
  GatherRowsOp sum;
  int64_t mostRows;
  mlir::Value counters;
};

/// Whether anything reads the rows of a grouped matmul's fusion that belong to
/// no expert.
bool readsLeftOverRows(FusedOp fusion, mlir::Value counts);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ROUTING_ROUTING_H
