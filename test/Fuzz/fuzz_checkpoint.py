"""Any bytes as a checkpoint: each tensor must be refused, or be one that can be used.

An input is a safetensors or GGUF file. Few changes to such bytes get as far as a scheme, so an
input may also be "edit", the number of a layer of seed_checkpoint.py, and changes to that layer.
"""

import copy
import json
import math
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import numpy as np
import safetensors.numpy

with atheris.instrument_imports(include=["rocq"]):
    from seed_checkpoint import EDIT, layers

    import rocq
    import rocq.checkpoint._gguf

EDGES = [None, True, 0, -1, 1, 2, 3, 4, 8, 32, 2**31, 2**63, 0.5, math.inf, "", "(", [], {}]
TYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float8_e4m3fn", "c8"]
LAYERS = [json.dumps(layer) for layer in layers()]
scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def edit(layer, *changes):
    """Three bytes make a change: where, how, and to what."""
    description = json.loads(LAYERS[layer % len(LAYERS)])
    for where, how, what in zip(*[iter(changes)] * 3, strict=False):
        if not (everywhere := list(places(description))):
            break
        node, key = everywhere[where % len(everywhere)]
        other, other_key = everywhere[what % len(everywhere)]
        choices = TYPES if node[key] in TYPES else EDGES
        value = copy.deepcopy(other[other_key] if how & 4 else choices[what % len(choices)])
        if how % 4 == 0:
            del node[key]
        elif how % 4 == 1 and isinstance(node, list):
            node.insert(key, value)
        else:
            node[key] = value
    return description


def make(description):
    arrays = {}
    for name, (type, shape, values) in description["tensors"].items():
        if type not in [*TYPES, "bfloat16"] or not all(0 <= extent <= 4096 for extent in shape):
            raise ValueError
        if math.prod(shape) > 4096:
            raise ValueError
        arrays[name] = np.resize(values, shape).astype(type)
    metadata = description.get("metadata") and {"rocq": json.dumps(description["metadata"])}
    (folder / "model").write_bytes(safetensors.numpy.save(arrays, metadata))
    model = (description.get("model") or {}) | {"quantization_config": description["config"]}
    (folder / "config.json").write_text(json.dumps(model))


def test_one_input(data):
    for file in folder.iterdir():
        file.unlink()
    if data.startswith(EDIT) and data != EDIT:
        description = edit(*data.removeprefix(EDIT)[:25])
        try:
            make(description)
        except Exception:  # The edits left nothing that a file could hold.
            return
    else:
        (folder / "model").write_bytes(data)
    try:
        checkpoint = rocq.load(folder / "model")
    except rocq.CheckpointError:
        return
    for name in checkpoint:
        try:
            tensor = checkpoint[name]
        except rocq.CheckpointError:
            continue
        if isinstance(tensor, rocq.QTensor):
            assert tensor.dequantize().shape == tensor.shape
        if rocq.checkpoint._base.is_real_matrix(tensor):
            assert 0 <= rocq.compliance(tensor) <= 1


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    atheris.Setup([sys.argv[0], "-malloc_limit_mb=256", *sys.argv[1:]], test_one_input)
    atheris.Fuzz()
