//===- Combine.cpp - The sum of a token's rows ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/FusionEmitter.h"
#include "Conversion/RocqToBlock/Routing/Routing.h"
#include "Dialect/Block/Utils/Build.h"
#include "Dialect/Rocq/Transforms/Fusion.h"
#include "Dialect/Rocq/Transforms/MergedWeights.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// Whether `op` reads only those rows of a matmul that `counts` gives experts.
static bool readsOnlyCountedRows(Operation *op, Value counts) {
  if (auto matmul = dyn_cast<GroupedMatmulOp>(op))
    return matmul.getRowCounts() == counts && !matmul.getRowIndices();
  auto gather = dyn_cast<GatherRowsOp>(op);
  auto sort = findSort(counts, Sorted::Counts);
  return gather && sort &&
         findSort(gather.getIndices(), Sorted::Places) == sort;
}

bool rocq::readsLeftOverRows(FusedOp fusion, Value counts) {
  return !llvm::all_of(fusion->getUsers(), [&](Operation *user) {
    return readsOnlyCountedRows(user, counts);
  });
}

bool Combine::follows(const Shapes &shapes, FusedOp fusion, FusedOp matmuls) {
  auto grouped = matmuls.getOps<GroupedMatmulOp>();
  if (grouped.empty() || matmuls.getNumResults() != 1 || !matmuls->hasOneUse())
    return false;
  GroupedMatmulOp matmul = *grouped.begin();
  auto sum = dyn_cast<GatherRowsOp>(*matmuls->user_begin());
  return sum && sum->getParentOp() == fusion && sum.isSum() &&
         readsOnlyCountedRows(sum, matmul.getRowCounts()) &&
         !mayFail(shapes, sum) && getMerging(matmul) == Merging::None &&
         llvm::hasSingleElement(fusion.getOps<GatherRowsOp>()) &&
         llvm::all_of(fusion.getBody()->without_terminator(),
                      [](Operation &op) {
                        return getKind(&op) == OpKind::Map ||
                               getKind(&op) == OpKind::Reshape;
                      });
}

Combine::Combine(ProgramBuilder &program, FusedOp fusion, int64_t mostRows)
    : fusion(fusion), sum(*fusion.getOps<GatherRowsOp>().begin()),
      mostRows(std::min(mostRows, mostTokens * sum.getTerms())),
      counters(program.createWorkspace(
          program.getColumns(sum).ceilDiv(fragmentRows) *
              int64_t(sizeof(int32_t)),
          /*zeroed=*/true)) {}

void Combine::arrive(LaunchBuilder &k, Int tiles, Int firstColumn,
                     int columns) const {
  ProgramBuilder &program = k.getProgram();
  Value table = GatherRowsOp(sum).getTable();
  Value pointer = k.write(program.getStorage(table).data);
  for (Operation *view : pointer.getUsers())
    for (Operation *user : view->getUsers())
      if (auto store = dyn_cast<StoreOp>(user))
        store.setCoherent(true);

  k.when(k.scalar(program.getRows(table)) <= mostRows, [&] {
    Value isLast =
        ArriveOp::create(k, k.write(counters), k.i32(firstColumn / columns),
                         k.i32(tiles), /*lds_offset=*/nullptr);
    k.when(k.wrap(isLast), [&] {
      constexpr int vector = 8;
      Extent domain = getDomain(program.getShapes(), fusion);
      TilePlace place{.rows = std::max(k.getThreads() * vector / columns, 1),
                      .columns = columns,
                      .baseColumn = firstColumn,
                      .inBounds = domain.columns.isMultipleOf(columns)};
      k.loop(0, k.scalar(domain.rows), place.rows, [&](Int row) {
        place.baseRow = row;
        FusionEmitter emitter(k, fusion, place);
        emitter.markFresh(table);
        emitter.storeResults();
      });
    });
  });
}
