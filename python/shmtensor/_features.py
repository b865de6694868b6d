"""A request for features, as the sync and the async client make it."""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar

from . import _arguments, _media, _native, _pixels, _presets
from ._arguments import Ttl
from ._deadline import Deadline
from ._errors import InvalidArgument, Unsupported
from ._objects import Object
from ._presets import Preset

Prepared: TypeAlias = tuple[_media.Source, str]  # the media and the recipe
_T = TypeVar("_T")
_NO_RECIPE = re.compile("is not reproduced|name no processor class")


class _Client(Protocol):
    _native: _native.Client
    _runs_processors: bool


@dataclass(slots=True)
class Request:
    # Runs a model's own class. The transformers package sets it, as that is built on the client.
    by_processor: ClassVar[Callable[[Any, Request, _media.Source], Any]]

    kind: str
    source: Any
    preset: Preset | None  # a probe may have none
    options: dict[str, Any]
    rate: int | None = None
    placement: str = "pool"
    keep: bool = False
    key: str | None = None
    ttl: Ttl = ...
    overwrite: bool = False
    trusts_remote_code: bool = False

    def __post_init__(self) -> None:
        if self.kind != "audio":
            self.trusts_remote_code = self.options.pop("trust_remote_code", False) is True

    def prepare(self, deadline: Deadline) -> Prepared:
        """It may read a stream to its end, so it is done once."""
        if self.key is None and (self.ttl not in (None, ...) or self.overwrite):
            raise InvalidArgument("ttl and overwrite need a key: a cached result lives until it is evicted")
        if self.kind == "probe":
            return self._prepare_probe(deadline)
        if self.kind == "audio":
            media = _media.sound_of(self.source, self.rate)
        else:
            settings = {**self.preset, **self.options} if isinstance(self.preset, Mapping) else self.options
            read = _media.image_of if self.kind == "image" else _media.video_of
            media = read(self.source, settings.get("do_rescale") is not False)
        recipe = {"preset": _presets.resolve(self.preset, deadline), **self.options}
        return media, _arguments.recipe_of(_rescaling(recipe) if media.were_fractions else recipe)

    def compute(self, client: _Client, prepared: Prepared, timeout: float | None) -> Object:
        deadline = Deadline(timeout)
        return self._run(
            client,
            prepared,
            lambda: Object(self.send(client._native, prepared, timeout)),
            lambda processor: processor.compute(deadline),
        )

    def prefetch(self, client: _Client, prepared: Prepared) -> None:
        self._run(
            client,
            prepared,
            lambda: self.send(client._native, prepared, None, prefetch=True),
            lambda processor: processor.prefetch(),
        )

    def describe(self, client: _Client, prepared: Prepared, timeout: float | None) -> dict[str, Any]:
        """A probe's answer. A model's own processor counts an image's tokens where the daemon cannot."""
        if not (self.trusts_remote_code and _presets.has_remote_code(self.preset)):
            try:
                with Object(self.send(client._native, prepared, timeout)) as about:
                    return about.meta
            except Unsupported as refusal:
                is_for_images = re.search("for images|ImageProcessor", str(refusal))
                if not is_for_images or isinstance(self.preset, Mapping):
                    raise
                self._check_may_run(client, refusal)
        from .transformers._tokens import tokens_of

        plain = {"kind": "image", "source_size": _pixels.upright_size(self.source)}
        with Object(self.send(client._native, (prepared[0], _arguments.recipe_of(plain)), timeout)) as about:
            image = about.meta
        size = image["width"], image["height"]
        tokens = tokens_of(self.preset, size, self.options, self.trusts_remote_code)
        return {**image, "size": None, "tiles": None, "tokens": tokens}

    def _prepare_probe(self, deadline: Deadline) -> Prepared:
        recipe = {**self.options, "preset": _presets.resolve(self.preset, deadline)}
        if self.preset is None:
            del recipe["preset"]
        size = _pixels.upright_size(self.source)
        if size is None:
            return _media.file_of(self.source), _arguments.recipe_of(recipe)
        # It stands in for the real ones, which are then not copied.
        one_pixel = _media.Source(memoryview(b"\0"), height=1, width=1)
        return one_pixel, _arguments.recipe_of({**recipe, "source_size": size})

    def send(
        self, client: _native.Client, prepared: Prepared, timeout: float | None, prefetch: bool = False
    ) -> Any:
        """Gives the native object, or for a prefetch nothing."""
        media, recipe = prepared
        result = (self.keep, self.placement, self.key, self.ttl, self.overwrite)
        return client.compute(self.kind, media, recipe, prefetch, timeout, *result)

    def _run(
        self,
        client: _Client,
        prepared: Prepared,
        by_daemon: Callable[[], _T],
        by_processor: Callable[[Any], _T],
    ) -> _T:
        """transformers' class is run here if the daemon has no recipe for it, or it is remote code."""
        if not (self.trusts_remote_code and _presets.has_remote_code(self.preset)):
            try:
                return by_daemon()
            except Unsupported as refusal:
                self._check_may_run(client, refusal)
        return by_processor(Request.by_processor(client, self, prepared[0]))

    def _check_may_run(self, client: _Client, refusal: Unsupported) -> None:
        """Raises unless transformers' class can do what the daemon has refused."""
        may_run = client._runs_processors and self.kind != "audio" and _presets.is_model(self.preset)
        if not (may_run and _NO_RECIPE.search(str(refusal))):
            raise refusal
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            advice = "install transformers and torch, and the processor is run in this process"
            raise Unsupported(f"{refusal} ({advice})") from None


def _rescaling(recipe: dict[str, Any]) -> dict[str, Any]:
    """For pixels that are 255 times those of the caller. Every built-in preset undoes that by itself."""
    preset = recipe["preset"]
    if isinstance(preset, str) and not os.path.isdir(preset):
        return {name: value for name, value in recipe.items() if name != "do_rescale"}
    return {**recipe, "do_rescale": True, "rescale_factor": 1 / 255}
