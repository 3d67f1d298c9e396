//===- KernelBuilder.cpp - Builds the ops of one lane ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Utils/KernelBuilder.h"

#include "Dialect/Rocq/IR/Sizes.h"
#include "rocq/Dialect/Plan/IR/PlanOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rocq;

KernelBuilder::KernelBuilder(gpu::GPUFuncOp kernel, const Target &target)
    : ImplicitLocOpBuilder(kernel.getLoc(), kernel.getContext()),
      function(kernel), target(target),
      threads(kernel.getKnownBlockSize()->front()) {
  setInsertionPointToStart(&function.front());
}

int KernelBuilder::getWaveSize() const { return target.chip.waveSize; }

Int KernelBuilder::scalar(AffineExpr size) {
  if (std::optional<int64_t> constant = getConstant(size))
    return *constant;
  for (unsigned index : llvm::seq(function.getNumArguments()))
    if (function.getArgAttr(index, plan::sizeAttrName) ==
        plan::SizeAttr::get(size))
      return wrap(function.getArgument(index));
  if (!isa<AffineBinaryOpExpr>(size))
    llvm::reportFatalInternalError("a kernel lacks the argument for a symbol");
  return narrow(this->size(size));
}

Int KernelBuilder::evaluate(AffineExpr expression, ArrayRef<Int> dimensions,
                            unsigned width) {
  if (auto dimension = dyn_cast<AffineDimExpr>(expression))
    return resize(dimensions[dimension.getPosition()], width);
  auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
  if (!binary)
    return resize(scalar(expression), width);
  Int a = evaluate(binary.getLHS(), dimensions, width);
  Int b = evaluate(binary.getRHS(), dimensions, width);
  bool isSigned = hasNegativeConstant(expression);
  auto emit = [&]<typename Op>(Int lhs) {
    return wrap(Op::create(*this, resize(lhs, width).get(*this),
                           resize(b, width).get(*this)));
  };
  auto floorDiv = [&] {
    return isSigned ? emit.operator()<arith::FloorDivSIOp>(a) : a / b;
  };
  auto multiply = [&](Int lhs) {
    return isSigned ? emit.operator()<arith::MulIOp>(lhs) : lhs * b;
  };
  switch (expression.getKind()) {
  case AffineExprKind::Add:
    return isSigned ? emit.operator()<arith::AddIOp>(a) : a + b;
  case AffineExprKind::Mul:
    return multiply(a);
  case AffineExprKind::FloorDiv:
    return floorDiv();
  case AffineExprKind::CeilDiv:
    return isSigned ? emit.operator()<arith::CeilDivSIOp>(a) : ceilDiv(a, b);
  default:
    return isSigned ? a - multiply(floorDiv()) : a % b;
  }
}

Int KernelBuilder::getAtEntry(Value &cache, function_ref<Int()> build) {
  if (!cache) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(&function.front());
    cache = build().get(*this);
  }
  return wrap(cache);
}

static Int buildThreadId(KernelBuilder &k) {
  Value id = gpu::ThreadIdOp::create(k, gpu::Dimension::x,
                                     k.getIndexAttr(k.getThreads()));
  return k.wrap(arith::IndexCastUIOp::create(k, k.getI32Type(), id));
}

Int KernelBuilder::thread() {
  return getAtEntry(threadId, [&] { return buildThreadId(*this); });
}

Int KernelBuilder::lane() {
  return getAtEntry(laneId,
                    [&] { return buildThreadId(*this) % getWaveSize(); });
}

Int KernelBuilder::wave() {
  if (threads <= getWaveSize())
    return 0;
  // The division comes last, so that the compiler knows the range.
  return getAtEntry(waveId, [&] {
    return uniform(buildThreadId(*this)) % llvm::PowerOf2Ceil(threads) /
           getWaveSize();
  });
}

Int KernelBuilder::workgroup(int axis) {
  return getAtEntry(workgroupIds[axis], [&] {
    Value id = gpu::BlockIdOp::create(*this, gpu::Dimension(axis));
    return wrap(arith::IndexCastUIOp::create(*this, getI32Type(), id));
  });
}

Int KernelBuilder::uniform(Int value) {
  if (value.getConstant())
    return value;
  Value bits = value.get(*this);
  return wrap(ROCDL::ReadfirstlaneOp::create(*this, bits.getType(), bits));
}

Value KernelBuilder::descriptor(Value pointer, Int offset, Int size) {
  Value start = i64(offset);
  return tile::DescriptorOp::create(*this, pointer, start, i64(size));
}

Value KernelBuilder::load(Type type, Value descriptor, Int offset,
                          Int uniformOffset, CachePolicy policy) {
  Value shared = uniformOffset.is(0) ? Value() : i32(uniformOffset);
  return tile::LoadOp::create(*this, type, descriptor, i32(offset), shared,
                              policy.nontemporal, policy.coherent);
}

void KernelBuilder::store(Value value, Value descriptor, Int offset,
                          Int uniformOffset, CachePolicy policy) {
  Value shared = uniformOffset.is(0) ? Value() : i32(uniformOffset);
  tile::StoreOp::create(*this, value, descriptor, i32(offset), shared,
                        policy.nontemporal, policy.coherent);
}

int64_t KernelBuilder::allocateLds(int64_t bytes, int64_t alignment) {
  auto used = function->getAttrOfType<IntegerAttr>(tile::ldsBytesAttrName);
  int64_t offset = llvm::alignTo(used ? used.getInt() : 0, alignment);
  if (bytes)
    function->setAttr(tile::ldsBytesAttrName,
                      getI64IntegerAttr(offset + bytes));
  return offset;
}

Value KernelBuilder::ldsRead(Type type, Int offset) {
  return tile::LdsReadOp::create(*this, type, i32(offset));
}

void KernelBuilder::ldsWrite(Value value, Int offset) {
  tile::LdsWriteOp::create(*this, value, i32(offset));
}

void KernelBuilder::barrier() { tile::BarrierOp::create(*this); }

KernelBuilder::Values
KernelBuilder::loop(Int begin, Int end, Int step, ValueRange initial,
                    function_ref<Values(Int, ValueRange)> body) {
  unsigned width = std::max(begin.getWidth(), end.getWidth());
  auto bounds = llvm::map_to_vector(ArrayRef{begin, end, step}, [&](Int bound) {
    return resize(bound, width).get(*this);
  });
  auto loop = scf::ForOp::create(
      *this, bounds[0], bounds[1], bounds[2], initial,
      [](OpBuilder &, Location, Value, ValueRange) {}, /*unsignedCmp=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(
      *this, body(wrap(loop.getInductionVar()), loop.getRegionIterArgs()));
  return loop.getResults();
}

void KernelBuilder::loop(Int begin, Int end, Int step,
                         function_ref<void(Int)> body) {
  loop(begin, end, step, {}, [&](Int index, ValueRange) {
    body(index);
    return Values();
  });
}

void KernelBuilder::when(Int condition, function_ref<void()> body) {
  when(condition,
       [&] {
         body();
         return Values();
       },
       {});
}

KernelBuilder::Values KernelBuilder::when(Int condition,
                                          function_ref<Values()> body,
                                          ValueRange otherwise) {
  if (condition.getConstant())
    return condition.is(0) ? Values(otherwise) : body();
  auto branch = scf::IfOp::create(*this, otherwise.getTypes(), i1(condition),
                                  /*addThenBlock=*/true,
                                  /*addElseBlock=*/!otherwise.empty());
  InsertionGuard guard(*this);
  setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(*this, body());
  if (!otherwise.empty()) {
    setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(*this, otherwise);
  }
  return branch.getResults();
}

KernelBuilder::Values KernelBuilder::choose(Int condition,
                                            function_ref<Values()> body,
                                            function_ref<Values()> other) {
  if (condition.getConstant())
    return condition.is(0) ? other() : body();
  auto yield = [this](function_ref<Values()> build) {
    return [this, build](OpBuilder &, Location) {
      scf::YieldOp::create(*this, build());
    };
  };
  return scf::IfOp::create(*this, i1(condition), yield(body), yield(other))
      .getResults();
}
