//===- ScalarMemory.cpp - Scalar loads, stores and atomics ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/MemoryAccess.h"
#include "Emulator/Machine/Workgroup.h"

#include "llvm/ADT/Hashing.h"

using namespace llvm;

namespace rocq::emulator {
namespace {

/// Its operands are the data, the base and an offset.
struct ScalarAccess {
  GlobalAccess::Kind kind;
  Scope scope = Scope::Wave;
  Element element;
  Atomic atomic = {};
  bool isBuffer = false;
  int64_t offset = 0;

  void operator()(Wave &wave, const Instruction &instruction) const;

private:
  void load(Wave &wave, const Operand &result, uint64_t address,
            unsigned size) const;
  void write(Wave &wave, const Operand &data, uint64_t address,
             unsigned size) const;
};

} // namespace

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

static void define(Wave &wave, unsigned first, ArrayRef<uint32_t> words) {
  for (auto [index, word] : enumerate(words)) {
    wave.scalars[first + index] = word;
    wave.taint.clear(first + index, ~uint64_t(0));
  }
}

void ScalarAccess::load(Wave &wave, const Operand &result, uint64_t address,
                        unsigned size) const {
  std::array<uint32_t, 16> words = {};
  if (size)
    GlobalAccess(wave, kind, scope)
        .load(address, bytesToRead(wave, address, size), words.data());
  if (element.isSigned)
    words[0] = SignExtend32(words[0], 8 * element.bytes);
  define(wave, result.first, ArrayRef(words).take_front(result.count));
  if (scope >= Scope::Device)
    wave.poll(hash_combine(address, hash_combine_range(words)));
}

void ScalarAccess::write(Wave &wave, const Operand &data, uint64_t address,
                         unsigned size) const {
  if (!wave.requireDefined(data, "is stored to global memory"))
    return;
  Transfer transfer(/*lanes=*/1, element.bytes);
  transfer.address[0] = address;
  transfer.data[0] = {};
  std::copy_n(&wave.scalars[data.first], data.count, transfer.data[0].begin());
  GlobalAccess::Sizes sizes = {uint8_t(size)};
  GlobalAccess access(wave, kind, scope);
  if (kind == GlobalAccess::Store)
    return access.store(transfer, sizes);
  access.update(atomic, transfer, sizes);
  if (data.isWritten)
    define(wave, data.first,
           ArrayRef(transfer.data[0]).take_front(atomic.bytes / 4));
}

void ScalarAccess::operator()(Wave &wave,
                              const Instruction &instruction) const {
  const Operand &data = instruction.operands[0],
                &base = instruction.operands[1],
                &extra = instruction.operands[2];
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
  if (uint8_t bytes = size;
      wave.group.dispatch.intercept &&
      !wave.group.dispatch.intercept(wave, /*lanes=*/1, &address, &bytes))
    return;
  if (kind == GlobalAccess::Load)
    load(wave, data, address, size);
  else
    write(wave, data, address, size);
}

bool bindScalarMemory(const Decoding &decoding) {
  StringRef name = decoding.name();
  bool isBuffer = name.consume_front("s_buffer_");
  if (!isBuffer && !name.consume_front("s_"))
    return false;
  ScalarAccess access{.kind = GlobalAccess::Load, .isBuffer = isBuffer};
  bool isAtomic = name.consume_front("atomic_");
  if (isAtomic) {
    std::optional<Atomic> atomic = Atomic::parse(name);
    if (!atomic)
      return false;
    access.kind = GlobalAccess::Update;
    access.atomic = *atomic;
    access.element.bytes = atomic->bytes;
  } else {
    if (name.consume_front("store_"))
      access.kind = GlobalAccess::Store;
    else if (!name.consume_front("load_"))
      return false;
    std::optional<Element> element = Element::parse(name);
    if (!element)
      return false;
    access.element = *element;
  }
  access.offset = decoding.syntax.number("offset").value_or(0);
  // GLC goes past the scalar cache. On an atomic, it asks for the old value.
  bool isCoherent = decoding.syntax.flag("glc");
  access.scope = CachePolicy::parse(decoding, access.kind).scope;
  if (isCoherent)
    access.scope = std::max(
        access.scope, decoding.chip.isRdna3() ? Scope::System : Scope::Device);
  if (access.kind == GlobalAccess::Load)
    decoding.operand(0).written();
  else if (isAtomic && isCoherent)
    decoding.operand(0).updated();
  decoding.padOperands(3);
  decoding.instruction.queue = Queue::Scalar;
  decoding.instruction.communicates =
      access.scope >= Scope::Device && access.kind != GlobalAccess::Store;
  return decoding.bind(access);
}

} // namespace rocq::emulator
