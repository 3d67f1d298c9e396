//===- Instruction.h - A decoded instruction --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_INSTRUCTION_H
#define ROCQ_LIB_EMULATOR_INSTRUCTION_H

#include "Emulator/Chip.h"

#include "llvm/ADT/SmallVector.h"

#include <functional>
#include <optional>
#include <string>

namespace rocq::emulator {

struct Minifloat;
class Wave;

/// Registers are numbered in one space: the scalar ones as the ISA encodes
/// them, SCC, the vector ones, and the accumulation ones.
namespace reg {
constexpr unsigned vcc = 106, ttmp = 108, m0 = 124, exec = 126, scc = 128;
constexpr unsigned firstVector = 160, firstAccumulator = firstVector + 256;
/// Leaves room for the longest tuple to start at the last register.
constexpr unsigned end = firstAccumulator + 256 + 32;
} // namespace reg

struct Operand {
  enum Kind : uint8_t {
    /// `off`.
    Absent,
    Register,
    /// `value` holds the bits.
    Integer,
    /// An inline constant, whose bits depend on the type that reads it.
    /// `value` holds it as a double.
    Float
  };

  Kind kind = Absent;
  bool isRead = true;
  bool isWritten = false;
  bool negate = false;
  bool absolute = false;
  bool signExtend = false;
  /// The part of the register that is meant, in bits.
  uint8_t shift = 0;
  uint8_t width = 32;
  /// The wait states that CDNA needs after a vector instruction wrote it.
  uint8_t valuWait = 0;
  uint16_t first = 0;
  uint16_t count = 0;
  uint64_t value = 0;

  static Operand registers(unsigned first, unsigned count = 1) {
    return {
        .kind = Register, .first = uint16_t(first), .count = uint16_t(count)};
  }
  static Operand integer(uint64_t value) {
    return {.kind = Integer, .value = value};
  }

  bool isVector() const { return first >= reg::firstVector; }
  bool isScalar() const { return kind == Register && !isVector(); }
  unsigned end() const { return first + count; }

  void select(unsigned index, unsigned bits) {
    shift = index * bits;
    width = bits;
  }
  Operand &written() {
    isWritten = true;
    isRead = false;
    return *this;
  }
  Operand &updated() {
    isWritten = isRead = true;
    return *this;
  }
  /// Turns an inline float into the bits of an f32, or an f64 if `wide`.
  void resolve(bool wide = false);
  /// Turns an inline float into the bits of a 16-bit float.
  void resolve(const Minifloat &format);
};

/// The classes that the counters report.
enum class Unit : uint8_t {
  Matrix,
  Valu,
  Salu,
  Lds,
  Load,
  OtherMemory,
  Wait,
  Barrier,
  Nop
};

/// The queues of outstanding memory operations. All but `Scalar` complete in
/// order.
enum class Queue : uint8_t { Lds, Load, Store, Scalar, None };
constexpr unsigned queueCount = 4;

struct Instruction {
  using Action = std::function<void(Wave &, const Instruction &)>;

  Action run;
  /// As printed, then the implicit ones.
  llvm::SmallVector<Operand, 6> operands;
  Unit unit = Unit::Salu;
  Queue queue = Queue::None;
  /// Whether `run` only computes registers from registers.
  bool isPure = false;
  /// Whether it compares its second operand with its third.
  bool compares = false;
  /// Whether its results may depend on what other workgroups do meanwhile.
  bool communicates = false;
  /// How a vector result reaches the next vector instruction on CDNA.
  enum class Forwarding : uint8_t { Plain, Transcendental, Shifted, Dot };
  Forwarding forwarding = Forwarding::Plain;
  bool fallsThrough = true;
  bool jumpsIndirectly = false;
  /// A mask of the operands whose register number M0 is added to.
  uint8_t relativeOperands = 0;
  uint8_t waitStates = 1;
  uint8_t matrixCycles = 0;
  /// Whether it multiplies f32 or f64, which has timing rules of its own.
  bool isWideMatrix = false;
  uint8_t size = 4;
  /// The position in its program, and that of the branch target.
  uint32_t index = 0;
  uint32_t targetIndex = 0;
  std::optional<uint64_t> target;
  uint64_t address = 0;
  std::string text;
};

/// An instruction as LLVM prints it. The printed form is the only one whose
/// operands have a meaning that LLVM's public headers give.
class Syntax {
public:
  /// Fails on an operand that the emulator does not model.
  static std::optional<Syntax> parse(llvm::StringRef text);

  /// Without the encoding's suffix, and as CDNA spells it where RDNA only
  /// renamed the instruction.
  std::string name;
  /// "e32", "e64", "sdwa", "dpp" or empty.
  llvm::StringRef encoding;
  llvm::SmallVector<Operand, 6> operands;

  // Each of these takes the modifier away, so that one that nobody understood
  // is noticed.
  bool flag(llvm::StringRef key) { return word(key).has_value(); }
  std::optional<llvm::StringRef> word(llvm::StringRef key);
  std::optional<int64_t> number(llvm::StringRef key);
  llvm::SmallVector<unsigned, 8> list(llvm::StringRef key);
  /// A list of zeros and ones as a mask, with its first entry in bit 0.
  unsigned mask(llvm::StringRef key, unsigned absent = 0);
  void ignoreModifiers() { modifiers.clear(); }
  bool hasModifiers() const { return !modifiers.empty(); }

private:
  llvm::SmallVector<std::pair<llvm::StringRef, llvm::StringRef>, 6> modifiers;
};

/// Applies an SDWA selector such as "BYTE_1", if there is one.
void selectField(Operand &operand, std::optional<llvm::StringRef> selector);

/// The mnemonic of `text` without the encoding's suffix.
llvm::StringRef mnemonicOf(llvm::StringRef text);

/// What a family of instructions needs to give one of them its meaning.
struct Decoding {
  Syntax &syntax;
  Instruction &instruction;
  const Chip &chip;
  unsigned lanes;
  /// The first four bytes of the machine code.
  uint32_t word;

  llvm::StringRef name() const { return syntax.name; }
  /// Reads as absent past the last one.
  Operand &operand(unsigned index) const {
    if (index >= instruction.operands.size())
      instruction.operands.resize(index + 1);
    return instruction.operands[index];
  }
  unsigned operandCount() const { return instruction.operands.size(); }
  Operand &addOperand(Operand operand) const {
    return instruction.operands.emplace_back(operand);
  }
  Operand laneMask(unsigned first) const {
    return Operand::registers(first, lanes / 32);
  }
  bool bind(Instruction::Action action) const {
    instruction.run = std::move(action);
    return true;
  }
  bool bindPure(Instruction::Action action) const {
    instruction.isPure = true;
    return bind(std::move(action));
  }
};

// Each returns whether the instruction is of its family.
bool bindControl(const Decoding &decoding);
bool bindScalar(const Decoding &decoding);
bool bindVector(const Decoding &decoding);
bool bindCrossLane(const Decoding &decoding);
bool bindConversion(const Decoding &decoding);
bool bindMatrix(const Decoding &decoding);
bool bindBlockMatrix(const Decoding &decoding);
bool bindLds(const Decoding &decoding);
bool bindScalarMemory(const Decoding &decoding);
bool bindVectorMemory(const Decoding &decoding);
/// The two halves of a VOPD instruction, which read before either writes.
bool bindDual(const Decoding &decoding, Syntax &second);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_INSTRUCTION_H
