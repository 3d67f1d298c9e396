//===- IrFixes.cpp - Workarounds on LLVM IR -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Errata/Fixes.h"
#include "rocq/Target/Target.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/UniformityAnalysis.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/Pass.h"
#include "llvm/Support/KnownBits.h"

using namespace llvm;
using namespace rocq;

static bool calls(const Instruction &instruction, ArrayRef<Intrinsic::ID> ids) {
  const auto *call = dyn_cast<IntrinsicInst>(&instruction);
  return call && is_contained(ids, call->getIntrinsicID());
}

/// Only the long encoding can select the high word.
void errata::widenFp8FromHighWord(Function &function) {
  for (Instruction &call : instructions(function)) {
    if (!calls(call, {Intrinsic::amdgcn_cvt_pk_f32_fp8,
                      Intrinsic::amdgcn_cvt_pk_f32_bf8}) ||
        cast<ConstantInt>(call.getOperand(1))->isOne())
      continue;
    IRBuilder<> builder(&call);
    call.setOperand(0, builder.CreateShl(call.getOperand(0), 16));
    call.setOperand(1, builder.getTrue());
  }
}

void errata::reserveLastRegisters(Function &function) {
  if (none_of(instructions(function), [](const Instruction &each) {
        return calls(each, {Intrinsic::amdgcn_mfma_scale_f32_16x16x128_f8f6f4,
                            Intrinsic::amdgcn_mfma_scale_f32_32x32x64_f8f6f4});
      }))
    return;
  uint64_t registers =
      Chip::addressableRegisters - 4 +
      function.getFnAttributeAsParsedInteger("amdgpu-agpr-alloc");
  // The attribute counts pairs.
  function.addFnAttr("amdgpu-num-vgpr", std::to_string(registers / 2));
}

/// Instruction selection may turn each of these into an arithmetic shift.
static bool copiesSign(const Instruction &instruction) {
  if (isa<SExtInst>(instruction))
    return instruction.getOperand(0)->getType()->getScalarSizeInBits() > 1;
  return is_contained({Instruction::AShr, Instruction::SDiv},
                      instruction.getOpcode());
}

/// No byte of an operand is a byte of what these give.
static bool consumesBytes(const User *user) {
  return isa<SIToFPInst, ICmpInst, GetElementPtrInst>(user);
}

/// The assembly is empty, and takes whole registers.
static Value *createOpaqueCopy(IRBuilder<> &builder, Value *value) {
  Type *type = value->getType();
  if (auto *vector = dyn_cast<FixedVectorType>(type)) {
    Value *copy = PoisonValue::get(type);
    for (unsigned index : seq(vector->getNumElements())) {
      Value *element = builder.CreateExtractElement(value, index);
      copy = builder.CreateInsertElement(
          copy, createOpaqueCopy(builder, element), index);
    }
    return copy;
  }
  Type *registers = builder.getIntNTy(alignTo(type->getIntegerBitWidth(), 32));
  auto *assembly =
      InlineAsm::get(FunctionType::get(registers, registers, false), "", "=v,0",
                     /*hasSideEffects=*/false);
  CallInst *copy =
      builder.CreateCall(assembly, builder.CreateZExt(value, registers));
  copy->setDoesNotAccessMemory();
  return builder.CreateTrunc(copy, type);
}

namespace {
/// The scalar unit has no permute, so a use that all lanes share stays as it
/// is.
struct HideSignBits : FunctionPass {
  static inline char id = 0;
  HideSignBits() : FunctionPass(id) {}

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.addRequired<UniformityInfoWrapperPass>();
    usage.setPreservesCFG();
  }

  bool runOnFunction(Function &function) override {
    const UniformityInfo &uniformity =
        getAnalysis<UniformityInfoWrapperPass>().getUniformityInfo();
    SmallVector<Use *> uses;
    for (Instruction &instruction : instructions(function))
      if (copiesSign(instruction))
        for (Use &use : instruction.uses())
          if (!consumesBytes(use.getUser()) &&
              uniformity.isDivergent(use.getUser()))
            uses.push_back(&use);

    DenseMap<Value *, Value *> copies;
    for (Use *use : uses) {
      auto *source = cast<Instruction>(use->get());
      Value *&copy = copies[source];
      if (!copy) {
        IRBuilder<> builder(source->getNextNode());
        copy = createOpaqueCopy(builder, source);
      }
      use->set(copy);
    }
    return !uses.empty();
  }
};
} // namespace

Pass *errata::createHideSignBits() { return new HideSignBits; }

namespace {
/// A dividend of unknown range gets the exact sequence for its whole type.
struct HideNarrowDividends : FunctionPass {
  static inline char id = 0;
  HideNarrowDividends() : FunctionPass(id) {}

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.addRequired<AssumptionCacheTracker>();
    usage.addRequired<DominatorTreeWrapperPass>();
    usage.setPreservesCFG();
  }

  bool isAtRisk(Instruction &division) const {
    constexpr unsigned exactBits = 22, floatBits = 24;
    if (!division.isIntDivRem() || isa<Constant>(division.getOperand(1)))
      return false;
    // LLVM may know more of one element than of them all.
    if (division.getType()->isVectorTy())
      return true;

    const DataLayout &layout = division.getDataLayout();
    AssumptionCache *assumptions =
        &getAnalysis<AssumptionCacheTracker>().getAssumptionCache(
            *division.getFunction());
    DominatorTree *tree = &getAnalysis<DominatorTreeWrapperPass>().getDomTree();
    unsigned unsignedBits = 0, signedBits = 0;
    for (Value *operand : division.operands()) {
      unsignedBits =
          std::max(unsignedBits, computeKnownBits(operand, layout, assumptions,
                                                  &division, tree)
                                     .countMaxActiveBits());
      signedBits = std::max(
          signedBits, ComputeMaxSignificantBits(operand, layout, assumptions,
                                                &division, tree));
    }
    if (is_contained({Instruction::SDiv, Instruction::SRem},
                     division.getOpcode()))
      return signedBits < division.getType()->getIntegerBitWidth();
    return unsignedBits > exactBits && signedBits <= floatBits + 1;
  }

  bool runOnFunction(Function &function) override {
    SmallVector<Instruction *> divisions;
    for (Instruction &instruction : instructions(function))
      if (isAtRisk(instruction))
        divisions.push_back(&instruction);
    for (Instruction *division : divisions) {
      IRBuilder<> builder(division);
      division->setOperand(0,
                           createOpaqueCopy(builder, division->getOperand(0)));
    }
    return !divisions.empty();
  }
};
} // namespace

Pass *errata::createHideNarrowDividends() { return new HideNarrowDividends; }
