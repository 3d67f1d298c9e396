//===- PriceLaunches.cpp - The modelled time of each launch ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/IR/Sizes.h"
#include "Dialect/Tile/Analysis/Work.h"
#include "rocq/Dialect/Plan/IR/PlanOps.h"
#include "rocq/Dialect/Plan/Transforms/Passes.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace rocq;

/// What a dynamic dimension is taken to be.
constexpr int64_t usualSize = 512;
constexpr double unknownBytes = std::numeric_limits<double>::infinity();

/// `size`, where every symbol is `symbol`. It saturates.
static int64_t evaluate(AffineExpr size, int64_t symbol) {
  AffineExpr known = size;
  size.walk([&](AffineExpr part) {
    if (isa<AffineSymbolExpr>(part))
      known =
          known.replace(part, getAffineConstantExpr(symbol, size.getContext()));
  });
  return getConstant(known).value_or(INT64_MAX);
}

/// A variant for few rows is priced at the most that it takes.
static int64_t chooseSymbol(plan::LaunchOp launch) {
  plan::RangeAttr when = launch.getWhenAttr();
  if (!when)
    return usualSize;
  constexpr int64_t mostSymbol = 1 << 30;
  AffineExpr size = when.getSize().getValue();
  auto findFirst = [&](int64_t least, auto isPast) {
    return *llvm::partition_point(llvm::seq(least, mostSymbol), [&](int64_t s) {
      return !isPast(evaluate(size, s));
    });
  };
  if (when.getMax() == INT64_MAX)
    return findFirst(usualSize, [&](int64_t n) { return n >= when.getMin(); });
  return findFirst(2, [&](int64_t n) { return n > when.getMax(); }) - 1;
}

static double getPartBytes(Attribute attribute, unsigned part, int64_t symbol) {
  auto tensor = cast<plan::TensorAttr>(attribute);
  Type type = tensor.getTensorType();
  Shape shape(tensor.getShape().getValues());
  if (auto quantized = dyn_cast<QuantizedType>(type)) {
    SmallVector<StoragePart> parts = quantized.getStorageParts();
    if (part >= parts.size() || shape.size() != quantized.getShape().size())
      return unknownBytes;
    shape = getPartShape(quantized, shape, parts[part]);
    type = quantized.getStorageType(parts[part]);
  }
  Type element = getElementTypeOrSelf(type);
  if (!element.isIntOrFloat())
    return unknownBytes;
  double bytes = llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
  for (AffineExpr size : shape)
    bytes *= evaluate(size, symbol);
  return bytes;
}

static double getBytes(Value buffer, int64_t symbol) {
  Operation *source = buffer.getDefiningOp();
  auto program = source->getParentOfType<plan::ProgramOp>();
  return TypeSwitch<Operation *, double>(source)
      .Case([&](plan::ArgumentOp op) {
        return getPartBytes(program.getInputs()[op.getIndex()], op.getPart(),
                            symbol);
      })
      .Case([&](plan::ResultOp op) {
        return getPartBytes(program.getOutputs()[op.getIndex()], op.getPart(),
                            symbol);
      })
      .Case<plan::WorkspaceOp, plan::PreparedOp>(
          [&](auto op) { return evaluate(op.getBytes().getValue(), symbol); })
      .Case([](plan::ConstantOp op) {
        ShapedType type = op.getValue().getShapedType();
        return type.getNumElements() * (type.getElementTypeBitWidth() / 8.0);
      })
      .Default(unknownBytes);
}

static void price(plan::LaunchOp launch, gpu::GPUFuncOp kernel,
                  const Target &target) {
  int64_t symbol = chooseSymbol(launch);
  SmallVector<int64_t> scalars;
  if (plan::SizesAttr sizes = launch.getScalarsAttr())
    for (AffineExpr size : sizes.getValues())
      scalars.push_back(evaluate(size, symbol));
  if (kernel.getNumArguments() != launch.getBuffers().size() + scalars.size())
    return;

  // The first workgroup often has duties of its own. An odd one at an
  // irrational share of the grid is at the start of no row.
  std::array<int64_t, 3> typical = {};
  double workgroups = 1, threads = 1;
  for (auto [id, size, extent] :
       llvm::zip(typical, launch.getGrid().getValues(), launch.getBlock())) {
    int64_t count = std::clamp<int64_t>(evaluate(size, symbol), 1, UINT32_MAX);
    id = std::min(int64_t(count / std::numbers::phi) | 1, count - 1);
    workgroups *= count;
    threads *= extent;
  }
  const Chip &chip = target.chip;
  tile::CountedWave wave = tile::countWork(kernel, chip, scalars, typical);
  LaunchWork work{.workgroups =
                      int64_t(std::min<double>(workgroups, UINT32_MAX)),
                  .waves = int(std::ceil(threads / chip.waveSize)),
                  .typical = wave.work,
                  .first = tile::countWork(kernel, chip, scalars, {}).work};
  int64_t waves = work.workgroups * work.waves;
  for (auto [buffer, lines] : llvm::zip(launch.getBuffers(), wave.movedLines))
    work.buffers.push_back(
        {getBytes(buffer, symbol), lines * Chip::cacheLineBytes * waves});
  double simds = target.device.computeUnits * Chip::simdsPerUnit;
  launch.setCost(estimateLaunch(target, work), waves, waves / simds);
}

namespace rocq::plan {
#define GEN_PASS_DEF_PRICELAUNCHESPASS
#include "rocq/Dialect/Plan/Transforms/Passes.h.inc"

namespace {
struct PriceLaunches : impl::PriceLaunchesPassBase<PriceLaunches> {
  void runOnOperation() override {
    llvm::StringMap<gpu::GPUFuncOp> kernels;
    for (auto library : getOperation().getOps<gpu::GPUModuleOp>())
      for (auto kernel : library.getOps<gpu::GPUFuncOp>())
        kernels[kernel.getName()] = kernel;

    for (auto program : getOperation().getOps<ProgramOp>()) {
      const Target *target = nullptr;
      if (llvm::Error error =
              findTarget(program.getTarget()).moveInto(target)) {
        program.emitError(llvm::toString(std::move(error)));
        return signalPassFailure();
      }
      for (auto launch : program.getOps<LaunchOp>())
        if (gpu::GPUFuncOp kernel = kernels.lookup(launch.getKernel());
            kernel && launch.getMicroseconds().isZero())
          price(launch, kernel, *target);
    }
  }
};
} // namespace
} // namespace rocq::plan
