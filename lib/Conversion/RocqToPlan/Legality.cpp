//===- Legality.cpp - What can be compiled --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToPlan/Legality.h"

#include "Dialect/Rocq/Transforms/Combiner.h"
#include "Dialect/Rocq/Transforms/Fusion.h"
#include "rocq/Dialect/Rocq/IR/CheckOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;

static bool isFp8(Type type) {
  return isa<Float8E4M3FNType, Float8E4M3FNUZType, Float8E5M2Type>(
      getElementTypeOrSelf(type));
}

/// Whether a kernel can hold elements of this type.
static bool isSupportedElement(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1u, 8u, 16u, 32u, 64u},
                              type.getIntOrFloatBitWidth());
  return isFp8(type) ||
         isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

/// FP8 is a type to store in, and kernels compute nothing in it.
static LogicalResult verifyFp8Use(Operation *op) {
  auto rounding = dyn_cast<arith::TruncFOp>(op);
  bool isAllowed =
      rounding ? !rounding.getRoundingmode() &&
                     !getElementTypeOrSelf(rounding.getIn()).isF64()
               : isa<arith::ExtFOp, arith::SelectOp, arith::BitcastOp>(op);
  if (isAllowed || !op->hasTrait<OpTrait::Elementwise>() ||
      (llvm::none_of(op->getOperandTypes(), isFp8) &&
       llvm::none_of(op->getResultTypes(), isFp8)))
    return success();
  return op->emitOpError(
      "cannot be compiled for FP8, which can be selected, extended, "
      "and rounded to nearest from f32, f16 or bf16");
}

static bool isArithmetic(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         op->hasTrait<OpTrait::Elementwise>() &&
         !isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op);
}

namespace {

/// Checks the scalar ops that a kernel must compute, back to sizes and tensors.
class NumberVerifier {
public:
  explicit NumberVerifier(const Shapes &shapes) : shapes(shapes) {}

  LogicalResult verifyOperands(Operation *op, int depth = 0);
  LogicalResult verify(Operation *op, int depth = 0);

private:
  /// Of a chain of scalar ops that feeds a fusion.
  static constexpr int maxDepth = 256;

  const Shapes &shapes;
  llvm::DenseSet<Operation *> checked;
};

} // namespace

static bool isSize(const Shapes &shapes, Value value) {
  return value.getType().isIndex() && shapes.getSize(value);
}

LogicalResult NumberVerifier::verifyOperands(Operation *op, int depth) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (source && !isTensor(operand.getType()) && !isSize(shapes, operand) &&
        failed(verify(source, depth + 1)))
      return failure();
  }
  return success();
}

LogicalResult NumberVerifier::verify(Operation *op, int depth) {
  if (!checked.insert(op).second)
    return success();
  if (depth > maxDepth)
    return op->emitOpError("cannot be compiled: it ends a chain of more than ")
           << maxDepth << " scalar ops";
  if (!isArithmetic(op) && !isa<arith::ConstantOp, linalg::IndexOp,
                                tensor::ExtractOp, affine::AffineApplyOp>(op))
    return op->emitOpError("cannot be compiled into a kernel");
  for (Type type : op->getResultTypes())
    if (!type.isIndex() && !isSupportedElement(type))
      return op->emitOpError("cannot be compiled for the type ") << type;
  return success(succeeded(verifyFp8Use(op)) &&
                 succeeded(verifyOperands(op, depth)));
}

/// Reports an op or a type, in `fusion` or among the numbers that it uses, for
/// which there is no code.
static LogicalResult verifyNumbers(FusedOp fusion, const Shapes &shapes) {
  NumberVerifier verifier(shapes);
  for (Operation &op : fusion.getBody()->without_terminator()) {
    if (op.hasTrait<OpTrait::Elementwise>() && !isArithmetic(&op))
      return op.emitOpError("cannot be compiled into a kernel");
    if (failed(verifyFp8Use(&op)) || failed(verifier.verifyOperands(&op)))
      return failure();
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (!structured)
      continue;
    for (Operation &inner : *structured.getBlock()) {
      if (inner.getNumResults() == 1 && isSize(shapes, inner.getResult(0)))
        continue;
      if (failed(isa<linalg::YieldOp>(inner) ? verifier.verifyOperands(&inner)
                                             : verifier.verify(&inner)))
        return failure();
    }
    if (structured.getNumReductionLoops() == 0)
      continue;
    for (unsigned index : llvm::seq(op.getNumResults()))
      if (!getCombiner(structured, index))
        return op.emitOpError("cannot be compiled: result ")
               << index << " is not reduced by one add, multiply, minimum, "
               << "maximum or bitwise op";
  }
  return success();
}

static LogicalResult verifyElement(Value tensor) {
  auto plain = dyn_cast<RankedTensorType>(tensor.getType());
  if (plain &&
      (plain.getEncoding() || !isSupportedElement(plain.getElementType())))
    return emitError(tensor.getLoc(), "cannot compile a tensor of type ")
           << plain
           << ": the elements must be f8E4M3FN, f8E4M3FNUZ, f8E5M2, f16, bf16, "
              "f32, f64, i1, i8, i16, i32 or i64, with no encoding";
  return success();
}

static LogicalResult verifyOp(Operation *op, const Shapes &shapes) {
  if (auto fusion = dyn_cast<FusedOp>(op))
    return success(succeeded(Fusion::verify(fusion, shapes)) &&
                   succeeded(verifyNumbers(fusion, shapes)));
  if (isView(op) || isa<arith::ConstantOp, tensor::EmptyOp, RequireOp, CheckOp,
                        func::ReturnOp>(op))
    return success();
  // The fusions that use a number compute it, and check how.
  if (isMemoryEffectFree(op) &&
      llvm::all_of(op->getResultTypes(),
                   [](Type type) { return type.isIntOrIndexOrFloat(); }))
    return success();
  InFlightDiagnostic error = op->emitOpError("cannot be compiled");
  if (getKind(op) != OpKind::None && !isa<tensor::ExtractSliceOp>(op))
    error << " outside a rocq.fused; run --rocq-fuse first";
  else if (isa<linalg::LinalgOp>(op))
    error << ": it must work on tensors, and write each element once";
  return error;
}

static LogicalResult verifySignature(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("cannot be compiled: it must have one block");
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!isTensor(type))
      return function.emitOpError(
                 "must take ranked tensors and numbers, and return "
                 "ranked tensors, not ")
             << type
             << (type.isIntOrFloat() ? "; a tensor of rank 0 holds a number"
                                     : "");
  return success();
}

static LogicalResult verifyFunction(func::FuncOp function,
                                    const Shapes &shapes) {
  for (Value tensor : getTensors(function))
    if (failed(verifyElement(tensor)))
      return failure();
  for (Operation &op : function.front())
    if (failed(verifyOp(&op, shapes)))
      return failure();
  return success();
}

FailureOr<Shapes> rocq::verifyCompilable(func::FuncOp function) {
  if (failed(verifySignature(function)))
    return failure();
  FailureOr<Shapes> shapes = Shapes::infer(function);
  if (failed(shapes) || failed(verifyFunction(function, *shapes)))
    return failure();
  return shapes;
}
