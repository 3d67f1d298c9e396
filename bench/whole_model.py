"""Times the compiling of a model with Llama-3.1-8B's shapes, first cold and then from the cache.

Each is a process of its own, and covers a prompt of any length and the steps of decoding. All
layers share one set of weights, which are zeros. Loading them is not part of the time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

from tables import print_header, print_row
from workloads import Matmul

LLAMA = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}


def build(target: str, weights: str, activations: str) -> Any:
    import torch
    import transformers

    import rocq.torch
    import rocq.transformers

    config = transformers.LlamaConfig(**LLAMA, attn_implementation="rocq")
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config).bfloat16()
    prepared = {}
    for name, module in list(model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            n, k = module.weight.shape
            if (n, k) not in prepared:
                zeros = Matmul(target, activations, weights, 1, n, k).zeros()[1]
                prepared[n, k] = rocq.prepare(zeros, activations=activations, target=target)
            model.set_submodule(name, rocq.torch.Linear(prepared[n, k]).bfloat16())
    return model.to_empty(device="cpu").eval()


def measure(target: str, weights: str, activations: str) -> float:
    from rocq.transformers._compiling import compile_model

    model = build(target, weights, activations)
    start = time.perf_counter()
    compile_model(model, fuses=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--once", nargs=3, help=argparse.SUPPRESS)
    if once := parser.parse_args().once:
        return print(f"{measure(*once):.1f}")
    print_header(["Target", "Weights", "Activations", "Cold, s", "From the cache, s"])
    for row in ("gfx950", "mxfp4", "mxfp6_e2m3"), ("gfx1100", "uint4_g128", "bf16"):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, __file__, "--once", *row]
            environment = os.environ | {"ROCQ_CACHE_DIR": cache}
            times = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
        print_row([*row, *map(str.strip, times)])


if __name__ == "__main__":
    main()
