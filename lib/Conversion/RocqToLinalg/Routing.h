//===- Routing.h - Routing, as plainly as can be ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOLINALG_ROUTING_H
#define ROCQ_CONVERSION_ROCQTOLINALG_ROUTING_H

#include "Conversion/RocqToLinalg/GenericBuilder.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"

namespace rocq::reference {

// Each gives all results of its op. An element's place in an order is the count
// of the elements before it.
llvm::SmallVector<mlir::Value> selectTop(GenericBuilder &b, TopKOp op);
llvm::SmallVector<mlir::Value> sortByExpert(GenericBuilder &b,
                                            SortByExpertOp op);
/// `values` are those of its table.
mlir::Value gatherRows(GenericBuilder &b, GatherRowsOp op, mlir::Value values);

} // namespace rocq::reference

#endif // ROCQ_CONVERSION_ROCQTOLINALG_ROUTING_H
