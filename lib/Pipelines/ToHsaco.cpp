//===- ToHsaco.cpp - The whole compile as one pass ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Report.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h"
#include "rocq/Pipelines/Pipelines.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

static constexpr int mostTrials = 6;

static bool hasKernels(ModuleOp module) {
  return !module.getOps<gpu::GPUModuleOp>().empty();
}

static bool hasOpenTilings(ModuleOp module) {
  return !hasKernels(module) && module
                                    .walk([](rocq::MatmulOpInterface product) {
                                      return product.getTilingAttr()
                                                 ? WalkResult::advance()
                                                 : WalkResult::interrupt();
                                    })
                                    .wasInterrupted();
}

/// Returns whether the compiled module has any that are new.
static bool addSpilledTilings(ModuleOp module, SetVector<Attribute> &tilings) {
  size_t known = tilings.size();
  gpu::BinaryOp binary = rocq::getEmittedBinary(module);
  auto report =
      binary->getAttrOfType<DictionaryAttr>(rocq::RocqDialect::reportAttrName);
  for (auto kernel :
       report.getAs<ArrayAttr>("kernels").getAsRange<DictionaryAttr>())
    if (auto tiling = kernel.getAs<StringAttr>("tiling");
        tiling && (kernel.getAs<IntegerAttr>("vgpr_spills").getInt() ||
                   kernel.getAs<IntegerAttr>("sgpr_spills").getInt()))
      tilings.insert(parseAttribute(tiling, module.getContext()));
  return tilings.size() > known;
}

namespace rocq {
#define GEN_PASS_DEF_TOHSACOPASS
#include "rocq/Pipelines/Passes.h.inc"

namespace {
struct ToHsaco : impl::ToHsacoPassBase<ToHsaco> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pm(ModuleOp::getOperationName());
    buildSourceToRocq(pm, {});
    buildRocqToTile(pm, {});
    buildTileToGpu(pm);
    buildGpuToHsaco(pm, {});
    pm.getDependentDialects(registry);
  }

  void runOnOperation() override {
    CompileOptions options{target,           entry,      deviceLibs,
                           allowPruning,     maxStreams, maxWavefronts,
                           occupancyCeiling, stagger};
    if (llvm::Error error = parseStage(emit).moveInto(options.emit)) {
      emitError(getOperation().getLoc(), llvm::toString(std::move(error)));
      return signalPassFailure();
    }
    if (failed(compileWithoutSpills(options)))
      signalPassFailure();
  }

  /// Only machine code shows whether a tiling fits its registers. So even an
  /// earlier stage is printed only after its tilings have been tried.
  LogicalResult compileWithoutSpills(const CompileOptions &options) {
    ModuleOp module = getOperation();
    if (!hasOpenTilings(module))
      return compile(options);
    OwningOpRef<ModuleOp> source = module.clone();
    SetVector<Attribute> spilled;
    auto startOver = [&] {
      OwningOpRef<ModuleOp> copy = source->clone();
      module.getBodyRegion().takeBody(copy->getBodyRegion());
      module->setAttrs(source.get()->getAttrDictionary());
      if (!spilled.empty())
        module->setAttr(spilledTilingsAttrName,
                        ArrayAttr::get(&getContext(), spilled.getArrayRef()));
    };

    CompileOptions trial = options;
    trial.emit = Stage::Hsaco;
    for (int attempt = 0; attempt < mostTrials; ++attempt) {
      std::vector<Diagnostic> held;
      auto holder = std::make_optional<ScopedDiagnosticHandler>(
          &getContext(), [&](Diagnostic &diagnostic) {
            held.push_back(std::move(diagnostic));
          });
      bool isCompiled = succeeded(compile(trial));
      holder.reset();
      bool isFinal = !isCompiled || !addSpilledTilings(module, spilled);
      if (isFinal && options.emit == Stage::Hsaco) {
        for (Diagnostic &diagnostic : held)
          getContext().getDiagEngine().emit(std::move(diagnostic));
        return success(isCompiled);
      }
      startOver();
      if (isFinal)
        break;
    }
    return compile(options);
  }

  LogicalResult compile(const CompileOptions &options) {
    auto resume = [](OpPassManager &pm, const CompileOptions &options) {
      pm.addPass(createCheckAttributesPass());
      pm.addPass(createSetTargetPass({options.target}));
    };
    bool resumes = hasKernels(getOperation());
    if (failed(resumes ? runStage(resume, options)
                       : runStage(buildSourceToRocq, options)))
      return failure();
    if (options.emit > Stage::Rocq && !resumes &&
        failed(runStage(buildRocqToTile, options)))
      return failure();
    if (options.emit > Stage::Tile && failed(runStage(buildTileToGpu)))
      return failure();
    return options.emit > Stage::Gpu ? runStage(buildGpuToHsaco, options)
                                     : success();
  }

  /// Verifies after each stage, even where the caller skips that for passes.
  LogicalResult runStage(auto build, const auto &...arguments) {
    OpPassManager pm(ModuleOp::getOperationName(),
                     OpPassManager::Nesting::Implicit);
    build(pm, arguments...);
    if (failed(runPipeline(pm, getOperation())))
      return failure();
    return verify(getOperation());
  }
};
} // namespace
} // namespace rocq

static constexpr StringLiteral stageNames[] = {"rocq", "tile", "gpu",
                                               "llvm", "asm",  "hsaco"};

llvm::Expected<rocq::Stage> rocq::parseStage(StringRef name) {
  const StringLiteral *found = llvm::find(stageNames, name);
  if (found != std::end(stageNames))
    return Stage(found - stageNames);
  return llvm::createStringError("unknown stage '" + name +
                                 "'; expected one of " +
                                 llvm::join(ArrayRef(stageNames), ", "));
}

std::unique_ptr<Pass> rocq::createToHsacoPass(const CompileOptions &options) {
  return createToHsacoPass(ToHsacoPassOptions{
      options.target, options.entry,
      stageNames[llvm::to_underlying(options.emit)].str(), options.deviceLibs,
      options.allowPruning, options.maxStreams, options.maxWavefronts,
      options.occupancyCeiling, options.stagger});
}
