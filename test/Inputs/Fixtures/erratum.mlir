func.func @quantize(%x: tensor<?x128xf32>) -> !rocq.tensor<?x128, mxfp6_e2m3> {
  %q = rocq.quantize %x : tensor<?x128xf32> -> !rocq.tensor<?x128, mxfp6_e2m3>
  return %q : !rocq.tensor<?x128, mxfp6_e2m3>
}
