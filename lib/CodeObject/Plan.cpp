//===- Plan.cpp - What makes a launch plan valid --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/CodeObject/Plan.h"
#include "rocq/CodeObject/PeerMemory.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <bitset>
#include <cmath>
#include <set>

using namespace llvm;
using namespace rocq;
using Kind = Plan::Buffer::Kind;

int64_t Plan::Part::elementBytes() const {
  return StringSwitch<int64_t>(dtype)
      .Cases({"i1", "i8", "ui8", "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ",
              "f8E5M2FNUZ", "f8E8M0FNU"},
             1)
      .Cases({"i16", "f16", "bf16"}, 2)
      .Cases({"i32", "f32"}, 4)
      .Cases({"i64", "f64"}, 8)
      .Default(0);
}

Size Plan::Part::bytes() const {
  if (shape.empty())
    return elementBytes();
  std::vector<Size> factors = shape;
  factors.emplace_back(elementBytes());
  if (stride != 0) {
    // The last entry ends before its stride does.
    using enum Size::Operator;
    factors.front() = 1;
    Size others(Mul, {Size(Add, {shape.front(), -1}), stride, elementBytes()});
    Size last(Mul, std::move(factors));
    // 1, or 0 if there are no entries.
    Size hasAny(CeilDiv, {shape.front(), Size(Max, {shape.front(), 1})});
    return {Mul, {hasAny, Size(Add, {others, last})}};
  }
  return {Size::Operator::Mul, std::move(factors)};
}

unsigned Plan::ranks() const {
  auto isPeer = [](const Buffer &buffer) { return buffer.kind == Kind::Peer; };
  return std::max<unsigned>(count_if(buffers, isPeer), 1);
}

bool Plan::isTied(size_t argument) const {
  return any_of(results,
                [&](const Tensor &result) { return result.tied == argument; });
}

bool Plan::followsFromWeights(const Size &size) const {
  return size.allSymbols([&](unsigned symbol) {
    return any_of(arguments, [&](const Tensor &tensor) {
      return tensor.weight && is_contained(tensor.shape, Size::symbol(symbol));
    });
  });
}

Size Plan::bytesOf(const Buffer &buffer) const {
  if (buffer.kind == Kind::Peer)
    return static_cast<int64_t>(sizeof(peer::Memory));
  if (buffer.kind == Kind::Argument)
    return arguments[buffer.index].parts[buffer.part].bytes();
  if (buffer.kind == Kind::Result)
    return results[buffer.index].parts[buffer.part].bytes();
  if (buffer.kind == Kind::Constant)
    return static_cast<int64_t>(buffer.data.size());
  return buffer.bytes;
}

std::string Plan::nameOf(uint32_t position) const {
  const Buffer &buffer = buffers[position];
  if (buffer.kind == Kind::Constant)
    return formatv("constant {0}", position);
  if (buffer.kind == Kind::Workspace)
    return formatv("workspace {0}", position);
  if (buffer.kind == Kind::Prepared)
    return formatv("prepared {0}", position);
  if (buffer.kind == Kind::Peer)
    return formatv("peer {0}", buffer.index);
  bool isArgument = buffer.kind == Kind::Argument;
  const Tensor &tensor = (isArgument ? arguments : results)[buffer.index];
  std::string name =
      formatv("{0} {1}", isArgument ? "argument" : "result", buffer.index);
  if (!tensor.format.empty())
    name += " " + tensor.parts[buffer.part].name;
  return name;
}

template <typename... Values>
static Error invalid(const char *format, const Values &...values) {
  return createStringError("the plan is invalid: " +
                           formatv(format, values...).str());
}

namespace {

class Verifier {
public:
  explicit Verifier(const Plan &plan);
  Error verify();

private:
  using Symbols = std::bitset<Size::maxSymbols>;

  static bool isKnown(ArrayRef<Size> sizes, const Symbols &known);
  Error verifyTensor(const Plan::Tensor &tensor, const std::string &name) const;
  Error verifyBuffer(const Plan::Buffer &buffer, size_t position);
  Error verifyRequirement(const Plan::Requirement &requirement,
                          size_t position) const;
  Error verifyCheck(const Plan::Check &check, size_t position) const;
  Error verifyAccess(const Plan::Access &access, bool prepares,
                     const std::string &name) const;
  Error verifyLaunch(const Plan::Launch &launch, size_t position,
                     bool prepares) const;

  const Plan &plan;
  unsigned ranks;
  Symbols ofArguments, ofWeights;
  std::set<std::tuple<Kind, uint32_t, uint32_t>> namedParts;
  /// The sizes of the buffers, where they are constant.
  std::vector<std::optional<int64_t>> capacities;
  std::set<uint32_t> usedByPreparations, usedByLaunches;
};

} // namespace

Verifier::Verifier(const Plan &plan) : plan(plan), ranks(plan.ranks()) {
  for (const Plan::Tensor &tensor : plan.arguments) {
    for (const Size &size : tensor.shape) {
      if (std::optional<unsigned> symbol = size.asSymbol()) {
        ofArguments.set(*symbol);
        if (tensor.weight)
          ofWeights.set(*symbol);
      }
    }
  }
}

bool Verifier::isKnown(ArrayRef<Size> sizes, const Symbols &known) {
  return all_of(sizes, [&](const Size &size) {
    return size.allSymbols([&](unsigned symbol) { return known[symbol]; });
  });
}

Error Verifier::verifyTensor(const Plan::Tensor &tensor,
                             const std::string &name) const {
  const Symbols &known = tensor.weight ? ofWeights : ofArguments;
  auto unknownSymbol = [&] {
    return invalid("the shape of {0} uses a symbol that no {1} defines", name,
                   tensor.weight ? "weight" : "argument");
  };
  if (tensor.parts.empty())
    return invalid("{0} has no parts", name);
  if (!isKnown(tensor.shape, known))
    return unknownSymbol();
  for (const Plan::Part &part : tensor.parts) {
    if (part.elementBytes() == 0)
      return invalid("{0} has the unknown element type '{1}'", name,
                     part.dtype);
    if (!isKnown(part.shape, known))
      return unknownSymbol();
    if (part.stride < 0 || (part.stride != 0 && part.shape.empty()))
      return invalid("{0} has a stride that it cannot have", name);
  }
  if (tensor.tied &&
      (*tensor.tied >= plan.arguments.size() ||
       plan.arguments[*tensor.tied].weight ||
       plan.arguments[*tensor.tied].parts.size() != tensor.parts.size()))
    return invalid("{0} is tied to no argument that it could be", name);
  return Error::success();
}

Error Verifier::verifyBuffer(const Plan::Buffer &buffer, size_t position) {
  if (buffer.kind == Kind::Argument || buffer.kind == Kind::Result) {
    const std::vector<Plan::Tensor> &tensors =
        buffer.kind == Kind::Argument ? plan.arguments : plan.results;
    if (buffer.index >= tensors.size() ||
        buffer.part >= tensors[buffer.index].parts.size())
      return invalid("buffer {0} is part {1} of tensor {2}, which the "
                     "signature does not have",
                     position, buffer.part, buffer.index);
    if (!namedParts.emplace(buffer.kind, buffer.index, buffer.part).second)
      return invalid("two buffers name {0}", plan.nameOf(position));
  }
  if (buffer.kind == Kind::Peer &&
      (!peer::isRankCount(ranks) || buffer.index >= ranks ||
       !namedParts.emplace(buffer.kind, buffer.index, 0).second))
    return invalid("it must name each peer of 2, 4 or 8 ranks once");
  if (!buffer.packing.empty() && (buffer.index >= plan.arguments.size() ||
                                  !plan.arguments[buffer.index].weight))
    return invalid("buffer {0} packs argument {1}, which is no weight",
                   position, buffer.index);
  bool isPrepared = buffer.kind == Kind::Prepared;
  if (!isKnown(buffer.bytes, isPrepared ? ofWeights : ofArguments))
    return invalid("the size of buffer {0} uses a symbol that no {1} defines",
                   position, isPrepared ? "weight" : "argument");
  capacities.push_back(plan.bytesOf(buffer).asConstant());
  return Error::success();
}

Error Verifier::verifyRequirement(const Plan::Requirement &requirement,
                                  size_t position) const {
  for (auto [argument, axis] : requirement.dimensions)
    if (argument >= plan.arguments.size() ||
        axis >= plan.arguments[argument].shape.size())
      return invalid("requirement {0} uses dimension {1} of argument {2}, "
                     "which the signature does not have",
                     position, axis, argument);
  Symbols own;
  for (size_t i = 0; i < std::min(requirement.dimensions.size(), own.size());
       ++i)
    own.set(i);
  if (!isKnown({requirement.size, requirement.bound}, own) ||
      !isKnown(requirement.unlessEmpty, own))
    return invalid("requirement {0} has more symbols than dimensions",
                   position);
  return Error::success();
}

Error Verifier::verifyCheck(const Plan::Check &check, size_t position) const {
  if (check.buffer >= plan.buffers.size() ||
      plan.buffers[check.buffer].kind == Kind::Peer)
    return invalid("check {0} is of buffer {1}, which holds no tensor",
                   position, check.buffer);
  const Plan::Buffer &buffer = plan.buffers[check.buffer];
  if (check.kind == Plan::Check::Kind::Flag &&
      (!buffer.zeroed || buffer.bytes.asConstant() != sizeof(int32_t)))
    return invalid("check {0} is of {1}, which is no zeroed i32", position,
                   plan.nameOf(check.buffer));
  if (check.kind == Plan::Check::Kind::Compliance &&
      (buffer.kind != Kind::Argument || buffer.part != 0 ||
       plan.arguments[buffer.index].sparse))
    return invalid(
        "check {0} is of {1}, which is not the data of a dense argument",
        position, plan.nameOf(check.buffer));
  if (std::isnan(check.share) || check.share < 0 || check.share > 1)
    return invalid("check {0} has a share outside 0 to 1", position);
  if (check.kind == Plan::Check::Kind::Gather &&
      !is_contained({8U, 16U, 32U, 64U}, check.bits))
    return invalid("check {0} is of integers of {1} bits", position,
                   check.bits);
  bool runsOnce = usedByPreparations.contains(check.buffer) &&
                  !usedByLaunches.contains(check.buffer);
  if (!isKnown({check.columns, check.bound},
               runsOnce ? ofWeights : ofArguments))
    return invalid("check {0} uses a symbol that no {1} defines", position,
                   runsOnce ? "weight" : "argument");
  return Error::success();
}

Error Verifier::verifyAccess(const Plan::Access &access, bool prepares,
                             const std::string &name) const {
  if (access.buffer >= plan.buffers.size())
    return invalid("{0} uses buffer {1}, but there are {2}", name,
                   access.buffer, plan.buffers.size());
  const Plan::Buffer &buffer = plan.buffers[access.buffer];
  bool isPerCall =
      is_contained({Kind::Result, Kind::Workspace, Kind::Peer}, buffer.kind) ||
      (buffer.kind == Kind::Argument && plan.isTied(buffer.index));
  if (access.written && !(prepares ? buffer.kind == Kind::Prepared : isPerCall))
    return invalid("{0} may not write {1}", name, plan.nameOf(access.buffer));
  if (prepares && (isPerCall || (buffer.kind == Kind::Argument &&
                                 !plan.arguments[buffer.index].weight)))
    return invalid("{0} may not read {1}", name, plan.nameOf(access.buffer));
  std::optional<int64_t> bytes = access.bytes.asConstant();
  std::optional<int64_t> capacity = capacities[access.buffer];
  if (bytes && capacity && *bytes > *capacity)
    return invalid("{0} uses {1} bytes of {2}, which has {3}", name, *bytes,
                   plan.nameOf(access.buffer), *capacity);
  return Error::success();
}

Error Verifier::verifyLaunch(const Plan::Launch &launch, size_t position,
                             bool prepares) const {
  std::string name =
      formatv("{0} {1} ({2})", prepares ? "preparation" : "launch", position,
              launch.kernel);
  std::vector<Size> sizes = launch.scalars;
  append_range(sizes, launch.grid);
  if (launch.when)
    sizes.push_back(launch.when->size);
  for (const Plan::Access &access : launch.pointers) {
    if (Error error = verifyAccess(access, prepares, name))
      return error;
    sizes.push_back(access.bytes);
  }
  if (!isKnown(sizes, prepares ? ofWeights : ofArguments))
    return invalid("{0} uses a symbol that no {1} defines", name,
                   prepares ? "weight" : "argument");
  if (is_contained(launch.block, 0U))
    return invalid("{0} has an empty block", name);
  constexpr double mostMicroseconds = 1e18;
  auto [earliest, latest] =
      std::minmax({launch.microseconds, launch.start.value_or(0)});
  if (earliest < 0 || latest > mostMicroseconds || launch.wavefronts < 0 ||
      launch.fill < 0 || launch.fill > 1)
    return invalid("{0} has a time, wavefronts or a fill out of range", name);
  if (launch.stream >= Plan::maxStreams)
    return invalid("{0} is on stream {1}, but the limit is {2} streams", name,
                   launch.stream, Plan::maxStreams);
  if (prepares && (launch.stream != 0 || !launch.waits.empty()))
    return invalid("{0} may have neither a stream nor waits", name);
  for (uint32_t awaited : launch.waits)
    if (awaited >= position)
      return invalid("{0} waits for launch {1}, which does not come before it",
                     name, awaited);
  return Error::success();
}

Error Verifier::verify() {
  constexpr double maxStagger = Plan::maxStaggerMicroseconds;
  if (plan.staggerMicroseconds < 0 || plan.staggerMicroseconds > maxStagger)
    return invalid("the stagger is {0} microseconds, outside 0 to {1}",
                   plan.staggerMicroseconds, maxStagger);
  for (auto [i, tensor] : enumerate(plan.arguments))
    if (Error error = verifyTensor(tensor, formatv("argument {0}", i)))
      return error;
  for (auto [i, tensor] : enumerate(plan.results))
    if (Error error = verifyTensor(tensor, formatv("result {0}", i)))
      return error;
  for (auto [i, buffer] : enumerate(plan.buffers))
    if (Error error = verifyBuffer(buffer, i))
      return error;
  for (auto [i, launch] : enumerate(plan.preparations))
    if (Error error = verifyLaunch(launch, i, /*prepares=*/true))
      return error;
  for (const Plan::Launch &launch : plan.preparations)
    for (const Plan::Access &access : launch.pointers)
      usedByPreparations.insert(access.buffer);
  for (const Plan::Launch &launch : plan.launches)
    for (const Plan::Access &access : launch.pointers)
      usedByLaunches.insert(access.buffer);
  for (auto [i, launch] : enumerate(plan.launches))
    if (Error error = verifyLaunch(launch, i, /*prepares=*/false))
      return error;
  for (auto [i, requirement] : enumerate(plan.requirements))
    if (Error error = verifyRequirement(requirement, i))
      return error;
  for (auto [i, check] : enumerate(plan.checks))
    if (Error error = verifyCheck(check, i))
      return error;
  return Error::success();
}

Error Plan::verify() const { return Verifier(*this).verify(); }

static Error verifyKernel(const Plan::Launch &launch,
                          const KernelInfo &kernel) {
  size_t count = 0;
  for (const KernelArgument &argument : kernel.arguments) {
    if (argument.isHidden())
      continue;
    bool isPointer = count < launch.pointers.size();
    bool suits = isPointer ? argument.isPointer()
                           : argument.kind == "by_value" && argument.size == 4;
    if (!suits && count < launch.pointers.size() + launch.scalars.size())
      return invalid("argument {0} of kernel {1} is not {2}", count,
                     kernel.name, isPointer ? "a pointer" : "an i32");
    ++count;
  }
  if (count != launch.pointers.size() + launch.scalars.size())
    return invalid("kernel {0} takes {1} arguments, but is given {2}",
                   kernel.name, count,
                   launch.pointers.size() + launch.scalars.size());

  auto [x, y, z] = launch.block;
  uint64_t threads = SaturatingMultiply<uint64_t>(uint64_t(x) * y, z);
  if (threads > kernel.maxWorkgroupSize ||
      kernel.requiredWorkgroupSize.value_or(launch.block) != launch.block)
    return invalid("kernel {0} was not compiled for a block of {1}x{2}x{3}",
                   kernel.name, x, y, z);
  return Error::success();
}

Error Plan::verifyKernels(const CodeObject &object) const {
  for (const Launch &launch : concat<const Launch>(preparations, launches)) {
    Expected<const KernelInfo &> kernel = object.kernel(launch.kernel);
    if (!kernel)
      return invalid("{0}", toString(kernel.takeError()));
    if (Error error = verifyKernel(launch, *kernel))
      return error;
  }
  return Error::success();
}

Expected<Plan> Plan::read(const CodeObject &object) {
  std::optional<StringRef> text = object.section(sectionName);
  if (!text)
    return createStringError("the code object has no " + sectionName +
                             " section, so rocq did not compile it");
  Expected<Plan> plan = parse(text->rtrim('\0'));
  if (plan)
    if (Error error = plan->verifyKernels(object))
      return std::move(error);
  return plan;
}
