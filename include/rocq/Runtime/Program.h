//===- Program.h - Runs a plan on a device ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_PROGRAM_H
#define ROCQ_RUNTIME_PROGRAM_H

#include "rocq/CodeObject/Plan.h"
#include "rocq/Runtime/Group.h"

#include "llvm/ADT/DenseMap.h"

#include <list>
#include <map>
#include <mutex>
#include <set>

namespace rocq {
struct Packing;
} // namespace rocq

namespace rocq::runtime {

using Shape = llvm::SmallVector<int64_t, 4>;

/// An argument or a result, in the device's memory.
struct Tensor {
  /// In elements, for a quantized tensor too.
  Shape shape;
  /// One for each of the plan's parts.
  llvm::SmallVector<Span, 5> parts;
  /// Unless this is empty, there is one part: the arrays of a packed weight,
  /// whose packing has this digest.
  llvm::StringRef digest;
};

/// What to give for an argument that is a scalar, from its bytes on the host.
/// An index has those of an i64.
llvm::Expected<Tensor> carryScalar(const Plan &plan, size_t argument,
                                   llvm::ArrayRef<uint8_t> number);

/// For each argument, the packing in which it may be given. It is null unless
/// the program reads nothing of it but what that packing holds.
std::vector<std::shared_ptr<const Packing>> findPackings(const Plan &plan,
                                                         llvm::StringRef chip);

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

/// Holds arguments in the host's memory to the plan's checks, before they are
/// copied to a GPU. It skips those that are given without parts.
llvm::Error checkHostArguments(const Plan &plan,
                               llvm::ArrayRef<Tensor> arguments);

class Checker;
struct Inspection;
class Workspace;

/// What a program derived from weights that do not change while this is in use.
class Weights {
  friend class Program;

  /// That of the program, by which it knows its own weights.
  Handle module;
  /// Of the arguments that it was derived from, by position.
  std::map<uint32_t, Shape> shapes;
  /// By the plan's numbering of buffers.
  std::map<uint32_t, Handle> buffers;
};

/// A code object, loaded on a device. Any threads may call it on any streams:
/// each stream, and each graph that is captured, gets a workspace of its own.
class Program {
public:
  static llvm::Expected<std::unique_ptr<Program>>
  load(std::shared_ptr<Device> device, const CodeObject &object);
  /// Loads a program of several ranks as one of them.
  static llvm::Expected<std::unique_ptr<Program>>
  load(const std::shared_ptr<Group> &group, const CodeObject &object);

  ~Program();

  const Plan &plan() const { return launchPlan; }
  const std::shared_ptr<Device> &device() const { return owner; }
  const std::shared_ptr<const Packing> &packingOf(size_t argument) const {
    return packings[argument];
  }

  /// Works out the launches for arguments of these shapes. `run` does so too:
  /// this is for refusing a call before its weights are prepared.
  llvm::Error checkShapes(llvm::ArrayRef<Tensor> arguments);

  /// Positions of arguments.
  using Sources = std::set<uint32_t>;
  /// For each prepared buffer, the weights that decide its contents.
  const std::map<uint32_t, Sources> &sources() const { return bufferSources; }

  /// Derives what depends only on the weights that are given with their parts
  /// and is not in `earlier`, and waits for that. Of the other weights it reads
  /// the shapes, and it ignores the other arguments.
  llvm::Expected<Weights> prepare(llvm::ArrayRef<Tensor> arguments,
                                  Stream stream = nullptr,
                                  llvm::ArrayRef<const Weights *> earlier = {});

  /// Issues one call, which first derives from the arguments whatever none of
  /// `weights` holds; those may be null. Nothing is launched unless all of the
  /// call is valid. Unless the stream's workspace must grow, this neither
  /// allocates device memory nor waits.
  llvm::Error run(llvm::ArrayRef<Tensor> arguments,
                  llvm::ArrayRef<Tensor> results,
                  llvm::ArrayRef<const Weights *> weights,
                  Stream stream = nullptr);

  /// The microseconds that a call takes, from a graph of `repeats` calls.
  llvm::Expected<double> time(llvm::ArrayRef<Tensor> arguments,
                              llvm::ArrayRef<Tensor> results,
                              llvm::ArrayRef<const Weights *> weights,
                              unsigned repeats);

  /// Waits for the calls on `stream`, and reports how they went. A call whose
  /// data failed a check on the device has NaN in all its results.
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
    /// The same, with the workspace of the variants for smaller sizes.
    std::vector<uint64_t> reservedBytes;
  };
  /// Prepared buffers by their number, and their addresses.
  using Kept = llvm::SmallDenseMap<uint32_t, void *, 8>;

  Program(std::shared_ptr<Device> device, std::shared_ptr<Group> group);

  llvm::Error initialize(const CodeObject &object);
  llvm::Error checkGroup() const;
  llvm::Error loadCode(const CodeObject &object);
  llvm::Error loadConstants();
  void traceSources();

  llvm::Expected<Steps> resolve(
      llvm::ArrayRef<Plan::Launch> launches, const Symbols &symbols,
      llvm::function_ref<bool(const Plan::Launch &)> isWanted = nullptr) const;
  /// Skips the preparations that write none of `buffers`.
  llvm::Expected<Steps> resolvePreparations(const std::set<uint32_t> &buffers,
                                            const Symbols &symbols) const;
  void reserveForSmallerCalls(const Symbols &symbols, Steps &steps) const;
  llvm::Error adoptSymbols(const Symbols &bound);
  /// Runs the checks that the host can, and gives the others.
  llvm::Expected<std::vector<Inspection>>
  startChecks(const Steps &preparations, const Steps &launches,
              const Symbols &bound, llvm::ArrayRef<Tensor> arguments,
              Stream stream);
  llvm::Expected<Kept> findKept(llvm::ArrayRef<Tensor> arguments,
                                llvm::ArrayRef<const Weights *> weights) const;
  llvm::Error keepPacked(llvm::ArrayRef<Tensor> arguments, Kept &kept) const;
  llvm::Expected<Workspace &> findWorkspace(Stream stream);
  void locateBuffers(llvm::ArrayRef<Tensor> arguments,
                     llvm::ArrayRef<Tensor> results, const Kept &kept,
                     const Workspace *workspace);
  llvm::Error issue(const Plan::Launch &launch, Kernel kernel, Step &step,
                    Stream stream);
  llvm::Error issuePreparations(Steps &preparations, Stream stream);
  llvm::Error issueCall(Steps &preparations, Workspace &workspace);
  /// Waits, but leaves failed checks for `wait` to report.
  llvm::Error finish(Stream stream);
  void distrustWorkspaces();

  std::shared_ptr<Device> owner;
  /// Null unless the plan has several ranks.
  std::shared_ptr<Group> group;
  Plan launchPlan;
  std::map<uint32_t, Sources> bufferSources;
  /// These two go by argument.
  std::vector<std::shared_ptr<const Packing>> packings;
  std::vector<std::string> digests;

  Handle module;
  std::vector<Kernel> preparationKernels, kernels;
  /// These two go by the plan's numbering of buffers.
  std::vector<std::string> names;
  std::vector<Handle> constants;
  std::unique_ptr<Checker> checker;

  /// Guards all below.
  std::recursive_mutex mutex;
  /// The one that was used last comes first.
  std::list<Workspace> workspaces;
  /// Those of the latest call.
  std::optional<Symbols> symbols;
  Steps steps;
  std::vector<void *> addresses;
};

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_PROGRAM_H
