//===- Rebuild.h - Terms as new tensors -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Where no tensor holds a part as rocq stores it, a `linalg.generic` computes
// it again from whatever the term reads. For weights, that happens once.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGTOROCQ_REBUILD_H
#define ROCQ_CONVERSION_LINALGTOROCQ_REBUILD_H

#include "Conversion/LinalgToRocq/Side.h"
#include "Conversion/LinalgToRocq/Term.h"

namespace rocq::import {

/// The longest runs of columns within which `term` stays the same: 0 for whole
/// rows. None if the term is not a function of the side's rows and columns.
std::optional<int32_t> findRun(const Side &side, const Term &term);

/// A tensor with the term's value for each run of each row. The term must have
/// runs that `run` divides.
mlir::Value rebuild(mlir::ImplicitLocOpBuilder &b, const Side &side,
                    const Term &term, int32_t run);

/// The low four bits of the term, two to a byte. K must be even.
mlir::Value rebuildNibbles(mlir::ImplicitLocOpBuilder &b, const Side &side,
                           const Term &term);

} // namespace rocq::import

#endif // ROCQ_CONVERSION_LINALGTOROCQ_REBUILD_H
