"""`swap_linears` gives the same model, and says what it left alone."""

import copy
import warnings

import numpy as np
import pytest
import reference

import rocq

pytestmark = [pytest.mark.flows, pytest.mark.filterwarnings("error:swap_linears left")]


@pytest.fixture
def model(torch):
    """Its weights are exact in bf16, and so is its input."""
    model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 32))
    return model.bfloat16().float().requires_grad_(False)


def swap(model, weights="bf16", **options):
    """Gives the result and the warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        swapped = rocq.torch.swap_linears(model, weights, "bf16", **options)
    return swapped, "".join(str(w.message) for w in caught if "swap_linears" in str(w.message))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("layer.register_forward_hook(lambda _, x, y: 3 * y)", "has hooks"),
        ("layer.register_forward_pre_hook(lambda _, x: -x[0])", "has hooks"),
        ("layer.register_state_dict_post_hook(lambda *_: None)", "has hooks"),
        ("layer.forward = lambda x: type(layer).forward(layer, x).relu()", "a forward of its own"),
        ("layer.forward = nn.Linear(32, 32).forward", "a forward of its own"),
        ("nn.utils.prune.l1_unstructured(layer, 'weight', 0.7)", "is pruned"),
        ("nn.utils.spectral_norm(layer).eval()", "has hooks"),
        ("nn.utils.parametrizations.weight_norm(layer)", "is parametrized"),
        ("layer.register_buffer('gain', layer.bias)", "also holds 'gain'"),
        ("layer.__class__ = type('Mine', (nn.Linear,), {})", "is a Mine, a subclass"),
    ],
)
def test_a_layer_that_does_more_is_left_and_named(torch, model, change, reason):
    exec(change, {"layer": model[0], "nn": torch.nn})
    x = torch.randn(3, 32)
    expected = model[1](model[0](x).bfloat16().float()).detach()
    swapped, warning = swap(model)
    assert swapped == ["1"] and list(swapped.left) == ["0"]
    assert reason in swapped.left["0"] and f"'0' {swapped.left['0']}" in warning
    torch.testing.assert_close(model(x), expected)


def test_a_model_whose_layers_all_stay_gives_no_names(model):
    for layer in model:
        layer.register_forward_hook(print)
    swapped, warning = swap(model)
    assert swapped == [] and "left 100%" in warning and "'0' (and 1 more) has hooks" in warning


def test_which_layers_are_swapped(torch):
    from transformers.pytorch_utils import Conv1D

    nn = torch.nn
    shared = nn.Linear(32, 8)
    shared.fan_in_fan_out = False
    layers = {"a": shared, "b": shared, "c": Conv1D(8, 32), "tied": nn.Linear(32, 8)}
    layers["tied"].weight = shared.weight
    others = {"embed": nn.Embedding(4, 8), "conv": nn.Conv1d(8, 8, 3), "lm_head": nn.Linear(8, 8)}
    model = nn.ModuleDict(layers | others | {"norm": nn.LayerNorm(8)})
    swapped = rocq.torch.swap_linears(model, "bf16")
    assert swapped == list(layers) and list(swapped.left) == list(others)
    assert model.a is model.b and model.a._prepared is model.tied._prepared
    assert model.a.fan_in_fan_out is False


def test_a_layer_stays_tied_to_what_stays(torch):
    nn = torch.nn
    names = ["head", "by_bias", "twice", "skipped", "free"]
    model = nn.ModuleDict({name: nn.Linear(8, 8) for name in names} | {"embed": nn.Embedding(8, 8)})
    model.head.weight, model.by_bias.bias = model.embed.weight, model.head.bias
    model.skipped = model.twice
    swapped, _ = swap(model, skip="skipped")
    assert swapped == ["free"]
    for name, other in [("head", "embed"), ("by_bias", "head"), ("twice", "skipped")]:
        assert f"is tied to '{other}'" in swapped.left[name]


def test_a_parent_that_multiplies_by_the_weight_itself(torch):
    from transformers.pytorch_utils import Conv1D

    model = torch.nn.Sequential(Conv1D(32, 32), torch.nn.Linear(32, 32)).bfloat16()
    before = [layer.weight for layer in model]
    rocq.torch.swap_linears(model, "bf16")
    for layer, weight in zip(copy.deepcopy(model), before, strict=True):
        assert torch.equal(layer.weight, weight)


def test_an_encoder_runs_its_swapped_layers(torch):
    encoder = torch.nn.TransformerEncoderLayer(32, 2, 32, batch_first=True).eval()
    with pytest.warns(UserWarning, match="'self_attn' holds a matrix"):
        rocq.torch.swap_linears(encoder, "bf16", "mxfp4")
    x = torch.randn(1, 3, 32)
    slow = encoder(x)
    with torch.no_grad():
        torch.testing.assert_close(encoder(x), slow)


def test_accelerates_placement_is_kept(torch, model):
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    add_hook_to_module(model[0], AlignDevicesHook("cpu"))
    x = torch.randn(3, 32).bfloat16().float()
    expected = model[0](x)
    assert rocq.torch.swap_linears(model, "bf16", "bf16") == ["0", "1"]
    assert model[0]._hf_hook.execution_device == "cpu"
    model[0]._buffers["_handle"] = model[0]._handle.clone()  # As it moves a buffer.
    torch.testing.assert_close(model[0](x), expected)


def test_a_checkpoints_weights_are_taken_as_they_are(torch, model, tmp_path):
    w = rocq.sparsify(rocq.quantize(model[1].weight, "fp8"))
    rocq.save(tmp_path / "m.safetensors", dict(model.state_dict()) | {"1.weight": w})
    with pytest.warns(UserWarning, match="'0' has no quantized weight in the checkpoint"):
        assert rocq.torch.swap_linears(model, rocq.load(tmp_path), "fp8") == ["1"]
    x = torch.randn(2, 32)
    expected = reference.round_trip(x.numpy(), "fp8") @ w.dequantize().T + model[1].bias.numpy()
    np.testing.assert_allclose(model[1](x), expected, atol=1e-5)


def test_a_failed_swap_changes_nothing(torch, model):
    def ones(columns):
        return rocq.quantize(np.ones((32, columns)), "fp8")

    model[0].bias = None
    model[1].weight[3, 0] = 1e6
    for arguments, options, message in [
        ([{"0.weight": ones(32), "1.weight": ones(8)}], {}, r"'1\.weight' is \(32, 8\), but the"),
        ([{"1.weight": ones(32), "1.bias": np.ones(32)}], {}, r"'1\.bias' differs between"),
        ([{"0.weight": ones(32), "0.bias": np.ones(32)}], {}, "but the layer has no bias"),
        ([{}], {}, "no linear layer whose weight is quantized"),
        (["int4_g32"], {}, "cannot quantize '1': the block at row 3"),
        (["mxfp4", "mxfp5"], {}, "mxfp5"),
        (["mxfp4"], {"skip": "[01]"}, "holds no linear layer"),
    ]:
        with pytest.raises(ValueError, match=message):
            rocq.torch.swap_linears(model, *arguments, **options)
        assert all(type(layer) is torch.nn.Linear for layer in model)
