//===- Module.cpp - Loads a code object -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Program.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using namespace llvm;
using namespace llvm::amdhsa;

namespace rocq::emulator {

static constexpr uint64_t maxImageBytes = 256 << 20;

Expected<Module> Module::load(CodeObject object) {
  std::vector<StringRef> names;
  for (const Chip &chip : chips()) {
    names.push_back(chip.name);
    if (chip.name != object.chip())
      continue;
    auto image = std::make_shared<Image>(std::move(object), chip);
    if (Error error = image->load())
      return error;
    return Module(std::move(image));
  }
  return createStringError("the code object is for " + object.chip() +
                           ", but the emulator runs " + join(names, ", "));
}

const CodeObject &Module::codeObject() const { return loaded->object; }

Error Module::Image::load() {
  uint64_t size = 0;
  for (const CodeObject::Segment &segment : object.segments())
    size = std::max(size, segment.address + segment.size);
  if (size > maxImageBytes)
    return createStringError("the code object takes " + Twine(size) +
                             " bytes of memory; the limit is " +
                             Twine(maxImageBytes));
  bytes.resize(size);
  for (const CodeObject::Segment &segment : object.segments()) {
    uint8_t *start = bytes.data() + segment.address;
    copy(segment.bytes, start);
    if (Error error = memory.mapAt(imageBase + segment.address, "code object",
                                   start, segment.size, segment.writable))
      return error;
  }
  for (const CodeObject::Relocation &relocation : object.relocations()) {
    if (size < 8 || relocation.address > size - 8)
      return createStringError("a relocation lies outside the code object");
    support::endian::write64le(&bytes[relocation.address],
                               imageBase + relocation.target);
  }
  return Error::success();
}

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
