"""Whether a stack of experts is stored as [E, N, K] or as [E, K, N]. No config says so."""

from ._weight import Weight

# The projections that take the hidden state, and those that give it.
_INWARD = ("gate_up_proj", "gate_proj", "up_proj", "w13", "w1", "w3", "fc1")
_OUTWARD = ("down_proj", "w2", "fc2")
# The experts of a latent MoE take a projection of the hidden state.
_HIDDEN_SIZES = ("moe_latent_size", "routed_expert_hidden_size", "hidden_size")
# The families whose published checkpoints have [E, K, N].
_TRANSPOSED_MODELS = ("aria", "gpt_oss", "llama4", "qwen3_vl_moe")


def _by_hidden_size(weight: Weight, projection: str, shape: tuple[int, ...]) -> bool | None:
    hidden = next(filter(None, map(weight.model.config.of_model, _HIDDEN_SIZES)), None)
    if len(shape) != 3 or projection not in _INWARD + _OUTWARD or shape[1:].count(hidden) != 1:
        return None
    return (shape[1] == hidden) == (projection in _INWARD)


def is_transposed(weight: Weight) -> bool:
    """Of a weight with one element to a byte. Shapes decide where they can, or else the family."""
    if weight.get("weight").ndim != 3:
        return False
    module, dot, own = weight.layer.rpartition(".")
    suffix = weight.name.removeprefix(weight.layer)
    shapes = {
        projection: array.shape
        for projection in (own, *_INWARD, *_OUTWARD)
        if (array := weight.model.arrays.get(f"{module}{dot}{projection}{suffix}")) is not None
        and array.ndim == 3
    }
    match shapes:
        case {"gate_up_proj": (_, a, b), "down_proj": (_, c, d)} if (a, b) == (2 * d, c):
            return False
        case {"gate_up_proj": (_, a, b), "down_proj": (_, c, d)} if (a, b) == (d, 2 * c):
            return True
    for projection, shape in shapes.items():
        if (answer := _by_hidden_size(weight, projection, shape)) is not None:
            return answer
    return str(weight.model.config.of_model("model_type")).startswith(_TRANSPOSED_MODELS)


def check_orientation(weight: Weight, shape: tuple[int, ...]) -> None:
    """Codes that are packed along N cannot be turned round."""
    if _by_hidden_size(weight, weight.layer.rpartition(".")[2], shape):
        raise ValueError(
            f"by the model's hidden_size its shape {shape} is [E, K, N], "
            "which rocq reads only of FP8 and INT8"
        )
