//===- Distributor.h - Lowers the tiles of one kernel -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Ops are lowered in program order, in place. A lowering takes the registers of
// its operands, emits what one lane does, and sets those of its results.
// Scalars stay as they are. It may emit the same address arithmetic for every
// access: CSE and LICM run afterwards.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_DISTRIBUTOR_H
#define ROCQ_CONVERSION_BLOCKTOTILE_DISTRIBUTOR_H

#include "Conversion/BlockToTile/Registers.h"
#include "Dialect/Block/Utils/Build.h"
#include "Dialect/Block/Utils/Kernels.h"
#include "Dialect/Tile/Utils/KernelBuilder.h"

namespace rocq::block {

class Distributor;

/// How each kind of op is lowered.
class Lowerings {
public:
  using Function =
      std::function<mlir::LogicalResult(Distributor &, mlir::Operation *)>;

  template <typename Op, typename Result>
  void add(Result (*lower)(Distributor &, Op)) {
    functions[mlir::TypeID::get<Op>()] = [=](Distributor &k,
                                             mlir::Operation *op) {
      if constexpr (std::is_void_v<Result>) {
        lower(k, llvm::cast<Op>(op));
        return mlir::success();
      } else {
        return lower(k, llvm::cast<Op>(op));
      }
    };
  }

  Function lookup(mlir::Operation *op) const {
    return functions.lookup(op->getName().getTypeID());
  }

private:
  llvm::DenseMap<mlir::TypeID, Function> functions;
};

void populateArriveLowering(Lowerings &lowerings);
void populateButterfliesLowering(Lowerings &lowerings);
void populateCodecLowerings(Lowerings &lowerings);
void populateControlFlowLowerings(Lowerings &lowerings);
void populateGatherLowerings(Lowerings &lowerings);
void populateGlobalMemoryLowerings(Lowerings &lowerings);
void populateLdsLowerings(Lowerings &lowerings);
void populateMatrixLowerings(Lowerings &lowerings);
void populateQuantizeLowerings(Lowerings &lowerings);
void populateReduceLowerings(Lowerings &lowerings);
void populateScatterLowerings(Lowerings &lowerings);
void populateShapeLowerings(Lowerings &lowerings);

/// Whether lanes hold something else in place of a value of this type.
bool isDistributed(mlir::Type type);

/// Lowers any op of `arith` or `math` that works element by element.
mlir::LogicalResult lowerElementwise(Distributor &k, mlir::Operation *op);

/// Lowers a conversion to or from FP8, or one to bf16 that need not keep NaNs.
/// Returns false for any other op.
bool lowerFloatConversion(Distributor &k, mlir::Operation *op);

/// Lowers a load from a `rocq_block.paged_view`.
mlir::LogicalResult lowerPagedLoad(Distributor &k, LoadOp op, PagedViewOp view);

class Distributor : public KernelBuilder {
public:
  Distributor(mlir::gpu::GPUFuncOp kernel, const Target &target,
              const Lowerings &lowerings)
      : KernelBuilder(kernel, target), lowerings(lowerings) {}
  ~Distributor() override;

  /// Lowers the ops of `block`, but for its terminator.
  mlir::LogicalResult lower(mlir::Block &block);

  Registers get(mlir::Value tile) const { return tiles.at(tile); }
  void set(mlir::Value tile, Registers registers) {
    tiles[tile] = std::move(registers);
  }
  /// What stands for a view or a buffer. Those of a token are its
  /// `!rocq_tile.token`s.
  Values getHandles(mlir::Value value) const { return handles.at(value); }
  void setHandles(mlir::Value value, mlir::ValueRange values) {
    handles[value] = values;
  }

  Int getIndex(mlir::OpFoldResult index) { return toInt(*this, index); }

  /// Coordinate `out` of what `layout` maps this lane and wave to.
  Int getOrigin(const Layout &layout, Dim out);
  /// Coordinate `out` of what `layout` maps `index` to, along `in`.
  Int apply(const Layout &layout, Dim in, Int index, Dim out);
  /// Whether this lane is the first of those that hold the same elements.
  Int isFirstHolder(const Layout &layout);
  /// Whether an mma follows in the block of this op. Arithmetic is then made
  /// one number at a time, since packed f32 instructions cannot run beside it.
  bool precedesMma() const { return mmaFollows; }

private:
  mlir::LogicalResult lower(mlir::Operation *op);
  mlir::LogicalResult verifyLanes(mlir::Operation *op, mlir::Type tile);

  const Lowerings &lowerings;
  bool mmaFollows = false;
  llvm::DenseMap<mlir::Value, Registers> tiles;
  llvm::DenseMap<mlir::Value, Values> handles;
  /// Erased at the end, as their results are the keys above.
  llvm::SmallVector<mlir::Operation *> lowered;
};

} // namespace rocq::block

#endif // ROCQ_CONVERSION_BLOCKTOTILE_DISTRIBUTOR_H
