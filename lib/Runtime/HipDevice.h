//===- HipDevice.h - An AMD GPU as a device ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_HIPDEVICE_H
#define ROCQ_RUNTIME_HIPDEVICE_H

#include "Runtime/HipLibrary.h"
#include "rocq/Runtime/Device.h"

namespace rocq::runtime {

llvm::Expected<std::shared_ptr<Device>> openHipDevice(const hip::Library &hip,
                                                      int ordinal);

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_HIPDEVICE_H
