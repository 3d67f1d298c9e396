//===- ScalarMemory.cpp - Loads to scalar registers -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/MemoryAccess.h"
#include "Emulator/Workgroup.h"

using namespace llvm;

namespace rocq::emulator {

/// The compiler widens a scalar load up to its alignment, so it may run that
/// far past the end of a region.
static unsigned bytesToRead(const Wave &wave, uint64_t address, unsigned size) {
  const Region *region = wave.group.dispatch.memory.find(address);
  if (!region)
    return size;
  uint64_t end = region->address + region->size;
  bool isWidened = address + size > end && address % std::bit_ceil(size) == 0 &&
                   (size == 4 || address + size / 2 < end);
  return isWidened ? end - address : size;
}

static void load(Wave &wave, ArrayRef<Operand> operands, Element element,
                 int64_t offset, bool isBuffer) {
  const Operand &result = operands[0], &base = operands[1],
                &extra = operands[2];
  if (!wave.requireDefined(base, usedAsAddress) ||
      !wave.requireDefined(extra, usedAsAddress))
    return;
  uint64_t start = offset + wave.scalar(extra),
           address = wave.scalar(base) + start;
  unsigned unit = std::min(element.bytes, 4u), size = element.bytes;
  if (isBuffer) {
    Buffer buffer(wave, base);
    uint64_t limit = uint64_t(buffer.records) * std::max(buffer.stride, 1u);
    address = buffer.base + start;
    size = start < limit ? std::min<uint64_t>(limit - start, size) & -unit : 0;
  }
  address &= -uint64_t(unit);
  std::array<uint32_t, 16> words = {};
  if (size) {
    size = bytesToRead(wave, address, size);
    const std::byte *data =
        GlobalAccess(wave, GlobalAccess::Load, Scope::Workgroup)
            .locate(address, size, 0);
    if (!data)
      return;
    std::memcpy(words.data(), data, size);
  }
  if (element.isSigned)
    words[0] = SignExtend32(words[0], 8 * element.bytes);
  for (unsigned word = 0; word < result.count; ++word) {
    wave.scalars[result.first + word] = words[word];
    wave.taint.clear(result.first + word, ~uint64_t(0));
  }
}

bool bindScalarMemory(const Decoding &decoding) {
  StringRef name = decoding.name();
  bool isBuffer = name.consume_front("s_buffer_load_");
  std::optional<Element> element = isBuffer || name.consume_front("s_load_")
                                       ? Element::parse(name)
                                       : std::nullopt;
  if (!element)
    return false;
  int64_t offset = decoding.syntax.number("offset").value_or(0);
  decoding.syntax.flag("glc");
  CachePolicy::parse(decoding, /*isAtomic=*/false);
  decoding.operand(0).written();
  decoding.padOperands(3);
  decoding.instruction.queue = Queue::Scalar;
  return decoding.bind([=](Wave &wave, const Instruction &self) {
    load(wave, self.operands, *element, offset, isBuffer);
  });
}

} // namespace rocq::emulator
