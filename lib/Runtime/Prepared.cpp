//===- Prepared.cpp - The only copy of a weight ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Runtime/Prepared.h"

#include "Runtime/Signature.h"
#include "rocq/Packing/HostPacking.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

Error Prepared::checkWeight(const Tensor &weight) const {
  std::optional<int64_t> matrices = countMatrices(*packing, weight.shape);
  if (!matrices || weight.shape != shape)
    return fail("the weight must have the shape [{0}], not [{1}]",
                make_range(shape.begin(), shape.end()),
                make_range(weight.shape.begin(), weight.shape.end()));
  HostType type = packing->getType(*matrices);
  auto sizes = map_to_vector(
      type.getParts(), [&](StoragePart part) { return type.getBytes(part); });
  if (!weight.digest.empty() || weight.parts.size() != sizes.size())
    return fail("the weight must be given as its {0} parts", sizes.size());
  for (auto [index, part, size] : enumerate(weight.parts, sizes))
    if (std::cmp_not_equal(part.bytes, size) || (size && !part.data))
      return fail("part {0} of the weight must point to {1} bytes", index,
                  size);
  return Error::success();
}

Expected<Prepared> Prepared::create(const Program &program, size_t argument,
                                    const Tensor &weight, Stream stream) {
  const Plan &plan = program.plan();
  if (argument >= plan.arguments.size())
    return fail("{0} has no argument {1}", plan.name, argument);
  const std::shared_ptr<const Packing> &packing = program.packingOf(argument);
  if (!packing)
    return refusePacked(plan, argument);
  runtime::Device &device = *program.device();
  Expected<bool> capturing = device.isCapturing(stream);
  if (!capturing)
    return capturing.takeError();
  if (*capturing)
    return fail("a weight cannot be prepared while a graph is captured");

  // Only the number of matrices may be left open.
  Shape shape;
  for (auto [axis, size] : enumerate(plan.arguments[argument].shape))
    shape.push_back(size.asConstant().value_or(
        axis < weight.shape.size() ? weight.shape[axis] : 0));
  Prepared prepared;
  prepared.device = program.device();
  prepared.packing = packing;
  prepared.digest = packing->getDigest();
  prepared.shape = shape;
  if (Error error = prepared.checkWeight(weight))
    return std::move(error);

  HostTensor source(
      packing->getType(countMatrices(*packing, shape).value_or(0)));
  for (auto [part, from] : zip_equal(source.type.getParts(), weight.parts)) {
    source[part].resize(from.bytes);
    if (from.bytes != 0)
      if (Error error = device.download(source[part].data(), from, stream))
        return std::move(error);
  }
  if (Error error = verifyParts(source))
    return fail("{0}", toString(std::move(error)));

  PackedWeights packed = pack(*packing, source);
  if (Error error =
          device.allocate(packed.arrays.size()).moveInto(prepared.memory))
    return std::move(error);
  prepared.arrays = {prepared.memory.get(), packed.arrays.size()};
  prepared.remainder = std::move(packed.remainder);
  if (!packed.arrays.empty())
    if (Error error =
            device.upload(prepared.arrays, packed.arrays.data(), stream))
      return std::move(error);
  return prepared;
}

Error Prepared::unprepare(const Tensor &weight, Stream stream) const {
  if (Error error = checkWeight(weight))
    return error;
  std::vector<uint8_t> packed(arrays.bytes);
  if (!packed.empty())
    if (Error error = device->download(packed.data(), arrays, stream))
      return error;
  HostTensor source = unpack(
      *packing, countMatrices(*packing, shape).value_or(0), packed, remainder);
  for (auto [to, part] : zip_equal(weight.parts, source.type.getParts()))
    if (to.bytes != 0)
      if (Error error = device->upload(to, source[part].data(), stream))
        return error;
  return Error::success();
}
