//===- HipDevice.cpp - An AMD GPU as a device -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/HipDevice.h"

#include "llvm/ADT/ScopeExit.h"

#include <chrono>

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;
using hip::Function;
using hip::Library;

using Clock = std::chrono::steady_clock;
static thread_local Clock::time_point lastLaunch;

static bool isSpecial(Stream stream, uintptr_t which) {
  return reinterpret_cast<uintptr_t>(stream) == which;
}

namespace {

class HipDevice : public Device,
                  public std::enable_shared_from_this<HipDevice> {
public:
  HipDevice(const Library &hip, int ordinal, std::string chip, int units)
      : hip(hip), ordinal(ordinal), units(units), chipName(std::move(chip)) {}

  std::string name() const override { return "hip:" + std::to_string(ordinal); }
  std::string chip() const override { return chipName; }
  std::string target() const override {
    return units > 0 ? chipName + ":units=" + std::to_string(units) : chipName;
  }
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
    return allocateWith(hip.hipMalloc, bytes);
  }

  Expected<Handle> allocateShared(uint64_t bytes) override {
    if (Error error = checkUncachedMemory())
      return std::move(error);
    Expected<Handle> memory = allocateWith(hip.hipExtMallocWithFlags, bytes,
                                           hip::deviceMallocUncached);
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
    // A wait for an event of the default stream crashes if that stream was
    // given by its other name (ROCm/rocm-systems#11011).
    return call(hip.hipEventRecord, event,
                isSpecial(stream, hip::streamLegacy) ? nullptr : stream);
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

  Expected<Sequence> findSequence(Stream stream) override {
    int status = hip::streamCaptureStatusNone;
    unsigned long long id = 0;
    if (Error error = call(hip.hipStreamGetCaptureInfo_v2, stream, &status, &id,
                           nullptr, nullptr, nullptr))
      return std::move(error);
    Sequence sequence{stream};
    if (isSpecial(stream, hip::streamPerThread))
      sequence.thread = std::this_thread::get_id();
    if (status != hip::streamCaptureStatusNone)
      sequence.capture = id;
    return sequence;
  }

  Expected<Nodes> getDependencies(Stream stream) override {
    int status = hip::streamCaptureStatusNone;
    void *const *nodes = nullptr;
    size_t count = 0;
    if (Error error = call(hip.hipStreamGetCaptureInfo_v2, stream, &status,
                           nullptr, nullptr, &nodes, &count))
      return std::move(error);
    return Nodes(ArrayRef(nodes, count));
  }

  Error setDependencies(Stream stream, Nodes nodes) override {
    return call(hip.hipStreamUpdateCaptureDependencies, stream, nodes.data(),
                nodes.size(), hip::streamSetCaptureDependencies);
  }

  Expected<double> time(function_ref<Error(Stream)> issue,
                        unsigned repeats) override;

  Error asCurrent(function_ref<Error()> work) const override {
    int current = 0;
    if (Error error = hip.call(hip.hipGetDevice, &current))
      return error;
    if (current == ordinal)
      return work();
    if (Error error = hip.call(hip.hipSetDevice, ordinal))
      return error;
    scope_exit restore([&] { hip.hipSetDevice.address(current); });
    return work();
  }

private:
  template <typename Signature, typename... Arguments>
  Error call(Function<Signature> function, Arguments... arguments) const {
    return asCurrent([&] { return hip.call(function, arguments...); });
  }

  /// Unless a thread asks for this mode, HIP ends the captures of every thread
  /// when it allocates or frees.
  [[nodiscard]] auto relaxCaptures() const {
    int mode = hip::streamCaptureModeRelaxed;
    hip.hipThreadExchangeStreamCaptureMode.address(&mode);
    return scope_exit([this, mode]() mutable {
      hip.hipThreadExchangeStreamCaptureMode.address(&mode);
    });
  }

  template <typename Signature, typename... Flags>
  Expected<Handle> allocateWith(Function<Signature> function, uint64_t bytes,
                                Flags... flags) {
    auto relaxed = relaxCaptures();
    Expected<Handle> memory = create(hip.hipFree, function, bytes, flags...);
    if (!memory)
      return createStringError("cannot allocate " + Twine(bytes) +
                               " bytes on " + name() + ": " +
                               toString(memory.takeError()));
    return memory;
  }

  Error checkUncachedMemory() const;

  Handle own(void *object, Function<hip::Status(void *)> destroy) {
    return {object, [self = shared_from_this(), destroy](void *object) {
              auto relaxed = self->relaxCaptures();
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
  int ordinal, units;
  std::string chipName;
};

} // namespace

/// On RDNA4, an older HIP answers a request for uncached memory with ordinary
/// memory, in which a kernel does not see what other GPUs write
/// (ROCm/rocm-systems#1670).
Error HipDevice::checkUncachedMemory() const {
  if (!chipName.starts_with("gfx120"))
    return Error::success();
  int version = 0;
  if (Error error = hip.call(hip.hipRuntimeGetVersion, &version))
    return error;
  std::pair release(version / hip::versionMajorUnit,
                    version % hip::versionMajorUnit / hip::versionMinorUnit);
  if (release >= std::pair(7, 2))
    return Error::success();
  return createStringError(
      "collectives on a %s need ROCm 7.2 or later, and this is HIP %d.%d, "
      "which gives that chip no uncached memory",
      chipName.c_str(), release.first, release.second);
}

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

Expected<std::shared_ptr<Device>>
rocq::runtime::openHipDevice(const Library &hip, int ordinal) {
  Expected<int> count = hip.countDevices();
  if (!count)
    return count.takeError();
  if (ordinal >= *count)
    return createStringError("there is no hip:%d: HIP finds %d GPU%s", ordinal,
                             *count, *count == 1 ? "" : "s");
  hip::DeviceProperties properties{};
  if (Error error =
          hip.call(hip.hipGetDevicePropertiesR0600, &properties, ordinal))
    return std::move(error);
  properties.gcnArchName.back() = '\0';
  // The chip's name is followed by its features, as in "gfx942:xnack-".
  StringRef chip = StringRef(properties.gcnArchName.data()).split(':').first;
  // On RDNA, HIP counts workgroup processors, as rocq does.
  return std::make_shared<HipDevice>(hip, ordinal, chip.str(),
                                     properties.multiProcessorCount);
}
