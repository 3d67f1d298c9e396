//===- HipDevice.h - An AMD GPU as a device ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_HIPDEVICE_H
#define ROCQ_RUNTIME_HIPDEVICE_H

#include "rocq/Runtime/Device.h"

namespace rocq::runtime {

/// Both load libamdhip64, or the library that ROCQ_HIP_LIBRARY names.
llvm::Expected<int> countHipDevices();
llvm::Expected<std::shared_ptr<Device>> openHipDevice(int ordinal);

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_HIPDEVICE_H
