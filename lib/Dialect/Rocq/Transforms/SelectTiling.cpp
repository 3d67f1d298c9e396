//===- SelectTiling.cpp - Choose instruction and tiling -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/BatchInvariance.h"
#include "Dialect/Rocq/Transforms/Matmuls.h"
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h"
#include "rocq/Planning/Variants.h"

#include <cmath>

namespace rocq {
#define GEN_PASS_DEF_SELECTTILINGPASS
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;

static constexpr int64_t mostDecodeRows = 32;

static void remarkOnRoute(MatmulOpInterface matmul, const Chip &chip,
                          const Route &route) {
  if (route.instruction->isDensified())
    mlir::emitRemark(matmul.getLoc())
        << chip.name
        << " has no sparse matrix instruction; the 2:4 weights are widened "
           "inside the kernel for "
        << route.getMnemonic();
  for (const OperandRoute *operand : {&route.rhs, &route.lhs})
    if (!operand->isNative())
      mlir::emitRemark(matmul.getLoc())
          << chip.name << " has no matrix instruction for "
          << route.lhs.format.str() << " x " << route.rhs.format.str()
          << " as stored; the "
          << (operand == &route.rhs ? "weights" : "activations")
          << " are widened to " << getName(operand->type) << " ("
          << getName(operand->recipe) << ") for " << route.getMnemonic();
}

/// Of the tilings that fit, the fastest among those most like `wanted`.
static Tiling findNearest(ArrayRef<Estimate> ranking, const Tiling &wanted) {
  auto getDistance = [&](const Estimate &estimate) {
    auto apart = [](double a, double b) {
      return std::abs(std::log2(a / std::max(b, 1.0)));
    };
    const Tiling &tiling = estimate.tiling;
    return 2 * apart(tiling.m, wanted.m) + 2 * apart(tiling.n, wanted.n) +
           apart(tiling.k, wanted.k);
  };
  return llvm::min_element(ranking,
                           [&](const Estimate &a, const Estimate &b) {
                             return getDistance(a) < getDistance(b);
                           })
      ->tiling;
}

/// What decides a kernel's registers: neither the split nor the band does.
static Tiling getWorkgroupPart(Tiling tiling) {
  tiling.splitK = 1;
  tiling.band = 0;
  return tiling;
}

namespace {
class SelectTiling : public rocq::impl::SelectTilingPassBase<SelectTiling> {
public:
  using Base::Base;

  void runOnOperation() override {
    if (batchInvariant)
      getOperation()->setAttr(RocqDialect::batchInvariantAttrName,
                              UnitAttr::get(&getContext()));
    if (isBatchInvariant(getOperation()) &&
        failed(verifyRowsAreApart(getOperation())))
      return signalPassFailure();
    spilled.clear();
    if (auto tilings = dyn_cast_or_null<ArrayAttr>(
            getOperation()->removeAttr(spilledTilingsAttrName)))
      for (Attribute attribute : tilings)
        if (auto tiling = dyn_cast<TilingAttr>(attribute))
          spilled.push_back(getWorkgroupPart(getTiling(tiling)));
    getOperation().walk([&](MatmulOpInterface matmul) {
      SmallVector<MatmulOpInterface> siblings = getSiblings(matmul);
      if (siblings.front() == matmul && failed(select(siblings)))
        signalPassFailure();
    });
    getOperation().walk([&](AttentionOpInterface attention) {
      if (failed(select(attention)))
        signalPassFailure();
    });
  }

private:
  LogicalResult select(AttentionOpInterface op);
  LogicalResult select(MutableArrayRef<MatmulOpInterface> matmuls);
  LogicalResult checkPinned(MatmulOpInterface matmul, const Target &target,
                            const Route &route);
  Attribute choose(MatmulOpInterface matmul, const Target &target,
                   const Route &route);
  SmallVector<Estimate, 0> rank(const Target &target, const Route &route,
                                const Problem &problem);

  SmallVector<Tiling> spilled;
};
} // namespace

/// The tilings that may be taken, the fastest first.
SmallVector<Estimate, 0> SelectTiling::rank(const Target &target,
                                            const Route &route,
                                            const Problem &problem) {
  SmallVector<Estimate, 0> ranking = rankTilings(target, route, problem);
  auto keepIfAny = [&](auto isWanted) {
    if (any_of(ranking, isWanted))
      erase_if(ranking, std::not_fn(isWanted));
  };
  if (isBatchInvariant(getOperation()))
    erase_if(ranking, [&](const Estimate &e) {
      return !addsInFixedOrder(route, e.tiling, problem.k);
    });
  if (ranking.empty())
    ranking.push_back(estimateMatmul(
        target, route, problem,
        getSmallestTiling(route, problem, /*inFixedOrder=*/true)));
  keepIfAny([&](const Estimate &e) {
    return !is_contained(spilled, getWorkgroupPart(e.tiling));
  });

  ArrayRef<int64_t> sides = preferredTiles.empty()
                                ? target.device.policy.preferredFp8Tiles
                                : ArrayRef<int64_t>(*preferredTiles);
  if (route.rhs.type <= MatrixType::BF8 && problem.m > mostDecodeRows)
    keepIfAny([&](const Estimate &e) {
      return e.tiling.m == e.tiling.n && is_contained(sides, e.tiling.m);
    });
  return ranking;
}

Attribute SelectTiling::choose(MatmulOpInterface matmul, const Target &target,
                               const Route &route) {
  auto rankAt = [&](const Problem &at) { return rank(target, route, at); };
  Problem problem = getProblem(matmul, 0);
  if (!hasDynamicRows(matmul))
    return getTilingAttr(&getContext(), rankAt(problem).front().tiling);
  SmallVector<Attribute> variants;
  for (auto [tiling, mostRows] : chooseVariants(target, route, problem, rankAt))
    variants.push_back(getTilingAttr(&getContext(), tiling, mostRows));
  return variants.size() == 1 ? variants.front()
                              : ArrayAttr::get(&getContext(), variants);
}

LogicalResult SelectTiling::checkPinned(MatmulOpInterface matmul,
                                        const Target &target,
                                        const Route &route) {
  for (TilingAttr variant : matmul.getTilings()) {
    Problem problem = getProblem(matmul, variant.getMaxRows());
    Tiling tiling = getTiling(variant);
    llvm::Error error = checkTiling(target.chip, route, tiling, problem);
    if (!error && isBatchInvariant(matmul) &&
        !addsInFixedOrder(route, tiling, problem.k))
      error = llvm::createStringError(
          tiling.str() + " is not batch-invariant: it splits K, or has steps "
                         "that are shorter than a partial sum");
    if (!error)
      continue;
    InFlightDiagnostic diagnostic =
        matmul.emitError(toString(std::move(error)));
    problem.m = std::max(problem.m, tiling.m);
    diagnostic.attachNote()
        << findNearest(rank(target, route, problem), tiling).str()
        << " would fit";
    return diagnostic;
  }
  return success();
}

LogicalResult SelectTiling::select(MutableArrayRef<MatmulOpInterface> matmuls) {
  MatmulOpInterface first = matmuls.front();
  for (MatmulOpInterface other : matmuls.drop_front()) {
    auto agree = [](Attribute a, Attribute b) { return !a || !b || a == b; };
    if (!agree(first.getTilingAttr(), other.getTilingAttr()) ||
        !agree(first.getInstructionAttr(), other.getInstructionAttr()))
      return other.emitError("matmuls that share a kernel must have the same "
                             "tiling and instruction");
    if (other.getTilingAttr())
      first.setTilingAttr(other.getTilingAttr());
    if (other.getInstructionAttr())
      first.setInstructionAttr(other.getInstructionAttr());
  }

  const Target *target = getTarget(first);
  if (!target)
    return failure();
  FailureOr<Route> route = getRoute(first, target->chip);
  if (failed(route) || failed(checkPinned(first, *target, *route)))
    return failure();
  remarkOnRoute(first, target->chip, *route);

  Attribute tiling = first.getTilingAttr();
  if (!tiling)
    tiling = choose(first, *target, *route);
  for (MatmulOpInterface matmul : matmuls) {
    matmul.setTilingAttr(tiling);
    matmul.setInstructionAttr(
        StringAttr::get(&getContext(), route->getMnemonic()));
  }
  return success();
}

LogicalResult SelectTiling::select(AttentionOpInterface op) {
  const Target *target = getTarget(op);
  if (!target)
    return failure();
  SmallVector<Tiling> ranking =
      rankAttentionTilings(target->chip, getProblem(op));
  if (TilingAttr pinned = op.getTilingAttr()) {
    llvm::Error error =
        routeAttention(target->chip, getProblem(op), getTiling(pinned))
            .takeError();
    if (!error)
      return success();
    InFlightDiagnostic diagnostic = op.emitError(toString(std::move(error)));
    diagnostic.attachNote() << ranking.front().str() << " would fit";
    return diagnostic;
  }
  // If all of them spill, the last is taken.
  const Tiling *best =
      std::find_if(ranking.begin(), ranking.end() - 1, [&](const Tiling &each) {
        return !is_contained(spilled, each);
      });
  op.setTilingAttr(getTilingAttr(&getContext(), *best));
  return success();
}
