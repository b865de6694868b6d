"""A wrapped processor passes for its original, and takes files' bytes and the rows of datasets."""

import copy
import inspect
import io
import os
import pickle
import struct
import subprocess
import sys

import datasets
import numpy as np
import pytest
import transformers
from PIL import Image, ImageFile

import shmtensor
from image.pictures import picture
from models.test_wrapped_processors import asked, assert_same, chat, qwen
from shmtensor.transformers import wrap
from shmtensor.transformers._unread import Rule, UnreadImage
from support.paths import ROOT, TRANSFORMERS_4
from video.clips import make_clip


@pytest.fixture
def client(start_daemon):
    return start_daemon(capacity="256M").client()


def encoded(mode, form, orientation=6):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x112] = orientation
    picture(mode, 70, 90).save(file, form, exif=exif)
    return file.getvalue()


def with_exif_last(png):
    start = png.index(b"eXIf") - 4
    end = start + 12 + struct.unpack_from(">I", png, start)[0]
    return png[:start] + png[end:-12] + png[start:end] + png[-12:]


FILES = [
    encoded("RGB", "jpeg"),
    encoded("RGB", "jpeg", 1),
    encoded("L", "jpeg"),
    encoded("CMYK", "jpeg"),
    *(encoded(mode, "png") for mode in ("RGBA", "LA", "P", "1")),
    with_exif_last(encoded("RGB", "png")),
    encoded("RGBA", "webp"),
    encoded("RGB", "tiff"),
    encoded("P", "gif"),
]


def forbid_decoding(monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: pytest.fail("Pillow decoded an image"))


def test_an_unread_image_is_what_its_rule_decodes(tmp_path):
    for content in FILES:
        (tmp_path / "file").write_bytes(content)
        expected = {
            Rule.ROW: datasets.Image().decode_example({"path": None, "bytes": content}),
            Rule.PATH: transformers.image_utils.load_image(str(tmp_path / "file")),
        }
        for rule, reference in expected.items():
            image = UnreadImage(content, rule)
            assert (image.size, image.mode) == (reference.size, reference.mode)
            assert image.is_unread == (image.header is not None)
            for twin in (pickle.loads(pickle.dumps(image)), copy.deepcopy(image), image.copy(), image):
                assert np.array_equal(twin.convert("RGBA"), reference.convert("RGBA"))


def test_the_parts_are_wrapped(client, tmp_path):
    processor = qwen("Qwen2_5Omni")
    (tmp_path / "a.jpg").write_bytes(FILES[0])
    wrapped, path = wrap(processor, client), str(make_clip(tmp_path / "a.mp4"))
    for name, medium, keywords in [
        ("image_processor", str(tmp_path / "a.jpg"), {}),
        ("video_processor", path, {"fps": 2, "do_sample_frames": True}),
        ("feature_extractor", np.sin(np.arange(4000.0)), {"sampling_rate": 16000, "padding": True}),
    ]:
        part, before = getattr(wrapped, name), len(client.list("@"))
        assert_same(part(medium, **keywords), getattr(processor, name)(medium, **keywords))
        assert len(client.list("@")) > before and part is getattr(wrapped, name)
    wrapped.image_processor = wrap(transformers.CLIPImageProcessor(), client)
    assert type(processor.image_processor) is transformers.CLIPImageProcessor
    assert isinstance(wrapped.image_processor, transformers.CLIPImageProcessor)


@pytest.mark.filterwarnings("ignore::shmtensor.transformers.FallbackWarning")
@pytest.mark.parametrize(
    "name", ["Qwen2VLImageProcessor", "LlavaNextImageProcessor", "CLIPImageProcessorPil"]
)
def test_rows_and_bytes_give_what_the_decoded_row_gives(client, tmp_path, name):
    (tmp_path / "a.png").write_bytes(FILES[4])
    rows = [{"path": "gone", "bytes": content} for content in FILES]
    rows.append({"path": str(tmp_path / "a.png"), "bytes": None})
    decoded = datasets.Dataset.from_dict({"image": rows}).cast_column("image", datasets.Image())
    undecoded = decoded.cast_column("image", datasets.Image(decode=False))
    processor = getattr(transformers, name)()
    wrapped, reference = wrap(processor, client), processor(decoded[:]["image"], return_tensors="pt")
    assert_same(wrapped(undecoded[:]["image"], return_tensors="pt"), reference)
    assert_same(wrapped(images=[*FILES, bytearray(FILES[4])], return_tensors="pt"), reference)
    for row, image in zip(undecoded["image"], decoded["image"], strict=True):
        assert_same(wrapped(row), processor(image))


def test_rows_in_conversations_and_batches(client, tmp_path, monkeypatch):
    path, processor = make_clip(tmp_path / "a.mp4"), qwen("Qwen3VL")
    row = {"path": None, "bytes": FILES[0]}
    image, wrapped = datasets.Image().decode_example(row), wrap(processor, client)
    forbid_decoding(monkeypatch)
    reference = chat(
        processor, asked({"type": "image", "image": image}, {"type": "video", "path": str(path)})
    )
    for blocks in [
        ({"image": row}, {"video": {"path": "a.mp4", "bytes": path.read_bytes()}}),
        ({"image": FILES[0]}, {"video": path.read_bytes()}),
        (row, {"path": str(path), "bytes": None}),
    ]:
        conversation = asked({"type": "image", **blocks[0]}, {"type": "video", **blocks[1]})
        assert_same(chat(wrapped, conversation), reference)
    assert_same(chat(wrapped, [conversation]), reference)
    text = ["<|image_pad|>", "<|image_pad|><|image_pad|>"]
    assert_same(wrapped([[row], [row, FILES[0]]], text), processor([[image], [image, image]], text))
    with pytest.raises(shmtensor.InvalidArgument, match="let datasets decode it"):
        wrapped.image_processor({"path": "zip://a.jpg::b.zip", "bytes": None})


def test_it_passes_for_the_processor(client, tmp_path):
    processor = qwen("Qwen2_5_VL")
    wrapped = wrap(processor, client)
    for ours, theirs, method in [
        (wrapped, processor, "apply_chat_template"),
        (wrapped.image_processor, processor.image_processor, "preprocess"),
    ]:
        assert isinstance(ours, type(theirs)) and dir(ours) == dir(theirs) and vars(ours) is vars(theirs)
        assert inspect.signature(ours) == inspect.signature(theirs) and str(ours) == str(theirs)
        for name in ("__call__", method):
            assert inspect.signature(getattr(ours, name)) == inspect.signature(getattr(theirs, name))
    assert not hasattr(wrapped, "preprocess")

    reference = processor.image_processor(picture("RGB"))
    pickled = pickle.loads(pickle.dumps(wrapped))
    for twin in (copy.copy(wrapped), copy.deepcopy(wrapped), pickled):
        twin.chat_template = "another"
        assert wrapped.chat_template != "another" and type(twin) is type(wrapped)
        assert_same(twin.image_processor(picture("RGB")), reference)
    assert client.socket in repr(pickled)
    assert_same(pickle.loads(pickle.dumps(wrapped.image_processor.preprocess))(picture("RGB")), reference)

    for name, each in {"ours": wrapped, "theirs": processor}.items():
        each.save_pretrained(tmp_path / name)
    ours, theirs = (
        {f.name: f.read_bytes() for f in (tmp_path / name).iterdir()} for name in ("ours", "theirs")
    )
    assert ours == theirs


def test_the_fingerprints_of_datasets_do_not_depend_on_the_daemon(client, start_daemon):
    processor = transformers.CLIPImageProcessor()
    rows = datasets.Dataset.from_dict({"image": [{"path": None, "bytes": FILES[0]}]})

    def fingerprint(wrapped):
        return rows.map(lambda row: {"mean": wrapped(row["image"])["pixel_values"][0].mean()})._fingerprint

    first = fingerprint(wrap(processor, client))
    assert fingerprint(wrap(processor, start_daemon().client())) == first
    assert datasets.fingerprint.Hasher.hash(wrap(processor)) == datasets.fingerprint.Hasher.hash(processor)
    assert fingerprint(wrap(transformers.CLIPImageProcessor(resample=2), client)) != first


def test_with_no_client_it_connects_at_the_first_call(client, monkeypatch):
    monkeypatch.setenv("SHMTENSOR_SOCKET", "/nowhere/socket")
    wrapped = pickle.loads(pickle.dumps(wrap(transformers.CLIPImageProcessor())))
    monkeypatch.setenv("SHMTENSOR_SOCKET", client.socket)
    wrapped(FILES[0])
    assert client.list("@image")


@pytest.mark.skipif(not TRANSFORMERS_4.is_dir(), reason="./dev test --models installs transformers 4")
def test_under_transformers_4(client, tmp_path):
    paths = [TRANSFORMERS_4, os.environ["PYTHONPATH"], ROOT / "tests"]
    subprocess.run(
        [sys.executable, "-m", "models.under_transformers_4", client.socket, tmp_path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
        check=True,
    )
