"""Collectives among the processes of a `torch.distributed` group. See docs/collectives.md."""

import datetime
import math
import os
import socket
from collections.abc import Hashable

import torch
import torch.distributed as dist

from . import _ir
from ._devices import default_target, open_device
from .compiler import compile
from .program import TIMEOUT, Group, Program

__all__ = ["Communicator"]

_TYPES = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32"}
_RANKS_PER_NODE = (1, 2, 4, 8)
_ALIGNMENT = 16


def _source(op: str, ranks: int, types: tuple[str, str], codec: str, bound: float | None) -> str:
    if not codec.isidentifier():
        raise ValueError(f"{codec!r} is not the name of a codec")
    f = _ir.Function(op)
    operand, result = (_ir.Tensor((None,), type) for type in types)
    x, max_error = f.argument("x", operand), None if bound is None else float(bound)
    return f.finish(f.op(f"rocq.{op}", [x], result, ranks=ranks, codec=codec, max_error=max_error))


def _flatten(tensor: torch.Tensor, max_error: float | None) -> torch.Tensor:
    if tensor.dtype not in (torch.float16, torch.bfloat16):
        raise TypeError(f"a collective takes float16 or bfloat16, not {tensor.dtype}")
    if max_error is not None and not 0 <= max_error < math.inf:
        raise ValueError(f"max_error is {max_error}, but must be finite and at least 0")
    flat = tensor.detach().contiguous().view(-1)
    return flat.clone() if flat.data_ptr() % _ALIGNMENT else flat


def _first_axis(tensor: torch.Tensor) -> int:
    if tensor.dim() == 0:
        raise ValueError("this collective works along the first axis, which a scalar does not have")
    return tensor.shape[0]


class Communicator:
    """rocq's collectives within each node, and the group's own backend between nodes.

    Every rank of `group` makes its communicator at the same time, and calls it in the same order.
    Ranks with equal `node` share memory; by default they are those that one `torchrun` started on
    one host. `device` is as for `rocq.Program`, with PyTorch's current GPU for "auto", and `target`
    is by default its chip. A rank waits `timeout` seconds for another.
    """

    def __init__(
        self,
        group: dist.ProcessGroup | None = None,
        *,
        target: str | None = None,
        device: str = "auto",
        timeout: float = TIMEOUT,
        node: Hashable = None,
    ) -> None:
        self._group = group or dist.group.WORLD
        self.rank, self.ranks = dist.get_rank(group), dist.get_world_size(group)
        if self.rank < 0:
            raise ValueError("this process is not in the group")
        if device == "auto" and torch.version.hip and torch.cuda.is_available():
            device = f"hip:{torch.cuda.current_device()}"
        self.device = open_device(device).name
        self.target = target or default_target(self.device)

        nodes = self._find_nodes(node)
        neighbours = next(ranks for ranks in nodes if self.rank in ranks)
        self.nodes, self.local_ranks = len(nodes), len(neighbours)
        self.local_rank = neighbours.index(self.rank)
        self._programs: dict[str, Program] = {}
        self._latest: Program | None = None

        def exchange(message: bytes) -> list[bytes]:
            messages = self._gather_objects(message)
            return [messages[rank] for rank in neighbours]

        self._local = None
        if self.local_ranks > 1:
            self._local = Group(
                self.local_rank, self.local_ranks, exchange, device=self.device, timeout=timeout
            )

        # A rail joins the ranks that have the same place in their nodes, in the backend's order.
        in_world = dist.get_process_group_ranks(self._group)
        rails = [sorted(rail, key=in_world.__getitem__) for rail in zip(*nodes, strict=True)]
        self._by_rail = [rank for rail in rails for rank in rail]
        self._rail = None
        if self.nodes > 1:
            self._rail = dist.new_group(
                [in_world[rank] for rank in rails[self.local_rank]],
                timeout=datetime.timedelta(seconds=timeout),
                backend=dist.get_backend(self._group),
                use_local_synchronization=True,
            )

    def all_reduce(
        self, tensor: torch.Tensor, codec: str = "none", max_error: float | None = None
    ) -> torch.Tensor:
        """The sum of all ranks' tensors, with the same bits on each."""
        flat = _flatten(tensor, max_error)
        if not self._rail:
            return self._run("all_reduce", flat, flat.dtype, codec, max_error).view(tensor.shape)
        # Each of the two steps may err by so much that both together keep to the bound.
        each = None if max_error is None else math.sqrt(1 + max_error) - 1
        part = self._run("reduce_scatter", flat, torch.float32, codec, each)
        dist.all_reduce(part, group=self._rail)
        whole = self._run("all_gather", part.to(flat.dtype), flat.dtype, codec, each)
        return whole[: flat.numel()].view(tensor.shape)

    def reduce_scatter(
        self, tensor: torch.Tensor, codec: str = "none", max_error: float | None = None
    ) -> torch.Tensor:
        """This rank's part of the sum. The first axis must be a multiple of the ranks."""
        flat = _flatten(tensor, max_error)
        rows, spare = divmod(_first_axis(tensor), self.ranks)
        if spare:
            raise ValueError(f"cannot divide {len(tensor)} rows among {self.ranks} ranks")
        shape = rows, *tensor.shape[1:]
        if not self._rail:
            return self._run("reduce_scatter", flat, flat.dtype, codec, max_error).view(shape)
        by_rail = flat.view(self.ranks, math.prod(shape))[self._by_rail].view(-1)
        parts = self._run("reduce_scatter", by_rail, torch.float32, codec, max_error)
        part = parts.new_empty(math.prod(shape))
        dist.reduce_scatter(part, list(parts.view(self.nodes, len(part))), group=self._rail)
        return part.to(flat.dtype).view(shape)

    def all_gather(
        self, tensor: torch.Tensor, codec: str = "none", max_error: float | None = None
    ) -> torch.Tensor:
        """All ranks' tensors, joined along the first axis."""
        flat = _flatten(tensor, max_error)
        shape = _first_axis(tensor) * self.ranks, *tensor.shape[1:]
        if not self._rail:
            return self._run("all_gather", flat, flat.dtype, codec, max_error).view(shape)
        parts = flat.new_empty(self.nodes, len(flat))
        dist.all_gather(list(parts), flat, group=self._rail)
        by_rail = self._run("all_gather", parts.view(-1), flat.dtype, codec, max_error)
        places = [self._by_rail.index(rank) for rank in range(self.ranks)]
        return by_rail.view(self.ranks, len(flat))[places].view(shape)

    def join(self, program: Program) -> Program:
        """A compiled program as this rank runs it. Its collectives span one node."""
        if not self._local:
            raise ValueError("this rank is alone in its node")
        self._latest = program.join(self._local)
        return self._latest

    def wait(self) -> None:
        """Waits for the current stream, and raises the failure of any collective on a GPU."""
        stream = 0
        if self.device != "emulator" and torch.cuda.is_available():
            stream = torch.cuda.current_stream(int(self.device.removeprefix("hip:"))).cuda_stream
        # Any program of the group reports the failures of all.
        if self._latest:
            self._latest.wait(stream)

    def _gather_objects(self, own: object) -> list:
        gathered = [None] * self.ranks
        dist.all_gather_object(gathered, own, group=self._group)
        return gathered

    def _find_nodes(self, node: Hashable) -> list[list[int]]:
        if node is None:
            node = socket.gethostname(), os.environ.get("GROUP_RANK")
        nodes: dict[Hashable, list[int]] = {}
        for rank, name in enumerate(self._gather_objects(node)):
            nodes.setdefault(name, []).append(rank)
        sizes = [len(ranks) for ranks in nodes.values()]
        if len(set(sizes)) > 1 or sizes[0] not in _RANKS_PER_NODE:
            raise ValueError(
                f"the nodes have {sizes} ranks, but all must have the same number: 1, 2, 4 or 8"
            )
        return list(nodes.values())

    def _run(
        self, op: str, flat: torch.Tensor, dtype: torch.dtype, codec: str, bound: float | None
    ) -> torch.Tensor:
        """One collective within the node."""
        if not self._local:
            return flat.to(dtype, copy=True)
        source = _source(op, self.local_ranks, (_TYPES[flat.dtype], _TYPES[dtype]), codec, bound)
        if source not in self._programs:
            self._programs[source] = self.join(compile(source, self.target))
        length = {
            "all_reduce": len(flat),
            "reduce_scatter": -(-len(flat) // self.local_ranks),
            "all_gather": len(flat) * self.local_ranks,
        }[op]
        result = flat.new_empty(length, dtype=dtype)
        stream = torch.cuda.current_stream(flat.device).cuda_stream if flat.is_cuda else 0
        self._programs[source](flat, out=result, stream=stream)
        return result
