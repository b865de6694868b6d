"""An image processor's work, through the daemon."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers.image_processing_base import BatchFeature

from .. import _media
from ._fallback import Daemon, NotReproduced, is_local, require_own_class, settings_of, side_by_side

# The file formats for which transformers' decoders give the same pixels as Pillow and the daemon.
_ALIKE_FORMATS = ("jpeg", "png", "webp")


class PixelsWanted(Exception):
    """The processor around an image processor has looked into an image itself."""


class UnreadImage(Image.Image):
    """A path or a data: URL, which passes for an image wherever one is only counted or passed on."""

    def __init__(self, source: str) -> None:
        self.source = source

    def __getattr__(self, name: str) -> Any:
        raise PixelsWanted(name)

    def __repr__(self) -> str:
        return f"UnreadImage({self.source[:80]!r})"


def _each(work: Callable[[Any], Any], images: Any) -> Any:
    return [_each(work, item) for item in images] if isinstance(images, list | tuple) else work(images)


def through_daemon(original: Any, daemon: Daemon) -> Any:
    """A copy for one call."""

    def fetch_later(image: Any) -> Any:
        return UnreadImage(image) if is_local(image) else original.fetch_images(image)

    def fetch_now(image: Any) -> Any:
        return original.fetch_images(image.source) if isinstance(image, UnreadImage) else image

    def preprocess(images: Any, *arguments: Any, **keywords: Any) -> Any:
        def ours() -> Any:
            _require_hooks(original)
            return type(original).preprocess(hooked, images, *arguments, **keywords)

        return daemon.or_original(
            ours, lambda: original.preprocess(_each(fetch_now, images), *arguments, **keywords)
        )

    try:
        _require_hooks(original)
        defers = True
    except NotReproduced:
        defers = False
    hooked = copy.copy(original)
    hooked.preprocess = preprocess
    hooked._preprocess_image_like_inputs = functools.partial(_prepare, hooked, daemon)
    if defers:
        hooked.fetch_images = functools.partial(_each, fetch_later)
    return hooked


def _require_hooks(processor: Any) -> None:
    require_own_class(processor)
    if getattr(processor, "backend", None) != "torchvision":
        raise NotReproduced(f"{type(processor).__name__} is not of transformers 5's torchvision back end")


def _prepare(processor: Any, daemon: Daemon, images: Any, *arguments: Any, **keywords: Any) -> Any:
    if any(argument is not None for argument in arguments):
        raise NotReproduced(f"{type(processor).__name__} with more inputs than images is not reproduced")
    settings = settings_of(processor, "image_processor_type", keywords)
    is_tiled = "do_image_splitting" in settings
    if is_tiled:
        settings["do_pad"] = False  # the mask is all ones, and cheaper to make than to copy
    structure = processor._prepare_images_structure(images)
    samples = structure if structure and isinstance(structure[0], list | tuple) else [structure]
    flat = [image for sample in samples for image in sample]
    if not flat:
        raise NotReproduced("a batch with no image is not reproduced")
    results = side_by_side(lambda image: _compute(processor, daemon, image, settings, keywords), flat)
    if is_tiled:
        return _join_tiles([[results.pop(0) for _ in sample] for sample in samples], keywords)
    return _join([tensors for tensors, _ in results], keywords["return_tensors"])


def _compute(
    processor: Any, daemon: Daemon, image: Any, settings: dict[str, Any], keywords: Any
) -> tuple[Any, Any]:
    is_file = isinstance(image, UnreadImage)
    source = image.source if is_file else _pixels(processor, image, keywords)
    # transformers drops a file's alpha as it loads it.
    with daemon.client.image(source, settings, background=None if is_file else "white") as result:
        meta = result.meta
        if is_file:
            _require_alike(meta)
        return result.torch(), meta


def _require_alike(meta: dict[str, Any]) -> None:
    for differs, what in [
        (meta["source_format"] not in _ALIKE_FORMATS, f"a {meta['source_format']} file"),
        (meta["source_colors"] == "cmyk", "a CMYK file"),
        (meta["source_bits"] > 8, "a 16-bit file"),
        (meta["source_animated"], "an animation"),
        (meta["orientation"] != 1 and meta["orientation_from_xmp"], "a file that only its XMP turns"),
        (meta["warnings"], "a damaged file"),
    ]:
        if differs:
            raise NotReproduced(f"transformers has its own way to decode {what}")


def _pixels(processor: Any, image: Any, keywords: Any) -> Any:
    """RGB as the processor makes it of a decoded image: with no EXIF, and alpha by its own rule."""
    layout = keywords.get("input_data_format")
    if isinstance(image, Image.Image) and image.mode == "RGB" and "transparency" not in image.info:
        return np.asarray(image)
    is_plain = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.ndim == 3
    if (
        is_plain
        and image.shape[2] == 3
        and image.shape[0] not in _media.CHANNELS
        and layout != "channels_first"
    ):
        return image
    pixels = processor.process_image(
        image, do_convert_rgb=keywords.get("do_convert_rgb"), input_data_format=layout
    )
    if pixels.dtype != torch.uint8 or pixels.shape[0] != 3 or not pixels.is_cpu:
        raise NotReproduced("an image that is not uint8 RGB on the CPU is not reproduced")
    return pixels


def _join(results: list[dict[str, Any]], tensor_type: Any) -> Any:
    if "image_grid_thw" in results[0]:
        data = {name: concatenated([result[name] for result in results]) for name in results[0]}
    else:
        data = {name: [item for result in results for item in result[name]] for name in results[0]}
        for name in data.keys() - {"pixel_values"}:
            data[name] = [int(count) for count in data[name]]
    return BatchFeature(data, tensor_type=tensor_type)


def concatenated(tensors: list[Any]) -> Any:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)


def _join_tiles(samples: list[list[tuple[Any, Any]]], keywords: Any) -> Any:
    tiles = [[tile for tensors, _ in sample for tile in tensors["pixel_values"][0]] for sample in samples]
    data: dict[str, Any] = {"pixel_values": tiles}
    if keywords["do_pad"]:
        shape = (len(tiles), max(map(len, tiles)), *next(filter(None, tiles))[0].shape)
        data = {
            "pixel_values": torch.empty(shape),
            "pixel_attention_mask": torch.ones(shape[:2] + shape[3:], dtype=torch.int64),
        }
        for index, own in enumerate(tiles):
            if own:
                torch.stack(own, out=data["pixel_values"][index, : len(own)])
            for padded in data.values():
                padded[index, len(own) :] = 0
    elif keywords["return_tensors"] == "pt":
        data["pixel_values"] = torch.stack([torch.stack(own) for own in tiles])
    batch = BatchFeature(data, tensor_type=keywords["return_tensors"])
    if keywords["return_row_col_info"]:
        batch.update(
            {name: [[meta[name] for _, meta in sample] for sample in samples] for name in ("rows", "cols")}
        )
    return batch
