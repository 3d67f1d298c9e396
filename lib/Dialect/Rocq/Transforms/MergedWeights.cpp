//===- MergedWeights.cpp - Gate and up in one matmul ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/MergedWeights.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;

Position rocq::getPartPosition(Position own, Merging merging, int part,
                               int64_t columns) {
  AffineExpr &column = own.back();
  column =
      merging == Merging::Halves ? column + part * columns : column * 2 + part;
  return own;
}

Merging rocq::matchParts(ArrayRef<Position> positions, Value tensor,
                         Extent domain) {
  ArrayRef<int64_t> shape = getShapeOf(tensor.getType());
  int64_t columns = getConstant(domain.columns).value_or(0);
  if (positions.size() != 2 || columns == 0 || shape.back() != 2 * columns)
    return Merging::None;
  Position own = positions.front();
  own.back() = getAffineDimExpr(1, tensor.getContext());
  for (Merging merging : {Merging::Halves, Merging::Interleaved})
    if (llvm::is_contained(positions,
                           getPartPosition(own, merging, 0, columns)) &&
        llvm::is_contained(positions,
                           getPartPosition(own, merging, 1, columns)))
      return merging;
  return Merging::None;
}

Merging rocq::findSlicing(MatmulOpInterface matmul) {
  int64_t columns = matmul.getResultType().getShape().back();
  SetVector<Operation *> users(llvm::from_range, matmul->getUsers());
  size_t visited = 0;
  while (visited < users.size()) {
    Operation *user = users[visited++];
    if (getKind(user) != OpKind::Map)
      continue;
    ArrayRef<int64_t> shape = getShapeOf(user->getResult(0).getType());
    if (shape.take_back() == ArrayRef(columns))
      users.insert_range(user->getUsers());
    else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
             slice && shape.take_back() == ArrayRef(columns / 2))
      return slice.getStaticStrides().back() == 2 ? Merging::Interleaved
                                                  : Merging::Halves;
  }
  return Merging::None;
}

Merging rocq::getMerging(MatmulOpInterface matmul) {
  return isa<FusedOp>(matmul->getParentOp()) ? findSlicing(matmul)
                                             : Merging::None;
}
