//===- ExtensionTest.cpp - Someone's own passes in a compile --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Pipelines/Pipelines.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "gtest/gtest.h"

using namespace mlir;

namespace {
using Visitor = std::function<void(ModuleOp)>;

struct Visit : PassWrapper<Visit, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Visit)

  explicit Visit(Visitor visitor) : visitor(std::move(visitor)) {}
  void runOnOperation() override { visitor(getOperation()); }

  Visitor visitor;
};
} // namespace

static rocq::Extension visitWith(const Visitor &visitor) {
  return
      [=](OpPassManager &pm) { pm.addPass(std::make_unique<Visit>(visitor)); };
}

static rocq::CompileResult compile(rocq::CompileOptions options) {
  options.target = "gfx1201";
  return rocq::compile(R"(
    !y = tensor<1024x1024xf32>
    func.func @f(%x: tensor<1024x128xf16>, %w: tensor<128x1024xf16> {rocq.weight}) -> !y {
      %zeros = arith.constant dense<0.0> : !y
      %y = linalg.matmul ins(%x, %w : tensor<1024x128xf16>, tensor<128x1024xf16>)
                         outs(%zeros : !y) -> !y
      return %y : !y
    })",
                       "source", options);
}

TEST(Extension, RunsAtEachLevelInOrder) {
  std::string seen;
  auto note = [&](const char *level) {
    return visitWith([&, level](ModuleOp module) {
      bool hasKernels = !module.getOps<gpu::GPUModuleOp>().empty();
      seen += std::string(level) + (hasKernels ? " kernels, " : " tensors, ");
    });
  };
  EXPECT_TRUE(compile({.rocqPasses = note("rocq"),
                       .blockPasses = note("block"),
                       .tilePasses = note("tile")})
                  .succeeded);
  EXPECT_EQ(seen, "rocq tensors, block kernels, tile kernels, ");
}

TEST(Extension, ASpillThatItCausesGivesWayToAnotherTiling) {
  SetVector<Attribute> tried;
  auto starveTheFirst = [&](ModuleOp module) {
    module.walk([&](gpu::GPUFuncOp kernel) {
      Attribute tiling = kernel->getAttr(rocq::RocqDialect::tilingAttrName);
      if (!tiling || !tried.insert(tiling) || tried.size() > 1)
        return;
      Builder b(kernel);
      kernel->setAttr(rocq::RocqDialect::llvmAttributesAttrName,
                      b.getDictionaryAttr(b.getNamedAttr(
                          "amdgpu-num-vgpr", b.getStringAttr("32"))));
    });
  };
  rocq::CompileResult result =
      compile({.tilePasses = visitWith(starveTheFirst)});
  EXPECT_TRUE(result.succeeded);
  EXPECT_EQ(tried.size(), 2u);
  EXPECT_TRUE(result.diagnostics.empty());
}

TEST(Extension, ItsCrashIsAnError) {
  rocq::CompileResult result =
      compile({.blockPasses = visitWith([](ModuleOp) { std::abort(); })});
  EXPECT_FALSE(result.succeeded);
  ASSERT_EQ(result.diagnostics.size(), 1u);
  EXPECT_TRUE(StringRef(result.diagnostics[0].message).contains("crashed"));
}

TEST(Extension, AnInterruptStopsBeforeTheNextLevel) {
  bool isInterrupted = false, wentOn = false;
  rocq::CompileResult result = compile(
      {.isInterrupted = [&] { return isInterrupted; },
       .blockPasses = visitWith([&](ModuleOp) { isInterrupted = true; }),
       .tilePasses = visitWith([&](ModuleOp) { wentOn = true; })});
  EXPECT_FALSE(result.succeeded);
  EXPECT_FALSE(wentOn);
}
