//===- CrossLane.cpp - Instructions that move data between lanes ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/CrossLane.h"

#include "Emulator/Machine/Wave.h"

using namespace llvm;

namespace rocq::emulator {

static Shuffle shuffleBy(function_ref<int(int lane)> source) {
  Shuffle shuffle;
  for (unsigned lane = 0; lane < maxLanes; ++lane) {
    int from = source(lane);
    shuffle.from[lane] = unsigned(from) < maxLanes ? from : Shuffle::nowhere;
  }
  return shuffle;
}

static std::optional<Shuffle> parsePattern(Syntax &syntax) {
  for (StringRef key : {"quad_perm", "dpp8"})
    if (SmallVector<unsigned, 8> order = syntax.list(key); !order.empty())
      return shuffleBy([&](int lane) {
        return lane - lane % order.size() + order[lane % order.size()];
      });
  struct Pattern {
    StringRef key;
    int (*source)(int lane, int n);
  };
  static constexpr auto share = [](int l, int n) { return (l & ~15) + n; };
  static constexpr Pattern patterns[] = {
      {"row_shl", [](int l, int n) { return l % 16 + n < 16 ? l + n : -1; }},
      {"row_shr", [](int l, int n) { return l % 16 >= n ? l - n : -1; }},
      {"row_ror", [](int l, int n) { return (l & ~15) + ((l - n) & 15); }},
      {"row_mirror", [](int l, int) { return l ^ 15; }},
      {"row_half_mirror", [](int l, int) { return l ^ 7; }},
      {"row_xmask", [](int l, int n) { return l ^ n; }},
      {"row_share", share},
      {"row_newbcast", share},
      {"row_bcast", [](int l, int n) { return (l & ~n) - 1; }},
      {"wave_shl", [](int l, int) { return l + 1; }},
      {"wave_shr", [](int l, int) { return l - 1; }},
      {"wave_rol", [](int l, int) { return (l + 1) & 63; }},
      {"wave_ror", [](int l, int) { return (l - 1) & 63; }}};
  for (const Pattern &pattern : patterns)
    if (std::optional<StringRef> text = syntax.word(pattern.key)) {
      int n = 0;
      text->getAsInteger(0, n);
      return shuffleBy([&](int lane) { return pattern.source(lane, n); });
    }
  return std::nullopt;
}

std::optional<Shuffle> Shuffle::parse(Syntax &syntax) {
  std::optional<Shuffle> shuffle = parsePattern(syntax);
  if (!shuffle)
    return std::nullopt;
  std::optional<int64_t> rows = syntax.number("row_mask");
  unsigned banks = syntax.number("bank_mask").value_or(0xF);
  for (unsigned lane = 0; lane < maxLanes; ++lane)
    if (!hasBit(rows.value_or(0xF), lane / 16) || !hasBit(banks, lane / 4 % 4))
      shuffle->enabled &= ~(uint64_t(1) << lane);
  // DPP8 has no masks, and always fills with zero.
  shuffle->fillsZero = syntax.flag("bound_ctrl") || !rows;
  shuffle->readsInactive = syntax.flag("fi");
  return shuffle;
}

uint64_t Shuffle::apply(const Row &source, uint64_t exec, Row &result) const {
  uint64_t readable = readsInactive ? ~uint64_t(0) : exec, valid = 0;
  for (unsigned lane = 0; lane < maxLanes; ++lane) {
    bool isValid = from[lane] != nowhere && hasBit(readable, from[lane]);
    result[lane] = isValid ? source[from[lane]] : 0;
    valid |= uint64_t(isValid) << lane;
  }
  return exec & enabled & (fillsZero ? ~uint64_t(0) : valid);
}

static void shuffleInto(Wave &wave, const Shuffle &shuffle, const Operand &to,
                        const Operand &from) {
  Row result;
  uint64_t mask = shuffle.apply(wave.row(from.first), wave.exec(), result);
  wave.write(to.first, result, mask);
}

static bool bindLaneAccess(const Decoding &decoding) {
  StringRef name = decoding.name();
  bool readsFirst = name == "v_readfirstlane_b32";
  bool writes = name == "v_writelane_b32";
  if (!readsFirst && !writes && name != "v_readlane_b32")
    return false;
  decoding.operand(0).written();
  decoding.operand(1).resolve();
  if (writes)
    return decoding.bindPure([](Wave &wave, const Instruction &self) {
      unsigned lane = wave.scalar(self.operands[2]) % wave.lanes;
      wave.row(self.operands[0].first)[lane] = wave.scalar(self.operands[1]);
    });
  decoding.operand(1).valuWait = 1;
  return decoding.bindPure([readsFirst](Wave &wave, const Instruction &self) {
    uint64_t lane = readsFirst ? std::countr_zero(wave.exec())
                               : wave.scalar(self.operands[2]);
    Row spare;
    wave.setScalar(self.operands[0],
                   wave.source(self.operands[1], 0, spare)[lane % wave.lanes]);
  });
}

/// Exchanges lanes of the first register that have `distance` set in their
/// number with the lanes of the second that do not, or all if it is zero.
static bool bindSwap(const Decoding &decoding, unsigned distance) {
  for (unsigned index : {0, 1})
    decoding.operand(index).updated().valuWait = distance ? crossingWait : 0;
  bool readsInactive = decoding.syntax.flag("fi");
  bool isOpen = decoding.syntax.flag("bound_ctrl") && !readsInactive;
  return decoding.bindPure([=](Wave &wave, const Instruction &self) {
    const Operand &a = self.operands[0], &b = self.operands[1];
    Row first = wave.row(a.first), second = wave.row(b.first);
    for (unsigned lane = 0; lane < wave.lanes; ++lane)
      if ((lane & distance) == distance) {
        uint32_t old = first[lane];
        first[lane] = second[lane ^ distance] >> b.shift << a.shift;
        second[lane ^ distance] = old >> a.shift << b.shift;
      }
    wave.write(a.first, first, wave.exec(), lowBits(a.width) << a.shift);
    wave.write(b.first, second, wave.exec(), lowBits(b.width) << b.shift);
    for (unsigned lane : LanesOf(isOpen ? wave.exec() : 0))
      if (!hasBit(wave.exec(), lane ^ distance))
        wave.taint.add(
            (lane & distance ? a : b).first, lane, ~0u,
            wave.openQuestion(
                "what a swap with bound_ctrl reads from an inactive lane",
                lane));
  });
}

/// `v_permlane16` selects within a row, and `v_permlanex16` from the other.
static bool bindRowSelect(const Decoding &decoding) {
  StringRef name = decoding.name();
  if (!name.consume_front("v_permlane"))
    return false;
  unsigned crossing = name.consume_front("x") ? 16 : 0;
  bool isVariable = name == "16_var_b32";
  if (!isVariable && name != "16_b32")
    return false;
  unsigned options = decoding.syntax.mask("op_sel");
  decoding.operand(0).written();
  decoding.operand(2).resolve();
  decoding.operand(3).resolve();
  return decoding.bindPure([=](Wave &wave, const Instruction &self) {
    uint64_t selectors = uint32_t(wave.scalar(self.operands[2])) |
                         wave.scalar(self.operands[3]) << 32;
    Shuffle shuffle = shuffleBy([&](int lane) {
      uint64_t selector = isVariable ? wave.row(self.operands[2].first)[lane]
                                     : selectors >> 4 * (lane % 16);
      return ((lane & ~15) ^ crossing) + selector % 16;
    });
    shuffle.readsInactive = options & 1;
    shuffle.fillsZero = options & 2;
    shuffleInto(wave, shuffle, self.operands[0], self.operands[1]);
  });
}

static bool bindSwizzle(const Decoding &decoding) {
  unsigned code = decoding.firstWord & 0xFFFF;
  Shuffle shuffle = shuffleBy([&](unsigned lane) -> unsigned {
    unsigned low = code & 31, middle = code >> 5 & 31, high = code >> 10 & 31;
    unsigned base = lane & 32;
    if (code >= 0xE000)
      return base | reverseBits(uint8_t(lane << 3)) >> std::popcount(low) |
             (lane & low);
    if (code >= 0xC000)
      return base | (lane & low) |
             ((lane + (high & 1 ? -middle : middle)) & ~low & 31);
    if (code >= 0x8000)
      return (lane & ~3) | (code >> 2 * (lane & 3) & 3);
    return base | (((lane & low) | middle) ^ high);
  });
  shuffle.fillsZero = true;
  decoding.syntax.word("offset");
  return decoding.bindPure([shuffle](Wave &wave, const Instruction &self) {
    shuffleInto(wave, shuffle, self.operands[0], self.operands[1]);
  });
}

/// These use the crossbar of LDS, but none of its memory.
static bool bindCrossbar(const Decoding &decoding) {
  StringRef name = decoding.name();
  bool pushes = name == "ds_permute_b32";
  bool readsInactive = name == "ds_bpermute_fi_b32";
  if (!pushes && !readsInactive && name != "ds_bpermute_b32" &&
      name != "ds_swizzle_b32")
    return false;
  decoding.instruction.queue = Queue::Lds;
  decoding.operand(0).written();
  if (name == "ds_swizzle_b32")
    return bindSwizzle(decoding);
  uint32_t offset = decoding.syntax.number("offset").value_or(0);
  return decoding.bindPure([=](Wave &wave, const Instruction &self) {
    const Row &addresses = wave.row(self.operands[1].first);
    Shuffle shuffle{.fillsZero = true, .readsInactive = readsInactive};
    shuffle.from.fill(Shuffle::nowhere);
    for (unsigned lane : LanesOf(wave.exec())) {
      unsigned other = (addresses[lane] + offset) / 4 & (wave.lanes - 1);
      shuffle.from[pushes ? other : lane] = pushes ? lane : other;
    }
    shuffleInto(wave, shuffle, self.operands[0], self.operands[2]);
  });
}

bool bindCrossLane(const Decoding &decoding) {
  StringRef name = decoding.name();
  if (name == "v_swap_b32" || name == "v_swap_b16")
    return bindSwap(decoding, 0);
  if (name == "v_permlane16_swap_b32")
    return bindSwap(decoding, 16);
  if (name == "v_permlane32_swap_b32")
    return bindSwap(decoding, 32);
  if (name == "v_permlane64_b32") {
    Shuffle shuffle = shuffleBy([](int lane) { return lane ^ 32; });
    shuffle.readsInactive = true;
    decoding.operand(0).written();
    return decoding.bindPure([shuffle](Wave &wave, const Instruction &self) {
      if (wave.lanes == maxLanes)
        shuffleInto(wave, shuffle, self.operands[0], self.operands[1]);
    });
  }
  return bindLaneAccess(decoding) || bindRowSelect(decoding) ||
         bindCrossbar(decoding);
}

} // namespace rocq::emulator
