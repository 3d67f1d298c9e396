//===- Format.cpp - What a quantized tensor's bytes mean ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Numerics/Format.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace rocq;
using llvm::createStringError;
using llvm::StringRef;

const ElementInfo &rocq::getInfo(Element element) {
  using enum Coding;
  static constexpr int8_t ternary[] = {-1, 0, 1, 2}, sign[] = {-1, 1};
  static constexpr int8_t iq4[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
  // In the order of the enumeration: bits, mantissa bits, bias and largest.
  static const ElementInfo table[] = {
      {"e2m1", Float, 4, 1, 1, 6},
      {"e2m3", Float, 6, 3, 1, 7.5},
      {"e3m2", Float, 6, 2, 3, 28},
      {"e4m3", Float, 8, 3, 7, 448},
      {"e5m2", Float, 8, 2, 15, 57344},
      {"e4m3fnuz", Float, 8, 3, 8, 240},
      {"f16", Float, 16, 10, 15, 65504},
      {"bf16", Float, 16, 7, 127, 0x1.fep127},
      {"int8", Signed, 8, 0, 0, 127},
      {"int6", Signed, 6, 0, 0, 31},
      {"int4", Signed, 4, 0, 0, 7},
      {"int3", Signed, 3, 0, 0, 3},
      {"uint4", Unsigned, 4, 0, 0, 15},
      {"mxint8", Signed, 8, 6, 0, 127.0 / 64},
      {"ternary", Biased, 2, 0, 0, 1, ternary},
      {"sign", Biased, 1, 0, 0, 1, sign},
      {"uint2", Unsigned, 2, 0, 0, 3},
      {"int5", Signed, 5, 0, 0, 15},
      {"uint5", Unsigned, 5, 0, 0, 31},
      {"uint8", Unsigned, 8, 0, 0, 255},
      {"iq4", Table, 4, 0, 0, 127, iq4},
  };
  return table[static_cast<int>(element)];
}

llvm::StringRef rocq::getName(ScaleType type) {
  static const char *const names[] = {"none", "e8m0", "e4m3", "f16",
                                      "bf16", "f32",  "i8",   "u4"};
  return names[static_cast<int>(type)];
}

int rocq::getBytes(ScaleType type) {
  static const int bytes[] = {0, 1, 1, 2, 2, 4, 1, 1};
  return bytes[static_cast<int>(type)];
}

uint32_t rocq::getNanBits(ScaleType type) {
  static const uint32_t bits[] = {0,      0xFF,       0x7F, 0x7E00,
                                  0x7FC0, 0x7FC00000, 0,    0};
  return bits[static_cast<int>(type)];
}

llvm::ArrayRef<Preset> rocq::getPresets() {
  using E = Element;
  using S = ScaleType;
  constexpr int32_t whole = Format::whole;
  auto gguf = [](E element, S scale, int32_t block, int32_t super = 0) {
    return Format{.element = element,
                  .scale = scale,
                  .blockRows = 1,
                  .blockColumns = block,
                  .hasMinimums = getInfo(element).coding == Coding::Unsigned,
                  .superColumns = super};
  };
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
      {"q1_0", gguf(E::Sign, S::F16, 128)},
      {"q4_1", gguf(E::UInt4, S::F16, 32)},
      {"q5_0", gguf(E::Int5, S::F16, 32)},
      {"q5_1", gguf(E::UInt5, S::F16, 32)},
      {"q2_k", gguf(E::UInt2, S::U4, 16, 256)},
      {"q3_k", gguf(E::Int3, S::I8, 16, 256)},
      {"q4_k", gguf(E::UInt4, S::I8, 32, 256)},
      {"q5_k", gguf(E::UInt5, S::I8, 32, 256)},
      {"q6_k", gguf(E::Int6, S::I8, 16, 256)},
      {"iq4_nl", gguf(E::IQ4, S::F16, 32)},
      {"iq4_xs", gguf(E::IQ4, S::I8, 32, 256)},
  };
  return presets;
}

std::optional<Format> rocq::findPreset(llvm::StringRef name) {
  for (const Preset &preset : getPresets())
    if (preset.name == name)
      return preset.format;
  return std::nullopt;
}

/// Finds the enumerator from `first` to `last` that is called `name`.
template <typename Enum, typename GetName>
static llvm::Expected<Enum> parseEnum(StringRef name, StringRef what,
                                      Enum first, Enum last, GetName getName) {
  llvm::SmallVector<StringRef> names;
  for (Enum value : llvm::enum_seq_inclusive(
           first, last, llvm::force_iteration_on_noniterable_enum)) {
    if (getName(value) == name)
      return value;
    names.push_back(getName(value));
  }
  return createStringError("unknown " + what + " '" + name +
                           "'; expected one of " + llvm::join(names, ", "));
}

llvm::Expected<Element> rocq::parseElement(StringRef name) {
  return parseEnum(name, "element", Element::E2M1, Element::Last,
                   [](Element element) { return getInfo(element).name; });
}

llvm::Expected<ScaleType> rocq::parseScaleType(StringRef name) {
  return parseEnum(name, "scale type", ScaleType::E8M0, ScaleType::U4,
                   [](ScaleType type) { return getName(type); });
}

static bool isBlockExtent(int32_t extent) {
  return extent == Format::whole ||
         (extent >= 16 && extent <= Format::maxBlockExtent &&
          llvm::isPowerOf2_32(extent));
}

llvm::Error Format::verify() const {
  const ElementInfo &info = getInfo(element);
  if (info.bits == 16) {
    if (*this != Format{element})
      return createStringError(
          info.name + " elements take no scale, block, zero points or factor");
    return llvm::Error::success();
  }
  if (!isScaled())
    return createStringError(info.name + " elements need a scale and a block");
  if (blockRows != 1 && !isBlockExtent(blockRows))
    return createStringError("a block has %d rows; expected 1, a power of two "
                             "from 16 to %d, or '?' for all",
                             blockRows, maxBlockExtent);
  if (!isBlockExtent(blockColumns))
    return createStringError("a block has %d columns; expected a power of two "
                             "from 16 to %d, or '?' for all",
                             blockColumns, maxBlockExtent);
  if (element == Element::MxInt8 && scale != ScaleType::E8M0)
    return createStringError("mxint8 elements need an e8m0 scale; int8 takes "
                             "f16, bf16 and f32 scales");
  if (scale == ScaleType::E8M0 && !info.isFloat() && element != Element::MxInt8)
    return createStringError("an e8m0 scale needs float or mxint8 elements, "
                             "not " +
                             info.name);
  if (scale == ScaleType::E4M3 && element != Element::E2M1)
    return createStringError("an e4m3 scale needs e2m1 elements, not " +
                             info.name);
  if (hasFactor != (scale == ScaleType::E4M3))
    return createStringError(hasFactor ? "'factor' needs an e4m3 scale"
                                       : "an e4m3 scale needs 'factor'");
  bool isUnsigned = info.coding == Coding::Unsigned;
  if (hasZeroPoints && element != Element::UInt4 && element != Element::UInt8)
    return createStringError("'zero_points' needs uint4 or uint8 elements");
  if (hasMinimums && !isUnsigned)
    return createStringError("'minimums' needs unsigned elements");
  if (isUnsigned && hasZeroPoints == hasMinimums)
    return createStringError(
        info.name + " elements need either 'zero_points' or 'minimums'");
  if ((superColumns != 0) != (scale >= ScaleType::I8))
    return createStringError(superColumns ? "'super' needs an i8 or a u4 scale"
                                          : "an integer scale needs 'super'");
  if (scale == ScaleType::U4 && !hasMinimums)
    return createStringError("a u4 scale needs 'minimums'");
  if (!isCompound())
    return llvm::Error::success();
  if (info.isFloat() || hasZeroPoints || element == Element::Ternary)
    return createStringError("'super' takes no floats, ternary or zero points");
  if (blockRows != 1 || blockColumns == whole)
    return createStringError(
        "'minimums' and 'super' need blocks of one row and "
        "a number of columns");
  if (superColumns != 0 &&
      (!isBlockExtent(superColumns) || superColumns <= blockColumns))
    return createStringError(
        "a super-block has %d columns; expected a power of "
        "two above the block's, up to %d",
        superColumns, maxBlockExtent);
  return llvm::Error::success();
}

llvm::Error Format::verifyNotReadOnly(StringRef use) const {
  if (!isReadOnly())
    return llvm::Error::success();
  return createStringError("cannot " + use + " " + str() +
                           ": rocq only reads that format, as dense weights "
                           "and to dequantize it");
}

std::string Format::str() const {
  for (const Preset &preset : getPresets())
    if (preset.format == *this)
      return preset.name.str();

  auto spell = [](int32_t extent) {
    return extent == whole ? "?" : std::to_string(extent);
  };
  std::string text = "<" + getInfo(element).name.str();
  if (isScaled())
    text += ", scale = " + getName(scale).str() +
            ", block = " + spell(blockRows) + "x" + spell(blockColumns);
  if (hasZeroPoints)
    text += ", zero_points";
  if (hasFactor)
    text += ", factor";
  if (hasMinimums)
    text += ", minimums";
  if (superColumns != 0)
    text += ", super = " + std::to_string(superColumns);
  return text + ">";
}

static bool parseExtent(StringRef text, int32_t &extent) {
  extent = Format::whole;
  return text.trim() == "?" ||
         (llvm::to_integer(text.trim(), extent, 10) && extent > 0);
}

llvm::Expected<Format> Format::parse(StringRef text) {
  StringRef body = text.trim();
  if (std::optional<Format> preset = findPreset(body))
    return *preset;
  if (!body.consume_front("<")) {
    auto names = llvm::map_range(
        getPresets(), [](const Preset &preset) { return preset.name; });
    return createStringError(
        "unknown format '" + text + "'; expected one of " +
        llvm::join(names, ", ") +
        ", or a spelled-out form such as <e2m1, scale = e8m0, block = 1x32>");
  }

  auto malformed = [&] {
    return createStringError("malformed format '" + text +
                             "'; expected <ELEMENT, scale = TYPE, block = "
                             "ROWSxCOLUMNS[, zero_points][, factor]"
                             "[, minimums][, super = COLUMNS]>");
  };
  if (!body.consume_back(">"))
    return malformed();
  llvm::SmallVector<StringRef> allFields;
  body.split(allFields, ',');
  llvm::ArrayRef<StringRef> fields = allFields;
  auto takeValue = [&](StringRef key) -> std::optional<StringRef> {
    if (fields.empty() || fields.front().split('=').first.trim() != key)
      return std::nullopt;
    return fields.consume_front().split('=').second.trim();
  };
  auto takeFlag = [&](StringRef flag) {
    if (fields.empty() || fields.front().trim() != flag)
      return false;
    fields = fields.drop_front();
    return true;
  };

  Format format;
  if (llvm::Error error =
          parseElement(fields.consume_front().trim()).moveInto(format.element))
    return error;
  if (std::optional<StringRef> scale = takeValue("scale")) {
    if (llvm::Error error = parseScaleType(*scale).moveInto(format.scale))
      return error;
    auto [rows, columns] = takeValue("block").value_or("").split('x');
    if (!parseExtent(rows, format.blockRows) ||
        !parseExtent(columns, format.blockColumns))
      return malformed();
  }
  format.hasZeroPoints = takeFlag("zero_points");
  format.hasFactor = takeFlag("factor");
  format.hasMinimums = takeFlag("minimums");
  if (std::optional<StringRef> super = takeValue("super"))
    if (*super == "?" || !parseExtent(*super, format.superColumns))
      return malformed();
  if (!fields.empty())
    return malformed();
  if (llvm::Error error = format.verify())
    return error;
  return format;
}
