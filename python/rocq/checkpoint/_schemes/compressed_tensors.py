"""compressed-tensors, which llm-compressor and AutoRound write."""

import re
from collections.abc import Iterable

import numpy as np

from ..._arrays import half_name
from ...inputs import Inputs
from ...tensor import QTensor
from .._build import (
    BYTE_ELEMENTS,
    MX_BLOCK,
    PER_ROW,
    PER_TENSOR,
    Block,
    act_order,
    build,
    build_bytes,
    build_int4,
    build_nvfp4,
    build_packed,
    byte_element,
    check_has_no_zero_points,
    join_fields,
    reciprocal,
    split_fields,
    stated_block,
    stated_group,
)
from .._settings import Settings
from .._weight import ACTIVATION_PARAMETERS, Weight

# The tensors tell these apart.
_FORMATS = (
    *("dense", "fakequant", "mixed-precision", "naive-quantized", "int-quantized"),
    *("float-quantized", "mxfp8-quantized", "pack-quantized", "mxfp4-pack-quantized"),
    *("mxfp6-pack-quantized", "nvfp4-pack-quantized", None),
)
_RECORDS = (
    *("version", "provider", "quantization_status", "global_compression_ratio"),
    *("kv_cache_scheme", "attention_input_activations", "moe_sparsity_config"),
    *("run_compressed", "dequantize", "use_optimized_inference"),
)
_SPARSITY_RECORDS = (
    *("targets", "ignore", "global_sparsity", "sparsity_structure", "registry_requires_subclass"),
)
_WEIGHT_RECORDS = ("dynamic", "observer", "observer_kwargs", "scale_dtype", "zp_dtype")
# By the type, the bits, the strategy and the group size.
_ACTIVATIONS = {
    ("float", 8, "token", None): "fp8",
    ("float", 8, "tensor", None): "fp8_tensor",
    ("float", 8, "group", 128): "fp8_g128",
    ("float", 8, "group", 32): "mxfp8_e4m3",
    ("float", 6, "group", 32): "mxfp6_e2m3",
    ("float", 4, "group", 32): "mxfp4",
    ("float", 4, "tensor_group", 16): "nvfp4",
    ("int", 8, "token", None): "int8",
    ("int", 8, "tensor", None): "<int8, scale = f32, block = ?x?>",
}
# A transform is folded into a weight, or turns queries and keys alike after their layers.
_HARMLESS_LOCATIONS = ("weight_input", "weight_output", "q_attn", "k_cache")


def _matches(layer: str, targets: Iterable[str]) -> list[str]:
    """The targets that name a layer, then its patterns, then those that could be its class."""
    targets = sorted(targets)
    patterns = [t for t in targets if t.startswith("re:") and re.match(t[3:], layer)]
    classes = [t for t in targets if t.isidentifier() and t[0].isupper()]
    likely = "Embedding" if "embed" in layer else "Linear"
    if len(classes) > 1:
        classes = [t for t in classes if t == likely]
    return [t for t in targets if t == layer] + patterns + classes


def _read_transform(
    weight: Weight, name: str, group: Settings, place: Settings, columns: int
) -> Inputs:
    """A matrix is stored as it is applied. A Hadamard matrix lacks its scale and its order."""
    kind = group.choice("type", among=("hadamard", "random-hadamard", "random-matrix"))
    role, is_shuffled = f"{name}_input.weight", kind != "random-matrix" and group.flag("randomize")
    if kind == "hadamard" and role not in weight and not is_shuffled:
        return Inputs(hadamard=group.get("head_dim", default=columns))
    matrix = weight.get(role, shape=(None, None)).astype(np.float32)
    if kind == "random-matrix":
        return Inputs.from_matrix(matrix, columns)
    if is_shuffled:
        order = weight.get(f"{name}_input.perm", shape=matrix.shape[:1])
        if matrix.shape[1] != len(order) or not np.array_equal(
            np.sort(order), np.arange(len(order))
        ):
            raise ValueError(f"'{weight.key(f'{name}_input.perm')}' is no order of its matrix")
        matrix = matrix[order][:, order]
    matrix = matrix.T if place.flag("inverse") else matrix
    return Inputs.from_matrix(matrix * np.float32(max(len(matrix), 1) ** -0.5), columns)


def _account_for_transforms(weight: Weight, settings: Settings, columns: int | None = None) -> None:
    """With the `columns` of a quantized weight, it may have one transform of its input."""
    is_embedding = weight.layer.endswith(("embed_tokens", "embeddings", "wte"))
    groups = settings.section("transform_config").section("config_groups")
    for name in groups:
        group = groups.section(name)
        group.ignore("type", "randomize", "requires_grad", "head_dim", "precision")
        for place in group.sections("apply"):
            place.ignore("targets", "ignore", "inverse")
            location = place.need("location")
            if location in _HARMLESS_LOCATIONS:
                weight.ignore(f"{name}_{location}.weight", f"{name}_{location}.perm")
                continue
            is_left_out = any(
                target == weight.layer or target.startswith("re:")
                for target in _matches(weight.layer, place.get("ignore", default=[]))
            )
            targets = set(place.need("targets")) - ({"Linear"} if is_embedding else set())
            if is_left_out or not _matches(weight.layer, targets):
                continue
            if (
                location != "input"
                or columns is None
                or (weight.inputs and weight.inputs.transforms)
            ):
                raise ValueError(
                    f"{groups.cite(name)} transforms the layer's {location} at run time"
                )
            weight.transforms_input(_read_transform(weight, name, group, place, columns))


def _note_activations(weight: Weight, arguments: Settings) -> None:
    kind = tuple(map(arguments.get, ("type", "num_bits", "strategy", "group_size")))
    format = _ACTIVATIONS.get(kind) if arguments.get("symmetric") is not False else None
    scale = weight.find("input_scale") if not arguments.get("dynamic") else None
    if format == "nvfp4" and (divisor := weight.find("input_global_scale")) is not None:
        scale = reciprocal(divisor)
    weight.quantizes_input(format, scale)


def _arguments(weight: Weight, settings: Settings) -> Settings:
    """How the weights are quantized in the group that targets the layer."""
    groups = settings.table("config_groups")
    group_of = {
        target: name
        for name in groups
        if "weights" in (group := groups.table(name))
        for target in group.need("targets")
    }
    if not (targets := _matches(weight.layer, group_of)):
        raise ValueError("no entry of config_groups targets its layer")
    group = groups.section(group_of[targets[0]])
    group.ignore("targets", "input_activations", "output_activations")
    group.choice("format", among=_FORMATS)
    _note_activations(weight, group.table("input_activations"))
    arguments = group.section("weights")
    arguments.ignore(*_WEIGHT_RECORDS, "group_size", "block_structure", "actorder")
    return arguments


def _block(arguments: Settings) -> Block:
    strategies = ("tensor", "channel", "group", "tensor_group", "block")
    match arguments.choice("strategy", among=strategies):
        case "tensor":
            return PER_TENSOR
        case "channel":
            return PER_ROW
        case "block":
            return stated_block("block_structure", arguments.need("block_structure"))
    return stated_group(arguments.need("group_size"))


def _scales(weight: Weight, block: Block) -> np.ndarray:
    """Bytes are E8M0 only in the MX formats."""
    scales = weight.get("weight_scale")
    if scales.dtype == np.uint8 and block != MX_BLOCK:
        raise ValueError(f"'{weight.key('weight_scale')}' is uint8, but its groups are not of 32")
    return scales


def _order(weight: Weight, arguments: Settings, columns: int) -> np.ndarray | None:
    if "weight_g_idx" not in weight and arguments.get("actorder") not in ("group", "dynamic", True):
        return None
    groups = weight.get("weight_g_idx", shape=(columns,))
    return None if (groups == -1).all() else act_order(groups, _block(arguments))


def _check_is_symmetric(weight: Weight, arguments: Settings) -> None:
    if not arguments.flag("symmetric", default=True):
        weight.get("weight_zero_point")
    check_has_no_zero_points(weight)


def _byte_type(weight: Weight, arguments: Settings) -> str:
    """Narrower integers that are not packed take a byte each."""
    _check_is_symmetric(weight, arguments)
    arguments.ignore("num_bits")
    kind = arguments.choice("type", among=("int", "float", None))
    return f"{kind or ''}8"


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


def _sparse_bitmask(weight: Weight, settings: Settings) -> QTensor:
    kept = weight.get("compressed", shape=(None, None))
    shape = (len(kept), 2 * kept.shape[1])
    if shape != tuple(weight.get("shape").ravel().tolist()) or shape[1] % 4:
        raise ValueError(f"{kept.shape} kept values are not two in every four of its shape")
    indices = _bitmask_indices(weight, *shape)
    if format := half_name(kept.dtype):
        settings.ignore("config_groups")
        return QTensor(format, shape, kept.view(np.uint8), indices=indices)
    if kept.dtype.name not in BYTE_ELEMENTS:
        raise ValueError(f"its values are {kept.dtype}; 2:4 holds f16, bf16, FP8 or INT8")
    arguments = _arguments(weight, settings)
    element, block = byte_element(kept, _byte_type(weight, arguments)), _block(arguments)
    return build(element, shape, kept, _scales(weight, block), block, indices=indices)


def _int4_zeros(weight: Weight, arguments: Settings, rows: int) -> np.ndarray | None:
    is_symmetric = arguments.flag("symmetric", default=True)
    if is_symmetric and "weight_zero_point" not in weight:
        return None
    if weight.get("weight_zero_point").dtype == np.int32:
        zeros = split_fields(weight.matrix("weight_zero_point").mT, 4).mT[..., :rows, :]
    else:
        zeros = np.atleast_2d(weight.get("weight_zero_point", "int8") + 8).view(np.uint8)
    if (zeros > 15).any():
        raise ValueError(f"'{weight.key('weight_zero_point')}' does not fit in four bits")
    if is_symmetric and (zeros != 8).any():
        raise ValueError(f"it is symmetric, but '{weight.key('weight_zero_point')}' is not zero")
    return None if is_symmetric else zeros


def _packed_integers(weight: Weight, arguments: Settings) -> QTensor:
    bits, block = arguments.choice("num_bits", among=(4, 8)), _block(arguments)
    *stack, rows, columns = weight.get("weight_shape", shape=(None,)).tolist()
    words = weight.get("weight_packed", "int32", (*stack, rows, -(-columns * bits // 32)))
    data, scales = words.view(np.uint8), _scales(weight, block)
    order = _order(weight, arguments, columns)
    if bits == 4:
        return build_int4(columns, data, scales, _int4_zeros(weight, arguments, rows), block, order)
    arguments.choice("symmetric", among=[True], default=True)
    check_has_no_zero_points(weight)
    data = data[..., :columns] if order is None else np.take(data, order, axis=-1)
    return build("int8", data.shape, data ^ 0x80, scales, block, column_order=order)


def _packed_floats(weight: Weight, arguments: Settings) -> QTensor:
    _check_is_symmetric(weight, arguments)
    data, block = weight.matrix("weight_packed", "uint8"), _block(arguments)
    scales = _scales(weight, block)
    if arguments.get("strategy") == "tensor_group":
        arguments.choice("num_bits", among=[4])
        arguments.choice("group_size", among=[16])
        return build_nvfp4(data, scales, reciprocal(weight.get("weight_global_scale")))
    element = "e2m1" if arguments.choice("num_bits", among=(4, 6)) == 4 else "e2m3"
    return build_packed(element, data, scales, block)


def _dense(weight: Weight, arguments: Settings) -> QTensor:
    if "weight" in weight:
        block = _block(arguments)
        order = _order(weight, arguments, weight.matrix("weight").shape[-1])
        stated = _byte_type(weight, arguments)
        return build_bytes(weight, stated, _scales(weight, block), block, order)
    if arguments.choice("type", among=("int", "float")) == "int":
        return _packed_integers(weight, arguments)
    return _packed_floats(weight, arguments)


def read(weight: Weight, settings: Settings) -> QTensor:
    settings.ignore(*_RECORDS)
    weight.ignore(*ACTIVATION_PARAMETERS)
    settings.choice("format", among=_FORMATS)
    sparsity = settings.section("sparsity_config")
    sparsity.ignore(*_SPARSITY_RECORDS, "format")
    if "compressed" in weight or "bitmask" in weight:
        sparsity.choice("format", among=["sparse-24-bitmask"])
        tensor = _sparse_bitmask(weight, settings)
    else:
        tensor = _dense(weight, _arguments(weight, settings))
    if "weight_shape" in weight and weight.get("weight_shape").tolist() != list(tensor.shape):
        raise ValueError(f"'{weight.key('weight_shape')}' is not its shape {tensor.shape}")
    _account_for_transforms(weight, settings, tensor.shape[-1])
    return tensor


def check_floats(weight: Weight, settings: Settings) -> None:
    """A model that was saved uncompressed keeps its scales beside the values."""
    _account_for_transforms(weight, settings)
    if settings.get("format") == "dense" or settings.get("quantization_status") != "compressed":
        weight.ignore("weight_scale", "weight_global_scale", "weight_zero_point")
