"""Keys that tools write whatever the scheme, and that do not bear on a weight's values."""

import re

from .._settings import Settings

# A layer's own tensors show whether it is quantized.
LAYER_LISTS = (
    *("exclude", "exclude_modules", "ignore", "ignore_patterns", "ignored_layers", "lm_head"),
    *("modules_in_block_to_quantize", "modules_to_convert", "modules_to_not_convert"),
    *("block_name_to_quantize", "quant_block_list", "to_quant_block_names"),
)
# How the codes were chosen.
_CALIBRATION = (
    *("damp_percent", "damp_auto_increment", "static_groups", "true_sequential", "mse"),
    *("act_group_aware", "hyb_act", "gptaq", "foem", "hessian", "fallback", "smooth"),
    *("dataset", "tokenizer", "batch_size", "model_seqlen", "pad_token_id", "cache_block_outputs"),
    *("module_name_preceding_first_block", "model_name_or_path", "model_file_base_name"),
)
# Which kernels transformers runs.
_KERNELS = (
    *("use_cuda_fp16", "disable_exllama", "use_exllama", "exllama_config", "max_input_length"),
    *("do_fuse", "fuse_max_seq_len", "modules_to_fuse", "dequantize"),
)
AUTO_ROUND = (
    *("autoround_version", "provider", "model_free", "data_type", "scale_dtype", "amp"),
    *("iters", "lr", "minmax_lr", "nsamples", "seqlen", "gradient_accumulate_steps"),
    *("enable_minmax_tuning", "enable_norm_bias_tuning", "enable_quanted_input"),
    *("low_gpu_mem_usage", "train_bs", "supported_types"),
    *("act_bits", "act_data_type", "act_dynamic", "act_group_size", "act_sym"),
    *("static_attention_dtype", "static_attention_granularity"),
    *("static_kv_dtype", "static_kv_granularity"),
)


def account_for_tools(layer: str, settings: Settings) -> None:
    """GPTQModel, AutoRound and transformers write the same keys for GPTQ, AWQ and FP8."""
    dynamic = settings.table("dynamic")
    for pattern in dynamic:
        if not pattern.startswith("-:") and re.match(pattern.removeprefix("+:"), layer):
            settings.override(dynamic.section(pattern))
            break
    settings.ignore(*_CALIBRATION, *_KERNELS, *AUTO_ROUND)
    settings.choice("pack_dtype", among=["int32"], default="int32")
    # GPTQModel's free-form record of the run, from which it also restores settings.
    for holder in settings, settings.table("meta"):
        if holder.get("rotation"):
            raise ValueError(f"{holder.cite('rotation')} rotates the layers' inputs at run time")
