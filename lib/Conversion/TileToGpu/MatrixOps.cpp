//===- MatrixOps.cpp - Lowers the ops for matrix products -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"

using namespace mlir;
using namespace rocq;

void tile::populateMatrixPatterns(RewritePatternSet &patterns,
                                  const Target &target) {}
