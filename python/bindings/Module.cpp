//===- Module.cpp - The extension module ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

PYBIND11_MODULE(_rocq, module) {
  module.doc() = "rocq's C++ libraries. Private: use the `rocq` package.";
  rocq::python::bindTarget(module.def_submodule("target"));
  rocq::python::bindNumerics(module.def_submodule("numerics"));
  rocq::python::bindEmulator(module.def_submodule("emulator"));
  rocq::python::bindCompiler(module.def_submodule("compiler"));
  rocq::python::bindRuntime(module.def_submodule("runtime"));
}
