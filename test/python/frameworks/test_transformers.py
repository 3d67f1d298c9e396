"""A swapped model of transformers, through `save_pretrained` and `from_pretrained`."""

import json

import pytest

import rocq

pytestmark = [pytest.mark.flows, pytest.mark.filterwarnings("ignore:swap_linears left")]

SIZES = {"vocab_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 32}
LLAMA = SIZES | {"intermediate_size": 32, "num_key_value_heads": 2, "head_dim": 16}
EXPERTS = LLAMA | {"num_experts_per_tok": 2}
MODELS = {
    "llama": LLAMA | {"tie_word_embeddings": True},
    "gpt2": SIZES | {"n_inner": 32},
    "mixtral": EXPERTS | {"num_local_experts": 4},
    "qwen3_moe": EXPERTS | {"num_experts": 4, "moe_intermediate_size": 32},
    "gpt_oss": EXPERTS | {"num_local_experts": 4},
}


def make(transformers, kind):
    config = transformers.AutoConfig.for_model(kind, **MODELS[kind])
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def assert_same(torch, loaded, model):
    assert repr(loaded) == repr(model)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    prompt = torch.arange(3)[None]
    assert torch.equal(loaded(prompt)[0], model(prompt)[0])


@pytest.mark.parametrize("kind", ["llama", "gpt2", "mixtral"])
def test_a_saved_model_is_the_same_model(torch, transformers, tmp_path, kind):
    loaded = model = make(transformers, kind).bfloat16()
    rocq.torch.swap_linears(model, "mxfp4", "mxfp6_e2m3", skip=["*lm_head", "*.v_proj"])
    for folder in ("first", "again"):
        loaded.save_pretrained(tmp_path / folder, max_shard_size="3KB")
        loaded, info = type(model).from_pretrained(tmp_path / folder, output_loading_info=True)
        assert not any(info.values())
    assert_same(torch, loaded.bfloat16(), model)
    assert_same(
        torch,
        transformers.AutoModel.from_pretrained(tmp_path / "first").bfloat16(),
        model.base_model,
    )


def test_a_swapped_part_and_an_untied_head(torch, transformers, tmp_path):
    model = make(transformers, "llama")
    rocq.torch.swap_linears(model.model.layers, "mxfp4", "mxfp6_e2m3")
    model.save_pretrained(tmp_path)
    assert_same(torch, type(model).from_pretrained(tmp_path), model)

    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    assert rocq.torch.swap_linears(model, "mxfp4", "mxfp6_e2m3", skip=()) == ["lm_head"]
    model.save_pretrained(tmp_path)
    assert_same(torch, type(model).from_pretrained(tmp_path), model)


def test_what_cannot_be_loaded_gives_no_random_layers(transformers, tmp_path):
    model = make(transformers, "llama")
    rocq.torch.swap_linears(model, "mxfp4", skip="*mlp*")
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"gate_proj': the checkpoint has \(32, 32\), but"):
        type(model).from_pretrained(tmp_path, intermediate_size=64)

    # As in a process that has not imported rocq.transformers.
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"]["quant_method"] = "unknown"
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(RuntimeError, match="mismatch"):
        type(model).from_pretrained(tmp_path)


def test_a_model_from_another_packages_checkpoint_is_not_saved(transformers, tmp_path):
    from checkpoint.test_checkpoint_makers import write_compressed

    write_compressed(tmp_path, ["W4A16_ASYM"])
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert len(rocq.torch.swap_linears(model, rocq.load(tmp_path), "f16")) == 7
    with pytest.raises(ValueError, match="another package's quantized checkpoint"):
        model.save_pretrained(tmp_path / "swapped")
    assert not (tmp_path / "swapped").exists()


@pytest.mark.parametrize("kind", ["mixtral", "qwen3_moe", "gpt_oss"])
def test_experts_are_named_as_left(transformers, kind):
    model = make(transformers, kind)
    with pytest.warns(UserWarning, match=r"left 7\d% (?s:.*)mlp.experts' holds stacks of matrices"):
        swapped = rocq.torch.swap_linears(model, "mxfp4")
    holders = {name.rpartition(".")[0] for name, p in model.named_parameters() if p.dim() > 1}
    assert len(swapped) == 4 and set(swapped.left) == holders
