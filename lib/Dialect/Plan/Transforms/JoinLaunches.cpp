//===- JoinLaunches.cpp - Make short independent launches one -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Plan/Transforms/Schedule.h"
#include "Dialect/Rocq/IR/Sizes.h"
#include "rocq/Dialect/Plan/Transforms/Passes.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

#include <map>

namespace rocq::plan {
#define GEN_PASS_DEF_JOINLAUNCHESPASS
#include "rocq/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace rocq::plan

using namespace mlir;
using namespace rocq;
using namespace rocq::plan;

namespace {
struct Part {
  LaunchOp launch;
  gpu::GPUFuncOp kernel;
  SmallVector<int64_t, 3> grid;

  int64_t countWorkgroups() const { return llvm::product_of(grid); }
};
} // namespace

static std::optional<Part> findPart(LaunchOp launch, SymbolTable &kernels) {
  // Beside a longer kernel, the cost of a launch is small.
  constexpr double mostMicroseconds = 50;
  Part part{launch, kernels.lookup<gpu::GPUFuncOp>(launch.getKernel()), {}};
  for (AffineExpr size : launch.getGrid().getValues())
    part.grid.push_back(getConstant(size).value_or(0));
  if (!part.kernel || part.countWorkgroups() == 0 || launch.getWhen() ||
      !part.kernel.getBody().hasOneBlock() ||
      launch.getMicroseconds().convertToDouble() > mostMicroseconds)
    return std::nullopt;
  return part;
}

static bool multiplies(gpu::GPUFuncOp kernel) {
  return kernel.walk([](tile::MmaOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

/// Runs the part's kernel in the workgroups from `first` on.
static void inlinePart(ImplicitLocOpBuilder &b, Part &part, IRMapping &mapping,
                       int64_t first) {
  auto constant = [&](int64_t number) -> Value {
    return arith::ConstantIntOp::create(b, number, 32);
  };
  Value id = arith::IndexCastUIOp::create(
      b, b.getI32Type(), gpu::BlockIdOp::create(b, gpu::Dimension::x));
  Value rest = arith::SubIOp::create(b, id, constant(first));
  auto branch = scf::IfOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, rest,
                               constant(part.countWorkgroups())));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  SmallVector<Value> ids;
  for (int64_t size : part.grid) {
    ids.push_back(arith::IndexCastUIOp::create(
        b, b.getIndexType(), arith::RemUIOp::create(b, rest, constant(size))));
    rest = arith::DivUIOp::create(b, rest, constant(size));
  }
  for (Operation &op : part.kernel.front().without_terminator())
    b.clone(op, mapping);
  branch.walk([&](gpu::BlockIdOp own) {
    own.replaceAllUsesWith(ids[llvm::to_underlying(own.getDimension())]);
    own.erase();
  });
}

static int64_t getLdsBytes(gpu::GPUFuncOp kernel) {
  auto bytes = kernel->getAttrOfType<IntegerAttr>(tile::ldsBytesAttrName);
  return bytes ? bytes.getInt() : 0;
}

/// Each part keeps its own arguments. The first lends its report.
static void join(MutableArrayRef<Part> parts, SymbolTable &kernels) {
  Part &leader = parts.front();
  ImplicitLocOpBuilder b(leader.launch.getLoc(), leader.launch.getContext());
  gpu::GPUFuncOp kernel = leader.kernel.cloneWithoutRegions();
  kernel.removeArgAttrsAttr();
  kernel.setType(b.getFunctionType({}, {}));
  kernel.setName((leader.kernel.getName() + "_joined").str());
  kernels.insert(kernel);
  b.setInsertionPointToStart(&kernel.getBody().emplaceBlock());

  SmallVector<Value> buffers;
  SmallVector<bool> written;
  SmallVector<AffineExpr> scalars;
  int64_t workgroups = 0, wavefronts = 0, ldsBytes = 0;
  double microseconds = 0, busy = 0;
  for (Part &part : parts) {
    LaunchOp launch = part.launch;
    IRMapping mapping;
    for (auto [index, argument] : llvm::enumerate(part.kernel.getArguments())) {
      unsigned place = index < launch.getBuffers().size()
                           ? buffers.size() + index
                           : kernel.getNumArguments();
      (void)kernel.insertArgument(place, argument.getType(),
                                  part.kernel.getArgAttrDict(index),
                                  argument.getLoc());
      mapping.map(argument, kernel.getArgument(place));
    }
    inlinePart(b, part, mapping, workgroups);
    llvm::append_range(buffers, launch.getBuffers());
    llvm::append_range(written, launch.getWritten());
    if (launch.getScalars())
      llvm::append_range(scalars, launch.getScalars()->getValues());
    workgroups += part.countWorkgroups();
    wavefronts += int64_t(launch.getWavefronts());
    ldsBytes = std::max(ldsBytes, getLdsBytes(part.kernel));
    double own = launch.getMicroseconds().convertToDouble();
    busy += own * launch.getFill().convertToDouble();
    microseconds = std::max({microseconds, own, busy});
  }
  gpu::ReturnOp::create(b);
  if (ldsBytes != 0)
    kernel->setAttr(tile::ldsBytesAttrName, b.getI64IntegerAttr(ldsBytes));

  b.setInsertionPoint(leader.launch);
  auto launch = LaunchOp::create(b, kernel.getName(), buffers, written, scalars,
                                 b.getAffineConstantExpr(workgroups),
                                 leader.launch.getBlock());
  launch.setCost(microseconds, wavefronts,
                 microseconds > 0 ? busy / microseconds : 1);
  launch.setReportAttr(leader.launch.getReportAttr());
  for (Part &part : parts)
    part.launch.erase();
}

/// Launches that have equally long chains before them need nothing of each
/// other. This puts them in the order of those lengths.
static SmallVector<SmallVector<LaunchOp>> sortIntoLevels(ProgramOp program) {
  SmallVector<LaunchOp> launches = getLaunches(program);
  SmallVector<SmallVector<LaunchOp>> levels;
  SmallVector<size_t> levelOf;
  for (auto [launch, dependences] :
       llvm::zip(launches, findDependences(launches))) {
    size_t level = 0;
    for (const Dependence &each : dependences)
      level = std::max(level, levelOf[each.launch] + 1);
    levelOf.push_back(level);
    levels.resize(std::max(levels.size(), level + 1));
    levels[level].push_back(launch);
  }
  for (ArrayRef<LaunchOp> level : levels)
    for (LaunchOp launch : level)
      launch->moveBefore(launch->getBlock(), launch->getBlock()->end());
  return levels;
}

static void joinLaunches(ProgramOp program, SymbolTable &kernels) {
  // More would make long kernels with many arguments.
  constexpr size_t mostParts = 4;
  for (ArrayRef<LaunchOp> level : sortIntoLevels(program)) {
    // A joined kernel has the registers of its largest part.
    std::map<std::pair<std::vector<int32_t>, bool>, SmallVector<Part>> kinds;
    for (LaunchOp launch : level)
      if (std::optional<Part> part = findPart(launch, kernels))
        kinds[{launch.getBlock(), multiplies(part->kernel)}].push_back(*part);
    for (MutableArrayRef<Part> parts : llvm::make_second_range(kinds))
      for (; parts.size() > 1;
           parts = parts.drop_front(std::min(mostParts, parts.size())))
        join(parts.take_front(mostParts), kernels);
  }
}

namespace {
struct JoinLaunches : plan::impl::JoinLaunchesPassBase<JoinLaunches> {
  void runOnOperation() override {
    auto programs = getOperation().getOps<ProgramOp>();
    auto libraries = getOperation().getOps<gpu::GPUModuleOp>();
    if (!llvm::hasSingleElement(programs) || !llvm::hasSingleElement(libraries))
      return;
    ProgramOp program = *programs.begin();
    if (llvm::any_of(getLaunches(program), [](LaunchOp launch) {
          return launch.getStream() != 0 || !launch.getAfter().empty();
        })) {
      program.emitError("launches are joined before they are scheduled");
      return signalPassFailure();
    }
    gpu::GPUModuleOp library = *libraries.begin();
    SymbolTable kernels(library);
    joinLaunches(program, kernels);

    llvm::DenseSet<StringRef> launched;
    for (auto launch : program.getOps<LaunchOp>())
      launched.insert(launch.getKernel());
    for (auto kernel :
         llvm::make_early_inc_range(library.getOps<gpu::GPUFuncOp>()))
      if (kernel.isKernel() && !launched.contains(kernel.getName()))
        kernels.erase(kernel);
  }
};
} // namespace
