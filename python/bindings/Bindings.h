//===- Bindings.h - The parts of the extension module -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PYTHON_BINDINGS_H
#define ROCQ_PYTHON_BINDINGS_H

#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

#include <pybind11/pybind11.h>

namespace rocq {
struct Packing;
} // namespace rocq

namespace rocq::python {

/// Each fills the submodule of its name, such as `_rocq.numerics`.
void bindNumerics(pybind11::module_ module);
void bindEmulator(pybind11::module_ module);
void bindRuntime(pybind11::module_ module);
void bindCompiler(pybind11::module_ module);
void bindTarget(pybind11::module_ module);
/// Adds to the emulator's submodule.
void bindTiming(pybind11::module_ module);
/// Adds to the runtime's submodule.
void bindDlpack(pybind11::module_ module);

/// With None for null.
pybind11::list
castPackings(llvm::ArrayRef<std::shared_ptr<const Packing>> packings);

template <typename Work>
auto withoutGil(Work work) {
  pybind11::gil_scoped_release release;
  return work();
}

/// Throws a failure as `Exception`. Its message may quote any bytes.
template <typename Exception = pybind11::value_error>
void check(llvm::Error error) {
  if (error)
    throw Exception(llvm::json::fixUTF8(llvm::toString(std::move(error))));
}

template <typename Exception = pybind11::value_error, typename T>
T unwrap(llvm::Expected<T> value) {
  check<Exception>(value.takeError());
  return std::move(*value);
}

} // namespace rocq::python

#endif // ROCQ_PYTHON_BINDINGS_H
