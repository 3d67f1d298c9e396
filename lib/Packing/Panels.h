//===- Panels.h - Finds elements in a packed array --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_PACKING_PANELS_H
#define ROCQ_LIB_PACKING_PANELS_H

#include "rocq/Packing/Packing.h"

namespace rocq {

/// Moves whole rows of an array, padding included, to and from its bytes.
class Panels {
public:
  Panels(const Packing &packing, const PackedArray &array);

  /// The row's bits must be zero so far.
  void write(uint8_t *bytes, int64_t row,
             llvm::ArrayRef<uint32_t> elements) const;
  /// Adds this array's bits to those that `elements` have.
  void read(const uint8_t *bytes, int64_t row,
            llvm::MutableArrayRef<uint32_t> elements) const;

private:
  /// Some bits of an element, which lie in one byte.
  struct Digit {
    int column;
    /// Its place in the element.
    int shift;
    /// Its place in a row's first panel, and the bytes to the next panel.
    int64_t byte;
    int bit;
    int stride;
  };

  template <typename Visit>
  void forEachDigit(int64_t row, Visit visit) const;

  int panelRows, panelColumns;
  int64_t panelsAcross, strideBytes;
  uint32_t mask;
  /// For each row of a panel.
  std::vector<std::vector<Digit>> digits;
};

} // namespace rocq

#endif // ROCQ_LIB_PACKING_PANELS_H
