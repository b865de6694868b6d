"""A request for features, as the sync and the async client make it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _arguments, _media, _native, _presets
from ._arguments import Ttl
from ._deadline import Deadline
from ._errors import InvalidArgument
from ._presets import Preset


@dataclass(slots=True)
class Request:
    kind: str
    source: Any
    preset: Preset | None  # a probe has none
    options: dict[str, Any]
    rate: int | None = None
    placement: str = "pool"
    keep: bool = False
    key: str | None = None
    ttl: Ttl = ...
    overwrite: bool = False

    def prepare(self, deadline: Deadline) -> tuple[_media.Source, str]:
        """The media and the recipe. It may read a stream to its end, so it is done once."""
        if self.key is None and (self.ttl not in (None, ...) or self.overwrite):
            raise InvalidArgument("ttl and overwrite need a key: a cached result lives until it is evicted")
        if self.kind == "probe":
            return _media.file_of(self.source), _arguments.recipe_of(self.options)
        if self.kind == "audio":
            media = _media.sound_of(self.source, self.rate)
        else:
            settings = {**self.preset, **self.options} if isinstance(self.preset, Mapping) else self.options
            read = _media.image_of if self.kind == "image" else _media.video_of
            media = read(self.source, settings.get("do_rescale") is not False)
        recipe = {"preset": _presets.resolve(self.preset, deadline), **self.options}
        return media, _arguments.recipe_of(_rescaling(recipe) if media.were_fractions else recipe)

    def send(
        self,
        client: _native.Client,
        prepared: tuple[_media.Source, str],
        timeout: float | None,
        prefetch: bool = False,
    ) -> Any:
        """Gives the native object, or for a prefetch nothing."""
        media, recipe = prepared
        result = (self.keep, self.placement, self.key, self.ttl, self.overwrite)
        return client.compute(self.kind, media, recipe, prefetch, timeout, *result)


def _rescaling(recipe: dict[str, Any]) -> dict[str, Any]:
    """For pixels that are 255 times those of the caller. Every built-in preset undoes that by itself."""
    preset = recipe["preset"]
    if isinstance(preset, str) and not os.path.isdir(preset):
        return {name: value for name, value in recipe.items() if name != "do_rescale"}
    return {**recipe, "do_rescale": True, "rescale_factor": 1 / 255}
