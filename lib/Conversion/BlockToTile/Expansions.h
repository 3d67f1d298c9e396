//===- Expansions.h - Ops that LLVM is not given ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_EXPANSIONS_H
#define ROCQ_CONVERSION_BLOCKTOTILE_EXPANSIONS_H

#include "Dialect/Tile/Utils/KernelBuilder.h"

namespace rocq {

/// Computes `op` from simpler ops if upstream has no lowering for it, or a
/// wrong one; otherwise returns null. The operands are all scalars, or all
/// vectors of one length.
mlir::Value expandElementwise(KernelBuilder &k, mlir::Operation *op,
                              mlir::ValueRange operands);

} // namespace rocq

#endif // ROCQ_CONVERSION_BLOCKTOTILE_EXPANSIONS_H
