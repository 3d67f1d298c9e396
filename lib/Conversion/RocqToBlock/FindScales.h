//===- FindScales.h - Scales that span many workgroups ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_FINDSCALES_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_FINDSCALES_H

#include "Conversion/RocqToPlan/ProgramBuilder.h"
#include "Dialect/Rocq/Transforms/Fusion.h"

namespace rocq {

/// Whether launches before a quantize kernel find the scales of this format.
inline bool findsScalesApart(Format format) {
  format.hasFactor = false;
  return getScaleReach(format) == ScaleReach::Tensor;
}

/// Emits the launches that find what no one workgroup of a quantize kernel can:
/// the factor, and the scales of large blocks. They write the parts of `op`'s
/// result.
void findScales(ProgramBuilder &program, QuantizeOp op);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_FINDSCALES_H
