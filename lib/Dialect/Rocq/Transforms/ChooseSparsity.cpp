//===- ChooseSparsity.cpp - Decide when 2:4 sparsity pays -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Matmuls.h"
#include "Dialect/Rocq/Transforms/WeightFacts.h"
#include "rocq/Dialect/Rocq/IR/CheckOps.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"
#include "rocq/Planning/CostModel.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace rocq;

/// A smaller gain is within the cost model's error.
constexpr double leastGain = 1.05;
constexpr double mostPadding = 1.125;
constexpr int64_t sampledRows[] = {1, 16, 512, 8192};

namespace {
struct Comparison {
  /// Dense time over sparse time.
  double gain;
  /// The K that the sparse instruction covers, over that of the dense.
  double padding;
};
} // namespace

/// The matmul at each M that is modelled.
static SmallVector<Problem> getProblems(MatmulOpInterface matmul) {
  if (!hasDynamicRows(matmul) && !isBatchInvariant(matmul))
    return {getProblem(matmul, 0)};
  return llvm::map_to_vector(sampledRows, [&](int64_t rows) {
    Problem problem = getProblem(matmul, 0);
    problem.m = rows;
    return problem;
  });
}

static llvm::Expected<Comparison>
compare(const Target &target, MatmulOpInterface matmul, bool isPreparedOnce) {
  Format lhs = getFormatOf(matmul.getLhs().getType());
  Format rhs = getFormatOf(matmul.getRhs().getType());
  SmallVector<Problem> problems = getProblems(matmul);
  const Problem &first = problems.front();
  llvm::Expected<Route> dense =
      planRoute(target.chip, lhs, rhs, /*isSparse=*/false, first.k, "",
                getRounding(matmul));
  if (!dense)
    return dense.takeError();
  llvm::Expected<Route> sparse =
      planRoute(target.chip, lhs, rhs, /*isSparse=*/true, first.k, "",
                getRounding(matmul));
  if (!sparse)
    return sparse.takeError();
  if (sparse->instruction->isDensified())
    return llvm::createStringError(target.chip.name +
                                   " has no sparse matrix instruction");

  // Compressing reads the weights, and writes about half as much.
  double bytes = 1.5 * first.batches * first.n * rhs.getRowBytes(first.k);
  double compression = isPreparedOnce ? 0 : estimateStreaming(target, bytes);
  double logGain = 0;
  for (const Problem &problem : problems) {
    auto getTime = [&](const Route &route) {
      return rankTilings(target, route, problem).front().microseconds;
    };
    logGain += std::log(getTime(*dense) / (getTime(*sparse) + compression));
  }
  auto getPaddedK = [&](const Route &route) {
    return double(
        llvm::alignTo(std::max<int64_t>(first.k, 1), route.getLeastK()));
  };
  return Comparison{std::exp(logGain / problems.size()),
                    getPaddedK(*sparse) / getPaddedK(*dense)};
}

/// Rounds down, so that only full compliance reads as 100%.
static std::string percent(double share) {
  return llvm::formatv("{0:f1}%", std::floor(share * 1000 + 1e-9) / 10);
}

static std::string describeError(const WeightFacts &facts) {
  if (!facts.pruningError)
    return "each other group loses its smaller values, at most half of its "
           "energy";
  return llvm::formatv("this adds a relative error of {0:f4} to the weight",
                       *facts.pruningError);
}

namespace rocq {
#define GEN_PASS_DEF_CHOOSESPARSITYPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"

namespace {
struct ChooseSparsity : impl::ChooseSparsityPassBase<ChooseSparsity> {
  using Base::Base;

  void runOnOperation() override {
    const Target *target = getTarget(getOperation());
    if (!target)
      return signalPassFailure();
    DenseMap<Value, std::optional<WeightFacts>> factsByWeight;
    DenseMap<Value, Value> sparseByWeight;
    getOperation().walk([&](MatmulOpInterface matmul) {
      Value weight = matmul.getRhs();
      if (isSparse(weight.getType()) ||
          getFormatOf(weight.getType()).isReadOnly())
        return;
      if (failed(verifyLimits(matmul)))
        return signalPassFailure();
      auto [facts, isNew] = factsByWeight.try_emplace(weight);
      if (isNew)
        facts->second = findFacts(weight, allowPruning);
      if (!facts->second || !decide(*target, matmul, *facts->second))
        return;
      Value &sparse = sparseByWeight[weight];
      if (!sparse) {
        OpBuilder builder(&getContext());
        builder.setInsertionPointAfterValue(weight);
        if (isa<BlockArgument>(weight))
          CheckOp::create(builder, matmul.getLoc(), CheckKind::Compliance,
                          weight, /*bound=*/Value(),
                          builder.getF64FloatAttr(facts->second->compliance),
                          describeOrigin(matmul));
        sparse = SparsifyOp::create(builder, matmul.getLoc(), weight);
      }
      matmul->setOperand(1, sparse);
    });
  }

  /// Says why, and returns whether the weight goes sparse.
  bool decide(const Target &target, MatmulOpInterface matmul,
              const WeightFacts &facts) {
    std::string share = percent(facts.compliance) + " of its groups comply";
    auto stayDense = [&](const Twine &reason) {
      emitRemark(matmul.getLoc(), "the weight stays dense: " + reason);
      return false;
    };
    double least =
        threshold < 0 ? target.device.policy.sparsityThreshold : threshold;
    bool prunes = facts.compliance < 1;
    if (prunes && facts.compliance < least)
      return stayDense(share + ", which is below the threshold of " +
                       percent(least));
    if (prunes && !allowPruning)
      return stayDense(share + ", and pruning the rest is not allowed");
    if (matmul.getTilingAttr() || matmul.getInstructionAttr())
      return stayDense("the matmul pins its tiling or its instruction");

    llvm::Expected<Comparison> comparison =
        compare(target, matmul, facts.isPreparedOnce);
    if (!comparison)
      return stayDense(llvm::toString(comparison.takeError()));
    if (comparison->padding > mostPadding)
      return stayDense("the sparse instruction would pad K by " +
                       percent(comparison->padding - 1) + " more");
    std::string gain =
        llvm::formatv("2:4 is modelled at {0:f2}x the speed", comparison->gain);
    if (comparison->gain < leastGain)
      return stayDense(gain);

    if (prunes)
      emitWarning(matmul.getLoc(), "the weight is pruned: " + share + ", and " +
                                       gain + "; " + describeError(facts));
    else
      emitRemark(matmul.getLoc(),
                 "the weight goes sparse: it complies fully, and " + gain);
    return true;
  }
};
} // namespace
} // namespace rocq
