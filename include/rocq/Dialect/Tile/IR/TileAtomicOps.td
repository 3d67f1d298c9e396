//===- TileAtomicOps.td - Atomics and fences ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_IR_TILEATOMICOPS_TD
#define ROCQ_DIALECT_TILE_IR_TILEATOMICOPS_TD

include "mlir/IR/EnumAttr.td"
include "rocq/Dialect/Tile/IR/TileBase.td"

class Tile_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::rocq::tile";
}

def Tile_Ordering : Tile_Enum<"Ordering", "memory ordering", [
  I32EnumAttrCase<"Relaxed", 0, "relaxed">,
  I32EnumAttrCase<"Acquire", 1, "acquire">,
  I32EnumAttrCase<"Release", 2, "release">,
  I32EnumAttrCase<"AcquireRelease", 3, "acq_rel">]>;

def Tile_Scope : Tile_Enum<"Scope", "memory scope", [
  I32EnumAttrCase<"Workgroup", 0, "workgroup">,
  I32EnumAttrCase<"Device", 1, "device">,
  I32EnumAttrCase<"System", 2, "system">]>;

// Spelled as LLVM's buffer intrinsics are.
def Tile_AtomicKind : Tile_Enum<"AtomicKind", "atomic operation", [
  I32EnumAttrCase<"Swap", 0, "swap">,
  I32EnumAttrCase<"Add", 1, "add">,
  I32EnumAttrCase<"And", 2, "and">,
  I32EnumAttrCase<"Or", 3, "or">,
  I32EnumAttrCase<"Xor", 4, "xor">,
  I32EnumAttrCase<"SignedMin", 5, "smin">,
  I32EnumAttrCase<"SignedMax", 6, "smax">,
  I32EnumAttrCase<"UnsignedMin", 7, "umin">,
  I32EnumAttrCase<"UnsignedMax", 8, "umax">,
  I32EnumAttrCase<"FloatAdd", 9, "fadd">]>;

def Tile_AtomicRmwOp : Tile_Op<"atomic_rmw", [Tile_Synchronizes,
                                              AllTypesMatch<["value", "old"]>]> {
  let summary = "Updates a word of device memory atomically";
  let description = [{
    Each lane combines `value` with the word at its `offset`, a multiple of the
    word's size, and gets the old word. A lane outside the descriptor changes
    nothing, and gets zero. `fadd` takes f32, and the other kinds i32 or i64.

    The update is atomic among the threads of `scope`. A releasing `ordering`
    puts a `rocq_tile.fence` before it, and an acquiring one puts one after it.

    ```mlir
    %ticket = rocq_tile.atomic_rmw add %one, %counters[%offset] acq_rel device : i32
    ```
  }];
  let arguments = (ins Tile_AtomicKind:$kind, AnyTypeOf<[I32, I64, F32]>:$value,
                       Tile_Descriptor:$descriptor, I32:$offset,
                       Tile_Ordering:$ordering, Tile_Scope:$scope);
  let results = (outs AnyTypeOf<[I32, I64, F32]>:$old);
  let assemblyFormat = [{
    $kind $value `,` $descriptor `[` $offset `]` $ordering $scope attr-dict
    `:` type($value)
  }];
  let hasVerifier = 1;
}

def Tile_AtomicCasOp : Tile_Op<"atomic_cas", [Tile_Synchronizes,
    AllTypesMatch<["expected", "value", "old"]>]> {
  let summary = "Compares and swaps a word of device memory atomically";
  let description = [{
    Each lane gets the old word, and writes `value` if that word is `expected`.
    All else is as in `rocq_tile.atomic_rmw`.

    ```mlir
    %old = rocq_tile.atomic_cas %free to %taken, %locks[%offset] acquire device : i32
    ```
  }];
  let arguments = (ins AnyTypeOf<[I32, I64]>:$expected,
                       AnyTypeOf<[I32, I64]>:$value,
                       Tile_Descriptor:$descriptor, I32:$offset,
                       Tile_Ordering:$ordering, Tile_Scope:$scope);
  let results = (outs AnyTypeOf<[I32, I64]>:$old);
  let assemblyFormat = [{
    $expected `to` $value `,` $descriptor `[` $offset `]` $ordering $scope
    attr-dict `:` type($value)
  }];
}

def Tile_FenceOp : Tile_Op<"fence", [Tile_Synchronizes]> {
  let summary = "Orders the wave's accesses to memory, as others see them";
  let description = [{
    What a wave wrote before a `release` is visible to a wave of the same `scope`
    after its `acquire`, if an atomic or a barrier puts the one before the other.

    Releases chain: after `release workgroup` in every wave and a barrier, one
    wave can release for them all in a wider scope.

    ```mlir
    rocq_tile.fence release device
    ```
  }];
  let arguments = (ins Tile_Ordering:$ordering, Tile_Scope:$scope);
  let assemblyFormat = "$ordering $scope attr-dict";
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_TILE_IR_TILEATOMICOPS_TD
