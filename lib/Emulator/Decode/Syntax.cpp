//===- Syntax.cpp - Parses what the disassembler prints -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Decode/Syntax.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rocq::emulator {

/// Splits at commas and spaces that no bracket encloses.
static SmallVector<StringRef, 12> tokenize(StringRef text) {
  SmallVector<StringRef, 12> tokens;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    char c = i < text.size() ? text[i] : ' ';
    depth += (c == '(' || c == '[') - (c == ')' || c == ']');
    if (depth > 0 || (c != ',' && c != ' '))
      continue;
    if (i > start)
      tokens.push_back(text.slice(start, i));
    start = i + 1;
  }
  return tokens;
}

static StringRef mnemonicOf(StringRef text) {
  StringRef mnemonic = text.split(' ').first;
  for (StringRef suffix : {"_dpp", "_sdwa", "_e32", "_e64"})
    mnemonic.consume_back(suffix);
  return mnemonic;
}

StringRef Instruction::mnemonic() const { return mnemonicOf(text); }

static std::string canonicalName(StringRef mnemonic) {
  static constexpr std::pair<StringRef, StringRef> renamed[] = {
      {"v_dual_", "v_"},
      {"_nc_", "_"},
      {"_num_", "_"},
      {"_dx9_zero_", "_legacy_"},
      {"v_add_co_ci_", "v_addc_co_"},
      {"v_sub_co_ci_", "v_subb_co_"},
      {"v_subrev_co_ci_", "v_subbrev_co_"},
      {"s_add_co_ci_", "s_addc_"},
      {"s_sub_co_ci_", "s_subb_"},
      {"s_add_co_", "s_add_"},
      {"s_addk_co_", "s_addk_"},
      {"s_sub_co_", "s_sub_"},
      {"v_mad_co_", "v_mad_"},
      {"_and_not0_", "_andn1_"},
      {"_and_not1_", "_andn2_"},
      {"_or_not0_", "_orn1_"},
      {"_or_not1_", "_orn2_"},
      {"_pk_rtz_", "_pkrtz_"},
      {"_pk_norm_", "_pknorm_"},
      {"v_dot2acc_", "v_dot2c_"},
      {"ds_load_2addr_stride64", "ds_read2st64"},
      {"ds_store_2addr_stride64", "ds_write2st64"},
      {"ds_load_2addr", "ds_read2"},
      {"ds_store_2addr", "ds_write2"},
      {"ds_load_", "ds_read_"},
      {"ds_storexchg_", "ds_wrxchg_"},
      {"ds_store_", "ds_write_"}};
  std::string name = mnemonic.str();
  for (auto [from, to] : renamed)
    if (size_t at = mnemonic.find(from); at != StringRef::npos) {
      name.replace(at, from.size(), to);
      mnemonic = name;
    }
  return name;
}

std::optional<Syntax> Syntax::parse(StringRef text) {
  // The disassembler marks what is not valid with a comment.
  if (text.contains("/*"))
    return std::nullopt;
  auto [full, rest] = text.split(' ');
  StringRef mnemonic = mnemonicOf(full);
  Syntax syntax;
  syntax.name = canonicalName(mnemonic);
  if (mnemonic != full)
    syntax.encoding = full.rsplit('_').second;
  for (StringRef token : tokenize(rest)) {
    if (std::optional<Operand> operand = Operand::parse(token)) {
      syntax.operands.push_back(*operand);
      continue;
    }
    if (token.starts_with("src_"))
      return std::nullopt;
    size_t end = token.find_first_of(":(");
    StringRef value = token.substr(end);
    if (!value.consume_front(":"))
      value = value.trim("()");
    syntax.modifiers.emplace_back(token.take_front(end), value);
  }
  return syntax;
}

std::optional<StringRef> Syntax::word(StringRef key) {
  auto *entry = find_if(modifiers, [&](auto &m) { return m.first == key; });
  if (entry == modifiers.end())
    return std::nullopt;
  StringRef value = entry->second;
  modifiers.erase(entry);
  return value;
}

std::optional<int64_t> Syntax::number(StringRef key) {
  int64_t value;
  if (word(key).value_or("").getAsInteger(0, value))
    return std::nullopt;
  return value;
}

SmallVector<unsigned, 8> Syntax::list(StringRef key) {
  SmallVector<unsigned, 8> values;
  for (char c : word(key).value_or(""))
    if (isDigit(c))
      values.push_back(c - '0');
  return values;
}

unsigned Syntax::mask(StringRef key, unsigned absent) {
  SmallVector<unsigned, 8> values = list(key);
  unsigned bits = 0;
  for (auto [index, value] : enumerate(values))
    bits |= value << index;
  return values.empty() ? absent : bits;
}

} // namespace rocq::emulator
