// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --rocq-fuse --convert-rocq-to-block \
// RUN:   --split-input-file | FileCheck %s --implicit-check-not=rocq_tile. --implicit-check-not=gpu.thread_id

// CHECK-LABEL: gpu.func @quantize_mxfp4
// CHECK:         %[[X:.*]] = rocq_block.load {{.*}} : <[s0, 4096], bf16>
// CHECK:         %[[CODES:.*]], %[[SCALES:.*]] = rocq_block.quantize <mxfp4> %[[X]]
// CHECK:         rocq_block.store %[[CODES]], {{.*}} -> <[s0, 4096], f4E2M1FN>
// CHECK:         rocq_block.store %[[SCALES]], {{.*}} -> <[s0, 128], f8E8M0FNU>
func.func @quantize(%x: tensor<?x4096xbf16>) -> !rocq.tensor<?x4096, mxfp4> {
  %q = rocq.quantize %x : tensor<?x4096xbf16> -> !rocq.tensor<?x4096, mxfp4>
  return %q : !rocq.tensor<?x4096, mxfp4>
}

// -----

// CHECK-LABEL: gpu.func @dequantize_mxfp4
// CHECK:         %[[CODES:.*]] = rocq_block.load {{.*}} : <[s0, 512], f4E2M1FN>
// CHECK:         %[[SCALES:.*]] = rocq_block.load {{.*}} : <[s0, 16], f8E8M0FNU>
// CHECK:         %[[X:.*]] = rocq_block.dequantize <mxfp4> %[[CODES]] scale(%[[SCALES]] :
// CHECK:         %[[Y:.*]] = arith.negf %[[X]]
// CHECK:         rocq_block.store %[[Y]],
func.func @dequantize_and_negate(%q: !rocq.tensor<?x512, mxfp4>) -> tensor<?x512xf32> {
  %x = rocq.dequantize %q : !rocq.tensor<?x512, mxfp4> -> tensor<?x512xf32>
  %y = arith.negf %x : tensor<?x512xf32>
  return %y : tensor<?x512xf32>
}

// -----

// CHECK-LABEL: gpu.func @reduce
// CHECK:         %[[X:.*]] = rocq_block.load {{.*}} -> tensor<[[ROWS:[0-9]+]]x512xf32>
// CHECK:         %[[SUMS:.*]] = rocq_block.reduce <add> %[[X]] {{.*}} -> tensor<[[ROWS]]x1xf32>
// CHECK:         %[[START:.*]] = rocq_block.load {{.*}} : <[s0, 1], f32>
// CHECK:         %[[Y:.*]] = arith.addf %[[START]], %[[SUMS]]
// CHECK:         rocq_block.store %[[Y]],
func.func @sum(%x: tensor<?x512xf32>, %start: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<?x512xf32>) outs(%start : tensor<?xf32>) dimensions = [1]
  return %y : tensor<?xf32>
}
