//===- KernelBuilder.cpp - One kernel and its launch ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToTile/KernelBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rocq;

KernelBuilder::KernelBuilder(ProgramBuilder &program, Location location,
                             const Twine &name, int threads)
    : ImplicitLocOpBuilder(location, program.getContext()), program(program),
      threads(threads) {
  function = gpu::GPUFuncOp::create(*this, name.str(), getFunctionType({}, {}));
  setInsertionPointToStart(&function->front());
}

int KernelBuilder::getWaveSize() const { return getTarget().chip.waveSize; }

Value KernelBuilder::read(Value buffer) {
  size_t index = llvm::find(buffers, buffer) - buffers.begin();
  if (index == buffers.size()) {
    buffers.push_back(buffer);
    written.push_back(false);
    function->front().insertArgument(
        index, LLVM::LLVMPointerType::get(getContext(), 1), getLoc());
  }
  return function->front().getArgument(index);
}

Value KernelBuilder::write(Value buffer) {
  auto pointer = cast<BlockArgument>(read(buffer));
  written[pointer.getArgNumber()] = true;
  return pointer;
}

Int KernelBuilder::scalar(AffineExpr size) {
  if (std::optional<int64_t> constant = getConstant(size))
    return *constant;
  size_t index = llvm::find(scalars, size) - scalars.begin();
  if (index == scalars.size()) {
    scalars.push_back(size);
    function->front().addArgument(getI32Type(), getLoc());
  }
  return wrap(function->front().getArgument(buffers.size() + index));
}

static bool hasNegativeTerm(AffineExpr expression) {
  return expression
      .walk([](AffineExpr part) {
        return getConstant(part).value_or(0) < 0 ? WalkResult::interrupt()
                                                 : WalkResult::advance();
      })
      .wasInterrupted();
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
  bool isSigned = hasNegativeTerm(expression);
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
    setInsertionPointToStart(&function->front());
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

Value KernelBuilder::window(Value pointer, Int offset, Int size) {
  Value start = i64(offset);
  return tile::WindowOp::create(*this, pointer, start, i64(size));
}

Value KernelBuilder::load(Type type, Value window, Int offset,
                          Int uniformOffset, bool nontemporal) {
  Value shared = uniformOffset.is(0) ? Value() : i32(uniformOffset);
  return tile::LoadOp::create(*this, type, window, i32(offset), shared,
                              nontemporal);
}

void KernelBuilder::store(Value value, Value window, Int offset,
                          Int uniformOffset, bool nontemporal) {
  Value shared = uniformOffset.is(0) ? Value() : i32(uniformOffset);
  tile::StoreOp::create(*this, value, window, i32(offset), shared, nontemporal);
}

int64_t KernelBuilder::allocateLds(int64_t bytes, int64_t alignment) {
  int64_t offset = llvm::alignTo(ldsBytes, alignment);
  ldsBytes = offset + bytes;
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

void KernelBuilder::setLlvmAttribute(StringRef name, const Twine &value) {
  llvmAttributes.set(name, getStringAttr(value));
}

void KernelBuilder::report(StringRef name, Attribute value) {
  reported.set(name, value);
}

plan::LaunchOp KernelBuilder::launch(ArrayRef<AffineExpr> grid) {
  gpu::ReturnOp::create(*this);
  gpu::GPUFuncOp kernel = *function;
  kernel.setType(getFunctionType(kernel.front().getArgumentTypes(), {}));
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  kernel.setKnownBlockSizeAttr(getDenseI32ArrayAttr({threads, 1, 1}));
  // This lets loads move above the kernel's stores.
  for (auto [index, isWritten] : llvm::enumerate(written))
    if (!isWritten)
      kernel.setArgAttr(index, LLVM::LLVMDialect::getNoAliasAttrName(),
                        getUnitAttr());
  if (ldsBytes)
    kernel->setAttr(tile::ldsBytesAttrName, getI64IntegerAttr(ldsBytes));
  if (!llvmAttributes.empty())
    kernel->setAttr(RocqDialect::llvmAttributesAttrName,
                    llvmAttributes.getDictionary(getContext()));
  DictionaryAttr notes =
      reported.empty() ? nullptr : reported.getDictionary(getContext());
  if (notes)
    kernel->setAttr(RocqDialect::reportAttrName, notes);

  StringRef name = program.addKernel(std::move(function));
  auto launch =
      plan::LaunchOp::create(program.getBuilder(), getLoc(), name, buffers,
                             written, scalars, grid, threads);
  launch.setReportAttr(notes);
  for (auto [buffer, isWritten] : llvm::zip(buffers, written))
    if (isWritten && buffer.getDefiningOp<plan::PreparedOp>())
      launch.setPrepare(true);
  return launch;
}
