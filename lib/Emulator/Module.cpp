//===- Module.cpp - Loads a code object -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Decode/Program.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using namespace llvm;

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

} // namespace rocq::emulator
