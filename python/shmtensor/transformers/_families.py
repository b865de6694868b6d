"""The image processors that the daemon reproduces whole, which is the fastest way."""

from typing import Any

import torch
from transformers.image_processing_base import BatchFeature

from ._fallback import Daemon, settings_of, side_by_side
from ._image_sources import FileSource, require_alike


def prepare(processor: Any, daemon: Daemon, samples: list[list[FileSource]], keywords: dict[str, Any]) -> Any:
    """It raises Unsupported for a class or a setting that the daemon lacks."""
    settings = settings_of(processor, "image_processor_type", keywords)
    is_tiled = "do_image_splitting" in settings
    if is_tiled:
        settings["do_pad"] = False  # the mask is all ones, and cheaper to make than to copy

    def compute(source: FileSource) -> tuple[Any, Any]:
        with daemon.client.image(source.file.content, settings, background=source.background) as result:
            meta = result.meta
            require_alike(meta, source.file)
            return result.torch(), meta

    results = side_by_side(compute, [source for sample in samples for source in sample])
    if is_tiled:
        return _join_tiles([[results.pop(0) for _ in sample] for sample in samples], keywords)
    return _join([tensors for tensors, _ in results], keywords["return_tensors"])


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
