//===- EmulatorDevice.h - The emulator as a device --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_EMULATORDEVICE_H
#define ROCQ_RUNTIME_EMULATORDEVICE_H

#include "rocq/Emulator/Emulator.h"
#include "rocq/Runtime/Device.h"

#include "llvm/ADT/MapVector.h"

#include <deque>
#include <map>
#include <mutex>
#include <random>

namespace rocq::runtime {

/// Zeros that take no memory until they are written.
llvm::Expected<Handle> allocateLazily(uint64_t bytes);

/// Queues work, and runs it on the CPU in `synchronize`. A kernel can reach
/// only the spans that it is given, and write only those marked as written.
class EmulatorDevice : public Device,
                       public std::enable_shared_from_this<EmulatorDevice> {
public:
  struct Options {
    emulator::Options emulator;
    /// Runs the work in a random order that streams and events allow, rather
    /// than in the order issued.
    std::optional<uint64_t> seed;
    /// Fills discarded memory with 0xFF, which is a NaN in most float types.
    bool poison = true;
    /// Picks the workgroups of a launch to run. Returning nothing means all.
    std::function<llvm::Expected<std::optional<std::vector<Dim3>>>(
        llvm::StringRef kernel, Dim3 grid)>
        chooseWorkgroups;
    /// Called after each launch.
    std::function<void(const emulator::Launch &, emulator::Counters)> observe;
  };

  static std::shared_ptr<EmulatorDevice> create();
  void configure(Options newOptions);

  std::string name() const override { return "emulator"; }
  std::string chip() const override { return ""; }
  bool usesHostMemory() const override { return true; }

  llvm::Expected<Handle> loadModule(const CodeObject &object) override;
  llvm::Expected<Kernel> findKernel(const Handle &module,
                                    const std::string &name) override;
  llvm::Expected<Handle> allocate(uint64_t bytes) override;
  llvm::Expected<Handle> createStream() override;
  llvm::Expected<Handle> createEvent() override;
  llvm::Expected<Handle> allocateShared(uint64_t bytes) override;
  llvm::Expected<SharedName> nameShared(const Handle &memory) override;
  llvm::Expected<Handle> openShared(const SharedName &name) override;
  llvm::Error reach(const Device &peer) override;
  llvm::Error upload(Span to, const void *from, Stream stream) override;
  llvm::Error download(void *to, Span from, Stream stream) override;
  llvm::Error zero(Span span, Stream stream) override;
  llvm::Error launch(const KernelLaunch &launch, Stream stream) override;
  llvm::Error record(Event event, Stream stream) override;
  llvm::Error await(Event event, Stream stream) override;
  /// A failure drops all work that is still queued. Every stream that loses
  /// work reports that when it is next waited for.
  llvm::Error synchronize(Stream stream) override;
  void discard(Span span, Stream stream) override;

  /// Runs all queued work of several devices side by side, with the options of
  /// the first, and returns the counters of each. Launches that wait for one
  /// another can run in no other way.
  static llvm::Expected<std::vector<emulator::Counters>>
  synchronizeTogether(llvm::ArrayRef<std::shared_ptr<EmulatorDevice>> devices);

private:
  class Call;
  /// A launch, or else something quick that cannot fail, or nothing.
  struct Task {
    std::shared_ptr<Call> call;
    std::function<void()> run;
    /// If there is one, the task cannot run until it is true.
    std::shared_ptr<bool> awaited;
    uint64_t issued = 0;
    Stream stream = nullptr;
  };
  using Queue = std::deque<Task>;

  EmulatorDevice() = default;
  void enqueue(Stream stream, Task task);
  Queue &chooseQueue();
  Task takeTask();
  /// The next task on the way to the end of `stream`'s work, if it has any.
  std::optional<Task> takeTaskFor(Stream stream);
  /// Returns false if none of the launch's workgroups is chosen.
  llvm::Expected<bool> choose(const emulator::Launch &launch,
                              emulator::Options &chosen) const;
  llvm::Error execute(Call &call);

  Options options;
  bool waitsForOtherProcesses = false;
  std::mt19937_64 random;

  /// Held while tasks run. Their callbacks may wait for a thread that is
  /// freeing memory, so the members below have a mutex of their own.
  std::mutex runMutex;
  std::mutex queueMutex;
  bool isRunning = false;
  /// The streams whose work was dropped, and why.
  std::map<Stream, std::string> dropped;
  /// None of them is empty.
  llvm::MapVector<Stream, Queue> queues;
  Stream lastChosen = nullptr;
  uint64_t issued = 0;
  /// Memory that was freed while queued work could still use it.
  std::vector<Handle> retired;
};

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_EMULATORDEVICE_H
