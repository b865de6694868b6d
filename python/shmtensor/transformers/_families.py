"""The image processors that the daemon reproduces whole, which is the fastest way."""

import sys
from collections.abc import Callable
from typing import Any

import PIL
import torch
from PIL import Image
from transformers.image_processing_base import BatchFeature

from .. import _torch_memory
from .._errors import Unsupported
from ._fallback import Daemon, NotReproduced, settings_of, side_by_side
from ._image_inputs import file_source_of, is_large, is_rgb_array, is_rgb_image
from ._image_sources import require_alike
from ._inputs import each

_MOST_REMEMBERED = 1024
# Asking anew would take as long as the rest of a small image's call.
_unsupported: set[tuple[type, str]] = set()


def prepare(processor: Any, daemon: Daemon, images: Any, keywords: dict[str, Any]) -> Any:
    """It raises NotReproduced or Unsupported for what the daemon cannot do alone, before any work is done."""
    return by_recipe(processor, keywords, lambda: _prepare(processor, daemon, images, keywords))


def by_recipe(processor: Any, settings: dict[str, Any], ask: Callable[[], Any]) -> Any:
    """What `ask` gives, unless the daemon has refused these settings of the class before."""
    call = (type(processor), repr(settings))
    if call in _unsupported:
        raise NotReproduced("the daemon has no recipe for this class with these settings")
    try:
        return ask()
    except Unsupported:
        if len(_unsupported) < _MOST_REMEMBERED:
            _unsupported.add(call)
        raise


def _prepare(processor: Any, daemon: Daemon, images: Any, keywords: dict[str, Any]) -> Any:
    structure = processor._prepare_images_structure(images)
    samples = structure if structure and isinstance(structure[0], list | tuple) else [structure]
    flat = [image for sample in samples for image in sample]
    is_pil = processor.backend == "pil"
    if (
        not flat
        or not all(_is_worth_sending(image, is_pil) for image in flat)
        or keywords.get("input_data_format") is not None
    ):
        raise NotReproduced("the processor has its own way with these images")
    if is_pil and not (keywords["do_rescale"] or keywords["do_normalize"]):
        raise NotReproduced("each class of the PIL back end then has a type of its own")
    settings = settings_of(processor, "image_processor_type", keywords)
    is_tiled = "do_image_splitting" in settings
    if is_tiled:
        settings["do_pad"] = False  # the mask is all ones, and cheaper to make than to copy
    options: dict[str, Any] = {"pillow_version": PIL.__version__} if is_pil else {}
    if not is_tiled and keywords["return_tensors"] == "pt":
        options |= daemon.rounding(settings)

    def compute(image: Any) -> tuple[Any, Any]:
        source = file_source_of(image)
        if source is None:  # a PIL image's EXIF data must not count
            pixels = daemon.array_of(image) if isinstance(image, Image.Image) else image
            result = daemon.client.image(pixels, settings, **options)
        else:
            result = daemon.client.image(
                source.file.content, settings, background=source.background, **options
            )
        with result:
            meta = result.meta
            if source is not None:
                require_alike(meta, source.file)
            return result.torch(), meta

    results = side_by_side(compute, flat)
    if is_tiled:
        by_sample = [[results.pop(0) for _ in sample] for sample in samples]
        data = _join_tiles(by_sample, keywords)
    else:
        data = _join([tensors for tensors, _ in results])
    if is_pil and keywords["return_tensors"] != "pt":
        data = {name: each(_as_array, value) for name, value in data.items()}
    # transformers has two classes of this name.
    kind = getattr(sys.modules[type(processor).__module__], "BatchFeature", BatchFeature)
    batch = kind(data, tensor_type=keywords["return_tensors"])
    if is_tiled and keywords["return_row_col_info"]:
        batch.update(
            {name: [[meta[name] for _, meta in sample] for sample in by_sample] for name in ("rows", "cols")}
        )
    return batch


def _is_worth_sending(image: Any, is_pil: bool) -> bool:
    """A file, or RGB pixels that every processor takes as they are."""
    if (source := file_source_of(image)) is not None:
        return not source.is_rehearsed
    if not is_rgb_image(image) and not is_rgb_array(image):
        return False
    # torch resizes a large image in less time than it takes to copy it to the daemon.
    return is_pil or not is_large(image)


def _as_array(value: Any) -> Any:
    return value.numpy() if isinstance(value, torch.Tensor) else value


def _join(results: list[dict[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any]
    if "image_grid_thw" in results[0]:
        data = {name: concatenated([result[name] for result in results]) for name in results[0]}
    else:
        data = {name: [item for result in results for item in result[name]] for name in results[0]}
        for name in data.keys() - {"pixel_values"}:
            data[name] = [int(count) for count in data[name]]
    return data


def concatenated(tensors: list[Any]) -> Any:
    if len(tensors) == 1:
        return tensors[0]
    return torch.cat(tensors, out=_empty((sum(map(len, tensors)), *tensors[0].shape[1:]), tensors[0].dtype))


def _empty(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    _torch_memory.back(tensor)
    return tensor


def _join_tiles(samples: list[list[tuple[Any, Any]]], keywords: Any) -> dict[str, Any]:
    tiles = [[tile for tensors, _ in sample for tile in tensors["pixel_values"][0]] for sample in samples]
    data: dict[str, Any] = {"pixel_values": tiles}
    if keywords["do_pad"]:
        shape = (len(tiles), max(map(len, tiles)), *next(filter(None, tiles))[0].shape)
        data = {
            "pixel_values": _empty(shape, torch.get_default_dtype()),
            "pixel_attention_mask": _empty(shape[:2] + shape[3:], torch.int64).fill_(1),
        }
        for index, own in enumerate(tiles):
            if own:
                torch.stack(own, out=data["pixel_values"][index, : len(own)])
            for padded in data.values():
                padded[index, len(own) :] = 0
    elif keywords["return_tensors"] == "pt":
        data["pixel_values"] = torch.stack([torch.stack(own) for own in tiles])
    return data
