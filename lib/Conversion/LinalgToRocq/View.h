//===- View.h - A tensor seen as rows by K ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGTOROCQ_VIEW_H
#define ROCQ_CONVERSION_LINALGTOROCQ_VIEW_H

#include "Conversion/LinalgToRocq/Side.h"
#include "Conversion/LinalgToRocq/Term.h"
#include "rocq/Numerics/Format.h"

namespace rocq::import {

/// A tensor with one element for each block of a side.
struct View {
  mlir::Value tensor;
  /// Its axes in the order of the side's, less those of size 1.
  llvm::SmallVector<int64_t> order;
  int32_t blockRows = Format::whole;
  int32_t blockColumns = Format::whole;

  /// The earliest such tensor that holds `term`.
  static std::optional<View> find(const Side &side, const Term &term);
  /// The same, for a tensor with every element of the side.
  static std::optional<View> findWhole(const Side &side, const Term &term);

  /// The tensor, or its bytes, in the side's order; null unless it has `shape`.
  mlir::Value build(mlir::ImplicitLocOpBuilder &b,
                    llvm::ArrayRef<int64_t> shape, bool asBytes) const;
};

/// Of a tensor whose rows are whole bytes.
mlir::Value toBytes(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor);

/// The same elements in another shape; null if they do not fill it.
mlir::Value reshape(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor,
                    llvm::ArrayRef<int64_t> shape);

} // namespace rocq::import

#endif // ROCQ_CONVERSION_LINALGTOROCQ_VIEW_H
