//===- Intrinsics.cpp - Intrinsics that LLVM does not guard ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Backend.h"

#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

/// LLVM 22 refuses most intrinsics that a chip lacks. On these it crashes, or
/// emits another chip's instruction, which no guard against crashes sees. Each
/// row has the start of their names, and the features that the chip must have
/// or lack.
static constexpr std::pair<StringLiteral, StringLiteral> unguarded[] = {
    {"cvt.scalef32.", "+fp8-cvt-scale-insts"},
    {"exp[.]", "+gfx10-insts"},
    {"ds.bvh.|interp.inreg.|s.wait.event.", "+gfx11-insts"},
    {"buffer.wbinvl1|interp.(mov|p1|p2)(.f16)?$", "-gfx11-insts"},
    {"ds.(add|sub).gs.reg.", "+gfx11-insts,-gfx12-insts"},
    {"s.(barrier.|cluster.barrier|get.*barrier|sleep.var)", "+gfx12-insts"},
    {".*buffer.atomic.sub.clamp.", "+gfx12-insts"},
    {"cvt.sr.pk.bf16.", "+gfx1250-insts"}};

Error rocq::checkIntrinsics(const Module &module, const MCSubtargetInfo &chip) {
  for (const Function &function : module) {
    StringRef name = function.getName();
    if (!name.starts_with("llvm.amdgcn.") || function.use_empty())
      continue;
    for (auto [start, features] : unguarded)
      if (!chip.checkFeatures(features) &&
          Regex(("^llvm.amdgcn.(" + start + ")").str()).match(name))
        return createStringError(chip.getCPU() + " has no instruction for " +
                                 name);
  }
  return Error::success();
}
