//===- Recorder.cpp - Records the steps of workgroups ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/Recorder.h"

using namespace llvm;

namespace rocq::emulator {

Recorder::Recorder(Dispatch &dispatch, Recording &recording, BitVector steering)
    : tally(dispatch.emptyTally()), dispatch(dispatch), recording(recording),
      steering(std::move(steering)), skippedStores(recording.regions.size()) {
  dispatch.intercept = std::bind_front(&Recorder::intercept, this);
  for (unsigned index : this->steering.set_bits()) {
    const Operation &operation = recording.operations[index];
    steersByLds |= operation.kind == Operation::Lds && operation.reads;
  }
}

Recorder::~Recorder() {
  dispatch.intercept = nullptr;
  undoStores();
}

void Recorder::undoStores() {
  for (const Overwritten &old : reverse(overwritten))
    std::memcpy(old.place, old.bytes.data(), old.size);
  overwritten.clear();
}

bool Recorder::communicates() const {
  return any_of(steering.set_bits(), [&](unsigned index) {
    return dispatch.program.instructions[index].communicates;
  });
}

bool Recorder::findMissed(BitVector &known) const {
  bool found = false;
  for (uint32_t instruction : missed)
    known[instruction] = found = true;
  // A value may also pass through a region that the kernel steers by.
  for (auto [traffic, skipped] : zip(tally.traffic, skippedStores))
    if (traffic.read.bytes)
      for (uint32_t store : skipped)
        known[store] = found = true;
  return found;
}

void Recorder::save(uint64_t address, unsigned size) {
  const Region *region = dispatch.memory.find(address);
  if (!region || !region->writable ||
      address + size > region->address + region->size)
    return;
  Overwritten &old = overwritten.emplace_back();
  old.place = region->data + (address - region->address);
  old.size = size;
  std::memcpy(old.bytes.data(), old.place, size);
}

/// The lanes of a wave are interleaved in scratch memory, a dword each.
static uint64_t placeInScratch(const Wave &wave, uint32_t offset, unsigned lane,
                               unsigned size) {
  return scratchAperture + (uint64_t(wave.index) << 32) +
         uint64_t(offset) * wave.lanes + lane * size;
}

bool Recorder::intercept(const Wave &wave, uint64_t lanes,
                         const uint64_t *addresses, const uint8_t *sizes) {
  uint32_t index = wave.current->index;
  const Operation &operation = recording.operations[index];
  bool runs = steering[index];
  Access &access = current->accesses.back();
  SmallVector<uint64_t, 2 * maxLanes> lines;
  uint64_t low = UINT64_MAX, high = 0;
  for (unsigned lane : LanesOf(lanes)) {
    uint64_t address = addresses[lane], aperture = apertureOf(address);
    uint8_t size = sizes[lane];
    if (!size || aperture == ldsAperture)
      continue;
    if (operation.space == Operation::Space::Scratch ||
        aperture == scratchAperture)
      address = placeInScratch(wave, address, lane, size);
    else if (runs && operation.writes)
      save(address, size);
    access.bytes += size;
    access.laneBytes = std::max(access.laneBytes, size);
    low = std::min(low, address);
    high = std::max(high, address + size);
    for (uint64_t byte : {address, address + size - 1})
      if (lines.empty() || lines.back() != byte / cacheLineBytes)
        lines.push_back(byte / cacheLineBytes);
  }
  if (!is_sorted(lines))
    std::sort(lines.begin(), lines.end());
  access.address = low;
  access.firstLine = current->lines.size();
  access.lineCount = unique(lines) - lines.begin();
  append_range(current->lines, ArrayRef(lines).take_front(access.lineCount));

  if (const Region *region = dispatch.memory.find(low)) {
    access.region = region - dispatch.memory.regions().data();
    RegionFlows &flows = recording.regions[access.region];
    Flow &flow = operation.writes ? flows.written : flows.read;
    flow.low = std::min(flow.low, low);
    flow.high =
        std::max(flow.high, std::min(high, region->address + region->size));
    if (operation.writes && !runs)
      skippedStores[access.region].insert(index);
  }
  return runs;
}

unsigned Recorder::ldsConflicts(const Wave &wave,
                                const Instruction &instruction) {
  const Operation &operation = recording.operations[instruction.index];
  const Row &base = wave.row(instruction.operands[operation.ldsAddress].first);
  KnownConflicts &known = conflicts[{instruction.index, wave.index}];
  if (known.lanes == wave.exec() &&
      std::equal(base.begin(), base.begin() + wave.lanes,
                 known.addresses.begin()))
    return known.cycles;
  known = {base, wave.exec()};
  unsigned bytes = operation.elementBytes, alignment = std::bit_ceil(bytes);
  unsigned phases = divideCeil(wave.lanes * bytes, 4 * wave.chip.ldsBanks);
  for (uint32_t offset : operation.ldsOffsets) {
    Transfer transfer(wave.exec(), bytes);
    bool isAligned = true;
    for (unsigned lane : LanesOf(transfer.lanes)) {
      transfer.address[lane] = base[lane] + offset;
      isAligned &= transfer.address[lane] % alignment == 0;
    }
    // An access that is not aligned is served one lane at a time.
    known.cycles += isAligned
                        ? bankConflicts(wave.chip, transfer, !operation.writes)
                        : wave.lanes - phases;
  }
  return known.cycles;
}

/// Drops the last round of a short loop that polls one place. How often it
/// spins here says nothing about hardware.
static void dropSpin(const Trace &trace, std::vector<Step> &steps) {
  constexpr size_t longestSpin = 64;
  Step last = steps.back();
  ArrayRef<Step> earlier = ArrayRef(steps).drop_back().take_back(longestSpin);
  for (const Step &step : reverse(earlier))
    if (step.instruction == last.instruction) {
      if (step.detail != Step::skipped &&
          trace.accesses[step.detail].address ==
              trace.accesses[last.detail].address)
        steps.resize(&step - steps.data() + 1);
      return;
    }
}

void Recorder::run(Wave &wave, std::vector<Step> &steps, StaleState &stale) {
  constexpr unsigned turnLength = 512;
  for (unsigned done = 0;
       done < turnLength && wave.state == Wave::State::Running; ++done) {
    uint32_t index = wave.next;
    const Instruction &instruction = dispatch.program.instructions[index];
    const Operation &operation = recording.operations[index];
    Step &step = steps.emplace_back(index);
    bool runs = steering[index];
    bool isSkipped = wave.skips(instruction);
    if (!isSkipped)
      stale.waves[wave.index].follow(instruction, operation, runs, wave,
                                     missed);
    if (isSkipped) {
      step.detail = Step::skipped;
    } else if (operation.kind == Operation::Memory ||
               operation.kind == Operation::ScalarMemory) {
      step.detail = current->accesses.size();
      current->accesses.emplace_back();
      runs |= operation.reads || operation.writes;
    } else if (!operation.ldsOffsets.empty()) {
      step.detail = ldsConflicts(wave, instruction);
      if (steersByLds)
        stale.lds.follow(instruction, operation, runs, wave, missed);
    } else if (operation.kind == Operation::Matrix) {
      current->matrixCycles += operation.pipeCycles;
    }
    // The last step that the limit allows is left to the wave, which reports
    // it.
    if (runs || wave.steps + 1 >= dispatch.stepLimit()) {
      wave.run(1);
    } else {
      ++wave.next;
      ++wave.steps;
      ++tally.steps;
    }
    // A wave forgets its polls when it changes memory.
    if (operation.bypassesCaches && steering[index] && !isSkipped &&
        !wave.polls.empty())
      dropSpin(*current, steps);
  }
}

void Recorder::takeTurn(Workgroup &group, Trace &trace, StaleState &stale) {
  current = &trace;
  for (auto [index, steps] : enumerate(trace.waves))
    run(group.wave(index), steps, stale);
  // Only to bring its status up to date.
  group.takeTurn(/*budget=*/0);
}

} // namespace rocq::emulator
