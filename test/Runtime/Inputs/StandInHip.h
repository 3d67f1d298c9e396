//===- StandInHip.h - libamdhip64, played by the emulator -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Has the functions of lib/Runtime/HipApi.h, and is as strict as HIP about
// pointers, handles and capture. Streams, and the nodes of a graph, run in a
// random order. Tests steer it through the `standIn` functions, or list its
// GPUs in ROCQ_STAND_IN_CHIPS, each of which may end as in gfx1201:units=28.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_TEST_STANDINHIP_H
#define ROCQ_TEST_STANDINHIP_H

#include "Runtime/HipApi.h"
#include "rocq/Runtime/EmulatorDevice.h"

#include <map>
#include <set>

extern "C" {
#define DECLARE(result, name, parameters) result name parameters;
ROCQ_HIP_FUNCTIONS(DECLARE)
#undef DECLARE
}

namespace rocq::standin {

using runtime::EmulatorDevice;
using runtime::Handle;
using runtime::Stream;

enum Failure : uint16_t {
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidDevice = 101,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  InvalidHandle = 400,
  IllegalState = 401,
  NotFound = 500,
  LaunchFailure = 719,
  StreamCaptureUnsupported = 900,
  StreamCaptureInvalidated = 901,
  StreamCaptureUnjoined = 904,
  StreamCaptureIsolation = 905,
  /// HIP itself would have overflowed its stack.
  Crash = 999,
};

/// Work that can be put on any stream.
using Work = std::function<llvm::Error(EmulatorDevice &, Stream)>;

struct Node {
  Work work;
  std::vector<void *> dependencies;
};

struct Graph {
  unsigned long long id = 0;
  Stream origin = nullptr;
  /// Each comes after its dependencies.
  std::deque<Node> nodes;
  bool isInvalidated = false;
  /// For each stream, those that have waited for it.
  std::map<Stream, std::set<Stream>> children;
};

/// Where a stream is in a capture, or where an event was recorded.
struct Position {
  std::shared_ptr<Graph> graph;
  Stream stream = nullptr;
  std::vector<void *> nodes;
};

struct Object {
  Handle handle;
  int gpu = 0;
  uint64_t bytes = 0;
  bool isShared = false;
  std::optional<CodeObject> code;
  std::shared_ptr<Graph> graph;
};

struct Gpu {
  std::string chip;
  int units;
  std::shared_ptr<EmulatorDevice> device = EmulatorDevice::create();
  std::set<Stream> streams = {nullptr};
};

struct State {
  explicit State(llvm::StringRef chipList);

  std::vector<Gpu> gpus;
  int version = 7 * hip::versionMajorUnit + 2 * hip::versionMinorUnit;
  std::map<void *, Object> objects;
  std::map<runtime::Kernel, const KernelInfo *> kernels;
  /// Of the streams and events that are in a capture.
  std::map<void *, Position> positions;
  /// A GPU, and one whose memory it may use.
  std::set<std::pair<int, int>> reaches;

  bool dropsLaunches = false, dropsAllocations = false;
  std::map<std::string, int> calls;
  /// By function and the number of its call, the status to return.
  std::map<std::pair<std::string, int>, int> injected;
};

struct ThreadState {
  int current = 0;
  int lastError = hip::success;
  int captureMode = 0;
};

State &state();
ThreadState &threadState();
/// The current GPU's.
EmulatorDevice &device();

/// Counts a call, and runs it unless a failure was injected. One thread is
/// served at a time.
int serve(const char *function, llvm::function_ref<int()> body);
int toStatus(llvm::Error error, Failure failure);
int add(void **pointer, llvm::Expected<Handle> handle, Object object = {});
Object *lookUp(void *handle);
int destroy(void *handle);

/// Runs work on a stream, or adds it to the graph that the stream captures.
int submit(Stream stream, const Work &work);
bool isCapturing(Stream stream);
/// For a call that may wait: it ends all captures, unless the thread has asked
/// for the relaxed mode.
int checkCaptures();
int synchronize(Stream stream);
int synchronizeAll();

} // namespace rocq::standin

#endif // ROCQ_TEST_STANDINHIP_H
