//===- HipApi.h - The part of HIP that rocq calls ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Declared here so that rocq builds without ROCm. A test holds every signature
// and constant against HIP's own headers, so this file includes nothing else.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_HIPAPI_H
#define ROCQ_RUNTIME_HIPAPI_H

#include <array>
#include <cstddef>
#include <cstdint>

namespace rocq::hip {

/// HIP's enumerations are all the size of an int, and its handles are pointers.
using Status = int;

constexpr Status success = 0;
constexpr Status errorNoDevice = 100;
constexpr Status errorPeerAccessAlreadyEnabled = 704;
constexpr unsigned deviceMallocUncached = 3;
constexpr unsigned ipcMemLazyEnablePeerAccess = 1;
constexpr unsigned streamNonBlocking = 1;
constexpr unsigned eventDefault = 0;
constexpr unsigned eventDisableTiming = 2;
constexpr int memcpyHostToDevice = 1;
constexpr int memcpyDeviceToHost = 2;
constexpr int streamCaptureStatusNone = 0;
constexpr int streamCaptureModeThreadLocal = 1;
constexpr int streamCaptureModeRelaxed = 2;
constexpr unsigned streamSetCaptureDependencies = 1;
/// Streams that are not created.
constexpr uintptr_t streamLegacy = 1, streamPerThread = 2;
/// A version is the sum of its numbers, each times its unit.
constexpr int versionMajorUnit = 10'000'000, versionMinorUnit = 100'000;

/// hipDeviceProp_tR0600, whose layout is fixed from ROCm 6 on.
struct alignas(8) DeviceProperties {
  std::array<char, 388> before;
  int multiProcessorCount;
  std::array<char, 768> between;
  std::array<char, 256> gcnArchName;
  std::array<char, 56> after;
};

struct IpcMemHandle {
  std::array<char, 64> reserved;
};

} // namespace rocq::hip

/// Calls X(result, name, parameters) for each function.
#define ROCQ_HIP_FUNCTIONS(X)                                                  \
  X(const char *, hipGetErrorName, (int))                                      \
  X(const char *, hipGetErrorString, (int))                                    \
  X(int, hipGetLastError, ())                                                  \
  X(int, hipRuntimeGetVersion, (int *))                                        \
  X(int, hipGetDeviceCount, (int *))                                           \
  X(int, hipGetDevice, (int *))                                                \
  X(int, hipSetDevice, (int))                                                  \
  X(int, hipGetDevicePropertiesR0600, (rocq::hip::DeviceProperties *, int))    \
  X(int, hipMalloc, (void **, size_t))                                         \
  X(int, hipExtMallocWithFlags, (void **, size_t, unsigned))                   \
  X(int, hipIpcGetMemHandle, (rocq::hip::IpcMemHandle *, void *))              \
  X(int, hipIpcOpenMemHandle, (void **, rocq::hip::IpcMemHandle, unsigned))    \
  X(int, hipIpcCloseMemHandle, (void *))                                       \
  X(int, hipDeviceEnablePeerAccess, (int, unsigned))                           \
  X(int, hipFree, (void *))                                                    \
  X(int, hipMemcpyWithStream, (void *, const void *, size_t, int, void *))     \
  X(int, hipMemsetAsync, (void *, int, size_t, void *))                        \
  X(int, hipModuleLoadData, (void **, const void *))                           \
  X(int, hipModuleUnload, (void *))                                            \
  X(int, hipModuleGetFunction, (void **, void *, const char *))                \
  X(int, hipModuleLaunchKernel,                                                \
    (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,       \
     unsigned, void *, void **, void **))                                      \
  X(int, hipDeviceSynchronize, ())                                             \
  X(int, hipStreamCreateWithFlags, (void **, unsigned))                        \
  X(int, hipStreamDestroy, (void *))                                           \
  X(int, hipStreamSynchronize, (void *))                                       \
  X(int, hipStreamWaitEvent, (void *, void *, unsigned))                       \
  X(int, hipStreamGetCaptureInfo_v2,                                           \
    (void *, int *, unsigned long long *, void **, void *const **, size_t *))  \
  X(int, hipStreamUpdateCaptureDependencies,                                   \
    (void *, void **, size_t, unsigned))                                       \
  X(int, hipThreadExchangeStreamCaptureMode, (int *))                          \
  X(int, hipStreamBeginCapture, (void *, int))                                 \
  X(int, hipStreamEndCapture, (void *, void **))                               \
  X(int, hipEventCreateWithFlags, (void **, unsigned))                         \
  X(int, hipEventDestroy, (void *))                                            \
  X(int, hipEventRecord, (void *, void *))                                     \
  X(int, hipEventElapsedTime, (float *, void *, void *))                       \
  X(int, hipGraphInstantiateWithFlags, (void **, void *, unsigned long long))  \
  X(int, hipGraphLaunch, (void *, void *))                                     \
  X(int, hipGraphDestroy, (void *))                                            \
  X(int, hipGraphExecDestroy, (void *))

#endif // ROCQ_RUNTIME_HIPAPI_H
