//===- ScatterOps.td - Writing into a tensor ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_SCATTEROPS_TD
#define ROCQ_DIALECT_ROCQ_IR_SCATTEROPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/IR/BuiltinAttributes.td"
include "rocq/Dialect/Rocq/IR/RocqBase.td"

def Rocq_AnyTensor : AnyTypeOf<[Rocq_QuantizedType, AnyRankedTensor]>;

def Rocq_ScatterOp : Rocq_Op<"scatter", [Pure, AttrSizedOperandSegments,
    RangedTypesMatchWith<"the results have the destinations' types",
                         "destinations", "results", "$_self">]> {
  let summary = "Tensors with some of their elements replaced";
  let description = [{
    Each element of a source replaces one of its destination. `map` takes the
    element's coordinates, and then its element of each tensor of `indices`, to
    the coordinates in the destination. A tensor of indices has the first few
    axes of the sources, or none. All sources have one shape, and all
    destinations one rank. No two elements may go to one place.

    With `skip`, an element that has an index of -1 is left out. Any other
    negative index, and a place outside the destination, writes nothing and fails
    the call.

    A quantized source has its destination's format, whose blocks have one row,
    and its rows go whole. The op works in place if the destination is not used
    again, and is computed in the call or is an argument marked `rocq.tied`.

    This writes keys and values to caches with pages of 16:

    ```mlir
    %new:2 = rocq.scatter %k, %v into %keys, %values at %slots skip by affine_map<(t, h, d, slot) -> (slot floordiv 16, slot mod 16, h, d)> : tensor<?x8x128xbf16>, tensor<?x8x128xbf16> into tensor<?x16x8x128xbf16>, tensor<?x16x8x128xbf16> at tensor<?xi32>
    ```
  }];
  let arguments = (ins Variadic<Rocq_AnyTensor>:$sources,
      Variadic<Rocq_AnyTensor>:$destinations,
      Variadic<RankedTensorOf<[I8, I16, I32, I64]>>:$indices, AffineMapAttr:$map,
      UnitAttr:$skip);
  let results = (outs Variadic<Rocq_AnyTensor>:$results);
  let assemblyFormat = [{
    $sources `into` $destinations (`at` $indices^)? (`skip` $skip^)? `by` $map
    attr-dict `:` type($sources) `into` type($destinations) (`at` type($indices)^)?
  }];
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_ROCQ_IR_SCATTEROPS_TD
