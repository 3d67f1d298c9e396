//===- Layout.cpp - Linear layouts over GF(2) -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Layout/Layout.h"

#include "Subspace.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace rocq;

StringRef rocq::getName(Dim dim) {
  static constexpr StringLiteral names[] = {"register", "lane", "wave",
                                            "offset",   "row",  "column"};
  return names[int(dim)];
}

//===----------------------------------------------------------------------===//
// Point
//===----------------------------------------------------------------------===//

static constexpr int Point::*coordinates[] = {&Point::reg,  &Point::lane,
                                              &Point::wave, &Point::offset,
                                              &Point::row,  &Point::column};

int &Point::operator[](Dim dim) { return this->*coordinates[int(dim)]; }
int Point::operator[](Dim dim) const { return this->*coordinates[int(dim)]; }

Point Point::along(Dim dim, int value) {
  Point point;
  point[dim] = value;
  return point;
}

Point rocq::operator^(Point a, Point b) {
  for (Dim dim : allDims)
    a[dim] ^= b[dim];
  return a;
}

Point rocq::operator+(Point a, Point b) {
  for (Dim dim : allDims)
    a[dim] += b[dim];
  return a;
}

hash_code rocq::hash_value(const Point &p) {
  return hash_combine(p.reg, p.lane, p.wave, p.offset, p.row, p.column);
}

//===----------------------------------------------------------------------===//
// Building layouts
//===----------------------------------------------------------------------===//

Layout Layout::identity(int size, Dim in, Dim out) {
  assert(isPowerOf2_32(size) && "a layout's sizes are powers of two");
  Layout layout;
  for (int bit = 1; bit < size; bit *= 2)
    layout.append(in, Point::along(out, bit));
  return layout;
}

Layout Layout::zeros(int size, Dim in) {
  assert(isPowerOf2_32(size) && "a layout's sizes are powers of two");
  Layout layout;
  layout.bases[int(in)].resize(Log2_32(size));
  return layout;
}

Layout rocq::operator*(const Layout &inner, const Layout &outer) {
  Point extents;
  for (Dim out : allDims)
    extents[out] = inner.getExtent(out);

  Layout product = inner;
  for (Dim in : allDims)
    for (Point basis : outer.getBases(in)) {
      for (Dim out : allDims)
        basis[out] *= extents[out];
      product.append(in, basis);
    }
  return product;
}

Layout Layout::then(const Layout &next) const {
  Layout composed;
  for (Dim in : allDims)
    for (Point basis : getBases(in))
      composed.append(in, next(basis));
  return composed;
}

/// Low bits go in first, so that they are the sources of what is replicated.
static Subspace getSpan(const Layout &layout) {
  Subspace span;
  for (Dim in : allDims)
    for (auto [bit, basis] : enumerate(layout.getBases(in)))
      span.insert(basis, Point::along(in, 1 << bit));
  return span;
}

Layout Layout::invert() const {
  assert(isSurjective() && "some element is in no place");
  Subspace span = getSpan(*this);
  Layout inverse;
  for (Dim out : allDims)
    for (int bit = 1, extent = getExtent(out); bit < extent; bit *= 2)
      inverse.append(out, *span.findSource(Point::along(out, bit)));
  return inverse;
}

Layout Layout::transpose() const {
  Layout transposed = *this;
  std::swap(transposed.bases[int(Dim::Row)],
            transposed.bases[int(Dim::Column)]);
  for (std::vector<Point> &ofDim : transposed.bases)
    for (Point &basis : ofDim)
      std::swap(basis.row, basis.column);
  return transposed;
}

Layout Layout::divide(Dim out, int factor) const {
  assert(isPowerOf2_32(factor) && "a layout's sizes are powers of two");
  Layout quotient;
  for (Dim in : allDims)
    for (Point basis : getBases(in)) {
      bool wasZero = basis.isZero();
      basis[out] /= factor;
      bool vanishes = basis.isZero() && !wasZero;
      if (!vanishes || (in != Dim::Register && in != Dim::Offset))
        quotient.append(in, basis);
    }
  return quotient;
}

Layout Layout::limit(Dim out, int extent) const {
  Layout part = *this;
  erase_if(part.bases[int(Dim::Register)],
           [&](Point basis) { return basis[out] >= extent; });
  return part;
}

//===----------------------------------------------------------------------===//
// Asking about layouts
//===----------------------------------------------------------------------===//

Point Layout::operator()(Point point) const {
  Point image;
  for (Dim in : allDims)
    for (auto [bit, basis] : enumerate(getBases(in)))
      if (point[in] >> bit & 1)
        image = image ^ basis;
  return image;
}

int Layout::getExtent(Dim out) const {
  int bits = 0;
  for (Dim in : allDims)
    for (Point basis : getBases(in))
      bits |= basis[out];
  return NextPowerOf2(bits);
}

bool Layout::isSurjective() const {
  int bits = 0;
  for (Dim out : allDims)
    bits += Log2_32(getExtent(out));
  return getSpan(*this).getRank() == bits;
}

bool Layout::isInjective() const {
  int bits = 0;
  for (Dim in : allDims)
    bits += getBases(in).size();
  return getSpan(*this).getRank() == bits;
}

int Layout::getReplicatedMask(Dim in) const {
  int mask = 0;
  for (auto [bit, basis] : enumerate(getBases(in)))
    if (basis.isZero())
      mask |= 1 << bit;
  return mask;
}

int Layout::getVectorLength(Dim in, Dim out) const {
  int length = 1, touched = 0;
  for (Dim dim : allDims)
    for (auto [bit, basis] : enumerate(getBases(dim)))
      if (dim == in && length == 1 << bit && basis == Point::along(out, length))
        length *= 2;
      else
        touched |= basis[out];
  // Another basis with a low bit would reorder the vector's elements.
  return MinAlign(length, touched);
}

std::string Layout::str() const {
  auto spell = [](Point basis) {
    SmallVector<std::string> terms;
    for (Dim out : allDims)
      if (basis[out])
        terms.push_back(getName(out).str() + " " + itostr(basis[out]));
    return terms.empty() ? "0" : join(terms, " ^ ");
  };
  SmallVector<std::string> parts;
  for (Dim in : allDims)
    if (!getBases(in).empty())
      parts.push_back(getName(in).str() + ": [" +
                      join(map_to_vector(getBases(in), spell), ", ") + "]");
  return join(parts, ", ");
}

hash_code rocq::hash_value(const Layout &layout) {
  hash_code hash = 0;
  for (ArrayRef<Point> ofDim : layout.bases)
    hash = hash_combine(hash, ofDim);
  return hash;
}
