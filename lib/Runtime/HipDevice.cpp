//===- HipDevice.cpp - An AMD GPU as a device -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/HipDevice.h"
#include "Runtime/HipApi.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Process.h"

#include <chrono>
#include <dlfcn.h>

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

//===----------------------------------------------------------------------===//
// The library
//===----------------------------------------------------------------------===//

namespace {

template <typename Signature>
struct Function {
  const char *name;
  Signature *address = nullptr;
  /// A status that is no failure to the caller.
  hip::Status harmless = hip::success;
};

/// The library is never unloaded: HIP's threads outlive its last user.
struct Library {
#define DECLARE(result, name, parameters)                                      \
  Function<result parameters> name{#name};
  ROCQ_HIP_FUNCTIONS(DECLARE)
#undef DECLARE

  static Expected<Library> load();

  template <typename... Parameters, typename... Arguments>
  Error call(Function<hip::Status(Parameters...)> function,
             Arguments... arguments) const {
    hip::Status status = function.address(arguments...);
    // HIP would hand the status to the next library that asks, as PyTorch does.
    if (status != hip::success)
      hipGetLastError.address();
    if (status == hip::success || status == function.harmless)
      return Error::success();
    return createStringError("%s failed: %s (%s)", function.name,
                             hipGetErrorString.address(status),
                             hipGetErrorName.address(status));
  }
};

} // namespace

static Expected<void *> openLibrary() {
  std::vector<std::string> paths;
  if (std::optional<std::string> path =
          sys::Process::GetEnv("ROCQ_HIP_LIBRARY"))
    paths = {*path};
  else
    paths = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so",
             sys::Process::GetEnv("ROCM_PATH").value_or("/opt/rocm") +
                 "/lib/libamdhip64.so"};
  // A copy that is loaded already comes first: the caller's streams are its.
  std::string cause;
  for (int mode : {RTLD_NOLOAD, 0}) {
    for (const std::string &path : paths) {
      if (void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | mode))
        return library;
      const char *message = dlerror();
      if (message && mode == 0 && cause.empty())
        cause = message;
    }
  }
  return createStringError("cannot load HIP (" + cause +
                           "); install ROCm 6 or later, or set "
                           "ROCQ_HIP_LIBRARY to the path of libamdhip64");
}

Expected<Library> Library::load() {
  Expected<void *> handle = openLibrary();
  if (!handle)
    return handle.takeError();
  Library library;
  const char *missing = nullptr;
  auto find = [&]<typename Signature>(Function<Signature> &function) {
    function.address =
        reinterpret_cast<Signature *>(dlsym(*handle, function.name));
    if (!function.address && !missing)
      missing = function.name;
  };
#define FIND(result, name, parameters) find(library.name);
  ROCQ_HIP_FUNCTIONS(FIND)
#undef FIND
  if (missing)
    return createStringError(
        "the HIP library has no %s; rocq needs ROCm 6 or later", missing);
  return library;
}

static Expected<int> countDevices(const Library &hip) {
  int count = 0;
  auto getCount = hip.hipGetDeviceCount;
  getCount.harmless = hip::errorNoDevice;
  if (Error error = hip.call(getCount, &count))
    return std::move(error);
  return count;
}

//===----------------------------------------------------------------------===//
// The device
//===----------------------------------------------------------------------===//

using Clock = std::chrono::steady_clock;
static thread_local Clock::time_point lastLaunch;

namespace {

class HipDevice : public Device,
                  public std::enable_shared_from_this<HipDevice> {
public:
  HipDevice(const Library &hip, int ordinal, std::string chip)
      : hip(hip), ordinal(ordinal), chipName(std::move(chip)) {}

  std::string name() const override { return "hip:" + std::to_string(ordinal); }
  std::string chip() const override { return chipName; }
  bool usesHostMemory() const override { return false; }

  Expected<Handle> loadModule(const CodeObject &object) override {
    void *module = nullptr;
    if (Error error =
            call(hip.hipModuleLoadData, &module, object.bytes().data()))
      return std::move(error);
    // HIP reads the image again when it first launches a kernel.
    return Handle(module, [self = shared_from_this(), object](void *module) {
      consumeError(self->call(self->hip.hipDeviceSynchronize));
      consumeError(self->call(self->hip.hipModuleUnload, module));
    });
  }

  Expected<Kernel> findKernel(const Handle &module,
                              const std::string &name) override {
    Kernel kernel = nullptr;
    if (Error error =
            call(hip.hipModuleGetFunction, &kernel, module.get(), name.c_str()))
      return std::move(error);
    return kernel;
  }

  Expected<Handle> allocate(uint64_t bytes) override {
    return explain(create(hip.hipFree, hip.hipMalloc, bytes), bytes);
  }

  Expected<Handle> allocateShared(uint64_t bytes) override {
    Expected<Handle> memory =
        explain(create(hip.hipFree, hip.hipExtMallocWithFlags, bytes,
                       hip::deviceMallocUncached),
                bytes);
    if (!memory)
      return memory;
    if (Error error = zero({memory->get(), bytes}, nullptr))
      return std::move(error);
    if (Error error = synchronize(nullptr))
      return std::move(error);
    return memory;
  }

  Expected<SharedName> nameShared(const Handle &memory) override {
    hip::IpcMemHandle handle{};
    if (Error error = call(hip.hipIpcGetMemHandle, &handle, memory.get()))
      return std::move(error);
    return handle.reserved;
  }

  Expected<Handle> openShared(const SharedName &name) override {
    return create(hip.hipIpcCloseMemHandle, hip.hipIpcOpenMemHandle,
                  hip::IpcMemHandle{name}, hip::ipcMemLazyEnablePeerAccess);
  }

  Error reach(const Device &peer) override {
    if (peer.usesHostMemory())
      return createStringError(name() + " cannot reach the emulator");
    int other = static_cast<const HipDevice &>(peer).ordinal;
    if (other == ordinal)
      return Error::success();
    auto enable = hip.hipDeviceEnablePeerAccess;
    enable.harmless = hip::errorPeerAccessAlreadyEnabled;
    return call(enable, other, /*flags=*/0U);
  }

  Expected<Handle> createStream() override {
    return create(hip.hipStreamDestroy, hip.hipStreamCreateWithFlags,
                  hip::streamNonBlocking);
  }

  Expected<Handle> createEvent() override {
    return create(hip.hipEventDestroy, hip.hipEventCreateWithFlags,
                  hip::eventDisableTiming);
  }

  Error upload(Span to, const void *from, Stream stream) override {
    return call(hip.hipMemcpyWithStream, to.data, from, to.bytes,
                hip::memcpyHostToDevice, stream);
  }

  Error download(void *to, Span from, Stream stream) override {
    return call(hip.hipMemcpyWithStream, to, from.data, from.bytes,
                hip::memcpyDeviceToHost, stream);
  }

  Error zero(Span span, Stream stream) override {
    return call(hip.hipMemsetAsync, span.data, 0, span.bytes, stream);
  }

  Error launch(const KernelLaunch &launch, Stream stream) override {
    SmallVector<const void *, 32> arguments;
    for (const KernelLaunch::Pointer &pointer : launch.pointers)
      arguments.push_back(static_cast<const void *>(&pointer.span.data));
    for (const int32_t &scalar : launch.scalars)
      arguments.push_back(&scalar);
    lastLaunch = Clock::now();
    return call(hip.hipModuleLaunchKernel, launch.kernel, launch.grid[0],
                launch.grid[1], launch.grid[2], launch.block[0],
                launch.block[1], launch.block[2], launch.dynamicLdsBytes,
                stream, const_cast<void **>(arguments.data()),
                /*extra=*/nullptr);
  }

  Error record(Event event, Stream stream) override {
    return call(hip.hipEventRecord, event, stream);
  }

  Error await(Event event, Stream stream) override {
    return call(hip.hipStreamWaitEvent, stream, event, /*flags=*/0U);
  }

  Error synchronize(Stream stream) override {
    return call(hip.hipStreamSynchronize, stream);
  }

  void stagger(double microseconds) override {
    // Sleeping would overshoot by more than the stagger itself.
    std::chrono::duration<double, std::micro> pause(microseconds);
    while (Clock::now() - lastLaunch < pause)
      ;
  }

  Expected<bool> isCapturing(Stream stream) override {
    int status = hip::streamCaptureStatusNone;
    if (Error error = call(hip.hipStreamIsCapturing, stream, &status))
      return std::move(error);
    return status != hip::streamCaptureStatusNone;
  }

  Expected<double> time(function_ref<Error(Stream)> issue,
                        unsigned repeats) override;

private:
  /// Calls HIP with this device current, and leaves the caller's as it was.
  template <typename Signature, typename... Arguments>
  Error call(Function<Signature> function, Arguments... arguments) const {
    int current = 0;
    if (Error error = hip.call(hip.hipGetDevice, &current))
      return error;
    if (current == ordinal)
      return hip.call(function, arguments...);
    if (Error error = hip.call(hip.hipSetDevice, ordinal))
      return error;
    scope_exit restore([&] { hip.hipSetDevice.address(current); });
    return hip.call(function, arguments...);
  }

  Expected<Handle> explain(Expected<Handle> memory, uint64_t bytes) const {
    if (!memory)
      return createStringError("cannot allocate " + Twine(bytes) +
                               " bytes on " + name() + ": " +
                               toString(memory.takeError()));
    return memory;
  }

  Handle own(void *object, Function<hip::Status(void *)> destroy) {
    return {object, [self = shared_from_this(), destroy](void *object) {
              if (object)
                consumeError(self->call(destroy, object));
            }};
  }

  template <typename Signature, typename... Arguments>
  Expected<Handle> create(Function<hip::Status(void *)> destroy,
                          Function<Signature> make, Arguments... arguments) {
    void *object = nullptr;
    if (Error error = call(make, &object, arguments...))
      return std::move(error);
    return own(object, destroy);
  }

  /// An executable graph of `repeats` times what `issue` puts on `stream`.
  Expected<Handle> capture(function_ref<Error(Stream)> issue, unsigned repeats,
                           Stream stream);

  Library hip;
  int ordinal;
  std::string chipName;
};

} // namespace

Expected<Handle> HipDevice::capture(function_ref<Error(Stream)> issue,
                                    unsigned repeats, Stream stream) {
  if (Error error = call(hip.hipStreamBeginCapture, stream,
                         hip::streamCaptureModeThreadLocal))
    return std::move(error);
  Error failure = Error::success();
  for (unsigned i = 0; !failure && i < repeats; ++i)
    failure = issue(stream);
  void *recorded = nullptr;
  Error ended = call(hip.hipStreamEndCapture, stream, &recorded);
  Handle graph = own(recorded, hip.hipGraphDestroy);
  if (Error error = joinErrors(std::move(failure), std::move(ended)))
    return std::move(error);
  return create(hip.hipGraphExecDestroy, hip.hipGraphInstantiateWithFlags,
                graph.get(), /*flags=*/0ULL);
}

Expected<double> HipDevice::time(function_ref<Error(Stream)> issue,
                                 unsigned repeats) {
  Handle stream, graph;
  std::array<Handle, 2> marks;
  if (Error error = createStream().moveInto(stream))
    return std::move(error);
  if (Error error = capture(issue, repeats, stream.get()).moveInto(graph))
    return std::move(error);
  for (Handle &mark : marks)
    if (Error error = create(hip.hipEventDestroy, hip.hipEventCreateWithFlags,
                             hip::eventDefault)
                          .moveInto(mark))
      return std::move(error);

  // The first replay warms up, and the second lies between the marks.
  for (Handle &mark : marks) {
    if (Error error = call(hip.hipGraphLaunch, graph.get(), stream.get()))
      return std::move(error);
    if (Error error = record(mark.get(), stream.get()))
      return std::move(error);
  }
  if (Error error = synchronize(stream.get()))
    return std::move(error);
  float milliseconds = 0;
  if (Error error = call(hip.hipEventElapsedTime, &milliseconds, marks[0].get(),
                         marks[1].get()))
    return std::move(error);
  return milliseconds * 1000.0 / repeats;
}

Expected<int> rocq::runtime::countHipDevices() {
  Expected<Library> hip = Library::load();
  if (!hip)
    return hip.takeError();
  return countDevices(*hip);
}

Expected<std::shared_ptr<Device>> rocq::runtime::openHipDevice(int ordinal) {
  Expected<Library> hip = Library::load();
  if (!hip)
    return hip.takeError();
  Expected<int> count = countDevices(*hip);
  if (!count)
    return count.takeError();
  if (ordinal >= *count)
    return createStringError("there is no hip:%d: HIP finds %d GPU%s", ordinal,
                             *count, *count == 1 ? "" : "s");
  hip::DeviceProperties properties{};
  if (Error error =
          hip->call(hip->hipGetDevicePropertiesR0600, &properties, ordinal))
    return std::move(error);
  properties.gcnArchName.back() = '\0';
  // The chip's name is followed by its features, as in "gfx942:xnack-".
  StringRef chip = StringRef(properties.gcnArchName.data()).split(':').first;
  return std::make_shared<HipDevice>(*hip, ordinal, chip.str());
}
