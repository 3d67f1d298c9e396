//===- PackedActivations.h - Activations, as products read ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PACKEDACTIVATIONS_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PACKEDACTIVATIONS_H

#include "Conversion/RocqToPlan/ProgramBuilder.h"

namespace rocq {

/// The activations of a product: as their producer packed them, as they are if
/// the K loop can read that, or else through a launch that packs them.
PackedTensor getPackedActivations(ProgramBuilder &program,
                                  MatmulOpInterface product,
                                  const Route &route);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PACKEDACTIVATIONS_H
