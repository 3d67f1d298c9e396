//===- InsertChecks.cpp - States what the ops need of a call --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Assertions.h"
#include "Dialect/Rocq/Transforms/CheckBuilder.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace rocq {
#define GEN_PASS_DEF_INSERTCHECKSPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;
using enum Requirements::Relation;

CheckBuilder::CheckBuilder(func::FuncOp function, const Shapes &shapes,
                           Requirements &requirements)
    : ImplicitLocOpBuilder(function.getLoc(), &function.front().back()),
      shapes(shapes), requirements(requirements) {
  for (auto op : function.getOps<CheckOp>())
    checked.insert(
        {op.getKind(), op.getInput(),
         op.getBound() ? shapes.getSize(op.getBound()) : AffineExpr()});
}

Value CheckBuilder::lift(Value value) {
  auto fusion = value.getParentRegion()->getParentOfType<FusedOp>();
  if (!fusion)
    return value;
  for (auto [yielded, result] :
       llvm::zip(fusion.getYield().getValues(), fusion.getResults()))
    if (yielded == value)
      return result;
  // Fusion drops the copies that nothing uses.
  if (!lifted.contains(value))
    for (Operation &op : fusion.getBody()->without_terminator())
      clone(op, lifted);
  return lifted.lookup(value);
}

/// Integers that are known now need only their bound to be checked.
static void requireBound(Requirements &requirements, Operation *op,
                         CheckKind kind, DenseIntElementsAttr integers,
                         AffineExpr bound) {
  if (integers.empty())
    return;
  int64_t least = INT64_MAX, most = 0, sum = 0;
  for (const APInt &integer : integers) {
    least = std::min(least, integer.getSExtValue());
    most = std::max(most, integer.getSExtValue());
    sum += std::clamp<int64_t>(integer.getSExtValue(), 0, INT32_MAX);
    if (integers.isSplat()) {
      sum =
          llvm::checkedMul(sum, integers.getNumElements()).value_or(INT64_MAX);
      break;
    }
  }
  auto constant = [&](int64_t value) {
    return getAffineConstantExpr(value, op->getContext());
  };
  if (kind == CheckKind::Counts) {
    requirements.add(op, "counts that are not negative", constant(least),
                     AtLeast, 0);
    requirements.add(op, "counts that add up to at most its rows",
                     constant(sum), AtMost, bound);
  } else {
    requirements.add(op, "indices that are not negative", constant(least),
                     AtLeast, 0);
    requirements.add(op, "indices within its tensor", constant(most), AtMost,
                     bound - 1);
  }
}

void CheckBuilder::check(Operation *op, CheckKind kind, Value tensor,
                         Value bounding, int64_t axis) {
  AffineExpr size = bounding ? shapes.getDim(bounding, axis) : AffineExpr();
  // The verifiers have seen to a constant mask.
  if (DenseIntElementsAttr integers;
      matchPattern(tensor, m_Constant(&integers))) {
    if (size)
      requireBound(requirements, op, kind, integers, size);
    return;
  }
  setLoc(op->getLoc());
  tensor = lift(tensor);
  if (!checked.insert({kind, tensor, size}).second)
    return;
  bounding = bounding ? lift(bounding) : Value();
  // A quantized tensor's data has all its sizes but the last.
  if (bounding && isa<QuantizedType>(bounding.getType()))
    bounding = DisassembleOp::create(*this, bounding).getResult(0);
  Value bound =
      bounding ? createOrFold<tensor::DimOp>(bounding, axis) : Value();
  CheckOp::create(*this, kind, tensor, bound, /*share=*/nullptr,
                  describeOrigin(op));
}

void CheckBuilder::checkZeroPoints(SparsifyOp op) {
  Value dense = op.getInput();
  if (!getFormatOf(dense.getType()).hasZeroPoints ||
      dense.getDefiningOp<QuantizeOp>() || op->getParentOfType<FusedOp>())
    return;
  setLoc(op.getLoc());
  SmallVector<Value> parts;
  auto earlier = llvm::find_if(dense.getUsers(), llvm::IsaPred<DisassembleOp>);
  if (earlier != dense.getUsers().end())
    llvm::append_range(parts, earlier->getResults());
  else
    createOrFold<DisassembleOp>(parts, dense);
  Value zeroPoints = parts[llvm::to_underlying(StoragePart::ZeroPoints)];
  constexpr int64_t codes = 16;
  if (checked
          .insert({CheckKind::Gather, zeroPoints, getAffineConstantExpr(codes)})
          .second)
    CheckOp::create(*this, CheckKind::Gather, zeroPoints,
                    arith::ConstantIndexOp::create(*this, codes),
                    /*share=*/nullptr,
                    describeOrigin(op) +
                        " with a mask needs zero points from 0 to 15");
}

/// What a sort gives needs no scan, if it is of no more rows than there are.
void CheckBuilder::checkRows(GroupedMatmulOp op) {
  if (auto sort = findSort(op.getRowCounts(), Sorted::Counts);
      !sort || shapes.getDim(sort.getTokens(), 0) != shapes.getDim(op, 0))
    check(op, CheckKind::Counts, op.getRowCounts(), op, /*axis=*/0);
  if (!op.getRowIndices())
    return;
  AffineExpr rows = shapes.getDim(op.getLhs(), 0);
  if (auto sort = findSort(op.getRowIndices(), Sorted::Tokens))
    requirements.add(op, "a row of activations for each token", rows, AtLeast,
                     shapes.getDim(sort.getChoices(), 0));
  else
    check(op, CheckKind::Gather, op.getRowIndices(), op.getLhs(), /*axis=*/0);
  // One descriptor must reach them all, packed and padded.
  constexpr int64_t mostElements = 1 << 29, leastColumns = 1024;
  requirements.add(
      op, "activations of at most 2^29 / max(K, 1024) rows to gather from",
      rows, AtMost,
      mostElements /
          std::max(getShapeOf(op.getLhs().getType()).back(), leastColumns));
}

static void checkContents(CheckBuilder &checks, Operation *op) {
  if (auto sparsify = dyn_cast<SparsifyOp>(op);
      sparsify && sparsify.getMask()) {
    checks.check(op, CheckKind::Mask, sparsify.getMask());
    checks.checkZeroPoints(sparsify);
  }
  if (auto assemble = dyn_cast<AssembleOp>(op);
      assemble && assemble.getType().isSparse())
    if (DenseIntElementsAttr verified;
        !matchPattern(assemble.getParts().back(), m_Constant(&verified)))
      checks.check(op, CheckKind::Indices, assemble);
  if (auto matmul = dyn_cast<GroupedMatmulOp>(op))
    checks.checkRows(matmul);
  checks.checkIndices(op);
}

namespace {

struct Equality {
  AffineExpr a, b;
  std::string need;
};

struct InsertChecks : rocq::impl::InsertChecksPassBase<InsertChecks> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isDeclaration() && failed(insertInto(function)))
        return signalPassFailure();
  }

  LogicalResult insertInto(func::FuncOp function) {
    if (!function.getBody().hasOneBlock())
      return function.emitOpError("cannot be compiled: it must have one block");
    llvm::DenseMap<Operation *, SmallVector<Equality, 0>> equalities;
    auto inferShapes = [&] {
      // What is wrong in an early run may yet fold away.
      ScopedDiagnosticHandler silence(
          &getContext(), [&](Diagnostic &) { return success(early); });
      return Shapes::inferApart(function, [&](Operation *op, AffineExpr a,
                                              AffineExpr b, const Twine &need) {
        equalities[op].push_back({a, b, need.str()});
      });
    };
    FailureOr<Shapes> shapes = inferShapes();
    if (failed(shapes))
      return success(early);

    SmallVector<Operation *> ops;
    function.getBody().walk([&](Operation *op) { ops.push_back(op); });
    Requirements requirements(function);
    CheckBuilder checks(function, *shapes, requirements);
    for (Value argument : function.getArguments())
      if (!early && isSparse(argument.getType()))
        checks.check(function, CheckKind::Indices, argument);
    // In the program's order, so that an error names the first op that is
    // wrong.
    for (Operation *op : ops) {
      if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
        if (failed(replaceAssertion(assertion, *shapes, requirements)) &&
            !early)
          return op->emitOpError(
              "cannot be compiled: it must compare sizes, or bound "
              "the index of a tensor.extract");
        continue;
      }
      requirements.addForSizes(op, *shapes);
      requirements.addForView(op, *shapes);
      for (const auto &[a, b, need] : equalities.lookup(op))
        requirements.add(op, need, a, Equal, b);
      if (early)
        continue;
      requirements.addForLimits(op, *shapes);
      checkContents(checks, op);
    }
    return failure(requirements.hasFailed());
  }
};

} // namespace
