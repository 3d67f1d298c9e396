"""The demo. CI also runs it on a real model."""

import re

import numpy as np
import pytest

import rocq
from rocq import demo


def test_built_in_data(capsys):
    assert demo.main([]) == 0
    output = capsys.readouterr().out
    assert re.search(r"instruction +v_mfma_scale_f32_\w+_f8f6f4", output)
    for figure in ("tile", "registers", "LDS", "occupancy"):
        assert re.search(rf"^  {figure} .*\d", output, re.M)
    assert float(re.search(r"kernel error +(\S+)", output)[1]) <= 1e-5
    # MXFP4 keeps about 19 dB of normal values.
    assert 17 < float(re.search(r"\((\S+) dB\)", output)[1]) < 20


@pytest.fixture
def model(tmp_path):
    rng = np.random.default_rng(0)
    tensors = {
        "model.embed_tokens.weight": rng.standard_normal((100, 72)),
        "model.layers.0.input_layernorm.weight": np.full(72, 3.0),
        "model.layers.0.self_attn.q_proj.weight": rocq.quantize(rng.random((20, 72)), "fp8"),
    }
    rocq.save(tmp_path / "model.safetensors", tensors)
    return str(tmp_path)


def test_a_models_projection_gets_its_true_input(model):
    layer = demo._model_layer(model)
    assert layer.weight.shape == (20, 72)
    np.testing.assert_allclose(np.mean(layer.x**2, axis=1), 9, rtol=1e-4)


def test_a_wrong_result_fails(model, capsys, monkeypatch):
    call = rocq.Program.__call__
    monkeypatch.setattr(rocq.Program, "__call__", lambda *given: call(*given) * 1.0001)
    assert demo.main(["--model", model]) == 1
    output, errors = capsys.readouterr()
    assert "q_proj" in output and "Verified" not in output
    assert "the kernel error is over 1e-05" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--model", "./absent"], "no file or folder absent"), (["--target", "sm_90"], "sm_90")],
)
def test_failures(capsys, arguments, message):
    assert demo.main(arguments) == 1
    assert re.match(f"python -m rocq.demo: error: .*{message}", capsys.readouterr().err)
