//===- LinalgPasses.td - Between rocq and linalg -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGPASSES_TD
#define ROCQ_CONVERSION_LINALGPASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertLinalgToRocqPass
    : Pass<"convert-linalg-to-rocq", "::mlir::ModuleOp"> {
  let summary = "Import linalg contractions, with what dequantizes their operands";
  let description = [{
    Replaces a contraction by `rocq.matmul` if each operand is a tensor of f16
    or bf16, or is `(code - zero point) * scale + minimum`. That may be spelled with
    `arith.scaling_extf`, with `arith` casts or with `quant.dcast`, in the
    contraction's body or in ops before it. Roundings between these steps are
    dropped. A remark says why a contraction was left as it was.
    [MLIR](mlir.md) lists the forms.
  }];
  let options = [
    Option<"quantizedOnly", "quantized-only", "bool", "false",
           "Leave matmuls of two plain tensors as they are">,
    Option<"packArguments", "pack-arguments", "bool", "false",
           "Pass arguments of narrow elements as their bytes">,
    Option<"roundActivations", "round-activations", "std::string", "",
           "Round f32 activations to bf16 or f16">,
  ];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect", "::rocq::RocqDialect"];
}

def ConvertRocqToLinalgPass
    : Pass<"convert-rocq-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lower to upstream dialects, as a reference";
  let description = [{
    Each quantized tensor becomes its parts, in signatures too, and each op
    becomes `linalg.generic`s that run on any target. Conversions give the same
    bytes as the kernels. Matmuls accumulate in f64. A quantized tensor needs a
    static last axis, and collectives are refused: they need other ranks.

    A wrong mask, 2:4 index or count of rows fails a `cf.assert`. The checks of
    `--rocq-insert-checks` are dropped: upstream's ops keep upstream's meaning.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

#endif // ROCQ_CONVERSION_LINALGPASSES_TD
