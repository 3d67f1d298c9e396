"""AMD's Quark."""

import fnmatch

import numpy as np

from ...inputs import Inputs
from ...tensor import QTensor
from .._build import (
    PER_ROW,
    PER_TENSOR,
    Block,
    Int4,
    build,
    build_bytes,
    build_nvfp4,
    build_packed,
    byte_element,
    check_has_no_zero_points,
    join_fields,
    nibbles,
    nibbles_by_row,
    stated_block,
    stated_group,
)
from .._settings import Settings
from .._weight import ACTIVATION_PARAMETERS, Weight

_PACKED = {"fp4": "e2m1", "fp6_e2m3": "e2m3", "fp6_e3m2": "e3m2"}
_BYTES = {"fp8_e4m3": "e4m3", "fp8_e5m2": "e5m2", "int8": "int8"}
_MX_ACTIVATIONS = {
    "fp4": "mxfp4",
    "fp6_e2m3": "mxfp6_e2m3",
    "fp6_e3m2": "mxfp6_e3m2",
    "fp8_e4m3": "mxfp8_e4m3",
}
_SCALE_TYPES = ("float", "pof2", "float32", "float16", "bfloat16", "float8_e8m0fnu", None)
# How the codes were chosen, and what the stored zero points show by themselves.
_CALIBRATION = (
    *("is_dynamic", "round_method", "scale_calculation_mode", "observer_cls"),
    *("enable_buffer_reuse", "max_input_numel", "symmetric", "zero_point_type"),
)
_ACTIVATIONS = ("kv_cache_quant_config", "kv_cache_post_rope", "softmax_quant_spec")
# These change the weights, and leave nothing to do at run time.
_OFFLINE_ALGORITHMS = ("awq", "gptq", "gptaq", "qronos", "autoround", "smooth", "autosmoothquant")
_SHARED = "shared_input_rotation_"
# R1 and R2 are folded into the weights. R3 turns queries and keys alike, after their layers.
_OFFLINE_ROTATION = (
    *("r1", "r2", "r3", "rotation_size", "random", "random_r1", "random_r2", "scaling_layers"),
    *("trainable", "train_smooth", "smooth_positions", "optimized_rotation_path"),
    *("backbone", "model_decoder_layers", "v_proj", "o_proj", "self_attn", "mlp"),
)


def account_for_export(settings: Settings) -> str:
    """Quark writes `export` in its AWQ and FP8 modes, too. Gives the order of packed integers."""
    export = settings.section("export")
    export.ignore("kv_cache_group", "min_kv_scale", "weight_merge_groups")
    export.choice("weight_format", among=["real_quantized"], default="real_quantized")
    return export.choice("pack_method", among=("reorder", "order"), default="reorder")


def is_interleaved(settings: Settings) -> bool:
    default = account_for_export(settings)
    return settings.choice("pack_method", among=("reorder", "order"), default=default) == "reorder"


def _find_shared_rotation(weight: Weight, algorithm: Settings, columns: int) -> np.ndarray | None:
    """A model may hold one matrix of each size, for all the layers that rotate."""
    online = algorithm.section("online_config")
    online.ignore("shared_parallel", "use_input_prescale")
    layers = online.get("online_rotation_layers")
    shared = {
        key.split(".")[-1]: each for key, each in weight.model.arrays.items() if _SHARED in key
    }
    if layers is None:
        has_own = any(key.endswith(".input_rotation") for key in weight.model.arrays)
        for key in "r4", "online_r1_rotation":
            if algorithm.flag(key) and (shared or not has_own):
                raise ValueError(
                    f"{algorithm.cite(key)} is set, but nothing says which layers rotate"
                )
        return None
    algorithm.ignore("r4", "online_r1_rotation")
    if weight.layer not in layers or "input_rotation" in weight:
        return None
    if (name := f"{_SHARED}{algorithm.get('rotation_size') or columns}") not in shared:
        raise ValueError(
            f"its layer rotates its input, but has no input_rotation, and there is no {name}"
        )
    return shared[name]


def _account_for_algorithms(weight: Weight, settings: Settings, columns: int) -> None:
    matrix = (
        weight.get("input_rotation", shape=(None, None)) if "input_rotation" in weight else None
    )
    for algorithm in settings.sections("algo_config"):
        name = algorithm.choice("name", among=(*_OFFLINE_ALGORITHMS, "rotation", "quarot"))
        if name in _OFFLINE_ALGORITHMS:
            algorithm.ignore(*algorithm)
            continue
        algorithm.ignore(*_OFFLINE_ROTATION)
        if (shared := _find_shared_rotation(weight, algorithm, columns)) is not None:
            matrix = shared
    if matrix is None:
        return
    # A Hadamard matrix is stored as its signs, and one that was trained as it is applied.
    if matrix.dtype == np.int8:
        matrix = matrix * np.float32(max(len(matrix), 1) ** -0.5)
    factors = weight.get("input_prescale", shape=(columns,)) if "input_prescale" in weight else None
    weight.transforms_input(Inputs.from_matrix(matrix, columns, factors))


def _note_activations(weight: Weight, stages: list[Settings]) -> None:
    for stage in stages:
        stage.ignore(*stage)
    if len(stages) != 1 or stages[0].get("symmetric") is False:
        return
    dtype, scheme, group = map(stages[0].get, ("dtype", "qscheme", "group_size"))
    if (scheme, group, stages[0].get("scale_format")) == ("per_group", 32, "e8m0"):
        rule = stages[0].choice(
            "scale_calculation_mode", among=("even", "floor", "ceil"), default="even"
        )
        weight.quantizes_input(_MX_ACTIVATIONS.get(dtype), rule=rule)
    elif dtype in _BYTES:
        blocks = {"per_tensor": "?x?", "per_channel": "1x?"}
        if group in (16, 32, 64, 128, 256):
            blocks["per_group"] = f"1x{group}"
        block = blocks.get(scheme)
        scale = None if stages[0].get("is_dynamic") else weight.find("input_scale")
        weight.quantizes_input(block and f"<{_BYTES[dtype]}, scale = f32, block = {block}>", scale)


def _stages(weight: Weight, settings: Settings) -> list[Settings]:
    """How the weight is quantized, and then its scales: by the layer's name, class, or default."""
    settings.ignore("global_quant_config")
    by_name, by_type = map(settings.table, ("layer_quant_config", "layer_type_quant_config"))
    if patterns := [each for each in by_name if fnmatch.fnmatchcase(weight.layer, each)]:
        layer = by_name.section(patterns[0])
    elif "Linear" in by_type:
        layer = by_type.section("Linear")
    else:
        layer = settings.section("global_quant_config")
    _note_activations(weight, layer.sections("input_tensors"))
    layer.ignore("output_tensors", "bias", "target_device")
    if not (stages := layer.sections("weight")):
        raise ValueError("the quantization_config does not quantize its layer's weight")
    for stage in stages:
        # mx_element_dtype applies only to the dtype "mx", which is not read.
        stage.ignore(*_CALIBRATION, "mx_element_dtype")
        stage.choice("scale_format", among=("e8m0", "float32", None))
        stage.choice("scale_type", among=_SCALE_TYPES)
    return stages


def _block(stage: Settings) -> Block:
    stage.ignore("ch_axis", "group_size", "block_size")
    match stage.choice("qscheme", among=("per_tensor", "per_channel", "per_group", "per_block")):
        case "per_channel":
            stage.choice("ch_axis", among=(0, -2))
            return PER_ROW
        case "per_group":
            stage.choice("ch_axis", among=(1, -1), default=-1)
            return stated_group(stage.need("group_size"))
        case "per_block":
            return stated_block("block_size", stage.need("block_size"))
    return PER_TENSOR


def _nvfp4(weight: Weight, stages: list[Settings]) -> QTensor:
    steps = [(each.get("dtype"), _block(each), each.flag("is_scale_quant")) for each in stages]
    if steps != [("fp4", Block(1, 16), False), ("fp8_e4m3", PER_TENSOR, True)]:
        raise ValueError("of Quark's schemes with several stages, rocq reads only NVFP4")
    data = weight.matrix("weight", "uint8")
    return build_nvfp4(data, weight.get("weight_scale"), weight.get("weight_scale_2"))


def _int4(weight: Weight, interleaved: bool) -> Int4:
    """Groups are packed across the rows, and whole rows along them."""
    if weight.get("weight_scale").ndim == 2:
        roles = ("weight", "weight_scale", "weight_zero_point")
        return Int4.across_rows(weight, roles, interleaved)
    scales = weight.get("weight_scale", shape=(None,))
    words = weight.get("weight", "int32", (len(scales), None))
    packed_zeros = weight.get("weight_zero_point", "int32", (-(-len(scales) // 8),))
    zeros = nibbles_by_row(packed_zeros[None], len(scales), interleaved)
    return Int4(8 * words.shape[1], join_fields(nibbles(words, interleaved), 4), scales, zeros)


def _read_codes(weight: Weight, settings: Settings) -> QTensor:
    settings.ignore("version", "quant_mode", *_ACTIVATIONS)
    weight.ignore(*ACTIVATION_PARAMETERS, "bias_scale", "bias_zero_point")
    interleaved = is_interleaved(settings)
    stage, *later = _stages(weight, settings)
    if later:
        return _nvfp4(weight, [stage, *later])

    stage.choice("is_scale_quant", among=[False], default=False)
    dtype, block = stage.choice("dtype", among=(*_PACKED, *_BYTES, "int4", "uint4")), _block(stage)
    if dtype in ("int4", "uint4"):
        stage.choice("qscheme", among=("per_group", "per_channel"))
        codes = _int4(weight, interleaved)
        return codes.signed(block) if dtype == "int4" else codes.unsigned(block)
    check_has_no_zero_points(weight)
    scales = weight.get("weight_scale")
    if dtype in _PACKED:
        return build_packed(_PACKED[dtype], weight.matrix("weight", "uint8"), scales, block)
    if dtype == "int8" and stage.get("qscheme") == "per_group":
        data = weight.get("weight", shape=(None, None)).T
        return build(byte_element(data, "int8"), data.shape, data, scales.T, block)
    return build_bytes(weight, _BYTES[dtype], scales, block)


def read(weight: Weight, settings: Settings) -> QTensor:
    tensor = _read_codes(weight, settings)
    _account_for_algorithms(weight, settings, tensor.shape[-1])
    return tensor


def check_floats(weight: Weight, settings: Settings) -> None:
    """A fake-quantized export holds the rounded values themselves."""
    if settings.section("export").get("weight_format") == "fake_quantized":
        weight.ignore("weight_scale", "weight_zero_point")
