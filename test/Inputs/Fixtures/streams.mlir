!w = !rocq.tensor<16x128, mxfp4>
!y = tensor<4x16xf32>

func.func @streams(%a: tensor<4x128xbf16>, %b: tensor<4x128xbf16>, %c: tensor<4x128xbf16>,
    %w: !w {rocq.weight}) -> (!y, !y, !y) {
  %p = rocq.matmul %a, %w : tensor<4x128xbf16>, !w -> !y
  %q = rocq.matmul %b, %w : tensor<4x128xbf16>, !w -> !y
  %r = rocq.matmul %c, %w : tensor<4x128xbf16>, !w -> !y
  return %p, %q, %r : !y, !y, !y
}
