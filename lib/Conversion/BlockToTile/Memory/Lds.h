//===- Lds.h - Buffers in LDS -----------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_LDS_H
#define ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_LDS_H

#include "Conversion/BlockToTile/Distributor.h"
#include "Dialect/Block/Utils/Planes.h"

namespace rocq::block {

/// The planes of the buffer that `op` uses, with offsets that count from the
/// start of LDS. Reports an error on `op` if the buffer has no place yet.
mlir::FailureOr<llvm::SmallVector<LdsPlane, 2>>
findPlanes(Distributor &k, mlir::Operation *op, mlir::Value buffer);

mlir::LogicalResult lowerCopy(Distributor &k, CopyOp op);

} // namespace rocq::block

#endif // ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_LDS_H
