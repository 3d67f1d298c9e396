//===- Copy.cpp - The kernel that copies a buffer -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Copy.h"

#include "Conversion/RocqToPlan/LaunchBuilder.h"
#include "Dialect/Block/Utils/Build.h"

#include <numeric>

using namespace mlir;
using namespace rocq;

/// Each workgroup sees its chunk as rows of one access, so that the buffer may
/// have any size.
void rocq::copyBuffer(ProgramBuilder &program, Location location, Value from,
                      Value to, AffineExpr bytes) {
  constexpr int threads = 256, widest = 16, chunk = threads * widest;
  int columns = std::gcd<int64_t>(bytes.getLargestKnownDivisor(), widest);
  int rows = chunk / columns;
  LaunchBuilder k(program, location, "copy", threads);
  Int start = wide(k.workgroup()) * chunk;
  block::ViewBounds bounds{.endRow = narrow(min(k.size(bytes) - start, chunk)) /
                                     columns,
                           .offset = start};
  auto type = block::ViewType::get(program.getSize(rows),
                                   program.getSize(columns), k.getI8Type());
  Value source = block::createView(k, k.read(from), type, 0, 0, bounds);
  Value target = block::createView(k, k.write(to), type, 0, 0, bounds);
  Value tile =
      block::createLoad(k, source, 0, 0, rows, columns, /*inBounds=*/true);
  block::createStore(k, tile, target, 0, 0, /*inBounds=*/true);
  k.launch(bytes.ceilDiv(chunk));
}
