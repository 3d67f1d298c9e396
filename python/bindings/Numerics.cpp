//===- Numerics.cpp - Formats and host codecs for Python ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "rocq/Numerics/Quantize.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

namespace py = pybind11;
using namespace rocq;
using namespace rocq::python;

template <typename T>
using Array = py::array_t<T, py::array::c_style>;
using Bytes = Array<uint8_t>;
/// Data, scales, zero points, factor and indices, flat. Absent ones are empty.
using Parts = std::tuple<Bytes, Bytes, Bytes, float, Bytes>;

template <typename T>
static llvm::ArrayRef<T> view(const Array<T> &array) {
  return {array.data(), static_cast<size_t>(array.size())};
}

static Bytes adopt(std::vector<uint8_t> bytes) {
  auto *owned = new std::vector<uint8_t>(std::move(bytes));
  py::capsule owner(owned, [](void *pointer) {
    delete static_cast<std::vector<uint8_t> *>(pointer);
  });
  return Bytes(static_cast<py::ssize_t>(owned->size()), owned->data(), owner);
}

static Parts adopt(HostTensor tensor) {
  return {adopt(std::move(tensor.data)), adopt(std::move(tensor.scales)),
          adopt(std::move(tensor.zeroPoints)), tensor.factor,
          adopt(std::move(tensor.indices))};
}

static HostTensorRef view(const HostType &type, const Parts &parts) {
  const auto &[data, scales, zeroPoints, factor, indices] = parts;
  HostTensorRef tensor{type,   view(data),   view(scales), view(zeroPoints),
                       factor, view(indices)};
  check(withoutGil([&] { return verifyParts(tensor); }));
  return tensor;
}

static void checkElements(const HostType &type, const py::array &array) {
  if (type.isSparse || array.size() != type.getElements())
    throw py::value_error("expected a dense type, and a value per element");
}

void rocq::python::bindNumerics(py::module_ module) {
  py::class_<Format>(module, "Format")
      .def(py::init(
          [](const std::string &text) { return unwrap(Format::parse(text)); }))
      .def("__str__", &Format::str)
      .def_property_readonly(
          "element",
          [](const Format &self) { return getInfo(self.element).name.str(); })
      .def_property_readonly(
          "scale", [](const Format &self) { return getName(self.scale).str(); })
      .def_property_readonly("bits", &Format::getBits)
      .def_readonly("block_rows", &Format::blockRows)
      .def_readonly("block_columns", &Format::blockColumns)
      .def_readonly("has_zero_points", &Format::hasZeroPoints)
      .def_readonly("has_factor", &Format::hasFactor)
      .def("scale_rows", &Format::getScaleRows)
      .def("scale_columns", &Format::getScaleColumns);

  py::class_<HostType>(module, "HostType")
      .def(py::init([](const Format &format, const std::vector<int64_t> &shape,
                       bool isSparse) {
        if (shape.empty())
          throw py::value_error("a quantized tensor needs at least one axis");
        return HostType::get(format, shape, isSparse);
      }))
      .def_property_readonly("row_bytes", &HostType::getRowBytes)
      .def_property_readonly("index_bytes", [](const HostType &self) {
        return getIndexBytes(self.columns);
      });

  module.def("presets", [] {
    std::vector<std::string> names;
    for (const Preset &preset : getPresets())
      names.push_back(preset.name.str());
    return names;
  });

  module.def("verify", [](const HostType &type, const Parts &parts) {
    view(type, parts);
  });

  module.def("quantize", [](const HostType &type, const Array<float> &values,
                            const std::string &ruleName) {
    ScaleRule rule = unwrap(parseScaleRule(ruleName));
    check(verifyScaleRule(type.format, rule));
    checkElements(type, values);
    llvm::ArrayRef<float> input = view(values);
    return adopt(withoutGil([&] { return quantize(input, type, rule); }));
  });

  module.def("dequantize", [](const HostType &type, const Parts &parts) {
    HostTensorRef tensor = view(type, parts);
    Array<float> values(type.getElements());
    llvm::MutableArrayRef<float> output(values.mutable_data(), values.size());
    withoutGil([&] { dequantize(tensor, output); });
    return values;
  });

  module.def("sparsify", [](const HostType &type, const Parts &parts,
                            const std::optional<Bytes> &mask) {
    HostTensorRef tensor = view(type, parts);
    if (type.isSparse)
      throw py::value_error("the tensor is 2:4 already");
    if (!mask)
      return adopt(withoutGil([&] { return sparsify(tensor); }));
    checkElements(type, *mask);
    llvm::ArrayRef<uint8_t> marks = view(*mask);
    return adopt(unwrap(withoutGil([&] { return sparsify(tensor, marks); })));
  });

  module.def("compliance", [](const HostType &type, const Parts &parts) {
    HostTensorRef tensor = view(type, parts);
    return withoutGil([&] { return measureCompliance(tensor); });
  });
}
