//===- ReleasedNames.cpp - The C++ names that 0.1.0 showed ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// It is enough that this compiles. The kernel-level dialects are not stable.

#include "rocq/CodeObject/PeerMemory.h"
#include "rocq/Dialect/Plan/IR/PlanOps.h"
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Emulator/Emulator.h"
#include "rocq/Pipelines/Pipelines.h"
#include "rocq/Runtime/Program.h"

using namespace rocq;

template <typename... Types>
constexpr bool areDefined = (sizeof(Types) && ...);

static_assert(areDefined<AllGatherOp, AllReduceOp, AssembleOp, DequantizeOp,
                         DisassembleOp, FusedOp, GroupedMatmulOp, MatmulOp,
                         QuantizeOp, ReduceScatterOp, SparsifyOp, ToBytesOp,
                         YieldOp, QuantizedType, ScaleRuleAttr, TilingAttr>);
static_assert(
    areDefined<plan::ArgumentOp, plan::CheckIndicesOp, plan::CheckMaskOp,
               plan::ConstantOp, plan::LaunchOp, plan::PeerOp, plan::PreparedOp,
               plan::ProgramOp, plan::ResultOp, plan::WorkspaceOp>);
static_assert(areDefined<runtime::Program>);

static_assert(requires(mlir::OpPassManager pm, mlir::DialectRegistry registry,
                       CompileOptions options) {
  findPreset("mxfp4");
  registerDialects(registry);
  registerPasses();
  buildSourceToRocq(pm, options);
  buildRocqToTile(pm, options);
  buildTileToGpu(pm);
  buildGpuToHsaco(pm, options);
  pm.addPass(createToHsacoPass(options));
});
