//===- Runtime.cpp - Plans, devices and loaded programs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Memory crosses as addresses. rocq/program.py keeps alive what they point to.
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"
#include "Finding.h"
#include "rocq/Runtime/EmulatorDevice.h"
#include "rocq/Runtime/Program.h"
#include "llvm/ADT/StringExtras.h"

#include <pybind11/stl.h>

namespace py = pybind11;
using namespace rocq;
using namespace rocq::python;
using namespace rocq::runtime;

namespace {

using Dims = std::vector<int64_t>;
/// An address and a number of bytes.
using Extent = std::pair<uintptr_t, uint64_t>;
using AllWeights = std::vector<const Weights *>;
/// Of each: its shape, its parts, and the digest of its packing if it has one.
using Operands =
    std::vector<std::tuple<Dims, std::vector<Extent>, std::string_view>>;

struct Code {
  CodeObject object;
  Plan plan;
};

struct Allocation {
  Handle handle;
  uint64_t bytes;
};

} // namespace

static void *toPointer(uintptr_t address) {
  return reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
}

static Span toSpan(Extent extent) {
  return {toPointer(extent.first), extent.second};
}

static std::vector<Tensor> toTensors(const Operands &operands) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const auto &[shape, parts, digest] : operands) {
    tensors.push_back({Shape(llvm::ArrayRef(shape)), {}, digest});
    llvm::append_range(tensors.back().parts, llvm::map_range(parts, toSpan));
  }
  return tensors;
}

static void throwFailure(llvm::Error error) {
  if (!error)
    return;
  // A callback may have left the real cause, such as KeyboardInterrupt. Of
  // several failures, the first is raised.
  llvm::handleAllErrors(
      std::move(error),
      [](const emulator::Finding &finding) {
        if (PyErr_Occurred())
          return;
        py::object exception = toException(finding);
        py::set_error(py::type::handle_of(exception), exception);
      },
      [](const llvm::ErrorInfoBase &info) {
        bool isInvalid =
            info.convertToErrorCode() == std::errc::invalid_argument;
        if (!PyErr_Occurred())
          py::set_error(isInvalid ? PyExc_ValueError : PyExc_RuntimeError,
                        llvm::json::fixUTF8(info.message()).c_str());
      });
  throw py::error_already_set();
}

/// Calls `function` without the GIL, and throws its failure.
template <typename Function>
static auto released(Function function) {
  auto result = withoutGil(function);
  if constexpr (std::is_same_v<decltype(result), llvm::Error>) {
    throwFailure(std::move(result));
  } else {
    throwFailure(result.takeError());
    return std::move(*result);
  }
}

/// Calls Python from `released`, which raises what the call raised.
template <typename T>
static llvm::Expected<T> callBack(llvm::function_ref<py::object()> function,
                                  const char *wrongType) {
  py::gil_scoped_acquire acquire;
  try {
    return function().cast<T>();
  } catch (py::error_already_set &error) {
    error.restore();
  } catch (const py::cast_error &) {
    PyErr_SetString(PyExc_TypeError, wrongType);
  }
  return llvm::createStringError("a Python function failed");
}

/// For each tensor, its shape and those of its parts.
static std::vector<std::pair<Dims, std::vector<Dims>>>
inferResults(const Code &code, const std::vector<Dims> &shapes) {
  std::vector<Tensor> arguments;
  arguments.reserve(shapes.size());
  for (const Dims &shape : shapes)
    arguments.push_back({Shape(llvm::ArrayRef(shape))});
  Symbols symbols = unwrap(Symbols::bind(code.plan, arguments));
  auto evaluate = [&](llvm::ArrayRef<Size> sizes) {
    return llvm::ArrayRef(unwrap(symbols.shape(sizes))).vec();
  };
  std::vector<std::pair<Dims, std::vector<Dims>>> results;
  for (const Plan::Tensor &result : code.plan.results) {
    results.push_back({evaluate(result.shape), {}});
    for (const Plan::Part &part : result.parts)
      results.back().second.push_back(evaluate(part.shape));
  }
  return results;
}

static void runChecks(const Code &code, const Operands &operands) {
  released([&] { return checkHostArguments(code.plan, toTensors(operands)); });
}

/// For a callback, which the device copies and drops without the GIL.
template <typename T>
static std::shared_ptr<T> share(const std::optional<T> &object) {
  if (!object)
    return nullptr;
  return {new T(*object), [](T *held) {
            py::gil_scoped_acquire acquire;
            delete held;
          }};
}

static void configure(EmulatorDevice &device, bool checks,
                      const std::vector<std::string> &ignore,
                      std::optional<uint64_t> seed,
                      std::optional<uint64_t> stepLimit,
                      const std::optional<py::function> &choose,
                      const std::optional<py::list> &log,
                      const std::optional<py::function> &show,
                      std::optional<emulator::TimingOptions> timing) {
  EmulatorDevice::Options options{.seed = seed, .poison = !choose};
  options.emulator.checks = checks;
  for (const std::string &kind : ignore)
    options.emulator.ignored.push_back(
        unwrap(emulator::parseIgnorableKind(kind)));
  options.emulator.timing = std::move(timing);
  options.emulator.countDistinct = log.has_value();
  options.emulator.seed = seed.value_or(0);
  options.emulator.stepLimit = stepLimit.value_or(options.emulator.stepLimit);
  options.emulator.progress = [show = share(show)](uint64_t done,
                                                   uint64_t total) {
    py::gil_scoped_acquire acquire;
    if (show && llvm::errorToBool(callBack<py::object>(
                                      [&] { return (*show)(done, total); }, "")
                                      .takeError()))
      return false;
    return PyErr_CheckSignals() == 0;
  };
  if (choose)
    options.chooseWorkgroups = [choose = share(choose)](llvm::StringRef kernel,
                                                        Dim3 grid) {
      return callBack<std::optional<std::vector<Dim3>>>(
          [&] { return (*choose)(kernel.str(), py::tuple(py::cast(grid))); },
          "a workgroup is a tuple (x, y, z)");
    };
  if (log)
    options.observe = [log = share(log)](const emulator::Launch &launch,
                                         emulator::Counters counters) {
      py::gil_scoped_acquire acquire;
      log->append(py::make_tuple(launch.kernel,
                                 py::tuple(py::cast(launch.grid)),
                                 std::move(counters)));
    };
  device.configure(std::move(options));
}

static void bindDevice(py::module_ &module) {
  py::class_<Allocation>(module, "Allocation", py::buffer_protocol())
      .def_property_readonly(
          "extent",
          [](const Allocation &self) {
            return Extent(reinterpret_cast<uintptr_t>(self.handle.get()),
                          self.bytes);
          })
      .def_buffer([](const Allocation &self) {
        return py::buffer_info(static_cast<uint8_t *>(self.handle.get()),
                               static_cast<py::ssize_t>(self.bytes));
      });
  module.def("allocate_lazily", [](uint64_t bytes) {
    return Allocation{released([&] { return allocateLazily(bytes); }), bytes};
  });

  py::class_<Device, std::shared_ptr<Device>>(module, "Device")
      .def_property_readonly("name", &Device::name)
      .def_property_readonly("chip", &Device::chip)
      .def_property_readonly("target", &Device::target)
      .def_property_readonly("uses_host_memory", &Device::usesHostMemory)
      .def("allocate",
           [](Device &self, uint64_t bytes) {
             return Allocation{released([&] { return self.allocate(bytes); }),
                               bytes};
           })
      .def("upload",
           [](Device &self, uintptr_t to, Extent from, uintptr_t stream) {
             released([&] {
               return self.upload(toSpan({to, from.second}),
                                  toPointer(from.first), toPointer(stream));
             });
           })
      .def("download",
           [](Device &self, Extent to, uintptr_t from, uintptr_t stream) {
             released([&] {
               return self.download(toPointer(to.first),
                                    toSpan({from, to.second}),
                                    toPointer(stream));
             });
           })
      .def("as_current",
           [](Device &self, const py::function &work) {
             py::object result;
             throwFailure(self.asCurrent([&] {
               return callBack<py::object>([&] { return work(); }, "")
                   .moveInto(result);
             }));
             return result;
           })
      .def("is_capturing",
           [](Device &self, uintptr_t stream) {
             return released(
                 [&] { return self.isCapturing(toPointer(stream)); });
           })
      .def("synchronize", [](Device &self, uintptr_t stream) {
        released([&] { return self.synchronize(toPointer(stream)); });
      });
  py::class_<EmulatorDevice, Device, std::shared_ptr<EmulatorDevice>>(
      module, "EmulatorDevice")
      .def("configure", configure, py::kw_only(), py::arg("checks") = true,
           py::arg("ignore") = std::vector<std::string>(),
           py::arg("seed") = py::none(), py::arg("step_limit") = py::none(),
           py::arg("choose") = py::none(), py::arg("log") = py::none(),
           py::arg("show") = py::none(), py::arg("timing") = py::none());
  module.def("open_devices", [](const std::string &name,
                                const std::string &chip, unsigned ranks,
                                const std::vector<std::string> &libraries) {
    return released([&] { return openDevices(name, chip, ranks, libraries); });
  });
}

static std::shared_ptr<Group> joinGroup(const std::shared_ptr<Device> &device,
                                        unsigned rank, unsigned ranks,
                                        double timeout,
                                        const py::function &exchange) {
  using Messages = std::vector<std::string>;
  auto gather = [&](llvm::StringRef own) {
    return callBack<Messages>(
        [&] { return exchange(py::bytes(own.data(), own.size())); },
        "the exchange must return a list of bytes");
  };
  return released(
      [&] { return Group::join(device, rank, ranks, timeout, gather); });
}

static void bindGroup(py::module_ &module) {
  py::class_<Group, std::shared_ptr<Group>>(module, "Group")
      .def(py::init(&joinGroup))
      .def_property_readonly("device", &Group::device);
  module.def(
      "create_groups",
      [](const std::vector<std::shared_ptr<Device>> &devices, double timeout) {
        return released([&] { return Group::create(devices, timeout); });
      });
  module.def("synchronize_together",
             [](const std::vector<std::shared_ptr<EmulatorDevice>> &devices) {
               return released([&] {
                 return EmulatorDevice::synchronizeTogether(devices);
               });
             });
}

void rocq::python::bindRuntime(py::module_ module) {
  bindDevice(module);
  bindGroup(module);
  bindDlpack(module);

  py::class_<Code>(module, "Code")
      .def(py::init([](const py::bytes &hsaco) {
        CodeObject object = unwrap(CodeObject::read(std::string_view(hsaco)));
        return Code{object, unwrap(Plan::read(object))};
      }))
      .def_property_readonly(
          "chip", [](const Code &self) { return self.object.chip().str(); })
      .def_property_readonly("ranks",
                             [](const Code &self) { return self.plan.ranks(); })
      .def("plan", [](const Code &self) { return self.plan.str(); })
      .def("packings",
           [](const Code &self) {
             return castPackings(findPackings(self.plan, self.object.chip()));
           })
      .def("chrome_trace",
           [](const Code &self) { return self.plan.chromeTrace(); })
      .def("graphviz", [](const Code &self) { return self.plan.graphviz(); })
      .def("infer_results", inferResults)
      .def("carry_scalar",
           [](const Code &self, size_t argument, std::string_view number) {
             Tensor carrier = unwrap(carryScalar(
                 self.plan, argument, llvm::arrayRefFromStringRef(number)));
             return llvm::ArrayRef(carrier.shape).vec();
           })
      .def("run_checks", runChecks);

  py::class_<Weights> weights(module, "Weights");
  py::class_<Program>(module, "Program")
      .def(
          py::init([](const std::shared_ptr<Device> &device, const Code &code) {
            return released([&] { return Program::load(device, code.object); });
          }))
      .def(py::init([](const std::shared_ptr<Group> &group, const Code &code) {
        return released([&] { return Program::load(group, code.object); });
      }))
      .def_property_readonly("sources", &Program::sources)
      .def("check_shapes",
           [](Program &self, const Operands &arguments) {
             released([&] { return self.checkShapes(toTensors(arguments)); });
           })
      .def("prepare",
           [](Program &self, const Operands &arguments,
              const AllWeights &earlier, uintptr_t stream) {
             return released([&] {
               return self.prepare(toTensors(arguments), toPointer(stream),
                                   earlier);
             });
           })
      .def("run",
           [](Program &self, const Operands &arguments, const Operands &results,
              const AllWeights &weights, uintptr_t stream) {
             released([&] {
               return self.run(toTensors(arguments), toTensors(results),
                               weights, toPointer(stream));
             });
           })
      .def("wait",
           [](Program &self, uintptr_t stream) {
             released([&] { return self.wait(toPointer(stream)); });
           })
      .def("time",
           [](Program &self, const Operands &arguments, const Operands &results,
              const AllWeights &weights, unsigned repeats) {
             return released([&] {
               return self.time(toTensors(arguments), toTensors(results),
                                weights, repeats);
             });
           });
}
