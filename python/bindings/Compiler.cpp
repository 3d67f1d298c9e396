//===- Compiler.cpp - Bindings of the compiler ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "Guards/CrashGuard.h"
#include "Guards/Source.h"
#include "rocq/Pipelines/Compile.h"

#include "mlir/Bytecode/BytecodeReader.h"

#include <chrono>

namespace py = pybind11;
using namespace py::literals;

static py::dict
run(llvm::function_ref<rocq::CompileResult(std::function<bool()>)> work) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point next = Clock::now();
  std::optional<py::error_already_set> raised;
  auto isInterrupted = [&] {
    // Another thread may keep the GIL for milliseconds.
    if (!raised && Clock::now() >= next) {
      py::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0)
        raised.emplace();
      next = Clock::now() + std::chrono::milliseconds(100);
    }
    return raised.has_value();
  };
  std::shared_ptr<void> handler = rocq::catchFatalErrors();
  rocq::CompileResult result =
      rocq::python::withoutGil([&] { return work(isInterrupted); });
  if (raised)
    throw std::move(*raised);
  // A diagnostic quotes the source, which may be any bytes.
  using llvm::json::fixUTF8;
  py::list diagnostics;
  for (const rocq::CompileDiagnostic &each : result.diagnostics)
    diagnostics.append(py::make_tuple(each.severity, fixUTF8(each.message),
                                      fixUTF8(each.file), each.line,
                                      each.column, fixUTF8(each.text)));
  return py::dict(
      "succeeded"_a = result.succeeded, "diagnostics"_a = diagnostics,
      "output"_a = py::bytes(result.output),
      "report_text"_a = result.reportText, "report_json"_a = result.reportJson);
}

static py::dict compile(const std::string &source, const std::string &name,
                        const std::string &target, const std::string &emit,
                        const std::string &entry, const std::string &deviceLibs,
                        bool allowPruning, int maxStreams,
                        int64_t maxWavefronts, double occupancyCeiling,
                        double stagger, bool batchInvariant, bool joinLaunches,
                        const std::string &roundActivations) {
  rocq::CompileOptions options{.target = target,
                               .entry = entry,
                               .deviceLibs = deviceLibs,
                               .allowPruning = allowPruning,
                               .maxStreams = maxStreams,
                               .maxWavefronts = maxWavefronts,
                               .occupancyCeiling = occupancyCeiling,
                               .stagger = stagger,
                               .emit =
                                   rocq::python::unwrap(rocq::parseStage(emit)),
                               .joinLaunches = joinLaunches,
                               .roundActivations = roundActivations,
                               .batchInvariant = batchInvariant};
  return run([&](std::function<bool()> isInterrupted) {
    options.isInterrupted = std::move(isInterrupted);
    return rocq::compile(source, name, options);
  });
}

static py::dict runPasses(const std::string &source,
                          const std::string &pipeline) {
  return run([&](std::function<bool()> isInterrupted) {
    return rocq::runPasses(source, "<source>", pipeline,
                           std::move(isInterrupted));
  });
}

/// For the parser of another MLIR, whose bytecode only that can read.
static void checkText(std::string_view source) {
  if (mlir::isBytecode(llvm::MemoryBufferRef(source, "")))
    return;
  if (llvm::Error error = rocq::measureText(source))
    throw py::value_error("the module " + llvm::toString(std::move(error)));
}

void rocq::python::bindCompiler(py::module_ module) {
  module.attr("MAX_SOURCE_BYTES") = maxSourceBytes;
  module.def("compile", &::compile, "source"_a, "name"_a, "target"_a, "emit"_a,
             "entry"_a, "device_libs"_a, "allow_pruning"_a, "max_streams"_a,
             "max_wavefronts"_a, "occupancy_ceiling"_a, "stagger"_a,
             "batch_invariant"_a, "join_launches"_a, "round_activations"_a);
  module.def("check_text", &checkText, "source"_a);
  module.def("run_passes", &::runPasses, "source"_a, "pipeline"_a);
}
