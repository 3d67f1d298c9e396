//===- PackedMatrix.h - An operand as a matmul reads it ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Activations pass through LDS, so they stay row-major, in the type that the
// matrix instruction reads.
//
// Weights go from memory straight to registers, in whole cache lines. So each
// of their arrays is made of panels that lie in the order in which lanes hold
// them: 16 bytes of lane 0, then 16 of lane 1, and so on. For FP4 that is 16
// rows by 128 columns. No tile's M or N enters, so all variants of a matmul
// share one copy.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PACK_PACKEDMATRIX_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PACK_PACKEDMATRIX_H

#include "rocq/Dialect/Block/IR/BlockOps.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Planning/Tiling.h"

namespace rocq {

class LaunchBuilder;
class ProgramBuilder;
struct QuantizedTile;
struct TilePlace;

struct PackedMatrix {
  /// The rows of a panel of the scales that an instruction applies.
  static constexpr int scalePanelRows = 4 * fragmentRows;

  /// One array, or none.
  struct Part {
    mlir::Value buffer;
    block::ViewType type;
    /// An element stands for such a block of the dense operand.
    int blockRows = 1, blockColumns = 1;

    explicit operator bool() const { return bool(buffer); }
    /// Stores the part's tile for `place`.
    void store(LaunchBuilder &k, TilePlace place, mlir::Value tile) const;
  };

  OperandRoute route;
  /// Of all batches or experts, and for weights with their padding.
  mlir::AffineExpr rows;
  /// Of the tensor.
  int64_t columns = 0;
  /// Activations are worth zero in the padding, and weights have zero bits.
  int64_t paddedColumns = 0;
  /// Of weights: how many matrices there are, and the rows of each.
  mlir::AffineExpr batches;
  int64_t paddedRows = 0;

  Part codes, indices;
  /// Those that the K loop applies.
  Part scales, zeroPoints;
  /// An f32 a row, for the epilogue. It is also how a NaN E8M0 scale, which
  /// widening cannot apply, reaches the row's results.
  Part rowScales;

  /// A part with no buffer yet. It is row-major unless `panel` orders it.
  Part describe(mlir::Type element, int blockRows, int blockColumns,
                const std::optional<Layout> &panel = std::nullopt) const;
  /// The scales that `instruction` applies. A lane's dword has those of four
  /// fragments, so one load serves 64 rows by 128 columns.
  Part describeInstructionScales(const MatrixInstruction &instruction) const;
  /// Gives each part that is described a buffer, as `tensor` has.
  void allocate(ProgramBuilder &program, mlir::Value tensor);

  bool hasRowScales() const {
    return route.scaling == Scaling::Epilogue || route.format.hasFactor;
  }
  bool widensE8M0() const {
    return route.scaling == Scaling::Widening &&
           route.format.scale == ScaleType::E8M0;
  }
  /// The f32 for the epilogue of each of the `rows` rows of `tile`.
  mlir::Value getRowScales(LaunchBuilder &k, const QuantizedTile &tile,
                           int rows) const;
};

/// The order in memory that serves a tile which the lanes of a wave hold as
/// `held`: up to 16 bytes of each lane in turn.
Layout getPanel(const Layout &held, mlir::Type element);

/// The arrays of `batches` packed matrices of weights, with no buffers yet.
PackedMatrix describeWeights(const Chip &chip, const Route &route,
                             const Problem &problem, mlir::AffineExpr batches,
                             llvm::ArrayRef<Tiling> tilings);

/// Launches the kernel that packs the weights of `matmul` for all of `tilings`.
PackedMatrix packWeights(ProgramBuilder &program, MatmulOpInterface matmul,
                         const Route &route, const Problem &problem,
                         llvm::ArrayRef<Tiling> tilings);

/// The activations of `matmul`: as their producer packed them, as they are if
/// the K loop can read that, or else through a launch that packs them.
PackedMatrix getPackedActivations(ProgramBuilder &program,
                                  MatmulOpInterface matmul, const Route &route);

/// Allocates packed activations for `tensor`, a quantized result of a fusion
/// whose users are all matmuls, or declines. Asked only of dense formats with
/// `blockRows == 1` and no factor.
std::optional<PackedMatrix> choosePacking(ProgramBuilder &program,
                                          mlir::Value tensor);

/// Stores a tile of activations. Their producer covers `paddedColumns`.
void storePacked(LaunchBuilder &k, const PackedMatrix &activations,
                 const TilePlace &place, const QuantizedTile &tile);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PACK_PACKEDMATRIX_H
