"""rocq's all-reduce for tensor parallelism.

vLLM asks its platform for a communicator. A platform plugin would displace every other, so the
platform's own communicator is wrapped.
"""

from typing import Any

import torch
from vllm.config import get_current_vllm_config_or_none
from vllm.platforms import current_platform
from vllm.utils.import_utils import resolve_obj_by_qualname

from ..distributed import Communicator
from ._settings import read_settings

_find_own_class = current_platform.get_device_communicator_cls
_RANKS = 2, 4, 8


def make_communicator(**arguments: Any) -> Any:
    own = resolve_obj_by_qualname(_find_own_class())(**arguments)
    config = get_current_vllm_config_or_none()
    uses_rocq = config and config.model_config and config.model_config.quantization == "rocq"
    if not uses_rocq or own.unique_name.partition(":")[0] != "tp":
        return own
    settings = read_settings()
    codec, fall_back = settings.all_reduce, own.all_reduce
    if codec is None or (codec == "none" and own.world_size not in _RANKS):
        return own
    own.rocq = Communicator(own.device_group, target=settings.target)

    def all_reduce(tensor: torch.Tensor) -> torch.Tensor:
        is_half = tensor.dtype in (torch.float16, torch.bfloat16)
        return own.rocq.all_reduce(tensor, codec) if is_half else fall_back(tensor)

    own.all_reduce = all_reduce
    return own


def install() -> None:
    name = f"{__name__}.{make_communicator.__name__}"
    type(current_platform).get_device_communicator_cls = staticmethod(lambda: name)
