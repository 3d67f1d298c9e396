//===- Codecs.cpp - Arranges and widens the codes of weights --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Blocks.h"
#include "Dialect/Tile/Codecs/Decode.h"
#include "Dialect/Tile/Codecs/Recipes.h"

using namespace mlir;
using namespace rocq;

namespace rocq::block {

/// How weights of `format` become `element`s on this chip.
static FailureOr<OperandRoute> findRoute(Distributor &k, Operation *op,
                                         const Format &format, Type element) {
  const Chip &chip = k.getTarget().chip;
  for (MatrixType type :
       llvm::enum_seq_inclusive(MatrixType::FP8, MatrixType::I8,
                                llvm::force_iteration_on_noniterable_enum)) {
    std::optional<Recipe> recipe =
        findRecipe(chip, format, type, /*isWeight=*/true);
    if (recipe && getOperandType(k.getContext(), chip, type) == element)
      return OperandRoute{format, type, *recipe};
  }
  return op->emitOpError("has no recipe on ")
         << chip.name << " from " << format.str() << " to " << element;
}

static LogicalResult verifyPlane(Distributor &k, Operation *op,
                                 const OperandRoute &operand, size_t plane,
                                 Value packed) {
  if (plane >= operand.getPlanes().size())
    return packed ? op->emitOpError("has a high plane, which its codes lack")
                  : success();
  Type needed =
      getPackedType(k.getContext(), k.getTarget().chip, operand, int(plane));
  if (!packed || needed != getElementTypeOrSelf(packed))
    return op->emitOpError(plane ? "needs a high plane of "
                                 : "needs codes that are packed as ")
           << needed;
  return success();
}

/// How many of a lane's registers are arranged together, in whole dwords.
static FailureOr<int> getGroup(Operation *op, Value packed) {
  int group = getBits(packed) == 6 ? 16 : 32 / getBits(packed);
  TileLayout layout(packed);
  if (layout.size() < group ||
      llvm::any_of(llvm::seq(group), [&](int i) { return layout[i].row; }))
    return op->emitOpError("needs each lane to hold ")
           << group << " codes of a row in its first registers";
  return group;
}

static void lowerLegalizeIndices(Distributor &k, LegalizeIndicesOp op) {
  constexpr int perDword = 16;
  constexpr int64_t lowBitOfSecond = 0x44444444;
  Registers indices = k.get(op.getIndices()), legal(k.getI2Type());
  for (int first = 0; first < indices.size(); first += perDword) {
    int count = std::min(indices.size() - first, perDword);
    Int pairs = indices.getField(k, first, count);
    // The second index of a stored pair is above the first, so it is not zero.
    Int isStored = pairs | pairs >> 1;
    Int ones =
        keepBits((isStored ^ lowBitOfSecond) & lowBitOfSecond, 2 * count);
    legal.append(k.i32(pairs | ones), 2 * count);
  }
  k.set(op, legal);
}

static LogicalResult lowerArrange(Distributor &k, ArrangeOp op) {
  Value result = op.getArranged();
  FailureOr<OperandRoute> operand =
      findRoute(k, op, op.getFormat(), op.getOperandType());
  if (failed(operand) ||
      failed(verifyPlane(k, op, *operand, op.getHigh(), result)))
    return failure();
  FailureOr<int> group = getGroup(op, result);
  if (failed(group))
    return failure();

  Registers codes = k.get(op.getCodes());
  Registers arranged(getElementTypeOrSelf(result));
  for (int first = 0; first < codes.size(); first += *group) {
    if (operand->recipe == Recipe::AsFnuz) {
      arranged.append(k.i32(recodeAsFnuz(op.getFormat().element,
                                         codes.getField(k, first, *group))));
    } else if (keepsBitStream(*operand)) {
      arranged.append(codes, first, *group);
    } else {
      auto fields =
          llvm::map_to_vector(llvm::seq(first, first + *group), [&](int code) {
            return codes.getField(k, code);
          });
      for (Int dword :
           arrangeCodes(k.getTarget().chip, *operand, op.getHigh(), fields))
        arranged.append(k.i32(dword));
    }
  }
  k.set(result, arranged);
  return success();
}

static LogicalResult lowerWiden(Distributor &k, WidenOp op) {
  Value codes = op.getCodes();
  Type element = op.getType().getElementType();
  FailureOr<OperandRoute> operand = findRoute(k, op, op.getFormat(), element);
  if (failed(operand) || failed(verifyPlane(k, op, *operand, 0, codes)) ||
      failed(verifyPlane(k, op, *operand, 1, op.getHigh())))
    return failure();
  SmallVector<Value, 2> planes{codes};
  if (op.getHigh())
    planes.push_back(op.getHigh());
  FailureOr<int> group = getGroup(op, planes.back());
  if (failed(group))
    return failure();
  if (!operand->isWidened())
    return op.emitOpError("has codes that the instruction reads as they are");
  if (op.getScales())
    operand->scaling = Scaling::Widening;
  TileLayout from(codes), to(op.getType());
  int length = to.getVectorLength();
  if (length < 4)
    return op.emitOpError("needs each lane to hold 4 neighbouring columns");

  Registers widened(element);
  ArrayRef<int64_t> position = op.getStaticIndices();
  for (int first = 0; first < to.size(); first += length) {
    SmallVector<Int> dwords;
    for (int next = first; next < first + length; next += 4) {
      int index = *from.find(int(position[0]) + to[next].row,
                             int(position[1]) + to[next].column);
      PartsOf<Int> block = getBlockBits(k, codes, index, op.getParts());
      auto bits = llvm::map_to_vector(planes, [&](Value plane) {
        int own = findRegister(codes, index - index % *group, plane);
        return k.wrap(k.get(plane).getDwords(k, own, *group));
      });
      dwords.append(widenFour(k, k.getTarget().chip, *operand, bits,
                              index % *group, block));
    }
    widened.append(gather(k, dwords).get(k));
  }
  k.set(op, widened);
  return success();
}

/// LLVM has no types for scales of eight bits.
static LogicalResult lowerExtend(Distributor &k, arith::ExtFOp op) {
  if (getBits(op.getIn()) > 8)
    return lowerElementwise(k, op);
  std::optional<ScaleType> type =
      findScaleType(getElementTypeOrSelf(op.getIn()));
  if (!type || getBits(op) != 32) {
    if (lowerFloatConversion(k, op))
      return success();
    return op.emitOpError("extends only FP8, and scales to f32; for other "
                          "codes, use rocq_block.dequantize");
  }
  Registers scales = k.get(op.getIn()), values(k.getF32Type());
  for (int index : llvm::seq(scales.size()))
    values.append(decodeScale(k, *type, scales.getField(k, index)).get(k));
  k.set(op, values);
  return success();
}

static void lowerBitcast(Distributor &k, arith::BitcastOp op) {
  Registers source = k.get(op.getIn()), result(getElementTypeOrSelf(op));
  result.append(source, 0, source.size());
  k.set(op, result);
}

void populateCodecLowerings(Lowerings &lowerings) {
  lowerings.add(lowerArrange);
  lowerings.add(lowerLegalizeIndices);
  lowerings.add(lowerWiden);
  lowerings.add(lowerExtend);
  lowerings.add(lowerBitcast);
}

} // namespace rocq::block
