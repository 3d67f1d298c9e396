//===- TileOps.td - Memory, lanes and element codes --------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_IR_TILEOPS_TD
#define ROCQ_DIALECT_TILE_IR_TILEOPS_TD

include "rocq/Dialect/Tile/IR/TileAtomicOps.td"
include "rocq/Dialect/Tile/IR/TileBase.td"
include "rocq/Dialect/Tile/IR/TileCodecOps.td"
include "rocq/Dialect/Tile/IR/TileMatrixOps.td"
include "rocq/Dialect/Tile/IR/TileSchedulingOps.td"

//===----------------------------------------------------------------------===//
// Device memory
//===----------------------------------------------------------------------===//

def Tile_DescriptorOp : Tile_Op<"descriptor", [Pure]> {
  let summary = "A range of device memory that accesses cannot leave";
  let description = [{
    The descriptor starts `offset` bytes after `base`. Its `size` is signed, and is
    clamped to [0, 2^31 - 1]. All three must be the same in every lane. Lanes
    address a descriptor with 32 bits, so a workgroup reaches its part of a tensor
    of any size by opening a descriptor there.

    ```mlir
    %descriptor = rocq_tile.descriptor %pointer[%offset] size %size
    ```
  }];
  let arguments = (ins Tile_GlobalPointer:$base, I64:$offset, I64:$size);
  let results = (outs Tile_Descriptor:$descriptor);
  let assemblyFormat = "$base `[` $offset `]` `size` $size attr-dict";
}

def Tile_LoadOp : Tile_Op<"load", [MemoryEffects<[MemRead<Tile_DeviceMemory>]>]> {
  let summary = "Reads up to 16 bytes a lane from a descriptor";
  let description = [{
    A lane whose `offset` lies outside the descriptor reads zeros; 0x80000000 masks
    a lane in any descriptor. `uniform_offset` is the same in every lane, and must
    keep the other lanes inside: chips differ on whether they check it.

    A `coherent` access goes past the caches that workgroups do not share. Such a
    load sees such a store of any workgroup, once that store has completed.

    ```mlir
    %run = rocq_tile.load %descriptor[%lane + %step] nontemporal : vector<4xi32>
    ```
  }];
  let arguments = (ins Tile_Descriptor:$descriptor, I32:$offset,
                       Optional<I32>:$uniform_offset, UnitAttr:$nontemporal,
                       UnitAttr:$coherent);
  let results = (outs Tile_Bytes:$result);
  let assemblyFormat = [{
    $descriptor `[` $offset (`+` $uniform_offset^)? `]`
    oilist(`nontemporal` $nontemporal | `coherent` $coherent) attr-dict
    `:` type($result)
  }];
}

def Tile_ScalarLoadOp : Tile_Op<"scalar_load", [NoMemoryEffect]> {
  let summary = "Reads one i32 for all lanes, of memory that does not change";
  let description = [{
    The offset counts bytes, and is the same in all lanes. Nothing checks it.

    ```mlir
    %page = rocq_tile.scalar_load %table[%offset]
    ```
  }];
  let arguments = (ins Tile_GlobalPointer:$base, I64:$offset);
  let results = (outs I32:$result);
  let assemblyFormat = "$base `[` $offset `]` attr-dict";
}

def Tile_StoreOp : Tile_Op<"store", [MemoryEffects<[MemWrite<Tile_DeviceMemory>]>]> {
  let summary = "Writes up to 16 bytes a lane to a descriptor";
  let description = [{
    The offsets and the flags are those of `rocq_tile.load`. A lane outside the
    descriptor writes nothing.

    ```mlir
    rocq_tile.store %run, %descriptor[%lane] : vector<8xbf16>
    ```
  }];
  let arguments = (ins Tile_Bytes:$value, Tile_Descriptor:$descriptor, I32:$offset,
                       Optional<I32>:$uniform_offset, UnitAttr:$nontemporal,
                       UnitAttr:$coherent);
  let assemblyFormat = [{
    $value `,` $descriptor `[` $offset (`+` $uniform_offset^)? `]`
    oilist(`nontemporal` $nontemporal | `coherent` $coherent) attr-dict
    `:` type($value)
  }];
}

//===----------------------------------------------------------------------===//
// Between lanes
//===----------------------------------------------------------------------===//

def Tile_LdsReadOp : Tile_Op<"lds_read", [MemoryEffects<[MemRead<Tile_Lds>]>]> {
  let summary = "Reads up to 16 bytes a lane from LDS";
  let description = [{
    A kernel has one arena, whose size is its attribute `rocq_tile.lds_bytes`.
    `offset` counts bytes, and is a multiple of the access's size (of 16, for
    12 bytes).

    ```mlir
    %fragment = rocq_tile.lds_read [%offset] : vector<4xi32>
    ```
  }];
  let arguments = (ins I32:$offset);
  let results = (outs Tile_Bytes:$result);
  let assemblyFormat = "` ` `[` $offset `]` attr-dict `:` type($result)";
}

def Tile_LdsWriteOp : Tile_Op<"lds_write", [MemoryEffects<[MemWrite<Tile_Lds>]>]> {
  let summary = "Writes up to 16 bytes a lane to LDS";
  let description = [{
    ```mlir
    rocq_tile.lds_write %sum, [%offset] : f32
    ```
  }];
  let arguments = (ins Tile_Bytes:$value, I32:$offset);
  let assemblyFormat = "$value `,` ` ` `[` $offset `]` attr-dict `:` type($value)";
}

def Tile_BarrierOp : Tile_Op<"barrier", [Tile_Synchronizes]> {
  let summary = "Waits for the workgroup's waves and their LDS accesses";
  let description = [{
    What any wave wrote to LDS before it, all waves can read after it. Accesses
    to device memory stay in flight, and so do copies that were not awaited.

    On CDNA, a wave goes straight on if `skip`, which all its lanes agree on, is
    not 0. It must then meet the others at another barrier. Unlike a branch, this
    leaves LLVM no block to sink other work into.

    ```mlir
    rocq_tile.barrier skip %late
    ```
  }];
  let arguments = (ins Optional<I32>:$skip);
  let assemblyFormat = "(`skip` $skip^)? attr-dict";
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, ::mlir::Value()); }]>];
}

def Tile_ShuffleXorOp : Tile_Op<"shuffle_xor", [Tile_Convergent, SameOperandsAndResultType]> {
  let summary = "The value that another lane of the wave holds";
  let description = [{
    Lane l receives the value of lane `l ^ distance`, which must be active.
    `distance` is a power of two below the wave's size.

    ```mlir
    %other = rocq_tile.shuffle_xor %sum, 4 : f32
    ```
  }];
  let arguments = (ins AnyTypeOf<[I32, F32]>:$value,
      ConfinedAttr<I32Attr, [IntPowerOf2, IntMaxValue<32>]>:$distance);
  let results = (outs AnyTypeOf<[I32, F32]>:$result);
  let assemblyFormat = "$value `,` $distance attr-dict `:` type($value)";
}

#endif // ROCQ_DIALECT_TILE_IR_TILEOPS_TD
