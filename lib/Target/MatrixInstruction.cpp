//===- MatrixInstruction.cpp - The matrix instruction table ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Target/MatrixInstruction.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"

#include <algorithm>

using namespace llvm;
using namespace rocq;

using Inputs = MatrixInstruction::Inputs;
using enum Inputs;
using enum Feature;

static constexpr bool sparse = true;
static constexpr FeatureSet rdna3{Wmma, RepeatedWmma}, rdna4{Wmma, SplitWmma};

// From AMD's ISA manuals and its matrix instruction calculator. The cycles and
// vectors of F8F6F4 are those of operands of four or six bits.
// clang-format off
static constexpr MatrixInstruction instructions[] = {
  //                                                         m   n    k  cycles   A   B  C
  {"v_mfma_scale_f32_16x16x128_f8f6f4", {WideMfma}, F8F6F4, 16, 16, 128, 16,     32, 32, 4},
  {"v_mfma_f32_16x16x32_f16",           {WideMfma}, F16,    16, 16,  32, 16,      8,  8, 4},
  {"v_mfma_f32_16x16x32_bf16",          {WideMfma}, BF16,   16, 16,  32, 16,      8,  8, 4},
  {"v_mfma_i32_16x16x64_i8",            {WideMfma}, I8,     16, 16,  64, 16,     16, 16, 4},
  {"v_mfma_scale_f32_32x32x64_f8f6f4",  {WideMfma}, F8F6F4, 32, 32,  64, 32,     32, 32, 4},
  {"v_mfma_f32_32x32x16_f16",           {WideMfma}, F16,    32, 32,  16, 32,      8,  8, 4},
  {"v_mfma_f32_32x32x16_bf16",          {WideMfma}, BF16,   32, 32,  16, 32,      8,  8, 4},
  {"v_mfma_i32_32x32x32_i8",            {WideMfma}, I8,     32, 32,  32, 32,     16, 16, 4},
  {"v_smfmac_f32_16x16x64_f16",         {WideMfma}, F16,    16, 16,  64, 16,     16,  8, 4, sparse},
  {"v_smfmac_f32_16x16x64_bf16",        {WideMfma}, BF16,   16, 16,  64, 16,     16,  8, 4, sparse},
  {"v_smfmac_f32_16x16x128",            {WideMfma}, F8,     16, 16, 128, 16,     32, 16, 4, sparse},
  {"v_smfmac_i32_16x16x128_i8",         {WideMfma}, I8,     16, 16, 128, 16,     32, 16, 4, sparse},

  {"v_mfma_f32_16x16x16_f16",           {Mfma},     F16,    16, 16,  16, 16,      4,  4, 4},
  {"v_mfma_f32_16x16x16_bf16",          {Mfma},     BF16,   16, 16,  16, 16,      4,  4, 4},
  {"v_mfma_f32_16x16x32",               {Mfma},     F8,     16, 16,  32, 16,      8,  8, 4},
  {"v_mfma_i32_16x16x32_i8",            {Mfma},     I8,     16, 16,  32, 16,      8,  8, 4},
  {"v_mfma_f32_32x32x8_f16",            {Mfma},     F16,    32, 32,   8, 32,      4,  4, 4},
  {"v_mfma_f32_32x32x8_bf16",           {Mfma},     BF16,   32, 32,   8, 32,      4,  4, 4},
  {"v_mfma_f32_32x32x16",               {Mfma},     F8,     32, 32,  16, 32,      8,  8, 4},
  {"v_mfma_i32_32x32x16_i8",            {Mfma},     I8,     32, 32,  16, 32,      8,  8, 4},
  {"v_smfmac_f32_16x16x32_f16",         {Mfma},     F16,    16, 16,  32, 16,      8,  8, 4, sparse},
  {"v_smfmac_f32_16x16x32_bf16",        {Mfma},     BF16,   16, 16,  32, 16,      8,  8, 4, sparse},
  {"v_smfmac_f32_16x16x64",             {Mfma},     F8,     16, 16,  64, 16,     16, 16, 4, sparse},
  {"v_smfmac_i32_16x16x64_i8",          {Mfma},     I8,     16, 16,  64, 16,     16, 16, 4, sparse},

  {"v_wmma_f32_16x16x16_f16",           rdna4,      F16,    16, 16,  16, 16,      4,  4, 8},
  {"v_wmma_f32_16x16x16_bf16",          rdna4,      BF16,   16, 16,  16, 16,      4,  4, 8},
  {"v_wmma_f32_16x16x16",               rdna4,      F8,     16, 16,  16,  8,      8,  8, 8},
  {"v_wmma_i32_16x16x16_iu8",           rdna4,      I8,     16, 16,  16,  8,      8,  8, 8},
  {"v_swmmac_f32_16x16x32_f16",         rdna4,      F16,    16, 16,  32, 16,      8,  8, 8, sparse},
  {"v_swmmac_f32_16x16x32_bf16",        rdna4,      BF16,   16, 16,  32, 16,      8,  8, 8, sparse},
  {"v_swmmac_f32_16x16x32",             rdna4,      F8,     16, 16,  32,  8,     16, 16, 8, sparse},
  {"v_swmmac_i32_16x16x32_iu8",         rdna4,      I8,     16, 16,  32,  8,     16, 16, 8, sparse},

  {"v_wmma_f32_16x16x16_f16",           rdna3,      F16,    16, 16,  16, 32,     16, 16, 1},
  {"v_wmma_f32_16x16x16_bf16",          rdna3,      BF16,   16, 16,  16, 32,     16, 16, 1},
  {"v_wmma_i32_16x16x16_iu8",           rdna3,      I8,     16, 16,  16, 32,     16, 16, 1},
  {"v_wmma_f32_16x16x16_f16",           rdna3,      F16,    16, 16,  16, 32,      8, 16, 1, sparse},
  {"v_wmma_f32_16x16x16_bf16",          rdna3,      BF16,   16, 16,  16, 32,      8, 16, 1, sparse},
  {"v_wmma_i32_16x16x16_iu8",           rdna3,      I8,     16, 16,  16, 32,      8, 16, 1, sparse},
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

ArrayRef<MatrixType> MatrixInstruction::getTypes() const {
  using T = MatrixType;
  static constexpr T f16 = T::F16, bf16 = T::BF16, i8 = T::I8;
  static constexpr T floats[] = {T::FP8, T::BF8, T::FP6, T::BF6, T::FP4};
  switch (inputs) {
  case F16:
    return f16;
  case BF16:
    return bf16;
  case I8:
    return i8;
  case F8:
    return ArrayRef(floats).take_front(2);
  case F8F6F4:
    return floats;
  }
  llvm_unreachable("unknown inputs");
}

bool MatrixInstruction::takes(MatrixType type) const {
  return is_contained(getTypes(), type);
}

int MatrixInstruction::getCycles(MatrixType a, MatrixType b) const {
  bool hasByteOperand = getBits(a) == 8 || getBits(b) == 8;
  return takesScales() && hasByteOperand ? 2 * cycles : cycles;
}

static_assert(std::ranges::all_of(instructions,
                                  [](auto &row) { return row.m == row.n; }),
              "A, B and C are dealt to the lanes alike");

Layout MatrixInstruction::dealVectors(int columns, int vector) const {
  int laneGroups = getLaneGroups();
  if (holdsWholeRows(vector))
    return Layout::identity(columns, Dim::Register, Dim::Column) *
           Layout::identity(m, Dim::Lane, Dim::Row) *
           Layout::zeros(laneGroups, Dim::Lane);
  return Layout::identity(vector, Dim::Register, Dim::Column) *
         Layout::identity(m, Dim::Lane, Dim::Row) *
         Layout::identity(laneGroups, Dim::Lane, Dim::Column) *
         Layout::identity(columns / laneGroups / vector, Dim::Register,
                          Dim::Column);
}

/// Of a block-scaled operand of bytes, a lane holds two half blocks.
static int getVector(const MatrixInstruction &row, int vector,
                     MatrixType type) {
  return row.takesScales() && getBits(type) == 8 ? vector / 2 : vector;
}

Layout MatrixInstruction::getA(MatrixType type) const {
  return dealVectors(k, getVector(*this, aVector, type));
}

Layout MatrixInstruction::getB(MatrixType type) const {
  return dealVectors(k, getVector(*this, bVector, type));
}

Layout MatrixInstruction::getC() const { return dealVectors(m, cVector); }

std::string MatrixInstruction::getMnemonic(MatrixType a, MatrixType b) const {
  if (inputs != F8)
    return mnemonic.str();
  return (mnemonic + "_" + rocq::getName(a) + "_" + rocq::getName(b)).str();
}

std::string MatrixInstruction::getName(MatrixType a, MatrixType b) const {
  return getMnemonic(a, b) + (isDensified()       ? "_gfx11_densified"
                              : repeatsOperands() ? "_gfx11"
                                                  : "");
}

SmallVector<const MatrixInstruction *> rocq::getInstructions(const Chip &chip) {
  SmallVector<const MatrixInstruction *> available;
  for (const MatrixInstruction &instruction : instructions)
    if (chip.features.contains(instruction.features))
      available.push_back(&instruction);
  return available;
}

const MatrixInstruction *rocq::findInstruction(StringRef name) {
  static const StringMap<const MatrixInstruction *> rows = [] {
    StringMap<const MatrixInstruction *> rows;
    for (const MatrixInstruction &row : instructions)
      for (MatrixType a : row.getTypes())
        for (MatrixType b : row.getTypes())
          rows[row.getName(a, b)] = &row;
    return rows;
  }();
  return rows.lookup(name);
}
