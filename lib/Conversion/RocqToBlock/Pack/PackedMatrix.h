//===- PackedMatrix.h - An operand as a matmul reads it ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Activations pass through LDS, so they stay row-major, in the type that the
// matrix instruction reads. Weights lie as their `Packing` says.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PACK_PACKEDMATRIX_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PACK_PACKEDMATRIX_H

#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Dialect/Block/IR/BlockOps.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Packing/Packing.h"
#include "rocq/Planning/Tiling.h"

namespace rocq {

class LaunchBuilder;
class ProgramBuilder;
struct TilePlace;

/// One array, or none.
struct PackedPart {
  mlir::Value buffer;
  block::ViewType type;
  /// An element stands for such a block of the dense operand.
  int blockRows = 1, blockColumns = 1;

  explicit operator bool() const { return bool(buffer); }
  /// Stores the part's tile for `place`.
  void store(LaunchBuilder &k, TilePlace place, mlir::Value tile) const;
};

/// Its parts are those that the K loop reads.
struct PackedMatrix : PartsOf<PackedPart> {
  using Part = PackedPart;

  OperandRoute route;
  /// Of all batches or experts, and for weights with their padding.
  mlir::AffineExpr rows;
  /// Of the tensor.
  int64_t columns = 0;
  /// The most that an array covers. Activations are worth zero in the padding.
  int64_t paddedColumns = 0;
  /// Of weights: how many matrices there are, and the rows of each.
  mlir::AffineExpr batches;
  int64_t paddedRows = 0;
  /// Set if this is the first or the second half of each matrix.
  std::optional<int> half;

  /// The second plane of the codes.
  Part highCodes;
  /// An f32 a row, for the epilogue.
  Part rowScales;

  /// How many matrices of `paddedRows` come before that of a batch or expert.
  Int getNumber(Int batch) const { return half ? batch * 2 + *half : batch; }

  /// A part with no buffer yet. It is row-major unless `panel` orders it.
  Part describe(mlir::Type element, int blockRows, int blockColumns,
                const std::optional<Layout> &panel = std::nullopt) const;
  /// Gives each part that is described a buffer, as `tensor` has.
  void allocate(ProgramBuilder &program, mlir::Value tensor);

  /// The f32 for the epilogue of each of the `rows` rows of `tile`.
  mlir::Value getRowScales(LaunchBuilder &k, const PartsOf<mlir::Value> &tile,
                           int rows) const;
};

/// Launches the kernel that packs the weights of `matmul`.
PackedMatrix packWeights(ProgramBuilder &program, MatmulOpInterface matmul,
                         const Route &route);

/// The activations of `matmul`: as their producer packed them, as they are if
/// the K loop can read that, or else through a launch that packs them.
PackedMatrix getPackedActivations(ProgramBuilder &program,
                                  MatmulOpInterface matmul, const Route &route);

/// Allocates packed activations for `tensor`, a quantized result of a fusion
/// whose users are all matmuls, or declines.
std::optional<PackedMatrix> choosePacking(ProgramBuilder &program,
                                          mlir::Value tensor);

/// Stores a tile of activations. Their producer covers `paddedColumns`.
void storePacked(LaunchBuilder &k, const PackedMatrix &activations,
                 const TilePlace &place, const PartsOf<mlir::Value> &tile);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PACK_PACKEDMATRIX_H
