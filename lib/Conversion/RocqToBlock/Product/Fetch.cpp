//===- Fetch.cpp - The loads that every step makes ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/Fetch.h"

using namespace mlir;
using namespace rocq;

Value Fetch::emit(LaunchBuilder &k, Int depth) const {
  Value loaded = k.load(getAccessType(k, bytes), window, offset,
                        depth / unitDepth * unitBytes);
  return bytes < 4 ? arith::ExtUIOp::create(k, k.getI32Type(), loaded) : loaded;
}

Value rocq::openRange(LaunchBuilder &k, Value buffer, Int first, Int end,
                      int64_t itemBytes) {
  return k.descriptor(k.read(buffer), wide(first) * itemBytes,
                      wide(max(end, first) - first) * itemBytes);
}

PanelStream::PanelStream(LaunchBuilder &k, Value buffer, int64_t paddedDepth,
                         Int row, Int endRow, int fragments, int stepDepth,
                         SmallVectorImpl<Fetch> &fetches)
    : first(fetches.size()),
      panels(llvm::divideCeil(fragments, ScalePanels::fragments)) {
  int64_t panelBytes = ScalePanels{paddedDepth}.getBytes();
  Value window = openRange(k, buffer, row / ScalePanels::rows,
                           ceilDiv(endRow, ScalePanels::rows), panelBytes);
  Int offset = k.lane() * ScalePanels::fragments;
  if (fragments < ScalePanels::fragments)
    offset = offset + row / fragmentRows % ScalePanels::fragments;
  for (int unit = 0; unit < stepDepth / ScalePanels::depth; ++unit)
    for (int panel = 0; panel < panels; ++panel)
      fetches.push_back(
          {window, offset + panel * panelBytes + unit * ScalePanels::unitBytes,
           std::min(fragments, ScalePanels::fragments), ScalePanels::depth,
           ScalePanels::unitBytes});
}

ScaleByte PanelStream::get(Fetched step, int fragment, int depth) const {
  if (panels == 0)
    return {};
  return {step[first + depth / ScalePanels::depth * panels +
               fragment / ScalePanels::fragments],
          fragment % ScalePanels::fragments};
}
