"""Any bytes as a checkpoint: each tensor must be refused, or be one that can be used.

An input is a safetensors or GGUF file. Or it is JSON with a `config`, rocq's `metadata`, and the
type, shape and values of each of the `tensors`, from which a folder is made.
"""

import json
import math
import random
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import gguf  # noqa: F401 (imported here so that it is not instrumented)
import numpy as np
import safetensors.numpy

with atheris.instrument_imports(include=["rocq"]):
    import rocq
    import rocq.checkpoint._gguf

EDGES = [None, True, 0, -1, 1, 2, 3, 4, 8, 32, 2**31, 2**63, 0.5, math.inf, "", "(", [], {}]
TYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float8_e4m3fn", "c8"]
scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)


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
    (folder / "config.json").write_text(json.dumps({"quantization_config": description["config"]}))


def test_one_input(data):
    for file in folder.iterdir():
        file.unlink()
    if data.startswith(b'{"'):
        try:
            make(json.loads(data))
        except Exception:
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


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutate(data, most, seed):
    """Few changes to bytes leave JSON, so most changes are to its values."""
    choose = random.Random(seed)
    try:
        description = json.loads(data)
        (node, key), (other, other_key) = choose.sample(list(places(description)), 2)
    except (ValueError, TypeError, RecursionError):
        return atheris.Mutate(data, most)
    match choose.randrange(6):
        case 0:
            return atheris.Mutate(data, most)
        case 1:
            del node[key]
        case 2:
            node[key] = json.loads(json.dumps(other[other_key]))
        case 3 if isinstance(node, list):
            node.insert(key, choose.choice(EDGES))
        case _:
            node[key] = choose.choice(TYPES if node[key] in TYPES else EDGES)
    return json.dumps(description).encode()[:most]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    arguments = [sys.argv[0], "-malloc_limit_mb=256", *sys.argv[1:]]
    atheris.Setup(arguments, test_one_input, custom_mutator=mutate)
    atheris.Fuzz()
