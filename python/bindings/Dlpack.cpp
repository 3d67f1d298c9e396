//===- Dlpack.cpp - Arrays of other libraries -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include <pybind11/stl.h>

namespace py = pybind11;

namespace {

/// DLPack's DLManagedTensor.
struct ManagedTensor {
  uintptr_t data;
  int32_t deviceType, deviceId;
  int32_t rank;
  uint8_t typeCode, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byteOffset;
  void *context;
  void (*deleter)(ManagedTensor *);
};

struct Export {
  ManagedTensor tensor;
  std::vector<int64_t> shape;
  py::object owner;
};

} // namespace

/// Whoever takes a tensor over renames its capsule.
static constexpr const char *capsuleName = "dltensor";

static ManagedTensor &tensorOf(const py::capsule &capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), capsuleName))
    throw py::value_error("expected an unused DLPack capsule");
  return *capsule.get_pointer<ManagedTensor>();
}

/// NumPy's DLPack import knows neither bfloat16 nor FP8. This relabels a
/// capsule's elements as unsigned integers.
static void relabelUnsigned(const py::capsule &capsule) {
  constexpr uint8_t unsignedCode = 1;
  tensorOf(capsule).typeCode = unsignedCode;
}

/// Returns the address, the type's code and bits, the shape, and the strides if
/// there are any. The capsule keeps the memory alive.
static py::tuple describe(const py::capsule &capsule) {
  const ManagedTensor &tensor = tensorOf(capsule);
  auto list = [&](const int64_t *values) {
    return std::vector<int64_t>(values, values + (values ? tensor.rank : 0));
  };
  return py::make_tuple(
      tensor.data + tensor.byteOffset,
      py::make_tuple(tensor.typeCode, tensor.bits * tensor.lanes),
      list(tensor.shape), list(tensor.strides));
}

static py::capsule makeCapsule(py::object owner, uintptr_t address,
                               std::pair<int32_t, int32_t> device,
                               std::pair<uint8_t, uint8_t> type,
                               std::vector<int64_t> shape) {
  auto *exported =
      new Export{.shape = std::move(shape), .owner = std::move(owner)};
  exported->tensor = {.data = address,
                      .deviceType = device.first,
                      .deviceId = device.second,
                      .rank = static_cast<int32_t>(exported->shape.size()),
                      .typeCode = type.first,
                      .bits = type.second,
                      .lanes = 1,
                      .shape = exported->shape.data(),
                      .context = exported,
                      .deleter = [](ManagedTensor *tensor) {
                        if (!Py_IsInitialized())
                          return;
                        py::gil_scoped_acquire acquire;
                        delete static_cast<Export *>(tensor->context);
                      }};
  return py::capsule(&exported->tensor, capsuleName, [](PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, capsuleName))
      return;
    auto *tensor = static_cast<ManagedTensor *>(
        PyCapsule_GetPointer(capsule, capsuleName));
    tensor->deleter(tensor);
  });
}

void rocq::python::bindDlpack(py::module_ module) {
  module.def("describe_capsule", describe);
  module.def("make_capsule", makeCapsule);
  module.def("relabel_unsigned", relabelUnsigned);
}
