//===- Planes.cpp - The bytes that tiles take in memory -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Utils/Planes.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

SmallVector<LdsPlane, 2> block::getPlanes(AllocOp buffer, int threads) {
  LdsType type = buffer.getType();
  bool isCopiedTo = llvm::any_of(buffer->getUsers(), llvm::IsaPred<CopyOp>);
  int64_t granule = int64_t(copyBytes) * (isCopiedTo ? threads : 1);
  auto getPlane = [&](LayoutAttr layout, int bits, int64_t offset) {
    int64_t bytes =
        llvm::divideCeil(type.getRows() * type.getColumns() * bits, 8);
    return LdsPlane{layout, bits, offset,
                    int64_t(llvm::alignTo(bytes, granule))};
  };
  if (!type.getLowPlane())
    return {
        getPlane(type.getLayout(), getStoredBits(type.getElementType()), 0)};
  LdsPlane high = getPlane(type.getLayout(), highPlaneBits, 0);
  return {high, getPlane(type.getLowPlane(), lowPlaneBits, high.bytes)};
}
