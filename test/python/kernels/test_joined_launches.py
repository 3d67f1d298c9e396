"""Short independent launches as one."""

import numpy as np
import pytest
from sources import CHIPS

import rocq

SOURCE = """
!x = tensor<1x4096xf16>
func.func @f(%x: !x, %a: !rocq.tensor<256x4096, int4_g32> {rocq.weight},
             %b: !rocq.tensor<64x4096, int4_g32> {rocq.weight},
             %c: tensor<64x4096xf16> {rocq.weight})
    -> (tensor<1x256xf32>, tensor<1x64xf32>, tensor<1x64xf32>) {
  %p = rocq.matmul %x, %a : !x, !rocq.tensor<256x4096, int4_g32> -> tensor<1x256xf32>
  %q = rocq.matmul %x, %b : !x, !rocq.tensor<64x4096, int4_g32> -> tensor<1x64xf32>
  %r = rocq.matmul %x, %c : !x, tensor<64x4096xf16> -> tensor<1x64xf32>
  return %p, %q, %r : tensor<1x256xf32>, tensor<1x64xf32>, tensor<1x64xf32>
}"""


@pytest.mark.parametrize("chip", CHIPS)
def test_matmuls_that_split_k_keep_their_bits(chip):
    rng = np.random.default_rng(0)
    x, c = (rng.standard_normal((rows, 4096)).astype(np.float16) for rows in (1, 64))
    a, b = (rocq.quantize(rng.standard_normal((rows, 4096)), "int4_g32") for rows in (256, 64))
    apart, joined = (
        rocq.compile(SOURCE, chip, join_launches=joins).emulate(x, a, b, c)
        for joins in (False, True)
    )
    assert len(joined.launches) < len(apart.launches) == 3
    for result, other, w in zip(
        joined.outputs, apart.outputs, (a.dequantize(), b.dequantize(), c), strict=True
    ):
        np.testing.assert_array_equal(result, other)
        np.testing.assert_allclose(result, x.astype(float) @ w.T.astype(float), atol=0.1)
