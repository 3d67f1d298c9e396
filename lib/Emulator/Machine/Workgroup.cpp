//===- Workgroup.cpp - The waves that share LDS and a barrier -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/Workgroup.h"

#include "Emulator/Checks/Ordering.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace llvm::amdhsa;

namespace rocq::emulator {

Workgroup::Workgroup(Dispatch &dispatch, Tally &tally)
    : dispatch(dispatch), tally(tally),
      lds(dispatch.ldsBytes, dispatch.waves, dispatch.options.checks) {
  for (unsigned index = 0; index < dispatch.waves; ++index)
    waves.emplace_back(*this, index);
}

Workgroup::~Workgroup() = default;

/// Follows "Initial Kernel Execution State" in LLVM's AMDGPU guide.
void Workgroup::initializeScalars(Wave &wave) const {
  const kernel_descriptor_t &descriptor = dispatch.program.descriptor;
  struct UserRegisters {
    uint32_t enabledBy;
    unsigned count;
    uint64_t value;
  };
  const UserRegisters users[] = {
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER, 4, 0},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_DISPATCH_PTR, 2, packetBase},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_QUEUE_PTR, 2, 0},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_KERNARG_SEGMENT_PTR, 2, argumentBase},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_DISPATCH_ID, 2, 0},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_FLAT_SCRATCH_INIT, 2, 0},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_PRIVATE_SEGMENT_SIZE, 1,
       dispatch.scratchBytes}};
  unsigned next = 0;
  for (auto [enabledBy, count, value] : users)
    if (descriptor.kernel_code_properties & enabledBy) {
      wave.setScalar(Operand::registers(next, count), value);
      next += count;
    }
  unsigned userCount =
      AMDHSA_BITS_GET(descriptor.compute_pgm_rsrc2,
                      COMPUTE_PGM_RSRC2_GFX6_GFX120_USER_SGPR_COUNT);
  size_t preloaded =
      AMDHSA_BITS_GET(descriptor.kernarg_preload, KERNARG_PRELOAD_SPEC_LENGTH);
  size_t first =
      AMDHSA_BITS_GET(descriptor.kernarg_preload, KERNARG_PRELOAD_SPEC_OFFSET);
  for (size_t word = first; word < first + preloaded && next < userCount &&
                            4 * word < dispatch.arguments.size();
       ++word)
    std::memcpy(&wave.scalars[next++], &dispatch.arguments[4 * word], 4);

  next = userCount;
  for (unsigned axis = 0; !dispatch.chip.isRdna4() && axis < 3; ++axis)
    if (descriptor.compute_pgm_rsrc2 &
        COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_ID_X << axis)
      wave.scalars[next++] = id[axis];
  uint32_t *ttmp = &wave.scalars[reg::ttmp];
  if (dispatch.chip.isCdna()) {
    copy(id, ttmp + 8);
    ttmp[11] = wave.index;
  } else if (dispatch.chip.isRdna4()) {
    ttmp[7] = id[1] | id[2] << 16;
    ttmp[8] = wave.index << 25;
    ttmp[9] = id[0];
  }

  uint32_t resources = descriptor.compute_pgm_rsrc1;
  wave.mode = resources >> COMPUTE_PGM_RSRC1_FLOAT_ROUND_MODE_32_SHIFT & 0xFF;
  if (dispatch.chip.isRdna4() ||
      resources & COMPUTE_PGM_RSRC1_GFX6_GFX11_ENABLE_DX10_CLAMP)
    wave.mode |= mode::dx10Clamp;
  if (!dispatch.chip.isRdna4() &&
      resources & COMPUTE_PGM_RSRC1_GFX6_GFX11_ENABLE_IEEE_MODE)
    wave.mode |= mode::ieee;
  if (resources & COMPUTE_PGM_RSRC1_GFX9_PLUS_FP16_OVFL)
    wave.mode |= mode::saturateOverflow;
}

void Workgroup::initializeLanes(Wave &wave) const {
  const Dim3 &block = dispatch.launch.block;
  unsigned first = wave.index * wave.lanes;
  unsigned active = std::min(wave.lanes, dispatch.workItems() - first);
  wave.setScalar(Operand::registers(reg::exec, 2), lowBits(active));
  Dim3 at = {first % block[0], first / block[0] % block[1],
             first / block[0] / block[1]};
  for (unsigned lane = 0; lane < active; ++lane) {
    wave.row(reg::firstVector)[lane] = at[0] | at[1] << 10 | at[2] << 20;
    for (unsigned axis = 0; axis < 3 && ++at[axis] == block[axis]; ++axis)
      at[axis] = 0;
  }
}

void Workgroup::start(uint64_t index) {
  id = dispatch.workgroup(index);
  current = Status::Runnable;
  turn = completedBarriers = 0;
  finding.reset();
  origins.clear();
  knownOrigins.clear();
  lds.reset();
  for (Wave &wave : waves) {
    wave.reset();
    initializeScalars(wave);
    initializeLanes(wave);
  }
  if (dispatch.history)
    ordering = std::make_unique<Ordering>(dispatch, index);
  ++tally.workgroups;
}

Wave *Workgroup::nextRunning() {
  for (size_t tried = 0; tried < waves.size(); ++tried)
    if (Wave &wave = waves[turn++ % waves.size()];
        wave.state == Wave::State::Running)
      return &wave;
  return nullptr;
}

void Workgroup::takeTurn(uint64_t budget, unsigned skip) {
  bool inStep = dispatch.options.inStep;
  uint64_t slice = inStep ? 1 : budget;
  turn += inStep ? 0 : skip;
  for (uint64_t spent = 0; spent < budget; spent += slice) {
    Wave *wave = nextRunning();
    if (!wave)
      break;
    wave->run(slice);
  }
  updateStatus();
}

void Workgroup::updateStatus() {
  auto first = [&](Wave::State state) -> Wave * {
    auto found =
        find_if(waves, [&](Wave &wave) { return wave.state == state; });
    return found == waves.end() ? nullptr : &*found;
  };
  if (first(Wave::State::Running)) {
    current = Status::Runnable;
  } else if (first(Wave::State::Polling) && !finding) {
    current = Status::Polling;
  } else {
    if (Wave *stuck = first(Wave::State::AtBarrier))
      stuck->fail(FindingKind::Deadlock,
                  "the wave waits at a barrier that cannot complete");
    current = Status::Done;
  }
}

void Workgroup::wake() {
  for (Wave &wave : waves)
    if (wave.state == Wave::State::Polling) {
      wave.state = Wave::State::Running;
      current = Status::Runnable;
    }
}

void Workgroup::failWithDeadlock() {
  for (Wave &wave : waves)
    if (wave.state == Wave::State::Polling)
      wave.fail(FindingKind::Deadlock,
                "the wave waits for memory to change, and so does "
                "every other wave that is resident");
  updateStatus();
}

void Workgroup::arrive(Wave &wave) {
  lds.arrive(wave);
  if (ordering)
    ordering->arrive(wave);
  if (any_of(waves, [&](const Wave &other) {
        return other.state != Wave::State::Ended &&
               other.signalled <= completedBarriers;
      }))
    return;
  if (finding)
    return stop();
  ++completedBarriers;
  lds.completeBarrier();
  if (ordering)
    ordering->completeBarrier();
  for (Wave &other : waves)
    if (other.state == Wave::State::AtBarrier)
      depart(other);
}

void Workgroup::depart(Wave &wave) {
  wave.state = Wave::State::Running;
  ++wave.passed;
  lds.depart(wave);
  if (ordering)
    ordering->depart(wave);
}

void Workgroup::signalBarrier(Wave &wave) {
  ++wave.signalled;
  arrive(wave);
}

void Workgroup::waitForBarrier(Wave &wave) {
  if (wave.state == Wave::State::Ended)
    return;
  if (wave.passed < completedBarriers)
    depart(wave);
  else
    wave.state = Wave::State::AtBarrier;
}

void Workgroup::end(Wave &wave) {
  wave.state = Wave::State::Ended;
  for (Queue queue : {Queue::Lds, Queue::Load, Queue::Store})
    wave.scoreboard.wait(queue, 0);
  arrive(wave);
}

OriginId Workgroup::addOrigin(const Origin &origin) {
  if (!dispatch.options.checks || dispatch.ignores(origin.findingKind()))
    return 0;
  // One for each instruction, wave and kind, however long the kernel runs.
  uint64_t key = uint64_t(origin.instruction->index) << 16 | origin.wave << 8 |
                 origin.kind;
  OriginId &id = knownOrigins[key];
  if (!id) {
    origins.push_back(origin);
    id = origins.size();
  }
  return id;
}

void Workgroup::stop() {
  for (Wave &wave : waves)
    wave.state = Wave::State::Ended;
}

void Workgroup::fail(Fault fault) {
  if (fault.kind != FindingKind::Uninitialized)
    stop();
  if (!finding || (finding->kind == FindingKind::Uninitialized &&
                   fault.kind == FindingKind::Race))
    finding = std::move(fault);
}

} // namespace rocq::emulator
