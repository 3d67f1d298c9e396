//===- Int.cpp - Address arithmetic that reads as arithmetic --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Utils/Int.h"

#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

static uint64_t getOnes(unsigned width) {
  return llvm::maskTrailingOnes<uint64_t>(width);
}

Int::Int(int64_t constant)
    : constant(constant),
      width(llvm::isInt<32>(constant) || llvm::isUInt<32>(constant) ? 32 : 64) {
}

Int::Int(ImplicitLocOpBuilder &builder, Value value)
    : builder(&builder), value(value),
      width(getElementTypeOrSelf(value).getIntOrFloatBitWidth()) {}

Int Int::getConstant(int64_t constant, unsigned width) {
  Int result(constant);
  result.width = width;
  return result;
}

Value Int::get(ImplicitLocOpBuilder &at) const {
  if (value)
    return value;
  APInt bits(width, constant & getOnes(width));
  return arith::ConstantOp::create(
      at, at.getIntegerAttr(at.getIntegerType(width), bits));
}

Int Int::operator[](int64_t index) const {
  if (getLength() == 0)
    return *this;
  return Int(*builder, builder->createOrFold<vector::ExtractOp>(value, index));
}

Int rocq::gather(ImplicitLocOpBuilder &builder, ArrayRef<Int> elements) {
  auto values = llvm::map_to_vector(
      elements, [&](const Int &element) { return element.get(builder); });
  return Int(builder, concatenate(builder, values));
}

Int rocq::permute(ImplicitLocOpBuilder &builder, Int high, Int low,
                  Int selector) {
  auto operands =
      llvm::map_to_vector(ArrayRef{high, low, selector},
                          [&](Int each) { return narrow(each).get(builder); });
  return Int(builder,
             tile::PermuteOp::create(builder, builder.getI32Type(), operands));
}

Value rocq::addBytes(ImplicitLocOpBuilder &builder, Value pointer, Int bytes) {
  return LLVM::GEPOp::create(builder, pointer.getType(), builder.getI8Type(),
                             pointer, ValueRange(wide(bytes).get(builder)));
}

Int rocq::resize(Int a, unsigned width) {
  if (a.getWidth() == width)
    return a;
  if (std::optional<int64_t> constant = a.getConstant())
    return Int::getConstant(
        width < a.getWidth() ? *constant & getOnes(width) : *constant, width);
  ImplicitLocOpBuilder &builder = *a.getBuilder();
  Type type = getVectorOrScalar(builder.getIntegerType(width), a.getLength());
  if (width > a.getWidth())
    return Int(builder, arith::ExtUIOp::create(builder, type, a.get(builder)));
  return Int(builder, arith::TruncIOp::create(builder, type, a.get(builder)));
}

/// Brings both to one width. A constant that fits takes that of a value.
static void unify(Int &a, Int &b) {
  auto fits = [](Int constant, Int other) {
    return constant.getConstant() && !other.getConstant() &&
           constant.getWidth() <= 32 &&
           llvm::isUIntN(other.getWidth(), *constant.getConstant());
  };
  unsigned width = fits(a, b)   ? b.getWidth()
                   : fits(b, a) ? a.getWidth()
                                : std::max(a.getWidth(), b.getWidth());
  a = resize(a, width);
  b = resize(b, width);
}

namespace {

/// Two operands of one width.
struct Operands {
  Operands(Int &a, Int &b) : a(a), b(b) { unify(a, b); }

  bool areConstant() const { return a.getConstant() && b.getConstant(); }
  uint64_t getLhs() const { return *a.getConstant(); }
  uint64_t getRhs() const { return *b.getConstant(); }

  /// Arithmetic on constants widens rather than wraps.
  Int fold(int64_t result) const {
    if (a.getWidth() < 32)
      return Int::getConstant(result & getOnes(a.getWidth()), a.getWidth());
    return resize(result, std::max(a.getWidth(), Int(result).getWidth()));
  }

  Int emit(
      function_ref<Value(ImplicitLocOpBuilder &, Value, Value)> build) const {
    ImplicitLocOpBuilder &at = *(a.getBuilder() ? a : b).getBuilder();
    int64_t length = std::max(a.getLength(), b.getLength());
    Value lhs = broadcast(at, a.get(at), length);
    Value rhs = broadcast(at, b.get(at), length);
    return Int(at, build(at, lhs, rhs));
  }

  template <typename Op, typename... Flags>
  Int emit(Flags... flags) const {
    return emit([&](ImplicitLocOpBuilder &at, Value lhs, Value rhs) -> Value {
      return Op::create(at, lhs, rhs, flags...);
    });
  }

  const Int &a, &b;
};

} // namespace

constexpr auto noWrap = arith::IntegerOverflowFlags::nuw;

static bool isNegative(Int a) { return a.getConstant().value_or(0) < 0; }

Int rocq::operator+(Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return both.fold(both.getLhs() + both.getRhs());
  if (a.is(0) || b.is(0))
    return a.is(0) ? b : a;
  if (isNegative(a) || isNegative(b))
    return both.emit<arith::AddIOp>();
  return both.emit<arith::AddIOp>(noWrap);
}

Int rocq::operator-(Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return both.fold(both.getLhs() - both.getRhs());
  return b.is(0) ? a : both.emit<arith::SubIOp>();
}

Int rocq::operator*(Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return both.fold(both.getLhs() * both.getRhs());
  if (a.is(0) || b.is(1))
    return a;
  if (b.is(0) || a.is(1))
    return b;
  if (isNegative(a) || isNegative(b))
    return both.emit<arith::MulIOp>();
  return both.emit<arith::MulIOp>(noWrap);
}

// A constant divisor of zero comes from an empty tensor, whose lanes are
// masked.

Int rocq::operator/(Int a, Int b) {
  Operands both(a, b);
  if (a.is(0) || b.is(0) || b.is(1))
    return a;
  if (both.areConstant())
    return both.fold(both.getLhs() / both.getRhs());
  return both.emit<arith::DivUIOp>();
}

Int rocq::operator%(Int a, Int b) {
  Operands both(a, b);
  if (a.is(0) || b.is(0) || b.is(1))
    return both.fold(0);
  if (both.areConstant())
    return both.fold(both.getLhs() % both.getRhs());
  return both.emit<arith::RemUIOp>();
}

Int rocq::operator&(Int a, Int b) {
  Operands both(a, b);
  int64_t ones = getOnes(a.getWidth());
  if (both.areConstant())
    return both.fold(both.getLhs() & both.getRhs());
  if (a.is(0) || b.is(ones))
    return a;
  if (b.is(0) || a.is(ones))
    return b;
  return both.emit<arith::AndIOp>();
}

Int rocq::operator|(Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return both.fold(both.getLhs() | both.getRhs());
  if (a.is(0) || b.is(0))
    return a.is(0) ? b : a;
  return both.emit<arith::OrIOp>();
}

Int rocq::operator^(Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return both.fold(both.getLhs() ^ both.getRhs());
  if (a.is(0) || b.is(0))
    return a.is(0) ? b : a;
  return both.emit<arith::XOrIOp>();
}

Int rocq::operator<<(Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return both.fold(both.getLhs() << both.getRhs());
  return a.is(0) || b.is(0) ? a : both.emit<arith::ShLIOp>();
}

Int rocq::operator>>(Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return both.fold(both.getLhs() >> both.getRhs());
  return a.is(0) || b.is(0) ? a : both.emit<arith::ShRUIOp>();
}

static Int compare(arith::CmpIPredicate predicate, Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return Int::getBool(arith::applyCmpPredicate(
        predicate, APInt(64, both.getLhs()), APInt(64, both.getRhs())));
  return both.emit(
      [&](ImplicitLocOpBuilder &at, Value lhs, Value rhs) -> Value {
        return arith::CmpIOp::create(at, predicate, lhs, rhs);
      });
}

using enum arith::CmpIPredicate;

Int rocq::operator==(Int a, Int b) { return compare(eq, a, b); }
Int rocq::operator!=(Int a, Int b) { return compare(ne, a, b); }
Int rocq::operator<(Int a, Int b) { return compare(ult, a, b); }
Int rocq::operator<=(Int a, Int b) { return compare(ule, a, b); }
Int rocq::operator>(Int a, Int b) { return compare(ugt, a, b); }
Int rocq::operator>=(Int a, Int b) { return compare(uge, a, b); }
Int rocq::operator!(Int condition) { return condition ^ Int::getBool(true); }

Int rocq::min(Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return both.fold(std::min(both.getLhs(), both.getRhs()));
  return both.emit<arith::MinUIOp>();
}

Int rocq::max(Int a, Int b) {
  Operands both(a, b);
  if (both.areConstant())
    return both.fold(std::max(both.getLhs(), both.getRhs()));
  return both.emit<arith::MaxUIOp>();
}

Int rocq::ceilDiv(Int a, Int b) { return b.is(0) ? b : (a + (b - 1)) / b; }

Int rocq::select(Int condition, Int a, Int b) {
  unify(a, b);
  if (condition.getConstant())
    return condition.is(0) ? b : a;
  ImplicitLocOpBuilder &at = *condition.getBuilder();
  int64_t length =
      std::max({condition.getLength(), a.getLength(), b.getLength()});
  Value lhs = broadcast(at, a.get(at), length);
  Value rhs = broadcast(at, b.get(at), length);
  return Int(at, arith::SelectOp::create(at, condition.get(at), lhs, rhs));
}

Int rocq::keepBits(Int dwords, Int bits) {
  auto keep = [&](int64_t index) {
    Int count = bits - min(bits, 32 * index);
    return dwords[index] &
           select(count < 32, (1 << count % 32) - 1, 0xFFFFFFFF);
  };
  if (dwords.getLength() == 0)
    return keep(0);
  return gather(*dwords.getBuilder(),
                llvm::map_to_vector(llvm::seq(dwords.getLength()), keep));
}

Int rocq::packFields(Int fields, int bits) {
  SmallVector<Int> dwords(
      llvm::divideCeilSigned(fields.getLength() * bits, 32));
  for (int64_t index = 0; index < fields.getLength(); ++index) {
    int64_t dword = index * bits / 32, shift = index * bits % 32;
    Int field = fields[index];
    dwords[dword] = dwords[dword] | field << shift;
    if (shift + bits > 32)
      dwords[dword + 1] = field >> (32 - shift);
  }
  return gather(*fields.getBuilder(), dwords);
}

Int rocq::unpackFields(Int dwords, int bits, int64_t count) {
  SmallVector<Int> words, fields;
  for (int64_t index = 0; index * 32 < count * bits; ++index)
    words.push_back(dwords[index]);
  for (int64_t index = 0; index < count; ++index) {
    int64_t dword = index * bits / 32, shift = index * bits % 32;
    Int field = words[dword] >> shift;
    if (shift + bits > 32)
      field = field | words[dword + 1] << (32 - shift);
    fields.push_back(field);
  }
  return gather(*dwords.getBuilder(), fields) & getOnes(bits);
}
