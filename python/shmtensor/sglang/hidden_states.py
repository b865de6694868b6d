"""A request with `custom_params={"shmtensor": true}` gets a handle in place of its hidden states."""

import os

from .._serving.link import Link, logger
from .._serving.options import Options
from . import _front_end, _openai, _private, _scheduler

_HAS_WARNED = "_SHMTENSOR_SGLANG_HAS_WARNED"  # for the processes that SGLang starts from this one


def register(options: Options) -> None:
    """No process knows its role yet, so each gets all hooks, or none."""
    if _can_hook():
        link = Link(options.socket, "hidden states are not delivered")
        _front_end.hook(options, link)
        _openai.hook()
        _scheduler.hook(options, link)


def _can_hook() -> bool:
    needs = _private.HIDDEN_STATES
    if not needs.missing and not _has_rust_front_end():
        return True
    if _HAS_WARNED not in os.environ:
        os.environ[_HAS_WARNED] = "1"
        if needs.is_there:
            logger.warning("shmtensor: %s: they need SGLang's Python front end", needs.consequence)
    return False


def _has_rust_front_end() -> bool:
    from sglang.srt.environ import envs

    return bool(envs.SGLANG_RUST_SERVER.get())
