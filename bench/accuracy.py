"""Perplexity and per-layer signal-to-noise of a language model in rocq's formats.

Weights, activations and KV caches go through the host codecs, and are then multiplied in f32.
"""

import argparse
import contextlib
import gzip
import math
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import accuracy_caches
import matplotlib.figure
import torch
import transformers
from tables import print_header, print_row
from tqdm import tqdm

import rocq
from rocq._files import replacing, spare_inputs

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The Constitution of the United States, from Debian's package miscfiles.
TEXT = Path("/usr/share/state/us-constitution.gz")


class Scheme(NamedTuple):
    weights: str
    activations: str


SCHEMES = {
    "BF16": Scheme("bf16", "bf16"),
    "FP8": Scheme("fp8", "fp8"),
    "W4A4": Scheme("mxfp4", "mxfp4"),
    "W4A6": Scheme("mxfp4", "mxfp6_e2m3"),
    "W4A16": Scheme("mxfp4", "bf16"),
    "INT4": Scheme("uint4_g128", "bf16"),
}
# The columns that a rotation mixes, as far as they divide a layer's.
ROTATION = 64
# For Llama-3.1-8B, from the post "w4a6-quant-mm" in ROCm/rocm-blogs: the perplexity on Wikitext-2,
# and the signal-to-noise of the down projections' inputs.
AMD_PERPLEXITY = {"BF16": 7.06, "FP8": 7.11, "W4A4": 8.47, "W4A6": 7.72}
AMD_DECIBELS = {"FP8": 32.8, "W4A4": 16.8, "W4A6": 29.3}


class Noise(NamedTuple):
    """Signal-to-noise ratios of one layer in dB, given the unquantized model's input."""

    weights: float
    activations: float
    outputs: float


class Result(NamedTuple):
    perplexity: float
    layers: dict[str, Noise]
    down_inputs: list[float]

    def means(self) -> Noise:
        return Noise(*map(statistics.fmean, zip(*self.layers.values(), strict=True)))


def round_trip(values: torch.Tensor, format: str) -> torch.Tensor:
    return torch.from_numpy(rocq.quantize(values, format).dequantize()).to(values.dtype)


def decibels(exact: torch.Tensor, rounded: torch.Tensor) -> float:
    return 20 * (exact.norm() / (exact - rounded).norm()).log10().item()


def find_layers(model: Any) -> dict[str, tuple[torch.nn.Module, torch.Tensor]]:
    """Each linear layer but the output head, with a view of its weight as [N, K]."""
    linear = (torch.nn.Linear, transformers.Conv1D)
    return {
        name: (layer, layer.weight if isinstance(layer, torch.nn.Linear) else layer.weight.T)
        for name, layer in model.named_modules()
        if isinstance(layer, linear) and layer is not model.get_output_embeddings()
    }


@contextlib.contextmanager
def quantized(model: Any, scheme: Scheme) -> Iterator[None]:
    """Within this, the model's linear layers compute on values of the scheme's formats."""
    with contextlib.ExitStack() as undo:
        for layer, weight in find_layers(model).values():
            undo.callback(weight.copy_, weight.clone())
            weight.copy_(round_trip(weight, scheme.weights))
            hook = layer.register_forward_pre_hook(
                lambda _, x: round_trip(x[0], scheme.activations)
            )
            undo.callback(hook.remove)
        yield


def record_inputs(model: Any, window: torch.Tensor) -> dict[str, torch.Tensor]:
    inputs: dict[str, torch.Tensor] = {}
    with contextlib.ExitStack() as undo:
        for name, (layer, _) in find_layers(model).items():
            hook = layer.register_forward_pre_hook(lambda _, x, n=name: inputs.update({n: x[0]}))
            undo.callback(hook.remove)
        model(window[None])
    return inputs


def measure_noise(x: torch.Tensor, weight: torch.Tensor, scheme: Scheme) -> Noise:
    q, w = round_trip(x, scheme.activations), round_trip(weight, scheme.weights)
    return Noise(decibels(weight, w), decibels(x, q), decibels(x @ weight.T, q @ w.T))


def measure_perplexity(model: Any, windows: Sequence[torch.Tensor], progress: tqdm) -> float:
    loss = 0.0
    for window in windows:
        loss += model(window[None], labels=window[None]).loss.item() * (len(window) - 1)
        progress.update()
    return math.exp(loss / sum(len(window) - 1 for window in windows))


def measure(model: Any, windows: Sequence[torch.Tensor]) -> dict[str, Result]:
    """The signal-to-noise ratios are those of the first window."""
    results = {}
    with tqdm(total=len(SCHEMES) * (len(windows) + 1), unit="pass") as progress:
        layers, inputs = find_layers(model), record_inputs(model, windows[0])
        widest = max(x.shape[-1] for x in inputs.values())
        down_projections = [name for name, x in inputs.items() if x.shape[-1] == widest]
        for label, scheme in SCHEMES.items():
            progress.set_description(label)
            noise = {name: measure_noise(x, layers[name][1], scheme) for name, x in inputs.items()}
            progress.update()
            with quantized(model, scheme):
                perplexity = measure_perplexity(model, windows, progress)
            down_inputs = [noise[name].activations for name in down_projections]
            results[label] = Result(perplexity, noise, down_inputs)
    return results


def print_caches(model: Any, windows: Sequence[torch.Tensor]) -> None:
    rows = []
    with tqdm(total=len(accuracy_caches.FORMATS) * len(windows), unit="pass") as progress:
        for format in accuracy_caches.FORMATS:
            progress.set_description(f"{format} cache")
            with accuracy_caches.cached_as(model, format) as results:
                perplexity = measure_perplexity(model, windows, progress)
            if not results:
                print("\nThe model's attention cannot be replaced, so no cache is measured.")
                return
            bits = accuracy_caches.count_bits(format, results[0][0].shape[-1])
            noise = statistics.fmean(decibels(*pair) for pair in results)
            rows.append([format, f"{bits:g}", f"{perplexity:.2f}", f"{noise:.1f}"])
    print_header(["Cache", "Bits", "Perplexity", "Attention's outputs, dB"])
    for row in rows:
        print_row(row)


@contextlib.contextmanager
def rotated(model: Any) -> Iterator[None]:
    """Within this, each linear layer works in the basis of a Hadamard transform."""

    def rotate(x: torch.Tensor) -> torch.Tensor:
        block = math.gcd(x.shape[-1], ROTATION)
        return torch.from_numpy(rocq.inputs.rotate(x.contiguous().numpy(), block))

    with contextlib.ExitStack() as undo:
        for layer, weight in find_layers(model).values():
            undo.callback(weight.copy_, weight.clone())
            weight.copy_(rotate(weight))
            undo.callback(layer.register_forward_pre_hook(lambda _, x: rotate(x[0])).remove)
        yield


def print_rotations(model: Any, windows: Sequence[torch.Tensor], plain: dict[str, Result]) -> None:
    rows = []
    with tqdm(total=2 * len(windows), unit="pass") as progress:
        for label in "W4A4", "W4A6":
            progress.set_description(f"rotated {label}")
            with rotated(model), quantized(model, SCHEMES[label]):
                perplexity = measure_perplexity(model, windows, progress)
            rows.append([f"Rotated {label}", f"{plain[label].perplexity:.2f}", f"{perplexity:.2f}"])
    print_header([f"Hadamard blocks of {ROTATION}", "Perplexity before", "After"])
    for row in rows:
        print_row(row)


def recovered(perplexity: dict[str, float]) -> str:
    """The share of the perplexity that W4A4 adds which W4A6 does not."""
    lost = perplexity["W4A4"] - perplexity["BF16"]
    return f"{(perplexity['W4A4'] - perplexity['W4A6']) / lost:.0%}" if lost > 0 else "none"


def print_tables(results: dict[str, Result]) -> None:
    names = list(results["BF16"].layers)
    width = max(map(len, names))
    print(f"{'Output SNR, dB':{width}}", *(f"{label:>6}" for label in results))
    for name in names:
        print(f"{name:{width}}", *(f"{r.layers[name].outputs:6.1f}" for r in results.values()))

    headings = ["Scheme", "Weights", "Activations", "Perplexity", "AMD's"]
    headings += ["Down inputs, dB", "AMD's", "All inputs, dB", "Weights, dB", "Outputs, dB"]
    print_header(headings)
    for label, result in results.items():
        weights, inputs, outputs = (
            f"{mean:.1f}".replace("inf", "exact") for mean in result.means()
        )
        cells = [label, *SCHEMES[label], f"{result.perplexity:.2f}", AMD_PERPLEXITY.get(label, "")]
        cells += [f"{statistics.fmean(result.down_inputs):.1f}", AMD_DECIBELS.get(label, "")]
        print_row([*cells, inputs, weights, outputs])
    ours = recovered({label: result.perplexity for label, result in results.items()})
    print(
        f"\nW4A6 recovers {ours} of what W4A4 loses. AMD's figure is {recovered(AMD_PERPLEXITY)}."
    )
    print("AMD's figures are for Llama-3.1-8B, and its perplexities for Wikitext-2.")


def plot(results: dict[str, Result], title: str, path: Path) -> None:
    figure = matplotlib.figure.Figure(figsize=(13, 4), layout="constrained")
    figure.suptitle(title)
    bars, activations, outputs = figure.subplots(1, 3, width_ratios=[3, 4, 4])
    colors = {label: f"C{index}" for index, label in enumerate(results)}
    for label, result in results.items():
        color = colors[label]
        bars.bar_label(bars.bar(label, result.perplexity, color=color, label=label), fmt="%.2f")
        if label in AMD_DECIBELS:
            activations.plot(result.down_inputs, ".-", color=color)
            activations.axhline(AMD_DECIBELS[label], color=color, linestyle="--")
        if label != "BF16":
            series = [noise.outputs for noise in result.layers.values()]
            outputs.plot(series, ".", color=color, markersize=3)
    bars.set(title="Perplexity", xticks=[])
    bars.margins(y=0.1)
    activations.set(
        title="Down projections' inputs (dashed: AMD's)", xlabel="block", ylabel="SNR, dB"
    )
    outputs.set(title="Outputs", xlabel="linear layer", ylabel="SNR, dB")
    figure.legend(loc="outside lower center", ncols=len(results))
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:] or "png", dpi=90)


def load_model(name: str) -> tuple[Any, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model.eval().requires_grad_(False), transformers.AutoTokenizer.from_pretrained(name)


def read_words(path: Path) -> str:
    """With single spaces, since a model would spend its effort on predicting the line breaks."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return " ".join(content.decode("utf-8-sig").split())


def run(options: argparse.Namespace) -> None:
    if min(options.tokens, options.window) < 2:
        raise ValueError("--tokens and --window must be at least 2")
    if not options.plot.parent.is_dir():
        raise ValueError(f"cannot write {options.plot}: its folder does not exist")
    spare_inputs(options.plot, [options.text])
    try:
        text = read_words(options.text)
    except (OSError, EOFError, UnicodeError) as error:
        raise ValueError(
            f"cannot read {options.text}: {error}; give --text a UTF-8 file"
        ) from error
    model, tokenizer = load_model(options.model)
    tokens = torch.tensor(tokenizer(text, truncation=True, max_length=options.tokens).input_ids)
    size = min(options.window, getattr(model.config, "max_position_embeddings", options.window))
    windows = [window for window in tokens.split(size) if len(window) > 1]
    if not windows:
        raise ValueError(f"{options.text} has fewer than two tokens")

    results = measure(model, windows)
    title = f"{options.model}, {len(tokens)} tokens of {options.text.name} in windows of {size}"
    print(f"{title}\n")
    print_tables(results)
    print_rotations(model, windows, results)
    print_caches(model, windows)
    plot(results, title, options.plot)
    print(f"The plot is in {options.plot}.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a Hugging Face name or a folder")
    parser.add_argument("--text", type=Path, default=TEXT, help="a UTF-8 file, which may be .gz")
    parser.add_argument("--tokens", type=int, default=4096, help="how much of the text to use")
    parser.add_argument("--window", type=int, default=512, help="the tokens of one context")
    parser.add_argument("--plot", type=Path, default=Path("accuracy.png"))
    try:
        run(parser.parse_args(argv))
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
