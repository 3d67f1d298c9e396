// RUN: rocq-opt %s --split-input-file --rocq-set-target=target=mi300x --rocq-choose-sparsity --verify-diagnostics | FileCheck %s

!w = !rocq.tensor<8192x8192, fp8>
!x = !rocq.tensor<?x8192, fp8>

// CHECK-LABEL: @complies_and_wins
// CHECK: %[[S:.*]] = rocq.sparsify %arg1
// CHECK-COUNT-2: rocq.matmul %arg0, %[[S]]
func.func @complies_and_wins(%x: !x, %w: !w {rocq.weight, rocq.compliance = 1.0}) {
  // expected-remark @+1 {{the weight goes sparse: it complies fully, and 2:4 is modelled at 1.}}
  %y = rocq.matmul %x, %w : !x, !w -> tensor<?x8192xbf16>
  // expected-remark @+1 {{the weight goes sparse}}
  %z = rocq.matmul %x, %w : !x, !w -> tensor<?x8192xf32>
  return
}

// CHECK-NOT: rocq.sparsify
func.func @unknown_compliance(%x: !x, %w: !w {rocq.weight}) {
  %y = rocq.matmul %x, %w : !x, !w -> tensor<?x8192xbf16>
  return
}

func.func @nearly_complies(%x: !x, %w: !w {rocq.weight, rocq.compliance = 0.99999}) {
  // expected-remark @+1 {{stays dense: 99.9% of its groups comply, and pruning the rest is not allowed}}
  %y = rocq.matmul %x, %w : !x, !w -> tensor<?x8192xbf16>
  return
}

func.func @below_the_threshold(%x: !x, %w: !w {rocq.weight, rocq.compliance = 0.69}) {
  // expected-remark @+1 {{stays dense: 69.0% of its groups comply, which is below the threshold of 70.0%}}
  %y = rocq.matmul %x, %w : !x, !w -> tensor<?x8192xbf16>
  return
}

func.func @pinned(%x: !x, %w: !w {rocq.weight, rocq.compliance = 1.0}) {
  // expected-remark @+1 {{stays dense: the matmul pins its tiling}}
  %y = rocq.matmul %x, %w {tiling = #rocq.tiling<block = [64, 64, 128], waves = [1, 4], stages = 2>} : !x, !w -> tensor<?x8192xbf16>
  return
}

func.func @compressed_in_every_call(%x: !rocq.tensor<1x8192, fp8>, %w: !w {rocq.compliance = 1.0}) {
  // expected-remark @+1 {{stays dense: 2:4 is modelled at 0.}}
  %y = rocq.matmul %x, %w : !rocq.tensor<1x8192, fp8>, !w -> tensor<1x8192xbf16>
  return
}

func.func @too_small_to_gain(%x: tensor<16x64xf16>, %w: tensor<16x64xf16> {rocq.weight, rocq.compliance = 1.0}) {
  // expected-remark @+1 {{stays dense: 2:4 is modelled at}}
  %y = rocq.matmul %x, %w : tensor<16x64xf16>, tensor<16x64xf16> -> tensor<16x16xf32>
  return
}

func.func @much_padding(%x: tensor<8192x32xf16>, %w: !rocq.tensor<8192x32, int4_g32> {rocq.weight, rocq.compliance = 1.0}) {
  // expected-remark @+1 {{stays dense: the sparse instruction would pad K by}}
  %y = rocq.matmul %x, %w : tensor<8192x32xf16>, !rocq.tensor<8192x32, int4_g32> -> tensor<8192x8192xf32>
  return
}

func.func @a_constant_is_measured(%x: tensor<4x8xf16>) {
  %w = arith.constant dense<[[1., 0., 2., 0., 1., 2., 3., 0.], [0., 0., 0., 0., 0., 4., 0., 0.]]> : tensor<2x8xf16>
  // expected-remark @+1 {{75.0% of its groups comply}}
  %y = rocq.matmul %x, %w : tensor<4x8xf16>, tensor<2x8xf16> -> tensor<4x2xf32>
  return
}

func.func @a_constant_is_measured_once_quantized(%x: tensor<4x4xf16>) {
  %values = arith.constant dense<[[6., 0.01, 3., 0.01], [1., 1., 1., 1.]]> : tensor<2x4xf32>
  %w = rocq.quantize %values : tensor<2x4xf32> -> !rocq.tensor<2x4, mxfp4>
  // expected-remark @+1 {{50.0% of its groups comply}}
  %y = rocq.matmul %x, %w : tensor<4x4xf16>, !rocq.tensor<2x4, mxfp4> -> tensor<4x2xf32>
  return
}

// Bytes 0x10 are the codes 0, 1.
// CHECK-LABEL: @an_assembled_constant
// CHECK: rocq.sparsify
func.func @an_assembled_constant(%x: tensor<1x8192xf16>) {
  %data = arith.constant dense<0x10> : tensor<4096x4096xi8>
  %scales = arith.constant dense<1.0> : tensor<4096x64xf16>
  %w = rocq.assemble %data, %scales : tensor<4096x4096xi8>, tensor<4096x64xf16> -> !rocq.tensor<4096x8192, int4_g128>
  // expected-remark @+1 {{it complies fully}}
  %y = rocq.matmul %x, %w : tensor<1x8192xf16>, !rocq.tensor<4096x8192, int4_g128> -> tensor<1x4096xf32>
  return
}
