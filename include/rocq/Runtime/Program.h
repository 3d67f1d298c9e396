//===- Program.h - Runs a plan on a device ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_PROGRAM_H
#define ROCQ_RUNTIME_PROGRAM_H

#include "rocq/CodeObject/Plan.h"
#include "rocq/Runtime/Group.h"

namespace rocq::runtime {

using Shape = llvm::SmallVector<int64_t, 4>;

/// An argument or a result, in the device's memory.
struct Tensor {
  /// In elements, for a quantized tensor too.
  Shape shape;
  /// One for each of the plan's parts.
  llvm::SmallVector<Span, 5> parts;
};

/// The values of a plan's symbols in one call.
class Symbols {
public:
  /// Reads them off the arguments, whose shapes it checks. With `weightsOnly`
  /// the other arguments are ignored.
  static llvm::Expected<Symbols> bind(const Plan &plan,
                                      llvm::ArrayRef<Tensor> arguments,
                                      bool weightsOnly = false);

  /// Fails if the size overflows or is negative.
  llvm::Expected<int64_t> count(const Size &size) const;
  llvm::Expected<Shape> shape(llvm::ArrayRef<Size> sizes) const;
  std::optional<int64_t> evaluate(const Size &size) const {
    return size.evaluate(values);
  }

  bool operator==(const Symbols &) const = default;

private:
  llvm::SmallVector<int64_t, 8> values;
};

/// Holds an argument in the host's memory to one of the plan's checks.
/// `Program` does this itself only on a device that uses such memory.
llvm::Error checkContents(const Plan &plan, const Plan::Check &check,
                          const Symbols &symbols,
                          llvm::ArrayRef<Tensor> arguments);

/// What a program derived from one set of weights.
class Weights {
  friend class Program;

  /// Tells which program that was.
  Handle module;
  Symbols symbols;
  /// By the plan's numbering of buffers.
  std::vector<Handle> buffers;
};

/// A code object, loaded on a device with its constants, streams and workspace.
/// Calls share that workspace, so each must be ordered after the one before:
/// load the code object twice to run it twice at once.
class Program {
public:
  static llvm::Expected<std::unique_ptr<Program>>
  load(std::shared_ptr<Device> device, const CodeObject &object);
  /// Loads a program of several ranks as one of them.
  static llvm::Expected<std::unique_ptr<Program>>
  load(const std::shared_ptr<Group> &group, const CodeObject &object);

  const Plan &plan() const { return launchPlan; }
  Device &device() const { return *owner; }

  /// Works out the launches for arguments of these shapes. `run` does so too:
  /// this is for refusing a call before its weights are prepared.
  llvm::Error checkShapes(llvm::ArrayRef<Tensor> arguments);

  /// Runs the preparations on the arguments that are weights, and waits for
  /// them. The other arguments are ignored.
  llvm::Expected<Weights> prepare(llvm::ArrayRef<Tensor> arguments,
                                  Stream stream = nullptr);

  /// Issues one call. Nothing is launched unless all of the call is valid.
  /// Unless the workspace must grow, this neither allocates device memory nor
  /// waits. `weights` may be null if the plan has no preparations.
  llvm::Error run(llvm::ArrayRef<Tensor> arguments,
                  llvm::ArrayRef<Tensor> results, const Weights *weights,
                  Stream stream = nullptr);

  /// Waits for the calls on `stream`, and reports how they went.
  llvm::Error wait(Stream stream = nullptr);

private:
  /// A launch with its sizes worked out.
  struct Step {
    bool runs = false;
    Dim3 grid = {};
    llvm::SmallVector<KernelLaunch::Pointer, 0> pointers;
    llvm::SmallVector<int32_t> scalars;
  };
  struct Steps {
    std::vector<Step> list;
    /// How much of each buffer the launches that run use.
    std::vector<uint64_t> usedBytes;
  };
  struct Memory {
    Handle handle;
    uint64_t bytes = 0;
    bool holdsZeros = false;
    /// A graph may replay launches that point to it.
    bool captured = false;
  };

  Program(std::shared_ptr<Device> device, std::shared_ptr<Group> group)
      : owner(std::move(device)), group(std::move(group)) {}

  llvm::Error initialize(const CodeObject &object);
  llvm::Error checkGroup() const;
  llvm::Error loadCode(const CodeObject &object);
  llvm::Error loadConstants();
  llvm::Error createStreams();

  llvm::Expected<Steps> resolve(llvm::ArrayRef<Plan::Launch> launches,
                                const Symbols &symbols) const;
  llvm::Error adoptSymbols(const Symbols &bound);
  llvm::Error runChecks(const Steps &resolved, const Symbols &bound,
                        llvm::ArrayRef<Tensor> arguments, Stream stream);
  llvm::Error checkWeights(llvm::ArrayRef<Tensor> arguments,
                           const Weights *weights) const;
  llvm::Error reserveWorkspace(Stream stream);
  void locateBuffers(llvm::ArrayRef<Tensor> arguments,
                     llvm::ArrayRef<Tensor> results, const Weights *weights);
  llvm::Error issue(const Plan::Launch &launch, Kernel kernel, Step &step,
                    Stream stream);
  llvm::Error issueLaunches(Stream stream);
  void distrustWorkspace();

  std::shared_ptr<Device> owner;
  /// Null unless the plan has several ranks.
  std::shared_ptr<Group> group;
  Plan launchPlan;

  Handle module;
  std::vector<Kernel> preparationKernels, kernels;

  /// These three go by the plan's numbering of buffers.
  std::vector<std::string> names;
  std::vector<Memory> memories;
  std::vector<void *> addresses;
  /// Outgrown workspace that graphs still point to.
  std::vector<Handle> retired;

  /// The first is unused: stream 0 is the caller's.
  std::vector<Handle> streams;
  Handle callStarted;
  /// For each launch, its event if anything waits for it.
  std::vector<Handle> events;
  /// The launches that begin a side stream without waiting for another.
  std::vector<bool> forks;
  /// The launches that end a side stream, and that no other waits for.
  std::vector<uint32_t> joins;

  /// Those of the latest call.
  std::optional<Symbols> symbols;
  Steps steps;
};

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_PROGRAM_H
