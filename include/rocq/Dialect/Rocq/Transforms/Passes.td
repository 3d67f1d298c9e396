//===- Passes.td - Passes that prepare a module ------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_PASSES_TD
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def SetTargetPass : Pass<"rocq-set-target", "::mlir::ModuleOp"> {
  let summary = "Record the device to compile for";
  let description = [{
    Sets the module's `rocq.target` to the name of a device. A chip stands for
    its usual device. With no `target`, the module must name one already.
    `batch-invariant` marks the module `rocq.batch_invariant`.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "A chip or a device">,
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Keep each row's bits independent of the rest of its batch">,
  ];
  let dependentDialects = ["::rocq::RocqDialect"];
}

def SelectEntryPass : Pass<"rocq-select-entry", "::mlir::ModuleOp"> {
  let summary = "Keep the one function that becomes the program";
  let description = [{
    Inlines every call in the entry function, and erases all other functions.
    With no `entry`, it is the one public function that nothing calls.
  }];
  let options = [
    Option<"entry", "entry", "std::string", "", "The function's name">,
  ];
}

def UnrollLoopsPass : Pass<"rocq-unroll-loops", "::mlir::ModuleOp"> {
  let summary = "Unroll the loops that tiling leaves around ops on tensors";
  let description = [{
    A program has no control flow, so each trip of an `scf.for` or `scf.forall`
    on tensors becomes ops of its own. The bounds must be constant, and a
    function may have 4096 trips in all.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect"];
}

def CheckAttributesPass : Pass<"rocq-check-attributes", "::mlir::ModuleOp"> {
  let summary = "Refuse the attributes that no pass would honour";
  let description = [{
    An op in a function may have only the attributes that it defines, and a
    tensor no encoding. A module, a function, an argument and a result may also
    carry the attributes of other dialects, unless these resemble rocq's own.
  }];
}

def DecomposePass : Pass<"rocq-decompose", "::mlir::ModuleOp"> {
  let summary = "Spell ops and scalar arguments as those that kernels are made of";
  let description = [{
    `tensor.concat` and `tensor.pad` become `tensor.insert_slice`s, and
    `linalg.softmax` its reductions. A `linalg.generic` that finds a largest or
    least element together with its index becomes reductions of one result each.

    A scalar argument becomes an empty tensor that is marked `rocq.scalar`. Its
    sizes are the number's bits, 16 to each, or an `index` whole. So it reaches
    kernels by value, as any size does, and an `index` can be a size or an offset.
  }];
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect",
                           "::rocq::RocqDialect"];
}

def FormGathersPass : Pass<"rocq-form-gathers", "::mlir::ModuleOp"> {
  let summary = "Dequantize only the rows of a table that are looked up";
  let description = [{
    A `tensor.extract` in a `linalg.generic` that reads whole rows of a dequantized
    matrix, as an embedding does, becomes a `rocq.gather_rows` of the quantized one.
    Run it after `--rocq-insert-checks`, which refuses an index of -1.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect",
                           "::rocq::RocqDialect"];
}

def FormScattersPass : Pass<"rocq-form-scatters", "::mlir::ModuleOp"> {
  let summary = "Find the writes into a tensor that should touch only their part";
  let description = [{
    A `tensor.scatter` becomes a `rocq.scatter`. So does a `tensor.insert_slice`
    that has strides, an offset from data, or a tied argument as its destination.
    Any other one selects between its operands, and so fuses as an elementwise op.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect",
                           "::rocq::RocqDialect"];
}

def NormalizePass : Pass<"rocq-normalize", "::mlir::ModuleOp"> {
  let summary = "Spell constants and math as later passes take them";
  let description = [{
    A `dense_resource` constant becomes a `dense` one, and `math.sincos` a sine
    and a cosine.
  }];
}

def SplitReductionsPass : Pass<"rocq-split-reductions", "::mlir::ModuleOp"> {
  let summary = "Spread a long reduction with few results over the device";
  let description = [{
    A first stage reduces rows, or chunks of a long row, side by side, and a
    second folds their results in a fixed order.
    [Fusion](fusion.md#long-reductions) gives the rules.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect"];
}

def ChooseSparsityPass : Pass<"rocq-choose-sparsity", "::mlir::ModuleOp"> {
  let summary = "Make a dense weight 2:4 where that pays";
  let description = [{
    Looks at each matmul whose weight has a known compliance: it is a constant,
    or an argument with `rocq.compliance`. The weight goes through
    `rocq.sparsify` if all of these hold, and a remark gives the reason either
    way.

    - It complies fully; or pruning is allowed and it reaches the threshold.
    - The matmul pins no tiling and no instruction.
    - The sparse instruction pads K by at most an eighth more than the dense.
    - The cost model gives a gain of 5% or more. A dynamic M is modelled at 1,
      16, 512 and 8192 rows, by the geometric mean. An argument that is not a
      `rocq.weight` also pays for being compressed in every call.

    Pruning is a warning, which states the error that it adds. An argument that
    goes sparse gets a `rocq.check` of the compliance that it claims.
  }];
  let options = [
    Option<"allowPruning", "allow-pruning", "bool", "false",
           "Prune weights that nearly comply with 2:4">,
    Option<"threshold", "threshold", "double", "-1",
           "The compliance from which to prune; by default the device's">,
  ];
  let dependentDialects = ["::rocq::RocqDialect"];
}

def InsertChecksPass : Pass<"rocq-insert-checks", "::mlir::ModuleOp"> {
  let summary = "State what the ops need of a call";
  let description = [{
    Adds a `rocq.require` for each rule about sizes that the types leave open,
    and a `rocq.check` for each mask, set of 2:4 indices, list of row counts and
    index that is read from a tensor. A rule that no call could meet is an
    error. [Compiling](compiling.md#what-a-call-is-held-to) lists the rules.

    `--rocq-fuse` forgets operands that only give a size, and so runs this pass
    first.

    Importing and folding erase ops too, so an `early` run comes before them. It
    leaves out indices, data and the limits of kernels, and it leaves alone a
    function whose shapes cannot be derived yet.
  }];
  let options = [
    Option<"early", "early", "bool", "false",
           "State only the rules that folding could erase">,
  ];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::tensor::TensorDialect",
    "::rocq::RocqDialect"];
}

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_PASSES_TD
