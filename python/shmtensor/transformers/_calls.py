"""One call of a wrapped processor, or of one of its parts."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from . import _call_cache, _images, _inputs, _sounds, _videos
from ._fallback import Daemon, is_local
from ._image_inputs import Inputs, leaves
from ._parts import kind_of, unwrapped
from ._results import plain

# By the name of a parameter.
_TAKERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("image", "images"), _inputs.images_of),
    **dict.fromkeys(("video", "videos"), _inputs.videos_of),
    **dict.fromkeys(("conversation", "conversations", "messages"), _inputs.conversations_of),
}


def run_part(processor: Any, daemon: Daemon, method: str, arguments: tuple[Any, ...], keywords: Any) -> Any:
    kind = kind_of(processor)
    assert kind is not None
    if kind == "audio":
        return _run_copy(processor, _sounds.through_daemon(processor, daemon), method, arguments, keywords)
    name = None if arguments else _name_of_media(getattr(processor, method), kind, keywords)
    if not arguments and name not in keywords:
        return getattr(processor, method)(**keywords)  # for its own error

    daemon = daemon.for_one_call()
    others = {other: value for other, value in keywords.items() if other != name}

    def invoke(hooked: Any, media: Any) -> Any:
        given = ((media, *arguments[1:]), others) if name is None else ((), {name: media, **others})
        return _run_copy(processor, hooked, method, *given)

    media = _TAKERS[kind](arguments[0] if name is None else keywords[name])
    call = _call_cache.Call(
        daemon, processor, media, {**others, "": (_route_of(processor, method), arguments[1:])}
    )
    return _call_cache.cached(call, daemon, lambda media: process(processor, daemon, media, invoke))


def process(part: Any, daemon: Daemon, media: Any, invoke: Callable[[Any, Any], Any]) -> Any:
    """Has `invoke` call a copy of the image or video processor that uses the daemon."""
    return (_images if kind_of(part) == "images" else _videos).process(part, daemon, media, invoke)


def _name_of_media(method: Any, kind: str, keywords: Any) -> str:
    """A subclass may have its own name for them."""
    return kind if kind in keywords else next(iter(inspect.signature(method).parameters), kind)


def _route_of(part: Any, method: str) -> str:
    """transformers' own __call__ only calls preprocess, so the two share their results."""
    is_inherited = getattr(type(part).__call__, "__module__", "").startswith("transformers.")
    return "preprocess" if is_inherited else method


def run_whole(
    processor: Any, daemon: Daemon, wrap: Any, method: str, arguments: tuple[Any, ...], keywords: Any
) -> Any:
    whole = copy.copy(processor)
    for name, value in vars(processor).items():
        if kind := kind_of(value):
            vars(whole)[name] = _part_of_whole(kind, unwrapped(value), daemon, wrap)
    _sounds.hook_conversations(whole, daemon)
    names = list(inspect.signature(getattr(processor, method)).parameters) if arguments else []
    taken = [_take(name, value) for name, value in zip(names, arguments, strict=False)]
    arguments = (*taken, *arguments[len(taken) :])
    return _run_copy(
        processor, whole, method, arguments, {name: _take(name, keywords[name]) for name in keywords}
    )


def _take(name: str, value: Any) -> Any:
    return _TAKERS[name](value) if name in _TAKERS else value


def _part_of_whole(kind: str, part: Any, daemon: Daemon, wrap: Any) -> Any:
    if kind == "audio":
        return _sounds.through_daemon(part, daemon)
    wrapper = wrap(part, daemon)
    if kind == "images":
        # A processor fetches the images first, to count or measure them, and then hands them to its part.
        def fetch_images(images: Any) -> Any:
            images = _inputs.images_of(images)
            has_paths = any(map(is_local, leaves(images)))  # rows pass as they are, and stay unread
            return Inputs(part, daemon).fetch(images) if has_paths else part.fetch_images(images)

        wrapper._shmtensor_own["fetch_images"] = fetch_images
    return wrapper


def _run_copy(original: Any, hooked: Any, method: str, arguments: Any, keywords: Any) -> Any:
    """What the call assigns to the copy's attributes is assigned to the original's too."""
    before = vars(hooked).copy()
    result = getattr(hooked, method)(*arguments, **keywords)
    for name, value in vars(hooked).items():
        if name not in before or before[name] is not value:
            vars(original)[name] = unwrapped(value) if kind_of(value) else plain(value)
    return result
