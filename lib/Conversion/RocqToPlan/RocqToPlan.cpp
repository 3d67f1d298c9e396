//===- RocqToPlan.cpp - From a function to a program and kernels ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/CollectiveToTile/Collective.h"
#include "Conversion/RocqToBlock/Attention/Attention.h"
#include "Conversion/RocqToBlock/Copy.h"
#include "Conversion/RocqToBlock/FindScales.h"
#include "Conversion/RocqToBlock/Matmul/Matmul.h"
#include "Conversion/RocqToBlock/Routing/Routing.h"
#include "Conversion/RocqToBlock/Rows.h"
#include "Conversion/RocqToPlan/Legality.h"
#include "Conversion/RocqToPlan/Overwriting.h"
#include "Dialect/Rocq/Transforms/Fusion.h"
#include "rocq/Conversion/KernelPasses.h"
#include "rocq/Dialect/Block/IR/BlockOps.h"
#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Dialect/Rocq/IR/CheckOps.h"
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"
#include "rocq/Dialect/Rocq/IR/Interrupt.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rocq {
#define GEN_PASS_DEF_CONVERTROCQTOBLOCKPASS
#include "rocq/Conversion/KernelPasses.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;

namespace {

using Part = std::pair<Value, StoragePart>;

class FunctionLowering {
public:
  FunctionLowering(func::FuncOp function, ProgramBuilder &program)
      : function(function), program(program) {}

  LogicalResult run();

private:
  LogicalResult bindSignature();
  LogicalResult lowerCheck(CheckOp check);
  void markIfPrepared(Operation *op);
  void bindView(Operation *op);
  void allocate(Value result);
  LogicalResult takeOver(Value result, OpOperand &destination);
  LogicalResult provideFor(FusedOp fusion);
  bool sharesLaunches(FusedOp first, FusedOp second);
  LogicalResult lowerFusion(FusedOp fusion, FusedOp partner);
  LogicalResult copyResults();

  func::FuncOp function;
  ProgramBuilder &program;
  /// The parts that a kernel writes straight to the caller's memory.
  llvm::DenseMap<Part, Value> resultBuffers;
  /// The other parts of the results, and where they go.
  SmallVector<std::pair<Part, Value>> copies;
  /// The buffers of the tied arguments, and the strides that they have.
  llvm::DenseMap<Value, int64_t> tiedBuffers;
};

} // namespace

/// The part of a view's operand that is the same memory.
static Part getViewed(Part part) {
  auto result = cast<OpResult>(part.first);
  Operation *op = result.getOwner();
  if (isa<AssembleOp>(op)) {
    SmallVector<StoragePart> parts = getParts(result.getType());
    return {op->getOperand(llvm::find(parts, part.second) - parts.begin()),
            StoragePart::Data};
  }
  Value source = op->getOperand(0);
  return {source, getParts(source.getType())[result.getResultNumber()]};
}

static Part findOrigin(Part part) {
  while (part.first.getDefiningOp() && isView(part.first.getDefiningOp()))
    part = getViewed(part);
  return part;
}

static int64_t getStride(func::FuncOp function, BlockArgument argument) {
  auto stride = function.getArgAttrOfType<IntegerAttr>(
      argument.getArgNumber(), RocqDialect::strideAttrName);
  return stride ? int64_t(stride.getValue().getZExtValue()) : 0;
}

LogicalResult FunctionLowering::bindSignature() {
  OpBuilder &builder = program.getBuilder();
  llvm::DenseMap<unsigned, Storage> tied;
  for (BlockArgument argument : function.getArguments()) {
    Storage storage;
    for (auto [number, part] : llvm::enumerate(getParts(argument.getType())))
      storage[part] = plan::ArgumentOp::create(builder, argument.getLoc(),
                                               argument.getArgNumber(), number);
    storage.stride = getStride(function, argument);
    if (storage.stride != 0 && failed(verifyStridedUses(argument)))
      return failure();
    program.setStorage(argument, storage);
    if (std::optional<unsigned> result = getTiedResult(argument))
      tied[*result] = storage;
    if (function.getArgAttr(argument.getArgNumber(),
                            RocqDialect::weightAttrName))
      program.markPrepared(argument);
  }

  Operation *end = function.front().getTerminator();
  for (auto [index, result] : llvm::enumerate(end->getOperands())) {
    for (auto [number, part] : llvm::enumerate(getParts(result.getType()))) {
      if (auto found = tied.find(index); found != tied.end()) {
        copies.push_back({{result, part}, found->second[part]});
        tiedBuffers[found->second[part]] = found->second.stride;
        continue;
      }
      Value buffer =
          plan::ResultOp::create(builder, end->getLoc(), index, number);
      Part origin = findOrigin({result, part});
      if (!origin.first.getDefiningOp<FusedOp>() ||
          !resultBuffers.try_emplace(origin, buffer).second)
        copies.push_back({{result, part}, buffer});
    }
  }
  return success();
}

LogicalResult FunctionLowering::lowerCheck(CheckOp check) {
  Value tensor = check.getInput();
  plan::SizeAttr bound;
  if (check.getBound()) {
    AffineExpr size = program.getShapes().getSize(check.getBound());
    if (!size)
      return check.emitOpError("cannot be compiled: its bound does not follow "
                               "from the arguments' shapes");
    bound = plan::SizeAttr::get(size);
  }
  Storage storage = program.getStorage(tensor);
  auto columns = plan::SizeAttr::get(program.getColumns(tensor));
  ImplicitLocOpBuilder b(check.getLoc(), program.getBuilder());
  auto create = [&]() -> Operation * {
    switch (check.getKind()) {
    case CheckKind::Mask:
      return plan::CheckMaskOp::create(b, storage.data, columns);
    case CheckKind::Indices:
      return plan::CheckIndicesOp::create(b, storage.indices, columns);
    case CheckKind::Compliance:
      return plan::CheckComplianceOp::create(b, storage.data, columns,
                                             check.getShareAttr());
    case CheckKind::Counts:
      return plan::CheckCountsOp::create(b, storage.data, columns, bound);
    case CheckKind::Gather:
      return plan::CheckGatherOp::create(b, storage.data, columns,
                                         8 * getElementBytes(tensor.getType()),
                                         bound);
    }
    llvm_unreachable("every kind is handled");
  };
  create()->setAttr(plan::originAttrName, check.getOriginAttr());
  return success();
}

void FunctionLowering::markIfPrepared(Operation *op) {
  if (!llvm::all_of(getInputs(op),
                    [&](Value input) { return program.isPrepared(input); }))
    return;
  if (auto fusion = dyn_cast<FusedOp>(op)) {
    // Results are written by every call, and so are the workspaces and flags of
    // these ops.
    for (Value result : fusion.getResults())
      for (StoragePart part : getParts(result.getType()))
        if (resultBuffers.contains({result, part}))
          return;
    for (Operation &member : *fusion.getBody())
      if (isa<MatmulOpInterface, CollectiveOpInterface, AttentionOpInterface,
              ScatterOp, SortByExpertOp, GatherRowsOp>(member))
        return;
  }
  for (Value result : op->getResults())
    program.markPrepared(result);
}

void FunctionLowering::bindView(Operation *op) {
  for (Value result : op->getResults()) {
    Storage storage;
    for (StoragePart part : getParts(result.getType())) {
      auto [source, sourcePart] = getViewed({result, part});
      storage[part] = program.getStorage(source)[sourcePart];
    }
    program.setStorage(result, storage);
  }
}

static bool mayBePacked(Value tensor) {
  auto type = dyn_cast<QuantizedType>(tensor.getType());
  if (!type || type.isSparse())
    return false;
  // Launches that find scales leave out the blocks of the padding.
  Format format = type.getFormat();
  return format.isScaled() &&
         (!findsScalesApart(format) || format.blockColumns == Format::whole) &&
         llvm::all_of(tensor.getUsers(), llvm::IsaPred<MatmulOpInterface>);
}

/// What a fusion's result is a changed copy of; null if it is made anew.
static OpOperand *findDestination(Value result) {
  auto inner =
      cast<OpResult>(result.getDefiningOp<FusedOp>().getYield().getOperand(
          cast<OpResult>(result).getResultNumber()));
  auto scatter = dyn_cast<ScatterOp>(inner.getOwner());
  return scatter ? &scatter.getDestinationsMutable()[inner.getResultNumber()]
                 : nullptr;
}

void FunctionLowering::allocate(Value result) {
  Storage storage;
  if (mayBePacked(result) && !findDestination(result))
    storage.packed = choosePacking(program, result);
  // Scales that span workgroups reach the packing kernel through memory.
  bool hasParts =
      !storage.packed ||
      getScaleReach(getFormatOf(result.getType())) == ScaleReach::Tensor;
  for (StoragePart part : getParts(result.getType())) {
    if (!hasParts || (storage.packed && part == StoragePart::Data))
      continue;
    storage[part] = resultBuffers.lookup({result, part});
    if (!storage[part])
      storage[part] =
          program.createBufferFor(result, program.getBytes(result, part));
  }
  program.setStorage(result, storage);
}

/// Gives `result` the memory of `destination` if it may, and else a copy.
LogicalResult FunctionLowering::takeOver(Value result, OpOperand &destination) {
  Storage old = program.getStorage(destination.get());
  SmallVector<StoragePart> parts = getParts(result.getType());
  auto mayOverwrite = [&](StoragePart part) {
    auto workspace = old[part].getDefiningOp<plan::WorkspaceOp>();
    return !resultBuffers.contains({result, part}) &&
           (workspace ? !workspace.getZeroed()
                      : tiedBuffers.contains(old[part]));
  };
  if (llvm::all_of(parts, mayOverwrite) && isLastUse(destination)) {
    program.setStorage(result, old);
    return old.stride ? verifyStridedUses(result) : success();
  }
  if (old.stride != 0)
    return destination.getOwner()->emitOpError(
        "must write a tensor with a 'rocq.stride' in place, so that tensor "
        "must be tied to a result and not be used again");
  allocate(result);
  for (StoragePart part : parts)
    copyBuffer(program, result.getLoc(), old[part],
               program.getStorage(result)[part],
               program.getBytes(result, part));
  return success();
}

/// Gives `fusion` the buffers of its results and its flags.
LogicalResult FunctionLowering::provideFor(FusedOp fusion) {
  for (Value result : fusion.getResults()) {
    OpOperand *destination = findDestination(result);
    if (!destination)
      allocate(result);
    else if (failed(takeOver(result, *destination)))
      return failure();
  }
  // A static scale is a part of the result, which no kernel stores.
  for (Value result : fusion.getYield().getOperands())
    if (auto quantize = result.getDefiningOp<QuantizeOp>();
        quantize && quantize.getScale() && !program.getStorage(result).packed) {
      StoragePart part = quantize.getType().getStorageParts().back();
      copyBuffer(program, quantize.getLoc(),
                 program.getStorage(quantize.getScale()).data,
                 program.getStorage(result)[part],
                 program.getBytes(result, part));
    }
  for (ScatterOp scatter : fusion.getOps<ScatterOp>())
    program.createFlag(scatter,
                       "an index or a slot lies outside the destination");
  for (SortByExpertOp sort : fusion.getOps<SortByExpertOp>())
    program.createFlag(sort, "an expert's number is neither -1 nor in range");
  for (GatherRowsOp gather : fusion.getOps<GatherRowsOp>())
    if (mayFail(program.getShapes(), gather))
      program.createFlag(gather,
                         "an index is neither -1 nor a row of the table");
  return success();
}

static SortByExpertOp getSort(FusedOp fusion) {
  return fusion ? dyn_cast<SortByExpertOp>(fusion.getBody()->front()) : nullptr;
}

/// Whether a fusion can wait for the next, to be lowered together with it.
bool FunctionLowering::sharesLaunches(FusedOp first, FusedOp second) {
  auto usesFirst = [&](Operation &op) {
    return llvm::any_of(getInputs(&op), [&](Value input) {
      return input.getDefiningOp() == first;
    });
  };
  if (std::any_of(++first->getIterator(), second->getIterator(), usesFirst))
    return false;
  if (usesFirst(*second))
    return Combine::follows(program.getShapes(), second, first);
  auto takesSort = [&](FusedOp fusion) {
    return !llvm::all_of(
               getInputs(fusion),
               [&](Value input) { return program.isPrepared(input); }) &&
           llvm::none_of(
               *fusion.getBody(),
               llvm::IsaPred<MatmulOpInterface, CollectiveOpInterface,
                             AttentionOpInterface, ScatterOp, SortByExpertOp>);
  };
  return (getSort(first) && takesSort(second)) ||
         (getSort(second) && takesSort(first));
}

/// `partner` is null, or the later fusion that shares its launches.
LogicalResult FunctionLowering::lowerFusion(FusedOp fusion, FusedOp partner) {
  if (failed(provideFor(fusion)) || (partner && failed(provideFor(partner))))
    return failure();
  if (!fusion.getOps<MatmulOpInterface>().empty())
    return lowerMatmuls(program, fusion, partner);
  if (!fusion.getOps<CollectiveOpInterface>().empty())
    return lowerCollective(program, fusion);
  if (!fusion.getOps<AttentionOpInterface>().empty())
    return lowerAttention(program, fusion);
  SortByExpertOp sort = getSort(fusion);
  if (!sort)
    lowerRows(program, fusion, getSort(partner));
  else if (partner)
    lowerRows(program, partner, sort);
  else
    launchSort(program, sort);
  return success();
}

/// A tied argument is written last, as other results may be copies of it.
LogicalResult FunctionLowering::copyResults() {
  SmallVector<std::tuple<Value, Value, AffineExpr>> toArguments;
  for (auto [source, to] : copies) {
    auto [tensor, part] = source;
    Storage storage = program.getStorage(tensor);
    Value from = storage[part];
    AffineExpr bytes = program.getBytes(tensor, part);
    if (from == to)
      continue;
    if (storage.stride != 0 || tiedBuffers.lookup(to) != 0)
      return function.emitOpError(
          "can return a tensor with a 'rocq.stride' only as "
          "the result that it is tied to");
    if (!tiedBuffers.contains(to)) {
      copyBuffer(program, to.getLoc(), from, to, bytes);
      continue;
    }
    if (tiedBuffers.contains(from)) {
      Value spare = program.createWorkspace(bytes);
      copyBuffer(program, to.getLoc(), std::exchange(from, spare), spare,
                 bytes);
    }
    toArguments.emplace_back(from, to, bytes);
  }
  for (auto [from, to, bytes] : toArguments)
    copyBuffer(program, to.getLoc(), from, to, bytes);
  return success();
}

LogicalResult FunctionLowering::run() {
  if (failed(bindSignature()))
    return failure();
  FusedOp waiting;
  for (Operation &op : function.front()) {
    if (isInterrupted(op.getContext()))
      return failure();
    markIfPrepared(&op);
    if (isView(&op))
      bindView(&op);
    if (isa<RequireOp>(op))
      plan::RequireOp::create(program.getBuilder(), op.getLoc(), TypeRange(),
                              ValueRange(), op.getAttrDictionary().getValue());
    if (auto check = dyn_cast<CheckOp>(op); check && failed(lowerCheck(check)))
      return failure();
    auto fusion = dyn_cast<FusedOp>(op);
    if (!fusion)
      continue;
    Operation *next = op.getNextNode();
    while (next && !isa<FusedOp>(next))
      next = next->getNextNode();
    if (!waiting && next && sharesLaunches(fusion, cast<FusedOp>(next)))
      waiting = fusion;
    else if (failed(waiting
                        ? lowerFusion(std::exchange(waiting, nullptr), fusion)
                        : lowerFusion(fusion, nullptr)))
      return failure();
  }
  return copyResults();
}

static LogicalResult convert(func::FuncOp function, const Target &target) {
  FailureOr<Shapes> shapes = verifyCompilable(function);
  if (failed(shapes))
    return failure();

  SmallVector<plan::TensorAttr> inputs, outputs;
  MLIRContext *context = function.getContext();
  auto getSizes = [&](Value tensor) {
    return plan::SizesAttr::get(context, shapes->getShape(tensor));
  };
  for (BlockArgument argument : function.getArguments()) {
    unsigned number = argument.getArgNumber();
    auto scalar = function.getArgAttrOfType<TypeAttr>(
        number, RocqDialect::scalarAttrName);
    inputs.push_back(plan::TensorAttr::get(
        context, argument.getType(), getSizes(argument),
        bool(function.getArgAttr(number, RocqDialect::weightAttrName)),
        getTiedResult(argument), getStride(function, argument),
        scalar ? scalar.getValue() : Type()));
  }
  for (Value result : function.front().getTerminator()->getOperands())
    outputs.push_back(
        plan::TensorAttr::get(context, result.getType(), getSizes(result),
                              /*weight=*/false, /*tied=*/std::nullopt,
                              /*stride=*/0, /*scalar=*/Type()));

  ImplicitLocOpBuilder builder(function.getLoc(), function);
  auto kernels = gpu::GPUModuleOp::create(
      builder, function.getName() == "kernels" ? "gpu_kernels" : "kernels");
  auto plan = plan::ProgramOp::create(builder, function.getName(),
                                      target.device.name, inputs, outputs);
  ProgramBuilder program(target, *shapes, plan, kernels);
  if (failed(FunctionLowering(function, program).run()))
    return failure();
  function.erase();
  return success();
}

namespace {

struct ConvertRocqToBlockPass
    : rocq::impl::ConvertRocqToBlockPassBase<ConvertRocqToBlockPass> {
  void runOnOperation() override {
    auto functions = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    if (functions.size() != 1) {
      getOperation().emitError("expected one function, but found ")
          << functions.size() << "; --rocq-select-entry picks one";
      return signalPassFailure();
    }
    const Target *target = getTarget(functions.front());
    if (!target || failed(convert(functions.front(), *target)))
      signalPassFailure();
  }
};

} // namespace
