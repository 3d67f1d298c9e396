//===- Quantize.h - Quantized tensors on the host ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The same conversions as the kernels make, bit for bit. docs/formats.md gives
// the arithmetic and the storage.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_NUMERICS_QUANTIZE_H
#define ROCQ_NUMERICS_QUANTIZE_H

#include "rocq/Numerics/Format.h"
#include "rocq/Numerics/ScaleRule.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <vector>

namespace rocq {

/// A tensor's format and shape, with its leading axes folded into one.
struct HostType {
  Format format;
  int64_t matrices = 1;
  int64_t rows = 1;
  int64_t columns = 0;
  bool isSparse = false;

  /// `shape` is static, and has a rank of at least 1.
  static HostType get(Format format, llvm::ArrayRef<int64_t> shape,
                      bool isSparse = false);

  bool operator==(const HostType &) const = default;

  int64_t getAllRows() const { return matrices * rows; }
  int64_t getElements() const { return getAllRows() * columns; }
  int64_t getStoredColumns() const {
    return isSparse ? getKeptColumns(columns) : columns;
  }
  int64_t getRowBytes() const { return format.getRowBytes(getStoredColumns()); }
  llvm::SmallVector<StoragePart> getParts() const {
    return format.getParts(isSparse);
  }
  /// 0 for a part that the type does not have.
  int64_t getBytes(StoragePart part) const;
};

/// The parts of a tensor as row-major, little-endian bytes.
struct HostTensorRef : PartsOf<llvm::ArrayRef<uint8_t>> {
  /// 1 if it has none.
  float getFactor() const;

  HostType type;
};

struct HostTensor : PartsOf<std::vector<uint8_t>> {
  explicit HostTensor(const HostType &type) : type(type) {}

  operator HostTensorRef() const {
    HostTensorRef ref{{}, type};
    for (StoragePart part : allParts)
      ref[part] = (*this)[part];
    return ref;
  }

  HostType type;
};

/// The functions below work on pieces of a row of at most this many columns, so
/// their memory does not grow with the tensor. Only a block that spans a whole
/// row crosses from one piece to the next.
constexpr int64_t pieceColumns = Format::maxBlockExtent;

/// Gives a piece of an array, which stays valid until the next call. Rows are
/// numbered through all of its matrices.
template <typename T>
using PieceSource = llvm::function_ref<llvm::ArrayRef<T>(
    int64_t row, int64_t firstColumn, int64_t columns)>;

/// Fails if the format has no E8M0 scale and the rule is not the default.
llvm::Error verifyScaleRule(Format format, ScaleRule rule);

/// Checks the size of every part, and the indices. The functions below that
/// read a tensor expect one that passes.
llvm::Error verifyParts(const HostTensorRef &tensor);

/// Checks that every group's positions ascend, in rows of `columns` logical
/// columns. The error names the row and the group.
llvm::Error verifyIndices(llvm::ArrayRef<uint8_t> indices, int64_t columns);

/// Likewise, that at most two bytes of every group of a mask are not zero.
llvm::Error verifyMask(llvm::ArrayRef<uint8_t> mask, int64_t columns);

/// The same for a mask of the shape of `type`.
llvm::Error verifyMarks(PieceSource<bool> mask, const HostType &type);

/// `type` is dense. As in a kernel, a block that is out of its scale's range
/// becomes NaN.
HostTensor quantize(llvm::ArrayRef<float> values, const HostType &type,
                    ScaleRule rule = ScaleRule::Even);

/// Fails at such a block instead.
llvm::Expected<HostTensor> quantizeInRange(PieceSource<float> values,
                                           const HostType &type,
                                           ScaleRule rule);

/// Fills `values` with the elements from `first` on, in row-major order.
void dequantize(const HostTensorRef &tensor,
                llvm::MutableArrayRef<float> values, int64_t first = 0);

/// Keeps the two largest elements of every four, in a dense tensor.
HostTensor sparsify(const HostTensorRef &tensor);

/// Keeps the elements that `mask` marks. The error names the row and the group
/// that has more than two.
llvm::Expected<HostTensor> sparsify(const HostTensorRef &tensor,
                                    PieceSource<bool> mask);

/// The share of the groups of four that have at most two non-zeros.
double measureCompliance(const HostTensorRef &tensor);

} // namespace rocq

#endif // ROCQ_NUMERICS_QUANTIZE_H
