//===- Requirement.td - A rule about sizes -----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_REQUIREMENT_TD
#define ROCQ_DIALECT_REQUIREMENT_TD

include "mlir/IR/OpBase.td"

// What `rocq.require` and `rocq_plan.require` share.

def RequirementSizesAttr : ConfinedAttr<AffineMapAttr, [AttrConstraint<
    CPred<[{::llvm::cast<::mlir::AffineMapAttr>($_self).getValue().getNumDims() == 0 &&
            ::llvm::cast<::mlir::AffineMapAttr>($_self).getValue().getNumResults() >= 2}]>,
    "from symbols to two or more sizes">]>;

def RequirementRelationAttr : StringBasedAttr<
    CPred<[{::llvm::isa<::mlir::StringAttr>($_self) && ::llvm::is_contained(
              {"equal", "at_most", "at_least", "multiple_of"},
              ::llvm::cast<::mlir::StringAttr>($_self).getValue())}]>,
    "equal, at_most, at_least or multiple_of">;

def Requirement {
  dag fields = (ins RequirementRelationAttr:$relation,
                    RequirementSizesAttr:$sizes, DenseI32ArrayAttr:$arguments,
                    DenseI32ArrayAttr:$axes, StrAttr:$rule);
  string format = [{
    $relation $sizes `arguments` $arguments `axes` $axes $rule attr-dict
  }];
  Trait hasAxisForEachArgument = PredOpTrait<"each argument has an axis",
      CPred<"getArguments().size() == getAxes().size()">>;
}

#endif // ROCQ_DIALECT_REQUIREMENT_TD
