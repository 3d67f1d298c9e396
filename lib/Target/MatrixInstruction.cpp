//===- MatrixInstruction.cpp - The matrix instruction table ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Target/MatrixInstruction.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace rocq;

using Inputs = MatrixInstruction::Inputs;
using enum Feature;

// clang-format off
static constexpr MatrixInstruction instructions[] = {
  {"v_mfma_scale_f32_16x16x128_f8f6f4", "mfma.scale.f32.16x16x128.f8f6f4", {WideMfma}, Inputs::F8F6F4, 128},
  {"v_mfma_f32_16x16x32_f16",     "mfma.f32.16x16x32.f16",     {WideMfma}, Inputs::F16,  32},
  {"v_mfma_f32_16x16x32_bf16",    "mfma.f32.16x16x32.bf16",    {WideMfma}, Inputs::BF16, 32},
  {"v_mfma_i32_16x16x64_i8",      "mfma.i32.16x16x64.i8",      {WideMfma}, Inputs::I8,   64},
  {"v_smfmac_f32_16x16x64_f16",   "smfmac.f32.16x16x64.f16",   {WideMfma}, Inputs::F16,  64,  16},
  {"v_smfmac_f32_16x16x64_bf16",  "smfmac.f32.16x16x64.bf16",  {WideMfma}, Inputs::BF16, 64,  16},
  {"v_smfmac_f32_16x16x128",      "smfmac.f32.16x16x128",      {WideMfma}, Inputs::F8,   128, 32},
  {"v_smfmac_i32_16x16x128_i8",   "smfmac.i32.16x16x128.i8",   {WideMfma}, Inputs::I8,   128, 32},

  {"v_mfma_f32_16x16x16_f16",     "mfma.f32.16x16x16f16",      {Mfma}, Inputs::F16,  16},
  {"v_mfma_f32_16x16x16_bf16",    "mfma.f32.16x16x16bf16.1k",  {Mfma}, Inputs::BF16, 16},
  {"v_mfma_f32_16x16x32",         "mfma.f32.16x16x32",         {Mfma}, Inputs::F8,   32},
  {"v_mfma_i32_16x16x32_i8",      "mfma.i32.16x16x32.i8",      {Mfma}, Inputs::I8,   32},
  {"v_smfmac_f32_16x16x32_f16",   "smfmac.f32.16x16x32.f16",   {Mfma}, Inputs::F16,  32, 8},
  {"v_smfmac_f32_16x16x32_bf16",  "smfmac.f32.16x16x32.bf16",  {Mfma}, Inputs::BF16, 32, 8},
  {"v_smfmac_f32_16x16x64",       "smfmac.f32.16x16x64",       {Mfma}, Inputs::F8,   64, 16},
  {"v_smfmac_i32_16x16x64_i8",    "smfmac.i32.16x16x64.i8",    {Mfma}, Inputs::I8,   64, 16},

  {"v_wmma_f32_16x16x16_f16",     "wmma.f32.16x16x16.f16",     {Wmma}, Inputs::F16,  16},
  {"v_wmma_f32_16x16x16_bf16",    "wmma.f32.16x16x16.bf16",    {Wmma}, Inputs::BF16, 16},
  {"v_wmma_f32_16x16x16",         "wmma.f32.16x16x16",         {Wmma}, Inputs::F8,   16},
  {"v_wmma_i32_16x16x16_iu8",     "wmma.i32.16x16x16.iu8",     {Wmma}, Inputs::I8,   16},
  {"v_swmmac_f32_16x16x32_f16",   "swmmac.f32.16x16x32.f16",   {Wmma}, Inputs::F16,  32, 8},
  {"v_swmmac_f32_16x16x32_bf16",  "swmmac.f32.16x16x32.bf16",  {Wmma}, Inputs::BF16, 32, 8},
  {"v_swmmac_f32_16x16x32",       "swmmac.f32.16x16x32",       {Wmma}, Inputs::F8,   32, 16},
  {"v_swmmac_i32_16x16x32_iu8",   "swmmac.i32.16x16x32.iu8",   {Wmma}, Inputs::I8,   32, 16},
};
// clang-format on

namespace {
struct TypeInfo {
  StringRef name;
  int bits;
};
} // namespace

static constexpr TypeInfo types[] = {{"fp8", 8},   {"bf8", 8}, {"fp6", 6},
                                     {"bf6", 6},   {"fp4", 4}, {"f16", 16},
                                     {"bf16", 16}, {"i8", 8}};

int rocq::getBits(MatrixType type) { return types[int(type)].bits; }

StringRef rocq::getName(MatrixType type) { return types[int(type)].name; }

std::optional<MatrixType> rocq::findMatrixType(StringRef name) {
  for (auto [index, info] : enumerate(types))
    if (info.name == name)
      return MatrixType(index);
  return std::nullopt;
}

bool MatrixInstruction::takes(MatrixType type) const {
  switch (inputs) {
  case Inputs::F16:
    return type == MatrixType::F16;
  case Inputs::BF16:
    return type == MatrixType::BF16;
  case Inputs::I8:
    return type == MatrixType::I8;
  case Inputs::F8:
    return type <= MatrixType::BF8;
  case Inputs::F8F6F4:
    return type <= MatrixType::FP4;
  }
  llvm_unreachable("unknown inputs");
}

int MatrixInstruction::getCycles(MatrixType a, MatrixType b) const {
  bool hasByteOperand = getBits(a) == 8 || getBits(b) == 8;
  if (hasByteOperand && takesScales())
    return 32;
  return hasByteOperand && features.contains({Wmma}) ? 8 : 16;
}

std::string MatrixInstruction::getMnemonic(MatrixType a, MatrixType b) const {
  if (inputs != Inputs::F8)
    return mnemonic.str();
  return (mnemonic + "_" + getName(a) + "_" + getName(b)).str();
}

std::string MatrixInstruction::getIntrinsic(MatrixType a, MatrixType b) const {
  std::string name = ("llvm.amdgcn." + intrinsic).str();
  if (inputs != Inputs::F8)
    return name;
  return (name + "." + getName(a) + "." + getName(b)).str();
}

SmallVector<const MatrixInstruction *> rocq::getInstructions(const Chip &chip) {
  SmallVector<const MatrixInstruction *> available;
  for (const MatrixInstruction &instruction : instructions)
    if (chip.features.contains(instruction.features))
      available.push_back(&instruction);
  return available;
}
