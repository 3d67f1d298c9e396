//===- Races.cpp - Finds races in global memory ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Races.h"

#include "Emulator/Checks/Ordering.h"
#include "Emulator/Machine/Workgroup.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {
namespace {

using Stage = Ordering::Stage;

/// What some consecutive lanes of an instruction do to one line.
class LineAccess {
public:
  LineAccess(Wave &wave, const Mark &access, std::byte *start,
             ArrayRef<LaneAccess> lanes)
      : wave(wave), ordering(*wave.group.ordering), history(ordering.history),
        access(access), start(start), lanes(lanes) {}

  void check();

private:
  bool compare(Mark &mark, History::Marks &observed);
  bool isHarmless(const Mark &mark, Scope distance) const;
  bool changes(ByteMask bytes) const;
  bool report(const Mark &mark, Scope distance, Stage stage) const;
  void record(History::Marks &marks);
  void dropRepeats(History::Marks &marks) const;

  bool isScreening() const { return history.mode == History::Screening; }

  Wave &wave;
  Ordering &ordering;
  History &history;
  Mark access;
  std::byte *const start;
  const ArrayRef<LaneAccess> lanes;
};

} // namespace

/// Whether the load is the first guess of a compare-and-swap loop, which LLVM
/// makes with a plain load. A wrong guess costs only another round.
static bool isFirstGuess(const Program &program, const Mark &mark) {
  constexpr unsigned reach = 256;
  if (mark.writes())
    return false;
  const Instruction *at = &program.instructions[mark.instruction];
  for (unsigned step = 0; step < reach && at->unit != Unit::Barrier; ++step) {
    if (at->unit == Unit::OtherMemory) {
      StringRef name = at->mnemonic();
      if (name.contains("_atomic_") ||
          (name.contains("_store_") && !name.starts_with("scratch_")))
        return name.contains("_cmpswap");
    }
    if (!at->fallsThrough && !at->target)
      break;
    at = at->fallsThrough ? at + 1 : &program.instructions[at->targetIndex];
  }
  return false;
}

/// Whether the store gives any of these bytes a new value.
bool LineAccess::changes(ByteMask bytes) const {
  for (const LaneAccess &lane : lanes)
    for (unsigned i = 0; i < lane.size; ++i)
      if (size_t at = lane.data + i - start;
          at < cacheLineBytes && bytes >> at & 1 &&
          lane.data[i] != static_cast<const std::byte *>(lane.stored)[i])
        return true;
  return false;
}

/// The scope in which both are atomic. Two stores that could be plain are taken
/// to be, or no race between stores would be found on RDNA3.
static Scope commonScope(const Mark &a, const Mark &b) {
  bool areStores = a.kind == AccessKind::Store && b.kind == AccessKind::Store;
  return areStores && (a.mayBePlain || b.mayBePlain)
             ? Scope::Wave
             : std::min(a.scope, b.scope);
}

/// Whether the access and the mark need no order, though one of them writes.
bool LineAccess::isHarmless(const Mark &mark, Scope distance) const {
  if (isScreening() && distance > Scope::Workgroup)
    return false;
  if (commonScope(mark, access) >= distance)
    return true;
  // The mark of its observer stands for it. And whoever has acquired all that
  // came before a flag may read the flag too.
  if (mark.isObserved &&
      (access.writes() ||
       ordering.stage(wave, mark.agent, mark.number - 1) == Stage::Visible))
    return true;
  if (mark.kind == AccessKind::Store && access.kind == AccessKind::Store)
    return (distance == Scope::Workgroup ||
            (distance == Scope::Device && !mark.replacesOwn)) &&
           !changes(mark.bytes & access.bytes);
  if (mark.kind == AccessKind::Update && mark.scope >= distance)
    return isFirstGuess(wave.program, access);
  return access.kind == AccessKind::Update && access.scope >= distance &&
         isFirstGuess(history.dispatchOf(mark.agent).program, mark);
}

/// Whether it is an atomic that reaches the device, or a buffer's that names no
/// scope and so would reach it on CDNA.
static bool isMeantForDevice(const Mark &mark, const Instruction &instruction) {
  StringRef text = instruction.text;
  return mark.kind == AccessKind::Update &&
         (mark.scope >= Scope::Device ||
          (text.starts_with("buffer_") && !text.contains("scope:")));
}

static std::string explain(Scope distance, Stage stage, bool areAtomic) {
  static constexpr StringRef names[] = {"", "workgroup", "device", "system"};
  StringRef scope = names[unsigned(distance)];
  if (stage != Stage::Unknown)
    return formatv("this wave has not acquired the release, as its cache was "
                   "not invalidated at {0} scope",
                   stage == Stage::Ordered ? "workgroup" : scope);
  if (areAtomic)
    return formatv("not both are atomic at {0} scope", scope);
  if (distance == Scope::Workgroup)
    return "no barrier with a workgroup fence orders the two";
  return formatv("no release and acquire at {0} scope order the two", scope);
}

/// Returns whether the wave goes on.
bool LineAccess::report(const Mark &mark, Scope distance, Stage stage) const {
  if (isScreening()) {
    history.isInDoubt = true;
    wave.state = Wave::State::Ended;
    return false;
  }
  const Dispatch &other = history.dispatchOf(mark.agent);
  const Instruction &instruction = other.program.instructions[mark.instruction];
  bool isErratum = distance == Scope::Device &&
                   isMeantForDevice(mark, instruction) &&
                   isMeantForDevice(access, *wave.current);
  FindingKind kind = isErratum                   ? FindingKind::Erratum
                     : distance == Scope::System ? FindingKind::RaceBetweenRanks
                                                 : FindingKind::GlobalRace;
  if (wave.group.dispatch.ignores(kind))
    return true;
  const std::byte *byte = start + firstByte(mark.bytes & access.bytes);
  const LaneAccess &lane = *find_if(lanes, [&](const LaneAccess &each) {
    return size_t(byte - each.data) < each.size;
  });
  uint64_t address = lane.address + (byte - lane.data);
  const Region &region = *wave.group.dispatch.memory.find(address);
  uint64_t otherWave = (mark.agent - other.agent) / queueCount - other.waves;
  static constexpr StringRef verbs[] = {"reads", "writes", "updates"};
  return wave.report(
      kind,
      formatv("this {0} byte {1} of '{2}', which `{3}` at {4:x} ({5}, wave "
              "{6}) {7}, and {8}",
              verbs[unsigned(access.kind)], address - region.address,
              region.name, instruction.text, instruction.address,
              other.describe(other.workgroup(otherWave / other.waves)),
              otherWave % other.waves, verbs[unsigned(mark.kind)],
              isErratum
                  ? "a buffer atomic with no scope is coherent only in its "
                    "compute unit (ROCm/rocm-libraries#10378)"
                  : explain(distance, stage,
                            commonScope(mark, access) > Scope::Wave)),
      lane.lane);
}

/// Checks the access against a mark that it overlaps, and takes from the mark
/// what the access now stands for. Returns whether the wave goes on.
bool LineAccess::compare(Mark &mark, History::Marks &observed) {
  Scope distance = ordering.distance(wave, mark.agent);
  Stage stage = ordering.stage(wave, mark.agent, mark.number);
  bool readsCache = !access.writes() && access.scope == Scope::Wave;
  if (stage < (readsCache && mark.writes() ? Stage::Visible : Stage::Ordered)) {
    if ((mark.writes() || access.writes()) && !isHarmless(mark, distance))
      return report(mark, distance, stage);
  } else if ((access.writes() || !mark.writes()) &&
             access.scope <= mark.scope &&
             (access.mayBePlain || !mark.mayBePlain)) {
    if (!isScreening() && access.kind == AccessKind::Store &&
        distance <= Scope::Workgroup)
      access.replacesOwn |=
          mark.replacesOwn || changes(mark.bytes & access.bytes);
    mark.bytes &= ~access.bytes;
    return true;
  }
  if (mark.writes() && !mark.isObserved && distance != Scope::Wave &&
      commonScope(mark, access) >= distance &&
      returnsValue(wave, access.kind)) {
    Mark &part = observed.emplace_back(mark);
    part.bytes &= access.bytes;
    part.isObserved = true;
    mark.bytes &= ~access.bytes;
  }
  return true;
}

/// Of the like accesses by other workgroups that the line has no room for,
/// keeps only the last to each byte.
void LineAccess::dropRepeats(History::Marks &marks) const {
  size_t room = history.roomInLine();
  ByteMask covered = 0;
  for (auto [age, mark] : enumerate(reverse(marks))) {
    if (mark.kind != access.kind || mark.scope != access.scope ||
        ordering.distance(wave, mark.agent) != Scope::Device ||
        !ordering.isInLaunch(mark.agent))
      continue;
    ByteMask repeated = age < room ? 0 : covered & access.bytes;
    covered |= mark.bytes;
    mark.bytes &= ~repeated;
  }
}

void LineAccess::record(History::Marks &marks) {
  dropRepeats(marks);
  // One mark can stand for several, as the later. When screening that may
  // raise a needless doubt, but keeps a line to a mark for each wave.
  for (Mark &mark : marks)
    if (mark.agent == access.agent && mark.kind == access.kind &&
        mark.scope == access.scope && mark.bytes && !mark.isObserved &&
        (isScreening() || (mark.instruction == access.instruction &&
                           !ordering.wasShared(wave, mark)))) {
      access.bytes |= std::exchange(mark.bytes, 0);
      access.replacesOwn |= mark.replacesOwn;
      access.mayBePlain |= mark.mayBePlain;
    }
  erase_if(marks, [](const Mark &mark) { return !mark.bytes; });
  marks.push_back(access);
}

void LineAccess::check() {
  History::Line line(history, start);
  History::Marks &marks = line.marks();
  History::Marks observed;
  for (Mark &mark : marks)
    if (mark.bytes & access.bytes && !compare(mark, observed))
      return;
  marks.append(observed);
  if (isScreening() && access.writes())
    line.save(access.bytes);
  if (access.scope != Scope::Wave)
    ordering.synchronize(wave, access, start);
  record(marks);
}

void checkRaces(Wave &wave, AccessKind kind, Scope scope,
                ArrayRef<LaneAccess> lanes) {
  const Dispatch &dispatch = wave.group.dispatch;
  Mark access = wave.group.ordering->beginAccess(wave, kind, scope);
  if (dispatch.ignores(FindingKind::GlobalRace) &&
      (!dispatch.rank || dispatch.ignores(FindingKind::RaceBetweenRanks)))
    return;
  // A signal that another process may have seen cannot be undone.
  if (dispatch.history->mode == History::Screening &&
      dispatch.options.realTime && access.scope == Scope::System) {
    dispatch.history->isInDoubt = true;
    wave.state = Wave::State::Ended;
  }
  std::byte *start = nullptr;
  const LaneAccess *first = nullptr, *last = nullptr;
  auto flush = [&] {
    if (access.bytes && wave.state != Wave::State::Ended)
      LineAccess(wave, access, start, {first, last + 1}).check();
    access.bytes = 0;
  };
  for (const LaneAccess &lane : lanes)
    for (std::byte *at = lane.data, *end = at + lane.size; at < end;) {
      unsigned offset = reinterpret_cast<uintptr_t>(at) % cacheLineBytes;
      if (at - offset != start) {
        flush();
        start = at - offset;
        first = &lane;
      }
      unsigned count = std::min<size_t>(end - at, cacheLineBytes - offset);
      access.bytes |= byteRange(offset, count);
      last = &lane;
      at += count;
    }
  flush();
}

} // namespace rocq::emulator
