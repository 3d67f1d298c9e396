//===- Export.cpp - From a program to its JSON plan -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Plan/Transforms/Export.h"
#include "Dialect/Plan/Transforms/Schedule.h"
#include "Dialect/Rocq/IR/Sizes.h"
#include "rocq/CodeObject/Plan.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::plan;
using Kind = Plan::Buffer::Kind;

static_assert(plan::maxSymbols == Size::maxSymbols &&
              plan::maxStreams == Plan::maxStreams &&
              plan::maxStagger == Plan::maxStaggerMicroseconds);

static Size toSize(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return Size::symbol(symbol.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  auto apply = [&](Size::Operator op) {
    return Size(op, {toSize(binary.getLHS()), toSize(binary.getRHS())});
  };
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return apply(Size::Operator::Add);
  case AffineExprKind::Mul:
    return apply(Size::Operator::Mul);
  case AffineExprKind::FloorDiv:
    return apply(Size::Operator::FloorDiv);
  case AffineExprKind::CeilDiv:
    return apply(Size::Operator::CeilDiv);
  default:
    return apply(Size::Operator::Mod);
  }
}

static std::vector<Size> toSizes(ArrayRef<AffineExpr> exprs) {
  std::vector<Size> sizes;
  llvm::transform(exprs, std::back_inserter(sizes), toSize);
  return sizes;
}

llvm::json::Value rocq::plan::toJson(Attribute attribute) {
  using llvm::json::Value;
  return TypeSwitch<Attribute, Value>(attribute)
      .Case([](BoolAttr flag) { return flag.getValue(); })
      .Case([](IntegerAttr number) { return number.getValue().trySExtValue(); })
      .Case([](FloatAttr number) {
        double value = number.getValueAsDouble();
        return std::isfinite(value) ? Value(value) : Value(nullptr);
      })
      .Case([](StringAttr text) { return llvm::json::fixUTF8(text); })
      .Case([](ArrayAttr array) {
        return llvm::json::Array(llvm::map_range(array, toJson));
      })
      .Case<DenseI32ArrayAttr, DenseI64ArrayAttr>(
          [](auto array) { return llvm::json::Array(array.asArrayRef()); })
      .Case([](DictionaryAttr dictionary) {
        llvm::json::Object object;
        for (NamedAttribute entry : dictionary)
          object[llvm::json::fixUTF8(entry.getName())] =
              toJson(entry.getValue());
        return object;
      })
      .Default([](Attribute other) { return debugString(other); });
}

static std::string getBytes(DenseElementsAttr elements) {
  ArrayRef<char> raw = elements.getRawData();
  std::string bytes;
  for (int64_t i = 0; i < (elements.isSplat() ? elements.size() : 1); ++i)
    bytes.append(raw.begin(), raw.end());
  return bytes;
}

namespace {

class Exporter {
public:
  explicit Exporter(ProgramOp program) : program(program) {}
  FailureOr<Plan> run();

private:
  LogicalResult addTensors(ArrayAttr attributes,
                           std::vector<Plan::Tensor> &tensors);
  LogicalResult addBuffer(Operation *op);
  template <typename PartOp>
  LogicalResult addPart(PartOp op, Kind kind, ArrayRef<Plan::Tensor> tensors);
  void addWorkspace(WorkspaceOp op);
  void add(Value value, Plan::Buffer buffer);
  void addRequirement(plan::RequireOp op);
  void addCheck(Operation *op);
  Plan::Launch convert(LaunchOp op);

  ProgramOp program;
  Plan plan;
  /// The buffer of each value, and how much of it the value is.
  DenseMap<Value, Plan::Access> accesses;
  /// The buffer of each slot, and the distinct sizes of its workspaces.
  llvm::MapVector<Attribute, std::pair<uint32_t, SetVector<AffineExpr>>> slots;
  DenseMap<Value, uint32_t> launchPositions;
  size_t constantBytes = 0;
};

} // namespace

LogicalResult Exporter::addTensors(ArrayAttr attributes,
                                   std::vector<Plan::Tensor> &tensors) {
  for (auto attribute : attributes.getAsRange<TensorAttr>()) {
    Type type = attribute.getTensorType();
    ArrayRef<AffineExpr> shape = attribute.getShape().getValues();
    if (!isa<RankedTensorType, QuantizedType>(type) ||
        getShapeOf(type).size() != shape.size())
      return emitError(program.getLoc())
             << type << " is no tensor of rank " << shape.size();
    Plan::Tensor &tensor = tensors.emplace_back();
    tensor.shape = toSizes(shape);
    tensor.weight = attribute.getWeight();
    if (Type number = attribute.getScalar())
      tensor.scalar = debugString(number);
    auto quantized = dyn_cast<QuantizedType>(type);
    if (!quantized) {
      tensor.parts = {{"data", debugString(getElementTypeOrSelf(type)),
                       tensor.shape, attribute.getStride()}};
      continue;
    }
    tensor.format = quantized.getFormat().str();
    tensor.sparse = quantized.isSparse();
    for (StoragePart part : quantized.getStorageParts()) {
      tensor.parts.push_back(
          {getKey(part),
           debugString(quantized.getStorageType(part).getElementType()),
           toSizes(getPartShape(quantized, Shape(shape), part))});
    }
  }
  return success();
}

void Exporter::add(Value value, Plan::Buffer buffer) {
  accesses[value] = {.buffer = static_cast<uint32_t>(plan.buffers.size()),
                     .bytes = plan.bytesOf(buffer)};
  plan.buffers.push_back(std::move(buffer));
}

template <typename PartOp>
LogicalResult Exporter::addPart(PartOp op, Kind kind,
                                ArrayRef<Plan::Tensor> tensors) {
  size_t parts = tensors[op.getIndex()].parts.size();
  if (op.getPart() >= parts)
    return op.emitOpError("names part ")
           << op.getPart() << " of a tensor that has " << parts;
  add(op, {.kind = kind, .index = op.getIndex(), .part = op.getPart()});
  return success();
}

void Exporter::addWorkspace(WorkspaceOp op) {
  AffineExpr bytes = op.getBytes().getValue();
  if (Attribute slot = op.getSlotAttr()) {
    auto [entry, isNew] =
        slots.try_emplace(slot, plan.buffers.size(), SetVector<AffineExpr>());
    auto &[buffer, sizes] = entry->second;
    sizes.insert(bytes);
    if (!isNew) {
      accesses[op] = {.buffer = buffer, .bytes = toSize(bytes)};
      return;
    }
  }
  add(op, {.bytes = toSize(bytes), .zeroed = op.getZeroed()});
}

LogicalResult Exporter::addBuffer(Operation *op) {
  if (auto argument = dyn_cast<ArgumentOp>(op))
    return addPart(argument, Kind::Argument, plan.arguments);
  if (auto result = dyn_cast<ResultOp>(op))
    return addPart(result, Kind::Result, plan.results);
  if (auto workspace = dyn_cast<WorkspaceOp>(op))
    addWorkspace(workspace);
  if (auto prepared = dyn_cast<PreparedOp>(op))
    add(prepared,
        {.kind = Kind::Prepared,
         .index = prepared.getArgument(),
         .part = prepared.getArray(),
         .bytes = toSize(prepared.getBytes().getValue()),
         .packing = llvm::json::fixUTF8(prepared.getPacking().value_or(""))});
  if (auto peer = dyn_cast<PeerOp>(op))
    add(peer, {.kind = Kind::Peer, .index = peer.getDistance()});
  if (auto constant = dyn_cast<plan::ConstantOp>(op)) {
    // The rest of the limit is for Base64 and the launches.
    constexpr size_t limit = Plan::maxBytes / 2;
    auto elements = cast<DenseElementsAttr>(constant.getValue());
    constantBytes = llvm::SaturatingMultiplyAdd<size_t>(
        elements.size(), elements.getType().getElementTypeBitWidth() / 8,
        constantBytes);
    if (constantBytes > limit)
      return emitError(op->getLoc()) << "the constants take " << constantBytes
                                     << " bytes, but the limit is " << limit
                                     << "; pass large tensors as arguments";
    add(constant, {.kind = Kind::Constant, .data = getBytes(elements)});
  }
  return success();
}

void Exporter::addRequirement(plan::RequireOp op) {
  const auto &names = Plan::Requirement::relationNames;
  ArrayRef<AffineExpr> sizes = op.getSizes().getResults();
  Plan::Requirement requirement{
      .rule = llvm::json::fixUTF8(op.getRule()),
      .size = toSize(sizes[0]),
      .relation = Plan::Requirement::Relation(
          llvm::find(names, op.getRelation()) - names.begin()),
      .bound = toSize(sizes[1]),
      .unlessEmpty = toSizes(sizes.drop_front(2))};
  for (auto [argument, axis] : llvm::zip(op.getArguments(), op.getAxes()))
    requirement.dimensions.push_back({uint32_t(argument), uint32_t(axis)});
  plan.requirements.push_back(std::move(requirement));
}

void Exporter::addCheck(Operation *op) {
  using enum Plan::Check::Kind;
  Plan::Check &check = plan.checks.emplace_back();
  check.buffer = accesses.at(op->getOperand(0)).buffer;
  check.columns = toSize(op->getAttrOfType<SizeAttr>("columns").getValue());
  if (auto origin = op->getAttrOfType<StringAttr>(originAttrName))
    check.origin = llvm::json::fixUTF8(origin);
  TypeSwitch<Operation *>(op)
      .Case([&](CheckMaskOp) { check.kind = Mask; })
      .Case([&](CheckFlagOp) { check.kind = Flag; })
      .Case([&](CheckIndicesOp) { check.kind = Indices; })
      .Case([&](CheckComplianceOp compliance) {
        check.kind = Compliance;
        check.share = compliance.getShare().convertToDouble();
      })
      .Case([&](CheckCountsOp counts) {
        check.kind = Counts;
        check.bound = toSize(counts.getBound().getValue());
      })
      .Case([&](CheckGatherOp gather) {
        check.kind = Gather;
        check.bits = gather.getBits();
        check.bound = toSize(gather.getBound().getValue());
      });
}

Plan::Launch Exporter::convert(LaunchOp op) {
  Plan::Launch launch;
  launch.kernel = llvm::json::fixUTF8(op.getKernel());
  for (auto [buffer, written] : llvm::zip(op.getBuffers(), op.getWritten()))
    launch.pointers.emplace_back(accesses.at(buffer)).written = written;
  if (SizesAttr scalars = op.getScalarsAttr())
    launch.scalars = toSizes(scalars.getValues());
  llvm::transform(op.getGrid().getValues(), launch.grid.begin(), toSize);
  llvm::copy(op.getBlock(), launch.block.begin());
  if (RangeAttr when = op.getWhenAttr())
    launch.when = {toSize(when.getSize().getValue()), when.getMin(),
                   when.getMax()};
  launch.stream = op.getStream();
  for (Value event : op.getAfter())
    launch.waits.push_back(launchPositions.at(event));
  launch.microseconds = op.getMicroseconds().convertToDouble();
  launch.wavefronts = static_cast<int64_t>(op.getWavefronts());
  launch.fill = op.getFill().convertToDouble();
  if (DictionaryAttr report = op.getReportAttr())
    launch.report = std::move(*toJson(report).getAsObject());
  return launch;
}

FailureOr<Plan> Exporter::run() {
  plan.name = llvm::json::fixUTF8(program.getSymName());
  plan.target = llvm::json::fixUTF8(program.getTarget());
  plan.staggerMicroseconds = program.getStagger().convertToDouble();
  if (failed(addTensors(program.getInputs(), plan.arguments)) ||
      failed(addTensors(program.getOutputs(), plan.results)))
    return failure();
  for (uint32_t argument : llvm::seq<uint32_t>(plan.arguments.size()))
    if (std::optional<unsigned> result = program.getInput(argument).getTied()) {
      plan.results[*result] = plan.arguments[argument];
      plan.results[*result].tied = argument;
    }
  for (Operation &op : *program.getBody())
    if (failed(addBuffer(&op)))
      return failure();
  for (auto &[buffer, sizes] : llvm::make_second_range(slots))
    if (sizes.size() > 1)
      plan.buffers[buffer].bytes = {Size::Operator::Max,
                                    toSizes(sizes.getArrayRef())};
  for (Operation &op : *program.getBody()) {
    if (auto requirement = dyn_cast<plan::RequireOp>(op))
      addRequirement(requirement);
    if (isCheck(&op))
      addCheck(&op);
  }

  for (LaunchOp op : program.getOps<LaunchOp>()) {
    launchPositions[op.getDone()] = plan.launches.size();
    (op.getPrepare() ? plan.preparations : plan.launches)
        .push_back(convert(op));
  }
  for (auto [launch, start] : llvm::zip(plan.launches, modelStarts(program)))
    launch.start = start;
  return std::move(plan);
}

FailureOr<std::string> plan::exportPlan(ProgramOp program) {
  FailureOr<Plan> plan = Exporter(program).run();
  if (failed(plan))
    return failure();
  // Reading it back holds the text to every limit that the runtime has.
  std::string text = plan->str(); // NOLINT(bugprone-unchecked-optional-access)
  if (llvm::Error error = Plan::parse(text).takeError())
    return emitError(program.getLoc(), toString(std::move(error)));
  return text;
}
