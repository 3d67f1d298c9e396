// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-block-distribute \
// RUN:   --split-input-file --verify-diagnostics

gpu.module @kernels {
  gpu.func @no_layout() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    // expected-error @+1 {{--rocq-block-assign-layouts gives it one}}
    %a = rocq_block.iota 0 : tensor<64x1xi32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @layout_for_short_waves() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    // expected-error @+1 {{has a layout for 1 waves of 2 lanes, but the kernel has 1 of 64}}
    %a = rocq_block.iota 0 : tensor<2x1xi32, #rocq_block.layout<lane = [[1, 0]]>>
    gpu.return
  }
}

// -----

#rows = #rocq_block.layout<lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>
#other = #rocq_block.layout<lane = [[2, 0], [1, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>
gpu.module @kernels {
  gpu.func @conversion_between_lanes() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.iota 0 : tensor<64x1xi32, #rows>
    // expected-error @+1 {{moves elements between lanes; run --rocq-block-stage-in-lds first}}
    %b = rocq_block.convert_layout %a : tensor<64x1xi32, #rows> -> tensor<64x1xi32, #other>
    gpu.return
  }
}

// -----

#rows = #rocq_block.layout<lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>
!lds = !rocq_block.lds<64x1xi32, #rocq_block.layout<offset = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>>
gpu.module @kernels {
  gpu.func @no_offset() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %buffer = rocq_block.alloc : !lds
    // expected-error @+1 {{--rocq-block-allocate-lds gives it one}}
    %a = rocq_block.read %buffer[0, 0] : !lds -> tensor<64x1xi32, #rows>
    gpu.return
  }
}

// -----

!lds = !rocq_block.lds<64x1xi32, #rocq_block.layout<offset = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>>
gpu.module @kernels {
  gpu.func @copy_without_the_instruction(%p: !llvm.ptr<1>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : <[64, 1], i32>
    %buffer = rocq_block.alloc at 0 : !lds
    // expected-error @+1 {{needs loads straight to LDS, which gfx942 lacks}}
    %token = rocq_block.copy %x[0, 0] to %buffer : <[64, 1], i32> -> !lds
    gpu.return
  }
}

// -----

#rows = #rocq_block.layout<lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>
gpu.module @kernels {
  gpu.func @half_a_byte(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : <[64, 2], i4>
    // expected-error @+1 {{must move whole bytes}}
    %a = rocq_block.load %x[0, 0] : <[64, 2], i4> -> tensor<64x1xi4, #rows>
    gpu.return
  }
}

// -----

#pairs = #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>
gpu.module @kernels {
  gpu.func @odd_column(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 1] : <[64, 8], i32>
    // expected-error @+1 {{starts at column 3 of its matrix, which is not a multiple of 2}}
    %a = rocq_block.load %x[0, 2] : <[64, 8], i32> -> tensor<64x2xi32, #pairs>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @view_from_a_loop(%p: !llvm.ptr<1>, %n: i32) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : <[1, 1], i8>
    // expected-error @+1 {{cannot carry a view or a buffer}}
    %y = scf.for %i = %n to %n step %n iter_args(%z = %x) -> !rocq_block.view<[1, 1], i8> : i32 {
      scf.yield %z : !rocq_block.view<[1, 1], i8>
    }
    gpu.return
  }
}

// -----

#rows = #rocq_block.layout<lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>
gpu.module @kernels {
  gpu.func @op_on_tensors() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.iota 0 : tensor<64x1xi32, #rows>
    // expected-error @+1 {{cannot be distributed to lanes}}
    %b = tensor.empty() : tensor<64x1xi32, #rows>
    gpu.return
  }
}

// -----

#fragment = #rocq_block.layout<register = [[0, 1], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 4], [0, 8]]>
gpu.module @kernels {
  gpu.func @no_vectors() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = arith.constant dense<1.0> : tensor<16x16xf16, #fragment>
    %c = arith.constant dense<0.0> : tensor<16x16xf32, #fragment>
    // expected-error @+1 {{has no vectors; run --rocq-block-assign-layouts}}
    %d = rocq_block.mma %a, %a, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 1]>
        : tensor<16x16xf16, #fragment>, tensor<16x16xf16, #fragment> -> tensor<16x16xf32, #fragment>
    gpu.return
  }
}

// -----

#fragment = #rocq_block.layout<register = [[0, 1], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 4], [0, 8]]>
#deep = #rocq_block.layout<register = [[0, 1], [0, 2], [0, 4]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 8], [0, 16]]>
gpu.module @kernels {
  gpu.func @instruction_of_another_chip() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = arith.constant dense<1.0> : tensor<16x32xf16, #deep>
    %c = arith.constant dense<0.0> : tensor<16x16xf32, #fragment>
    // expected-error @+1 {{needs v_mfma_f32_16x16x32_f16, which gfx942 lacks}}
    %d = rocq_block.mma %a, %a, %c by <"v_mfma_f32_16x16x32_f16", waves = [1, 1], vector = [8, 8]>
        : tensor<16x32xf16, #deep>, tensor<16x32xf16, #deep> -> tensor<16x16xf32, #fragment>
    gpu.return
  }
}

// -----

#fragment = #rocq_block.layout<register = [[0, 1], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 4], [0, 8]]>
#deep = #rocq_block.layout<register = [[0, 1], [0, 2], [0, 4]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 8], [0, 16]]>
gpu.module @kernels {
  gpu.func @fp8_of_another_chip() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = arith.constant dense<1.0> : tensor<16x32xf8E4M3FN, #deep>
    %c = arith.constant dense<0.0> : tensor<16x16xf32, #fragment>
    // expected-error @+1 {{has 'f8E4M3FN', but gfx942 reads 'f8E4M3FNUZ'}}
    %d = rocq_block.mma %a, %a, %c by <"v_mfma_f32_16x16x32_fp8_fp8", waves = [1, 1], vector = [8, 8]>
        : tensor<16x32xf8E4M3FN, #deep>, tensor<16x32xf8E4M3FN, #deep> -> tensor<16x16xf32, #fragment>
    gpu.return
  }
}

// -----

#eights = #rocq_block.layout<register = [[0, 1], [0, 2], [0, 4]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>
gpu.module @kernels {
  gpu.func @no_recipe() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = arith.constant dense<1.0> : tensor<64x8xf4E2M1FN, #eights>
    // expected-error @+1 {{has no recipe on gfx942 from mxfp4 to 'f32'}}
    %b = rocq_block.widen <mxfp4> %a[0, 0] : tensor<64x8xf4E2M1FN, #eights> -> tensor<64x8xf32, #eights>
    gpu.return
  }
}

// -----

#rows = #rocq_block.layout<lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>
gpu.module @kernels {
  gpu.func @short_vectors() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = arith.constant dense<1.0> : tensor<64x1xf32, #rows>
    // expected-error @+1 {{neighbouring columns of a block, but it holds 1}}
    %q:2 = rocq_block.quantize <mxfp4> %x
        : tensor<64x1xf32, #rows> -> tensor<64x1xf4E2M1FN, #rows>, tensor<64x1xf8E8M0FNU, #rows>
    gpu.return
  }
}
