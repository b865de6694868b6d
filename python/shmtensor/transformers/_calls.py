"""One call of a wrapped processor, or of one of its parts."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from .._errors import Error
from . import _call_cache, _hooked, _images, _inputs, _sounds, _videos
from ._fallback import Daemon, is_genuine, is_local
from ._image_inputs import Inputs, leaves
from ._parts import kind_of, unwrapped
from ._retry import lazily_or_again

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
        hooked = _sounds.through_daemon(processor, daemon)
        return _hooked.run(processor, hooked, lambda part: getattr(part, method)(*arguments, **keywords))
    name = None if arguments else _name_of_media(getattr(processor, method), kind, keywords)
    if not arguments and name not in keywords:
        return getattr(processor, method)(**keywords)  # for its own error

    daemon = daemon.for_one_call()
    others = {other: value for other, value in keywords.items() if other != name}

    def invoke(part: Any, media: Any) -> Any:
        if name is None:
            return getattr(part, method)(media, *arguments[1:], **others)
        return getattr(part, method)(**{name: media}, **others)

    def compute(media: Any) -> Any:
        result = process(processor, daemon, media, invoke)
        if (known := daemon.with_recipe) is not None:
            (known.add if daemon.has_result else known.discard)(type(processor))
        return result

    def run_taken() -> Any:
        if type(processor) in (daemon.with_recipe or ()):
            result = compute(taken)
            daemon.served(was_cached=False)
            return result
        rest = {**others, "": (_route_of(processor, method), arguments[1:])}
        return _call_cache.cached(_call_cache.Call(daemon, processor, taken, rest), daemon, compute)

    given = arguments[0] if name is None else keywords[name]
    taken = _TAKERS[kind](given)
    if kind == "images":
        daemon.warn_of_urls(leaves(taken))
    if taken is given:
        return run_taken()
    return _taken_or_given(processor, daemon, [given], run_taken, lambda: invoke(processor, given))


def _taken_or_given(
    processor: Any, daemon: Daemon, media: list[Any], taken: Callable[[], Any], given: Callable[[], Any]
) -> Any:
    """A processor may have its own use for bytes and rows, above all for a row's other fields."""
    if is_genuine(processor):
        return taken()
    has_other_fields = any(map(_inputs.has_other_fields, leaves(media)))
    errors = {}
    for attempt in (given, taken) if has_other_fields else (taken, given):
        try:
            result = attempt()
        except (Error, Warning):
            raise
        except Exception as error:
            errors[attempt] = error
            continue
        if attempt is given:
            daemon.warn(f"{type(processor).__name__} reads bytes or rows by itself")
        return result
    raise errors.pop(taken)


def process(part: Any, daemon: Daemon, media: Any, invoke: Callable[[Any, Any], Any]) -> Any:
    """Has `invoke` call a copy of the image or video processor that uses the daemon."""
    copies = []

    def invoke_copy(hooked: Any, media: Any) -> Any:
        copies.append(hooked)
        return _hooked.run(part, hooked, lambda called: invoke(called, media))

    try:
        return (_images if kind_of(part) == "images" else _videos).process(part, daemon, media, invoke_copy)
    finally:
        for hooked in copies:  # transformers' caches keep the copy, and its hooks would keep the media
            hooked.__dict__ = vars(part)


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
    """`wrap` makes the wrapper of a part."""
    names = list(inspect.signature(getattr(processor, method)).parameters) if arguments else []
    positional = [_take(name, value) for name, value in zip(names, arguments, strict=False)]
    positional += arguments[len(positional) :]
    named = {name: _take(name, value) for name, value in keywords.items()}

    def run(fetches_lazily: bool) -> Any:
        whole = copy.copy(processor)
        for name, part in vars(processor).copy().items():
            if (kind := kind_of(part)) == "audio":
                vars(whole)[name] = _sounds.through_daemon(unwrapped(part), daemon)
            elif kind is not None:
                vars(whole)[name] = wrapper = wrap(part, daemon)
                if kind == "images" and fetches_lazily:
                    wrapper._shmtensor_own["fetch_images"] = functools.partial(
                        _fetch, unwrapped(part), daemon
                    )
        _sounds.hook_conversations(whole, daemon)
        return _hooked.run(processor, whole, lambda called: getattr(called, method)(*positional, **named))

    def run_taken() -> Any:
        return lazily_or_again(
            processor, daemon, lambda: run(True), lambda: run(False), walks_attributes=False
        )

    pairs = zip((*arguments, *keywords.values()), (*positional, *named.values()), strict=True)
    media = [given for given, taken in pairs if taken is not given]
    if not media:
        return run_taken()
    return _taken_or_given(
        processor, daemon, media, run_taken, lambda: getattr(processor, method)(*arguments, **keywords)
    )


def _take(name: str, value: Any) -> Any:
    return _TAKERS[name](value) if name in _TAKERS else value


def _fetch(part: Any, daemon: Daemon, images: Any) -> Any:
    """A processor fetches the images first, to count or measure them, and then hands them to its part."""
    images = _inputs.images_of(images)
    daemon.warn_of_urls(leaves(images))
    has_paths = any(map(is_local, leaves(images)))  # rows pass as they are, and stay unread
    return Inputs(part, daemon).fetch(images) if has_paths else part.fetch_images(images)
