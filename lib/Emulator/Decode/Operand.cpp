//===- Operand.cpp - Registers and constants ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Decode/Operand.h"

#include "Emulator/Instructions/Minifloat.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rocq::emulator {

std::string Operand::name(unsigned reg) const {
  static constexpr std::pair<unsigned, const char *> specials[] = {
      {reg::vcc, "vcc_lo"},   {reg::vcc + 1, "vcc_hi"},   {reg::m0, "m0"},
      {reg::exec, "exec_lo"}, {reg::exec + 1, "exec_hi"}, {reg::scc, "scc"}};
  for (auto [number, special] : specials)
    if (reg == number)
      return special;
  if (isAccumulator())
    return "a" + std::to_string(reg - accumulatorBase);
  if (reg >= reg::firstVector)
    return "v" + std::to_string(reg - reg::firstVector);
  if (reg >= reg::ttmp)
    return "ttmp" + std::to_string(reg - reg::ttmp);
  return "s" + std::to_string(reg);
}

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
                                   {"a", reg::firstVector, 256},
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
    if (file.prefix == "a")
      operand.accumulatorBase = file.base;
    if (rest == ".l" || rest == ".h")
      operand.select(rest == ".h", 16);
    return operand;
  }
  return std::nullopt;
}

static std::optional<Operand> parseConstant(StringRef token) {
  StringRef magnitude = token.ltrim('-');
  if (magnitude.empty() || !isDigit(magnitude.front()))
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

std::optional<Operand> Operand::parse(StringRef token) {
  if (std::optional<Operand> constant = parseConstant(token))
    return constant;
  struct Wrapper {
    StringRef open, close;
    bool Operand::*field;
  };
  // `lit` only says how a constant is encoded, so it sets what is set already.
  static constexpr Wrapper wrappers[] = {
      {"-", "", &Operand::negate},          {"neg(", ")", &Operand::negate},
      {"|", "|", &Operand::absolute},       {"abs(", ")", &Operand::absolute},
      {"sext(", ")", &Operand::signExtend}, {"lit(", ")", &Operand::isRead}};
  for (const Wrapper &wrapper : wrappers) {
    StringRef inner = token;
    if (!inner.consume_front(wrapper.open) ||
        !inner.consume_back(wrapper.close))
      continue;
    std::optional<Operand> operand = parse(inner);
    if (operand)
      (*operand).*wrapper.field = true;
    return operand;
  }
  if (std::optional<Operand> registers = parseRegisters(token))
    return registers;
  return parseSpecial(token);
}

void Operand::select(std::optional<StringRef> selector) {
  if (selector && *selector != "DWORD")
    select(selector->back() - '0', selector->starts_with("BYTE") ? 8 : 16);
}

} // namespace rocq::emulator
