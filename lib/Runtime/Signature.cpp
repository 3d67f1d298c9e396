//===- Signature.cpp - Checks a call against the plan ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Signature.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

/// Such as "[?, 4096]", where a negative size is unknown.
static std::string describe(ArrayRef<int64_t> shape) {
  auto sizes = map_range(shape, [](int64_t size) {
    return size < 0 ? std::string("?") : itostr(size);
  });
  return "[" + join(sizes, ", ") + "]";
}

static Error wrongShape(StringRef role, size_t index, const Plan::Tensor &type,
                        ArrayRef<int64_t> shape) {
  Shape expected;
  for (const Size &size : type.shape)
    expected.push_back(size.asConstant().value_or(-1));
  return fail("{0} {1} has shape {2}, but the program takes {3}", role, index,
              describe(shape), describe(expected));
}

Expected<Symbols> Symbols::bind(const Plan &plan, ArrayRef<Tensor> arguments,
                                bool weightsOnly) {
  if (arguments.size() != plan.arguments.size())
    return fail("{0} takes {1} argument{2}, but was given {3}", plan.name,
                plan.arguments.size(), plan.arguments.size() == 1 ? "" : "s",
                arguments.size());
  for (auto [index, type, argument] : enumerate(plan.arguments, arguments)) {
    if (weightsOnly && !type.weight)
      continue;
    if (argument.shape.size() != type.shape.size())
      return wrongShape("argument", index, type, argument.shape);
    if (any_of(argument.shape, [](int64_t extent) { return extent < 0; }))
      return fail("argument {0} has a negative dimension", index);
  }
  // These come first, as they can say which op a wrong size is wrong for.
  if (Error error = checkRequirements(plan, arguments, weightsOnly))
    return std::move(error);

  Symbols symbols;
  // For each symbol, the argument and the axis that gave it its value.
  SmallVector<std::optional<std::pair<size_t, size_t>>, 8> sources;
  for (auto [index, type, argument] : enumerate(plan.arguments, arguments)) {
    if (weightsOnly && !type.weight)
      continue;
    for (auto [axis, size, extent] : enumerate(type.shape, argument.shape)) {
      std::optional<unsigned> symbol = size.asSymbol();
      if (!symbol)
        continue;
      if (*symbol >= sources.size()) {
        sources.resize(*symbol + 1);
        symbols.values.resize(*symbol + 1);
      }
      auto &source = sources[*symbol];
      if (source && symbols.values[*symbol] != extent)
        return fail("dimension {0} of argument {1} is {2}, but must equal "
                    "dimension {3} of argument {4}, which is {5}",
                    axis, index, extent, source->second, source->first,
                    symbols.values[*symbol]);
      source = {index, axis};
      symbols.values[*symbol] = extent;
    }
  }
  for (auto [index, type, argument] : enumerate(plan.arguments, arguments))
    if (!weightsOnly || type.weight)
      for (auto [size, extent] : zip(type.shape, argument.shape))
        if (symbols.evaluate(size) != extent)
          return wrongShape("argument", index, type, argument.shape);
  return symbols;
}

Expected<int64_t> Symbols::count(const Size &size) const {
  std::optional<int64_t> value = evaluate(size);
  if (!value || *value < 0)
    return fail("the plan's size {0} is {1} for these shapes", toJSON(size),
                value ? "negative" : "too large or undefined");
  return *value;
}

Expected<Shape> Symbols::shape(ArrayRef<Size> sizes) const {
  Shape shape;
  for (const Size &size : sizes)
    if (Error error = count(size).moveInto(shape.emplace_back()))
      return std::move(error);
  return shape;
}

static Error checkParts(StringRef role, size_t index, const Plan::Tensor &type,
                        const Tensor &tensor, const Symbols &symbols,
                        const Device &device) {
  if (tensor.parts.size() != type.parts.size())
    return fail("{0} {1} has {2} parts, but needs {3}", role, index,
                tensor.parts.size(), type.parts.size());
  for (auto [part, span] : zip(type.parts, tensor.parts)) {
    Expected<Shape> shape = symbols.shape(part.shape);
    if (!shape)
      return shape.takeError();
    uint64_t bytes = part.elementBytes();
    for (int64_t size : *shape)
      bytes = SaturatingMultiply<uint64_t>(bytes, size);
    if (part.stride != 0 && bytes != 0)
      bytes = symbols.evaluate(part.bytes()).value_or(INT64_MAX);
    if (span.bytes != bytes)
      return fail("{0} {1} has {2} bytes of {3}, but needs {4}", role, index,
                  span.bytes, part.name, bytes);
    if (bytes != 0 && !span.data)
      return fail("{0} {1} has a null pointer for its {2}", role, index,
                  part.name);
    // A GPU's scalar loads drop the low bits of an address without a fault.
    if (bytes != 0 && !device.usesHostMemory() &&
        reinterpret_cast<uintptr_t>(span.data) % 4 != 0)
      return fail("{0} {1} has its {2} at an address that is no multiple of 4",
                  role, index, part.name);
  }
  return Error::success();
}

Error rocq::runtime::checkArguments(const Plan &plan, const Symbols &symbols,
                                    ArrayRef<Tensor> arguments,
                                    bool weightsOnly, const Device &device) {
  for (auto [index, type, argument] : enumerate(plan.arguments, arguments))
    if (argument.digest.empty() &&
        (!weightsOnly || (type.weight && !argument.parts.empty())))
      if (Error error =
              checkParts("argument", index, type, argument, symbols, device))
        return error;
  return Error::success();
}

namespace {
struct Extent {
  uintptr_t begin = 0, end = 0;
  /// If it has gaps: the bytes from one entry to the next, and those of each.
  uint64_t stride = 0, entry = 0;
  bool isResult = false;
  size_t index = 0;

  /// Whether `later`, which starts within this one, lies in its gaps.
  bool makesRoomFor(const Extent &later) const {
    if (stride == 0 || later.stride != stride)
      return false;
    uint64_t distance = (later.begin - begin) % stride;
    return distance >= entry && distance + later.entry <= stride;
  }
};
} // namespace

static Error checkOverlaps(const Plan &plan, ArrayRef<Tensor> arguments,
                           ArrayRef<Tensor> results) {
  SmallVector<Extent, 16> extents;
  auto add = [&](const Plan::Tensor &type, const Tensor &tensor, bool isResult,
                 size_t index) {
    const Plan::Part &first = type.parts.front();
    uint64_t stride = first.stride * first.elementBytes();
    for (Span span : tensor.parts)
      if (auto begin = reinterpret_cast<uintptr_t>(span.data); span.bytes)
        extents.push_back({begin, begin + span.bytes, stride,
                           stride ? (span.bytes - 1) % stride + 1 : 0, isResult,
                           index});
  };
  for (auto [index, type, tensor] : enumerate(plan.arguments, arguments))
    if (!plan.isTied(index))
      add(type, tensor, false, index);
  for (auto [index, type, tensor] : enumerate(plan.results, results))
    add(type, tensor, true, index);
  sort(extents, [](auto &a, auto &b) { return a.begin < b.begin; });

  for (auto [position, earlier] : enumerate(extents))
    for (const Extent &later : drop_begin(extents, position + 1)) {
      if (later.begin >= earlier.end)
        break;
      if ((!earlier.isResult && !later.isResult) || earlier.makesRoomFor(later))
        continue;
      const Extent &result = later.isResult ? later : earlier;
      const Extent &other = later.isResult ? earlier : later;
      return fail("result {0} overlaps {1} {2} in memory", result.index,
                  other.isResult ? "result" : "argument", other.index);
    }
  return Error::success();
}

Error rocq::runtime::checkResults(const Plan &plan, const Symbols &symbols,
                                  ArrayRef<Tensor> arguments,
                                  ArrayRef<Tensor> results,
                                  const Device &device) {
  if (results.size() != plan.results.size())
    return fail("{0} has {1} result{2}, but was given room for {3}", plan.name,
                plan.results.size(), plan.results.size() == 1 ? "" : "s",
                results.size());
  for (auto [index, type, result] : enumerate(plan.results, results)) {
    Expected<Shape> shape = symbols.shape(type.shape);
    if (!shape)
      return shape.takeError();
    if (result.shape != *shape)
      return fail("result {0} has shape {1}, but the program gives {2}", index,
                  describe(result.shape), describe(*shape));
    if (Error error =
            checkParts("result", index, type, result, symbols, device))
      return error;
    if (type.tied && !equal(result.parts, arguments[*type.tied].parts,
                            [](Span a, Span b) { return a.data == b.data; }))
      return fail("result {0} is tied to argument {1}, so it must be the same "
                  "memory",
                  index, *type.tied);
  }
  return checkOverlaps(plan, arguments, results);
}

Expected<Tensor> rocq::runtime::carryScalar(const Plan &plan, size_t argument,
                                            ArrayRef<uint8_t> number) {
  const Plan::Tensor &type = plan.arguments[argument];
  bool isIndex = type.scalar == "index";
  size_t bytes = isIndex ? sizeof(int64_t)
                         : Plan::Part{.dtype = type.scalar}.elementBytes();
  if (number.size() != bytes || !number.data())
    return fail("argument {0} must be the {1} bytes of one {2}", argument,
                bytes, type.scalar);
  uint64_t bits = 0;
  for (uint8_t byte : reverse(number))
    bits = bits << 8 | byte;
  if (isIndex && !isUInt<31>(bits))
    return fail("argument {0} is {1}, but an index must be from 0 to 2^31 - 1",
                argument, int64_t(bits));
  Tensor tensor{.parts = {Span()}};
  for (size_t piece = 1; piece < type.shape.size(); ++piece, bits >>= 16)
    tensor.shape.push_back(isIndex ? bits : uint16_t(bits));
  tensor.shape.push_back(0);
  return tensor;
}
