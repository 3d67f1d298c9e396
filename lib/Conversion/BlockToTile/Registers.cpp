//===- Registers.cpp - What a lane holds of a tile ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Registers.h"

#include "Dialect/Tile/Utils/Vectors.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/MapVector.h"

#include <map>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

Registers::Registers(Type element)
    : element(element), elementBits(element.getIntOrFloatBitWidth()) {}

int Registers::getWidth(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return (vector ? vector.getNumElements() : 1) *
         getElementTypeOrSelf(type).getIntOrFloatBitWidth();
}

void Registers::append(Piece piece) {
  bits += piece.count;
  if (!pieces.empty() && pieces.back().value == piece.value &&
      pieces.back().first + pieces.back().count == piece.first)
    pieces.back().count += piece.count;
  else
    pieces.push_back(piece);
}

void Registers::append(Value value, int count) {
  append({value, 0, count, count});
}

void Registers::append(const Registers &other, int first, int count) {
  for (Piece piece : other.cutElements(first, count))
    append(piece);
}

Registers::Pieces Registers::cut(int first, int count) const {
  Pieces part;
  for (Piece piece : pieces) {
    if (count == 0)
      break;
    if (first >= piece.count) {
      first -= piece.count;
      continue;
    }
    piece.first += first;
    piece.count = std::min(piece.count - first, count);
    part.push_back(piece);
    count -= piece.count;
    first = 0;
  }
  assert(count == 0 && "past the last register");
  return part;
}

/// The elements of one or two stretches of vectors, in one shuffle.
static Value shuffle(ImplicitLocOpBuilder &b, ArrayRef<Value> vectors,
                     ArrayRef<std::pair<int, int>> stretches) {
  SmallVector<int64_t> mask;
  int64_t skipped = 0;
  for (auto [vector, stretch] : llvm::zip_equal(vectors, stretches)) {
    for (int index : llvm::seq(stretch.second))
      mask.push_back(skipped + stretch.first + index);
    skipped += getLength(vector);
  }
  if (vectors.size() == 1 && std::cmp_equal(mask.size(), skipped))
    return vectors.front();
  return vector::ShuffleOp::create(b, vectors.front(), vectors.back(), mask);
}

//===----------------------------------------------------------------------===//
// As numbers
//===----------------------------------------------------------------------===//

Value Registers::toVector(ImplicitLocOpBuilder &b, const Pieces &part) const {
  auto isFirstAgain = [&](const Piece &piece) {
    return piece.value == part.front().value &&
           piece.first == part.front().first && piece.count == elementBits;
  };
  if (part.size() > 1 && llvm::all_of(part, isFirstAgain))
    return broadcast(b, toScalar(b, part.front()), part.size());

  SmallVector<Value> values;
  if (part.size() > 2 || part.front().count == elementBits) {
    for (Piece piece : part)
      for (int end = piece.first + piece.count; piece.first < end;
           piece.first += elementBits)
        values.push_back(toScalar(b, piece));
    return concatenate(b, values);
  }
  SmallVector<std::pair<int, int>> stretches;
  for (const Piece &piece : part) {
    values.push_back(reinterpret(b, piece.value, element));
    stretches.emplace_back(piece.first / elementBits,
                           piece.count / elementBits);
  }
  return shuffle(b, values, stretches);
}

Value Registers::toScalar(ImplicitLocOpBuilder &b, const Piece &piece) const {
  if (piece.value.getType() == element)
    return piece.value;
  return b.createOrFold<vector::ExtractOp>(reinterpret(b, piece.value, element),
                                           piece.first / elementBits);
}

Value Registers::getScalar(ImplicitLocOpBuilder &b, int index) const {
  return toScalar(b, cutElements(index, 1).front());
}

Value Registers::getVector(ImplicitLocOpBuilder &b, int first,
                           int count) const {
  return toVector(b, cutElements(first, count));
}

//===----------------------------------------------------------------------===//
// As bits
//===----------------------------------------------------------------------===//

/// An i32, or a vector of them.
static Int toDwords(ImplicitLocOpBuilder &b, Value value, int width) {
  if (getElementTypeOrSelf(value).isInteger(32))
    return Int(b, value);
  if (width % 32 != 0) {
    Int whole = Int(b, reinterpret(b, value, b.getIntegerType(width)))[0];
    value = resize(whole, llvm::alignTo(width, 32)).get(b);
  }
  return Int(b, reinterpret(b, value, b.getI32Type()));
}

/// Four bytes take two levels of permutes. The first also picks their
/// neighbours, so the dwords of a transposed block share it.
Int Registers::transpose(ImplicitLocOpBuilder &b, ArrayRef<Piece> pieces) {
  auto pickPairs = [&](const Piece &low, const Piece &high) {
    auto getDword = [&](const Piece &piece) {
      return toDwords(b, piece.value,
                      getWidth(piece.value.getType()))[piece.first / 32];
    };
    int first = low.first % 32 / 16 * 2, second = 4 + high.first % 32 / 16 * 2;
    int selector = low.count == 8 ? (first | second << 8) * 0x10001 + 0x1010000
                                  : (first | second << 16) * 0x101 + 0x1000100;
    Int lower = getDword(low);
    return permute(b, getDword(high), lower, selector);
  };
  Int lower = pickPairs(pieces[0], pieces[1]);
  if (pieces.size() == 2)
    return lower;
  auto isOdd = [&](int index) { return pieces[index].first / 8 % 2; };
  return permute(b, pickPairs(pieces[2], pieces[3]), lower,
                 0x05040100 + 2 * (isOdd(0) | isOdd(1) << 8 | isOdd(2) << 16 |
                                   isOdd(3) << 24));
}

SmallVector<Int> Registers::pack(ImplicitLocOpBuilder &b, const Pieces &part) {
  SmallVector<Int> dwords;
  int width = part.front().count;
  auto isColumn = [&](const Piece &piece) {
    return piece.count == width && piece.first % width == 0 && piece.end >= 32;
  };
  if ((width == 8 || width == 16) && part.size() * width % 32 == 0 &&
      llvm::all_of(part, isColumn)) {
    for (size_t first = 0; first < part.size(); first += 32 / width)
      dwords.push_back(transpose(b, ArrayRef(part).slice(first, 32 / width)));
    return dwords;
  }
  int filled = 0;
  for (const Piece &piece : part) {
    Int source = toDwords(b, piece.value, getWidth(piece.value.getType()));
    for (int bit = piece.first, end = bit + piece.count; bit < end;) {
      int count = std::min({end - bit, 32 - bit % 32, 32 - filled % 32});
      Int field = source[bit / 32] >> bit % 32;
      bit += count;
      if (bit % 32 != 0 && bit != piece.end)
        field = field & llvm::maskTrailingOnes<uint32_t>(count);
      if (filled % 32 == 0)
        dwords.emplace_back(0);
      dwords.back() = dwords.back() | field << filled % 32;
      filled += count;
    }
  }
  return dwords;
}

Value Registers::join(ImplicitLocOpBuilder &b, const Pieces &part) {
  auto isWholeDwords = [](const Piece &piece) {
    return getLength(piece.value) && piece.first % 32 == 0 &&
           piece.count % 32 == 0;
  };
  if (part.size() > 2 || !llvm::all_of(part, isWholeDwords))
    return gather(b, pack(b, part)).get(b);
  SmallVector<Value> vectors;
  SmallVector<std::pair<int, int>> stretches;
  for (const Piece &piece : part) {
    vectors.push_back(
        toDwords(b, piece.value, getWidth(piece.value.getType())).get(b));
    stretches.emplace_back(piece.first / 32, piece.count / 32);
  }
  return shuffle(b, vectors, stretches);
}

Value Registers::getDwords(ImplicitLocOpBuilder &b, int first,
                           int count) const {
  return join(b, cutElements(first, count));
}

Int Registers::getField(ImplicitLocOpBuilder &b, int first, int count) const {
  return pack(b, cutElements(first, count)).front();
}

std::pair<Int, int> Registers::locate(ImplicitLocOpBuilder &b,
                                      int index) const {
  Piece piece = cutElements(index, 1).front();
  return {toDwords(b, piece.value,
                   getWidth(piece.value.getType()))[piece.first / 32],
          piece.first % 32};
}

//===----------------------------------------------------------------------===//
// Through control flow
//===----------------------------------------------------------------------===//

/// A load's bits may be scattered over the registers. Where all are there once,
/// they travel together, so that a loop carries just what was loaded.
SmallVector<Registers::Bundle> Registers::getBundles() const {
  llvm::MapVector<Value, Bundle> byValue;
  int position = 0;
  for (const Piece &piece : pieces) {
    byValue[piece.value].push_back({piece, position});
    position += piece.count;
  }

  SmallVector<Bundle> bundles;
  for (Bundle &bundle : llvm::make_second_range(byValue)) {
    llvm::sort(bundle, [](const auto &a, const auto &b) {
      return std::pair(a.first.first, a.second) <
             std::pair(b.first.first, b.second);
    });
    int end = -1;
    for (const auto &member : bundle) {
      if (member.first.first != end)
        bundles.emplace_back();
      bundles.back().push_back(member);
      end = member.first.first + member.first.count;
    }
  }
  return bundles;
}

SmallVector<Value> Registers::flatten(ImplicitLocOpBuilder &b,
                                      const Registers &model) const {
  return llvm::map_to_vector(model.getBundles(), [&](const Bundle &bundle) {
    Registers part(element);
    for (const auto &[like, position] : bundle)
      for (const Piece &piece : cut(position, like.count))
        part.append(piece);
    Value like = bundle.front().first.value;
    if (getElementTypeOrSelf(like) == element)
      return getLength(like) ? toVector(b, part.pieces)
                             : toScalar(b, part.pieces.front());
    return getLength(like) || part.bits > 32 ? join(b, part.pieces)
                                             : pack(b, part.pieces)[0].get(b);
  });
}

Registers Registers::unflatten(ValueRange &values) const {
  std::map<int, Piece> byPosition;
  for (const Bundle &bundle : getBundles()) {
    const Piece &last = bundle.back().first;
    int start = bundle.front().first.first;
    for (const auto &[like, position] : bundle)
      byPosition[position] = {values.front(), like.first - start, like.count,
                              last.first + last.count - start};
    values = values.drop_front();
  }
  Registers registers(element);
  for (const Piece &piece : llvm::make_second_range(byPosition))
    registers.append(piece);
  return registers;
}
