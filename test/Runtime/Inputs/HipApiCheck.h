//===- HipApiCheck.h - Holds HipApi.h against HIP's headers -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_TEST_HIPAPICHECK_H
#define ROCQ_TEST_HIPAPICHECK_H

#include "Runtime/HipApi.h"

// Leaves out the templates that overload some of the functions.
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <string_view>
#include <type_traits>

/// The type by which HipApi.h knows one of HIP's.
template <typename T>
struct Erase {
  using Type = T;
};

template <typename T>
using Erased = typename Erase<T>::Type;

template <typename T>
  requires(std::is_enum_v<T> && sizeof(T) == sizeof(int))
struct Erase<T> {
  using Type = int;
};

/// What a handle points to.
template <typename T>
  requires(std::is_class_v<T> && !requires { sizeof(T); })
struct Erase<T> {
  using Type = void;
};

template <>
struct Erase<hipDeviceProp_tR0600> {
  using Type = rocq::hip::DeviceProperties;
};

template <>
struct Erase<hipIpcMemHandle_t> {
  using Type = rocq::hip::IpcMemHandle;
};

template <typename T>
struct Erase<T *> {
  using Type = Erased<T> *;
};

template <typename T>
struct Erase<T *const> {
  using Type = Erased<T> *const;
};

template <typename Result, typename... Parameters>
struct Erase<Result(Parameters...)> {
  using Type = Erased<Result>(Erased<Parameters>...);
};

#define CHECK(result, name, parameters)                                        \
  static_assert(std::is_same_v<Erased<decltype(name)>, result parameters>);
ROCQ_HIP_FUNCTIONS(CHECK)

namespace rocq::hip {

static_assert(success == hipSuccess);
static_assert(errorNoDevice == hipErrorNoDevice);
static_assert(errorPeerAccessAlreadyEnabled ==
              hipErrorPeerAccessAlreadyEnabled);
static_assert(deviceMallocUncached == hipDeviceMallocUncached);
static_assert(ipcMemLazyEnablePeerAccess == hipIpcMemLazyEnablePeerAccess);
static_assert(streamNonBlocking == hipStreamNonBlocking);
static_assert(eventDefault == hipEventDefault);
static_assert(eventDisableTiming == hipEventDisableTiming);
static_assert(memcpyHostToDevice == hipMemcpyHostToDevice);
static_assert(memcpyDeviceToHost == hipMemcpyDeviceToHost);
static_assert(streamCaptureStatusNone == hipStreamCaptureStatusNone);
static_assert(streamCaptureModeThreadLocal == hipStreamCaptureModeThreadLocal);
static_assert(streamCaptureModeRelaxed == hipStreamCaptureModeRelaxed);
static_assert(streamSetCaptureDependencies == hipStreamSetCaptureDependencies);
static_assert(HIP_VERSION == HIP_VERSION_MAJOR * versionMajorUnit +
                                 HIP_VERSION_MINOR * versionMinorUnit +
                                 HIP_VERSION_PATCH);
#define SPELL(text) #text
#define EXPAND(macro) std::string_view(SPELL(macro))
static_assert(EXPAND(hipStreamLegacy).ends_with(")1)") && streamLegacy == 1);
static_assert(EXPAND(hipStreamPerThread).ends_with(")2)") &&
              streamPerThread == 2);

static_assert(sizeof(IpcMemHandle) == sizeof(hipIpcMemHandle_t));
static_assert(sizeof(DeviceProperties) == sizeof(hipDeviceProp_tR0600));
static_assert(alignof(DeviceProperties) == alignof(hipDeviceProp_tR0600));
static_assert(offsetof(DeviceProperties, multiProcessorCount) ==
              offsetof(hipDeviceProp_tR0600, multiProcessorCount));
static_assert(offsetof(DeviceProperties, gcnArchName) ==
              offsetof(hipDeviceProp_tR0600, gcnArchName));
static_assert(sizeof(DeviceProperties::gcnArchName) ==
              sizeof(hipDeviceProp_tR0600::gcnArchName));

} // namespace rocq::hip

#endif // ROCQ_TEST_HIPAPICHECK_H
