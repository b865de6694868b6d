"""An animated image is a video with Pillow's frames and times."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageSequence

import shmtensor
from image.pictures import encoded, picture

DURATIONS = [100, 250, 50, 400, 100, 300]


def animation(form, mode="RGB", duration=DURATIONS, **options):
    """A patch moves over a backdrop, so most frames hold only what has changed."""
    frames = [picture(mode, 48, 64) for _ in DURATIONS]
    for number, frame in enumerate(frames):
        frame.paste(picture(mode, 16, 16, number + 1), (8 * number, 4 * number))
    return encoded(frames[0], form, save_all=True, append_images=frames[1:], duration=duration, **options)


def by_pillow(content):
    return np.stack(
        [frame.convert("RGB") for frame in ImageSequence.Iterator(Image.open(io.BytesIO(content)))]
    )


def frames_of(client, content, **options):
    result = client.video(content, "frame-cache", size="source", channels_last=True, **options)
    return result["frame_tensor"].numpy(), result.meta


@pytest.mark.parametrize(
    ("form", "mode", "options"),
    [
        ("webp", "RGB", {}),
        ("webp", "RGB", {"lossless": True, "minimize_size": True}),
        ("webp", "RGBA", {"allow_mixed": True, "kmin": 2, "kmax": 3}),
        ("png", "RGB", {}),
        ("png", "RGBA", {"disposal": 2}),
        ("png", "RGBA", {"disposal": 1}),
        ("gif", "RGB", {}),
        ("gif", "RGB", {"disposal": 2}),
        ("avif", "RGB", {"subsampling": "4:4:4", "speed": 10}),
    ],
    ids=str,
)
def test_frames_and_times(client, form, mode, options):
    content = animation(form, mode, **options)
    frames, meta = frames_of(client, content, indices=[5, 0, 1, 2, 3, 4])
    wanted = np.roll(by_pillow(content), 1, axis=0)
    np.testing.assert_allclose(frames.astype(int), wanted, rtol=0, atol=2 if form == "avif" else 0)
    assert meta["frame_times"] == pytest.approx([0.9, 0, 0.1, 0.35, 0.4, 0.8]) and meta["warnings"] == []
    about = client.probe(content)
    assert (about["frames"], about["width"], about["height"]) == (6, 64, 48)
    assert about["duration"] == pytest.approx(1.2)


def test_an_avifs_alpha_is_not_taken_for_its_picture(client):
    frames = [Image.new("RGB", (64, 48), (200, 0, 0)) for _ in range(4)]
    for seed, frame in enumerate(frames):
        frame.putalpha(picture("L", 48, 64, seed))  # which takes more bits than the colours
    content = encoded(frames[0], "avif", save_all=True, append_images=frames[1:], duration=100, speed=10)
    assert np.abs(frames_of(client, content)[0].astype(int) - by_pillow(content)).max() <= 2


def test_a_webp_is_sampled_as_any_video(client):
    content = animation("webp")
    frames, meta = frames_of(client, content, start=0.3, end=1, nframes=2)
    assert meta["frame_indices"] == [2, 5] and np.array_equal(frames, by_pillow(content)[[2, 5]])
    assert client.video(content, "qwen2.5-vl", output="patches")["video_grid_thw"].numpy()[0, 0] == 2
    assert frames_of(client, animation("webp", duration=0))[1]["source_fps"] == 10


def test_a_damaged_webp(client):
    whole = animation("webp", lossless=True)
    fifth = [at for at in range(len(whole)) if whole.startswith(b"ANMF", at)][4]
    zeroed = whole[: fifth + 40] + b"\xff" * 60 + whole[fifth + 100 :]
    for content in (whole[:fifth], whole[: fifth + 10], whole[: fifth + 60], zeroed):
        with pytest.raises(shmtensor.BadMedia, match=r'(4 whole frames|only 4 of).*damaged="use"'):
            frames_of(client, content)
        frames, meta = frames_of(client, content, damaged="use")
        assert np.array_equal(frames, by_pillow(whole)[:4]) and len(meta["warnings"]) == 1
    with pytest.raises(shmtensor.BadMedia, match="no frame"):
        frames_of(client, whole[:200], damaged="use")


def test_a_cut_apng(client):
    whole = animation("png")
    last = whole.rindex(b"fcTL") - 4
    for end in (last, last + 38, last + 100):
        with pytest.raises(shmtensor.BadMedia, match="it ends early, after about"):
            frames_of(client, whole[:end])
        frames, _ = frames_of(client, whole[:end], damaged="use", indices=[4])
        assert np.array_equal(frames[0], by_pillow(whole)[4])
    assert frames_of(client, whole[:-12])[1]["source_frames"] == 6


def test_a_webps_canvas_has_the_limit_of_a_video(client):
    content = bytearray(animation("webp"))
    struct.pack_into("<HxHx", content, 24, 8999, 8999)
    with pytest.raises(shmtensor.BadMedia, match="frames are 9000x9000; the limit is"):
        frames_of(client, content)
