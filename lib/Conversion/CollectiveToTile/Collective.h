//===- Collective.h - Kernels for collectives -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_COLLECTIVETOTILE_COLLECTIVE_H
#define ROCQ_CONVERSION_COLLECTIVETOTILE_COLLECTIVE_H

#include "Conversion/RocqToPlan/ProgramBuilder.h"

namespace rocq {

/// Emits the launches of a fusion that holds a collective: one for each range
/// of sizes that has a variant of its own. The fusion's results have their
/// storage.
mlir::LogicalResult lowerCollective(ProgramBuilder &program, FusedOp fusion);

} // namespace rocq

#endif // ROCQ_CONVERSION_COLLECTIVETOTILE_COLLECTIVE_H
