"""Generates text with a model whose every layer runs in rocq's machine code."""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

from .torch import explain
from .transformers import RocqConfig


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m rocq.generate", description=__doc__)
    parser.add_argument("prompt", nargs="?", default="What is the capital of France?")
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a name on the Hugging Face Hub, a folder, or a GGUF file",
    )
    parser.add_argument("--weights", default="int8", help="the format for unquantized weights")
    parser.add_argument("--activations", help="by default, they keep their 16 bits")
    parser.add_argument("--target", help="a chip or a device")
    parser.add_argument("--tokens", type=int, default=8, help="the most new tokens")
    parser.add_argument("--raw", action="store_true", help="leave out the chat template")
    return parser.parse_args()


def _encode(tokenizer: Any, prompt: str, is_raw: bool) -> torch.Tensor:
    if is_raw or not tokenizer.chat_template:
        return tokenizer(prompt, return_tensors="pt").input_ids
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt"
    ).input_ids


def generate(model: Any, tokenizer: Any, prompt: torch.Tensor, count: int) -> list[int]:
    """Greedily. It prints each token with its launches and their simulated time."""
    cache, step = transformers.DynamicCache(config=model.config), prompt
    tokens: list[int] = []
    print(f"{'token':<16}{'launches':>10}{'simulated ms':>14}{'left to PyTorch':>17}")
    while len(tokens) < count and tokenizer.eos_token_id not in tokens:
        with torch.no_grad(), explain() as did:
            step = model(step, cache=cache, use_cache=True, logits_to_keep=1).logits.argmax(-1)
        tokens.append(int(step))
        profile, text = did.profile(), repr(tokenizer.decode(tokens[-1:]))
        figures = f"{len(profile.launches):>10}{profile.microseconds / 1000:>14.3f}"
        print(f"{text:<16}{figures}{len(did.left):>17}", flush=True)
    return tokens


def main() -> None:
    options = _parse()
    path = Path(options.model)
    name, file = (path.parent, {"gguf_file": path.name}) if path.is_file() else (options.model, {})
    try:
        config = RocqConfig(
            options.weights, options.activations, skip=(), compile=True, target=options.target
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **file)
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, quantization_config=config, **file
        )
        prompt = _encode(tokenizer, options.prompt, options.raw)
        if not prompt.numel():
            raise ValueError("the prompt is empty")
    except (OSError, ValueError) as error:
        raise SystemExit(f"rocq.generate: {error}") from error
    print(f"The first token also takes the prompt's {prompt.numel()}. No time here is a GPU's.")
    print(
        tokenizer.decode(
            generate(model, tokenizer, prompt, options.tokens), skip_special_tokens=True
        )
    )


if __name__ == "__main__":
    main()
