"""The backend of `torch.compile`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from . import attention, elementwise, products, reductions, report, sdpa, shapes  # noqa: F401
from .in_place import restore_writes
from .partition import partition
from .rules import aten

# Ops that PyTorch can spell in those which have lowerings.
_DECOMPOSED = [
    *(aten._fused_rms_norm, aten._log_softmax, aten._softmax, aten.native_layer_norm),
    *(aten.gelu, aten.hardtanh, aten.leaky_relu, aten.silu, aten.softplus, aten.stack),
]
_NEEDS_GRADIENTS = report.Left(
    "the whole graph", "records gradients; call it under torch.no_grad()", ""
)


def _compile(module: torch.fx.GraphModule, _: Sequence[Any], target: str | None) -> Any:
    restore_writes(module.graph)
    return make_boxed_func(partition(module, target))


def _run_in_pytorch(module: torch.fx.GraphModule, *arguments: Any) -> Any:
    report.note([_NEEDS_GRADIENTS])
    return module(*arguments)


def compile_graph(
    module: torch.fx.GraphModule, inputs: Sequence[Any], options: dict[str, Any]
) -> Callable[..., Any]:
    if unknown := options.keys() - {"target"}:
        raise ValueError(f"the backend rocq has the option 'target', but not {min(unknown)!r}")
    values = (node.meta.get("example_value") for node in module.graph.nodes)
    if any(getattr(value, "grad_fn", None) is not None for value in values):
        return functools.partial(_run_in_pytorch, module)
    sdpa.keep_whole(module.graph)
    module.recompile()
    compile = aot_autograd(
        fw_compiler=functools.partial(_compile, target=options.get("target")),
        decompositions=get_decompositions(_DECOMPOSED),
        keep_inference_input_mutations=True,
    )
    return compile(module, inputs)
