//===- Syntax.cpp - Parses what the disassembler prints -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instruction.h"
#include "Emulator/Minifloat.h"
#include "Emulator/Wave.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rocq::emulator {

void Operand::resolve(bool wide) {
  if (kind != Float)
    return;
  kind = Integer;
  if (!wide)
    value = asBits(float(std::bit_cast<double>(value)));
}

void Operand::resolve(const Minifloat &format) {
  if (kind != Float)
    return;
  resolve();
  value = format.encode(asFloat(value), /*saturate=*/false);
}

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

static std::optional<Operand> parseSpecial(StringRef token) {
  static const std::pair<StringRef, Operand> table[] = {
      {"off", {}},
      {"null", Operand::integer(0)},
      {"vcc", Operand::registers(reg::vcc, 2)},
      {"vcc_lo", Operand::registers(reg::vcc)},
      {"vcc_hi", Operand::registers(reg::vcc + 1)},
      {"exec", Operand::registers(reg::exec, 2)},
      {"exec_lo", Operand::registers(reg::exec)},
      {"exec_hi", Operand::registers(reg::exec + 1)},
      {"m0", Operand::registers(reg::m0)},
      {"src_scc", Operand::registers(reg::scc)},
      {"flat_scratch", Operand::registers(102, 2)},
      {"flat_scratch_lo", Operand::registers(102)},
      {"flat_scratch_hi", Operand::registers(103)},
      {"src_shared_base", Operand::integer(ldsAperture)},
      {"src_shared_limit", Operand::integer(ldsAperture + UINT32_MAX)},
      {"src_private_base", Operand::integer(scratchAperture)},
      {"src_private_limit", Operand::integer(scratchAperture + UINT32_MAX)}};
  for (const auto &[name, operand] : table)
    if (token == name)
      return operand;
  return std::nullopt;
}

static std::optional<Operand> parseRegisters(StringRef token) {
  struct File {
    StringRef prefix;
    unsigned base, size;
  };
  static constexpr File files[] = {{"v", reg::firstVector, 256},
                                   {"s", 0, reg::vcc},
                                   {"a", reg::firstAccumulator, 256},
                                   {"ttmp", reg::ttmp, 16}};
  for (const File &file : files) {
    StringRef rest = token;
    if (!rest.consume_front(file.prefix))
      continue;
    bool isRange = rest.consume_front("[");
    unsigned first, last;
    if (rest.consumeInteger(10, first))
      continue;
    last = first;
    if (isRange && (!rest.consume_front(":") || rest.consumeInteger(10, last)))
      continue;
    if (last < first || last >= file.size)
      continue;
    Operand operand = Operand::registers(file.base + first, last - first + 1);
    if (rest == ".l" || rest == ".h")
      operand.select(rest == ".h", 16);
    return operand;
  }
  return std::nullopt;
}

static std::optional<Operand> parseConstant(StringRef token) {
  if (!isDigit(token.ltrim('-').empty() ? ' ' : token.ltrim('-').front()))
    return std::nullopt;
  int64_t integer;
  uint64_t bits;
  double real;
  if (!token.getAsInteger(0, integer))
    return Operand::integer(integer);
  if (!token.getAsInteger(0, bits))
    return Operand::integer(bits);
  if (!to_float(token, real))
    return std::nullopt;
  return Operand{.kind = Operand::Float,
                 .value = std::bit_cast<uint64_t>(real)};
}

static std::optional<Operand> parseOperand(StringRef token) {
  if (std::optional<Operand> constant = parseConstant(token))
    return constant;
  struct Wrapper {
    StringRef open, close;
    bool Operand::*field;
  };
  static constexpr Wrapper wrappers[] = {
      {"-", "", &Operand::negate},          {"neg(", ")", &Operand::negate},
      {"|", "|", &Operand::absolute},       {"abs(", ")", &Operand::absolute},
      {"sext(", ")", &Operand::signExtend}, {"lit(", ")", &Operand::isRead}};
  for (const Wrapper &wrapper : wrappers) {
    StringRef inner = token;
    if (!inner.consume_front(wrapper.open) ||
        !inner.consume_back(wrapper.close))
      continue;
    std::optional<Operand> operand = parseOperand(inner);
    if (operand)
      (*operand).*wrapper.field = true;
    return operand;
  }
  if (std::optional<Operand> registers = parseRegisters(token))
    return registers;
  return parseSpecial(token);
}

void selectField(Operand &operand, std::optional<StringRef> selector) {
  if (selector && *selector != "DWORD")
    operand.select(selector->back() - '0',
                   selector->starts_with("BYTE") ? 8 : 16);
}

StringRef mnemonicOf(StringRef text) {
  StringRef mnemonic = text.split(' ').first;
  for (StringRef suffix : {"_dpp", "_sdwa", "_e32", "_e64"})
    mnemonic.consume_back(suffix);
  return mnemonic;
}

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
  auto [full, rest] = text.split(' ');
  StringRef mnemonic = mnemonicOf(full);
  Syntax syntax;
  syntax.name = canonicalName(mnemonic);
  if (mnemonic != full)
    syntax.encoding = full.rsplit('_').second;
  for (StringRef token : tokenize(rest)) {
    if (std::optional<Operand> operand = parseOperand(token)) {
      syntax.operands.push_back(*operand);
      continue;
    }
    // The disassembler marks what is not valid with a comment.
    if (token.contains("/*") || token.starts_with("src_"))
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
