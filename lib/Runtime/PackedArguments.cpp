//===- PackedArguments.cpp - Weights that come packed ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Signature.h"
#include "rocq/Packing/Packing.h"

#include "llvm/ADT/Sequence.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;
using Kind = Plan::Buffer::Kind;

static bool packs(const Plan::Buffer &buffer, uint32_t argument) {
  return !buffer.packing.empty() && buffer.index == argument;
}

/// Whether a call needs more of an argument than what packs it.
static bool isReadAsGiven(const Plan &plan, uint32_t argument) {
  auto isPart = [&](uint32_t buffer) {
    return plan.buffers[buffer].kind == Kind::Argument &&
           plan.buffers[buffer].index == argument;
  };
  auto reads = [&](const Plan::Launch &launch) {
    return any_of(launch.pointers,
                  [&](const Plan::Access &a) { return isPart(a.buffer); });
  };
  auto derivesMore = [&](const Plan::Launch &launch) {
    return reads(launch) && any_of(launch.pointers, [&](const Plan::Access &a) {
             return a.written && !packs(plan.buffers[a.buffer], argument);
           });
  };
  // Packing on the host checks the indices itself.
  auto inspects = [&](const Plan::Check &check) {
    return isPart(check.buffer) && check.kind != Plan::Check::Kind::Indices;
  };
  return any_of(plan.launches, reads) ||
         any_of(plan.preparations, derivesMore) ||
         any_of(plan.checks, inspects);
}

static std::shared_ptr<const Packing>
findPacking(const Plan &plan, const Chip &chip, uint32_t argument) {
  const Plan::Tensor &type = plan.arguments[argument];
  if (type.shape.size() < 2 || isReadAsGiven(plan, argument))
    return nullptr;
  std::optional<Format> format =
      expectedToOptional(Format::parse(type.formatOrDtype()));
  int64_t rows = type.shape.end()[-2].asConstant().value_or(-1);
  int64_t columns = type.shape.back().asConstant().value_or(-1);
  if (!format || !isUInt<21>(rows) || !isUInt<21>(columns))
    return nullptr;

  std::shared_ptr<const Packing> found;
  for (const Plan::Buffer &buffer : plan.buffers) {
    if (!packs(buffer, argument))
      continue;
    std::optional<Packing> own = Packing::find(buffer.packing, chip, *format,
                                               type.sparse, rows, columns);
    if (!own || buffer.part >= own->arrays.size() ||
        (found && found->getDigest() != own->getDigest()))
      return nullptr;
    found = std::make_shared<Packing>(*own);
  }
  return found;
}

std::vector<std::shared_ptr<const Packing>>
rocq::runtime::findPackings(const Plan &plan, StringRef chip) {
  std::vector<std::shared_ptr<const Packing>> packings(plan.arguments.size());
  if (std::optional<const Target *> target =
          expectedToOptional(findTarget(chip)))
    for (auto [argument, packing] : enumerate(packings))
      packing = findPacking(plan, (*target)->chip, argument);
  return packings;
}

std::optional<int64_t> rocq::runtime::countMatrices(const Packing &packing,
                                                    ArrayRef<int64_t> shape) {
  if (shape.size() < 2)
    return std::nullopt;
  uint64_t matrices = 1;
  for (int64_t extent : shape.drop_back(2))
    matrices = SaturatingMultiply<uint64_t>(matrices, extent);
  uint64_t each = std::max<int64_t>(packing.getBytes(1), 1);
  if (!isUInt<56>(SaturatingMultiply(matrices, each)))
    return std::nullopt;
  return matrices;
}

Error rocq::runtime::refusePacked(const Plan &plan, size_t argument) {
  return fail("{0} cannot take argument {1} packed: that needs a weight which "
              "only matmuls read, all in one layout, and a program of this "
              "release",
              plan.name, argument);
}

Error Program::keepPacked(ArrayRef<Tensor> arguments, Kept &kept) const {
  for (auto [position, argument, packing, digest] :
       enumerate(arguments, packings, digests)) {
    if (argument.digest.empty())
      continue;
    if (!packing)
      return refusePacked(launchPlan, position);
    if (argument.digest != digest)
      return fail("argument {0} was prepared for another format, chip or kind "
                  "of activations than {1} takes",
                  position, launchPlan.name);
    std::optional<int64_t> matrices = countMatrices(*packing, argument.shape);
    if (!matrices || argument.parts.size() != 1 ||
        std::cmp_not_equal(argument.parts[0].bytes,
                           packing->getBytes(*matrices)))
      return fail("argument {0} does not have the bytes of its packing",
                  position);
    for (uint32_t buffer : make_first_range(bufferSources))
      if (packs(launchPlan.buffers[buffer], position))
        kept[buffer] =
            static_cast<char *>(argument.parts[0].data) +
            packing->getOffset(launchPlan.buffers[buffer].part, *matrices);
  }
  return Error::success();
}
