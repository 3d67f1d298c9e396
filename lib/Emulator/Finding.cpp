//===- Finding.cpp - The faults of a kernel -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Emulator/Finding.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rocq::emulator {

namespace {
struct KindInfo {
  FindingKind kind;
  StringRef name;
  bool canBeIgnored = true;
};
} // namespace

static constexpr KindInfo kinds[] = {
    {FindingKind::OutOfBounds, "out of bounds"},
    {FindingKind::Uninitialized, "uninitialized"},
    {FindingKind::MissingWait, "missing wait"},
    {FindingKind::Race, "race"},
    {FindingKind::GlobalRace, "race in global memory"},
    {FindingKind::RaceBetweenRanks, "race between ranks"},
    {FindingKind::Hazard, "hazard"},
    {FindingKind::Erratum, "erratum"},
    {FindingKind::OpenBehaviour, "open behaviour"},
    {FindingKind::Misaligned, "misaligned"},
    {FindingKind::InactiveLanes, "inactive lanes"},
    {FindingKind::Deadlock, "deadlock", false},
    {FindingKind::Trap, "trap", false},
    {FindingKind::IllegalInstruction, "illegal instruction", false},
    {FindingKind::UnknownInstruction, "unknown instruction", false}};

StringRef nameOf(FindingKind kind) {
  return find_if(kinds, [&](const KindInfo &info) { return info.kind == kind; })
      ->name;
}

Expected<FindingKind> parseIgnorableKind(StringRef name) {
  std::vector<StringRef> names;
  for (const KindInfo &info : kinds) {
    if (!info.canBeIgnored)
      continue;
    if (info.name == name)
      return info.kind;
    names.push_back(info.name);
  }
  return createStringError(std::make_error_code(std::errc::invalid_argument),
                           "'" + name +
                               "' is no kind of finding that can be ignored; "
                               "those are '" +
                               join(names, "', '") + "'");
}

char Finding::ID;

static std::string describe(ArrayRef<Fault> faults) {
  auto message = [](const Fault &fault) -> StringRef { return fault.message; };
  return join(map_range(faults, message), "\n");
}

Finding::Finding(std::vector<Fault> faults)
    : ErrorInfo(describe(faults), inconvertibleErrorCode()),
      all(std::move(faults)) {}

} // namespace rocq::emulator
