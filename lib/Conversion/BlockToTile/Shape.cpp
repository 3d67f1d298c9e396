//===- Shape.cpp - Ops that rename registers, constants and iotas ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// Gives each register of `result` that of `source` at the place `locate`
/// names.
static void rename(Distributor &k, Value result, Value source,
                   function_ref<Point(Point)> locate) {
  TileLayout to(result), from(source);
  Registers held = k.get(source), renamed(getElementTypeOrSelf(result));
  for (int index : llvm::seq(to.size())) {
    Point place = locate(to[index]);
    renamed.append(held, *from.find(place.row, place.column), 1);
  }
  k.set(result, renamed);
}

static Point getPosition(ArrayRef<int64_t> indices) {
  return {.row = int(indices[0]), .column = int(indices[1])};
}

static LogicalResult lowerSlice(Distributor &k, SliceOp op) {
  if (!op.getIndices().empty())
    return op.emitOpError("moves elements between lanes; run "
                          "--rocq-block-stage-in-lds first");
  rename(k, op, op.getTile(), [&](Point place) {
    return place + getPosition(op.getStaticIndices());
  });
  return success();
}

static void lowerInsert(Distributor &k, InsertOp op) {
  TileLayout whole(op.getType()), part(op.getPart());
  Registers old = k.get(op.getTile()), inserted = k.get(op.getPart());
  Registers result(op.getType().getElementType());
  Point origin = getPosition(op.getStaticIndices());
  for (int index : llvm::seq(whole.size())) {
    int row = whole[index].row - origin.row;
    int column = whole[index].column - origin.column;
    std::optional<int> found =
        row < 0 || column < 0 ? std::nullopt : part.find(row, column);
    result.append(found ? inserted : old, found.value_or(index), 1);
  }
  k.set(op, result);
}

static void lowerExtract(Distributor &k, ExtractOp op) {
  Point place = getPosition(op.getStaticIndices());
  int index = *TileLayout(op.getTile()).find(place.row, place.column);
  op.replaceAllUsesWith(
      k.i32(k.uniform(k.get(op.getTile()).getField(k, index))));
}

static void lowerTranspose(Distributor &k, TransposeOp op) {
  rename(k, op, op.getTile(), [](Point place) {
    return Point{.row = place.column, .column = place.row};
  });
}

static LogicalResult lowerConvertLayout(Distributor &k, ConvertLayoutOp op) {
  if (!TileLayout(op.getTile()).hasSameLanes(TileLayout(op.getType())))
    return op.emitOpError("moves elements between lanes; run "
                          "--rocq-block-stage-in-lds first");
  rename(k, op, op.getTile(), [](Point place) { return place; });
  return success();
}

static Registers repeat(Type tile, Value value) {
  Registers registers(getElementTypeOrSelf(tile));
  for (int count = TileLayout(tile).size(); registers.size() < count;)
    registers.append(value);
  return registers;
}

static void lowerBroadcast(Distributor &k, BroadcastOp op) {
  Value source = op.getSource();
  if (!isTile(source.getType()))
    return k.set(op, repeat(op.getType(), source));
  rename(k, op, source, [&](Point place) {
    return Point{.row = place.row / (getRows(op) / getRows(source)),
                 .column =
                     place.column / (getColumns(op) / getColumns(source))};
  });
}

static LogicalResult lowerConstant(Distributor &k, arith::ConstantOp op) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat)
    return op.emitOpError("must have one value for the whole tile");
  auto number = cast<TypedAttr>(splat.getSplatValue<Attribute>());
  int length = TileLayout(op.getType()).getVectorLength();
  k.set(op,
        repeat(op.getType(), broadcast(k, arith::ConstantOp::create(k, number),
                                       length > 1 ? length : 0)));
  return success();
}

static void lowerIota(Distributor &k, IotaOp op) {
  TileLayout layout(op.getType());
  Dim axis = op.getAxis() == 0 ? Dim::Row : Dim::Column;
  Int origin = k.getOrigin(layout.getLinear(), axis);
  Registers registers(k.getI32Type());
  for (int index : llvm::seq(layout.size()))
    registers.append(k.i32(origin + layout[index][axis]));
  k.set(op, registers);
}

/// The iota that `tile` is, or repeats along the other axis.
static IotaOp findIota(Value tile) {
  auto broadcast = tile.getDefiningOp<BroadcastOp>();
  auto iota =
      (broadcast ? broadcast->getOperand(0) : tile).getDefiningOp<IotaOp>();
  return iota && getTileType(tile).getDimSize(iota.getAxis()) ==
                     iota.getType().getDimSize(iota.getAxis())
             ? iota
             : nullptr;
}

/// Takes a lane's origin off the bound of an iota, whose elements are then
/// constants and need no registers.
static LogicalResult lowerCompare(Distributor &k, arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  bool isLeft = bool(findIota(op.getLhs()));
  IotaOp iota = findIota(isLeft ? op.getLhs() : op.getRhs());
  if (!iota || !llvm::is_contained({slt, sle, sgt, sge}, op.getPredicate()))
    return lowerElementwise(k, op);
  TileLayout layout(op.getResult());
  Dim axis = iota.getAxis() == 0 ? Dim::Row : Dim::Column;
  Value origin = k.i32(k.getOrigin(layout.getLinear(), axis));
  Registers bounds = k.get(isLeft ? op.getRhs() : op.getLhs());
  Registers results(k.getI1Type());
  for (int index : llvm::seq(layout.size())) {
    Value count = k.i32(layout[index][axis]);
    Value bound = LLVM::SSubSat::create(k, bounds.getScalar(k, index), origin);
    results.append(arith::CmpIOp::create(
        k, op.getPredicate(), isLeft ? count : bound, isLeft ? bound : count));
  }
  k.set(op, results);
  return success();
}

static void lowerFromLanes(Distributor &k, FromLanesOp op) {
  k.set(op, repeat(op.getType(), op.getRegisters()));
}

void block::populateShapeLowerings(Lowerings &lowerings) {
  lowerings.add(lowerCompare);
  lowerings.add(lowerSlice);
  lowerings.add(lowerInsert);
  lowerings.add(lowerExtract);
  lowerings.add(lowerTranspose);
  lowerings.add(lowerConvertLayout);
  lowerings.add(lowerBroadcast);
  lowerings.add(lowerConstant);
  lowerings.add(lowerIota);
  lowerings.add(lowerFromLanes);
}
