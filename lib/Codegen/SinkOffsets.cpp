//===- SinkOffsets.cpp - Constant offsets next to their loads -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Instruction selection sees one block at a time. So once `lane + 1024` has
// been hoisted out of a loop, it takes a register, where the load could have
// added the constant for free.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Backend.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Pass.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace {
struct SinkOffsets : FunctionPass {
  static inline char id = 0;
  explicit SinkOffsets(uint32_t range) : FunctionPass(id), range(range) {}

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesCFG();
  }
  bool runOnFunction(Function &function) override;

  uint32_t range;
};
} // namespace

bool SinkOffsets::runOnFunction(Function &function) {
  // For each base, what is added to it before the loop.
  DenseMap<std::pair<Value *, uint64_t>, Value *> pages;
  SmallVector<WeakTrackingVH> replaced;
  for (Instruction &load : instructions(function)) {
    Instruction *sum = nullptr, *base = nullptr;
    uint64_t constant = 0;
    if (!match(&load, m_Intrinsic<Intrinsic::amdgcn_raw_ptr_buffer_load>(
                          m_Value(), m_Instruction(sum))) ||
        sum->getParent() == load.getParent() ||
        !match(sum, m_NUWAddLike(m_Instruction(base), m_ConstantInt(constant))))
      continue;

    Value *page = base;
    if (uint64_t far = alignDown(constant, range)) {
      Value *&known = pages[{base, far}];
      IRBuilder<> builder(base->getParent(),
                          *base->getInsertionPointAfterDef());
      if (!known)
        known = builder.CreateNUWAdd(base, builder.getInt32(far));
      page = known;
    }
    IRBuilder<> builder(&load);
    load.setOperand(
        1, builder.CreateNUWAdd(page, builder.getInt32(constant % range)));
    replaced.emplace_back(sum);
  }
  bool hasChanged = !replaced.empty();
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
  return hasChanged;
}

Pass *rocq::createSinkOffsets(const Chip &chip) {
  return new SinkOffsets(chip.bufferOffsetRange);
}
