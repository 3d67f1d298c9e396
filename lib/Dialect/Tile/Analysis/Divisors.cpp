//===- Divisors.cpp - Powers of two that divide a value -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/Divisors.h"

#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numeric>

using namespace mlir;
using namespace rocq;

/// What stands for the divisor of zero.
static constexpr int64_t largestDivisor = 1 << 30;

static int64_t findDivisor(Value value, int depth) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return std::gcd(*constant, largestDivisor);
  if (depth == 0)
    return 1;
  auto ofAll = [&](ValueRange values) {
    int64_t divisor = largestDivisor;
    for (Value each : values)
      divisor = std::min(divisor, findDivisor(each, depth - 1));
    return divisor;
  };
  if (scf::ForOp loop = scf::getForInductionVarOwner(value))
    return ofAll({loop.getLowerBound(), loop.getStep()});
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::MulIOp>(op))
    return std::min(ofAll(op->getOperand(0)) * ofAll(op->getOperand(1)),
                    largestDivisor);
  if (isa_and_present<arith::ShRUIOp>(op))
    return std::max<int64_t>(
        ofAll(op->getOperand(0)) >>
            std::min<uint64_t>(
                getConstantIntValue(op->getOperand(1)).value_or(32), 32),
        1);
  if (isa_and_present<arith::AndIOp>(op))
    return std::max(ofAll(op->getOperand(0)), ofAll(op->getOperand(1)));
  if (isa_and_present<arith::SelectOp>(op))
    return ofAll(op->getOperands().drop_front());
  if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::RemUIOp, arith::OrIOp, arith::XOrIOp, tile::OpaqueCopyOp,
                      arith::MinUIOp, arith::MaxUIOp, ROCDL::ReadfirstlaneOp>(
          op))
    return ofAll(op->getOperands());
  return 1;
}

int rocq::getKnownDivisor(Value value) {
  constexpr int maxDepth = 10;
  return int(findDivisor(value, maxDepth));
}

int rocq::getKnownDivisor(Int value) {
  if (std::optional<int64_t> constant = value.getConstant())
    return int(std::gcd(*constant, largestDivisor));
  return getKnownDivisor(value.get(*value.getBuilder()));
}

int rocq::getKnownDivisor(AffineExpr size) {
  return int(std::gcd(size.getLargestKnownDivisor(), largestDivisor));
}
