!stored = !rocq.tensor<16x128, f16, 2:4>

func.func @sparse(%x: tensor<4x128xf16>, %dense: tensor<16x128xf16>, %mask: tensor<16x128xi8>,
    %w: !stored {rocq.weight}) -> (tensor<4x16xf32>, !stored) {
  %y = rocq.matmul %x, %w : tensor<4x128xf16>, !stored -> tensor<4x16xf32>
  %pruned = rocq.sparsify %dense mask(%mask : tensor<16x128xi8>) : tensor<16x128xf16> -> !stored
  return %y, %pruned : tensor<4x16xf32>, !stored
}
