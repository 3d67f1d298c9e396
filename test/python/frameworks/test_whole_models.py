"""`from_pretrained` with a `RocqConfig`, against transformers on the same dequantized weights."""

import copy
import json
import re
import subprocess
import sys

import checkpoints
import llama_cpp
import numpy as np
import pytest
from safetensors.numpy import save_file

import rocq

pytestmark = [pytest.mark.flows, pytest.mark.filterwarnings("error:rocq ")]

SIZES = {"vocab_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 64}
LLAMA = SIZES | {"intermediate_size": 64, "num_key_value_heads": 1, "head_dim": 32}
EXPERTS = LLAMA | {"num_experts_per_tok": 2, "num_local_experts": 4}
MODELS = {
    "llama": LLAMA | {"tie_word_embeddings": True},
    "gpt2": SIZES | {"n_inner": 64},
    "gemma2": LLAMA | {"sliding_window": 4, "attn_logit_softcapping": 1.0},
    "mixtral": EXPERTS,
    "gpt_oss": EXPERTS | {"sliding_window": 4},
}


def make(transformers, kind):
    config = transformers.AutoConfig.for_model(kind, **MODELS[kind], initializer_range=0.1)
    options = {"attn_implementation": "eager"}
    return transformers.AutoModelForCausalLM.from_config(config, **options).half().float().eval()


def load(folder, *arguments, options=(), **keywords):
    import transformers

    config = rocq.transformers.RocqConfig(*arguments, **keywords)
    options = {"dtype": "float16", "quantization_config": config} | dict(options)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


def take_weights(torch, reference, model):
    """Gives the reference the values of the model's quantized weights."""
    for name, module in model.named_modules():
        own = reference.get_submodule(name) if isinstance(module, held_kinds()) else None
        if isinstance(module, rocq.torch.Experts):
            for key, stack in ("gate_up_proj", module.gate_up), ("down_proj", module.down):
                values = torch.from_numpy(stack.quantized_weight.dequantize())
                getattr(own, key).data = values.mT if own.is_transposed else values
        elif own is not None:
            values = torch.from_numpy(module.quantized_weight.dequantize())
            own.weight = torch.nn.Parameter(values.T if module._is_transposed else values)
    return reference


def held_kinds():
    return rocq.torch.Linear, rocq.torch.Embedding, rocq.torch.Experts


def assert_close(logits, expected):
    assert (logits.float() - expected).abs().max() < 0.01 * expected.abs().max()


def assert_generates_alike(torch, model, reference, mask):
    """Each step's logits are those of the reference, which gets the same tokens without a cache."""
    prompt = torch.randint(3, 48, mask.shape)
    options = {"output_logits": True, "return_dict_in_generate": True, "eos_token_id": None}
    made = model.generate(prompt, attention_mask=mask, max_new_tokens=3, pad_token_id=0, **options)
    whole = torch.nn.functional.pad(mask, (0, 3), value=1)
    positions = (whole.cumsum(1) - 1).clamp(min=0)
    with torch.no_grad():
        expected = reference(made.sequences, attention_mask=whole, position_ids=positions).logits
    assert_close(torch.stack(made.logits, 1), expected[:, -4:-1])
    return made


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("kind", MODELS)
def test_a_plain_model_is_quantized_runs_and_is_saved(torch, transformers, tmp_path, kind, compile):
    reference = make(transformers, kind)
    reference.save_pretrained(tmp_path / "plain")
    model = load(tmp_path / "plain", "mxint8", skip=(), compile=compile)
    assert not [x for x in model.modules() if type(x) is torch.nn.Linear]
    assert all(x.dim() < 3 for x in model.parameters())
    head = rocq.quantize(reference.lm_head.weight, "mxint8").dequantize()
    np.testing.assert_array_equal(model.lm_head.quantized_weight.dequantize(), head)
    take_weights(torch, reference, model)
    with rocq.torch.explain() as did:
        assert_generates_alike(torch, model, reference, torch.ones(1, 15, dtype=torch.int64))
    assert bool(did.calls) == compile
    if not compile or kind == "llama":
        assert_generates_alike(torch, model, reference, torch.tensor([[1] * 6, [0] * 4 + [1] * 2]))
        model.save_pretrained(tmp_path / "saved")
        again = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")
        assert repr(again) == repr(model) and again.config._attn_implementation == "rocq"
        torch.testing.assert_close(again.state_dict(), model.state_dict(), rtol=0, atol=0)
        prompt = torch.arange(5)[None]
        assert torch.equal(again(prompt).logits, model(prompt).logits)


def test_a_paged_cache_is_reordered_cropped_and_copied(torch, transformers, tmp_path):
    reference = make(transformers, "llama")
    reference.save_pretrained(tmp_path)
    model = load(tmp_path, "f16", compile=True)
    tokens = torch.randint(48, (2, 20))
    cache = copy.deepcopy(model(tokens[:, :18], use_cache=True).cache)
    assert type(cache.layers[0]).__name__ == "PagedLayer"
    cache.reorder_cache(torch.tensor([1, 0]))
    cache.crop(-3)
    logits = model(tokens.flip(0)[:, 15:], cache=cache).logits
    assert_close(logits, reference(tokens.flip(0)).logits[:, 15:])


@pytest.mark.parametrize("window", [None, 3])
def test_any_boolean_mask(torch, transformers, window):
    attend = transformers.AttentionInterface()["rocq"]
    q, k, v = (
        torch.randn(3, heads, tokens, 32).half() for heads, tokens in [(2, 9), (1, 12), (1, 12)]
    )
    causal = torch.ones(9, 12, dtype=torch.bool).tril(3)
    causal = causal.triu(4 - window) if window else causal
    keys, samples = torch.arange(12), torch.tensor([0] * 5 + [1] * 3 + [2] * 4)
    padded = [causal & (keys >= 6), causal & (keys < 8), causal & (samples[3:, None] == samples)]
    masks = [
        torch.stack(padded),
        torch.rand(3, 9, 12) < 0.4,
        causal[None],
        (keys % 5 > 0)[None, None],
    ]
    for mask in masks:
        mask = mask[:, None]
        additive = torch.zeros(mask.shape).half().masked_fill(~mask, -torch.inf)
        sdpa = torch.nn.functional.scaled_dot_product_attention
        expected = sdpa(q.float(), k.float(), v.float(), mask, enable_gqa=True).transpose(1, 2)
        for given in mask, additive:
            assert_close(attend(None, q, k, v, given, sliding_window=window)[0], expected)
    bias = torch.randn(1, 1, 9, 12).half()
    assert_close(
        attend(None, q, k, v, bias)[0], sdpa(q, k, v, bias, enable_gqa=True).transpose(1, 2)
    )


def _awq(rng, n, k):
    q, zeros, scales, values = checkpoints.int4_layer(rng, np.arange(k) // 32, n)
    packed = (checkpoints.words(each, checkpoints.AWQ_ORDER) for each in (q, zeros))
    return dict(zip(["qweight", "qzeros"], packed, strict=True), scales=scales / 64), values / 64


def _gptq(rng, n, k):
    groups = rng.permutation(np.arange(k) // 32)
    q, zeros, scales, values = checkpoints.int4_layer(rng, groups, n)
    packed = {"qweight": checkpoints.words(q.T).T, "qzeros": checkpoints.words(zeros - 1)}
    return packed | {"scales": scales / 64, "g_idx": groups.astype(np.int32)}, values / 64


def _fp8(rng, n, k):
    codes = rng.standard_normal((n, k)).astype(checkpoints.FP8)
    return {"weight": codes, "weight_scale_inv": np.float32([[0.125]])}, codes.astype(float) / 8


def _compressed(rng, n, k):
    q, scales = rng.integers(0, 16, (n, k)), rng.uniform(0.01, 0.03, (n, k // 32)).astype("f2")
    parts = {"packed": checkpoints.words(q), "scale": scales, "shape": np.array([n, k])}
    return {f"weight_{x}": parts[x] for x in parts}, (q - 8) * scales.astype(float).repeat(32, 1)


GROUPS = {"num_bits": 4, "type": "int", "symmetric": True, "strategy": "group", "group_size": 32}
COMPRESSED = {
    "quant_method": "compressed-tensors",
    "format": "pack-quantized",
    "ignore": ["lm_head", "re:.*gate$"],
    "config_groups": {"all": {"targets": ["Linear"], "weights": GROUPS}},
}


def rewrite(folder, pattern, pack, settings):
    """Packs the weights that match, and gives all tensors as a plain checkpoint has them."""
    rng, packed, plain = np.random.default_rng(0), {}, {}
    for name, array in rocq.load(folder).items():
        parts, plain[name] = {name: np.array(array)}, np.array(array)
        if re.search(pattern, name):
            own, values = pack(rng, *array.shape)
            parts = {name.removesuffix("weight") + key: each for key, each in own.items()}
            plain[name] = values.astype(np.float32, order="C")
        packed |= {key: np.asarray(each, order="C") for key, each in parts.items()}
    config = json.loads((folder / "config.json").read_text())
    for name, tensors, more in (
        ("plain", plain, {}),
        ("packed", packed, {"quantization_config": settings}),
    ):
        (folder / name).mkdir()
        save_file(tensors, folder / name / "model.safetensors")
        (folder / name / "config.json").write_text(json.dumps(config | more))


def assert_bit_for_bit(torch, transformers, folder):
    model = load(folder / "packed")
    reference = transformers.AutoModelForCausalLM.from_pretrained(
        folder / "plain", attn_implementation="eager"
    )
    taken = take_weights(torch, copy.deepcopy(reference), model)
    torch.testing.assert_close(taken.state_dict(), reference.state_dict(), rtol=0, atol=0)
    assert all(x.dim() < 3 for x in model.parameters())
    assert_generates_alike(torch, model, reference, torch.ones(1, 4, dtype=torch.int64))
    return model


@pytest.mark.parametrize(
    ("kind", "pack", "settings"),
    [
        ("mixtral", _awq, checkpoints.AWQ),
        ("llama", _gptq, checkpoints.GPTQ | {"desc_act": True}),
        ("mixtral", _fp8, checkpoints.DEEPSEEK),
        ("llama", _compressed, COMPRESSED),
    ],
    ids=["awq", "gptq", "fp8", "compressed-tensors"],
)
def test_a_quantized_checkpoint_is_taken_bit_for_bit(
    torch, transformers, tmp_path, kind, pack, settings
):
    make(transformers, kind).save_pretrained(tmp_path)
    rewrite(tmp_path, r"(_proj|\.w\d)\.weight$", pack, settings)
    model = assert_bit_for_bit(torch, transformers, tmp_path)
    assert isinstance(model.model.layers[1].self_attn.o_proj, rocq.torch.Linear)


def test_the_experts_of_gpt_oss(torch, transformers, tmp_path):
    def pack(rng, experts, k, n):
        weight = rocq.quantize(rng.standard_normal((experts, n, k)) / 8, "mxfp4")
        blocks = weight.data.view("u1").reshape(experts, n, -1, 16)
        return {"_blocks": blocks, "_scales": weight.scales.view("u1")}, weight.dequantize().mT

    make(transformers, "gpt_oss").save_pretrained(tmp_path)
    rewrite(tmp_path, r"_proj$", pack, {"quant_method": "mxfp4"})
    model = assert_bit_for_bit(torch, transformers, tmp_path)
    assert model.model.layers[0].mlp.experts.down.format == "mxfp4"


def test_what_cannot_work_is_refused(torch, transformers, tmp_path):
    make(transformers, "llama").save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="has no quantized weights; name a format"):
        load(tmp_path)
    with pytest.raises(ValueError, match=r"no matrix instruction takes torch\.float32"):
        load(tmp_path, "int8", options={"dtype": torch.float32})
    with pytest.raises(ValueError, match="mxfp5"):
        load(tmp_path, "mxfp5")
    script = "import transformers as t; t.__version__ = '4.57.1'; import rocq.transformers"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "needs transformers>=5.27,<6, but this is 4.57.1" in done.stderr


@pytest.mark.parametrize("is_gguf", [False, True])
def test_a_real_model_generates_the_tokens_of_transformers(
    torch, transformers, tmp_path, capsys, is_gguf
):
    from rocq.generate import generate

    name, file = llama_cpp.MODEL, {}
    if is_gguf:
        llama_cpp.quantize(llama_cpp.convert(tmp_path / "f16.gguf"), tmp_path / "m.gguf", "Q4_K_M")
        name, file = tmp_path, {"gguf_file": "m.gguf"}
    model = load(name, "int8", skip=(), compile=True, options=file | {"dtype": "auto"})
    reference = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, **file)
    if not is_gguf:
        take_weights(torch, reference, model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(llama_cpp.MODEL)
    prompt = tokenizer("The capital of France is", return_tensors="pt").input_ids
    expected = reference.generate(prompt, do_sample=False, max_new_tokens=4)[0, -4:].tolist()
    assert generate(model, tokenizer, prompt, 4) == expected
    launches, _, left = capsys.readouterr().out.splitlines()[-1].split()[-3:]
    assert int(launches) <= 11 * model.config.num_hidden_layers and left == "0"
