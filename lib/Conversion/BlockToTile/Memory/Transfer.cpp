//===- Transfer.cpp - The accesses that move a tile -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Memory/Transfer.h"

#include "Dialect/Block/Utils/Planes.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

SmallVector<Point> block::getElements(const TileLayout &tile, Point origin) {
  return llvm::map_to_vector(llvm::seq(tile.size()),
                             [&](int index) { return origin + tile[index]; });
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

void Transfer::append(Access rest, int alignment, const AccessLimits &limits) {
  while (rest.bytes > 0) {
    Access access = rest;
    int aligned = std::gcd(alignment, rest.skipped);
    access.bytes = std::min({rest.bytes, limits.bytes,
                             aligned < limits.alignment ? aligned : INT_MAX});
    access.bytes =
        access.bytes < 4 ? std::min(access.bytes, 2) : access.bytes / 4 * 4;
    if (!accesses.empty())
      access.start = accesses.back().start + accesses.back().bytes;
    accesses.push_back(access);
    rest.skipped += access.bytes;
    rest.bytes -= access.bytes;
  }
}

FailureOr<Transfer> Transfer::plan(Operation *op, ArrayRef<Placement> planes,
                                   ArrayRef<Point> elements,
                                   const AccessLimits &limits) {
  bool hasPlanes = planes.size() > 1;
  int group = hasPlanes ? getPlaneGroup(planes[0].getGrid().panel) : INT_MAX;
  auto places = llvm::map_to_vector(
      elements, [&](Point element) { return planes[0].locate(element); });
  auto continuesVector = [&](int last, int next) {
    Point a = elements[last], b = elements[next];
    return places[next].follows(places[last]) &&
           places[next].offset % group != 0 &&
           a.row / limits.rows == b.row / limits.rows &&
           a.column / limits.columns == b.column / limits.columns &&
           (!hasPlanes || planes[1].locate(b).follows(planes[1].locate(a)));
  };

  Transfer transfer;
  transfer.order = llvm::to_vector(llvm::seq<int>(elements.size()));
  llvm::sort(transfer.order,
             [&](int a, int b) { return places[a] < places[b]; });
  int length = 0;
  for (ArrayRef<int> rest = transfer.order; !rest.empty();
       rest = rest.drop_front(length)) {
    length = 1;
    while (std::cmp_less(length, rest.size()) &&
           continuesVector(rest[length - 1], rest[length]))
      ++length;
    Access vector{.index = rest.front(), .element = elements[rest.front()]};
    for (auto [index, plane] : llvm::enumerate(planes)) {
      int bits = plane.getGrid().bits;
      vector.place = plane.locate(vector.element);
      if (length * bits % 8 != 0 || vector.place.offset * bits % 8 != 0)
        return op->emitOpError("must move whole bytes, but of the elements "
                               "that a lane holds, only ")
               << length << " of " << (hasPlanes ? 6 : bits)
               << " bits lie side by side in memory";
      vector.bytes = length * bits / 8;
      vector.plane = hasPlanes && length < group ? Access::eitherPlane : index;
      if (vector.plane != Access::eitherPlane)
        transfer.append(
            vector,
            std::gcd(plane.getAlignment(), vector.place.offset * bits / 8),
            limits);
    }
    // A third of it lies in one plane, whichever part of its group it is.
    if (vector.plane == Access::eitherPlane) {
      int third = std::exchange(vector.bytes, 3 * vector.bytes);
      transfer.append(vector, third, {.bytes = third});
    }
  }
  return transfer;
}

//===----------------------------------------------------------------------===//
// Between registers and accesses
//===----------------------------------------------------------------------===//

static Type getStoredType(Type element) {
  return element.isSignlessInteger(1)
             ? IntegerType::get(element.getContext(), getStoredBits(element))
             : element;
}

/// The elements of `from` at these indices.
static Registers reorder(const Registers &from, Type element,
                         ArrayRef<int> indices) {
  Registers permuted(element);
  for (size_t first = 0, end = 0; first < indices.size(); first = end) {
    for (++end; end < indices.size() && indices[end] == indices[end - 1] + 1;)
      ++end;
    permuted.append(from, indices[first], end - first);
  }
  return permuted;
}

Registers Transfer::read(Distributor &k, Type element,
                         function_ref<Value(const Access &, Type)> emit) const {
  std::map<int, std::pair<Value, int>> pieces;
  for (const Access &access : accesses) {
    int bits = 8 * access.bytes;
    Value value = bits > 32
                      ? emit(access, k.getDwordsType(bits / 32))
                      : k.i32(k.wrap(emit(access, k.getIntegerType(bits))));
    pieces[access.start] = {value, bits};
  }
  Type stored = getStoredType(element);
  Registers vectors(stored);
  for (auto [value, bits] : llvm::make_second_range(pieces))
    vectors.append(value, bits);

  SmallVector<int> inverse(order.size());
  for (auto [position, index] : llvm::enumerate(order))
    inverse[index] = position;
  Registers registers = reorder(vectors, stored, inverse);
  if (stored == element)
    return registers;
  Registers flags(element);
  flags.append((k.wrap(registers.getVector(k, 0, order.size())) != 0).get(k));
  return flags;
}

void Transfer::write(Distributor &k, Type element, const Registers &registers,
                     function_ref<void(const Access &, Value)> emit) const {
  Type stored = getStoredType(element);
  Registers widened(stored);
  if (stored != element)
    widened.append(resize(k.wrap(registers.getVector(k, 0, order.size())),
                          getStoredBits(element))
                       .get(k));
  Registers bytes(k.getI8Type());
  bytes.append(reorder(stored == element ? registers : widened, stored, order),
               0, order.size());
  for (const Access &access : accesses)
    emit(access, access.bytes > 4
                     ? bytes.getDwords(k, access.start, access.bytes)
                     : resize(bytes.getField(k, access.start, access.bytes),
                              8 * access.bytes)
                           .get(k));
}
