"""Base64, the rows of datasets, and arrays that are not uint8."""

import base64

import numpy as np
import pytest

import shmtensor
from audio.sounds import noise, wav_bytes
from image.pictures import encoded, picture, pixels, served
from support.media import pattern_video

PIXELS = pixels(56, 84)
FRACTIONS = PIXELS / 255


def test_bare_base64(client):
    for form in ("jpeg", "png", "webp", "gif", "bmp", "tiff", "avif", "ppm", "tga", "ico", "jpeg2000"):
        content = encoded(picture("RGB", 16, 16), form)
        for encode in (base64.b64encode, base64.encodebytes, base64.urlsafe_b64encode):
            for text in (encode(content).decode(), encode(content).decode().rstrip("=")):
                assert client.image(text, "qwen2-vl").key == client.image(content, "qwen2-vl").key


def test_a_file_whose_name_is_base64(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture("RGB").save(name := base64.b64encode(b"P5 2 2 255\nabcd").decode(), "png")
    assert served(client, name)[1]["source_format"] == "png"


def test_a_row_or_base64_for_every_kind(client, tmp_path):
    picture("RGB").save(tmp_path / "a.png")
    (tmp_path / "a.wav").write_bytes(wav_bytes(noise(4000)[:, 0]))
    for call, path, preset in [
        (client.image, tmp_path / "a.png", ["qwen2-vl"]),
        (client.audio, tmp_path / "a.wav", ["waveform"]),
        (client.video, clip := pattern_video(tmp_path / "a.mp4"), ["frame-cache"]),
        (lambda source, preset: client.video([source] * 2, preset), tmp_path / "a.png", ["frame-cache"]),
    ]:
        content = path.read_bytes()
        wanted = call(content, *preset).numpy()
        rows = [{"bytes": content, "path": "gone.bin"}, {"bytes": None, "path": str(path)}, {"path": path}]
        for source in [*rows, base64.b64encode(content).decode()]:
            np.testing.assert_equal(call(source, *preset).numpy(), wanted)
    assert client.probe({"bytes": clip.read_bytes(), "path": None}) == client.probe(clip)


def test_arrays_of_other_types_are_rounded(client):
    noisy = PIXELS + np.random.default_rng(0).uniform(-0.4, 0.4, PIXELS.shape)
    typed = [PIXELS.astype(dtype) for dtype in ("f2", "f4", "f8", "i2", "i8", "u4")]
    planes = PIXELS.transpose(2, 0, 1)
    for source in [noisy, *typed, PIXELS[None], planes[None], planes.astype("f4", order="C")[None]]:
        assert np.array_equal(served(client, source)[0], PIXELS)


def test_fractions_without_rescaling_give_what_their_levels_give(client):
    clip = {"image_processor_type": "CLIPImageProcessor"}
    for preset in ("qwen2.5-vl", clip):
        assert client.image(FRACTIONS, preset, do_rescale=False).key == client.image(PIXELS, preset).key
    assert client.image(FRACTIONS, clip | {"do_rescale": False}).key == client.image(PIXELS, clip).key
    for preset in ("frame-cache", {"video_processor_type": "Qwen2VLVideoProcessor"}):
        wanted = client.video([PIXELS, 0 * PIXELS], preset).key
        assert client.video(np.stack([FRACTIONS, 0 * FRACTIONS]), preset, do_rescale=False).key == wanted
        assert client.video([PIXELS * 1.0, PIXELS * 0.0], preset).key == wanted
    unscaled = client.image(PIXELS, clip, do_rescale=False).key
    assert (
        client.image(PIXELS * 1.0, clip, do_rescale=False).key == unscaled != client.image(PIXELS, clip).key
    )


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (FRACTIONS, {}, "within 0 and 1: pass do_rescale=False"),
        (FRACTIONS - 0.5, {"do_rescale": False}, "from -0.5 to 0.5"),
        (FRACTIONS * 1.1, {"do_rescale": False}, "from 0 to 1.1"),
        (FRACTIONS * 4 - 2, {}, "undo their normalisation"),
        (PIXELS * 2.0, {}, "from 0 to 510"),
        (PIXELS * np.nan, {}, "NaN"),
        (PIXELS.astype(int) - 9, {}, "down to -9"),
        (PIXELS > 0, {}, "integers or floats, not bool"),
        (np.stack([PIXELS] * 2), {}, r"not \[2, 56, 84, 3\] \(several images are a video\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_picture(client, source, options, message):
    with pytest.raises(shmtensor.InvalidArgument, match=message):
        client.image(source, "qwen2-vl", **options)


def test_fractions_do_not_mix_with_levels(client):
    with pytest.raises(shmtensor.InvalidArgument, match="beside other images"):
        client.video([FRACTIONS, PIXELS], "frame-cache", do_rescale=False)
