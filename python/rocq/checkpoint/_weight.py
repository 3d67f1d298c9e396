"""Which tensors store a quantized weight, and which others belong to its layer."""

import bisect
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..inputs import Inputs, is_static_scale, takes_scale
from ._config import Config

# What schemes store a weight in. These tensors are listed under the weight's one name.
_PARTS = (
    *("weight", "weight_packed", "weight_shape", "weight_g_idx", "weight_zero_point"),
    *("weight_scale", "weight_scale_2", "weight_scale_inv", "weight_global_scale"),
    *("weight_blocks", "weight_scales", "weight.blocks", "weight.scales"),
    *("qweight", "qzeros", "scales", "g_idx", "compressed", "bitmask", "shape"),
)
# Only a config can say that these are parts.
_CONFIGURED_PARTS = ("scale", "qscale_weight", "input_rotation")
# Any of these shows that there is a quantized weight.
_SIBLING_SIGNS = ("qweight", "qzeros", "compressed", "bitmask")
_CODE_SUFFIXES = ("_packed", "_blocks", ".blocks")
_SCALE_SUFFIXES = ("_scale", "_scale_inv", "_weight_scale")
# With these a run time rounds a layer's input, its output or the KV cache.
ACTIVATION_PARAMETERS = (
    *("input_scale", "input_scale_2", "input_global_scale", "input_zero_point", "input_scale_ub"),
    *("output_scale", "output_scale_2", "output_global_scale", "output_zero_point"),
    *("activation_scale", "act_scale", "qscale_act"),
    *("q_scale", "k_scale", "v_scale", "kv_scale", "k_bias", "v_bias"),
)


def is_coded(array: np.ndarray) -> bool:
    """Whether a type is one that holds codes: FP8, bytes, or words of packed integers."""
    size, kind = array.dtype.itemsize, array.dtype.kind
    return kind != "b" and (size == 1 or (kind in "iu" and size < 8))


def is_named_weight(name: str) -> bool:
    """`fc.weight` and `in_proj_weight` are, and `experts.down_proj` is not."""
    return re.search(r"(^|[._])weight$", name) is not None


def starting_with(prefix: str, sorted_names: list[str]) -> Iterator[str]:
    for index in range(bisect.bisect_left(sorted_names, prefix), len(sorted_names)):
        if not sorted_names[index].startswith(prefix):
            return
        yield sorted_names[index]


class Model:
    """All the tensors of a checkpoint, and its config."""

    def __init__(self, arrays: dict[str, np.ndarray], config: Config) -> None:
        self.arrays, self.config = arrays, config
        self.is_configured = bool(config.sources)
        self._names = sorted(arrays)
        self._modules: dict[str, list[str]] = {}
        for name in self._names:
            self._modules.setdefault(name.rpartition(".")[0], []).append(name)

    def under(self, prefix: str) -> Iterator[str]:
        return starting_with(prefix, self._names)

    def named_after(self, name: str) -> list[str]:
        return [*self.under(f"{name}_"), *self.under(f"{name}.")]

    def beside(self, name: str) -> list[str]:
        """The tensors of the same module, without those of its submodules."""
        return self._modules.get(name.rpartition(".")[0], [])

    def find_weights(self) -> list[str]:
        """The names of the quantized weights, complete or not.

        Where there is a config, a weight of codes is one even with no scale.
        """

        def holds_codes(key: str) -> bool:
            return self.arrays[key].ndim > 1 and is_coded(self.arrays[key])

        names = set()
        for key in self._names:
            head, dot, last = key.rpartition(".")
            if last in _SIBLING_SIGNS:
                names.add(f"{head}{dot}weight")
            if self.is_configured and last == "weight" and holds_codes(key):
                names.add(key)
            for suffix in _CODE_SUFFIXES:
                if key.endswith(suffix) and holds_codes(key):
                    names.add(key.removesuffix(suffix))
            for suffix in _SCALE_SUFFIXES:
                if (name := key.removesuffix(suffix)) != key and (
                    holds_codes(name) if name in self.arrays else name.endswith(".weight")
                ):
                    names.add(name)
        return sorted(names)


class Weight:
    """The tensors of one layer. It notes which were asked for, so that the others are noticed.

    A tensor's role is its name in a linear layer, such as `weight_scale`. For a parameter such as
    `experts.down_proj`, that role is `experts.down_proj_weight_scale` or `experts.down_proj_scale`.
    """

    def __init__(self, name: str, model: Model) -> None:
        self.name, self.model = name, model
        self._prefix = name.removesuffix("weight") if is_named_weight(name) else None
        self.layer = name if self._prefix is None else self._prefix[:-1]
        self._explained: set[str] = set()
        # What its scheme has found that the layer does to its input.
        self.inputs: Inputs | None = None

    def key(self, role: str) -> str:
        if self._prefix is not None:
            return self._prefix + role
        spelled_out = f"{self.name}_{role}"
        if spelled_out in self.model.arrays or not role.startswith("weight"):
            return spelled_out
        return self.name + role.removeprefix("weight")

    def __contains__(self, role: str) -> bool:
        return self.key(role) in self.model.arrays

    def first_of(self, *roles: str) -> str:
        """The role that the layer has, of several that mean the same."""
        return next((role for role in roles if role in self), roles[0])

    def parts(self) -> set[str]:
        roles = _PARTS + _CONFIGURED_PARTS if self.model.is_configured else _PARTS
        return {self.key(role) for role in roles if role in self}

    def get(
        self, role: str, dtype: str | None = None, shape: tuple[int | None, ...] | None = None
    ) -> np.ndarray:
        """The tensor of a role, if it has this type and shape. None is any extent."""
        key = self.key(role)
        if key not in self.model.arrays:
            raise ValueError(f"the tensor '{key}' is missing")
        array = self.model.arrays[key]
        if dtype is not None and array.dtype.name != dtype:
            raise ValueError(f"'{key}' is {array.dtype}, and should be {dtype}")
        if shape is not None and not (
            array.ndim == len(shape)
            and all(want in (None, have) for want, have in zip(shape, array.shape, strict=True))
        ):
            expected = str(shape).replace("None", "any")
            raise ValueError(f"'{key}' has the shape {array.shape}, and should have {expected}")
        self._explained.add(key)
        return array

    def matrix(self, role: str, dtype: str | None = None) -> np.ndarray:
        """A matrix, or a stack of them."""
        array = self.get(role, dtype)
        return array if array.ndim > 1 else self.get(role, dtype, (None, None))

    def transforms_input(self, transform: Inputs) -> None:
        steps = {key: getattr(transform, key) for key in ("factors", "hadamard", "matrix")}
        self.inputs = dataclasses.replace(self.inputs or transform, **steps)

    def quantizes_input(self, format: str | None, scale: Any = None, rule: str = "even") -> None:
        """The kernels measure their own scale, unless one number was calibrated."""
        if format is None:
            return
        is_static = scale is not None and is_static_scale(scale) and takes_scale(format)
        self.inputs = dataclasses.replace(
            self.inputs or Inputs(), format=format, rule=rule, scale=scale if is_static else None
        )

    def find(self, *roles: str) -> np.ndarray | None:
        """The first tensor that the layer has, of these. That does not explain it."""
        return self.model.arrays.get(self.key(self.first_of(*roles)))

    def ignore(self, *roles: str) -> None:
        """Declares that these tensors do not bear on the weight's values."""
        self._explained.update(map(self.key, roles))

    def ignore_activations(self, matrices: int) -> None:
        """One for each channel could as well be a factor that the layer must apply."""
        for role in ACTIVATION_PARAMETERS:
            if role in self and self.model.arrays[self.key(role)].size <= matrices:
                self.ignore(role)

    def _members(self) -> list[str]:
        if self._prefix:
            return list(self.model.under(self._prefix))
        own = self.model.named_after(self.name)
        if self._prefix is not None:
            return own + self.model.beside(self.name)
        if "." not in self.name:
            return own
        # The module has other stacks of experts. What is named after none of them may serve all.
        beside = self.model.beside(self.name)
        stacks = [key for key in beside if self.model.arrays[key].ndim > 2]
        stems = tuple(re.sub(f"({'|'.join(_CODE_SUFFIXES)})$", "", key) for key in stacks)
        return own + [key for key in beside if stems and not key.startswith(stems)]

    def unexplained(self) -> list[str]:
        """The layer's tensors that nobody asked for."""
        return sorted(set(self._members()) - self._explained - {self.key("bias")})
