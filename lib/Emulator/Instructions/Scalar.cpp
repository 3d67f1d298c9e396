//===- Scalar.cpp - Scalar integer instructions ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Decoding.h"
#include "Emulator/Machine/Wave.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace rocq::emulator {
namespace {

enum class Scc : uint8_t { Unused, Read, Written, Updated, IfNotZero };

struct ScalarOperation {
  uint64_t (*apply)(uint64_t a, uint64_t b, bool &scc);
  Scc scc;
};

/// The operations on `T`, by their mnemonic without "s_" and the last type.
template <typename T>
class ScalarTable : public StringMap<ScalarOperation> {
public:
  ScalarTable();

private:
  using Unsigned = std::make_unsigned_t<T>;
  static constexpr unsigned bits = 8 * sizeof(T);

  template <typename F>
  void add(StringRef name, Scc use, F) {
    auto apply = [](uint64_t a, uint64_t b, bool &scc) -> uint64_t {
      if constexpr (std::is_invocable_v<F, T, T, bool &>)
        return Unsigned(F()(T(a), T(b), scc));
      else
        return Unsigned(F()(T(a), T(b)));
    };
    try_emplace(name, ScalarOperation{apply, use});
  }
  void alias(StringRef name, StringRef known) {
    try_emplace(name, lookup(known));
  }
};

} // namespace

template <typename T>
ScalarTable<T>::ScalarTable() {
  using enum Scc;
  // SCC is the carry of an unsigned sum, and the overflow of a signed one.
  constexpr Scc carry = bits == 32 ? Written : Unused;
  add("add", carry, [](T a, T b, bool &scc) {
    scc = __builtin_add_overflow(a, b, &a);
    return a;
  });
  add("sub", carry, [](T a, T b, bool &scc) {
    scc = __builtin_sub_overflow(a, b, &a);
    return a;
  });
  add("mul", Unused, [](T a, T b) { return a * b; });
  add("mov", Unused, [](T a, T) { return a; });
  add("cselect", Read, [](T a, T b, bool &scc) { return scc ? a : b; });
  add("not", IfNotZero, [](T a, T) { return ~a; });
  add("and", IfNotZero, [](T a, T b) { return a & b; });
  add("or", IfNotZero, [](T a, T b) { return a | b; });
  add("xor", IfNotZero, [](T a, T b) { return a ^ b; });
  add("nand", IfNotZero, [](T a, T b) { return ~(a & b); });
  add("nor", IfNotZero, [](T a, T b) { return ~(a | b); });
  add("xnor", IfNotZero, [](T a, T b) { return ~(a ^ b); });
  add("andn1", IfNotZero, [](T a, T b) { return ~a & b; });
  add("andn2", IfNotZero, [](T a, T b) { return a & ~b; });
  add("orn1", IfNotZero, [](T a, T b) { return ~a | b; });
  add("orn2", IfNotZero, [](T a, T b) { return a | ~b; });
  add("lshl", IfNotZero, [](T a, T b) { return a << (b & (bits - 1)); });
  add("lshr", IfNotZero, [](T a, T b) { return a >> (b & (bits - 1)); });
  alias("ashr", "lshr");
  add("bfm", Unused,
      [](T a, T b) { return lowBits(a & (bits - 1)) << (b & (bits - 1)); });
  add("bfe", IfNotZero, [](T a, T b) -> T {
    unsigned width = std::min<unsigned>(b >> 16 & 0x7F, bits);
    a >>= b & (bits - 1);
    return width ? T(a << (bits - width)) >> (bits - width) : 0;
  });
  add("brev", Unused, [](T a, T) { return reverseBits(Unsigned(a)); });
  add("bitset0", Unused,
      [](T a, T b) { return b & ~(T(1) << (a & (bits - 1))); });
  add("bitset1", Unused, [](T a, T b) { return b | T(1) << (a & (bits - 1)); });
  add("bcnt0_i32", IfNotZero,
      [](T a, T) { return std::popcount(Unsigned(~a)); });
  add("bcnt1_i32", IfNotZero,
      [](T a, T) { return std::popcount(Unsigned(a)); });
  add("ff0_i32", Unused,
      [](T a, T) { return ~a ? std::countr_one(Unsigned(a)) : -1; });
  add("ff1_i32", Unused,
      [](T a, T) { return a ? std::countr_zero(Unsigned(a)) : -1; });
  alias("ctz_i32", "ff1_i32");
  add("flbit", Unused, [](T a, T) {
    if (std::is_signed_v<T> && a >> (bits - 1))
      a = ~a;
    return a ? std::countl_zero(Unsigned(a)) : -1;
  });
  for (StringRef name : {"flbit_i32", "clz_i32", "cls", "cls_i32"})
    alias(name, "flbit");
  add("wqm", IfNotZero, [](T a, T) {
    return ((a | a >> 1 | a >> 2 | a >> 3) & T(0x1111111111111111)) * 15;
  });

  add("quadmask", IfNotZero, [](T a, T) {
    T mask = 0;
    for (unsigned quad = 0; quad < bits / 4; ++quad)
      mask |= T((a >> 4 * quad & 15) != 0) << quad;
    return mask;
  });

  add("cmp_eq", IfNotZero, [](T a, T b) { return a == b; });
  add("cmp_lg", IfNotZero, [](T a, T b) { return a != b; });
  add("bitcmp0", IfNotZero,
      [](T a, T b) { return ~a >> (b & (bits - 1)) & 1; });
  add("bitcmp1", IfNotZero, [](T a, T b) { return a >> (b & (bits - 1)) & 1; });
  if constexpr (bits == 32) {
    add("cmp_lt", IfNotZero, [](T a, T b) { return a < b; });
    add("cmp_le", IfNotZero, [](T a, T b) { return a <= b; });
    add("cmp_gt", IfNotZero, [](T a, T b) { return a > b; });
    add("cmp_ge", IfNotZero, [](T a, T b) { return a >= b; });
    add("min", Written,
        [](T a, T b, bool &scc) { return (scc = a < b) ? a : b; });
    add("max", Written,
        [](T a, T b, bool &scc) { return (scc = a >= b) ? a : b; });
    add("mul_hi", Unused,
        [](T a, T b) { return int64_t(a) * int64_t(b) >> 32; });
  }
  if constexpr (std::is_same_v<T, int32_t>) {
    add("abs", IfNotZero, [](T a, T) { return a < 0 ? -a : a; });
    add("absdiff", IfNotZero,
        [](T a, T b) { return a - b < 0 ? b - a : a - b; });
  }
  if constexpr (std::is_same_v<T, uint32_t>) {
    static constexpr auto withCarry = [](uint64_t sum, bool &scc) {
      scc = sum >> 32;
      return sum;
    };
    add("addc", Updated,
        [](uint64_t a, T b, bool &scc) { return withCarry(a + b + scc, scc); });
    add("subb", Updated,
        [](uint64_t a, T b, bool &scc) { return withCarry(a - b - scc, scc); });
    add("lshl1_add", Written,
        [](uint64_t a, T b, bool &scc) { return withCarry(2 * a + b, scc); });
    add("lshl2_add", Written,
        [](uint64_t a, T b, bool &scc) { return withCarry(4 * a + b, scc); });
    add("lshl3_add", Written,
        [](uint64_t a, T b, bool &scc) { return withCarry(8 * a + b, scc); });
    add("lshl4_add", Written,
        [](uint64_t a, T b, bool &scc) { return withCarry(16 * a + b, scc); });
    add("sext_i32_i8", Unused, [](T a, T) { return int8_t(a); });
    add("sext_i32_i16", Unused, [](T a, T) { return int16_t(a); });
    add("pack_ll_b32_b16", Unused,
        [](T a, T b) { return (a & 0xFFFF) | b << 16; });
    add("pack_lh_b32_b16", Unused,
        [](T a, T b) { return (a & 0xFFFF) | (b & 0xFFFF0000); });
    add("pack_hl_b32_b16", Unused, [](T a, T b) { return a >> 16 | b << 16; });
    add("pack_hh_b32_b16", Unused,
        [](T a, T b) { return a >> 16 | (b & 0xFFFF0000); });
  }
}

static std::optional<ScalarOperation> findScalar(StringRef stem,
                                                 StringRef type) {
  static const ScalarTable<uint32_t> u32;
  static const ScalarTable<int32_t> i32;
  static const ScalarTable<uint64_t> u64;
  static const ScalarTable<int64_t> i64;
  const StringMap<ScalarOperation> *table = &u32;
  std::string name = stem.str();
  if (type == "i32")
    table = &i32;
  else if (type == "i64")
    table = &i64;
  else if (type == "u64" || type == "b64")
    table = &u64;
  else if (type != "u32" && type != "b32")
    name += "_" + type.str();
  auto found = table->find(name);
  return found == table->end() ? std::nullopt : std::optional(found->second);
}

/// Such as `s_and_saveexec_b64`: combines its source with EXEC.
static bool bindExecUpdate(const Decoding &decoding, ScalarOperation operation,
                           unsigned words, bool savesOld) {
  decoding.operand(0).written();
  decoding.addOperand(Operand::registers(reg::exec, words).updated());
  decoding.addOperand(Operand::registers(reg::scc).written());
  return decoding.bindPure([=](Wave &wave, const Instruction &self) {
    bool unused = false;
    uint64_t old = wave.scalar(self.operands[2]);
    uint64_t exec = operation.apply(wave.scalar(self.operands[1]), old, unused);
    wave.setScalar(self.operands[2], exec);
    wave.setScalar(self.operands[0], savesOld ? old : exec);
    wave.scalars[reg::scc] = exec != 0;
  });
}

bool bindScalar(const Decoding &decoding) {
  StringRef name = decoding.name();
  if (!name.consume_front("s_"))
    return false;
  auto [fullStem, type] = name.rsplit('_');
  std::string stem = fullStem.str();
  bool isWide = type.ends_with("64");

  // Forms with a 16-bit constant, and forms that move by M0, reuse the others.
  bool hasShortConstant =
      is_contained({"movk", "cmovk", "addk", "mulk"}, stem) ||
      stem.starts_with("cmpk_");
  if (hasShortConstant)
    stem.erase(stem.find('k'), 1);
  unsigned relativeOperands = stem == "movreld" ? 1 : stem == "movrels" ? 2 : 0;
  bool isConditional = stem == "cmov";
  bool readsResult = isConditional || stem.starts_with("bitset") ||
                     (hasShortConstant && (stem == "add" || stem == "mul"));
  StringRef key = relativeOperands ? "mov"
                  : isConditional  ? "cselect"
                                   : StringRef(stem);
  bool savesExec = key.consume_back("_saveexec");
  bool writesExec = savesExec || key.consume_back("_wrexec");
  std::optional<ScalarOperation> found = findScalar(key, type);
  if (!found)
    return false;

  for (Operand &operand : decoding.instruction.operands) {
    operand.resolve(isWide);
    if (operand.kind != Operand::Integer)
      continue;
    if (hasShortConstant)
      operand.value =
          type == "u32" ? uint16_t(operand.value) : int16_t(operand.value);
    else if (type == "i64" && isUInt<32>(operand.value))
      operand.value = int32_t(operand.value);
  }
  if (writesExec)
    return bindExecUpdate(decoding, *found, isWide ? 2 : 1, savesExec);

  auto &operands = decoding.instruction.operands;
  decoding.instruction.compares = key.starts_with("cmp_");
  if (key.starts_with("cmp_") || key.starts_with("bitcmp"))
    operands.insert(operands.begin(), Operand());
  readsResult ? decoding.operand(0).updated() : decoding.operand(0).written();
  unsigned second = readsResult ? 0 : 2;
  decoding.padOperands(3);
  if (found->scc != Scc::Unused) {
    Operand &scc = decoding.addOperand(Operand::registers(reg::scc));
    scc.isRead = found->scc == Scc::Read || found->scc == Scc::Updated;
    scc.isWritten = found->scc != Scc::Read;
  }
  decoding.instruction.relativeOperands = relativeOperands;
  return decoding.bindPure([operation = *found,
                            second](Wave &wave, const Instruction &self) {
    bool scc = wave.scalars[reg::scc];
    uint64_t result = operation.apply(wave.scalar(self.operands[1]),
                                      wave.scalar(self.operands[second]), scc);
    wave.setScalar(self.operands[0], result);
    if (operation.scc != Scc::Unused)
      wave.scalars[reg::scc] =
          operation.scc == Scc::IfNotZero ? result != 0 : scc;
  });
}

} // namespace rocq::emulator
