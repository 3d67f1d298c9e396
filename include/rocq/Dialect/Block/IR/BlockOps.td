//===- BlockOps.td - All ops of rocq_block -----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKOPS_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKOPS_TD

include "rocq/Dialect/Block/IR/BlockCodecOps.td"
include "rocq/Dialect/Block/IR/BlockGatherOps.td"
include "rocq/Dialect/Block/IR/BlockMatrixOps.td"
include "rocq/Dialect/Block/IR/BlockMemoryOps.td"
include "rocq/Dialect/Block/IR/BlockQuantizeOps.td"
include "rocq/Dialect/Block/IR/BlockReduceOps.td"
include "rocq/Dialect/Block/IR/BlockShapeOps.td"

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKOPS_TD
