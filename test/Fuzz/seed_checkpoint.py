"""seed_checkpoint.py FOLDER: a small checkpoint of each scheme, as fuzz_checkpoint.py takes it."""

import sys
from pathlib import Path

import gguf
import numpy as np

import rocq

EDIT = b"edit"
FP8 = "float8_e4m3fn"


def tensor(type, *shape, values=(1,)):
    return [type, shape, values]


def layer(config, metadata=None, model=None, **tensors):
    named = {f"fc.{name.replace('__', '.')}": each for name, each in tensors.items()}
    return {"config": config, "metadata": metadata, "model": model, "tensors": named}


def quark(*stages):
    weight = [{"group_size": None, "ch_axis": -1, "qscheme": "per_group"} | s for s in stages]
    export = {"pack_method": "reorder"}
    return {
        "quant_method": "quark",
        "global_quant_config": {"weight": weight},
        "export": export,
        "algo_config": [{"name": "rotation", "r4": False}],
    }


def compressed(**weights):
    rotation = {"apply": [{"targets": ["re:other"], "location": "input"}]}
    return {
        "quant_method": "compressed-tensors",
        "config_groups": {"0": {"targets": ["Linear", "re:f."], "weights": weights}},
        "sparsity_config": {"format": "sparse-24-bitmask"},
        "transform_config": {"config_groups": {"R4": rotation}},
    }


def layers():
    """Each has a quantization `config`, more keys of the `model`, rocq's `metadata`, and the type,
    shape and values of its `tensors`."""
    int4 = {"bits": 4, "group_size": 32}
    zeros, scales = tensor("int32", 2, 1), tensor("float16", 2, 8)
    order = tensor("int32", 64, values=(0, 1))
    gptq = int4 | {"quant_method": "gptq", "sym": False, "dynamic": {"+:fc": {"desc_act": True}}}
    gptq["meta"] = {"quantizer": ["gptqmodel:7.7.0"]}
    yield layer(gptq, qweight=tensor("int32", 8, 8), qzeros=zeros, scales=scales, g_idx=order)
    awq = int4 | {"quant_method": "awq"}
    yield layer(awq, qweight=tensor("int32", 64, 1), qzeros=zeros, scales=scales)
    fp8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    yield layer(fp8, weight=tensor(FP8, 4, 130), weight_scale_inv=tensor("float32", 1, 2))
    yield layer(
        fp8,
        model={"hidden_size": 4, "model_type": "qwen3_vl_moe"},
        up_proj=tensor(FP8, 2, 4, 8),
        up_proj_scale_inv=tensor("float32", 2, 1, 1),
    )
    packed = {"weight": tensor("int8", 2, 16), "scale": tensor("uint8", 2, 1)}
    yield layer(fp8, model={"expert_dtype": "fp4"}, **packed)
    dividing = {"quant_method": "fp8", "weight_scale_semantics": "inverse", "format": FP8}
    yield layer(dividing, weight=tensor(FP8, 4, 8), weight_scale_inv=tensor("float32", 4))
    yield layer(None, weight=tensor(FP8, 4, 8), weight_scale=tensor("float32", 4))
    blocks, exponents = tensor("uint8", 2, 2, 1, 16), tensor("uint8", 2, 2, 1)
    yield layer({"quant_method": "mxfp4"}, up_blocks=blocks, up_scales=exponents)

    codes = tensor("uint8", 2, 16)
    fp4 = quark({"dtype": "fp4", "group_size": 32})
    yield layer(fp4, weight=codes, weight_scale=tensor("uint8", 2, 1))
    yield layer(
        quark(
            {"dtype": "fp4", "group_size": 16},
            {"dtype": "fp8_e4m3", "is_scale_quant": True, "qscheme": "per_tensor"},
        ),
        weight=codes,
        weight_scale=tensor(FP8, 2, 2),
        weight_scale_2=tensor("float32"),
    )
    yield layer(
        {
            "quant_algo": "MIXED_PRECISION",
            "quantized_layers": {"fc": {"quant_algo": "NVFP4", "group_size": 16}},
            "config_groups": {"0": {"targets": ["fc"], "weights": {"num_bits": 4}}},
        },
        weight=codes,
        weight_scale=tensor(FP8, 2, 2),
        weight_scale_2=tensor("float32"),
        input_scale=tensor("float32"),
    )
    grouped = quark({"dtype": "int4", "group_size": 32})
    yield layer(
        grouped, weight=tensor("int32", 64, 1), weight_scale=scales, weight_zero_point=zeros
    )
    yield layer(
        quark({"dtype": "uint4", "qscheme": "per_channel", "ch_axis": 0}),
        weight=tensor("int32", 8, 4),
        weight_scale=tensor("float16", 8),
        weight_zero_point=tensor("int32", 1),
    )
    grouped = quark({"dtype": "int8", "group_size": 32})
    yield layer(grouped, weight=tensor("int8", 64, 8), weight_scale=scales)

    for bits in 4, 8:
        yield layer(
            compressed(
                type="int", num_bits=bits, strategy="group", group_size=32, symmetric=bits == 8
            ),
            weight_packed=tensor("int32", 8, 2 * bits),
            weight_shape=tensor("int64", 2, values=(8, 64)),
            weight_scale=tensor("bfloat16", 8, 2),
            weight_zero_point=tensor("int32", 1, 2, values=(bits % 8,)),
            weight_g_idx=order,
        )
    yield layer(
        compressed(type="float", num_bits=4, strategy="tensor_group", group_size=16),
        weight_packed=codes,
        weight_scale=tensor(FP8, 2, 2),
        weight_global_scale=tensor("float32", 1),
    )
    yield layer(
        compressed(strategy="block", block_structure=[128, 128]),
        compressed=tensor(FP8, 2, 4),
        bitmask=tensor("uint8", 2, 1, values=(0x35,)),
        shape=tensor("int64", 2, 1, values=(2, 8)),
        weight_scale=tensor("float32", 1, 1),
    )

    yield layer(compressed(), weight=tensor("float16", 2, 4), weight_scale=tensor("float32", 1))

    saved = {"format": "f16", "shape": [2, 4], "parts": ["data", "indices", "column_order"]}
    yield layer(
        None,
        {"version": 1, "tensors": {"fc.w": saved}},
        w__data=tensor("uint8", 2, 4),
        w__indices=tensor("uint8", 2, 1, values=(4,)),
        w__column_order=tensor("int64", 4, values=(3, 1, 2, 0)),
    )


def write_gguf(path, type, columns, size):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(["a", "b"])
    writer.add_token_scores([0.0, 1.0])
    writer.add_array("general.nested", [[1], [2]])
    writer.add_array("prism.hadamard.weight_names", ["w.bias"])
    writer.add_tensor("w.weight", np.ones(size, np.int8), raw_shape=(1, columns), raw_dtype=type)
    for name in "w.scale", "w.bias":
        writer.add_tensor(name, np.ones(1, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, _ in enumerate(layers()):
        for changes in b"", b"\5\2\3", b"\x14\2\3":
            (folder / f"layer-{number}-{changes.hex()}").write_bytes(
                EDIT + bytes([number]) + changes
            )
    for format in "nvfp4", "uint4_g32":
        weight = rocq.sparsify(rocq.quantize(np.ones((2, 32)), format))
        rocq.save(folder / format, {"w": weight, "b": np.ones((1, 2), np.float16)})
    kinds = {0: (4, 16), 2: (32, 18), 8: (32, 34), 35: (256, 66), 39: (32, 17), 42: (2048, 576)}
    for type, (columns, size) in kinds.items():
        write_gguf(folder / f"gguf-{type}", type, columns, size)
