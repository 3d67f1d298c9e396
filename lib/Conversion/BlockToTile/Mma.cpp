//===- Mma.cpp - A tile's matrix instructions -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"
#include "Conversion/BlockToTile/WholeOperands.h"
#include "Dialect/Tile/Codecs/Decode.h"
#include "Dialect/Tile/Codecs/Recipes.h"
#include "Dialect/Tile/Utils/Real.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

using Values = KernelBuilder::Values;

namespace {
/// A tile as a lane holds it.
struct Held {
  Held(Distributor &k, Value tile) : layout(tile), registers(k.get(tile)) {}

  int find(int row, int column) const { return *layout.find(row, column); }

  TileLayout layout;
  Registers registers;
};

/// One side of the multiplication. An instruction takes one fragment of its
/// rows, and one part of K.
class Operand {
public:
  Operand(Distributor &k, MmaOp op, Value tile, Value scales,
          Value indices = {});

  MatrixType getType() const { return type; }
  /// Where a part starts along K.
  int getFirstK(int part) const { return columns[part * partLength]; }
  /// The register at which a part of the fragment at `row` starts.
  int find(int row, int part) const { return codes.find(row, getFirstK(part)); }

  /// What the instruction reads: one vector of dwords, or two to add up.
  ArrayRef<Value> getTerms(int row, int part);
  /// The dword and the byte of an E8M0 scale; null if the instruction has none.
  std::pair<Value, int> getScaleByte(int row, int part) const;
  /// The scale of a row at `firstK`, if it applies to partial sums.
  std::optional<Real> getPartialScale(int row, int firstK);

private:
  Distributor &k;
  const MatrixInstruction &instruction;
  /// Null unless the zeros of a 2:4 operand must be put back.
  Value indices;
  MatrixType type;
  bool isSplit, hasInstructionScales;
  Held codes;
  std::optional<Held> scales;
  ScaleType scaleType = ScaleType::None;
  int blockRows = 1, blockK = 1, partLength;
  /// Those that a lane holds of each row, in the order of its registers.
  SmallVector<int> columns;
  DenseMap<int, SmallVector<Value, 2>> terms;
  DenseMap<int, Value> partialScales;
};
} // namespace

Operand::Operand(Distributor &k, MmaOp op, Value tile, Value scaleTile,
                 Value indices)
    : k(k), instruction(op.getMethod().getInstruction()),
      indices(instruction.isDensified() ? indices : Value()),
      type(op.getMatrixType(tile)),
      isSplit(getElementTypeOrSelf(tile).isF16() && type == MatrixType::BF16),
      hasInstructionScales(op.isAppliedByInstruction(scaleTile)),
      codes(k, tile) {
  for (int index : llvm::seq(codes.layout.size()))
    if (Point place = codes.layout[index]; place.row == 0)
      columns.push_back(place.column);
  partLength = columns.size() / (op.getK() / instruction.k);
  if (!scaleTile)
    return;
  scales.emplace(k, scaleTile);
  scaleType = *findScaleType(getElementTypeOrSelf(scaleTile));
  blockRows = getRows(tile) / getRows(scaleTile);
  blockK = op.getK() / getColumns(scaleTile);
}

ArrayRef<Value> Operand::getTerms(int row, int part) {
  int first = find(row, part);
  SmallVector<Value, 2> &known = terms[first];
  if (known.empty()) {
    Value dwords = codes.registers.getDwords(k, first, partLength);
    int vector = codes.layout.getVectorLength(), bits = getBits(type);
    if (indices) {
      dwords = insertZeros(k, dwords,
                           k.get(indices).getField(k, first, partLength), bits);
      vector *= 2;
    }
    if (instruction.repeatsOperands() && !instruction.holdsWholeRows(vector))
      dwords = exchangeShares(k, dwords, vector * bits);
    known = isSplit ? splitF16(k, dwords) : SmallVector<Value, 2>{dwords};
  }
  return known;
}

std::pair<Value, int> Operand::getScaleByte(int row, int part) const {
  if (!hasInstructionScales)
    return {};
  auto [dword, bit] = scales->registers.locate(
      k, scales->find(row / blockRows, getFirstK(part) / blockK));
  return {k.i32(dword), bit / 8};
}

std::optional<Real> Operand::getPartialScale(int row, int firstK) {
  if (!scales || hasInstructionScales)
    return std::nullopt;
  int index = scales->find(row / blockRows, firstK / blockK);
  Value &known = partialScales[index];
  if (known)
    return Real(k, known);
  known =
      decodeScale(k, scaleType, scales->registers.getField(k, index)).get(k);
  // LLVM would fold the conversion into each FMA, which RDNA then issues alone.
  if (scaleType == ScaleType::F16 && type == MatrixType::I8 &&
      k.getTarget().chip.has(Feature::Wmma))
    known = tile::OpaqueCopyOp::create(k, known);
  return Real(k, known);
}

/// An integer of up to 2^22 that is added to the bits of this float is added to
/// its value. RDNA issues the subtraction that undoes that two at a time, and a
/// conversion only alone.
static constexpr float integerOrigin = 0x1.8p23f;
/// So many products of two i8 stay within 2^22.
static constexpr int deepestFloatBitsSum = 256;

namespace {
class Multiplier {
public:
  Multiplier(Distributor &k, MmaOp op);
  Registers emit();

private:
  void multiply(Values &fragments, int part);
  Value startPartialSums();
  Real toFloat(Value partial);
  void addPartialSums(Values &fragments, const Values &partials, int firstK);

  Distributor &k;
  MmaOp op;
  const MatrixInstruction &instruction;
  Operand lhs, rhs;
  Held accumulators;
  /// The accumulators that one instruction gives a lane.
  int length;
  /// Whether integer partial sums start from the bits of `integerOrigin`.
  bool sumsInFloatBits;
};
} // namespace

static const MatrixInstruction &getIssued(MmaAttr method) {
  StringRef name = method.getName();
  name.consume_back("_densified");
  return *findInstruction(name);
}

Multiplier::Multiplier(Distributor &k, MmaOp op)
    : k(k), op(op), instruction(getIssued(op.getMethod())),
      lhs(k, op, op.getLhs(), op.getLhsScales()),
      rhs(k, op, op.getRhs(), op.getRhsScales(), op.getIndices()),
      accumulators(k, op.getAccumulators()),
      length(instruction.getC().getSize(Dim::Register)),
      sumsInFloatBits(lhs.getType() == MatrixType::I8 &&
                      k.getTarget().chip.has(Feature::Wmma) &&
                      op.getPartialK() <= deepestFloatBitsSum) {}

/// One part of K for every fragment, so that instructions on the same
/// accumulators stand as far apart as they can.
void Multiplier::multiply(Values &fragments, int part) {
  for (auto [index, fragment] : llvm::enumerate(fragments)) {
    Point place = accumulators.layout[index * length];
    auto [rhsScale, rhsByte] = rhs.getScaleByte(place.column, part);
    auto [lhsScale, lhsByte] = lhs.getScaleByte(place.row, part);
    Value indices;
    if (instruction.isSparse()) {
      auto [dword, bit] =
          k.get(op.getIndices()).locate(k, rhs.find(place.column, part));
      indices = k.i32(dword >> bit);
    }
    for (Value a : rhs.getTerms(place.column, part))
      for (Value b : lhs.getTerms(place.row, part))
        fragment = tile::MmaOp::create(k, instruction, rhs.getType(), a,
                                       lhs.getType(), b, fragment, indices,
                                       rhsScale, rhsByte, lhsScale, lhsByte);
  }
}

Value Multiplier::startPartialSums() {
  Value start = lhs.getType() != MatrixType::I8 ? Real(0).get(k)
                : sumsInFloatBits ? k.i32(Real(integerOrigin).getBits())
                                  : k.i32(0);
  return broadcast(k, start, length);
}

Real Multiplier::toFloat(Value partial) {
  if (!partial.getType().isInteger())
    return Real(k, partial);
  return sumsInFloatBits ? Real::fromBits(k.wrap(partial)) - integerOrigin
                         : Real::fromSigned(k.wrap(partial));
}

/// One at a time, as a packed FMA cannot run beside a matrix instruction.
void Multiplier::addPartialSums(Values &fragments, const Values &partials,
                                int firstK) {
  for (auto [index, fragment, partial] : llvm::enumerate(fragments, partials)) {
    Values sums;
    for (int next : llvm::seq(length)) {
      Point place = accumulators.layout[index * length + next];
      std::optional<Real> scale = rhs.getPartialScale(place.column, firstK);
      if (std::optional<Real> ofRow = lhs.getPartialScale(place.row, firstK))
        scale = scale ? *scale * *ofRow : *ofRow;
      Real sum = toFloat(vector::ExtractOp::create(k, partial, next));
      Real before(k, k.createOrFold<vector::ExtractOp>(fragment, next));
      sums.push_back(fma(sum, *scale, before).get(k));
    }
    fragment = concatenate(k, sums);
  }
}

Registers Multiplier::emit() {
  Values fragments;
  for (int first = 0; first < accumulators.layout.size(); first += length)
    fragments.push_back(accumulators.registers.getVector(k, first, length));

  int parts = op.getK() / instruction.k;
  if (int partsInSum = op.getPartialK() / instruction.k) {
    Value zeros = startPartialSums();
    for (int first = 0; first < parts; first += partsInSum) {
      Values partials(fragments.size(), zeros);
      for (int part : llvm::seq(first, first + partsInSum))
        multiply(partials, part);
      addPartialSums(fragments, partials, first * instruction.k);
    }
  } else {
    for (int part : llvm::seq(parts))
      multiply(fragments, part);
  }

  Registers result(op.getType().getElementType());
  for (Value fragment : fragments)
    result.append(fragment);
  return result;
}

static LogicalResult lowerMma(Distributor &k, MmaOp op) {
  MmaAttr method = op.getMethod();
  const Chip &chip = k.getTarget().chip;
  if (!llvm::is_contained(getInstructions(chip), &method.getInstruction()))
    return op.emitOpError("needs ")
           << method.getName() << ", which " << chip.name << " lacks";
  if (method.getVector().empty())
    return op.emitOpError("has no vectors; run --rocq-block-assign-layouts");
  for (Value operand : {op.getLhs(), op.getRhs()})
    if (Type element =
            getOperandType(k.getContext(), chip, op.getMatrixType(operand));
        getBits(operand) == 8 && element != getElementTypeOrSelf(operand))
      return op.emitOpError("has ") << getElementTypeOrSelf(operand) << ", but "
                                    << chip.name << " reads " << element;
  k.set(op, Multiplier(k, op).emit());
  return success();
}

void block::populateMatrixLowerings(Lowerings &lowerings) {
  lowerings.add(lowerMma);
}
