"""The plugin that gives vLLM `quantization="rocq"`. See docs/vllm.md."""

import logging


def register() -> None:
    """vLLM calls this in each of its processes, through an entry point."""
    import vllm

    from .._hosts import check_version

    try:
        check_version("vLLM", vllm.__version__)
    except ImportError as error:
        # A run that does not use rocq must go on.
        logging.getLogger("vllm.rocq").warning("%s; the plugin is off", error)
        return

    from vllm.v1.attention.backends.registry import AttentionBackendEnum, register_backend

    from . import _all_reduce, _quantization  # noqa: F401  The second registers itself.

    # A name of its own would not reach the workers, which unpickle it before they load plugins.
    if not AttentionBackendEnum.CUSTOM.is_overridden():
        register_backend(AttentionBackendEnum.CUSTOM, "rocq.vllm._attention.Backend")
    _all_reduce.install()
