//===- TileSchedulingOps.td - Copies, waits and hints ------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_IR_TILESCHEDULINGOPS_TD
#define ROCQ_DIALECT_TILE_IR_TILESCHEDULINGOPS_TD

include "rocq/Dialect/Tile/IR/TileMatrixOps.td"

def Tile_OpaqueCopyOp : Tile_Op<"opaque_copy", [Pure, SameOperandsAndResultType]> {
  let summary = "The same value in a VGPR, which LLVM cannot see through";
  let description = [{
    An instruction of CDNA takes one scalar operand at most. With a second
    constant copied so, `x & mask | constant` is one instruction. And
    accumulators that start from an opaque zero stay whole: LLVM splits a vector
    that a loop carries into its elements if it starts from a constant.

    ```mlir
    %opaque = rocq_tile.opaque_copy %constant : i32
    ```
  }];
  let arguments = (ins AnyTypeOf<[I32, F32, Tile_Accumulators]>:$value);
  let results = (outs AnyTypeOf<[I32, F32, Tile_Accumulators]>:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Tile_LoadToLdsOp : Tile_Op<"load_to_lds",
    [MemoryEffects<[MemRead<Tile_DeviceMemory>, MemWrite<Tile_Lds>]>]> {
  let summary = "Starts a copy of 16 bytes a lane from device memory to LDS";
  let description = [{
    Lane l writes at `lds_offset + 16 * l`, where `lds_offset` is the same in
    all lanes. The source is that of `rocq_tile.load`. `skip` is added to both
    addresses for free.

    The token must reach a `rocq_tile.await`, and until then nothing may touch
    those bytes of LDS. Only `--rocq-tile-count-waits` takes the token away.

    ```mlir
    %token = rocq_tile.load_to_lds %descriptor[%lane + %step] to %slot skip 1024
        : !rocq_tile.token
    ```
  }];
  let arguments = (ins Tile_Descriptor:$descriptor, I32:$offset,
      I32:$uniform_offset, I32:$lds_offset,
      ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<4095>]>:$skip);
  let results = (outs Optional<Tile_Token>:$token);
  let assemblyFormat = [{
    $descriptor `[` $offset `+` $uniform_offset `]` `to` $lds_offset `skip` $skip
    attr-dict (`:` qualified(type($token))^)?
  }];
  let builders = [OpBuilder<(ins "::mlir::Value":$descriptor,
      "::mlir::Value":$offset, "::mlir::Value":$uniformOffset,
      "::mlir::Value":$ldsOffset, "uint32_t":$skip), [{
    build($_builder, $_state, $_builder.getType<TokenType>(), descriptor, offset,
          uniformOffset, ldsOffset, skip);
  }]>];
  let extraClassDeclaration = [{
    /// What a wave copies. Every chip that has the instruction has 64 lanes.
    static constexpr int waveBytes = 64 * 16;
  }];
}

def Tile_NullTokenOp : Tile_Op<"null_token", [Pure]> {
  let summary = "The token of no copy";
  let description = [{
    It is for a path that starts no copy, where another path does.

    ```mlir
    %none = rocq_tile.null_token
    ```
  }];
  let results = (outs Tile_Token:$token);
  let assemblyFormat = "attr-dict";
}

def Tile_AwaitOp : Tile_Op<"await", [MemoryEffects<[MemWrite<Tile_Lds>]>]> {
  let summary = "Waits for copies to LDS";
  let description = [{
    The wave can then read what they copied, and other waves can after the next
    barrier. A token may be awaited more than once.

    ```mlir
    rocq_tile.await %first, %second
    ```
  }];
  let arguments = (ins Variadic<Tile_Token>:$tokens);
  let assemblyFormat = "attr-dict ($tokens^)?";
}

def Tile_WaitCountOp : Tile_Op<"wait_count", [Tile_Synchronizes]> {
  let summary = "Waits until at most `count` loads are in flight";
  let description = [{
    Loads from device memory return in order, copies to LDS among them.
    `--rocq-tile-count-waits` makes this op of `rocq_tile.await`, as the last
    step before the lowering: to remove or move a load after that is a race.

    ```mlir
    rocq_tile.wait_count 12
    ```
  }];
  let arguments = (ins
      ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<63>]>:$count);
  let assemblyFormat = "$count attr-dict";
  let extraClassDeclaration = [{ static constexpr int maxCount = 63; }];
}

def Tile_SchedBarrierOp : Tile_Op<"sched_barrier",
                                  [MemoryEffects<[MemWrite<Tile_Schedule>]>]> {
  let summary = "LLVM schedules no instruction across this point";
  let description = [{
    It ends a phase, for `--rocq-tile-spread` and `--rocq-tile-interleave`.

    ```mlir
    rocq_tile.sched_barrier
    ```
  }];
  let assemblyFormat = "attr-dict";
}

#endif // ROCQ_DIALECT_TILE_IR_TILESCHEDULINGOPS_TD
