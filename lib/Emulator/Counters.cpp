//===- Counters.cpp - What a launch did -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Emulator/Counters.h"
#include "rocq/Emulator/Timing.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

Traffic &Traffic::operator+=(const Traffic &other) {
  bytes += other.bytes;
  lines += other.lines;
  distinctBytes += other.distinctBytes;
  distinctLines += other.distinctLines;
  return *this;
}

Counters &Counters::operator+=(const Counters &other) {
  workgroups += other.workgroups;
  waves += other.waves;
  timing.reset();
  for (const auto &[name, count] : other.instructions)
    instructions[name] += count;
  for (const auto &[name, count] : other.opcodes)
    opcodes[name] += count;
  matrixCycles += other.matrixCycles;
  ldsReadConflicts += other.ldsReadConflicts;
  ldsWriteConflicts += other.ldsWriteConflicts;
  for (const auto &[name, traffic] : other.regions) {
    regions[name].read += traffic.read;
    regions[name].written += traffic.written;
  }
  return *this;
}

static json::Value describe(const Traffic &traffic) {
  return json::Object{{"bytes", traffic.bytes},
                      {"lines", traffic.lines},
                      {"distinct_bytes", traffic.distinctBytes},
                      {"distinct_lines", traffic.distinctLines}};
}

static json::Value describe(const std::map<std::string, uint64_t> &counts) {
  json::Object object;
  for (const auto &[name, count] : counts)
    object.try_emplace(name, count);
  return object;
}

json::Value toJSON(const Counters &counters) {
  json::Object regions;
  for (const auto &[name, traffic] : counters.regions)
    regions.try_emplace(name,
                        json::Object{{"read", describe(traffic.read)},
                                     {"written", describe(traffic.written)}});
  json::Object object{{"workgroups", counters.workgroups},
                      {"waves", counters.waves},
                      {"instructions", describe(counters.instructions)},
                      {"opcodes", describe(counters.opcodes)},
                      {"matrix_cycles", counters.matrixCycles},
                      {"lds_read_conflicts", counters.ldsReadConflicts},
                      {"lds_write_conflicts", counters.ldsWriteConflicts},
                      {"regions", std::move(regions)}};
  if (counters.timing)
    object.try_emplace("timing", toJSON(*counters.timing));
  return object;
}

raw_ostream &operator<<(raw_ostream &os, const Counters &counters) {
  auto row = [&](const Twine &label, uint64_t count) {
    os << formatv("{0,-34}{1,14:N}\n", label.str(), count);
  };
  row("workgroups", counters.workgroups);
  row("waves", counters.waves);
  for (const auto &[name, count] : counters.instructions)
    row("instructions: " + name, count);
  row("matrix-core cycles", counters.matrixCycles);
  row("LDS bank conflicts in reads", counters.ldsReadConflicts);
  row("LDS bank conflicts in writes", counters.ldsWriteConflicts);
  if (counters.regions.empty())
    return os;
  constexpr const char *layout =
      "{0,-33} {1,14:N} {2,14:N} {3,12:N} {4,14:N}\n";
  os << formatv("{0,-33} {1,14} {2,14} {3,12} {4,14}\n", "global memory",
                "bytes", "distinct bytes", "cache lines", "distinct lines");
  for (const auto &[name, both] : counters.regions)
    for (auto [verb, traffic] :
         {std::pair("read ", both.read), std::pair("written ", both.written)})
      if (traffic.bytes)
        os << formatv(layout, verb + name, traffic.bytes, traffic.distinctBytes,
                      traffic.lines, traffic.distinctLines);
  return os;
}

} // namespace rocq::emulator
