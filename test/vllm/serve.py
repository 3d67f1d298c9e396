"""Runs vLLM's engine once, as the JSON in the first argument says, and writes what came of it."""

import json
import sys
from pathlib import Path

import vllm


def describe(worker):
    from vllm.distributed import get_tp_group

    modules = list(worker.get_model().modules())
    communicator = getattr(get_tp_group().device_communicator, "rocq", None)
    held = [vars(each)["rocq"] for each in modules if "rocq" in vars(each)]
    return {
        "formats": sorted({getattr(each, "gate_up", each).format for each in held}),
        "modules": sorted({type(each).__name__ for each in held}),
        "attention": sorted({type(x.impl).__module__ for x in modules if hasattr(x, "impl")}),
        "collectives": list(communicator._programs) if communicator else [],
    }


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    prompts, count = request.pop("prompts"), request.pop("count")
    engine = vllm.LLM(
        **request,
        quantization="rocq",
        attention_backend="CUSTOM",
        enforce_eager=True,
        skip_tokenizer_init=True,
        max_model_len=128,
        max_num_batched_tokens=16,
        max_num_seqs=4,
        block_size=16,
        kv_cache_memory_bytes=16 << 20,
    )
    sampling = vllm.SamplingParams(temperature=0, max_tokens=count, ignore_eos=True)
    results = engine.generate([{"prompt_token_ids": each} for each in prompts], sampling)
    tokens = [list(each.outputs[0].token_ids) for each in results]
    Path(sys.argv[2]).write_text(json.dumps([tokens, engine.collective_rpc(describe)]))
