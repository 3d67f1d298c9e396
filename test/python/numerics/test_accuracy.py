"""A real language model, through the host codecs and through code objects on the emulator."""

import functools
import re

import pytest

pytestmark = pytest.mark.flows


def test_the_report(tmp_path, capsys):
    import accuracy

    plot = tmp_path / "plot.png"
    assert accuracy.main(["--tokens", "64", "--plot", str(plot)]) == 0
    assert plot.read_bytes().startswith(b"\x89PNG")
    rows = [line.split("|")[1:] for line in capsys.readouterr().out.splitlines()]
    caches = {row[0].strip(): row for row in rows if len(row) == 5}
    formats = "bf16", "mxfp8_e4m3", "e5m2", "mxfp4"
    assert [float(caches[format][1]) for format in formats] == [16, 8.25, 8, 4.25]
    noise = [float(caches[format][3]) for format in formats]
    assert noise == sorted(set(noise), reverse=True)
    assert float(caches["bf16"][2]) < float(caches["mxfp4"][2])
    rows = {row[0].strip(): row for row in rows if row and row[0].strip() in accuracy.SCHEMES}
    perplexity = {label: float(row[3]) for label, row in rows.items()}
    assert perplexity["BF16"] < perplexity["W4A6"] < perplexity["W4A4"]
    assert perplexity["FP8"] == pytest.approx(perplexity["BF16"], rel=0.1)
    for label, decibels in accuracy.AMD_DECIBELS.items():
        assert float(rows[label][5]) == pytest.approx(decibels, abs=2.5)


def test_a_text_that_cannot_be_read_is_named(tmp_path, capsys):
    import accuracy

    (tmp_path / "text").write_text("déjà", encoding="latin-1")
    assert accuracy.main(["--text", str(tmp_path / "text")]) == 1
    assert re.search("cannot read .*text: .*UTF-8", capsys.readouterr().err)


def test_code_objects_predict_the_token_that_the_host_codecs_do():
    import accuracy

    import rocq.torch

    model, tokenizer = accuracy.load_model(accuracy.MODEL)
    prompt = tokenizer("The United States of", return_tensors="pt").input_ids
    scheme = accuracy.SCHEMES["W4A6"]
    with accuracy.quantized(model, scheme):
        expected = model(prompt).logits[0, -1]

    weights = {name: weight for name, (_, weight) in accuracy.find_layers(model).items()}
    assert rocq.torch.swap_linears(model, *scheme, target="gfx950") == list(weights)
    errors = []

    def compare(weight, layer, inputs, y):
        x = accuracy.round_trip(inputs[0], scheme.activations)
        exact = x.double() @ accuracy.round_trip(weight, scheme.weights).double().T
        errors.append((y - exact).abs().max() / exact.abs().max())

    for name, weight in weights.items():
        model.get_submodule(name).register_forward_hook(functools.partial(compare, weight))
    logits = model(prompt).logits[0, -1]
    assert len(errors) == 210
    assert all(error <= 1e-5 for error in errors)
    assert tokenizer.decode(logits.argmax()) == tokenizer.decode(expected.argmax()) == " America"
