//===- WholeOperands.h - Operands for RDNA3's WMMA --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_WHOLEOPERANDS_H
#define ROCQ_CONVERSION_BLOCKTOTILE_WHOLEOPERANDS_H

#include "Dialect/Tile/Utils/KernelBuilder.h"

namespace rocq::block {

/// The dwords of 2:4 groups, from those of their kept elements of 8 or 16
/// `bits`. `indices` has two bits for each of these.
mlir::Value insertZeros(KernelBuilder &k, mlir::Value kept, Int indices,
                        int bits);

/// All positions of a row in order, from the dwords that each half of the wave
/// holds of it. The halves take turns, `vectorBits` each.
mlir::Value exchangeShares(KernelBuilder &k, mlir::Value share, int vectorBits);

} // namespace rocq::block

#endif // ROCQ_CONVERSION_BLOCKTOTILE_WHOLEOPERANDS_H
