"""Small checkpoints, written from the definitions of their layouts."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import rocq

FP8 = ml_dtypes.float8_e4m3fn
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": False}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32}
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]
DEEPSEEK = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}


def write(folder, tensors, config=None, layer="fc.", **model):
    """A checkpoint of one layer. `model` has further keys of config.json."""
    arrays = {layer + name: np.asarray(array, order="C") for name, array in tensors.items()}
    save_file(arrays, folder / "model.safetensors")
    if config is not None:
        (folder / "config.json").write_text(json.dumps(model | {"quantization_config": config}))
    return folder


def refusal(source, name="fc.weight"):
    """Why a tensor is refused, in a checkpoint that opens."""
    checkpoint = rocq.load(source)
    with pytest.raises(rocq.CheckpointError, match=f"cannot read '{name}'") as caught:
        checkpoint[name]
    return str(caught.value)


def words(nibbles, order=range(8)):
    """Eight nibbles of each row to a word, lowest first."""
    runs = nibbles.reshape(len(nibbles), -1, 8)[..., list(order)].astype(np.uint32)
    return (runs << np.arange(0, 32, 4, dtype=np.uint32)).sum(-1, dtype=np.uint32).view(np.int32)


def int4_layer(rng, groups, n=16, least_zero=1):
    """Codes [K, N], zeros and scales [G, N], and the weight [N, K] that they stand for."""
    q = rng.integers(0, 16, (len(groups), n))
    zeros = rng.integers(least_zero, 16, (groups.max() + 1, n))
    zeros[0, 2:4] = least_zero, 15
    scales = rng.uniform(0.5, 2, zeros.shape).astype(np.float16)
    return q, zeros, scales, ((q - zeros[groups]) * scales[groups].astype(float)).T


def gptq_tensors(rng, groups, bias=1):
    q, zeros, scales, expected = int4_layer(rng, groups, least_zero=bias)
    packed = {"qweight": words(q.T).T, "qzeros": words(zeros - bias), "scales": scales}
    return packed | {"g_idx": groups.astype(np.int32)}, expected


def awq_tensors(rng, order=AWQ_ORDER):
    q, zeros, scales, expected = int4_layer(rng, np.arange(64) // 32, least_zero=0)
    return {"qweight": words(q, order), "qzeros": words(zeros, order), "scales": scales}, expected


def deepseek_tensors(rng):
    codes = rng.standard_normal((130, 300)).astype(FP8)
    scales = rng.uniform(0.5, 2, (2, 3)).astype(np.float32)
    expected = codes.astype(np.float32) * scales.repeat(128, 0).repeat(128, 1)[:130, :300]
    return {"weight": codes, "weight_scale_inv": scales}, expected
