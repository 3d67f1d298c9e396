"""The rotated basis of Prism's GGUF files, such as Ternary-Bonsai-2."""

from typing import Any

import numpy as np

from ..inputs import Inputs

PREFIX = "prism.hadamard."
# An embedding is listed as inverse. Its rows are rotated back, which gives the same values.
_LISTS = ("weight_names", "inverse_weight_names")
_FIXED = {
    "version": 1,
    "transform": "normalized-sylvester-walsh-hadamard",
    "axis": "input-last-dimension",
}
# The last two tell a run time how to arrange the model, and change no tensor.
_OTHERS = ("block_size", "sign_mode", "sign_widths", "sign_values", "gdn_v_grouped", "tied_output")


def _find_signs(keys: dict[str, Any], columns: int) -> np.ndarray | None:
    mode = keys.get("sign_mode")
    if mode == "identity":
        return None
    if mode != "explicit":
        raise ValueError(f"'{PREFIX}sign_mode' is {mode!r}, not 'explicit' or 'identity'")
    widths, values = (np.ravel(keys.get(key, [])) for key in ("sign_widths", "sign_values"))
    if (
        widths.dtype.kind not in "iu"
        or widths.sum() != values.size
        or not np.isin(values, (-1, 1)).all()
    ):
        raise ValueError(
            f"'{PREFIX}sign_values' are not a 1 or -1 for each of '{PREFIX}sign_widths'"
        )
    if columns not in widths:
        raise ValueError(f"'{PREFIX}sign_widths' has no entry for its {columns} columns")
    first = int(widths[: np.argmax(widths == columns)].sum())
    return values[first : first + columns]


def find_rotation(metadata: dict[str, Any], name: str, shape: tuple[int, ...]) -> Inputs | None:
    keys = {
        key.removeprefix(PREFIX): each for key, each in metadata.items() if key.startswith(PREFIX)
    }
    if not any(type(keys.get(each)) is list and name in keys[each] for each in _LISTS):
        return None
    for key, wanted in _FIXED.items():
        if not np.array_equal(np.asarray(keys.get(key)), np.asarray(wanted)):
            raise ValueError(f"'{PREFIX}{key}' is {keys.get(key)!r}, and rocq reads {wanted!r}")
    if unknown := keys.keys() - {*_LISTS, *_FIXED, *_OTHERS}:
        raise ValueError(
            f"rocq does not know what the key '{PREFIX}{min(unknown)}' does to its values"
        )
    if type(keys.get("block_size")) is not int or not shape:
        raise ValueError(f"'{PREFIX}block_size' is no size of a block of its columns")
    inputs = Inputs(_find_signs(keys, shape[-1]), keys["block_size"])
    inputs.check(shape[-1])
    return inputs
