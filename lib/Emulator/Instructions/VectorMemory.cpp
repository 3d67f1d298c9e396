//===- VectorMemory.cpp - Buffer, global, flat and scratch accesses -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Ordering.h"
#include "Emulator/Instructions/MemoryAccess.h"
#include "Emulator/Machine/Workgroup.h"

#include <atomic>

using namespace llvm;

namespace rocq::emulator {
namespace {

using Sizes = GlobalAccess::Sizes;

/// A vector memory instruction.
struct MemoryInstruction {
  enum class Space : uint8_t { Buffer, Global, Flat, Scratch };

  Space space;
  GlobalAccess::Kind kind;
  Scope scope = Scope::Wave;
  Element element;
  Atomic atomic = {};
  bool loadsToLds = false;
  /// Whether a buffer access has an index, and an offset, for each lane.
  bool hasIndex = false, hasOffset = false;
  int32_t offset = 0;
  /// Operands. The scalar ones follow the address, or the data if that is
  /// later.
  std::optional<unsigned> result;
  unsigned address = 0, data = 0, base = 0;

  void operator()(Wave &wave, const Instruction &instruction) const;

private:
  bool locate(Wave &wave, ArrayRef<Operand> operands, Transfer &transfer,
              Sizes &sizes) const;
  bool locateInBuffer(Wave &wave, ArrayRef<Operand> operands,
                      Transfer &transfer, Sizes &sizes) const;
  void accessGlobal(Wave &wave, Transfer &transfer, const Sizes &sizes) const;
  void accessFlat(Wave &wave, Transfer &transfer, const Sizes &sizes) const;
  void accessLds(Wave &wave, Transfer &transfer) const;
  void accessScratch(Wave &wave, Transfer &transfer) const;
  void writeToLds(Wave &wave, Transfer &transfer) const;
};

} // namespace

bool MemoryInstruction::locateInBuffer(Wave &wave, ArrayRef<Operand> operands,
                                       Transfer &transfer, Sizes &sizes) const {
  Buffer buffer(wave, operands[base]);
  if (!wave.requireDefined(operands[base + 1], usedAsAddress, transfer.lanes))
    return false;
  if (buffer.isSwizzled) {
    wave.fail(FindingKind::UnknownInstruction,
              "the emulator does not implement swizzled buffers");
    return false;
  }
  if (wave.chip.isCdna())
    buffer.check = hasIndex && buffer.stride ? Buffer::Index : Buffer::Bytes;
  uint32_t scalarOffset = wave.scalar(operands[base + 1]);
  // Each dword is checked by itself, but an atomic as a whole.
  unsigned unit = kind == GlobalAccess::Update ? element.bytes
                                               : std::min(element.bytes, 4u);
  auto bytesBelow = [&](uint64_t start, uint64_t limit) -> unsigned {
    return start >= limit
               ? 0
               : std::min<uint64_t>(limit - start, element.bytes) & -unit;
  };
  unsigned first = operands[address].first;
  for (unsigned lane : LanesOf(transfer.lanes)) {
    uint32_t index = hasIndex ? wave.row(first)[lane] : 0;
    uint32_t start =
        (hasOffset ? wave.row(first + hasIndex)[lane] : 0) + offset;
    transfer.address[lane] =
        buffer.base + scalarOffset + uint64_t(index) * buffer.stride + start;
    if (buffer.check != Buffer::Bytes) {
      bool isInside =
          (buffer.check == Buffer::NotEmpty ? 0 : index) < buffer.records;
      sizes[lane] = !isInside ? 0
                    : buffer.check == Buffer::IndexAndOffset
                        ? bytesBelow(start, buffer.stride)
                        : element.bytes;
      continue;
    }
    sizes[lane] = bytesBelow(uint64_t(start) + scalarOffset, buffer.records);
    unsigned doubtful = bytesBelow(start, buffer.records) - sizes[lane];
    if (!doubtful || !wave.checks)
      continue;
    OriginId origin = wave.openQuestion(
        "whether the range check counts the scalar offset", lane);
    if (kind == GlobalAccess::Load)
      transfer.taint(lane, sizes[lane], doubtful, origin);
    else if (origin &&
             !wave.reportTaint(origin, "may or may not be stored", lane))
      return false;
  }
  return true;
}

bool MemoryInstruction::locate(Wave &wave, ArrayRef<Operand> operands,
                               Transfer &transfer, Sizes &sizes) const {
  const Operand &vector = operands[address];
  if (!wave.requireDefined(vector, usedAsAddress, transfer.lanes) ||
      !wave.requireDefined(operands[base], usedAsAddress, transfer.lanes))
    return false;
  if (space == Space::Buffer)
    return locateInBuffer(wave, operands, transfer, sizes);
  sizes.fill(element.bytes);
  Row spares[2];
  const Row &low = wave.source(vector, 0, spares[0]);
  const Row &high =
      wave.source(vector.count == 2 ? vector : Operand(), 1, spares[1]);
  uint64_t start = wave.scalar(operands[base]) + offset;
  uint64_t mask = lowBits(space == Space::Scratch ? 32 : 64);
  for (unsigned lane = 0; lane < wave.lanes; ++lane)
    transfer.address[lane] =
        (start + (low[lane] | uint64_t(high[lane]) << 32)) & mask;
  return true;
}

void MemoryInstruction::accessGlobal(Wave &wave, Transfer &transfer,
                                     const Sizes &sizes) const {
  GlobalAccess access(wave, kind, scope);
  if (kind == GlobalAccess::Load)
    access.load(transfer, sizes);
  else if (kind == GlobalAccess::Store)
    access.store(transfer, sizes);
  else
    access.update(atomic, transfer, sizes);
}

void MemoryInstruction::accessLds(Wave &wave, Transfer &transfer) const {
  Lds &lds = wave.group.lds;
  wave.scoreboard.issue(Queue::Lds);
  if (kind == GlobalAccess::Load)
    return lds.read(wave, transfer);
  if (kind == GlobalAccess::Store)
    return lds.write(wave, transfer);
  Transfer compare = transfer;
  for (auto *lanes : {&compare.data, &compare.undefined})
    for (Transfer::Data &words : *lanes)
      std::rotate(words.begin(), words.begin() + atomic.bytes / 4, words.end());
  lds.update(wave, atomic, transfer, compare);
}

void MemoryInstruction::accessScratch(Wave &wave, Transfer &transfer) const {
  if (kind == GlobalAccess::Load)
    wave.scratch.read(wave, transfer);
  else if (kind == GlobalAccess::Store)
    wave.scratch.write(wave, transfer);
  else
    wave.fail(FindingKind::OutOfBounds,
              "an atomic cannot access scratch memory");
}

/// Each lane's address says which memory it means.
void MemoryInstruction::accessFlat(Wave &wave, Transfer &transfer,
                                   const Sizes &sizes) const {
  uint64_t active = transfer.lanes, inLds = 0, inScratch = 0;
  for (unsigned lane : LanesOf(active)) {
    uint64_t aperture = apertureOf(transfer.address[lane]);
    if (aperture != ldsAperture && aperture != scratchAperture)
      continue;
    (aperture == ldsAperture ? inLds : inScratch) |= uint64_t(1) << lane;
    transfer.address[lane] -= aperture;
  }
  if ((transfer.lanes = active & ~inLds & ~inScratch))
    accessGlobal(wave, transfer, sizes);
  if ((transfer.lanes = inLds))
    accessLds(wave, transfer);
  if ((transfer.lanes = inScratch))
    accessScratch(wave, transfer);
  transfer.lanes = active;
}

void MemoryInstruction::writeToLds(Wave &wave, Transfer &transfer) const {
  if (!wave.requireDefined(Operand::registers(reg::m0), usedAsAddress))
    return;
  unsigned stride = element.bytes > 4 ? 16 : 4, unused = 32 - 8 * element.bytes;
  uint32_t start = wave.scalars[reg::m0] + offset;
  for (unsigned lane : LanesOf(transfer.lanes)) {
    transfer.address[lane] = start + lane * stride;
    if (element.isSigned)
      transfer.data[lane][0] =
          int32_t(transfer.data[lane][0] << unused) >> unused;
  }
  transfer.bytes = std::max(element.bytes, 4u);
  wave.group.lds.write(wave, transfer, Queue::Load);
}

void MemoryInstruction::operator()(Wave &wave,
                                   const Instruction &instruction) const {
  ArrayRef<Operand> operands = instruction.operands;
  Transfer transfer(wave.exec(), element.bytes);
  Sizes sizes;
  if (!locate(wave, operands, transfer, sizes))
    return;
  if (const auto &intercept = wave.group.dispatch.intercept;
      intercept &&
      !intercept(wave, transfer.lanes, transfer.address.data(), sizes.data()))
    return;
  if (kind != GlobalAccess::Load) {
    Element given = element;
    given.bytes <<= atomic.hasTwoOperands;
    gather(wave, operands[data].first, given, transfer);
  }
  if (space == Space::Scratch)
    accessScratch(wave, transfer);
  else if (space == Space::Flat)
    accessFlat(wave, transfer, sizes);
  else
    accessGlobal(wave, transfer, sizes);
  if (wave.state == Wave::State::Ended)
    return;
  if (loadsToLds)
    writeToLds(wave, transfer);
  else if (result)
    scatter(wave, operands[*result].first, element, transfer);
}

/// RDNA3 has no scopes: what reaches its L2 is coherent with the system. Every
/// atomic does, and a load with GLC. So does every store, but only a volatile
/// one, with DLC alone, is known to be meant so; see `Ordering::beginAccess`.
static CachePolicy parseRdna3Policy(Syntax &syntax, AccessKind kind) {
  bool glc = syntax.flag("glc"), slc = syntax.flag("slc"),
       dlc = syntax.flag("dlc");
  if (kind == AccessKind::Update)
    return {Scope::System, glc};
  bool isCoherent = kind == AccessKind::Load ? glc : dlc && !slc;
  return {isCoherent ? Scope::System : Scope::Wave, false};
}

CachePolicy CachePolicy::parse(const Decoding &decoding, AccessKind kind) {
  Syntax &syntax = decoding.syntax;
  bool isAtomic = kind == AccessKind::Update;
  if (decoding.chip.isRdna3())
    return parseRdna3Policy(syntax, kind);
  if (decoding.chip.isRdna4()) {
    std::optional<StringRef> scope = syntax.word("scope");
    // An atomic with no scope is not coherent beyond its workgroup.
    return {scope == "SCOPE_SYS"              ? Scope::System
            : scope == "SCOPE_DEV"            ? Scope::Device
            : scope == "SCOPE_SE" || isAtomic ? Scope::Workgroup
                                              : Scope::Wave,
            syntax.word("th").value_or("").contains("RETURN")};
  }
  syntax.flag("nt");
  bool low = syntax.flag("sc0"), high = syntax.flag("sc1");
  // CDNA's atomics all reach the device, and their SC0 asks for the old value.
  if (isAtomic)
    return {high ? Scope::System : Scope::Device, low};
  return {Scope(2 * high + low), false};
}

/// RDNA3 invalidates one cache at a time, and no counter follows that.
static bool bindCacheInvalidation(const Decoding &decoding) {
  bool isOuter = decoding.name() == "buffer_gl1_inv";
  if (!isOuter && decoding.name() != "buffer_gl0_inv")
    return false;
  return decoding.bind([=](Wave &wave, const Instruction &) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (wave.group.ordering && isOuter)
      wave.group.ordering->invalidateOuterCache(wave);
    else if (wave.group.ordering)
      wave.group.ordering->invalidate(wave, Scope::Workgroup);
  });
}

static bool bindFence(const Decoding &decoding) {
  StringRef name = decoding.name();
  bool writesBack =
      is_contained({"buffer_wbl2", "global_wb", "global_wbinv"}, name);
  bool invalidates =
      is_contained({"buffer_inv", "global_inv", "global_wbinv"}, name);
  if (!writesBack && !invalidates)
    return false;
  Scope scope = CachePolicy::parse(decoding, AccessKind::Load).scope;
  decoding.instruction.queue =
      writesBack && !decoding.chip.isCdna() ? Queue::Store : Queue::Load;
  return decoding.bind([=](Wave &wave, const Instruction &) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (wave.group.ordering && writesBack)
      wave.group.ordering->writeBack(wave, scope);
    if (wave.group.ordering && invalidates)
      wave.group.ordering->invalidate(wave, scope);
  });
}

static void placeOperands(const Decoding &decoding, MemoryInstruction &memory,
                          bool returns) {
  bool hasResult =
      memory.kind == GlobalAccess::Load ? !memory.loadsToLds : returns;
  if (hasResult)
    memory.result = 0;
  if (memory.space == MemoryInstruction::Space::Buffer) {
    memory.address = !memory.loadsToLds;
    memory.base = memory.address + 1;
    decoding.operand(memory.base + 1).resolve();
  } else {
    memory.address = hasResult;
    memory.data = memory.address + 1;
    memory.base = memory.data + (memory.kind != GlobalAccess::Load);
    decoding.padOperands(memory.base + 1);
  }
  if (memory.kind == GlobalAccess::Store)
    memory.element.describeSource(decoding.operand(memory.data));
  if (hasResult) {
    memory.element.describeTarget(decoding.operand(0), decoding.chip);
    decoding.operand(0).isRead = returns && memory.data == 0;
  }
  if (memory.loadsToLds)
    decoding.addOperand(Operand::registers(reg::m0));
}

bool bindVectorMemory(const Decoding &decoding) {
  if (bindFence(decoding) || bindCacheInvalidation(decoding))
    return true;
  Syntax &syntax = decoding.syntax;
  StringRef name = decoding.name();
  static constexpr StringRef spaces[] = {"buffer_", "global_", "flat_",
                                         "scratch_"};
  static constexpr StringRef kinds[] = {"load_", "store_", "atomic_"};
  auto consume = [&](StringRef prefix) { return name.consume_front(prefix); };
  const StringRef *space = find_if(spaces, consume),
                  *kind = find_if(kinds, consume);
  if (space == std::end(spaces) || kind == std::end(kinds))
    return false;
  MemoryInstruction memory{MemoryInstruction::Space(space - spaces),
                           AccessKind(kind - kinds)};
  memory.loadsToLds = name.consume_front("lds_") || syntax.flag("lds");
  if (memory.loadsToLds && !decoding.chip.isCdna())
    return false;
  bool isAtomic = memory.kind == GlobalAccess::Update;
  if (isAtomic) {
    std::optional<Atomic> atomic = Atomic::parse(name);
    if (!atomic)
      return false;
    memory.atomic = *atomic;
    memory.element.bytes = atomic->bytes;
  } else {
    std::optional<Element> element = Element::parse(name);
    if (!element || (memory.loadsToLds && memory.kind == GlobalAccess::Store))
      return false;
    memory.element = *element;
  }
  memory.hasIndex = syntax.flag("idxen");
  memory.hasOffset = syntax.flag("offen");
  memory.offset = syntax.number("offset").value_or(0);
  CachePolicy policy = CachePolicy::parse(decoding, memory.kind);
  memory.scope = policy.scope;
  placeOperands(decoding, memory, isAtomic && policy.returns);

  Instruction &instruction = decoding.instruction;
  instruction.queue =
      decoding.chip.isCdna() || memory.result ? Queue::Load : Queue::Store;
  instruction.communicates = isAtomic || (memory.scope >= Scope::Device &&
                                          memory.kind == GlobalAccess::Load);
  return decoding.bind(memory);
}

} // namespace rocq::emulator
