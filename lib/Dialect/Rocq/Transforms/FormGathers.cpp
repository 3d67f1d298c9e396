//===- FormGathers.cpp - Rows of a quantized table ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/CheckOps.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

namespace rocq {
#define GEN_PASS_DEF_FORMGATHERSPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;

/// The tensor of row numbers, if `extract` reads whole rows of a matrix, one
/// for each point of the other loops of `generic`; or null.
static Value findRowNumbers(linalg::GenericOp generic,
                            tensor::ExtractOp extract) {
  unsigned loops = generic.getNumLoops();
  if (extract.getIndices().size() != 2 || loops < 2 ||
      generic.getNumReductionLoops() != 0 ||
      generic.getStaticLoopRanges().back() !=
          extract.getTensor().getType().getDimSize(1))
    return {};
  auto cast = extract.getIndices()[0].getDefiningOp<arith::IndexCastOp>();
  auto column = extract.getIndices()[1].getDefiningOp<linalg::IndexOp>();
  auto number = cast ? dyn_cast<BlockArgument>(cast.getIn()) : nullptr;
  if (!column || column.getDim() != loops - 1 || !number ||
      number.getOwner() != generic.getBlock())
    return {};
  OpOperand *numbers = generic.getMatchingOpOperand(number);
  AffineMap rows =
      AffineMap::getMultiDimIdentityMap(loops, generic.getContext())
          .dropResult(loops - 1);
  return generic.isDpsInput(numbers) &&
                 generic.getMatchingIndexingMap(numbers) == rows
             ? numbers->get()
             : Value();
}

/// With the axes of `numbers`, and then the table's columns.
static Value gather(ImplicitLocOpBuilder &b, DequantizeOp table,
                    Value numbers) {
  auto type = cast<RankedTensorType>(numbers.getType());
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), numbers);
  // The numbers have been checked at their own width.
  if (type.getElementTypeBitWidth() > 32)
    numbers = arith::TruncIOp::create(b, type.clone(b.getI32Type()), numbers);
  if (type.getElementTypeBitWidth() < 32)
    numbers = arith::ExtSIOp::create(b, type.clone(b.getI32Type()), numbers);
  auto axes = llvm::to_vector<2>(llvm::seq(type.getRank()));
  if (type.getRank() > 1)
    numbers = tensor::CollapseShapeOp::create(
        b, numbers, ArrayRef<ReassociationIndices>(axes));
  int64_t columns = table.getType().getDimSize(1);
  Value rows = GatherRowsOp::create(
      b, table.getType().clone({getShapeOf(numbers.getType())[0], columns}),
      table.getInput(), numbers);
  if (type.getRank() == 1)
    return rows;
  SmallVector<int64_t> shape(type.getShape());
  shape.push_back(columns);
  sizes.push_back(b.getIndexAttr(columns));
  return tensor::ExpandShapeOp::create(
      b, table.getType().clone(shape), rows,
      ArrayRef<ReassociationIndices>{axes, {type.getRank()}}, sizes);
}

static void formGather(tensor::ExtractOp extract) {
  auto table = extract.getTensor().getDefiningOp<DequantizeOp>();
  auto generic = dyn_cast<linalg::GenericOp>(extract->getParentOp());
  if (!table || !generic || isa<FusedOp>(generic->getParentOp()) ||
      !GatherRowsOp::takes(table.getInput().getType()))
    return;
  // Such a read may be outside where a select drops it, and a gather may not.
  if (extract->hasAttr(checkedAttrName))
    return;
  Value numbers = findRowNumbers(generic, extract);
  if (!numbers)
    return;
  ImplicitLocOpBuilder b(extract.getLoc(), generic);
  unsigned position = generic.getNumDpsInputs();
  SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
  maps.insert(maps.begin() + position,
              b.getMultiDimIdentityMap(generic.getNumLoops()));
  generic.getInputsMutable().append(gather(b, table, numbers));
  generic.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  extract.replaceAllUsesWith(generic.getBlock()->insertArgument(
      position, extract.getType(), extract.getLoc()));
  extract.erase();
  if (table->use_empty())
    table.erase();
}

namespace {
struct FormGathers : rocq::impl::FormGathersPassBase<FormGathers> {
  void runOnOperation() override { getOperation().walk(formGather); }
};
} // namespace
