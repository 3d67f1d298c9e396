//===- StandInStreams.cpp - The stand-in's streams, events and graphs -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StandInHip.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::standin;

/// Resolves the two handles that stand for other streams.
static Stream resolve(Stream stream) {
  auto number = reinterpret_cast<uintptr_t>(stream);
  if (number == hip::streamPerThread) {
    state().gpus[threadState().current].streams.insert(&threadState());
    return &threadState();
  }
  return number == hip::streamLegacy ? nullptr : stream;
}

static Position *findPosition(void *streamOrEvent) {
  auto found = state().positions.find(streamOrEvent);
  return found == state().positions.end() ? nullptr : &found->second;
}

static int invalidateCaptures() {
  for (Position &position : make_second_range(state().positions))
    position.graph->isInvalidated = true;
  return state().positions.empty() ? hip::success : StreamCaptureUnsupported;
}

int standin::checkCaptures() {
  return threadState().captureMode == hip::streamCaptureModeRelaxed
             ? hip::success
             : invalidateCaptures();
}

bool standin::isCapturing(Stream stream) { return findPosition(stream); }

int standin::submit(Stream stream, const Work &work) {
  stream = resolve(stream);
  if (!state().gpus[threadState().current].streams.contains(stream))
    return InvalidHandle;
  Position *position = findPosition(stream);
  if (!position)
    return toStatus(work(device(), stream), LaunchFailure);
  position->graph->nodes.push_back({work, position->nodes});
  position->nodes = {&position->graph->nodes.back()};
  return hip::success;
}

int standin::synchronize(Stream stream) {
  // GPUs that reach one another may run kernels that wait for one another.
  std::vector<std::shared_ptr<EmulatorDevice>> peers;
  for (auto [ordinal, gpu] : enumerate(state().gpus))
    if (is_contained(make_first_range(state().reaches),
                     static_cast<int>(ordinal)))
      peers.push_back(gpu.device);
  if (!peers.empty())
    if (Error error = EmulatorDevice::synchronizeTogether(peers).takeError())
      return toStatus(std::move(error), LaunchFailure);
  Object *object = lookUp(stream);
  return toStatus(state()
                      .gpus[object ? object->gpu : threadState().current]
                      .device->synchronize(resolve(stream)),
                  LaunchFailure);
}

int standin::synchronizeAll() {
  for (Stream stream : state().gpus[threadState().current].streams)
    if (int status = synchronize(stream))
      return status;
  return hip::success;
}

static void merge(std::vector<void *> &nodes, ArrayRef<void *> more) {
  for (void *node : more)
    if (!is_contained(nodes, node))
      nodes.push_back(node);
}

/// Whether HIP's recursion over the streams of a capture would never end.
static bool hasCycle(Graph &graph, Stream stream, std::set<Stream> path = {}) {
  return !path.insert(stream).second ||
         any_of(graph.children[stream],
                [&](Stream child) { return hasCycle(graph, child, path); });
}

/// Whether `last` follow every node of the graph.
static bool isJoined(const Graph &graph, ArrayRef<void *> last) {
  std::set<const void *> followed(last.begin(), last.end());
  for (const Node &node : graph.nodes)
    followed.insert(node.dependencies.begin(), node.dependencies.end());
  return followed.size() == graph.nodes.size();
}

/// Gives each node a stream of its own, so that only the edges order them.
static Error replay(Graph &graph, EmulatorDevice &gpu, Stream stream) {
  std::map<void *, Handle> ends;
  auto recordEnd = [&](Stream on) {
    ends[on] = cantFail(gpu.createEvent());
    cantFail(gpu.record(ends[on].get(), on));
  };
  recordEnd(stream);
  for (Node &node : graph.nodes) {
    cantFail(gpu.await(ends[stream].get(), &node));
    for (void *earlier : node.dependencies)
      cantFail(gpu.await(ends[earlier].get(), &node));
    if (Error error = node.work(gpu, &node))
      return error;
    recordEnd(&node);
  }
  for (Node &node : graph.nodes)
    cantFail(gpu.await(ends[&node].get(), stream));
  return Error::success();
}

extern "C" {

/// The most nodes that lie on one path through a graph.
int standInGraphDepth(void *graph) {
  std::map<const void *, int> depths;
  int deepest = 0;
  for (const Node &node : lookUp(graph)->graph->nodes) {
    int depth = 1;
    for (void *earlier : node.dependencies)
      depth = std::max(depth, depths[earlier] + 1);
    deepest = std::max(deepest, depths[&node] = depth);
  }
  return deepest;
}

//===----------------------------------------------------------------------===//
// Streams and events
//===----------------------------------------------------------------------===//

int hipDeviceSynchronize() {
  return serve(__func__, [] {
    int status = invalidateCaptures();
    return status ? status : synchronizeAll();
  });
}

int hipStreamCreateWithFlags(void **stream, unsigned) {
  return serve(__func__, [&] {
    int status = add(stream, device().createStream());
    state().gpus[threadState().current].streams.insert(*stream);
    return status;
  });
}

int hipStreamDestroy(void *stream) {
  return serve(__func__, [&]() -> int {
    if (!lookUp(stream))
      return InvalidHandle;
    synchronize(stream);
    state().gpus[lookUp(stream)->gpu].streams.erase(stream);
    return destroy(stream);
  });
}

int hipStreamSynchronize(void *stream) {
  return serve(__func__, [&] {
    int status = isCapturing(stream) ? invalidateCaptures() : checkCaptures();
    return status ? status : synchronize(stream);
  });
}

int hipEventCreateWithFlags(void **event, unsigned) {
  return serve(__func__, [&] { return add(event, device().createEvent()); });
}

int hipEventDestroy(void *event) {
  return serve(__func__, [&] {
    state().positions.erase(event);
    return destroy(event);
  });
}

int hipEventRecord(void *event, void *stream) {
  return serve(__func__, [&]() -> int {
    if (!lookUp(event))
      return InvalidHandle;
    if (Position *position = findPosition(stream)) {
      state().positions[event] = *position;
      return hip::success;
    }
    state().positions.erase(event);
    return submit(stream, [&](EmulatorDevice &gpu, Stream on) {
      return gpu.record(event, on);
    });
  });
}

int hipStreamWaitEvent(void *stream, void *event, unsigned) {
  return serve(__func__, [&]() -> int {
    if (!lookUp(event))
      return InvalidHandle;
    Position *recorded = findPosition(event), *own = findPosition(stream);
    if (own && (!recorded || recorded->graph != own->graph))
      return StreamCaptureIsolation;
    if (!recorded)
      return submit(stream, [&](EmulatorDevice &gpu, Stream on) {
        return gpu.await(event, on);
      });
    if (!stream)
      return InvalidHandle;
    // As ROCm 6 does. Later ones leave out only a stream's join to its parent.
    if (stream != recorded->graph->origin)
      recorded->graph->children[recorded->stream].insert(stream);
    own = &state()
               .positions.insert({stream, {recorded->graph, stream}})
               .first->second;
    merge(own->nodes, recorded->nodes);
    return hip::success;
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

int hipThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, threadState().captureMode);
  return hip::success;
}

int hipStreamGetCaptureInfo_v2(void *stream, int *status,
                               unsigned long long *id, void **graph,
                               void *const **nodes, size_t *count) {
  return serve(__func__, [&]() -> int {
    Position *position = findPosition(stream);
    *status = position != nullptr;
    if (position && id)
      *id = position->graph->id;
    if (position && nodes) {
      *nodes = position->nodes.data();
      *count = position->nodes.size();
    }
    return graph ? InvalidValue : hip::success;
  });
}

int hipStreamUpdateCaptureDependencies(void *stream, void **nodes, size_t count,
                                       unsigned flags) {
  return serve(__func__, [&]() -> int {
    Position *position = findPosition(stream);
    if (!position)
      return IllegalState;
    auto isInGraph = [&](void *node) {
      return is_contained(make_pointer_range(position->graph->nodes), node);
    };
    if (count > position->graph->nodes.size() ||
        !all_of(ArrayRef(nodes, count), isInGraph))
      return InvalidValue;
    if (flags == hip::streamSetCaptureDependencies)
      position->nodes.clear();
    merge(position->nodes, ArrayRef(nodes, count));
    return hip::success;
  });
}

int hipStreamBeginCapture(void *stream, int) {
  return serve(__func__, [&]() -> int {
    if (!lookUp(stream) || isCapturing(stream))
      return StreamCaptureUnsupported;
    static unsigned long long captures = 0;
    state().positions[stream] = {
        std::make_shared<Graph>(Graph{++captures, stream}), stream};
    return hip::success;
  });
}

int hipStreamEndCapture(void *stream, void **pointer) {
  return serve(__func__, [&]() -> int {
    if (!isCapturing(stream) || findPosition(stream)->graph->origin != stream)
      return IllegalState;
    Position end = *findPosition(stream);
    std::erase_if(state().positions, [&](const auto &entry) {
      return entry.second.graph == end.graph;
    });
    if (end.graph->isInvalidated)
      return StreamCaptureInvalidated;
    if (!isJoined(*end.graph, end.nodes))
      return StreamCaptureUnjoined;
    if (hasCycle(*end.graph, stream))
      return toStatus(createStringError("the streams of a capture wait for one "
                                        "another in a cycle"),
                      Crash);
    return add(pointer, std::make_shared<char>(), {.graph = end.graph});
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
    return submit(stream, [graph = lookUp(executable)->graph](
                              EmulatorDevice &gpu, Stream on) {
      return replay(*graph, gpu, on);
    });
  });
}

int hipGraphDestroy(void *graph) {
  return serve(__func__, [&] { return destroy(graph); });
}

int hipGraphExecDestroy(void *executable) {
  return serve(__func__, [&] { return destroy(executable); });
}

} // extern "C"
