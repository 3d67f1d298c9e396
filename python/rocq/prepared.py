"""Weights that cannot change, and so are kept once, in the layout that kernels read."""

import dataclasses
import functools
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from . import _forms
from ._devices import default_target, open_device
from ._forms import Form, HostWeight, Place
from ._operands import Operand, Shape, TensorType, upload
from ._rocq import numerics, runtime
from .inputs import Inputs
from .tensor import TRANSFORMED, QTensor

# The key of a form that is not packed. A packed one has its packing's digest.
_AS_GIVEN = ""


def arrays_beside(weight: QTensor) -> dict[str, np.ndarray]:
    """What `rocq.linear` passes after the weight itself."""
    order = {} if weight.column_order is None else {"order": weight.column_order}
    return order | (weight.inputs.arrays if weight.inputs else {})


class _Defaults(NamedTuple):
    """What `prepare` was told, for the calls that do not say."""

    activations: str | None = None
    target: str | None = None


class Prepared:
    """A private copy of a weight, which nothing can change. `rocq.prepare` makes one."""

    __slots__ = (
        "__weakref__",
        "_beside",
        "_calls",
        "_defaults",
        "_device",
        "_forms",
        "_inputs",
        "_is_read",
        "_lock",
        "_place",
        "_type",
        "_uploads",
    )

    def __init__(self, *, _weight: HostWeight, _device: str | None, _place: Place) -> None:
        """It stays on the host until `_settle`."""
        # The order of an act-order weight's columns, and the arrays of `_inputs`.
        self._beside: dict[str, Prepared] = {}
        self._inputs: Inputs | None = None
        if isinstance(_weight, QTensor):
            self._type = _Type(_weight.shape, _weight.format, _weight.sparse, None)
            self._inputs = _weight.inputs
            for name, array in arrays_beside(_weight).items():
                self._beside[name] = Prepared(_weight=array, _device=_device, _place=_place)
            _weight = _weight.as_stored()
        else:
            self._type = _Type(_weight.shape, None, False, _weight.dtype)
        self._device, self._place = _device, _place
        self._defaults = _Defaults()
        self._lock = threading.Lock()
        # Until a call has read a form, another takes its place. Then graphs may refer to it.
        self._forms: dict[str, Form] = {_AS_GIVEN: _weight}
        self._is_read = False
        # The copies that GPUs have of a weight on the host. All programs share them.
        self._uploads: dict[Hashable, Operand] = {}
        # What `rocq.linear` needs to repeat a call.
        self._calls: dict[Hashable, Any] = {}

    @property
    def shape(self) -> Shape:
        return self._type.shape

    @property
    def format(self) -> str | None:
        """None for a plain array."""
        return self._type.format

    @property
    def sparse(self) -> bool:
        return self._type.sparse

    @property
    def dtype(self) -> np.dtype | None:
        """None for a quantized tensor."""
        return self._type.dtype

    @property
    def device(self) -> str | None:
        """The GPU that holds it, as "hip:N", or None for the host."""
        return self._device

    @property
    def activations(self) -> str | None:
        """The default of `rocq.linear`, if one was given."""
        return self._defaults.activations or (self._inputs.format if self._inputs else None)

    @property
    def target(self) -> str | None:
        """The default of `rocq.linear`, if one was given."""
        return self._defaults.target

    @property
    def nbytes(self) -> int:
        """Of the weight in every layout that it has, without its uploads to GPUs."""
        return sum(map(_forms.count_bytes, list(self._forms.values())))

    def unprepare(self) -> Any:
        """A new QTensor or NumPy array with the weight's bits."""
        with self._lock:
            weight: Any = self._read_back(0)
        if not self._beside and self._inputs is None:
            return weight
        order = self._beside["order"].unprepare() if "order" in self._beside else None
        return dataclasses.replace(weight, column_order=order, inputs=self._inputs)

    def __repr__(self) -> str:
        type = f"{self.format or self.dtype}{', 2:4' * self.sparse}"
        return f"<rocq.Prepared {list(self.shape)} of {type} on {self.device or 'the host'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        load = functools.partial(
            prepare, activations=self.activations, target=self.target, device=self.device or "auto"
        )
        return load, (self.unprepare(),)

    def __copy__(self) -> "Prepared":
        return self

    def __deepcopy__(self, _: object) -> "Prepared":
        return self

    def _read_back(self, stream: int) -> HostWeight:
        return _forms.read_back(next(iter(self._forms.values())), self.dtype, stream)

    def _get_form(self, packing: numerics.Packing | None, digest: str, stream: int) -> Form:
        if digest not in self._forms:
            form = _forms.make_form(self._read_back(stream), packing, self._place, stream)
            self._forms = (self._forms if self._is_read else {}) | {digest: form}
        return self._forms[digest]

    def _host_type(self) -> numerics.HostType | None:
        """None unless a matmul could take the weight."""
        format = self.format if self.dtype is None else _forms.element_format(self.dtype)
        if format is None or len(self.shape) < 2:
            return None
        return numerics.HostType(numerics.Format(format), self.shape, self.sparse)

    def _find_packing(self, activations: str, target: str | None) -> numerics.Packing:
        if (type := self._host_type()) is None:
            raise TypeError(
                "only a QTensor or an f16 or bf16 array, with two axes or more, can be prepared "
                f"for activations, and this is {self!r}"
            )
        target = target or default_target(self.device or "auto")
        return numerics.Packing(target, numerics.Format(activations), type)

    def _settle(self, packing: numerics.Packing | None, stream: int) -> None:
        """Packs a new weight and then moves it, so that its device never holds two forms."""
        weight: Any = self._forms.pop(_AS_GIVEN)
        form = _forms.make_form(weight, packing, self._place, stream)
        self._forms[packing.digest if packing else _AS_GIVEN] = form
        for array in self._beside.values():
            array._settle(None, stream)

    def _repack(self, packing: numerics.Packing, stream: int) -> bool:
        """Declines if the weight would then be held twice."""
        with self._lock:
            if not self._is_read:
                self._get_form(packing, packing.digest, stream)
            return packing.digest in self._forms

    def _read(
        self, packing: numerics.Packing | None = None, digest: str = _AS_GIVEN, stream: int = 0
    ) -> Form:
        """The form for a call, which stays from now on."""
        with self._lock:
            form = self._get_form(packing, digest, stream)
            self._is_read = True
            return form

    def _read_as(self, argument: "Argument", stream: int) -> Form:
        """The form for an argument of a program."""
        if argument.packing is not None and (type := self._host_type()) is not None:
            is_alike = self.format == argument.type.get("format")
            if is_alike and argument.packing.fits(type):
                return self._read(argument.packing, argument.digest, stream)
        if _is_refused(self._type, argument.type):
            # Any form gets the same error, and a new one would stay.
            return next(iter(self._forms.values()))
        return self._read(stream=stream)


@dataclasses.dataclass(frozen=True)
class _Type:
    shape: Shape
    format: str | None
    sparse: bool
    dtype: np.dtype | None


@dataclasses.dataclass(frozen=True)
class Argument:
    """What a program takes at one position."""

    type: TensorType
    packing: numerics.Packing | None
    digest: str


def _is_refused(given: _Type, taken: TensorType) -> bool:
    sizes = zip(given.shape, taken["shape"], strict=False)
    return (
        (given.format, given.sparse) != (taken.get("format"), taken.get("sparse", False))
        or len(given.shape) != len(taken["shape"])
        or any(isinstance(size, int) and size != own for own, size in sizes)
    )


@dataclasses.dataclass(frozen=True)
class AsStored:
    """A weight as it lies, for a call that reorders or transforms its activations."""

    weight: Prepared


def find_prepared(value: Any) -> Prepared | None:
    if isinstance(value, AsStored):
        return value.weight
    if isinstance(value, Prepared) and "order" in value._beside:
        raise ValueError(
            "this is an act-order weight: use rocq.linear, or multiply "
            "x[..., w.column_order] by rocq.prepare(w.as_stored())"
        )
    if isinstance(value, Prepared) and value._inputs and value._inputs.transforms:
        raise ValueError(TRANSFORMED)
    return value if isinstance(value, Prepared) else None


def as_given(value: Any, stream: int = 0) -> Any:
    """A prepared weight as a tensor that is not packed, and any other value as it is."""
    weight = find_prepared(value)
    return value if weight is None else weight._read(stream=stream)


def _place_on(device: runtime.Device) -> Place:
    if device.uses_host_memory:
        return lambda array, _: array
    return lambda array, stream: upload(array, device, stream)


def copy_weight(
    weight: Any,
    activations: str | None,
    target: str | None,
    device: str,
    stream: int,
    place: Place | None = None,
) -> Prepared:
    """Packed if the activations are known. `place` gives it memory other than rocq's."""
    if isinstance(weight, Prepared):
        copy, gpu = weight.unprepare(), weight.device
    else:
        copy, gpu = _forms.copy_to_host(weight, stream)
    home = open_device((gpu or "emulator") if device == "auto" else device)
    name = None if home.uses_host_memory else home.name
    prepared = Prepared(_weight=copy, _device=name, _place=place or _place_on(home))
    packing = None if activations is None else prepared._find_packing(activations, target)
    # A stream belongs to one GPU.
    prepared._settle(packing, stream if gpu in (None, name) else 0)
    return prepared


def prepare(
    weight: Any,
    *,
    activations: str | None = None,
    target: str | None = None,
    device: str = "auto",
    stream: int = 0,
) -> Prepared:
    """A copy of a weight that cannot change, and that can be the only one.

    `weight` is a QTensor, or a NumPy or DLPack array on the host or a GPU. The copy stays where the
    weight is, unless `device` names a GPU, or "emulator" for the host. It is made after the earlier
    work of `stream`, and is complete when this returns.

    With `activations`, a format, it is packed now for those on `target`, and both become the
    defaults of `rocq.linear`. Otherwise it is packed by the first call that takes it.
    """
    if activations is not None:
        activations = str(numerics.Format(activations))
    if isinstance(weight, Prepared):
        activations, target = activations or weight.activations, target or weight.target
        is_in_place = device in ("auto", weight.device or "emulator")
        if is_in_place and weight._defaults == (activations, target):
            return weight
    prepared = copy_weight(weight, activations, target, device, stream)
    prepared._defaults = _Defaults(activations, target)
    return prepared
