//===- StandInHip.cpp - libamdhip64, played by the emulator ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Has the functions of lib/Runtime/HipApi.h, and is as strict as HIP about
// pointers, handles and capture. Streams run in a random order. Tests steer it
// through the `standIn` functions, or list its GPUs in ROCQ_STAND_IN_CHIPS.
//
//===----------------------------------------------------------------------===//

#include "Runtime/HipApi.h"
#include "rocq/Runtime/EmulatorDevice.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Process.h"

#include <cstring>
#include <elf.h>
#include <map>
#include <set>

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

extern "C" {
#define DECLARE(result, name, parameters) result name parameters;
ROCQ_HIP_FUNCTIONS(DECLARE)
#undef DECLARE
}

namespace {

enum Failure : uint16_t {
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidDevice = 101,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  InvalidHandle = 400,
  NotFound = 500,
  LaunchFailure = 719,
  StreamCaptureUnsupported = 900,
  StreamCaptureUnjoined = 904,
  StreamCaptureIsolation = 905,
};

/// Work that can be put on any stream.
using Work = std::function<Error(Stream)>;

struct Graph {
  Stream origin = nullptr;
  std::vector<std::pair<Stream, Work>> nodes;
  /// For each stream and event in the capture, the launches that it follows.
  std::map<void *, std::set<size_t>> follows;
  size_t launches = 0;
};

struct Object {
  Handle handle;
  int gpu = 0;
  uint64_t bytes = 0;
  bool isShared = false;
  std::optional<CodeObject> code;
  std::shared_ptr<Graph> graph;
};

struct State {
  explicit State(StringRef chipList) {
    for (StringRef chip : split(chipList, ','))
      if (!chip.empty())
        chips.push_back(chip.str());
    device->configure({.seed = 1});
  }

  std::vector<std::string> chips;
  int current = 0;
  int lastError = hip::success;
  std::shared_ptr<EmulatorDevice> device = EmulatorDevice::create();
  std::map<void *, Object> objects;
  std::map<Kernel, const KernelInfo *> kernels;
  std::set<Stream> streams = {nullptr};
  std::shared_ptr<Graph> capture;
  /// A GPU, and one whose memory it may use.
  std::set<std::pair<int, int>> reaches;

  std::map<std::string, int> calls;
  /// By function and the number of its call, the status to return.
  std::map<std::pair<std::string, int>, int> injected;
};

} // namespace

static State &state() {
  // Never destroyed: handles may be closed as the process exits.
  static auto *state =
      new State(sys::Process::GetEnv("ROCQ_STAND_IN_CHIPS").value_or(""));
  return *state;
}

/// Counts a call, and runs it unless a failure was injected.
static int serve(const char *function, function_ref<int()> body) {
  auto failure = state().injected.find({function, ++state().calls[function]});
  int status = failure == state().injected.end() ? body() : failure->second;
  if (status != hip::success)
    state().lastError = status;
  return status;
}

static int toStatus(Error error, Failure failure) {
  if (!error)
    return hip::success;
  errs() << "stand-in: " << toString(std::move(error)) << "\n";
  return failure;
}

static int add(void **pointer, Expected<Handle> handle, Object object = {}) {
  if (!handle)
    return toStatus(handle.takeError(), OutOfMemory);
  *pointer = handle->get();
  object.handle = *handle;
  object.gpu = state().current;
  state().objects[*pointer] = std::move(object);
  return hip::success;
}

static Object *lookUp(void *handle) {
  auto found = state().objects.find(handle);
  return found == state().objects.end() ? nullptr : &found->second;
}

static int destroy(void *handle) {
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
      (object.gpu != state().current &&
       !state().reaches.contains({state().current, object.gpu})))
    return {};
  return {address, object.bytes - offset};
}

static int synchronize(Stream stream) {
  if (state().capture)
    return StreamCaptureUnsupported;
  return toStatus(state().device->synchronize(stream), LaunchFailure);
}

static int synchronizeAll() {
  for (Stream stream : state().streams)
    if (int status = synchronize(stream))
      return status;
  return hip::success;
}

static bool isCaptured(void *streamOrEvent) {
  return state().capture && state().capture->follows.contains(streamOrEvent);
}

static int submit(Stream stream, const Work &work, bool isLaunch = false) {
  if (stream && (!lookUp(stream) || lookUp(stream)->gpu != state().current))
    return InvalidHandle;
  if (!isCaptured(stream))
    return toStatus(work(stream), LaunchFailure);
  Graph &graph = *state().capture;
  graph.nodes.emplace_back(stream, work);
  if (isLaunch)
    graph.follows[stream].insert(graph.launches++);
  return hip::success;
}

static int launch(Kernel kernel, Dim3 grid, Dim3 block, uint32_t ldsBytes,
                  Stream stream, void **values) {
  if (!state().kernels.contains(kernel))
    return InvalidHandle;
  if (is_contained(grid, 0U) || is_contained(block, 0U))
    return InvalidValue;
  std::vector<KernelLaunch::Pointer> pointers;
  std::vector<int32_t> scalars;
  for (const KernelArgument &argument : state().kernels[kernel]->arguments) {
    if (argument.isPointer())
      pointers.push_back(
          {findMemory(*static_cast<void **>(*values++)), true, "memory"});
    else if (!argument.isHidden())
      scalars.push_back(*static_cast<int32_t *>(*values++));
  }
  return submit(
      stream,
      [=](Stream on) {
        return state().device->launch(
            {kernel, grid, block, pointers, scalars, ldsBytes}, on);
      },
      /*isLaunch=*/true);
}

static int loadModule(void **module, const void *image) {
  // HIP is given no size either. A linker puts the section headers last.
  const auto *header = static_cast<const Elf64_Ehdr *>(image);
  Expected<CodeObject> code = CodeObject::read(
      {static_cast<const char *>(image),
       header->e_shoff + size_t(header->e_shnum) * header->e_shentsize});
  if (!code)
    return toStatus(code.takeError(), InvalidImage);
  if (code->chip() != state().chips[state().current])
    return NoBinaryForGpu;
  return add(module, state().device->loadModule(*code), {.code = *code});
}

extern "C" {

//===----------------------------------------------------------------------===//
// For tests
//===----------------------------------------------------------------------===//

void standInReset(const char *chips) { state() = State(chips); }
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

int hipGetLastError() { return std::exchange(state().lastError, hip::success); }

int hipGetDeviceCount(int *count) {
  return serve(__func__, [&] {
    *count = static_cast<int>(state().chips.size());
    return *count == 0 ? hip::errorNoDevice : hip::success;
  });
}

int hipGetDevice(int *gpu) {
  *gpu = state().current;
  return hip::success;
}

int hipSetDevice(int gpu) {
  if (std::cmp_greater_equal(gpu, state().chips.size()))
    return InvalidDevice;
  state().current = gpu;
  return hip::success;
}

int hipGetDevicePropertiesR0600(hip::DeviceProperties *properties, int gpu) {
  return serve(__func__, [&] {
    *properties = {};
    copy(state().chips.at(gpu) + ":sramecc+:xnack-",
         properties->gcnArchName.begin());
    return hip::success;
  });
}

int hipMalloc(void **pointer, size_t bytes) {
  return serve(__func__, [&]() -> int {
    *pointer = nullptr;
    if (state().capture)
      return StreamCaptureUnsupported;
    if (bytes == 0)
      return hip::success;
    int status =
        add(pointer, state().device->allocate(bytes), {.bytes = bytes});
    if (status == hip::success)
      std::memset(*pointer, 0xFF, bytes);
    return status;
  });
}

int hipExtMallocWithFlags(void **pointer, size_t bytes, unsigned flags) {
  return serve(__func__, [&]() -> int {
    if (flags != hip::deviceMallocUncached)
      return InvalidValue;
    int status = add(pointer, state().device->allocateShared(bytes),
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
    handle->reserved = cantFail(state().device->nameShared(object->handle));
    std::memcpy(&handle->reserved[sizeOffset], &object->bytes,
                sizeof(uint64_t));
    return hip::success;
  });
}

int hipIpcOpenMemHandle(void **pointer, hip::IpcMemHandle handle, unsigned) {
  return serve(__func__, [&] {
    uint64_t bytes = 0;
    std::memcpy(&bytes, &handle.reserved[sizeOffset], sizeof(bytes));
    return add(pointer, state().device->openShared(handle.reserved),
               {.bytes = bytes});
  });
}

int hipIpcCloseMemHandle(void *pointer) {
  return serve(__func__, [&] { return destroy(pointer); });
}

int hipDeviceEnablePeerAccess(int peer, unsigned) {
  return serve(__func__, [&] {
    return state().reaches.emplace(state().current, peer).second
               ? hip::success
               : hip::errorPeerAccessAlreadyEnabled;
  });
}

int hipFree(void *pointer) {
  return serve(__func__, [&] {
    return synchronizeAll() == StreamCaptureUnsupported
               ? StreamCaptureUnsupported
               : destroy(pointer);
  });
}

int hipMemcpyWithStream(void *to, const void *from, size_t bytes, int kind,
                        void *stream) {
  return serve(__func__, [&]() -> int {
    if (findMemory(kind == hip::memcpyHostToDevice ? to : from).bytes < bytes)
      return InvalidValue;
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
    return submit(stream, [=](Stream on) {
      return state().device->zero({to, bytes}, on);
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
            state().device->findKernel(object->handle, name).moveInto(*kernel))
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

//===----------------------------------------------------------------------===//
// Streams and events
//===----------------------------------------------------------------------===//

int hipDeviceSynchronize() { return serve(__func__, synchronizeAll); }

int hipStreamCreateWithFlags(void **stream, unsigned) {
  return serve(__func__, [&] {
    int status = add(stream, state().device->createStream());
    state().streams.insert(*stream);
    return status;
  });
}

int hipStreamDestroy(void *stream) {
  return serve(__func__, [&] {
    synchronize(stream);
    state().streams.erase(stream);
    return destroy(stream);
  });
}

int hipStreamSynchronize(void *stream) {
  return serve(__func__, [&] { return synchronize(stream); });
}

int hipEventCreateWithFlags(void **event, unsigned) {
  return serve(__func__,
               [&] { return add(event, state().device->createEvent()); });
}

int hipEventDestroy(void *event) {
  return serve(__func__, [&] { return destroy(event); });
}

int hipEventRecord(void *event, void *stream) {
  return serve(__func__, [&]() -> int {
    if (!lookUp(event))
      return InvalidHandle;
    if (isCaptured(stream))
      state().capture->follows[event] = state().capture->follows[stream];
    return submit(stream, [handle = lookUp(event)->handle](Stream on) {
      return state().device->record(handle.get(), on);
    });
  });
}

int hipStreamWaitEvent(void *stream, void *event, unsigned) {
  return serve(__func__, [&]() -> int {
    if (!lookUp(event))
      return InvalidHandle;
    if (isCaptured(stream) && !isCaptured(event))
      return StreamCaptureIsolation;
    if (isCaptured(event))
      state().capture->follows[stream].merge(
          std::set(state().capture->follows[event]));
    return submit(stream, [handle = lookUp(event)->handle](Stream on) {
      return state().device->await(handle.get(), on);
    });
  });
}

/// The emulator has no clock: any two events are a millisecond apart.
int hipEventElapsedTime(float *milliseconds, void *start, void *stop) {
  return serve(__func__, [&] {
    *milliseconds = 1;
    return lookUp(start) && lookUp(stop) ? hip::success : InvalidHandle;
  });
}

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

int hipStreamIsCapturing(void *stream, int *status) {
  return serve(__func__, [&] {
    *status = isCaptured(stream);
    return hip::success;
  });
}

int hipStreamBeginCapture(void *stream, int) {
  return serve(__func__, [&]() -> int {
    if (!stream || state().capture)
      return StreamCaptureUnsupported;
    state().capture = std::make_shared<Graph>(Graph{.origin = stream});
    state().capture->follows[stream];
    return hip::success;
  });
}

int hipStreamEndCapture(void *stream, void **pointer) {
  std::shared_ptr<Graph> graph = std::move(state().capture);
  return serve(__func__, [&]() -> int {
    if (!graph || graph->origin != stream)
      return InvalidValue;
    if (graph->follows[stream].size() != graph->launches)
      return StreamCaptureUnjoined;
    return add(pointer, std::make_shared<char>(), {.graph = graph});
  });
}

int hipGraphInstantiateWithFlags(void **executable, void *graph,
                                 unsigned long long) {
  return serve(__func__, [&] {
    return lookUp(graph) ? add(executable, std::make_shared<char>(),
                               {.graph = lookUp(graph)->graph})
                         : InvalidHandle;
  });
}

int hipGraphLaunch(void *executable, void *stream) {
  return serve(__func__, [&]() -> int {
    if (!lookUp(executable))
      return InvalidHandle;
    const Graph &graph = *lookUp(executable)->graph;
    for (const auto &[on, work] : graph.nodes)
      if (int status = submit(on == graph.origin ? stream : on, work))
        return status;
    return hip::success;
  });
}

int hipGraphDestroy(void *graph) {
  return serve(__func__, [&] { return destroy(graph); });
}

int hipGraphExecDestroy(void *executable) {
  return serve(__func__, [&] { return destroy(executable); });
}

} // extern "C"
