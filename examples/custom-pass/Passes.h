//===- Passes.h - The passes of custom-opt ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef CUSTOM_PASS_PASSES_H
#define CUSTOM_PASS_PASSES_H

/// `--quantize-activations`, on tensors.
void registerQuantizeActivations();

/// `--stream-weights`, on the block level.
void registerStreamWeights();

#endif // CUSTOM_PASS_PASSES_H
