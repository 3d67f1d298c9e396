//===- StandInHip.cpp - The stand-in's devices, memory and modules --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StandInHip.h"

#include "rocq/Target/Target.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Process.h"

#include <cstring>
#include <elf.h>

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;
using namespace rocq::standin;

State::State(StringRef chipList) {
  for (StringRef name : split(chipList, ',')) {
    std::optional<const Target *> target = expectedToOptional(findTarget(name));
    if (!name.empty())
      gpus.emplace_back(Gpu{name.split(':').first.str(),
                            target ? (*target)->device.computeUnits : 1})
          .device->configure({.seed = 1});
  }
}

State &standin::state() {
  // Never destroyed: handles may be closed as the process exits.
  static auto *state =
      new State(sys::Process::GetEnv("ROCQ_STAND_IN_CHIPS").value_or(""));
  return *state;
}

ThreadState &standin::threadState() {
  static thread_local ThreadState state;
  return state;
}

EmulatorDevice &standin::device() {
  return *state().gpus.at(threadState().current).device;
}

int standin::serve(const char *function, function_ref<int()> body) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  auto failure = state().injected.find({function, ++state().calls[function]});
  int status = failure == state().injected.end() ? body() : failure->second;
  if (status != hip::success)
    threadState().lastError = status;
  return status;
}

int standin::toStatus(Error error, Failure failure) {
  if (!error)
    return hip::success;
  errs() << "stand-in: " << toString(std::move(error)) << "\n";
  return failure;
}

int standin::add(void **pointer, Expected<Handle> handle, Object object) {
  if (!handle)
    return toStatus(handle.takeError(), OutOfMemory);
  *pointer = handle->get();
  object.handle = *handle;
  object.gpu = threadState().current;
  state().objects[*pointer] = std::move(object);
  return hip::success;
}

Object *standin::lookUp(void *handle) {
  auto found = state().objects.find(handle);
  return found == state().objects.end() ? nullptr : &found->second;
}

int standin::destroy(void *handle) {
  return state().objects.erase(handle) ? hip::success : InvalidHandle;
}

/// From `pointer` to the end of its allocation, or empty if the current GPU
/// cannot reach it.
static Span findMemory(const void *pointer) {
  void *address = const_cast<void *>(pointer);
  auto after = state().objects.upper_bound(address);
  if (after == state().objects.begin())
    return {};
  const auto &[start, object] = *std::prev(after);
  uint64_t offset = static_cast<char *>(address) - static_cast<char *>(start);
  if (offset >= object.bytes ||
      (object.gpu != threadState().current &&
       !state().reaches.contains({threadState().current, object.gpu})))
    return {};
  return {address, object.bytes - offset};
}

static int launch(Kernel kernel, Dim3 grid, Dim3 block, uint32_t ldsBytes,
                  Stream stream, void **values) {
  if (!state().kernels.contains(kernel))
    return InvalidHandle;
  if (is_contained(grid, 0U) || is_contained(block, 0U))
    return InvalidValue;
  if (state().dropsLaunches)
    return hip::success;
  std::vector<KernelLaunch::Pointer> pointers;
  std::vector<int32_t> scalars;
  for (const KernelArgument &argument : state().kernels[kernel]->arguments) {
    if (argument.isPointer())
      pointers.push_back(
          {findMemory(*static_cast<void **>(*values++)), true, "memory"});
    else if (!argument.isHidden())
      scalars.push_back(*static_cast<int32_t *>(*values++));
  }
  return submit(stream, [=](EmulatorDevice &gpu, Stream on) {
    return gpu.launch({kernel, grid, block, pointers, scalars, ldsBytes}, on);
  });
}

static int loadModule(void **module, const void *image) {
  // HIP is given no size either. A linker puts the section headers last.
  const auto *header = static_cast<const Elf64_Ehdr *>(image);
  Expected<CodeObject> code = CodeObject::read(
      {static_cast<const char *>(image),
       header->e_shoff + size_t(header->e_shnum) * header->e_shentsize});
  if (!code)
    return toStatus(code.takeError(), InvalidImage);
  if (code->chip() != state().gpus[threadState().current].chip)
    return NoBinaryForGpu;
  return add(module, device().loadModule(*code), {.code = *code});
}

extern "C" {

//===----------------------------------------------------------------------===//
// For tests
//===----------------------------------------------------------------------===//

void standInReset(const char *chips) {
  state() = State(chips);
  threadState() = {};
}

void standInSetVersion(int major, int minor) {
  state().version =
      major * hip::versionMajorUnit + minor * hip::versionMinorUnit;
}

/// A GPU goes on with some value where the emulator would stop.
void standInAllowOpenBehaviour() {
  for (Gpu &gpu : state().gpus)
    gpu.device->configure(
        {.emulator = {.ignored = {rocq::emulator::FindingKind::OpenBehaviour}},
         .seed = 1});
}

/// So that a launch costs the host next to nothing here.
void standInDropLaunches() { state().dropsLaunches = true; }

/// Likewise for an allocation, whose memory must then not be touched.
void standInDropAllocations() { state().dropsAllocations = true; }

/// Lets a GPU use the host's memory as its own, until that is given 0 bytes.
void standInLend(void *memory, size_t bytes, int gpu) {
  state().objects[memory] = {.gpu = gpu, .bytes = bytes};
  if (bytes == 0)
    destroy(memory);
}

int standInLiveObjects() { return static_cast<int>(state().objects.size()); }
int standInCalls(const char *function) { return state().calls[function]; }

/// Makes the `nth` call of `function` from now on return `status`.
void standInFail(const char *function, int nth, int status) {
  state().injected[{function, state().calls[function] + nth}] = status;
}

//===----------------------------------------------------------------------===//
// Devices and memory
//===----------------------------------------------------------------------===//

const char *hipGetErrorName(int status) {
  return status == OutOfMemory     ? "hipErrorOutOfMemory"
         : status == LaunchFailure ? "hipErrorLaunchFailure"
                                   : "hipErrorUnknown";
}

const char *hipGetErrorString(int status) {
  static std::map<int, std::string> texts = {
      {OutOfMemory, "out of memory"},
      {LaunchFailure, "unspecified launch failure"}};
  return texts.emplace(status, "error " + itostr(status)).first->second.c_str();
}

int hipGetLastError() {
  return std::exchange(threadState().lastError, hip::success);
}

int hipRuntimeGetVersion(int *version) {
  return serve(__func__, [&] {
    *version = state().version;
    return hip::success;
  });
}

int hipGetDeviceCount(int *count) {
  return serve(__func__, [&] {
    *count = static_cast<int>(state().gpus.size());
    return *count == 0 ? hip::errorNoDevice : hip::success;
  });
}

int hipGetDevice(int *gpu) {
  *gpu = threadState().current;
  return hip::success;
}

int hipSetDevice(int gpu) {
  if (std::cmp_greater_equal(gpu, state().gpus.size()))
    return InvalidDevice;
  threadState().current = gpu;
  return hip::success;
}

int hipGetDevicePropertiesR0600(hip::DeviceProperties *properties, int gpu) {
  return serve(__func__, [&] {
    *properties = {};
    properties->multiProcessorCount = state().gpus.at(gpu).units;
    copy(state().gpus.at(gpu).chip + ":sramecc+:xnack-",
         properties->gcnArchName.begin());
    return hip::success;
  });
}

int hipMalloc(void **pointer, size_t bytes) {
  return serve(__func__, [&]() -> int {
    *pointer = nullptr;
    if (int status = checkCaptures())
      return status;
    if (bytes == 0)
      return hip::success;
    if (state().dropsAllocations) {
      *pointer = &state();
      return hip::success;
    }
    int status = add(pointer, device().allocate(bytes), {.bytes = bytes});
    if (status == hip::success)
      std::memset(*pointer, 0xFF, bytes);
    return status;
  });
}

int hipExtMallocWithFlags(void **pointer, size_t bytes, unsigned flags) {
  return serve(__func__, [&]() -> int {
    if (flags != hip::deviceMallocUncached)
      return InvalidValue;
    int status = add(pointer, device().allocateShared(bytes),
                     {.bytes = bytes, .isShared = true});
    if (status == hip::success)
      std::memset(*pointer, 0xFF, bytes);
    return status;
  });
}

/// A handle is the emulator's name for the memory, and ends with its size.
constexpr size_t sizeOffset = sizeof(SharedName) - sizeof(uint64_t);

int hipIpcGetMemHandle(hip::IpcMemHandle *handle, void *pointer) {
  return serve(__func__, [&]() -> int {
    Object *object = lookUp(pointer);
    if (!object || !object->isShared)
      return InvalidValue;
    handle->reserved = cantFail(device().nameShared(object->handle));
    std::memcpy(&handle->reserved[sizeOffset], &object->bytes,
                sizeof(uint64_t));
    return hip::success;
  });
}

int hipIpcOpenMemHandle(void **pointer, hip::IpcMemHandle handle, unsigned) {
  return serve(__func__, [&] {
    uint64_t bytes = 0;
    std::memcpy(&bytes, &handle.reserved[sizeOffset], sizeof(bytes));
    Expected<Handle> memory = device().openShared(handle.reserved);
    // Such a HIP gives RDNA4 cached memory, where a peer's writes do not show.
    if (memory && state().gpus[threadState().current].chip == "gfx1201" &&
        state().version <
            7 * hip::versionMajorUnit + 2 * hip::versionMinorUnit) {
      Handle stale = cantFail(device().allocate(bytes));
      std::memcpy(stale.get(), memory->get(), bytes);
      *memory = stale;
    }
    return add(pointer, std::move(memory), {.bytes = bytes});
  });
}

int hipIpcCloseMemHandle(void *pointer) {
  return serve(__func__, [&] { return destroy(pointer); });
}

int hipDeviceEnablePeerAccess(int peer, unsigned) {
  return serve(__func__, [&] {
    return state().reaches.emplace(threadState().current, peer).second
               ? hip::success
               : hip::errorPeerAccessAlreadyEnabled;
  });
}

int hipFree(void *pointer) {
  return serve(__func__, [&]() -> int {
    if (int status = checkCaptures())
      return status;
    if (pointer == &state())
      return hip::success;
    synchronizeAll();
    return destroy(pointer);
  });
}

int hipMemcpyWithStream(void *to, const void *from, size_t bytes, int kind,
                        void *stream) {
  return serve(__func__, [&]() -> int {
    if (findMemory(kind == hip::memcpyHostToDevice ? to : from).bytes < bytes)
      return InvalidValue;
    if (isCapturing(stream))
      return submit(stream, [=](EmulatorDevice &gpu, Stream on) {
        return gpu.upload({to, bytes}, from, on);
      });
    int status = synchronize(stream);
    if (status == hip::success)
      std::memcpy(to, from, bytes);
    return status;
  });
}

int hipMemsetAsync(void *to, int value, size_t bytes, void *stream) {
  return serve(__func__, [&]() -> int {
    if (value != 0 || findMemory(to).bytes < bytes)
      return InvalidValue;
    return submit(stream, [=](EmulatorDevice &gpu, Stream on) {
      return gpu.zero({to, bytes}, on);
    });
  });
}

//===----------------------------------------------------------------------===//
// Modules
//===----------------------------------------------------------------------===//

int hipModuleLoadData(void **module, const void *image) {
  return serve(__func__, [&] { return loadModule(module, image); });
}

int hipModuleUnload(void *module) {
  return serve(__func__, [&] { return destroy(module); });
}

int hipModuleGetFunction(void **kernel, void *module, const char *name) {
  return serve(__func__, [&]() -> int {
    Object *object = lookUp(module);
    if (!object || !object->code)
      return InvalidHandle;
    if (Error error =
            device().findKernel(object->handle, name).moveInto(*kernel))
      return toStatus(std::move(error), NotFound);
    state().kernels[*kernel] = &cantFail(object->code->kernel(name));
    return hip::success;
  });
}

int hipModuleLaunchKernel(void *kernel, unsigned gridX, unsigned gridY,
                          unsigned gridZ, unsigned blockX, unsigned blockY,
                          unsigned blockZ, unsigned ldsBytes, void *stream,
                          void **arguments, void **extra) {
  return serve(__func__, [&] {
    return extra
               ? InvalidValue
               : launch(kernel, {gridX, gridY, gridZ}, {blockX, blockY, blockZ},
                        ldsBytes, stream, arguments);
  });
}

} // extern "C"
