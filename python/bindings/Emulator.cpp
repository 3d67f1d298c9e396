//===- Emulator.cpp - The emulator's Python interface ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Emulator/Emulator.h"
#include "Bindings.h"
#include "Finding.h"
#include "rocq/Emulator/Timing.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ScopedPrinter.h"

#include <pybind11/stl.h>

namespace py = pybind11;
using namespace rocq::emulator;

namespace rocq::python {

/// Names in a damaged file may be any bytes.
static py::object decode(const std::string &text) {
  return py::bytes(text).attr("decode")("utf-8", "backslashreplace");
}

py::object toException(const Finding &finding) {
  py::module_ emulator = py::module_::import("rocq.emulator");
  py::list faults;
  for (const Fault &fault : finding.faults())
    faults.append(emulator.attr("Fault")(nameOf(fault.kind).str(),
                                         fault.address, decode(fault.message)));
  return emulator.attr("Finding")(decode(finding.message()), faults);
}

/// Raises a failure as one of the exceptions of `rocq.emulator`.
template <typename T>
static T unwrapLaunch(llvm::Expected<T> value) {
  if (value)
    return std::forward<T>(*value);
  py::object exception;
  llvm::handleAllErrors(
      value.takeError(),
      [&](const Finding &finding) { exception = toException(finding); },
      [&](const llvm::ErrorInfoBase &error) {
        exception = py::module_::import("rocq.emulator")
                        .attr("LaunchError")(decode(error.message()));
      });
  py::set_error(py::type::handle_of(exception), exception);
  throw py::error_already_set();
}

static std::vector<Counters> run(const std::vector<std::vector<Launch>> &ranks,
                                 const Memory &memory, Options options,
                                 const py::function &progress) {
  std::optional<py::error_already_set> interruption;
  options.progress = [&](uint64_t done, uint64_t total) {
    py::gil_scoped_acquire acquire;
    try {
      // Calling Python also runs its handler for Ctrl-C.
      progress(done, total);
    } catch (py::error_already_set &error) {
      interruption = std::move(error);
    }
    return !interruption;
  };
  auto counters = [&]() -> llvm::Expected<std::vector<Counters>> {
    py::gil_scoped_release release;
    if (ranks.size() != 1 || ranks[0].size() != 1)
      return launchRanks(ranks, memory, options);
    llvm::Expected<Counters> single = launch(ranks[0][0], memory, options);
    if (!single)
      return single.takeError();
    return std::vector{std::move(*single)};
  }();
  if (interruption) {
    llvm::consumeError(counters.takeError());
    throw *interruption;
  }
  return unwrapLaunch(std::move(counters));
}

static void bindCounters(py::module_ &module) {
  py::class_<Traffic>(module, "Traffic")
      .def_readonly("bytes", &Traffic::bytes)
      .def_readonly("lines", &Traffic::lines)
      .def_readonly("distinct_bytes", &Traffic::distinctBytes)
      .def_readonly("distinct_lines", &Traffic::distinctLines);
  py::class_<RegionTraffic>(module, "RegionTraffic")
      .def_readonly("read", &RegionTraffic::read)
      .def_readonly("written", &RegionTraffic::written);
  auto asJson = [](const Counters &counters) {
    return llvm::formatv("{0}", toJSON(counters)).str();
  };
  py::class_<Counters>(module, "Counters")
      .def(py::init())
      .def_readonly("workgroups", &Counters::workgroups)
      .def_readonly("waves", &Counters::waves)
      .def_readonly("instructions", &Counters::instructions)
      .def_readonly("opcodes", &Counters::opcodes)
      .def_readonly("matrix_cycles", &Counters::matrixCycles)
      .def_readonly("lds_read_conflicts", &Counters::ldsReadConflicts)
      .def_readonly("lds_write_conflicts", &Counters::ldsWriteConflicts)
      .def_readonly("regions", &Counters::regions)
      .def_readonly("timing", &Counters::timing)
      .def("to_json", asJson)
      .def(
          "__add__", [](Counters a, const Counters &b) { return a += b; },
          py::is_operator())
      .def(
          "__eq__",
          [=](const Counters &a, const Counters &b) {
            return asJson(a) == asJson(b);
          },
          py::is_operator())
      .def("__repr__",
           [](const Counters &counters) { return llvm::to_string(counters); });
}

void bindEmulator(py::module_ module) {
  bindTiming(module);
  bindCounters(module);
  py::class_<Module>(module, "Module")
      .def(py::init([](std::string_view hsaco) {
        return unwrapLaunch(
            Module::load(unwrapLaunch(CodeObject::read(hsaco))));
      }))
      .def("parameters", [](const Module &self, const std::string &kernel) {
        const KernelInfo &info = unwrapLaunch(self.codeObject().kernel(kernel));
        py::list parameters;
        for (const KernelArgument &argument : info.arguments)
          if (!argument.isHidden())
            parameters.append(py::make_tuple(argument.isPointer(),
                                             argument.offset, argument.size));
        return parameters;
      });
  py::class_<Memory>(module, "Memory")
      .def(py::init())
      .def("map", [](Memory &self, std::string name, uintptr_t data,
                     uint64_t size, bool writable) {
        return unwrapLaunch(self.map(
            std::move(name), reinterpret_cast<void *>(data), size, writable));
      });
  py::class_<Launch>(module, "Launch")
      .def(py::init([](Module loaded, std::string kernel, Dim3 grid, Dim3 block,
                       std::string_view arguments, uint32_t ldsBytes) {
        return Launch{std::move(loaded),
                      std::move(kernel),
                      grid,
                      block,
                      {arguments.begin(), arguments.end()},
                      ldsBytes};
      }));
  py::class_<Options>(module, "Options")
      .def(py::init())
      .def_readwrite("checks", &Options::checks)
      .def("ignore",
           [](Options &self, const std::string &kind) {
             self.ignored.push_back(unwrapLaunch(parseIgnorableKind(kind)));
           })
      .def_readwrite("keep_going", &Options::keepGoing)
      .def_readwrite("in_step", &Options::inStep)
      .def_readwrite("workgroups", &Options::workgroups)
      .def_readwrite("step_limit", &Options::stepLimit)
      .def_readwrite("resident_workgroups", &Options::residentWorkgroups)
      .def_readwrite("threads", &Options::threads)
      .def_readwrite("timing", &Options::timing)
      .def_readwrite("seed", &Options::seed);
  module.def("run", run);
}

} // namespace rocq::python
