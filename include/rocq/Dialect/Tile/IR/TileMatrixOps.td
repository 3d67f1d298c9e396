//===- TileMatrixOps.td - Ops for matrix products ----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_IR_TILEMATRIXOPS_TD
#define ROCQ_DIALECT_TILE_IR_TILEMATRIXOPS_TD

include "rocq/Dialect/Tile/IR/TileBase.td"

#endif // ROCQ_DIALECT_TILE_IR_TILEMATRIXOPS_TD
