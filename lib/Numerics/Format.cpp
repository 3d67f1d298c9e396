//===- Format.cpp - What a quantized tensor's bytes mean ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Numerics/Format.h"

using namespace rocq;

const ElementInfo &rocq::getInfo(Element element) {
  // In the order of the enumeration.
  static const ElementInfo table[] = {
      {"e2m1", 4, 2, 1, 1, 6},
      {"e2m3", 6, 2, 3, 1, 7.5},
      {"e3m2", 6, 3, 2, 3, 28},
      {"e4m3", 8, 4, 3, 7, 448},
      {"e5m2", 8, 5, 2, 15, 57344},
      {"e4m3fnuz", 8, 4, 3, 8, 240},
      {"f16", 16, 5, 10, 15, 65504},
      {"bf16", 16, 8, 7, 127, 0x1.fep127},
      {"int8", 8, 0, 0, 0, 127},
      {"int6", 6, 0, 0, 0, 31},
      {"int4", 4, 0, 0, 0, 7},
      {"int3", 3, 0, 0, 0, 3},
      {"uint4", 4, 0, 0, 0, 15},
      {"mxint8", 8, 0, 6, 0, 127.0 / 64},
      {"ternary", 2, 0, 0, 0, 2},
  };
  return table[static_cast<int>(element)];
}

llvm::StringRef rocq::getName(ScaleType type) {
  static const char *const names[] = {"none", "e8m0", "e4m3",
                                      "f16",  "bf16", "f32"};
  return names[static_cast<int>(type)];
}

int rocq::getBytes(ScaleType type) {
  static const int bytes[] = {0, 1, 1, 2, 2, 4};
  return bytes[static_cast<int>(type)];
}

llvm::ArrayRef<Preset> rocq::getPresets() {
  using E = Element;
  using S = ScaleType;
  constexpr int32_t whole = Format::whole;
  static const Preset presets[] = {
      {"mxfp4", {E::E2M1, S::E8M0, 1, 32}},
      {"mxfp6_e2m3", {E::E2M3, S::E8M0, 1, 32}},
      {"mxfp6_e3m2", {E::E3M2, S::E8M0, 1, 32}},
      {"mxfp8_e4m3", {E::E4M3, S::E8M0, 1, 32}},
      {"mxfp8_e5m2", {E::E5M2, S::E8M0, 1, 32}},
      {"mxint8", {E::MxInt8, S::E8M0, 1, 32}},
      {"fp8", {E::E4M3, S::F32, 1, whole}},
      {"fp8_e5m2", {E::E5M2, S::F32, 1, whole}},
      {"fp8_fnuz", {E::E4M3FNUZ, S::F32, 1, whole}},
      {"int8", {E::Int8, S::F32, 1, whole}},
      {"fp8_tensor", {E::E4M3, S::F32, whole, whole}},
      {"fp8_g128", {E::E4M3, S::F32, 1, 128}},
      {"fp8_block128", {E::E4M3, S::F32, 128, 128}},
      {"int4_g32", {E::Int4, S::F16, 1, 32}},
      {"int4_g64", {E::Int4, S::F16, 1, 64}},
      {"int4_g128", {E::Int4, S::F16, 1, 128}},
      {"uint4_g32", {E::UInt4, S::F16, 1, 32, /*hasZeroPoints=*/true}},
      {"uint4_g64", {E::UInt4, S::F16, 1, 64, /*hasZeroPoints=*/true}},
      {"uint4_g128", {E::UInt4, S::F16, 1, 128, /*hasZeroPoints=*/true}},
      {"q2_0", {E::Ternary, S::F16, 1, 64}},
      {"q2_0_g128", {E::Ternary, S::F16, 1, 128}},
      {"nvfp4",
       {E::E2M1, S::E4M3, 1, 16, /*hasZeroPoints=*/false, /*hasFactor=*/true}},
      {"f16", {E::F16}},
      {"bf16", {E::BF16}},
  };
  return presets;
}

std::optional<Format> rocq::findPreset(llvm::StringRef name) {
  for (const Preset &preset : getPresets())
    if (preset.name == name)
      return preset.format;
  return std::nullopt;
}
