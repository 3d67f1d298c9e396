func.func @linear(%x: tensor<4x128xbf16>, %w: !rocq.tensor<16x128, mxfp4> {rocq.weight})
    -> tensor<4x16xf32> {
  %q = rocq.quantize %x rule = ceil : tensor<4x128xbf16> -> !rocq.tensor<4x128, mxfp6_e2m3>
  %y = rocq.matmul %q, %w : !rocq.tensor<4x128, mxfp6_e2m3>, !rocq.tensor<16x128, mxfp4> -> tensor<4x16xf32>
  return %y : tensor<4x16xf32>
}
