//===- Message.cpp - A message in memory and on the wire ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/CollectiveToTile/Message.h"

#include "Dialect/Tile/Utils/Real.h"
#include "rocq/Planning/Collective.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

constexpr int blockValues = WireCodec::blockValues;
constexpr int widestAccess = 16;

Message::Message(LaunchBuilder &k, const StepShape &shape,
                 AffineExpr partValues, Format wire)
    : k(k), stepValues(shape.getValues()), partValues(partValues) {
  int codeBytes = int(wire.getRowBytes(blockValues));
  for (int start = 0; start < codeBytes; start += widestAccess)
    codePlanes.push_back({start, std::min(widestAccess, codeBytes - start)});
  scalePlane = {codeBytes, getBytes(wire.scale)};

  int64_t rowBlocks = shape.columns / blockValues;
  ownBlock = k.thread();
  if (rowBlocks != shape.lanesPerRow) {
    Int lane = k.thread() % shape.lanesPerRow;
    ownBlock = select(lane < rowBlocks,
                      k.thread() / shape.lanesPerRow * rowBlocks + lane,
                      shape.threads);
  }
}

Step Message::getStep(Int part, Int index) const {
  Int whole = k.scalar(partValues.floorDiv(stepValues));
  Int values =
      select(index < whole, stepValues,
             select(index == whole, k.scalar(partValues % stepValues), 0));
  return {part, index, values, ownBlock * blockValues < values};
}

//===----------------------------------------------------------------------===//
// In memory
//===----------------------------------------------------------------------===//

/// Stores the block, or loads it if `stored` is null.
Value Message::access(Value pointer, Value tensor, const Step &step,
                      Value stored) const {
  Type element = getElementTypeOrSelf(tensor);
  int bytes = getElementBytes(element);
  AffineExpr tensorValues =
      getProduct(k.getProgram().getShapes().getShape(tensor), k.getContext());
  Int start =
      wide(step.part) * k.size(partValues) + wide(step.index) * stepValues;
  Int values = step.values;
  // The last parts of an operand that was filled up are not all there.
  if (!step.part.is(0) && !stored) {
    Int end = k.size(tensorValues);
    values = narrow(min(wide(values), end - min(start, end)));
  }
  Value descriptor = k.descriptor(pointer, start * bytes, values * bytes);

  Int offset = ownBlock * (int64_t(blockValues) * bytes);
  auto move = [&](int count) -> Values {
    Values pieces;
    for (int first = 0; first < blockValues; first += count) {
      Int at = offset + int64_t(first) * bytes;
      if (stored)
        k.store(slice(k, stored, first, count), descriptor, at);
      else
        pieces.push_back(
            k.load(VectorType::get(count, element), descriptor, at));
    }
    if (stored)
      return {};
    return {reinterpret(k, concatenate(k, pieces), k.getI32Type())};
  };

  // A wide access must be aligned to a dword, and must not cross the end.
  int wideCount = widestAccess / bytes;
  Values loaded;
  if (partValues.isMultipleOf(wideCount) &&
      tensorValues.isMultipleOf(wideCount)) {
    loaded = move(wideCount);
  } else {
    Int isWide = (narrow(start) % 2 == 0) & (values % wideCount == 0);
    loaded = k.choose(
        isWide, [&] { return move(wideCount); }, [&] { return move(1); });
  }
  return stored ? Value() : reinterpret(k, loaded.front(), element);
}

Value Message::load(Value tensor, const Step &step) const {
  return access(k.read(k.getProgram().getStorage(tensor).data), tensor, step,
                nullptr);
}

void Message::store(Value tensor, const Step &step, Value block) const {
  access(k.write(k.getProgram().getStorage(tensor).data), tensor, step,
         convertFloat(k, block, getElementTypeOrSelf(tensor)));
}

//===----------------------------------------------------------------------===//
// On the wire
//===----------------------------------------------------------------------===//

int64_t Message::getPieceBytes() const {
  int64_t blockBytes = scalePlane.start + scalePlane.bytes;
  return int64_t(llvm::alignTo(stepValues / blockValues * blockBytes,
                               Chip::cacheLineBytes));
}

Int Message::locate(Plane plane, const Step &step) const {
  return k.mask(ownBlock * plane.bytes, step.isHeld) +
         stepValues / blockValues * plane.start;
}

void Message::send(const QuantizedVector &block, Value outbox,
                   const Step &step) const {
  auto write = [&](Value bytes, Plane plane) {
    k.store(bytes, outbox, locate(plane, step), 0, {.nontemporal = true});
  };
  for (Plane plane : codePlanes)
    write(slice(k, block.data, plane.start / 4, plane.bytes / 4), plane);
  if (scalePlane.bytes)
    write(resize(block.scale, 8 * scalePlane.bytes).get(k), scalePlane);
}

QuantizedVector Message::receive(Value inbox, Int sender,
                                 const Step &step) const {
  auto read = [&](Type type, Plane plane) {
    return k.load(type, inbox, locate(plane, step) + sender * getPieceBytes(),
                  0, {.nontemporal = true});
  };
  Values codes;
  for (Plane plane : codePlanes)
    codes.push_back(read(k.getDwordsType(plane.bytes / 4), plane));
  QuantizedVector block{{}, blockValues, concatenate(k, codes)};
  if (scalePlane.bytes)
    block.scale = narrow(
        k.wrap(read(k.getIntegerType(8 * scalePlane.bytes), scalePlane)));
  return block;
}
