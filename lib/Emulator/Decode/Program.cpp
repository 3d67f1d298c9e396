//===- Program.cpp - From a kernel's descriptor to its program ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Decode/Program.h"

using namespace llvm;
using namespace llvm::amdhsa;

namespace rocq::emulator {

static void allocateRegisters(Program &program, const Chip &chip) {
  const kernel_descriptor_t &descriptor = program.descriptor;
  unsigned granule = chip.isCdna() || program.lanes == 32 ? 8 : 4;
  unsigned total =
      granule *
      (1 + AMDHSA_BITS_GET(descriptor.compute_pgm_rsrc1,
                           COMPUTE_PGM_RSRC1_GRANULATED_WORKITEM_VGPR_COUNT));
  program.vectorEnd =
      reg::firstVector + std::min(total, chip.isCdna() ? 512u : 256u);
  program.accumulatorBase =
      reg::firstVector +
      4 * (1 + AMDHSA_BITS_GET(descriptor.compute_pgm_rsrc3,
                               COMPUTE_PGM_RSRC3_GFX90A_ACCUM_OFFSET));
}

Expected<const Program &> Module::Image::program(StringRef kernel) {
  Expected<const KernelInfo &> info = object.kernel(kernel);
  if (!info)
    return info.takeError();
  std::scoped_lock lock(mutex);
  if (auto known = programs.find(&*info); known != programs.end())
    return known->second;

  Program program{*info};
  kernel_descriptor_t &descriptor = program.descriptor;
  uint64_t address = info->descriptorAddress;
  if (address > bytes.size() || bytes.size() - address < sizeof(descriptor))
    return createStringError("the descriptor of kernel '" + kernel +
                             "' lies outside the code object");
  std::memcpy(&descriptor, &bytes[address], sizeof(descriptor));
  bool isNarrow = descriptor.kernel_code_properties &
                  KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32;
  program.lanes = isNarrow && !chip.isCdna() ? 32 : 64;
  allocateRegisters(program, chip);

  uint64_t entry = address + descriptor.kernel_code_entry_byte_offset;
  // Hardware that preloads arguments skips the stub that would load them.
  if (AMDHSA_BITS_GET(descriptor.kernarg_preload, KERNARG_PRELOAD_SPEC_LENGTH))
    entry += 256;
  const auto *code = find_if(object.segments(), [&](const auto &segment) {
    return entry - segment.address < segment.bytes.size();
  });
  if (code == object.segments().end() || entry % 4 != 0)
    return createStringError("the entry of kernel '" + kernel +
                             "' lies outside the code object");
  if (Error error = decode(program, chip, *code, entry))
    return error;
  return programs.emplace(&*info, std::move(program)).first->second;
}

const Instruction *Program::at(uint64_t address) const {
  auto found = partition_point(instructions, [&](const Instruction &candidate) {
    return candidate.address < address;
  });
  return found != instructions.end() && found->address == address ? &*found
                                                                  : nullptr;
}

unsigned Program::endOfFile(unsigned reg) const {
  return reg < reg::firstVector ? reg::scc + 1 : vectorEnd;
}

} // namespace rocq::emulator
