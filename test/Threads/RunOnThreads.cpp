//===- RunOnThreads.cpp - Work for the thread sanitizer -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../HostCall.h"
#include "rocq/Runtime/EmulatorDevice.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

#include <future>
#include <latch>

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

static ExitOnError check("error: ");
static constexpr unsigned callers = 3, threadsPerLaunch = 4;
static constexpr int64_t extent = 70, maxBytes = 1 << 26;

static void require(bool condition, const Twine &message) {
  if (!condition)
    check(createStringError(message));
}

/// Returns `work(0)` to `work(count - 1)`, which all start at the same time.
template <typename Work>
static auto runAtOnce(unsigned count, Work work) {
  using Result = decltype(work(0));
  std::latch start(count);
  std::vector<std::future<Result>> futures;
  for (unsigned index = 0; index < count; ++index)
    futures.push_back(std::async(std::launch::async, [&, index] {
      start.arrive_and_wait();
      return work(index);
    }));
  std::vector<Result> results;
  for (std::future<Result> &future : futures)
    results.push_back(future.get());
  return results;
}

/// Threads decode the kernels of one module, whose workgroups then all fail on
/// null pointers.
static void shareModule(const CodeObject &object, const Plan &plan) {
  emulator::Module module = check(emulator::Module::load(object));
  for (const Plan::Launch &planned : plan.launches) {
    emulator::Launch launch{module, planned.kernel, {16, 1, 1}, planned.block};
    launch.arguments.resize(8 * planned.pointers.size());
    launch.arguments.resize(
        launch.arguments.size() + 4 * planned.scalars.size(), 1);
    auto findings = runAtOnce(callers, [&](unsigned) {
      return toString(
          emulator::launch(launch, {}, {.threads = threadsPerLaunch})
              .takeError());
    });
    require(findings[0].starts_with("out of bounds") && all_equal(findings),
            "the findings of " + planned.kernel +
                " are: " + join(findings, "\n"));
  }
}

/// Threads run a program each, with its workgroups on further threads.
static void runPrograms(const CodeObject &object, const Plan &plan) {
  auto run = [&](unsigned threads, unsigned seed) {
    emulator::Counters total;
    std::shared_ptr<EmulatorDevice> device = EmulatorDevice::create();
    device->configure(
        {.emulator = {.threads = threads},
         .seed = seed,
         .observe = [&](auto &, const auto &counters) { total += counters; }});
    std::unique_ptr<Program> program = check(Program::load(device, object));
    HostCall call(plan, extent, maxBytes);
    check(call.issue(*program));
    check(program->wait());
    return std::pair(call.outputs, toJSON(total));
  };
  auto outcomes = runAtOnce(callers, [&](unsigned index) {
    return run(index ? threadsPerLaunch : 1, index);
  });
  require(all_equal(outcomes), "the results or counters depend on the threads");
}

/// Threads call one program, each on a stream of its own.
static void shareProgram(const CodeObject &object, const Plan &plan) {
  std::shared_ptr<EmulatorDevice> device = EmulatorDevice::create();
  device->configure({.seed = 1});
  std::unique_ptr<Program> program = check(Program::load(device, object));
  auto run = [&](unsigned index) {
    Handle stream = check(device->createStream());
    HostCall call(plan, extent - index, maxBytes, index);
    check(call.issue(*program, stream.get()));
    check(program->wait(stream.get()));
    return call.outputs;
  };
  for (auto [index, outputs] : enumerate(runAtOnce(callers, run)))
    require(outputs == run(index), "calls on other threads change a result");
}

/// Each rank's results, after two calls that reuse the peer memory. The ranks
/// have a thread each, as processes would, or else take turns on this one.
static std::vector<HostCall::Parts>
runRanks(const CodeObject &object, const Plan &plan, bool hasThreads) {
  std::vector<std::shared_ptr<EmulatorDevice>> devices;
  for (unsigned rank = 0; rank < plan.ranks(); ++rank)
    devices.emplace_back(EmulatorDevice::create())
        ->configure({.emulator = {.realTime = hasThreads}});
  std::vector<std::unique_ptr<Program>> programs;
  std::deque<HostCall> calls;
  for (const std::shared_ptr<Group> &group : check(Group::create(
           std::vector<std::shared_ptr<Device>>(devices.begin(), devices.end()),
           /*timeoutSeconds=*/60))) {
    programs.push_back(check(Program::load(group, object)));
    calls.emplace_back(plan, extent, maxBytes, group->rank());
  }
  for (auto [call, program] : zip(calls, programs))
    for (unsigned repeat = 0; repeat < 2; ++repeat)
      check(call.issue(*program));
  if (!hasThreads)
    check(EmulatorDevice::synchronizeTogether(devices));
  return runAtOnce(plan.ranks(), [&](unsigned rank) {
    check(programs[rank]->wait());
    return calls[rank].outputs;
  });
}

int main(int argc, char **argv) {
  for (StringRef path : ArrayRef(argv, argc).drop_front()) {
    check.setBanner((path + ": error: ").str());
    CodeObject object = check(CodeObject::read(
        check(errorOrToExpected(MemoryBuffer::getFile(path)))->getBuffer()));
    Plan plan = check(Plan::read(object));
    if (plan.ranks() > 1) {
      require(runRanks(object, plan, /*hasThreads=*/true) ==
                  runRanks(object, plan, /*hasThreads=*/false),
              "the results depend on the threads");
    } else {
      shareModule(object, plan);
      runPrograms(object, plan);
      shareProgram(object, plan);
    }
    outs() << path << ": passed\n";
  }
}
