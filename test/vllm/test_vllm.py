"""The plugin in vLLM's own engine, against transformers on the same dequantized weights."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import rocq

HERE = Path(__file__).parent
ENVIRONMENT = {
    "PYTHONPATH": str(HERE / "plugin"),
    "ROCQ_DEVICE": "emulator",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    # For `describe`, which the test sends to its own workers.
    "VLLM_ALLOW_INSECURE_SERIALIZATION": "1",
}
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# One prompt is longer than a batch, so it is taken in chunks while the other decodes.
PROMPTS = [[3, 1, 4], list(range(5, 30))]


def run(tmp_path, model, prompts, count, settings, **options):
    request = {"model": str(model), "prompts": prompts, "count": count, **options}
    request["additional_config"] = {"rocq": settings}
    command = [sys.executable, HERE / "serve.py", json.dumps(request), tmp_path / "out.json"]
    return subprocess.run(command, env=os.environ | ENVIRONMENT, capture_output=True, text=True)


def serve(tmp_path, *arguments, **options):
    done = run(tmp_path, *arguments, **options)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return json.loads((tmp_path / "out.json").read_text())


def expect(name, format, prompts, count):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    for key, weight in model.named_parameters():
        if format and key.endswith(("proj.weight", "_proj")):
            weight.data = torch.from_numpy(rocq.quantize(weight, format).dequantize())
    options = {"do_sample": False, "max_new_tokens": count, "eos_token_id": None}
    return [model.generate(torch.tensor([p]), **options)[0, len(p) :].tolist() for p in prompts]


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 128, "vocab_size": 64, "head_dim": 32}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
    config = transformers.MixtralConfig(
        **sizes, **heads, num_local_experts=4, initializer_range=0.1
    )
    folder = tmp_path_factory.mktemp("mixtral")
    transformers.MixtralForCausalLM(config).half().save_pretrained(folder)
    return folder


def test_a_real_model_generates_the_tokens_of_transformers(tmp_path):
    prompts = [
        transformers.AutoTokenizer.from_pretrained(MODEL)("The capital of France is").input_ids
    ]
    tokens, [rank] = serve(tmp_path, MODEL, prompts, 6, {"weights": "int8"})
    assert tokens == expect(MODEL, "int8", prompts, 6)
    assert (rank["formats"], rank["attention"]) == (["int8"], ["rocq.vllm._attention"])


@pytest.mark.parametrize("whole_experts", [False, True])
def test_experts_on_two_ranks(tmp_path, mixtral, whole_experts):
    tokens, ranks = serve(
        tmp_path,
        mixtral,
        PROMPTS,
        4,
        {"weights": "mxint8"},
        tensor_parallel_size=2,
        enable_expert_parallel=whole_experts,
    )
    assert tokens == expect(mixtral, "mxint8", PROMPTS, 4)
    for rank in ranks:
        assert rank["modules"] == ["Experts", "Linear"]
        assert rank["collectives"] and all('codec = "none"' in each for each in rank["collectives"])


def test_nothing_is_lossy_unless_asked(tmp_path, mixtral):
    tokens, [rank] = serve(tmp_path, mixtral, PROMPTS, 4, {})
    assert rank["formats"] == ["f16"] and tokens == expect(mixtral, None, PROMPTS, 4)


def test_a_codec_and_an_fp8_cache(tmp_path, mixtral):
    options = {"tensor_parallel_size": 2, "kv_cache_dtype": "fp8"}
    tokens, ranks = serve(tmp_path, mixtral, PROMPTS, 1, {"all_reduce": "int8"}, **options)
    model = transformers.AutoModelForCausalLM.from_pretrained(mixtral, dtype=torch.float32)
    for prompt, [token] in zip(PROMPTS, tokens, strict=True):
        assert token in model(torch.tensor([prompt])).logits[0, -1].topk(3).indices
    assert all('codec = "int8"' in rank["collectives"][0] for rank in ranks)


def test_a_wrong_setting_is_named(tmp_path, mixtral):
    done = run(tmp_path, mixtral, PROMPTS, 1, {"weight": "int8"})
    assert done.returncode and "may only set weights, activations" in done.stdout + done.stderr
