//===- Memory.cpp - The emulated device's memory --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Emulator/Memory.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace rocq::emulator {

static constexpr uint64_t firstAddress = uint64_t(16) << 40;
static constexpr uint64_t addressLimit = uint64_t(1) << 48;
/// Wider than any 32-bit offset.
static constexpr uint64_t gap = uint64_t(8) << 30;

/// An empty region still takes an address.
static uint64_t endOf(const Region &region) {
  return region.address + std::max<uint64_t>(region.size, 1);
}

Expected<uint64_t> Memory::map(std::string name, void *data, uint64_t size,
                               bool writable) {
  uint64_t address = firstAddress;
  for (const Region &region : sorted) {
    if (SaturatingAdd(address + gap, size) <= region.address)
      break;
    address = std::max(address, alignTo(endOf(region), gap) + gap);
  }
  if (Error error = mapAt(address, std::move(name), data, size, writable))
    return error;
  return address;
}

Error Memory::mapAt(uint64_t address, std::string name, void *data,
                    uint64_t size, bool writable) {
  if (address >= addressLimit || size > addressLimit - address)
    return createStringError("'" + name +
                             "' does not fit in the 48-bit address space");
  Region added{std::move(name), static_cast<std::byte *>(data), size, address,
               writable};
  auto next = partition_point(
      sorted, [&](const Region &region) { return endOf(region) <= address; });
  if (next != sorted.end() && next->address < endOf(added))
    return createStringError(formatv("'{0}' at {1:x} overlaps '{2}'",
                                     added.name, address, next->name));
  sorted.insert(next, std::move(added));
  return Error::success();
}

const Region *Memory::find(uint64_t address) const {
  auto next = partition_point(
      sorted, [&](const Region &region) { return endOf(region) <= address; });
  return next != sorted.end() && address - next->address < next->size ? &*next
                                                                      : nullptr;
}

} // namespace rocq::emulator
