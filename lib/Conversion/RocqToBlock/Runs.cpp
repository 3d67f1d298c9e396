//===- Runs.cpp - Runs of a row in row-major memory -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Runs.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace rocq;

namespace {

/// The accesses that move one run of a row-major part. Each is aligned to its
/// size or to a dword, and lies wholly inside its row or wholly outside.
class RunAccess {
public:
  /// `rowBytes` and `runBytes` are those of the part, not of all of `tensor`.
  RunAccess(LaunchBuilder &k, Value pointer, Value tensor, AffineExpr rowBytes,
            int runBytes, const RunPlace &place);

  /// The run's bytes as dwords, the last filled up with zeros.
  Value load() const;
  void store(Value dwords) const;

private:
  struct Piece {
    int start, bytes;
    Int offset;
  };

  LaunchBuilder &k;
  int runBytes;
  /// Divides every piece, and a dword.
  int unitBytes;
  Value window;
  SmallVector<Piece> pieces;
};

} // namespace

RunAccess::RunAccess(LaunchBuilder &k, Value pointer, Value tensor,
                     AffineExpr rowBytes, int runBytes, const RunPlace &place)
    : k(k), runBytes(runBytes) {
  Extent extent = k.getProgram().getShapes().getExtent(tensor);
  Int stride = k.size(rowBytes);
  Int skipped = wide(place.baseColumn / place.length) * runBytes;
  Int start = wide(place.baseRow) * stride + skipped;
  window = k.descriptor(pointer, start,
                        wide(k.scalar(extent.rows)) * stride - start);

  Int inRow = (place.column - place.baseColumn) / place.length * runBytes;
  Int offset = (place.row - place.baseRow) * narrow(stride) + inRow;
  Int inside = place.isInside(k.scalar(extent.columns));

  int64_t divisor = rowBytes.getLargestKnownDivisor();
  int alignment = std::gcd<int64_t>(std::gcd(runBytes, 16), divisor);
  bool isRagged = divisor % runBytes != 0;
  unitBytes = std::min(alignment, 4);
  int widest = isRagged || alignment < 4 ? alignment : 16;
  Int whole = k.mask(offset, inside);
  for (int first = 0; first < runBytes; first += widest) {
    Int masked = whole;
    if (isRagged && first != 0) {
      Int rest = narrow(min(stride - skipped, tile::maxWindowBytes));
      masked = k.mask(offset, inside & (inRow + first < rest));
    }
    pieces.push_back(
        {first, std::min(widest, runBytes - first), masked + first});
  }
}

Value RunAccess::load() const {
  Type unit = k.getIntegerType(8 * unitBytes);
  SmallVector<Value> units;
  for (const Piece &piece : pieces)
    units.push_back(k.load(VectorType::get(piece.bytes / unitBytes, unit),
                           window, piece.offset));
  for (int bytes = runBytes; bytes % 4 != 0; bytes += unitBytes)
    units.push_back(Int::getConstant(0, 8 * unitBytes).get(k));
  return reinterpret(k, concatenate(k, units), k.getI32Type());
}

void RunAccess::store(Value dwords) const {
  Value units = reinterpret(k, dwords, k.getIntegerType(8 * unitBytes));
  for (const Piece &piece : pieces)
    k.store(slice(k, units, piece.start / unitBytes, piece.bytes / unitBytes),
            window, piece.offset);
}

RunPlace rocq::dealRuns(KernelBuilder &k, int length, int lanesPerRow,
                        AffineExpr rows, AffineExpr across) {
  int rowsAtOnce = k.getThreads() / lanesPerRow;
  RunPlace place{length, lanesPerRow};
  Int lane = k.thread() % lanesPerRow;
  place.baseRow = k.workgroup() / k.scalar(across) * rowsAtOnce;
  place.baseColumn = k.workgroup() % k.scalar(across) * (length * lanesPerRow);
  place.row = place.baseRow;
  if (rowsAtOnce > 1)
    place.row = place.row + k.thread() / lanesPerRow;
  place.column = place.baseColumn + lane * length;
  if (!rows.isMultipleOf(rowsAtOnce))
    place.valid = place.row < k.scalar(rows);
  return place;
}

Value rocq::fillPastEnd(KernelBuilder &k, Value run, Value filler,
                        AffineExpr columns, const RunPlace &place) {
  Int column = place.column, end = k.scalar(columns);
  Int inside = place.mayPassEnd ? column < end : Int::getBool(true);
  if (!columns.isMultipleOf(place.length))
    inside = countUp(k, place.length) < end - min(column, end);
  if (inside.is(1))
    return run;
  run = broadcast(k, run, place.length);
  return arith::SelectOp::create(k, inside.get(k), run,
                                 broadcast(k, filler, place.length));
}

//===----------------------------------------------------------------------===//
// Plain tensors
//===----------------------------------------------------------------------===//

Type rocq::getStoredElement(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isInteger(1) ? IntegerType::get(type.getContext(), 8)
                              : element;
}

Value rocq::fromStored(KernelBuilder &k, Value stored, Type type) {
  return getElementTypeOrSelf(type).isInteger(1) ? (k.wrap(stored) != 0).get(k)
                                                 : stored;
}

Value rocq::toStored(KernelBuilder &k, Value elements) {
  return getElementTypeOrSelf(elements).isInteger(1)
             ? resize(k.wrap(elements), 8).get(k)
             : elements;
}

static RunAccess accessPlain(LaunchBuilder &k, Value pointer, Value tensor,
                             const RunPlace &place) {
  int bytes = getElementBytes(tensor.getType());
  return RunAccess(k, pointer, tensor,
                   k.getProgram().getColumns(tensor) * bytes,
                   place.length * bytes, place);
}

Value rocq::loadRun(LaunchBuilder &k, Value tensor, const RunPlace &place) {
  Value pointer = k.read(k.getProgram().getStorage(tensor).data);
  Value dwords = accessPlain(k, pointer, tensor, place).load();
  Type type = tensor.getType();
  return fromStored(k, reinterpret(k, dwords, getStoredElement(type)), type);
}

void rocq::storeRun(LaunchBuilder &k, Value tensor, const RunPlace &place,
                    Value run) {
  Value pointer = k.write(k.getProgram().getStorage(tensor).data);
  accessPlain(k, pointer, tensor, place).store(toStored(k, run));
}

//===----------------------------------------------------------------------===//
// Quantized tensors
//===----------------------------------------------------------------------===//

static RunAccess accessCodes(LaunchBuilder &k, Value pointer, Value tensor,
                             StoragePart part, const RunPlace &place) {
  auto type = cast<QuantizedType>(tensor.getType());
  Shape shape = k.getProgram().getShapes().getShape(tensor);
  int codes = type.isSparse() ? place.length / 2 : place.length;
  int runBytes = part == StoragePart::Indices
                     ? place.length / 8
                     : type.getFormat().getRowBytes(codes);
  return RunAccess(k, pointer, tensor, getPartShape(type, shape, part).back(),
                   runBytes, place);
}

namespace {

/// Finds the scale, or the zero point, of the block that a run lies in.
class BlockAccess {
public:
  BlockAccess(LaunchBuilder &k, Value tensor, const RunPlace &place);

  Int load(Value buffer, int bytes) const {
    Value window = open(k.read(buffer), bytes);
    return narrow(k.wrap(k.load(k.getIntegerType(8 * bytes), window,
                                k.mask(index * bytes, inside))));
  }
  /// Only the block's first run stores.
  void store(Value buffer, int bytes, Int bits) const {
    Value window = open(k.write(buffer), bytes);
    Value value = resize(bits, 8 * bytes).get(k);
    k.store(value, window, k.mask(index * bytes, inside & isFirst));
  }

private:
  Value open(Value pointer, int bytes) const {
    return k.descriptor(pointer, start * bytes, total * bytes - start * bytes);
  }

  LaunchBuilder &k;
  /// These count blocks.
  Int start, total, index;
  Int inside, isFirst;
};

} // namespace

BlockAccess::BlockAccess(LaunchBuilder &k, Value tensor, const RunPlace &place)
    : k(k) {
  auto type = cast<QuantizedType>(tensor.getType());
  Format format = type.getFormat();
  Shape shape = k.getProgram().getShapes().getShape(tensor);
  Shape blocks = getPartShape(type, shape, StoragePart::Scales);
  auto getBlock = [](Int index, int size) {
    return size == Format::whole ? Int(0) : index / size;
  };
  auto startsBlock = [](Int index, int size) {
    return (size == Format::whole ? index : index % size) == 0;
  };

  Int blockRow = place.row, baseBlockRow = place.baseRow;
  isFirst = format.blockColumns == place.length
                ? Int::getBool(true)
                : startsBlock(place.column, format.blockColumns);
  if (format.blockRows != 1 && shape.size() > 1) {
    // Blocks start again with each matrix.
    bool isBatched = shape.size() > 2;
    Int height = k.scalar(shape.end()[-2]), down = k.scalar(blocks.end()[-2]);
    auto getBlockRow = [&](Int row) {
      return isBatched ? row / height * down +
                             getBlock(row % height, format.blockRows)
                       : getBlock(row, format.blockRows);
    };
    blockRow = getBlockRow(place.row);
    baseBlockRow = getBlockRow(place.baseRow);
    isFirst = isFirst & startsBlock(isBatched ? place.row % height : place.row,
                                    format.blockRows);
  }

  Int across = k.scalar(blocks.back());
  start = wide(baseBlockRow) * across;
  total = k.size(getProduct(blocks, k.getContext()));
  index = (blockRow - baseBlockRow) * across +
          getBlock(place.column, format.blockColumns);
  // A row without columns still has its one scale.
  Int columns = k.scalar(shape.back());
  inside = place.isInside(format.blockColumns == Format::whole ? max(columns, 1)
                                                               : columns);
}

Value rocq::loadFactor(LaunchBuilder &k, Value tensor) {
  Value buffer = k.getProgram().getStorage(tensor).factor;
  return buffer ? k.load(k.getF32Type(), k.descriptor(k.read(buffer), 0, 4), 0)
                : Value();
}

BlockScale rocq::loadBlockScale(LaunchBuilder &k, Value tensor,
                                const RunPlace &place) {
  Format format = getFormatOf(tensor.getType());
  if (!format.isScaled())
    return {};
  Storage storage = k.getProgram().getStorage(tensor);
  BlockAccess block(k, tensor, place);
  return {block.load(storage.scales, getBytes(format.scale)),
          format.hasZeroPoints ? block.load(storage.zeroPoints, 1) : Int(0),
          loadFactor(k, tensor)};
}

QuantizedRun rocq::loadQuantizedRun(LaunchBuilder &k, Value tensor,
                                    const RunPlace &place) {
  Storage storage = k.getProgram().getStorage(tensor);
  auto load = [&](StoragePart part) {
    return accessCodes(k, k.read(storage[part]), tensor, part, place).load();
  };
  Value data = load(StoragePart::Data);
  Int indices = storage.indices ? k.wrap(load(StoragePart::Indices))[0] : 0;
  return {{loadBlockScale(k, tensor, place), place.length, data}, indices};
}

void rocq::storeQuantizedRun(LaunchBuilder &k, Value tensor,
                             const RunPlace &place, const QuantizedRun &run,
                             bool withScales) {
  Storage storage = k.getProgram().getStorage(tensor);
  if (storage.packed)
    return storePacked(
        k, *storage.packed, place.baseRow, place.row, place.column, run,
        place.valid & (place.column < storage.packed->paddedColumns));

  auto type = cast<QuantizedType>(tensor.getType());
  Format format = type.getFormat();
  AffineExpr columns = k.getProgram().getColumns(tensor);
  // A row has `bits` for each `step` columns. Its spare bits are written as 0.
  auto store = [&](StoragePart part, Value dwords, int step, int bits) {
    if (!(columns.ceilDiv(step) * bits).isMultipleOf(8)) {
      Int left = min(k.scalar(columns) - place.column, place.length);
      dwords = keepBits(k.wrap(dwords), ceilDiv(left, step) * bits).get(k);
    }
    accessCodes(k, k.write(storage[part]), tensor, part, place).store(dwords);
  };
  if (type.isSparse()) {
    store(StoragePart::Data, run.data, 4, 2 * format.getBits());
    store(StoragePart::Indices, gather(k, run.indices).get(k), 4, 4);
  } else {
    store(StoragePart::Data, run.data, 1, format.getBits());
  }

  if (!format.isScaled() || !withScales)
    return;
  BlockAccess block(k, tensor, place);
  block.store(storage.scales, getBytes(format.scale), run.scale);
  if (format.hasZeroPoints)
    block.store(storage.zeroPoints, 1, run.zeroPoint);
}
