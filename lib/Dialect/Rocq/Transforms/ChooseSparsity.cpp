//===- ChooseSparsity.cpp - Decide when 2:4 sparsity pays -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"
#include "rocq/Numerics/Quantize.h"
#include "rocq/Target/CostModel.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace rocq;

/// A smaller gain is within the cost model's error.
constexpr double leastGain = 1.05;
constexpr double mostPadding = 1.125;
constexpr int64_t sampledRows[] = {1, 16, 512, 8192};

namespace {
struct WeightFacts {
  double compliance;
  /// The norm of what pruning removes, over the weight's.
  std::optional<double> pruningError;
  bool isPreparedOnce;
};

struct Comparison {
  /// Dense time over sparse time.
  double gain;
  /// The depth that the sparse instruction covers, over that of the dense.
  double padding;
};
} // namespace

static bool readBytes(Value value, std::vector<uint8_t> &bytes) {
  ElementsAttr constant;
  if (!matchPattern(value, m_Constant(&constant)))
    return false;
  ArrayRef<char> raw;
  int64_t copies = 1;
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(constant)) {
    raw = dense.getRawData();
    copies = dense.isSplat() ? dense.size() : 1;
  } else if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant)) {
    raw = resource.getData();
  }
  // A short text can spell a splat of any size.
  if (copies > (1 << 28))
    return false;
  for (int64_t copy = 0; copy < copies; ++copy)
    bytes.insert(bytes.end(), raw.begin(), raw.end());
  return int64_t(bytes.size()) ==
         constant.size() * constant.getShapedType().getElementTypeBitWidth() /
             8;
}

static std::vector<float> getValues(const HostTensorRef &tensor) {
  std::vector<float> values(tensor.type.getElements());
  dequantize(tensor, values);
  return values;
}

static std::optional<std::vector<float>> readFloats(Value value) {
  std::vector<uint8_t> bytes;
  if (!readBytes(value, bytes))
    return std::nullopt;
  if (!getElementTypeOrSelf(value).isF32())
    return getValues({HostType::get(getFormatOf(value.getType()),
                                    getShapeOf(value.getType())),
                      bytes});
  std::vector<float> values(bytes.size() / sizeof(float));
  llvm::copy(bytes, reinterpret_cast<uint8_t *>(values.data()));
  return values;
}

/// A constant, as it stands, assembled or quantized.
static std::optional<HostTensor> readConstant(Value weight) {
  if (ShapedType::isDynamicShape(getShapeOf(weight.getType())))
    return std::nullopt;
  HostTensor tensor;
  tensor.type = HostType::get(getFormatOf(weight.getType()),
                              getShapeOf(weight.getType()));
  if (auto op = weight.getDefiningOp<QuantizeOp>()) {
    if (std::optional<std::vector<float>> values = readFloats(op.getInput()))
      return quantize(*values, tensor.type, op.getRule());
    return std::nullopt;
  }
  auto op = weight.getDefiningOp<AssembleOp>();
  if (!op)
    return readBytes(weight, tensor.data) ? std::optional(std::move(tensor))
                                          : std::nullopt;

  std::vector<uint8_t> factor;
  std::vector<uint8_t> *places[] = {&tensor.data, &tensor.scales,
                                    &tensor.zeroPoints, &factor};
  for (auto [part, value] :
       llvm::zip_equal(op.getType().getStorageParts(), op.getParts()))
    if (!readBytes(value, *places[llvm::to_underlying(part)]))
      return std::nullopt;
  llvm::copy(factor, reinterpret_cast<uint8_t *>(&tensor.factor));
  return tensor;
}

static double measurePruningError(const HostTensor &dense) {
  double lost = 0, total = 0;
  std::vector<float> pruned = getValues(sparsify(dense));
  for (auto [before, after] : llvm::zip_equal(getValues(dense), pruned)) {
    lost += std::pow(double(before) - after, 2);
    total += std::pow(double(before), 2);
  }
  return total == 0 ? 0 : std::sqrt(lost / total);
}

static std::optional<WeightFacts> findFacts(Value weight, bool mayPrune) {
  if (auto argument = dyn_cast<BlockArgument>(weight)) {
    auto function =
        dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
    if (!function || !argument.getOwner()->isEntryBlock())
      return std::nullopt;
    NamedAttrList attributes = function.getArgAttrs(argument.getArgNumber());
    auto getShare = [&](StringRef name) -> std::optional<double> {
      if (auto share = dyn_cast_if_present<FloatAttr>(attributes.get(name)))
        return share.getValueAsDouble();
      return std::nullopt;
    };
    std::optional<double> compliance =
        getShare(RocqDialect::complianceAttrName);
    if (!compliance)
      return std::nullopt;
    return WeightFacts{*compliance, getShare(RocqDialect::pruningErrorAttrName),
                       bool(attributes.get(RocqDialect::weightAttrName))};
  }
  std::optional<HostTensor> constant = readConstant(weight);
  if (!constant)
    return std::nullopt;
  return WeightFacts{measureCompliance(*constant),
                     mayPrune ? measurePruningError(*constant) : 0, true};
}

/// The product at each M that is modelled.
static SmallVector<Problem> getProblems(ProductOpInterface product) {
  ArrayRef<int64_t> rows = getShapeOf(product.getLhs().getType()).drop_back();
  ArrayRef<int64_t> rhs = getShapeOf(product.getRhs().getType());
  auto atLeastOne = [](int64_t size) { return std::max<int64_t>(size, 1); };
  Problem problem = {atLeastOne(rows.front()) *
                         (rows.size() == 2 ? atLeastOne(rows.back()) : 1),
                     atLeastOne(rhs.end()[-2]), atLeastOne(rhs.back())};
  problem.groups = rhs.size() == 3 ? atLeastOne(rhs.front()) : 1;
  problem.resultBits = product.getResultType().getElementTypeBitWidth();
  if (ShapedType::isStaticShape(rows))
    return {problem};
  return llvm::map_to_vector(sampledRows, [&](int64_t count) {
    problem.rows = count;
    return problem;
  });
}

static llvm::Expected<Comparison>
compare(const Target &target, ProductOpInterface product, bool isPreparedOnce) {
  Format lhs = getFormatOf(product.getLhs().getType());
  Format rhs = getFormatOf(product.getRhs().getType());
  SmallVector<Problem> problems = getProblems(product);
  const Problem &first = problems.front();
  llvm::Expected<Route> dense =
      planRoute(target.chip, lhs, rhs, /*isSparse=*/false, first.depth);
  if (!dense)
    return dense.takeError();
  llvm::Expected<Route> sparse =
      planRoute(target.chip, lhs, rhs, /*isSparse=*/true, first.depth);
  if (!sparse)
    return sparse.takeError();

  // Compressing reads the weights, and writes about half as much.
  double bytes =
      1.5 * first.groups * first.columns * rhs.getRowBytes(first.depth);
  double compression = isPreparedOnce ? 0 : estimateStreaming(target, bytes);
  double logGain = 0;
  for (const Problem &problem : problems) {
    auto getTime = [&](const Route &route) {
      return rankTilings(target, route, problem).front().microseconds;
    };
    logGain += std::log(getTime(*dense) / (getTime(*sparse) + compression));
  }
  auto getDepth = [&](const Route &route) {
    return double(llvm::alignTo(first.depth, route.getLeastDepth()));
  };
  return Comparison{std::exp(logGain / problems.size()),
                    getDepth(*sparse) / getDepth(*dense)};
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
    getOperation().walk([&](ProductOpInterface product) {
      Value weight = product.getRhs();
      if (isSparse(weight.getType()))
        return;
      auto [facts, isNew] = factsByWeight.try_emplace(weight);
      if (isNew)
        facts->second = findFacts(weight, allowPruning);
      if (!facts->second || !decide(*target, product, *facts->second))
        return;
      Value &sparse = sparseByWeight[weight];
      if (!sparse) {
        OpBuilder builder(&getContext());
        builder.setInsertionPointAfterValue(weight);
        sparse = SparsifyOp::create(builder, product.getLoc(), weight);
      }
      product->setOperand(1, sparse);
    });
  }

  /// Says why, and returns whether the weight goes sparse.
  bool decide(const Target &target, ProductOpInterface product,
              const WeightFacts &facts) {
    std::string share = percent(facts.compliance) + " of its groups comply";
    auto stayDense = [&](const Twine &reason) {
      emitRemark(product.getLoc(), "the weight stays dense: " + reason);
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
    if (product.getTilingAttr() || product.getInstructionAttr())
      return stayDense("the product pins its tiling or its instruction");

    llvm::Expected<Comparison> comparison =
        compare(target, product, facts.isPreparedOnce);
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
      emitWarning(product.getLoc(), "the weight is pruned: " + share +
                                        ", and " + gain + "; " +
                                        describeError(facts));
    else
      emitRemark(product.getLoc(),
                 "the weight goes sparse: it complies fully, and " + gain);
    return true;
  }
};
} // namespace
} // namespace rocq
