//===- PlanViews.cpp - A plan's schedule, drawn ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/CodeObject/Plan.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace llvm;
using rocq::Plan;

/// For each stream, the positions of its launches.
static std::map<uint32_t, std::vector<size_t>> groupByStream(const Plan &plan) {
  std::map<uint32_t, std::vector<size_t>> streams;
  for (auto [i, launch] : enumerate(plan.launches))
    streams[launch.stream].push_back(i);
  return streams;
}

std::string Plan::chromeTrace() const {
  json::Array events;
  auto add = [&](StringRef phase, StringRef title, uint32_t stream,
                 json::Object event) {
    event["ph"] = phase.str();
    event["name"] = title.str();
    event["pid"] = 0;
    event["tid"] = stream;
    events.push_back(std::move(event));
  };
  auto named = [](const std::string &text) {
    return json::Object{{"args", json::Object{{"name", text}}}};
  };
  add("M", "process_name", 0, named(name + " on " + target + " (modelled)"));
  for (const auto &[stream, positions] : groupByStream(*this))
    add("M", "thread_name", stream, named("stream " + utostr(stream)));

  int64_t arrows = 0;
  for (auto [i, launch] : enumerate(launches)) {
    if (!launch.start)
      continue;
    add("X", launch.kernel, launch.stream,
        json::Object{{"ts", launch.start},
                     {"dur", launch.microseconds},
                     {"args", json::Object{{"launch", i},
                                           {"wavefronts", launch.wavefronts},
                                           {"fill", launch.fill}}}});
    for (uint32_t position : launch.waits) {
      const Launch &awaited = launches[position];
      if (!awaited.start)
        continue;
      ++arrows;
      add("s", "event", awaited.stream,
          json::Object{
              {"cat", "event"}, {"id", arrows}, {"ts", awaited.start}});
      add("f", "event", launch.stream,
          json::Object{{"cat", "event"},
                       {"id", arrows},
                       {"ts", launch.start},
                       {"bp", "e"}});
    }
  }
  return formatv("{0:2}\n",
                 json::Value(json::Object{{"traceEvents", std::move(events)}}));
}

std::string Plan::graphviz() const {
  std::string text;
  raw_string_ostream os(text);
  os << "digraph schedule {\n  node [shape=box];\n";
  for (const auto &[stream, positions] : groupByStream(*this)) {
    os << formatv("  subgraph cluster_{0} {{\n    label=\"stream {0}\";\n",
                  stream);
    for (auto [n, i] : enumerate(positions)) {
      os << "    n" << i << " [label=<";
      printHTMLEscaped(launches[i].kernel, os);
      os << formatv("<br/>{0:f1} us>{1}];\n", launches[i].microseconds,
                    launches[i].start ? "" : ", style=dotted");
      if (n > 0)
        os << formatv("    n{0} -> n{1};\n", positions[n - 1], i);
    }
    os << "  }\n";
  }
  for (auto [i, launch] : enumerate(launches))
    for (uint32_t awaited : launch.waits)
      os << formatv("  n{0} -> n{1} [style=dashed];\n", awaited, i);
  os << "}\n";
  return text;
}
