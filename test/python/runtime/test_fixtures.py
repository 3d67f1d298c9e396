"""Files that earlier releases wrote must keep opening, and give the same numbers."""

import dataclasses
import subprocess

import numpy as np
import pytest
from environment import ROOT
from numpy.testing import assert_array_equal

import rocq

FIXTURES = ROOT / "test" / "Inputs" / "Fixtures"
# Both are exact in their formats, and the weight's scale differs from row to row.
X = (np.arange(4 * 128).reshape(4, 128) % 7 - 3).astype(np.float32)
WEIGHT = (np.arange(16 * 128).reshape(16, 128) % 9 - 4) * 2.0 ** np.arange(-8, 8)[:, None]
MASK = np.resize([1, 1, 0, 0, 0, 1, 0, 1, 1, 0, 0, 1], (16, 128))
ORDER = np.arange(128) * 5 % 128
BIAS = np.arange(16, dtype=np.float32)
# By name: the format of each stored tensor, and its values. Together they have every part.
TENSORS = {
    "w": ("mxfp4", WEIGHT),
    "sparse": ("f16", WEIGHT * MASK),
    "ordered": ("uint4_g32", np.resize(np.arange(-5, 11), (16, 128))[:, np.argsort(ORDER)]),
    "factor": ("nvfp4", np.resize([2688, -1344, 0, 448], (16, 128))),
    "fp8": ("fp8", np.resize([448, -320, 3, -0.5, 0, 96, -224], (16, 128)) / 64),
}


@pytest.fixture(scope="module")
def saved():
    return rocq.load(FIXTURES / "tensors-0.1.0.safetensors")


def load_program(name):
    return rocq.Program((FIXTURES / f"{name}-0.1.0.hsaco").read_bytes())


def test_saved_tensors_keep_their_values(saved):
    assert set(saved) == {*TENSORS, "bias"}
    assert_array_equal(saved["bias"], BIAS, strict=True)
    for name, (format, values) in TENSORS.items():
        assert saved[name].format == format
        assert_array_equal(saved[name].dequantize(), values)


def test_an_hsaco_runs(saved):
    assert_array_equal(load_program("linear")(X, saved["w"]), X @ WEIGHT.T)


def test_an_hsaco_with_several_streams_runs_in_any_order(saved):
    program = load_program("streams")
    assert len({launch["stream"] for launch in program.plan["launches"]}) > 1
    inputs = [X, -X, X[::-1]]
    for seed in range(3):
        outputs = program.emulate(*inputs, saved["w"], seed=seed).outputs
        assert_array_equal(outputs, [x @ WEIGHT.T for x in inputs])


def test_an_hsaco_keeps_its_checks_of_masks_and_indices(saved):
    program = load_program("sparse")
    y, pruned = program(X, WEIGHT, MASK, saved["sparse"])
    assert_array_equal(y, X @ (WEIGHT * MASK).T)
    assert_array_equal(pruned.dequantize(), WEIGHT * MASK)

    with pytest.raises(ValueError, match="keeps 4 elements of row 0, group 0"):
        program(X, WEIGHT, np.ones_like(MASK), pruned)
    pruned.indices[3, 0] = 0x41
    with pytest.raises(ValueError, match="indices of row 3, group 0"):
        program(X, WEIGHT, MASK, pruned)


def test_an_hsaco_with_an_erratum_says_so_and_can_still_run(tmp_path):
    program = load_program("erratum")
    with pytest.raises(rocq.EmulatorError, match=r"^erratum(?s:.*)2xpk16"):
        program(X)
    assert_array_equal(program.emulate(X, ignore="erratum").outputs[0].dequantize(), X)
    with pytest.raises(ValueError, match="typo"):
        program.emulate(X, ignore="typo")

    np.save(tmp_path / "x.npy", X)
    files = ["--input", "x.npy", "--output", "y.safetensors:y"]
    command = ["rocq-run", FIXTURES / "erratum-0.1.0.hsaco", *files, "--ignore", "erratum"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_array_equal(rocq.load(tmp_path / "y.safetensors")["y"].dequantize(), X)


def test_bytecode_compiles_as_its_text_does(saved):
    program = rocq.compile(FIXTURES / "linear-0.1.0.mlirbc", "gfx942")
    assert program.hsaco == rocq.compile(FIXTURES / "linear.mlir", "gfx942").hsaco
    assert_array_equal(program(X, saved["w"]), X @ WEIGHT.T)


def assert_layers_hold_the_tensors(torch, layers):
    for name, (_, values) in TENSORS.items():
        assert_array_equal(layers[name].weight, values)
        assert_array_equal(layers[name].bias, BIAS)
    for name in ("w", "ordered"):
        assert_array_equal(layers[name](torch.from_numpy(X)), X @ TENSORS[name][1].T + BIAS)


@pytest.mark.flows
def test_a_state_dict_loads(torch, saved):
    layers = torch.nn.ModuleDict()
    for name in TENSORS:
        order = None if saved[name].column_order is None else np.arange(128)
        blank = dataclasses.replace(saved[name], data=0 * saved[name].data, column_order=order)
        layers[name] = rocq.torch.Linear(blank, torch.zeros(16), activations="bf16")
    layers.load_state_dict(torch.load(FIXTURES / "state_dict-0.1.0.pt"))
    assert_layers_hold_the_tensors(torch, layers)


@pytest.mark.flows
def test_a_pickled_model_loads(torch):
    layers = torch.load(FIXTURES / "model-0.1.0.pt", weights_only=False)
    assert_layers_hold_the_tensors(torch, layers)
