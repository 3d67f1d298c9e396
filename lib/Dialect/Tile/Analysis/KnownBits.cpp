//===- KnownBits.cpp - The bits that an integer may have ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/KnownBits.h"

#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace rocq;
using llvm::KnownBits;

static constexpr unsigned mostZeros = 30;

static KnownBits findKnownBits(Value value, int depth) {
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return KnownBits::makeConstant(constant);
  KnownBits unknown(ConstantIntRanges::getStorageBitwidth(value.getType()));
  if (depth == 0)
    return unknown;

  auto of = [&](Value operand) { return findKnownBits(operand, depth - 1); };
  if (scf::ForOp loop = scf::getForInductionVarOwner(value)) {
    unknown.Zero.setLowBits(
        std::min(of(loop.getLowerBound()).countMinTrailingZeros(),
                 of(loop.getStep()).countMinTrailingZeros()));
    return unknown;
  }
  Operation *op = value.getDefiningOp();
  if (!op)
    return unknown;

  using namespace arith;
  auto lhs = [&] { return of(op->getOperand(0)); };
  auto rhs = [&] { return of(op->getOperand(1)); };
  return TypeSwitch<Operation *, KnownBits>(op)
      .Case([&](AddIOp) { return KnownBits::add(lhs(), rhs()); })
      .Case([&](SubIOp) { return KnownBits::sub(lhs(), rhs()); })
      .Case([&](MulIOp) { return KnownBits::mul(lhs(), rhs()); })
      .Case([&](RemUIOp) { return KnownBits::urem(lhs(), rhs()); })
      .Case([&](ShRUIOp) { return KnownBits::lshr(lhs(), rhs()); })
      .Case([&](AndIOp) { return lhs() & rhs(); })
      .Case([&](XOrIOp) { return lhs() ^ rhs(); })
      .Case<MinUIOp, MaxUIOp, MaxSIOp>(
          [&](auto) { return lhs().intersectWith(rhs()); })
      .Case([&](SelectOp select) {
        return rhs().intersectWith(of(select.getFalseValue()));
      })
      .Case<ROCDL::ReadfirstlaneOp, tile::OpaqueCopyOp>(
          [&](auto) { return lhs(); })
      .Default(unknown);
}

KnownBits rocq::getKnownBits(Value value) {
  constexpr int maxDepth = 12;
  return findKnownBits(value, maxDepth);
}

int rocq::getKnownDivisor(Int value) {
  if (std::optional<int64_t> constant = value.getConstant())
    return int(std::gcd(*constant, 1 << mostZeros));
  KnownBits bits = getKnownBits(value.get(*value.getBuilder()));
  return 1 << std::min(bits.countMinTrailingZeros(), mostZeros);
}

int rocq::getKnownDivisor(AffineExpr size) {
  return int(std::gcd(size.getLargestKnownDivisor(), 1 << mostZeros));
}
