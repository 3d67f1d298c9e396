// RUN: rocq-opt %s --split-input-file --verify-diagnostics

func.func @rejects_an_unknown_instruction(%a: vector<2xi32>, %c: vector<4xf32>) {
  // expected-error @+1 {{unknown matrix instruction 'banana'}}
  rocq_tile.mma <banana, f16, f16> %a, %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
}

// -----

func.func @rejects_a_type_that_it_does_not_read(%a: vector<2xi32>, %c: vector<4xf32>) {
  // expected-error @+1 {{v_mfma_f32_16x16x16_f16 does not multiply f16 by bf16}}
  rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, bf16> %a, %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
}

// -----

func.func @rejects_types_that_its_name_denies(%a: vector<2xi32>, %c: vector<4xf32>) {
  // expected-error @+1 {{v_mfma_f32_16x16x32_fp8_bf8 does not multiply bf8 by fp8}}
  rocq_tile.mma <v_mfma_f32_16x16x32_fp8_bf8, bf8, fp8> %a, %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
}

// -----

module attributes {rocq.target = "gfx942"} {
  func.func @rejects_another_chip(%a: vector<4xi32>, %c: vector<4xf32>) {
    // expected-error @+1 {{v_mfma_f32_16x16x32_f16 is no instruction of gfx942}}
    rocq_tile.mma <v_mfma_f32_16x16x32_f16, f16, f16> %a, %a, %c : vector<4xi32>, vector<4xi32>, vector<4xf32>
    return
  }
}

// -----

func.func @rejects_a_short_operand(%a: vector<4xi32>, %c: vector<4xf32>) {
  // expected-error @+1 {{takes 6 dwords a lane as b, for 32 values of fp6, not 4}}
  rocq_tile.mma <v_mfma_scale_f32_16x16x128_f8f6f4, fp4, fp6> %a, %a, %c : vector<4xi32>, vector<4xi32>, vector<4xf32>
  return
}

// -----

func.func @rejects_few_accumulators(%a: vector<4xi32>, %c: vector<4xf32>) {
  // expected-error @+1 {{accumulates in 'vector<16xf32>', not 'vector<4xf32>'}}
  rocq_tile.mma <v_mfma_f32_32x32x16_f16, f16, f16> %a, %a, %c : vector<4xi32>, vector<4xi32>, vector<4xf32>
  return
}

// -----

func.func @rejects_missing_indices(%a: vector<2xi32>, %b: vector<4xi32>, %c: vector<4xf32>) {
  // expected-error @+1 {{is sparse, and needs indices}}
  rocq_tile.mma <v_smfmac_f32_16x16x32_f16, f16, f16> %a, %b, %c : vector<2xi32>, vector<4xi32>, vector<4xf32>
  return
}

// -----

func.func @rejects_a_scale(%a: vector<2xi32>, %s: i32, %c: vector<4xf32>) {
  // expected-error @+1 {{v_mfma_f32_16x16x16_f16 takes no scales}}
  rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a scale %s[0], %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
  return
}

// -----

func.func @rejects_a_pin_past_the_file(%a: vector<2xi32>, %c: vector<4xf32>) {
  // expected-error @+1 {{writes 4 AGPRs from an even one up to 252, not from 254}}
  rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %a, %c {agpr = 254 : i32} : vector<2xi32>, vector<2xi32>, vector<4xf32>
  return
}

// -----

func.func @rejects_an_integer_sum_of_floats(%d: !llvm.ptr<8>, %i: i32, %x: f32) {
  // expected-error @+1 {{add takes i32 or i64, not 'f32'}}
  rocq_tile.atomic_rmw add %x, %d[%i] relaxed device : f32
  return
}

// -----

func.func @rejects_a_relaxed_fence() {
  // expected-error @+1 {{must acquire, release or do both}}
  rocq_tile.fence relaxed device
  return
}
