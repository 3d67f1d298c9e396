"""A tensor that refuses writes, as do its views."""

from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

# PyTorch refuses these for a subclass that sees its ops, or would keep the class.
_EXPORTS = {
    torch.Tensor.__array__,
    torch.Tensor.__deepcopy__,
    torch.Tensor.__reduce_ex__,
    torch.Tensor.__repr__,
    torch.Tensor.numpy,
    torch.Tensor.tolist,
}


def refuse_write() -> NoReturn:
    raise RuntimeError(
        "the weight of a rocq.torch.Linear is quantized, and cannot be written; "
        "load a state_dict, make a new layer, or change a clone()"
    )


class ReadOnly(torch.Tensor):
    """It has real memory, since `other.data = self` takes that without asking."""

    _plain: torch.Tensor

    def __new__(cls, plain: torch.Tensor) -> "ReadOnly":
        self = torch.Tensor._make_subclass(cls, plain)
        self._plain = plain
        return self

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func == torch.Tensor.data.__set__:
            refuse_write()
        if func in _EXPORTS:
            exported = func(args[0]._plain, *args[1:], **kwargs or {})
            if hasattr(exported, "setflags"):
                exported.setflags(write=False)
            return exported
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        formals = func._schema.arguments
        given = dict(zip((formal.name for formal in formals), args, strict=False)) | (kwargs or {})
        written = [given.get(formal.name) for formal in formals if formal.is_write]
        if any(isinstance(value, cls) for value in tree_leaves(written)):
            refuse_write()
        storages = {x._plain.untyped_storage() for x in tree_leaves(given) if isinstance(x, cls)}
        args, kwargs = tree_map_only(cls, lambda x: x._plain, (args, kwargs or {}))
        return tree_map_only(
            torch.Tensor,
            lambda result: cls(result) if result.untyped_storage() in storages else result,
            func(*args, **kwargs),
        )


class Traced(ReadOnly):
    """What `torch.compile` sees in its place, so that a write is refused while it compiles."""

    def __new__(cls, plain: torch.Tensor) -> Any:
        if type(plain) is torch.Tensor:
            return ReadOnly(plain)
        layout = plain.shape, plain.stride(), plain.storage_offset()
        return torch.Tensor._make_wrapper_subclass(
            cls, *layout, dtype=plain.dtype, device=plain.device
        )

    def __init__(self, plain: torch.Tensor) -> None:
        self._plain = plain

    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["_plain"], None

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, torch.Tensor], *_: Any) -> ReadOnly:
        return Traced(inner["_plain"])
