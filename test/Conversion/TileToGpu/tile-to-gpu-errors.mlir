// RUN: rocq-opt %s --rocq-set-target=target=gfx1201 --convert-tile-to-gpu --split-input-file --verify-diagnostics

func.func @outside_a_kernel() {
  // expected-error @+1 {{cannot be lowered here for gfx1201}}
  rocq_tile.barrier
  return
}

// -----

gpu.module @kernels {
  gpu.func @past_the_wave(%x: i32) -> i32 {
    // expected-error @+1 {{cannot be lowered here for gfx1201}}
    %y = rocq_tile.shuffle_xor %x, 32 : i32
    gpu.return %y : i32
  }
}

// -----

gpu.module @kernels {
  // expected-error @+1 {{needs from 1 to 65536 bytes of LDS on gfx1201, not 65540}}
  gpu.func @too_much_lds() kernel attributes {rocq_tile.lds_bytes = 65540} {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @codes_do_not_fit(%x: vector<16xf32>) {
    // expected-error @+1 {{has 4 dwords, but 16 codes of e2m3 take 3}}
    %codes = rocq_tile.encode <e2m3> %x : vector<16xf32> -> vector<4xi32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @too_wide(%window: !llvm.ptr<8>, %offset: i32) {
    // expected-error @+1 {{number or vector of 1, 2, 4, 8, 12 or 16 bytes}}
    %run = rocq_tile.load %window[%offset] : vector<8xi32>
    gpu.return
  }
}
