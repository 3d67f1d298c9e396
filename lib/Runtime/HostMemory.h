//===- HostMemory.h - Memory for the emulator -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_HOSTMEMORY_H
#define ROCQ_RUNTIME_HOSTMEMORY_H

#include "rocq/Runtime/Device.h"

namespace rocq::runtime {

/// Zeros, unless the machine could never hold them.
llvm::Expected<Handle> allocateOnHost(uint64_t bytes);

/// Zeros that other processes of this user can map while this one lives. They
/// have no name in the file system, so a killed process leaves nothing behind.
llvm::Expected<Handle> allocateSharedOnHost(uint64_t bytes);
SharedName nameSharedOnHost(const Handle &memory);
llvm::Expected<Handle> openSharedOnHost(const SharedName &name);

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_HOSTMEMORY_H
