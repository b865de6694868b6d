"""Runs image processor classes wrapped and unwrapped, and says what the daemon did for each.

As a program, for another release of transformers: sweep.py SOCKET FOLDER [others]. It prints JSON.
"""

import contextlib
import json
import sys
import warnings
import zlib
from collections.abc import Mapping
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torchcodec.decoders
import transformers
from PIL import Image, ImageFile
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

import shmtensor
from image.pictures import pixels
from shmtensor.transformers import FallbackWarning, wrap

RESIZED, DECODED, UNUSED = "resized", "decoded", "unused"
# The default needs Tesseract.
SETTINGS = {"LayoutLMv": {"apply_ocr": False}}
# These resize only what is too long for them, so they get panoramas.
ONLY_SHRINKING = ("Fuyu", "Idefics2", "Kimi", "Llama4", "Mllama")


class Refused(Exception):
    """The original itself fails with its default settings."""


def class_names(models=MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES):
    entries = [IMAGE_PROCESSOR_MAPPING_NAMES.get(model, ()) for model in models]
    names = {name for entry in entries for name in (entry.values() if isinstance(entry, dict) else entry)}
    return sorted(name for name in names if name and hasattr(transformers, name))


def assert_identical(result, reference, name="the result"):
    """The same types, keys and bits."""
    assert type(result) is type(reference), f"{name} is a {type(result)}"
    if isinstance(reference, Mapping):
        assert list(result) == list(reference), name
        for key in reference:
            assert_identical(result[key], reference[key], key)
    elif isinstance(reference, list | tuple) or getattr(reference, "dtype", None) == np.dtype(object):
        for ours, theirs in zip(result, reference, strict=True):
            assert_identical(ours, theirs, name)
    elif isinstance(reference, torch.Tensor | np.ndarray):
        assert getattr(result, "requires_grad", None) == getattr(reference, "requires_grad", None), name
        assert (result.shape, result.dtype) == (reference.shape, reference.dtype), name
        ours, theirs = (
            torch.as_tensor(each.copy() if isinstance(each, np.ndarray) else each)
            for each in (result, reference)
        )
        bits = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[theirs.element_size()]
        assert torch.equal(ours.view(bits), theirs.view(bits)), f"{name} has other values"
    else:
        assert result == reference, name


@contextlib.contextmanager
def local_decodings():
    """Gives a list with an item for each file that this process has decoded."""
    calls = []

    def counted(function):
        return lambda *arguments, **keywords: calls.append(function) or function(*arguments, **keywords)

    # Not in transformers' own modules, where a patch would make its classes count as changed.
    with (
        mock.patch.object(ImageFile.ImageFile, "load", counted(ImageFile.ImageFile.load)),
        mock.patch.object(torchcodec.decoders, "decode_image", counted(torchcodec.decoders.decode_image)),
    ):
        yield calls


def daemons_share(client, work):
    """The result of `work`, how far the daemon took its images, and how many decodings that needed."""
    for key in client.list():
        client.remove(key)
    with local_decodings() as decodings:
        result = work()
    images = [client.get(key) for key in client.list() if key.startswith("@image")]
    if decodings or not images:
        return result, UNUSED, len(images)
    sources = [((image.meta["source_height"], image.meta["source_width"], 3), image) for image in images]
    is_whole = any(tuple(tensor.shape) == shape for shape, image in sources for tensor in image.values())
    return result, DECODED if is_whole else RESIZED, len(images)


def files_for(name, folder):
    """Two files, of sizes that the name seeds. The sides are odd, so that few classes keep them."""
    sizes = np.random.default_rng(zlib.crc32(name.encode())).integers(40, 250, (2, 2)) * 2 + 1
    if name.startswith(ONLY_SHRINKING):
        sizes = sizes // 2 + (0, 7200 if name.startswith(("Kimi", "Llama4")) else 2400)
    paths = [folder / "first.jpg", folder / "second.png"]
    for path, size in zip(paths, sizes, strict=True):
        Image.fromarray(pixels(*size)).save(path, compress_level=1)
    return paths


def outcome(name, client, folder):
    """The daemon's least share in a call with one path, and in a call with the bytes of two files."""
    settings = next((settings for start, settings in SETTINGS.items() if name.startswith(start)), {})
    processor, paths = getattr(transformers, name)(**settings), files_for(name, folder)
    wrapped, shares = wrap(processor, client), []
    calls = [
        (str(paths[0]), str(paths[0])),
        ([path.read_bytes() for path in paths], list(map(Image.open, paths))),
    ]
    for given, decoded in calls:
        given, reference, keywords = _accepted(processor, given, decoded)
        with warnings.catch_warnings():
            warnings.simplefilter("error", FallbackWarning)
            result, share, _ = daemons_share(client, lambda: wrapped(given, **keywords))  # noqa: B023
        assert_identical(result, reference)
        shares.append(share)
    return min(shares, key=[UNUSED, DECODED, RESIZED].index)


def _accepted(processor, given, decoded):
    """Some classes take no paths, and some cannot put images of two sizes into one tensor."""
    forms = [(given, decoded)]
    if isinstance(given, str):
        forms.append((Path(given).read_bytes(), Image.open(given)))
    for keywords in ({"return_tensors": "pt"}, {}):
        for ours, theirs in forms:
            try:
                return ours, processor(theirs, **keywords), keywords
            except (ValueError, TypeError, RuntimeError, AttributeError) as error:
                refusal = error
    raise Refused from refusal


def main(socket, folder, others=None):
    client, outcomes, refused = shmtensor.Client(socket), {}, []
    names = class_names()
    for name in sorted(set(class_names(IMAGE_PROCESSOR_MAPPING_NAMES)) - set(names)) if others else names:
        try:
            outcomes[name] = outcome(name, client, Path(folder))
        except Refused:
            refused.append(name)
        except Exception as error:
            outcomes[name] = f"failed: {error!r}"[:300]
    print(json.dumps({"version": transformers.__version__, "outcomes": outcomes, "refused": refused}))


if __name__ == "__main__":
    main(*sys.argv[1:])
