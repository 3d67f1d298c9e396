//===- Report.cpp - A launch's timing as text and as JSON -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/ComputeUnit.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

json::Value toJSON(const Timing &timing) {
  json::Object stalls;
  for (const auto &[name, cycles] : timing.stalls)
    stalls.try_emplace(name, cycles);
  return json::Object{{"device", timing.device},
                      {"cycles", timing.cycles},
                      {"issue_cycles", timing.issueCycles},
                      {"stalls", std::move(stalls)},
                      {"microseconds", timing.microseconds},
                      {"gigahertz", timing.gigahertz},
                      {"matrix_use", timing.matrixUse},
                      {"bandwidth_use", timing.bandwidthUse},
                      {"device_use", timing.deviceUse},
                      {"memory_bytes", timing.memoryBytes},
                      {"workgroups", timing.workgroups},
                      {"surveyed_workgroups", timing.surveyedWorkgroups},
                      {"occupancy", timing.occupancy},
                      {"rounds", timing.rounds}};
}

/// The longest first.
static std::vector<std::pair<std::string, double>> rank(const Stalls &stalls) {
  std::vector<std::pair<std::string, double>> ranked(stalls.begin(),
                                                     stalls.end());
  sort(ranked, [](auto &a, auto &b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  return ranked;
}

raw_ostream &operator<<(raw_ostream &os, const Timing &timing) {
  os << formatv("simulated on {0}: {1:N} cycles, {2:F1} microseconds at {3:F2} "
                "GHz\n",
                timing.device, timing.cycles, timing.microseconds,
                timing.gigahertz)
     << formatv("workgroups: {0:N} ({1:N} surveyed), up to {2} on a unit, "
                "{3:F2} rounds\n",
                timing.workgroups, timing.surveyedWorkgroups, timing.occupancy,
                timing.rounds)
     << formatv("use: matrix cores {0:P0}, memory bandwidth {1:P0}, compute "
                "units {2:P0}\n",
                timing.matrixUse, timing.bandwidthUse, timing.deviceUse);
  auto row = [&](const std::string &label, double cycles) {
    if (int64_t rounded = std::llround(cycles))
      os << formatv("  {0,-22}{1,14:N} {2,7:P1}\n", label, rounded,
                    cycles / timing.cycles);
  };
  row("issuing", timing.issueCycles);
  for (const auto &[name, cycles] : rank(timing.stalls))
    row("stall: " + name, cycles);
  return os;
}

void printDisassembly(raw_ostream &os, const Timing &timing) {
  constexpr const char *layout = "{0,8} {1,9} {2,11} {3,6} {4,8}  {5,-14} {6}";
  os << formatv(layout, "address", "runs", "cycles", "share", "each", "stall",
                "instruction\n");
  for (const InstructionTiming &line : timing.instructions) {
    auto show = [&](const char *format, double value) {
      return line.executions ? formatv(format, value).str() : "";
    };
    os << formatv(
        layout, formatv("{0:x}", line.address).str(),
        show("{0:F1}", line.executions), show("{0:F0}", line.cycles),
        show("{0:P1}", line.cycles / timing.cycles),
        show("{0:F1}", line.executions ? line.cycles / line.executions : 0),
        line.stalls.empty() ? "" : rank(line.stalls).front().first, line.text);
    if (line.conflictCycles)
      os << formatv(" ; bank conflicts: {0:F1} cycles each",
                    line.conflictCycles / line.executions);
    os << '\n';
  }
}

static StringRef categoryOf(const Operation &operation) {
  switch (operation.kind) {
  case Operation::Matrix:
    return "matrix";
  case Operation::Vector:
    return "vector";
  case Operation::Lds:
    return "lds";
  case Operation::Memory:
    return "memory";
  default:
    return "scalar";
  }
}

namespace {

/// Writes one launch as a process of a trace, with a thread for each place that
/// a wave can have on a SIMD.
class TraceWriter {
public:
  TraceWriter(json::OStream &out, const Timing &timing, unsigned process,
              Cycle origin)
      : out(out), timing(timing), process(process), origin(origin) {}

  /// Returns the cycle at which the launch ends.
  Cycle write();

private:
  void name(StringRef kind, unsigned thread, const Twine &name);
  void add(const Interval &interval);
  void writeSlice(unsigned thread, const Interval &interval);

  json::OStream &out;
  const Timing &timing;
  const unsigned process;
  const Cycle origin;
  /// The last interval of each thread, which the next may extend.
  std::map<unsigned, Interval> open;
  uint64_t slices = 0;
  Cycle end = 0;
};

} // namespace

/// For each launch. At about 150 bytes each, a browser can still load them.
static constexpr uint64_t maxSlices = 500'000;

void TraceWriter::name(StringRef kind, unsigned thread, const Twine &name) {
  out.value(json::Object{
      {"ph", "M"},
      {"name", kind},
      {"pid", process},
      {"tid", thread},
      {"args", json::Object{{"name", json::fixUTF8(name.str())}}}});
}

void TraceWriter::writeSlice(unsigned thread, const Interval &interval) {
  if (++slices > maxSlices)
    return;
  const Recording &recording = *timing.recording;
  const Instruction &instruction =
      recording.program.instructions[interval.instruction];
  auto time = [&](StringRef key, Cycle cycles) {
    out.attributeBegin(key);
    out.rawValue(formatv("{0}.{1,0+3}", cycles / 1000, cycles % 1000).str());
    out.attributeEnd();
  };
  out.object([&] {
    bool issues = interval.stall == Stall::None;
    out.attribute("ph", "X");
    out.attribute("name", issues ? instruction.mnemonic().str()
                                 : "stall: " + nameOf(interval.stall).str());
    out.attribute(
        "cat", issues ? categoryOf(recording.operations[interval.instruction])
                      : "stall");
    out.attribute("pid", process);
    out.attribute("tid", thread);
    time("ts", origin + interval.start);
    time("dur", interval.end - interval.start);
    out.attributeObject("args", [&] {
      out.attribute("at", formatv("{0:x}", instruction.address).str());
      out.attribute("workgroup", interval.workgroup);
    });
  });
  end = std::max(end, interval.end);
}

void TraceWriter::add(const Interval &interval) {
  unsigned thread = 100 * (interval.simd + 1) + interval.place;
  auto [entry, isFirst] = open.try_emplace(thread, interval);
  if (isFirst)
    return name("thread_name", thread,
                formatv("SIMD {0}, wave {1}", interval.simd, interval.place));
  Interval &last = entry->second;
  if (interval.stall != Stall::None && interval.stall == last.stall &&
      interval.instruction == last.instruction && interval.start == last.end)
    last.end = interval.end;
  else
    writeSlice(thread, std::exchange(last, interval));
}

Cycle TraceWriter::write() {
  const Recording &recording = *timing.recording;
  replay(recording, place(recording), timing.calibration, timing.gigahertz,
         [&](const Interval &interval) { add(interval); });
  for (const auto &[thread, interval] : open)
    writeSlice(thread, interval);
  name("process_name", 0,
       timing.kernel + " on " + timing.device + ", 1 ns = 1 cycle" +
           (slices > maxSlices ? " (cut short)" : ""));
  return origin + end;
}

void printChromeTrace(raw_ostream &os, ArrayRef<const Timing *> launches) {
  json::OStream out(os);
  out.object([&] {
    out.attribute("displayTimeUnit", "ns");
    out.attributeArray("traceEvents", [&] {
      Cycle origin = 0;
      for (auto [index, timing] : enumerate(launches))
        origin = TraceWriter(out, *timing, index + 1, origin).write();
    });
  });
}

} // namespace rocq::emulator
