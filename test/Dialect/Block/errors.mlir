// RUN: rocq-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected register, lane, wave or offset}}
#bad = #rocq_block.layout<thread = [[0, 1]]>

// -----

// expected-error @+1 {{expected a row and a column below 65536}}
#bad = #rocq_block.layout<lane = [[0, 1, 2]]>

// -----

// expected-error @+1 {{'v_banana' is no matrix instruction}}
#bad = #rocq_block.mma<"v_banana", waves = [1, 1]>

// -----

// expected-error @+1 {{waves must be two powers of two, up to 32}}
#bad = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [3, 1]>

// -----

// expected-error @+1 {{vector must be two powers of two, up to 64}}
#bad = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1], vector = [4]>

// -----

// expected-error @+1 {{phase must be three positive sizes}}
#bad = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1], phase = [16, 16, 0]>

// -----

// expected-error @+1 {{a view has 2 sizes, not 3}}
!bad = !rocq_block.view<[2, 4, 8], f32>

// -----

// expected-error @+1 {{a view holds integers or floats of 1 to 8, 16, 32 or 64 bits, not 'index'}}
!bad = !rocq_block.view<[2, 4], index>

// -----

// expected-error @+1 {{a panel must give each element one offset}}
!bad = !rocq_block.view<[2, 4], f32, panel = #rocq_block.layout<offset = [[0, 1], [0, 1]]>>

// -----

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0]]>
// expected-error @+1 {{a buffer has 2 sizes, not 1}}
!bad = !rocq_block.lds<8xf32, #order>

// -----

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0]]>
// expected-error @+1 {{the sides of a buffer are from 1 to 65536}}
!bad = !rocq_block.lds<0x4xf32, #order>

// -----

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0]]>
// expected-error @+1 {{the layout must give each of 4x4 elements one offset}}
!bad = !rocq_block.lds<4x4xf32, #order>

// -----

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0]]>
// expected-error @+1 {{six-bit elements, and no others, have a low_plane}}
!bad = !rocq_block.lds<2x4xf6E2M3FN, #order>

// -----

func.func @tile_of_rank_1() {
  // expected-error @+1 {{must be tile: a static tensor of rank 2}}
  %0 = rocq_block.iota 0 : tensor<8xi32>
  return
}

// -----

#down = #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [2, 0]]>
func.func @layout_that_covers_too_little() {
  // expected-error @+1 {{with no layout or one that covers it}}
  %0 = rocq_block.iota 0 : tensor<8x2xi32, #down>
  return
}

// -----

func.func @negative_index(%x: !rocq_block.view<[8, 8], f32>) {
  // expected-error @+1 {{has the index -8, but may have 0 to 2^31 - 1}}
  %0 = rocq_block.load %x[-8, 0] : <[8, 8], f32> -> tensor<8x8xf32>
  return
}

// -----

func.func @load_of_another_element(%x: !rocq_block.view<[8, 8], f32>) {
  // expected-error @+1 {{cannot change the element type from 'f32' to 'i32'}}
  %0 = rocq_block.load %x[0, 0] : <[8, 8], f32> -> tensor<8x8xi32>
  return
}

// -----

func.func @store_of_another_element(%x: !rocq_block.view<[8, 8], f32>, %a: tensor<8x8xf16>) {
  // expected-error @+1 {{cannot change the element type from 'f16' to 'f32'}}
  rocq_block.store %a, %x[0, 0] : tensor<8x8xf16> -> <[8, 8], f32>
  return
}

// -----

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0]]>
func.func @copy_of_another_element(%x: !rocq_block.view<[8, 8], f32>, %lds: !rocq_block.lds<2x4xi8, #order>) {
  // expected-error @+1 {{cannot change the element type from 'f32' to 'i8'}}
  %0 = rocq_block.copy %x[0, 0] to %lds : <[8, 8], f32> -> <2x4xi8, #order>
  return
}

// -----

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0]]>
func.func @unaligned_buffer() {
  // expected-error @+1 {{needs an offset that is a multiple of 16 below 2^31, not 8}}
  %0 = rocq_block.alloc at 8 : <2x4xf32, #order>
  return
}

// -----

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0]]>
func.func @write_between_parts(%a: tensor<8x4xf32>, %lds: !rocq_block.lds<2x4xf32, #order>) {
  // expected-error @+1 {{starts at row 3, which is not a multiple of 2}}
  rocq_block.write %a[3, 0] to %lds : tensor<8x4xf32> -> <2x4xf32, #order>
  return
}

// -----

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0]]>
func.func @read_past_the_end(%lds: !rocq_block.lds<2x4xf32, #order>) {
  // expected-error @+1 {{takes 4 from 2 on, along a side of 4}}
  %0 = rocq_block.read %lds[0, 2] : <2x4xf32, #order> -> tensor<2x4xf32>
  return
}

// -----

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0]]>
func.func @read_at_a_run_time_column(%lds: !rocq_block.lds<2x4xf32, #order>, %i: i32) {
  // expected-error @+1 {{needs a constant column}}
  %0 = rocq_block.read %lds[0, %i] : <2x4xf32, #order> -> tensor<2x2xf32>
  return
}

// -----

#down = #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [2, 0]]>
#across = #rocq_block.layout<register = [[1, 0]], lane = [[0, 1], [2, 0]]>
func.func @slice_of_other_lanes(%a: tensor<4x2xf32, #down>) {
  // expected-error @+1 {{would move elements between lanes}}
  %0 = rocq_block.slice %a[0, 0] : tensor<4x2xf32, #down> -> tensor<4x2xf32, #across>
  return
}

// -----

func.func @insert_at_a_run_time_row(%a: tensor<1x2xf32>, %b: tensor<4x2xf32>, %i: i32) {
  // expected-error @+1 {{needs a constant position}}
  %0 = rocq_block.insert %a into %b[%i, 0] : tensor<1x2xf32> into tensor<4x2xf32>
  return
}

// -----

#down = #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [2, 0]]>
func.func @extract_from_one_lane(%a: tensor<4x2xi32, #down>) {
  // expected-error @+1 {{needs a tile that every lane holds whole}}
  %0 = rocq_block.extract %a[0, 0] : tensor<4x2xi32, #down>
  return
}

// -----

func.func @broadcast_by_three(%a: tensor<4x2xf32>) {
  // expected-error @+1 {{cannot divide a side of 6 into 2 blocks}}
  %0 = rocq_block.broadcast %a : tensor<4x2xf32> -> tensor<4x6xf32>
  return
}

// -----

#down = #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [2, 0]]>
#across = #rocq_block.layout<register = [[1, 0]], lane = [[0, 1], [2, 0]]>
func.func @broadcast_to_other_lanes(%a: tensor<4x2xf32, #down>) {
  // expected-error @+1 {{needs the lanes of}}
  %0 = rocq_block.broadcast %a : tensor<4x2xf32, #down> -> tensor<4x2xf32, #across>
  return
}

// -----

func.func @iota_of_floats() {
  // expected-error @+1 {{gives i32, not 'f32'}}
  %0 = rocq_block.iota 0 : tensor<4x2xf32>
  return
}

// -----

func.func @transpose_that_keeps_the_shape(%a: tensor<4x2xf32>) {
  // expected-error @+1 {{gives 'tensor<2x4xf32>', not 'tensor<4x2xf32>'}}
  %0 = rocq_block.transpose %a : tensor<4x2xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @conversion_of_the_shape(%a: tensor<4x2xf32>) {
  // expected-error @+1 {{can change nothing but the layout}}
  %0 = rocq_block.convert_layout %a : tensor<4x2xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @registers_without_a_layout(%v: vector<2xf32>) {
  // expected-error @+1 {{needs a result with a layout}}
  %0 = rocq_block.from_lanes %v : vector<2xf32> -> tensor<4x2xf32>
  return
}

// -----

#down = #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [2, 0]]>
func.func @too_many_registers(%v: vector<4xf32>) {
  // expected-error @+1 {{has 4 registers, but its layout 2}}
  %0 = rocq_block.from_lanes %v : vector<4xf32> -> tensor<4x2xf32, #down>
  return
}

// -----

#f16 = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1]>
func.func @mma_of_two_depths(%a: tensor<16x16xf16>, %b: tensor<16x32xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{needs M x K and N x K for a result of M x N}}
  %d = rocq_block.mma %a, %b, %c by #f16
      : tensor<16x16xf16>, tensor<16x32xf16> -> tensor<16x16xf32>
  return
}

// -----

#f16 = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1]>
func.func @mma_of_another_element(%a: tensor<16x16xf16>, %b: tensor<16x16xbf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{v_mfma_f32_16x16x16_f16 cannot read 'bf16'}}
  %d = rocq_block.mma %a, %b, %c by #f16
      : tensor<16x16xf16>, tensor<16x16xbf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @mma_of_swapped_operands(%a: tensor<16x32xf8E4M3FN>, %b: tensor<16x32xf8E5M2>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{has the operands of v_mfma_f32_16x16x32_bf8_fp8}}
  %d = rocq_block.mma %a, %b, %c by <"v_mfma_f32_16x16x32_fp8_bf8", waves = [1, 1]>
      : tensor<16x32xf8E4M3FN>, tensor<16x32xf8E5M2> -> tensor<16x16xf32>
  return
}

// -----

#f16 = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1]>
func.func @mma_into_halves(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf16>) {
  // expected-error @+1 {{accumulates in 'f32'}}
  %d = rocq_block.mma %a, %b, %c by #f16
      : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf16>
  return
}

// -----

#f16 = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1]>
func.func @mma_with_integer_scales(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>, %s: tensor<16x1xi32>) {
  // expected-error @+1 {{cannot scale by 'i32'}}
  %d = rocq_block.mma %a scale(%s : tensor<16x1xi32>), %b, %c by #f16
      : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

#f16 = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1]>
func.func @dense_mma_with_indices(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>, %i: tensor<16x16xi2>) {
  // expected-error @+1 {{takes indices if its instruction is sparse, and only then}}
  %d = rocq_block.mma %a, %b indices(%i : tensor<16x16xi2>), %c by #f16
      : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @mma_too_small_for_its_waves(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{multiplies 16x16x16 at a time, but its waves need a multiple of 16x32x16}}
  %d = rocq_block.mma %a, %b, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 2]>
      : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @mma_of_half_a_phase(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{is not a whole number of its phases}}
  %d = rocq_block.mma %a, %b, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 1], phase = [16, 16, 32]>
      : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @mma_with_shallow_phases(%a: tensor<16x16xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{has phases with a K of 8, but its instruction needs a multiple of 16}}
  %d = rocq_block.mma %a, %a, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 1], phase = [16, 16, 8]>
      : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

func.func @mma_with_long_vectors(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{needs equal vectors of at most 4}}
  %d = rocq_block.mma %a, %b, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 1], vector = [8, 8]>
      : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

#f16 = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1]>
#rows = #rocq_block.layout<register = [[0, 1], [0, 2]], lane = [[0, 4], [0, 8], [1, 0], [2, 0], [4, 0], [8, 0]]>
func.func @accumulators_in_other_lanes(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32, #rows>) {
  // expected-error @+1 {{needs accumulators whose layout starts with}}
  %d = rocq_block.mma %a, %b, %c by #f16
      : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32, #rows>
  return
}

// -----

#fragment = #rocq_block.layout<register = [[0, 1], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 4], [0, 8]]>
#rows = #rocq_block.layout<register = [[0, 1], [0, 2]], lane = [[0, 4], [0, 8], [1, 0], [2, 0], [4, 0], [8, 0]]>
func.func @operand_in_other_lanes(%a: tensor<16x16xf16, #rows>, %b: tensor<16x16xf16>, %c: tensor<16x16xf32, #fragment>) {
  // expected-error @+1 {{needs 'tensor<16x16xf16, #rocq_block.layout<register = [[0, 1], [0, 2]], lane = [[1, 0],}}
  %d = rocq_block.mma %a, %b, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 1], vector = [4, 4]>
      : tensor<16x16xf16, #rows>, tensor<16x16xf16> -> tensor<16x16xf32, #fragment>
  return
}

// -----

func.func @arrange_of_other_codes(%a: tensor<8x32xi4>) {
  // expected-error @+1 {{needs codes of 'f4E2M1FN'}}
  %0 = rocq_block.arrange <mxfp4> %a for f16 : tensor<8x32xi4> -> tensor<8x32xi4>
  return
}

// -----

#down = #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [2, 0]]>
#across = #rocq_block.layout<register = [[1, 0]], lane = [[0, 1], [2, 0]]>
func.func @arrange_into_other_lanes(%a: tensor<4x2xf4E2M1FN, #down>) {
  // expected-error @+1 {{cannot change the layout}}
  %0 = rocq_block.arrange <mxfp4> %a for f16 : tensor<4x2xf4E2M1FN, #down> -> tensor<4x2xi4, #across>
  return
}

// -----

func.func @widen_without_zero_points(%a: tensor<8x128xi4>) {
  // expected-error @+1 {{needs zero points for uint4_g128}}
  %0 = rocq_block.widen <uint4_g128> %a[0, 0] : tensor<8x128xi4> -> tensor<8x128xf16>
  return
}

// -----

func.func @widen_with_other_scales(%a: tensor<8x32xi4>, %s: tensor<8x1xf16>) {
  // expected-error @+1 {{needs scales of 'f8E8M0FNU' for mxfp4}}
  %0 = rocq_block.widen <mxfp4> %a[0, 0] scale(%s : tensor<8x1xf16>) : tensor<8x32xi4> -> tensor<8x32xf16>
  return
}

// -----

func.func @integer_reduction_of_floats(%a: tensor<8x8xf32>) {
  // expected-error @+1 {{cannot reduce 'f32' by xor}}
  %0 = rocq_block.reduce <xor> %a : tensor<8x8xf32> -> tensor<8x1xf32>
  return
}

// -----

func.func @index_without_its_operand() {
  // expected-error @+1 {{needs a map from 2 dimensions to one result}}
  %0 = rocq_block.index affine_map<(d0, d1, d2) -> (d2)>() : tensor<8x8xi32>
  return
}

// -----

func.func @gather_of_nibbles(%p: !llvm.ptr<1>, %at: tensor<8x1xi32>, %n: i64) {
  // expected-error @+1 {{needs elements of whole bytes, not 'i4'}}
  %0 = rocq_block.gather %p[%at] of %n : tensor<8x1xi32> -> tensor<8x8xi4>
  return
}

// -----

func.func @gather_with_too_few_offsets(%p: !llvm.ptr<1>, %at: tensor<4x1xi32>, %n: i64) {
  // expected-error @+1 {{needs the rows of 'tensor<8x8xi8>', but has 'tensor<4x1xi32>'}}
  %0 = rocq_block.gather %p[%at] of %n : tensor<4x1xi32> -> tensor<8x8xi8>
  return
}

// -----

func.func @quantize_to_too_few_scales(%x: tensor<8x64xf32>) {
  // expected-error @+1 {{gives 2 scales for each row, not 1}}
  %0:2 = rocq_block.quantize <mxfp4> %x
      : tensor<8x64xf32> -> tensor<8x64xf4E2M1FN>, tensor<8x1xf8E8M0FNU>
  return
}

// -----

func.func @quantize_across_rows(%x: tensor<8x64xf32>) {
  // expected-error @+1 {{needs a format with blocks of one row}}
  %0:2 = rocq_block.quantize <fp8_tensor> %x
      : tensor<8x64xf32> -> tensor<8x64xf8E4M3FN>, tensor<1x1xf32>
  return
}

// -----

func.func @quantize_without_a_factor(%x: tensor<8x16xf32>) {
  // expected-error @+1 {{needs a factor for nvfp4}}
  %0:2 = rocq_block.quantize <nvfp4> %x
      : tensor<8x16xf32> -> tensor<8x16xf4E2M1FN>, tensor<8x1xf8E4M3FN>
  return
}

// -----

func.func @finite_range_of_two_sides(%x: tensor<8x8xf32>) {
  // expected-error @+1 {{cannot have a range of 2 tiles}}
  %0:2 = rocq_block.measure finite %x : tensor<8x8xf32> -> tensor<8x1xi32>, tensor<8x1xi32>
  return
}

// -----

func.func @scales_of_another_type(%range: tensor<8x1xi32>) {
  // expected-error @+1 {{needs scales of 'f8E8M0FNU' for mxfp4, not 'tensor<8x1xf32>'}}
  %0 = rocq_block.choose_scales <mxfp4> %range : tensor<8x1xi32> -> tensor<8x1xf32>
  return
}

// -----

func.func @factor_of_a_format_without(%range: tensor<1x1xi32>) {
  // expected-error @+1 {{has a factor, which mxfp4 lacks}}
  %0 = rocq_block.choose_factor <mxfp4> %range : tensor<1x1xi32> -> tensor<1x1xf32>
  return
}

// -----

func.func @encode_without_scales(%x: tensor<8x8xf32>) {
  // expected-error @+1 {{needs scales}}
  %0 = rocq_block.encode <fp8> %x : tensor<8x8xf32> -> tensor<8x8xf8E4M3FN>
  return
}

// -----

func.func @dequantize_to_another_shape(%a: tensor<8x8xf8E4M3FN>) {
  // expected-error @+1 {{needs the shape of 'tensor<8x4xf32>'}}
  %0 = rocq_block.dequantize <fp8> %a : tensor<8x8xf8E4M3FN> -> tensor<8x4xf32>
  return
}

// -----

func.func @sparsify_to_a_quarter(%a: tensor<8x8xf8E4M3FN>) {
  // expected-error @+1 {{keeps two of every four columns, not 2 of 8}}
  %0:2 = rocq_block.sparsify <fp8> %a : tensor<8x8xf8E4M3FN> -> tensor<8x2xf8E4M3FN>, tensor<8x2xi2>
  return
}

// -----

func.func @densify_to_more_rows(%a: tensor<4x4xf32>, %i: tensor<4x4xi2>) {
  // expected-error @+1 {{needs the rows of 'tensor<8x8xf32>'}}
  %0 = rocq_block.densify %a, %i : tensor<4x4xf32>, tensor<4x4xi2> -> tensor<8x8xf32>
  return
}

// -----

func.func @one_stage(%i: i32) {
  // expected-error @+1 {{has 1 stages, but may have 2 to 8}}
  scf.for %k = %i to %i step %i : i32 {} {rocq_block.stages = 1}
  return
}

// -----

func.func @stages_without_a_loop(%c: i1) {
  // expected-error @+1 {{cannot have the attribute "rocq_block.stages"}}
  scf.if %c {} {rocq_block.stages = 2}
  return
}
