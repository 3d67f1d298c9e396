//===- Disassembler.h - From machine code to text ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_DECODE_DISASSEMBLER_H
#define ROCQ_LIB_EMULATOR_DECODE_DISASSEMBLER_H

#include "Emulator/Machine/Chip.h"

#include "llvm/Support/Error.h"

#include <memory>
#include <optional>

namespace rocq::emulator {

/// LLVM's disassembler and printer for one chip and wave size, made safe for
/// any bytes.
class Disassembler {
public:
  struct Line {
    std::string text;
    unsigned bytes;
  };

  static llvm::Expected<Disassembler> create(const Chip &chip, unsigned lanes);

  /// The instruction that `bytes` start with, if any.
  std::optional<Line> read(llvm::ArrayRef<uint8_t> bytes) const;

private:
  class Llvm;
  Disassembler(const Chip &chip, std::shared_ptr<Llvm> parts)
      : chip(chip), parts(std::move(parts)) {}

  const Chip &chip;
  std::shared_ptr<Llvm> parts;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_DECODE_DISASSEMBLER_H
