//===- HostPacking.h - Packs weights on the host, and back ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Packing merges a few codes, such as the two zeros of FP8 on a chip that has
// one, and multiplies row scales out. What tells them apart again is the
// remainder, which no kernel reads. So packed weights can be the only copy.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PACKING_HOSTPACKING_H
#define ROCQ_PACKING_HOSTPACKING_H

#include "rocq/Numerics/Quantize.h"
#include "rocq/Packing/Packing.h"

namespace rocq {

struct PackedWeights {
  /// Each at its `Packing::getOffset`.
  std::vector<uint8_t> arrays;
  std::vector<uint8_t> remainder;
};

/// `weights` have the format and the matrices that `packing` is for.
PackedWeights pack(const Packing &packing, const HostTensorRef &weights);

/// Gives back every bit that `pack` was given.
HostTensor unpack(const Packing &packing, int64_t matrices,
                  llvm::ArrayRef<uint8_t> arrays,
                  llvm::ArrayRef<uint8_t> remainder);

} // namespace rocq

#endif // ROCQ_PACKING_HOSTPACKING_H
