"""Tells a processor from its parts, be they wrapped or not."""

from typing import Any


class StandIn:
    __slots__ = ("__weakref__", "__wrapped__")
    __wrapped__: Any


def unwrapped(processor: Any) -> Any:
    return processor.__wrapped__ if issubclass(type(processor), StandIn) else processor


def kind_of(part: Any) -> str | None:
    """Which medium it prepares. A whole processor, like anything else, has none."""
    bases = type(unwrapped(part)).__mro__
    if any("fetch_videos" in vars(base) for base in bases):
        return "videos"
    if any("fetch_images" in vars(base) for base in bases):
        return "images"
    return "audio" if any(base.__name__ == "FeatureExtractionMixin" for base in bases) else None
