//===- Finding.h - The emulator's findings as exceptions --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PYTHON_FINDING_H
#define ROCQ_PYTHON_FINDING_H

#include "rocq/Emulator/Finding.h"

#include <pybind11/pybind11.h>

namespace rocq::python {

/// A `rocq.emulator.Finding`, with its list of faults.
pybind11::object toException(const emulator::Finding &finding);

} // namespace rocq::python

#endif // ROCQ_PYTHON_FINDING_H
