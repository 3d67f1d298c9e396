//===- WeightFacts.cpp - How near a weight is to 2:4 ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/WeightFacts.h"

#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Numerics/Quantize.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

#include <cmath>

using namespace mlir;
using namespace rocq;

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
  if (copies > (1 << 24))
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
    return getValues({{.data = bytes},
                      HostType::get(getFormatOf(value.getType()),
                                    getShapeOf(value.getType()))});
  std::vector<float> values(bytes.size() / sizeof(float));
  llvm::copy(bytes, reinterpret_cast<uint8_t *>(values.data()));
  return values;
}

/// A constant, as it stands, assembled or quantized.
static std::optional<HostTensor> readConstant(Value weight) {
  if (ShapedType::isDynamicShape(getShapeOf(weight.getType())))
    return std::nullopt;
  HostTensor tensor(HostType::get(getFormatOf(weight.getType()),
                                  getShapeOf(weight.getType())));
  if (auto op = weight.getDefiningOp<QuantizeOp>()) {
    if (auto values = op.getScale() ? std::nullopt : readFloats(op.getInput()))
      return quantize(*values, tensor.type, op.getRule());
    return std::nullopt;
  }
  auto op = weight.getDefiningOp<AssembleOp>();
  if (!op)
    return readBytes(weight, tensor.data) ? std::optional(std::move(tensor))
                                          : std::nullopt;

  for (auto [part, value] :
       llvm::zip_equal(op.getType().getStorageParts(), op.getParts()))
    if (!readBytes(value, tensor[part]))
      return std::nullopt;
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

std::optional<WeightFacts> rocq::findFacts(Value weight, bool mayPrune) {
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
