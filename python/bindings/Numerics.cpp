//===- Numerics.cpp - Formats and host codecs for Python ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ArraySource.h"
#include "Bindings.h"
#include "rocq/Packing/HostPacking.h"

#include "rocq/Numerics/Quantize.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

namespace py = pybind11;
using namespace rocq;
using namespace rocq::python;

using Bytes = Array<uint8_t>;
/// Those that a type has, flat and in storage order.
using Parts = std::vector<Bytes>;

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
  Parts parts;
  for (StoragePart part : tensor.type.getParts())
    parts.push_back(adopt(std::move(tensor[part])));
  return parts;
}

namespace {
/// Parts that have been checked against their type.
struct Tensor {
  Tensor(const HostType &type, const Parts &parts) : owner(parts) {
    ref.type = type;
    for (auto [part, bytes] : llvm::zip(type.getParts(), parts))
      ref[part] = view(bytes);
    check(withoutGil([&] { return verifyParts(ref); }));
  }

  Parts owner;
  HostTensorRef ref;
};
} // namespace

using Values = ArraySource<float>;
using Mask = ArraySource<bool>;

static Packing planPacking(const std::string &target, const Format &activations,
                           const HostType &type) {
  const Chip &chip = unwrap(findTarget(target))->chip;
  return {chip,
          unwrap(planRoute(chip, activations, type.format, type.isSparse,
                           type.columns)),
          type.rows, type.columns};
}

py::list rocq::python::castPackings(
    llvm::ArrayRef<std::shared_ptr<const Packing>> packings) {
  py::list list;
  for (const std::shared_ptr<const Packing> &packing : packings)
    list.append(packing ? py::cast(Packing(*packing)) : py::none());
  return list;
}

static void bindPacking(py::module_ &module) {
  py::class_<Packing>(module, "Packing")
      .def(py::init(&planPacking))
      .def_property_readonly("digest", &Packing::getDigest)
      .def("fits",
           [](const Packing &self, const HostType &type) {
             return self.getType(type.matrices) == type;
           })
      .def("pack",
           [](const Packing &self, const Tensor &weights) {
             if (self.getType(weights.ref.type.matrices) != weights.ref.type)
               throw py::value_error("the packing is for another type");
             auto packed = withoutGil([&] { return pack(self, weights.ref); });
             return std::pair(adopt(std::move(packed.arrays)),
                              adopt(std::move(packed.remainder)));
           })
      .def("unpack", [](const Packing &self, int64_t matrices,
                        const Bytes &arrays, const Bytes &remainder) {
        if (arrays.size() != self.getBytes(matrices))
          throw py::value_error("the arrays are not those of the packing");
        return adopt(withoutGil([&] {
          return unpack(self, matrices, view(arrays), view(remainder));
        }));
      });
}

/// The number and the columns of the block of each part, by its key.
static py::dict describeParts(const Format &format, bool isSparse) {
  py::dict parts;
  for (StoragePart part : format.getParts(isSparse)) {
    PartInfo info = format.describe(part);
    parts[py::str(getKey(part))] =
        py::make_tuple(getName(info.number).str(), info.blockColumns);
  }
  return parts;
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
      .def_readonly("super_columns", &Format::superColumns)
      .def_readonly("has_zero_points", &Format::hasZeroPoints)
      .def_readonly("has_factor", &Format::hasFactor)
      .def_readonly("has_minimums", &Format::hasMinimums)
      .def_property_readonly("is_read_only", &Format::isReadOnly)
      .def("parts", &describeParts)
      .def("with_block",
           [](Format self, int32_t rows, int32_t columns) {
             self.blockRows = rows;
             self.blockColumns = columns;
             check(self.verify());
             return self;
           })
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

  module.def("part_names", [] {
    std::vector<std::string> names;
    for (StoragePart part : allParts)
      names.push_back(getKey(part));
    return names;
  });
  module.def("presets", [] {
    std::vector<std::string> names;
    for (const Preset &preset : getPresets())
      names.push_back(preset.name.str());
    return names;
  });

  module.def("quantize", [](const HostType &type,
                            const Values::Description &array,
                            const std::string &ruleName) {
    ScaleRule rule = unwrap(parseScaleRule(ruleName));
    check(verifyScaleRule(type.format, rule));
    Values values(array, type);
    return adopt(unwrap(
        withoutGil([&] { return quantizeInRange(values, type, rule); })));
  });

  module.def("verify_mask",
             [](const HostType &type, const Mask::Description &array) {
               Mask mask(array, type);
               check(withoutGil([&] { return verifyMarks(mask, type); }));
             });

  py::class_<Tensor>(module, "Tensor")
      .def(py::init<const HostType &, const Parts &>())
      .def("dequantize",
           [](const Tensor &self, int64_t first, int64_t end) {
             if (first < 0 || end < first || end > self.ref.type.getElements())
               throw py::index_error("the range is outside the tensor");
             Array<float> values(end - first);
             llvm::MutableArrayRef output(values.mutable_data(), values.size());
             withoutGil([&] { dequantize(self.ref, output, first); });
             return values;
           })
      .def("sparsify",
           [](const Tensor &self,
              const std::optional<Mask::Description> &array) {
             if (self.ref.type.isSparse)
               throw py::value_error("the tensor is 2:4 already");
             check(self.ref.type.format.verifyNotReadOnly("make 2:4 of"));
             if (!array)
               return adopt(withoutGil([&] { return sparsify(self.ref); }));
             Mask mask(*array, self.ref.type);
             return adopt(
                 unwrap(withoutGil([&] { return sparsify(self.ref, mask); })));
           })
      .def("compliance", [](const Tensor &self) {
        return withoutGil([&] { return measureCompliance(self.ref); });
      });
  bindPacking(module);
}
