"""How each maker's tensors and `quantization_config` become a QTensor."""

import fnmatch
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._arrays import half_name
from ..tensor import QTensor
from ._weight import (
    BYTE_ELEMENTS,
    PER_ROW,
    PER_TENSOR,
    Block,
    Weight,
    build,
    build_bytes,
    build_int4,
    build_packed,
    byte_element,
    join_fields,
    split_fields,
)

Config: TypeAlias = dict[str, Any]

_MX_BLOCK = Block(1, 32)
# The nibble of an AWQ word that holds each of its eight columns.
_AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]


def _require(config: Config, key: str, *supported: Any, default: Any = None) -> Any:
    value = config.get(key, default)
    value = value.lower() if isinstance(value, str) else value
    if value not in supported:
        choices = " or ".join(map(repr, supported))
        raise ValueError(f"its scheme has {key} = {value!r}, and rocq reads {choices}")
    return value


def _flag(config: Config, key: str, default: bool = False) -> bool:
    """The text "false" would pass for true."""
    return bool(_require(config, key, True, False, None, default=default))


def _block(key: str, *extents: Any) -> Block:
    for extent in extents:
        if extent is not None and not (type(extent) is int and 0 < extent < 2**31):
            raise ValueError(f"its scheme's {key} has {extent!r}, which is no size of a block")
    return Block(*extents)


def _group(config: Config, key: str = "group_size") -> Block:
    return PER_ROW if config[key] == -1 else _block(key, 1, config[key])


def _nibbles(words: np.ndarray, interleaved: bool) -> np.ndarray:
    nibbles = split_fields(words, 4)
    if not interleaved:
        return nibbles
    return nibbles.reshape(*words.shape, 8)[..., _AWQ_NIBBLES].reshape(nibbles.shape)


def _nibbles_by_row(words: np.ndarray, rows: int, interleaved: bool) -> np.ndarray:
    """[N, C] nibbles from words of the shape [C, N / 8]."""
    return np.ascontiguousarray(_nibbles(words, interleaved)[:, :rows].T)


def _gptq(weight: Weight, config: Config) -> QTensor:
    for pattern, overrides in (config.get("dynamic") or {}).items():
        if not pattern.startswith("-:") and re.match(pattern.removeprefix("+:"), weight.layer):
            config = config | overrides
            break
    _require(config, "bits", 4)
    _require(config, "is_marlin_format", False, default=False)
    layout = config.get("format", "gptq")
    version = _require(config, "checkpoint_format", "gptq", "gptq_v2", default=layout)

    words = weight.get("qweight", "int32", (None, None))
    columns, rows = 8 * words.shape[0], words.shape[1]
    scales = weight.get("scales", shape=(None, rows))
    zeros = None
    # A symmetric model's zeros are 8 whatever is stored, and packers differ in what they store.
    if not _flag(config, "sym"):
        packed = weight.get("qzeros", "int32", (len(scales), -(-rows // 8)))
        zeros = (_nibbles_by_row(packed, rows, interleaved=False) + (version == "gptq")) & 15
    groups = None
    if "g_idx" in weight or _flag(config, "desc_act"):
        groups = weight.get("g_idx", shape=(columns,))
    data = np.ascontiguousarray(words.T).view(np.uint8)
    return build_int4(columns, data, scales.T, zeros, _group(config), groups)


def _across_rows(
    weight: Weight, roles: tuple[str, str, str], interleaved: bool
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Columns, data, scales and zeros, where each word holds eight rows of one column."""
    codes_role, scales_role, zeros_role = roles
    scales = weight.get(scales_role, shape=(None, None))
    groups, rows = scales.shape
    words = weight.get(codes_role, "int32", (None, -(-rows // 8)))
    zeros = weight.get(zeros_role, "int32", (groups, words.shape[1]))
    data = join_fields(_nibbles_by_row(words, rows, interleaved), 4)
    return len(words), data, scales.T, _nibbles_by_row(zeros, rows, interleaved)


def _awq(weight: Weight, config: Config) -> QTensor:
    _require(config, "bits", 4, default=config.get("w_bit"))
    _require(config, "version", "gemm", default=config.get("format", "gemm"))
    block = _group(config, "group_size" if "group_size" in config else "q_group_size")
    return build_int4(*_across_rows(weight, ("qweight", "scales", "qzeros"), True), block)


def _fp8(weight: Weight, config: Config) -> QTensor:
    if size := config.get("weight_block_size"):
        # Despite its name, weight_scale_inv multiplies.
        scales = weight.get("_scale" if "_scale" in weight else "_scale_inv")
        return build_bytes(weight, scales, _block("weight_block_size", *size))
    scales = weight.get("_scale_inv" if "_scale_inv" in weight else "_scale")
    is_shared = scales.size == np.prod(weight.matrix("").shape[:-2])
    return build_bytes(weight, scales, PER_TENSOR if is_shared else PER_ROW)


def _gpt_oss(weight: Weight, config: Config) -> QTensor:
    separator = "." if ".blocks" in weight else "_"
    blocks = weight.get(f"{separator}blocks", "uint8")
    if blocks.ndim < 3 or blocks.shape[-1] != 16:
        raise ValueError(f"its blocks have the shape {blocks.shape}, and not 16 bytes each")
    data = blocks.reshape(*blocks.shape[:-2], 16 * blocks.shape[-2])
    return build_packed("e2m1", data, weight.get(f"{separator}scales", "uint8"), _MX_BLOCK)


def _quark_stages(weight: Weight, config: Config) -> list[Config]:
    by_name = (config.get("layer_quant_config") or {}).items()
    specs = [spec for pattern, spec in by_name if fnmatch.fnmatchcase(weight.layer, pattern)]
    by_type = (config.get("layer_type_quant_config") or {}).get("Linear")
    spec = (specs[0] if specs else by_type or config["global_quant_config"])["weight"]
    return spec if isinstance(spec, list) else [spec]


def _nvfp4(data: np.ndarray, scales: np.ndarray, factor: np.ndarray) -> QTensor:
    shape = (*data.shape[:-1], 2 * data.shape[-1])
    return QTensor("nvfp4", shape, data, scales, factor=factor.astype(np.float32).reshape(-1))


def _quark_int4(weight: Weight, config: Config, is_signed: bool, block: Block) -> QTensor:
    export = config.get("export") or {}
    interleaved = _require(export, "pack_method", "reorder", "order", default="reorder") != "order"
    if weight.get("_scale").ndim == 2:
        roles = ("", "_scale", "_zero_point")
        columns, data, scales, zeros = _across_rows(weight, roles, interleaved)
    else:
        scales = weight.get("_scale", shape=(None,))
        words = weight.get("", "int32", (len(scales), None))
        packed_zeros = weight.get("_zero_point", "int32", (-(-len(scales) // 8),))
        columns, data = 8 * words.shape[1], join_fields(_nibbles(words, interleaved), 4)
        zeros = _nibbles_by_row(packed_zeros[None], len(scales), interleaved)
    if not is_signed:
        return build_int4(columns, data, scales, zeros, block)
    return build_int4(columns, data ^ 0x88, scales, zeros ^ 8 if zeros.any() else None, block)


def _quark(weight: Weight, config: Config) -> QTensor:
    spec, *later = _quark_stages(weight, config)
    if later:
        stages = [(stage["dtype"], stage["group_size"]) for stage in (spec, *later)]
        if stages != [("fp4", 16), ("fp8_e4m3", None)] or not later[0]["is_scale_quant"]:
            raise ValueError("of Quark's schemes with several stages, rocq reads only NVFP4")
        return _nvfp4(weight.matrix("", "uint8"), weight.get("_scale"), weight.get("_scale_2"))
    packed = {"fp4": "e2m1", "fp6_e2m3": "e2m3", "fp6_e3m2": "e3m2"}
    dtype = _require(spec, "dtype", *packed, "fp8_e4m3", "fp8_e5m2", "int8", "int4", "uint4")
    scheme = _require(spec, "qscheme", "per_tensor", "per_channel", "per_group", "per_block")
    if scheme == "per_channel":
        _require(spec, "ch_axis", 0, -2)
        block = PER_ROW
    elif scheme == "per_group":
        _require(spec, "ch_axis", 1, -1, default=-1)
        block = _group(spec)
    else:
        block = _block("block_size", *spec["block_size"]) if scheme == "per_block" else PER_TENSOR
    _require(spec, "scale_format", "e8m0", "float32", None)

    if dtype in packed:
        return build_packed(packed[dtype], weight.matrix("", "uint8"), weight.get("_scale"), block)
    if dtype in ("int4", "uint4"):
        _require(spec, "qscheme", "per_group", "per_channel")
        return _quark_int4(weight, config, dtype == "int4", block)
    if dtype == "int8" and scheme == "per_group":
        data = weight.get("", shape=(None, None)).T
        return build(byte_element(weight, data), data.shape, data, weight.get("_scale").T, block)
    return build_bytes(weight, weight.get("_scale"), block)


def _compressed_spec(weight: Weight, config: Config) -> tuple[Config, Block]:
    """The weights' arguments in the group that targets the layer by name, pattern or class."""
    groups = (config.get("config_groups") or {}).values()
    specs = {target: g["weights"] for g in groups if g.get("weights") for target in g["targets"]}
    patterns = sorted(t for t in specs if t.startswith("re:") and re.match(t[3:], weight.layer))
    classes = [t for t in specs if t.isidentifier() and t[0].isupper()]
    if len(classes) > 1:
        classes = ["Embedding" if "embed" in weight.layer else "Linear"]
    spec = next((specs[t] for t in (weight.layer, *patterns, *classes) if t in specs), None)
    if spec is None:
        raise ValueError("no entry of config_groups targets its layer")

    strategy = _require(spec, "strategy", "tensor", "channel", "group", "tensor_group", "block")
    if strategy == "block":
        return spec, _block("block_structure", *spec["block_structure"])
    return spec, {"tensor": PER_TENSOR, "channel": PER_ROW}.get(strategy) or _group(spec)


def _bitmask_indices(weight: Weight, rows: int, columns: int) -> np.ndarray:
    bitmask = weight.get("bitmask", "uint8", (rows, -(-columns // 8)))
    marks = split_fields(bitmask, 4)[:, : columns // 4]
    positions = np.zeros(16, np.uint8)
    positions[[0b0011, 0b0101, 0b0110, 0b1001, 0b1010, 0b1100]] = 0x4, 0x8, 0x9, 0xC, 0xD, 0xE
    nibbles = positions[marks]
    if not nibbles.all():
        row, group = np.unravel_index(nibbles.argmin(), nibbles.shape)
        count = np.bitwise_count(marks[row, group])
        raise ValueError(f"its bitmask keeps {count} elements of row {row}, group {group}, not 2")
    return join_fields(nibbles, 4)


def _sparse_bitmask(weight: Weight, config: Config) -> QTensor:
    _require(config.get("sparsity_config") or {}, "format", "sparse-24-bitmask")
    kept = weight.get("compressed", shape=(None, None))
    shape = (len(kept), 2 * kept.shape[1])
    if shape != tuple(weight.get("shape").ravel().tolist()) or shape[1] % 4:
        raise ValueError(f"{kept.shape} kept values are not two in every four of its shape")
    indices = _bitmask_indices(weight, *shape)
    if format := half_name(kept.dtype):
        return QTensor(format, shape, kept.view(np.uint8), indices=indices)
    if kept.dtype.name not in BYTE_ELEMENTS:
        raise ValueError(f"its values are {kept.dtype}; 2:4 holds f16, bf16, FP8 or INT8")
    _, block = _compressed_spec(weight, config)
    scales = weight.get("_scale")
    return build(byte_element(weight, kept), shape, kept, scales, block, indices=indices)


def _packed_integers(weight: Weight, spec: Config, block: Block) -> QTensor:
    bits = _require(spec, "num_bits", 4, 8)
    *stack, rows, columns = weight.get("_shape", shape=(None,)).tolist()
    words = weight.get("_packed", "int32", (*stack, rows, -(-columns * bits // 32)))
    data, scales = words.view(np.uint8), weight.get("_scale")
    groups = None
    if "_g_idx" in weight or spec.get("actorder") in ("group", "dynamic", True):
        groups = weight.get("_g_idx", shape=(columns,))
        groups = None if (groups == -1).all() else groups

    if bits == 8:
        _require(spec, "symmetric", True, default=True)
        order = None if groups is None else np.argsort(groups, kind="stable")
        data = data[..., :columns] if order is None else np.take(data, order, axis=-1)
        return build("int8", data.shape, data ^ 0x80, scales, block, column_order=order)
    zeros = None
    if not _flag(spec, "symmetric", default=True):
        zeros = weight.get("_zero_point")
        if zeros.dtype == np.int32:
            zeros = split_fields(zeros.swapaxes(-1, -2), 4).swapaxes(-1, -2)[..., :rows, :]
        else:
            zeros = np.atleast_2d(weight.get("_zero_point", "int8") + 8)
    return build_int4(columns, data, scales, zeros, block, groups)


def _compressed_tensors(weight: Weight, config: Config) -> QTensor:
    if "compressed" in weight or "bitmask" in weight:
        return _sparse_bitmask(weight, config)
    if config.get("format") in ("marlin-24", "lut-b"):
        raise ValueError(f"rocq does not read the format '{config['format']}'")
    spec, block = _compressed_spec(weight, config)
    if "" in weight:
        return build_bytes(weight, weight.get("_scale"), block)
    if _require(spec, "type", "int", "float") == "int":
        return _packed_integers(weight, spec, block)

    element = "e2m1" if _require(spec, "num_bits", 4, 6) == 4 else "e2m3"
    data, scales = weight.matrix("_packed", "uint8"), weight.get("_scale")
    if spec["strategy"] != "tensor_group":
        return build_packed(element, data, scales, block)
    _require(spec, "group_size", 16)
    return _nvfp4(data, scales, 1 / weight.get("_global_scale").astype(np.float32))


def unconfigured(weight: Weight, config: Config) -> QTensor:
    """The layouts that their tensors' names, types and shapes settle."""
    if "_blocks" in weight or ".blocks" in weight:
        return _gpt_oss(weight, config)
    role = "_packed" if "_packed" in weight else ""
    if role in weight:
        data = weight.matrix(role)
        scales = weight.get("_scale_inv" if "_scale_inv" in weight else "_scale")
        if data.dtype == scales.dtype == np.uint8 and data.size == 16 * scales.size:
            return build_packed("e2m1", data, scales, _MX_BLOCK)
        is_coarse = scales.size == 1 or scales.shape in (data.shape[:-1], (*data.shape[:-1], 1))
        if data.dtype.name in BYTE_ELEMENTS and is_coarse and "_scale" in weight:
            return _fp8(weight, config)
    raise ValueError("it is quantized, but no config.json beside it has a quantization_config")


SCHEMES: dict[str, Callable[[Weight, Config], QTensor]] = {
    "awq": _awq,
    "compressed-tensors": _compressed_tensors,
    "fp8": _fp8,
    "gptq": _gptq,
    "mxfp4": _gpt_oss,
    "quark": _quark,
}
