"""A rocq layer through `state_dict`, copies and pickles."""

import copy
import dataclasses
import io
import itertools
import json

import numpy as np
import pytest
import reference

import rocq

pytestmark = pytest.mark.flows

BYTE_FORMATS = ["fp8", "fp8_fnuz", "fp8_e5m2", "int8"]
MIX_UPS = [*itertools.permutations(BYTE_FORMATS, 2), ("mxfp4", "int4_g64"), ("int4_g64", "mxfp4")]


def make(format, seed=0, rule="even", columns=256):
    values = np.random.default_rng(seed).normal(0, 0.02, (24, columns))
    return rocq.torch.Linear(rocq.quantize(values, format, rule), activations="bf16")


def undescribed(layer):
    """The state as release 0.1.0 wrote it."""
    return {key: value for key, value in layer.state_dict().items() if key != "weight"}


def assert_refused(torch, layer, state, message):
    before = layer.weight.clone()
    for strict in (True, False):
        with pytest.raises(RuntimeError, match=message):
            layer.load_state_dict(state, strict)
    assert torch.equal(layer.weight, before)


def test_a_state_says_its_format_through_safetensors(torch):
    import safetensors.torch

    source, layer = make("nvfp4"), make("nvfp4", 1)
    state = safetensors.torch.load(safetensors.torch.save(source.state_dict()))
    assert json.loads(bytes(state["weight"].tolist()))["format"] == "nvfp4"
    layer.load_state_dict(state)
    assert torch.equal(layer.weight, source.weight)


@pytest.mark.parametrize(
    ("saved", "format"), [*MIX_UPS, ("f16", "bf16"), ("mxfp6_e2m3", "mxfp6_e3m2")]
)
def test_a_state_of_another_format_is_refused(torch, saved, format):
    message = f"is 24x256 of {saved}, but the layer is 24x256 of {format}"
    assert_refused(torch, make(format), make(saved).state_dict(), message)


@pytest.mark.parametrize(("saved", "format"), MIX_UPS)
@pytest.mark.parametrize("columns", [64, 4096])
def test_an_undescribed_state_is_known_by_its_codes(torch, saved, format, columns):
    state = undescribed(make(saved, columns=columns))
    assert_refused(torch, make(format, columns=columns), state, f"codes are those of {saved},")


@pytest.mark.parametrize("format", rocq.FORMATS)
def test_an_undescribed_state_of_the_right_format_loads(torch, format):
    rng, shape = np.random.default_rng(0), (24, 256)
    rules = reference.RULES if reference.parse(format).scale == "e8m0" else ["even"]
    values = rng.normal(size=shape)
    weights = [rocq.quantize(values, format, rule) for rule in rules]
    weights += [rocq.quantize(x, format) for x in (np.abs(values), np.sign(values), 0 * values)]
    weights.append(
        rocq.QTensor.from_parts(format, shape, reference.random_parts(rng, shape, format))
    )
    if format in BYTE_FORMATS:  # As a checkpoint with one scale for all rows has it.
        element = reference.parse(format).element
        whole = rocq.quantize(values, f"<{element}, scale = f32, block = ?x?>")
        weights.append(rocq.QTensor(format, shape, whole.data, whole.scales.repeat(24, 0)))
    layer = make(format)
    for weight in weights:
        layer.load_state_dict(undescribed(rocq.torch.Linear(weight)))
        np.testing.assert_array_equal(layer.weight, weight.dequantize())


def test_a_faulty_state_is_refused(torch):
    def text(content):
        return torch.tensor(list(content), dtype=torch.uint8)

    layer, state = make("fp8"), make("fp8", 1).state_dict()
    ordered = dataclasses.replace(layer.quantized_weight, column_order=np.arange(256)[::-1])
    for faulty, message in [
        ({"weight": torch.ones(24, 256)}, "has a dense weight"),
        ({"weight_data": state["weight_data"]}, "is stored as .*weight_scales"),
        (state | {"weight_scales": state["weight_scales"][:1]}, "the scales of"),
        (state | {"weight": text(b'{"rocq": 4}')}, "has version 4"),
        (state | {"weight": text(b"{")}, "description is damaged"),
        (undescribed(rocq.torch.Linear(ordered)), "the state has .*column_order"),
    ]:
        assert_refused(torch, layer, faulty, message)
    assert layer.load_state_dict({}, False).missing_keys == ["weight_data", "weight_scales"]
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        torch.nn.Linear(256, 24).load_state_dict(state, strict=False)


def test_a_layer_on_the_meta_device_takes_a_state(torch):
    source, layer = make("fp8"), make("fp8", 1).to("meta")
    layer.load_state_dict(source.state_dict(), assign=True)
    assert torch.equal(layer.weight, source.weight)


def test_copies_and_pickles_are_independent(torch):
    weight = rocq.sparsify(make("uint4_g32").quantized_weight)
    weight = dataclasses.replace(weight, column_order=np.random.default_rng(0).permutation(256))
    layer, x = rocq.torch.Linear(weight, torch.randn(24)).half(), torch.randn(2, 256).half()
    expected, file = layer(x), io.BytesIO()
    torch.save(layer, file)
    file.seek(0)
    with torch.serialization.safe_globals([rocq.torch.Linear]):
        copies = [copy.deepcopy(layer), torch.load(file, "cpu")]
    blank = dataclasses.replace(weight, data=0 * weight.data, column_order=None)
    layer.load_state_dict(rocq.torch.Linear(blank, torch.zeros(24)).state_dict())
    assert not torch.equal(layer(x), expected)
    for each in copies:
        assert torch.equal(each(x), expected) and each.weight.dtype == torch.half
