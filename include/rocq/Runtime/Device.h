//===- Device.h - Something that runs kernels -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_DEVICE_H
#define ROCQ_RUNTIME_DEVICE_H

#include "rocq/CodeObject/CodeObject.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>
#include <thread>

namespace rocq::runtime {

/// Owns memory, a module, a stream or an event.
using Handle = std::shared_ptr<void>;
/// On a HIP device, a `hipStream_t`. Null is the default stream.
using Stream = void *;
using Event = void *;
using Kernel = void *;
using Dim3 = std::array<uint32_t, 3>;
/// What another process opens shared memory by.
using SharedName = std::array<char, 64>;

/// Bytes in a device's memory.
struct Span {
  void *data = nullptr;
  uint64_t bytes = 0;
};

struct KernelLaunch {
  struct Pointer {
    Span span;
    bool written = false;
    /// For messages and counters.
    llvm::StringRef name;
  };

  Kernel kernel = nullptr;
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  llvm::ArrayRef<Pointer> pointers;
  llvm::ArrayRef<int32_t> scalars;
  uint32_t dynamicLdsBytes = 0;
};

/// Nodes of a graph that is being captured.
using Nodes = llvm::SmallVector<void *, 2>;

/// Tells apart the sequences of work that can run at the same time. A stream
/// has one for the work that it runs, and one for each graph that it records.
struct Sequence {
  Stream stream = nullptr;
  /// Set for a stream that stands for another one in each thread.
  std::thread::id thread;
  /// The device's number for the capture.
  std::optional<uint64_t> capture;

  bool operator==(const Sequence &) const = default;
};

/// Work on one stream runs in order. It may not have begun until `synchronize`
/// is called, which is also where its failures are reported. Threads may share
/// a device.
class Device {
public:
  virtual ~Device() = default;

  /// Such as "emulator" or "hip:0".
  virtual std::string name() const = 0;
  /// Such as "gfx942". Empty if the device runs the code of every chip.
  virtual std::string chip() const = 0;
  /// What to compile for: the chip, and the compute units that this device has.
  virtual std::string target() const { return chip(); }
  /// Whether kernels take ordinary host pointers.
  virtual bool usesHostMemory() const = 0;

  virtual llvm::Expected<Handle> loadModule(const CodeObject &object) = 0;
  /// The kernel lives as long as its module.
  virtual llvm::Expected<Kernel> findKernel(const Handle &module,
                                            const std::string &name) = 0;
  virtual llvm::Expected<Handle> allocate(uint64_t bytes) = 0;
  virtual llvm::Expected<Handle> createStream() = 0;
  virtual llvm::Expected<Handle> createEvent() = 0;

  /// Zeros that kernels on several devices can use at once.
  virtual llvm::Expected<Handle> allocateShared(uint64_t bytes) = 0;
  virtual llvm::Expected<SharedName> nameShared(const Handle &memory) = 0;
  virtual llvm::Expected<Handle> openShared(const SharedName &name) = 0;
  /// Lets kernels use the shared memory of a device in this process.
  virtual llvm::Error reach(const Device &peer) = 0;

  /// Both copies follow the stream's earlier work, and end before they return.
  virtual llvm::Error upload(Span to, const void *from, Stream stream) = 0;
  virtual llvm::Error download(void *to, Span from, Stream stream) = 0;

  virtual llvm::Error zero(Span span, Stream stream) = 0;
  virtual llvm::Error launch(const KernelLaunch &launch, Stream stream) = 0;
  virtual llvm::Error record(Event event, Stream stream) = 0;
  /// Holds the stream back until the event's latest recording is reached.
  virtual llvm::Error await(Event event, Stream stream) = 0;
  virtual llvm::Error synchronize(Stream stream) = 0;

  /// Says that the bytes mean nothing from here on. A device that looks for
  /// faults overwrites them.
  virtual void discard(Span span, Stream stream) {}
  /// Returns once this long has passed since the calling thread's last launch.
  virtual void stagger(double microseconds) {}

  /// Runs another library's work with this as the thread's current GPU.
  virtual llvm::Error asCurrent(llvm::function_ref<llvm::Error()> work) const {
    return work();
  }

  /// Where work that is put on the stream now would go.
  virtual llvm::Expected<Sequence> findSequence(Stream stream) {
    return Sequence{stream};
  }
  /// Whether the stream's work is being recorded into a graph.
  llvm::Expected<bool> isCapturing(Stream stream);
  /// The nodes that the next one follows, on a stream that is capturing.
  virtual llvm::Expected<Nodes> getDependencies(Stream stream) {
    return Nodes();
  }
  virtual llvm::Error setDependencies(Stream stream, Nodes nodes) {
    return llvm::Error::success();
  }

  /// Records what `issue` puts on a stream `repeats` times into a graph, and
  /// returns the device's microseconds per repeat.
  virtual llvm::Expected<double>
  time(llvm::function_ref<llvm::Error(Stream)> issue, unsigned repeats) {
    return llvm::createStringError("the " + name() + " cannot be timed");
  }
};

/// Opens "emulator", "hip", "hip:N" or "auto". The last is what the environment
/// variable ROCQ_DEVICE names, or else the first GPU that is a `chip`, or else,
/// on a machine with no AMD GPU, the emulator. An empty `chip` stands for any
/// that rocq compiles for. HIP is looked for in `libraries` before the system's
/// own places.
llvm::Expected<std::shared_ptr<Device>>
openDevice(llvm::StringRef name, llvm::StringRef chip,
           llvm::ArrayRef<std::string> libraries = {});

/// Opens a device for each of several ranks: for "hip:N", GPUs N and up. If
/// "auto" finds GPUs of the chip, but too few, all ranks are emulated.
llvm::Expected<std::vector<std::shared_ptr<Device>>>
openDevices(llvm::StringRef name, llvm::StringRef chip, unsigned ranks,
            llvm::ArrayRef<std::string> libraries = {});

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_DEVICE_H
