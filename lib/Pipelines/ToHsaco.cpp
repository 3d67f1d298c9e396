//===- ToHsaco.cpp - The whole compile as one pass ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Stages.h"
#include "rocq/Dialect/Block/IR/Tiles.h"
#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;

static constexpr int mostTrials = 6;

/// Whether any op leaves its tiling to the compiler.
static bool hasOpenTiling(ModuleOp module) {
  auto findOpen = [](auto op) {
    return op.getTilingAttr() ? WalkResult::advance() : WalkResult::interrupt();
  };
  return module.walk([&](rocq::MatmulOpInterface op) { return findOpen(op); })
             .wasInterrupted() ||
         module
             .walk([&](rocq::AttentionOpInterface op) { return findOpen(op); })
             .wasInterrupted();
}

/// Adds the tilings that `op` lists as spilling. Returns whether any is new.
static bool addSpilledTilings(Operation *op, SetVector<Attribute> &tilings) {
  size_t known = tilings.size();
  if (auto listed = op->getAttrOfType<ArrayAttr>(rocq::spilledTilingsAttrName))
    tilings.insert_range(listed);
  return tilings.size() > known;
}

/// Makes `extension` go on with the passes that `text` names.
static llvm::Error append(rocq::Extension &extension, StringRef text) {
  // Implicit nesting would let a pass on kernels run on nothing.
  OpPassManager passes(ModuleOp::getOperationName());
  std::string problem;
  llvm::raw_string_ostream stream(problem);
  if (failed(parsePassPipeline(text, passes, stream)))
    return llvm::createStringError(StringRef(problem).trim());
  extension = [first = extension, text](OpPassManager &pm) {
    rocq::extend(pm, first);
    (void)parsePassPipeline(text, pm);
  };
  return llvm::Error::success();
}

namespace rocq {
#define GEN_PASS_DEF_TOHSACOPASS
#include "rocq/Pipelines/Passes.h.inc"

namespace {
class ToHsaco : public impl::ToHsacoPassBase<ToHsaco> {
public:
  using Base::Base;

  /// Extensions are functions, which a pass's options cannot hold.
  void takeExtensions(const CompileOptions &options) { given = options; }

  void getDependentDialects(DialectRegistry &registry) const override {
    CompileOptions options;
    // A wrong option is reported when the pass runs.
    llvm::consumeError(getOptions().moveInto(options));
    OpPassManager pm = createPassManager();
    buildSourceToRocq(pm, options);
    buildRocqToTile(pm, options);
    buildTileToGpu(pm);
    buildGpuToHsaco(pm, options);
    pm.getDependentDialects(registry);
  }

  void runOnOperation() override {
    CompileOptions options;
    if (llvm::Error error = getOptions().moveInto(options)) {
      emitError(getOperation().getLoc(), llvm::toString(std::move(error)));
      return signalPassFailure();
    }
    bool hasKernels = !getOperation().getOps<gpu::GPUModuleOp>().empty();
    if (failed(hasKernels ? resume(options) : compileWithoutSpills(options)))
      signalPassFailure();
  }

private:
  llvm::Expected<CompileOptions> getOptions() const;
  LogicalResult compileWithoutSpills(const CompileOptions &options);
  LogicalResult compileFused(const CompileOptions &options);
  LogicalResult resume(const CompileOptions &options);
  LogicalResult compileKernels(const CompileOptions &options);

  static OpPassManager createPassManager() {
    return OpPassManager(ModuleOp::getOperationName(),
                         OpPassManager::Nesting::Implicit);
  }

  /// Verifies after each stage, even where the caller skips that for passes.
  LogicalResult runStage(auto build, const auto &...arguments) {
    OpPassManager pm = createPassManager();
    build(pm, arguments...);
    if (pm.empty())
      return success();
    if (failed(runPipeline(pm, getOperation())))
      return failure();
    return verify(getOperation());
  }

  CompileOptions given;
};
} // namespace

llvm::Expected<CompileOptions> ToHsaco::getOptions() const {
  CompileOptions options{.target = target,
                         .entry = entry,
                         .deviceLibs = deviceLibs,
                         .allowPruning = allowPruning,
                         .maxStreams = maxStreams,
                         .maxWavefronts = maxWavefronts,
                         .occupancyCeiling = occupancyCeiling,
                         .stagger = stagger,
                         .joinLaunches = joinLaunches,
                         .roundActivations = roundActivations,
                         .batchInvariant = batchInvariant};
  if (llvm::Error error = parseStage(emit).moveInto(options.emit))
    return error;
  for (auto [extension, text] :
       {std::pair(&CompileOptions::rocqPasses, &rocqPasses),
        std::pair(&CompileOptions::blockPasses, &blockPasses),
        std::pair(&CompileOptions::tilePasses, &tilePasses)}) {
    options.*extension = given.*extension;
    if (llvm::Error error = append(options.*extension, text->getValue()))
      return llvm::createStringError("in " + text->getArgStr() + ": " +
                                     llvm::toString(std::move(error)));
  }
  return options;
}

/// Only machine code shows whether a tiling fits its registers. So even an
/// earlier stage is printed only after its tilings have been tried.
LogicalResult ToHsaco::compileWithoutSpills(const CompileOptions &options) {
  ModuleOp module = getOperation();
  if (failed(runStage(buildSourceToFused, options)))
    return failure();
  if (!hasOpenTiling(module))
    return compileFused(options);

  OwningOpRef<ModuleOp> fused = module.clone();
  SetVector<Attribute> spilled;
  addSpilledTilings(module, spilled);
  auto startOver = [&] {
    OwningOpRef<ModuleOp> copy = fused->clone();
    module.getBodyRegion().takeBody(copy->getBodyRegion());
    module->setAttrs(fused.get()->getAttrDictionary());
    module->setAttr(spilledTilingsAttrName,
                    ArrayAttr::get(&getContext(), spilled.getArrayRef()));
  };

  CompileOptions trial = options;
  trial.emit = Stage::Hsaco;
  for (int attempt = 0; attempt < mostTrials; ++attempt) {
    std::vector<Diagnostic> held;
    auto holder = std::make_optional<ScopedDiagnosticHandler>(
        &getContext(),
        [&](Diagnostic &diagnostic) { held.push_back(std::move(diagnostic)); });
    bool isCompiled = succeeded(compileFused(trial));
    holder.reset();
    bool isFinal =
        !isCompiled || !addSpilledTilings(getEmittedBinary(module), spilled);
    if (isFinal && options.emit == Stage::Hsaco) {
      for (Diagnostic &diagnostic : held)
        getContext().getDiagEngine().emit(std::move(diagnostic));
      return success(isCompiled);
    }
    startOver();
    if (isFinal)
      break;
  }
  return compileFused(options);
}

LogicalResult ToHsaco::compileFused(const CompileOptions &options) {
  if (failed(runStage(
          [](OpPassManager &pm) { pm.addPass(createSelectTilingPass()); })))
    return failure();
  if (options.emit == Stage::Rocq)
    return success();
  if (failed(runStage(buildRocqToBlock)))
    return failure();
  getOperation()->setAttr(RocqDialect::unscheduledAttrName,
                          UnitAttr::get(&getContext()));
  return compileKernels(options);
}

/// For a module whose kernels exist already.
LogicalResult ToHsaco::resume(const CompileOptions &options) {
  auto check = [&](OpPassManager &pm) {
    pm.addPass(createCheckAttributesPass());
    pm.addPass(createSetTargetPass({options.target, options.batchInvariant}));
  };
  if (failed(runStage(check)))
    return failure();
  return options.emit == Stage::Rocq ? success() : compileKernels(options);
}

LogicalResult ToHsaco::compileKernels(const CompileOptions &options) {
  ModuleOp module = getOperation();
  bool isUnscheduled = module->hasAttr(RocqDialect::unscheduledAttrName);
  bool isBlockLevel = isUnscheduled || block::hasBlockOps(module);
  if (isBlockLevel && failed(runStage(extend, options.blockPasses)))
    return failure();
  if (options.emit == Stage::Block)
    return success();
  if ((isBlockLevel && failed(runStage(buildBlockToTile))) ||
      failed(runStage(extend, options.tilePasses)) ||
      (isUnscheduled && failed(runStage(buildSchedule, options))))
    return failure();
  if (options.emit > Stage::Tile && failed(runStage(buildTileToGpu)))
    return failure();
  return options.emit > Stage::Gpu ? runStage(buildGpuToHsaco, options)
                                   : success();
}

} // namespace rocq

static constexpr StringLiteral stageNames[] = {"rocq", "block", "tile", "gpu",
                                               "llvm", "asm",   "hsaco"};

llvm::Expected<rocq::Stage> rocq::parseStage(StringRef name) {
  const StringLiteral *found = llvm::find(stageNames, name);
  if (found != std::end(stageNames))
    return Stage(found - stageNames);
  return llvm::createStringError("unknown stage '" + name +
                                 "'; expected one of " +
                                 llvm::join(ArrayRef(stageNames), ", "));
}

std::unique_ptr<Pass> rocq::createToHsacoPass(const CompileOptions &options) {
  auto pass = std::make_unique<ToHsaco>(ToHsacoPassOptions{
      .target = options.target,
      .entry = options.entry,
      .emit = stageNames[llvm::to_underlying(options.emit)].str(),
      .deviceLibs = options.deviceLibs,
      .allowPruning = options.allowPruning,
      .maxStreams = options.maxStreams,
      .maxWavefronts = options.maxWavefronts,
      .occupancyCeiling = options.occupancyCeiling,
      .stagger = options.stagger,
      .batchInvariant = options.batchInvariant,
      .joinLaunches = options.joinLaunches,
      .roundActivations = options.roundActivations});
  pass->takeExtensions(options);
  return pass;
}
