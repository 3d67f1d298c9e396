//===- Recipes.h - From packed weights to operands --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A recipe has two halves. `arrangeCodes` runs once, when weights are packed,
// and puts each code's bits where they are cheapest to fetch. `widen` runs in
// the K loop. Eight 4-bit integers bound for f16, for instance, are packed as
// the nibbles 0 2 4 6 1 3 5 7, so that one mask isolates a neighbouring pair.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_RECIPES_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_RECIPES_H

#include "Conversion/RocqToBlock/Product/Dwords.h"
#include "rocq/Planning/Route.h"

namespace rocq {

/// The dwords that a lane keeps for these stored codes, in order along K.
llvm::SmallVector<Int> arrangeCodes(const OperandRoute &operand,
                                    llvm::ArrayRef<Int> codes);

/// Whether `arrangeCodes` would give the row-major bit stream back.
bool keepsBitStream(const OperandRoute &operand);

/// Rewrites dwords of OCP bytes as FNUZ bytes of half their value. FNUZ has no
/// infinity, so E5M2's become NaN.
Int recodeAsFnuz(Element element, Int dwords);

/// The bits of the block's scale and zero point, where widening applies them.
struct BlockBits {
  Int scale, zeroPoint;
};

/// Appends the dwords that hold elements `first` to `first + 3` of `packed` as
/// the instruction reads them. An E8M0 scale is not NaN.
void widenFour(KernelBuilder &k, const OperandRoute &operand,
               const Dwords &packed, int first, const BlockBits &block,
               llvm::SmallVectorImpl<Int> &dwords);

/// Two vectors of bf16 pairs whose sum is this vector of f16 pairs.
llvm::SmallVector<mlir::Value, 2> splitF16(KernelBuilder &k,
                                           mlir::Value dwords);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_RECIPES_H
