"""What the code for images, video and sound has in common."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from .._serving.link import Link
from .._serving.options import Options
from ..transformers._fallback import NotReproduced
from ..transformers._served import Reporting, worst_of

if TYPE_CHECKING:
    from .._serving.metrics import Outcome, Plugin

MEDIA = "sglang.srt.multimodal"
# Each gives a client's file, or its path, once that has passed SGLang's checks and has been charged for.
_FETCHERS = tuple(
    f"{MEDIA}.media_io:{name}"
    for name in (
        "_decode_bare_base64",
        "download_remote_media",
        "read_local_media_file",
        "check_local_media_file",
    )
)
_CHARGE = f"{MEDIA}.media_budget:charge_media_buffer(data)"
FETCHING = (*_FETCHERS, _CHARGE)

_taker: ContextVar[Callable[[Any], Any] | None] = ContextVar("shmtensor_taker", default=None)


class MediaLink(Link):
    def __init__(self, options: Options) -> None:
        super().__init__(options.socket, "media go to SGLang's own decoders")
        self.timeout = options.timeout

    def daemon(self, outcomes: set[Outcome]) -> Reporting:
        return Reporting(self, self.timeout, outcomes)

    def gave_up(self, cause: Exception, outcomes: set[Outcome]) -> None:
        """What is not reproduced will not change, so it is told only once."""
        outcomes.add("fallback")
        if isinstance(cause, NotReproduced):
            self.report_once(str(cause))
        else:
            self.report(cause)


def count(plugin: Plugin, outcomes: set[Outcome]) -> None:
    from .._serving import metrics  # here, because SGLang configures prometheus_client before it imports it

    metrics.count(plugin, worst_of(outcomes))


def hook(name: str, wrapper: Callable[..., Any]) -> None:
    """`name` is as for Borrowed. The wrapper gets the original first, also where others have imported it."""
    HookRegistry.register(name.partition("(")[0].replace(":", "."), wrapper, HookType.AROUND)


class _Taken(BaseException):
    """No Exception, which SGLang's loaders would catch."""


def load_or_take(load: Callable[[], Any], take: Callable[[Any], Any]) -> Any:
    """Runs SGLang's `load` until it has the file, which `take` gets. If that gives None, `load` goes on."""
    token = _taker.set(take)
    try:
        return load()
    except _Taken as taken:
        return taken.args[0]
    finally:
        _taker.reset(token)


def hook_fetching() -> None:
    def fetched(fetch: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        file = fetch(*arguments, **keywords)
        _offer(file)
        return file

    def charged(charge: Callable[[bytes], None], data: bytes) -> None:
        charge(data)
        _offer(data)

    for name in _FETCHERS:
        hook(name, fetched)
    hook(_CHARGE, charged)


def _offer(file: bytes | str) -> None:
    if (take := _taker.get()) is not None:
        _taker.set(None)
        if (result := take(file)) is not None:
            raise _Taken(result)
