"""Processors that shmtensor has never seen, and every form of image, give what they give unwrapped."""

import dataclasses
import io
import json
import threading
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageDraw, ImageOps
from torchvision.transforms.v2 import functional
from transformers.image_processing_backends import TorchvisionBackend
from transformers.image_transforms import resize
from transformers.image_utils import to_numpy_array

import shmtensor
from image.pictures import encoded, picture, pixels, png_of
from models.sweep import DECODED, RESIZED, assert_identical, daemons_share
from shmtensor.transformers import FallbackWarning, _image_sources, wrap
from support.daemon import RealDaemon

pytestmark = pytest.mark.filterwarnings("error::shmtensor.transformers.FallbackWarning")


@pytest.fixture(scope="module")
def daemon():
    started = RealDaemon(capacity="256M").start()
    yield started
    started.close()


def saved(folder, content, name="image"):
    (folder / name).write_bytes(content)
    return str(folder / name)


def as_decoded_row(content):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(content)))


def turned(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


@dataclasses.dataclass
class Pyramid:
    levels: tuple
    notes: dict


class OfTensors(TorchvisionBackend):
    def _preprocess(self, images, **settings):
        (image,) = images
        levels = [functional.resize(image, [side, 2 * side]).float() for side in (8, 16)]
        corner = levels[1][:, :4, :4]
        levels[1].div_(255)
        return Pyramid(tuple(levels), {"corner": corner})


class OfPilImages(transformers.BaseImageProcessor):
    def preprocess(self, images):
        image = self.fetch_images(images).convert("RGB")
        small, large = image.resize((20, 10), Image.Resampling.HAMMING), image.resize((90, 80))
        ImageDraw.Draw(large).line((0, 0, 50, 50), "red")
        return {"small": np.asarray(small), "tile": np.array(large.crop((0, 0, 40, 40))), "image": small}


class OfArrays(transformers.BaseImageProcessor):
    def preprocess(self, images, scribble=False):
        array = to_numpy_array(self.fetch_images(images))
        if scribble:
            np.moveaxis(array, -1, 0)[1, :9] = 0
        return {"pixel_values": resize(array, (12, 17)) / 255}


class Subclass(transformers.CLIPImageProcessor):
    def rescale_and_normalize(self, images, *arguments):
        return 1 - images / 127


REMOTE_CODE = """
import numpy as np
import transformers

class CLIPImageProcessor(transformers.BaseImageProcessor):
    def preprocess(self, images):
        return {"pixel_values": np.array(self.fetch_images(images).resize((self.side, self.side))) - 0.5}
"""


def test_sizes_of_a_tensor_come_from_one_decoding_and_results_keep_their_aliases(client, tmp_path):
    path = saved(tmp_path, encoded(picture("RGB"), "jpeg"))
    result, share, decodings = daemons_share(client, lambda: wrap(OfTensors(), client)(path))
    assert (share, decodings) == (RESIZED, 1)
    assert_identical(vars(result), vars(OfTensors()(path)))
    result.levels[1].zero_()
    assert not result.notes["corner"].any()


def test_sizes_of_a_pil_image_come_from_one_decoding(client, tmp_path):
    path = saved(tmp_path, encoded(picture("RGBA"), "png"))
    result, share, decodings = daemons_share(client, lambda: wrap(OfPilImages(), client)(path))
    assert (share, decodings) == (RESIZED, 1)
    assert_identical(result, OfPilImages()(path))


@pytest.mark.parametrize(("scribble", "expected"), [(False, RESIZED), (True, DECODED)])
def test_the_way_through_numpy(client, tmp_path, scribble, expected):
    path = saved(tmp_path, encoded(picture("RGB"), "jpeg"))
    result, share, _ = daemons_share(client, lambda: wrap(OfArrays(), client)(path, scribble=scribble))
    assert share == expected
    assert_identical(result, OfArrays()(path, scribble=scribble))


def test_a_subclass_and_remote_code_are_not_taken_for_their_namesakes(client, tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(REMOTE_CODE)
    settings = {"auto_map": {"AutoImageProcessor": "own.CLIPImageProcessor"}, "side": 9}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    remote = transformers.AutoImageProcessor.from_pretrained(tmp_path, trust_remote_code=True)
    path = saved(tmp_path, encoded(picture("RGB"), "jpeg"))
    for processor in (Subclass(), remote):
        result, share, _ = daemons_share(client, lambda: wrap(processor, client)(path))  # noqa: B023
        assert share == RESIZED
        assert_identical(result, processor(path))


FILES = {
    **{f"EXIF {value}": encoded(picture("RGB"), "jpeg", exif=turned(value)) for value in (3, 6, 7)},
    "grey JPEG": encoded(picture("L"), "jpeg"),
    **{f"{mode} PNG": encoded(picture(mode), "png", exif=turned(8)) for mode in ("RGBA", "LA", "P", "1")},
    "transparent colour": encoded(picture("RGB"), "png", transparency=(255, 255, 255)),
    "transparent grey": encoded(picture("L"), "png", transparency=0),
    "WebP": encoded(picture("RGBA"), "webp", exif=turned(5)),
    "its own size": encoded(picture("RGB", 32, 48), "png"),
    "three rows": encoded(picture("RGB", 3, 40), "png"),
    "three columns": encoded(picture("RGB", 40, 3), "png"),
}
PROCESSORS = [
    transformers.PixtralImageProcessor(),
    transformers.PixtralImageProcessorPil(),
    transformers.SiglipImageProcessor(size={"height": 32, "width": 48}),
    transformers.SiglipImageProcessorPil(size={"height": 32, "width": 48}),
]


def name_of(processor):
    return type(processor).__name__


@pytest.mark.parametrize("processor", PROCESSORS, ids=name_of)
@pytest.mark.parametrize("name", FILES)
def test_each_form_of_a_file(client, tmp_path, processor, name):
    content, wrapped = FILES[name], wrap(processor, client)
    path = saved(tmp_path, content)
    assert_identical(wrapped(path), processor(path))
    assert_identical(wrapped(content), processor(as_decoded_row(content)))
    assert_identical(wrapped(Image.open(path)), processor(Image.open(path)))


@pytest.mark.parametrize("processor", PROCESSORS[:2], ids=name_of)
def test_every_level_behind_every_alpha_is_mixed_as_by_the_processor(client, processor):
    levels, alphas = np.mgrid[:256, :256].astype(np.uint8)
    content = encoded(Image.fromarray(np.dstack([levels] * 3 + [alphas])), "png")
    result, share, _ = daemons_share(client, lambda: wrap(processor, client)(content))
    assert share == DECODED
    assert_identical(result, processor(as_decoded_row(content)))


@pytest.mark.parametrize("processor", PROCESSORS, ids=name_of)
def test_decoded_images_are_taken_as_they_are_and_left_so(client, tmp_path, processor):
    image = Image.open(saved(tmp_path, encoded(picture("RGB", 1001, 1050), "jpeg", exif=turned(6))))
    ImageDraw.Draw(image).rectangle((0, 0, 500, 500), "red")  # its filename stays
    array = np.array(image)
    for given in (image, array, array[::2, ::-1].copy(), torch.from_numpy(array).permute(2, 0, 1)):
        assert_identical(wrap(processor, client)(given), processor(given))
    assert np.array_equal(array, image)


@pytest.mark.parametrize("tensor_type", ["pt", "np", None])
@pytest.mark.parametrize(
    "steps", [{}, {"do_rescale": False, "do_normalize": False}, {"do_resize": False}], ids=str
)
@pytest.mark.parametrize("suffix", ["", "Pil"])
@pytest.mark.parametrize("family", ["Qwen2VL", "Pixtral", "CLIP", "Gemma3", "GotOcr2", "SmolVLM"])
def test_steps_that_are_left_out_and_types_of_result(client, tmp_path, family, suffix, steps, tensor_type):
    small = (
        {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}} if family == "SmolVLM" else {}
    )
    processor = getattr(transformers, f"{family}ImageProcessor{suffix}")(**small)
    paths = [saved(tmp_path, encoded(picture("RGB", 56, 84, seed), "png"), str(seed)) for seed in range(2)]
    keywords = {**steps, "return_tensors": tensor_type}
    assert_identical(wrap(processor, client)(paths, **keywords), processor(paths, **keywords))


@pytest.mark.parametrize("processor", PROCESSORS[:2], ids=name_of)
def test_the_images_of_a_call_are_prepared_side_by_side(client, processor):
    contents = [encoded(picture("RGB", 30 + seed, 50), "jpeg") for seed in range(3)]
    together, fetch = threading.Barrier(len(contents), timeout=30), _image_sources.FileSource.fetch

    def once_all_have_come(source, resizes):
        together.wait()
        return fetch(source, resizes)

    with mock.patch.object(_image_sources.FileSource, "fetch", once_all_have_come):
        result, share, decodings = daemons_share(client, lambda: wrap(processor, client)(contents))
    assert (share, decodings) == (RESIZED, 3)
    assert_identical(result, processor(list(map(as_decoded_row, contents))))


XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
JPEG = encoded(picture("RGB"), "jpeg")
OWN_WAYS = {
    "CMYK": encoded(picture("CMYK"), "jpeg"),
    "16-bit": encoded(Image.fromarray(pixels(20, 30, 1)[..., 0].astype(np.uint16) * 200), "png"),
    "animation": encoded(picture("RGB"), "webp", save_all=True, append_images=[picture("RGB", seed=1)]),
    "gif": encoded(picture("P"), "gif"),
    "XMP": encoded(picture("RGB"), "jpeg", xmp=XMP),
    "damaged": JPEG[:-2] + bytes(range(1, 90)) + JPEG[-2:],
}


@pytest.mark.parametrize("processor", PROCESSORS, ids=name_of)
@pytest.mark.parametrize("cause", OWN_WAYS)
def test_files_that_transformers_decodes_in_its_own_way(client, tmp_path, processor, cause):
    path = saved(tmp_path, OWN_WAYS[cause])
    with pytest.warns(FallbackWarning, match=cause):
        assert_identical(wrap(processor, client)(path), processor(path))


@pytest.mark.parametrize("processor", PROCESSORS, ids=name_of)
@pytest.mark.parametrize("content", [b"no image", png_of(9, 9, 8, 2, b"no pixels")], ids=["header", "pixels"])
def test_a_broken_file_gives_the_processors_own_error(client, tmp_path, processor, content):
    path = saved(tmp_path, content)
    with pytest.raises((OSError, RuntimeError, ValueError)) as expected:
        processor(path)
    with pytest.raises(expected.type), pytest.warns(FallbackWarning):
        wrap(processor, client)(path, return_tensors="np")


def test_a_daemon_that_goes_away_within_a_call_is_an_error(start_daemon, tmp_path):
    daemon = start_daemon()

    class Stopping(transformers.PixtralImageProcessor):
        def _preprocess(self, *arguments, **keywords):
            daemon.stop()
            return super()._preprocess(*arguments, **keywords)

    with pytest.warns(FallbackWarning, match="not cached"), pytest.raises(shmtensor.Unavailable):
        wrap(Stopping(), daemon.hasty_client())(saved(tmp_path, JPEG), return_tensors="np")
