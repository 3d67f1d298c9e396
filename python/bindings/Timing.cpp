//===- Timing.cpp - The profiler's Python interface -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Emulator/Timing.h"
#include "Bindings.h"

#include "llvm/Support/FormatVariadic.h"

#include <pybind11/stl.h>

namespace py = pybind11;
using namespace rocq::emulator;

namespace rocq::python {

/// What `print` writes. Names in a damaged file may be any bytes.
static std::string
capture(llvm::function_ref<void(llvm::raw_ostream &)> print) {
  py::gil_scoped_release release;
  std::string text;
  llvm::raw_string_ostream os(text);
  print(os);
  return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
}

static std::string traceOf(const std::vector<const Timing *> &launches) {
  if (llvm::is_contained(launches, nullptr))
    throw py::type_error("a trace needs the timing of each launch, not None");
  return capture([&](auto &os) { printChromeTrace(os, launches); });
}

static void bindParts(py::module_ &module) {
  py::class_<TimingOptions>(module, "TimingOptions")
      .def(py::init<std::string, bool>(), py::arg("device"),
           py::arg("only") = false);
  py::class_<Calibration>(module, "Calibration")
      .def(py::init<double, double, double, double, double>())
      .def_readonly("launch_microseconds", &Calibration::launchMicroseconds)
      .def_readonly("miss_nanoseconds", &Calibration::missNanoseconds)
      .def_readonly("bandwidth_share", &Calibration::bandwidthShare)
      .def_readonly("loaded_gigahertz", &Calibration::loadedGigahertz)
      .def_readonly("queue_nanoseconds", &Calibration::queueNanoseconds);
  py::class_<InstructionTiming>(module, "InstructionTiming")
      .def_readonly("address", &InstructionTiming::address)
      .def_readonly("text", &InstructionTiming::text)
      .def_readonly("executions", &InstructionTiming::executions)
      .def_readonly("cycles", &InstructionTiming::cycles)
      .def_readonly("conflict_cycles", &InstructionTiming::conflictCycles)
      .def_readonly("stalls", &InstructionTiming::stalls);
}

void bindTiming(py::module_ module) {
  bindParts(module);
  py::class_<Timing, std::shared_ptr<Timing>>(module, "Timing")
      .def_readonly("kernel", &Timing::kernel)
      .def_readonly("device", &Timing::device)
      .def_readonly("cycles", &Timing::cycles)
      .def_readonly("issue_cycles", &Timing::issueCycles)
      .def_readonly("stalls", &Timing::stalls)
      .def_readonly("microseconds", &Timing::microseconds)
      .def_readonly("gigahertz", &Timing::gigahertz)
      .def_readonly("matrix_use", &Timing::matrixUse)
      .def_readonly("bandwidth_use", &Timing::bandwidthUse)
      .def_readonly("device_use", &Timing::deviceUse)
      .def_readonly("memory_bytes", &Timing::memoryBytes)
      .def_readonly("units", &Timing::units)
      .def_readonly("peak_bytes_per_cycle", &Timing::peakBytesPerCycle)
      .def_readonly("workgroups", &Timing::workgroups)
      .def_readonly("surveyed_workgroups", &Timing::surveyedWorkgroups)
      .def_readonly("occupancy", &Timing::occupancy)
      .def_readonly("rounds", &Timing::rounds)
      .def_readonly("instructions", &Timing::instructions)
      .def_readonly("steering_regions", &Timing::steeringRegions)
      .def_readonly("written_regions", &Timing::writtenRegions)
      .def_readonly("_calibration", &Timing::calibration)
      .def("_recalibrate", recalibrate,
           py::call_guard<py::gil_scoped_release>())
      .def("to_json",
           [](const Timing &self) {
             return llvm::formatv("{0}", toJSON(self)).str();
           })
      .def("disassembly",
           [](const Timing &self) {
             return capture([&](auto &os) { printDisassembly(os, self); });
           })
      .def("chrome_trace", [](const Timing &self) { return traceOf({&self}); })
      .def("__repr__", [](const Timing &self) {
        return capture([&](auto &os) { os << self; });
      });
  module.def("chrome_trace", traceOf);
}

} // namespace rocq::python
