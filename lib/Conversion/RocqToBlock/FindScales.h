//===- FindScales.h - Scales that span many workgroups ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_FINDSCALES_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_FINDSCALES_H

#include "Conversion/RocqToBlock/TilePlace.h"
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
llvm::SmallVector<plan::LaunchOp> findScales(ProgramBuilder &program,
                                             QuantizeOp op);

/// Up to so many rows, each workgroup of the quantize kernel searches the whole
/// tensor itself, which is faster than another launch. 0 if it never does.
int64_t getFewRows(ProgramBuilder &program, QuantizeOp op);
/// Emits that search, and gives what `findScales` would, as tiles of one
/// number. Workgroup `storer` stores them.
QuantizedTile findScalesOfFewRows(LaunchBuilder &k, QuantizeOp op, Int storer);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_FINDSCALES_H
