//===- ArraySource.h - Any NumPy array, read piece by piece -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PYTHON_ARRAYSOURCE_H
#define ROCQ_PYTHON_ARRAYSOURCE_H

#include "rocq/Numerics/Quantize.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Endian.h"

#include <pybind11/numpy.h>

#include <optional>
#include <tuple>

namespace rocq::python {

template <typename T>
using Array = pybind11::array_t<T, pybind11::array::c_style>;

/// A `PieceSource` over an array of any real type and any strides. It converts
/// one piece at a time, and needs the GIL only to be made and destroyed.
template <typename T>
class ArraySource {
public:
  /// The array; if its elements have one or two bytes, the value of each of
  /// their bit patterns; and the order in which to read its columns, if any.
  using Description = std::tuple<pybind11::array, std::optional<Array<T>>,
                                 std::optional<Array<int64_t>>>;

  ArraySource(const Description &description, const HostType &type) {
    std::tie(array, table, order) = description;
    pybind11::ssize_t size = array.itemsize();
    if (type.isSparse || !array.ndim() || array.size() != type.getElements() ||
        array.shape(array.ndim() - 1) != type.columns ||
        (size <= 2 && (!table || table->size() != 1 << (8 * size))) ||
        (order && !isOrder(*order, type.columns)))
      throw pybind11::value_error(
          "expected a dense type, and a value per element");
    // A table is indexed by the bytes as they lie.
    if (size > 2 && array.dtype().byteorder() == '>')
      endianness = llvm::endianness::big;
    gather = chooseGather(array.dtype().kind(), size);
  }

  llvm::ArrayRef<T> operator()(int64_t row, int64_t first, int64_t columns) {
    if (std::tuple wanted(row, first, columns); held != wanted) {
      piece.resize_for_overwrite(columns);
      (this->*gather)(findRow(row), first);
      held = wanted;
    }
    return piece;
  }

private:
  using Gather = void (ArraySource::*)(const char *, int64_t);

  static bool isOrder(const Array<int64_t> &order, int64_t columns) {
    return order.size() == columns &&
           std::all_of(order.data(), order.data() + columns,
                       [&](int64_t i) { return i >= 0 && i < columns; });
  }

  static Gather chooseGather(char kind, pybind11::ssize_t size) {
    using Self = ArraySource;
    if (size <= 2)
      return size == 1 ? &Self::read<uint8_t> : &Self::read<uint16_t>;
    if (kind == 'f' && size <= 8)
      return size == 4 ? &Self::read<float> : &Self::read<double>;
    if (kind == 'i')
      return size == 4 ? &Self::read<int32_t> : &Self::read<int64_t>;
    if (kind == 'u')
      return size == 4 ? &Self::read<uint32_t> : &Self::read<uint64_t>;
    throw pybind11::type_error("expected an array of real numbers");
  }

  const char *findRow(int64_t row) const {
    const auto *address = static_cast<const char *>(array.data());
    for (pybind11::ssize_t axis = array.ndim() - 2; axis >= 0; --axis) {
      address += row % array.shape(axis) * array.strides(axis);
      row /= array.shape(axis);
    }
    return address;
  }

  template <typename Stored>
  void read(const char *row, int64_t first) {
    const int64_t stride = array.strides(array.ndim() - 1);
    const int64_t *columns = order ? order->data() : nullptr;
    const T *values = table ? table->data() : nullptr;
    const llvm::endianness bytes = endianness;
    int64_t column = first;
    for (T &element : piece) {
      auto stored = llvm::support::endian::read<Stored>(
          row + (columns ? columns[column] : column) * stride, bytes);
      if constexpr (sizeof(Stored) <= 2)
        element = values[stored];
      else
        element = static_cast<T>(stored);
      ++column;
    }
  }

  pybind11::array array;
  std::optional<Array<T>> table;
  std::optional<Array<int64_t>> order;
  llvm::endianness endianness = llvm::endianness::little;
  Gather gather = nullptr;
  llvm::SmallVector<T, 0> piece;
  std::tuple<int64_t, int64_t, int64_t> held;
};

} // namespace rocq::python

#endif // ROCQ_PYTHON_ARRAYSOURCE_H
