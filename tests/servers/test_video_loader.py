"""Our frames beside those of vLLM's own loaders."""

import importlib.metadata
import json
import logging
import sys
from unittest import mock

import numpy as np
import pytest
import vllm.envs
from vllm.config import VllmConfig
from vllm.multimodal.media import MediaConnector
from vllm.multimodal.media.base import MediaDecodedBudget
from vllm.multimodal.video import VIDEO_LOADER_REGISTRY, VideoBackend, VideoLoader

import shmtensor
from servers.chats import data_url
from servers.renderers import plugged_in
from shmtensor.vllm import media
from shmtensor.vllm._waveforms import IS_OLDEST
from video.clips import H264, make_clip, remux


@pytest.fixture
def configure(start_daemon, monkeypatch):
    daemon = start_daemon(capacity="256M")

    def with_options(**options):
        monkeypatch.setenv("SHMTENSOR_VLLM_VIDEO", json.dumps({"socket": daemon.socket, **options}))
        media.register()
        media._media[0].link.start()  # as a renderer would
        return daemon.client()

    with plugged_in(None):  # which takes the hooks out again
        yield with_options


@pytest.fixture
def warnings(caplog):
    logger = logging.getLogger("vllm.shmtensor")
    logger.addHandler(caplog.handler)
    yield lambda: [record.message for record in set(caplog.records) if record.name == logger.name]
    logger.removeHandler(caplog.handler)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    plain = make_clip(folder / "a.mp4", f"{H264} -r 30000/1001", size="320x180", frames=301)
    return [
        plain,
        remux(plain, folder / "a.mkv"),
        remux(plain, folder / "turned.mp4", "-metadata:s:v rotate=90"),
        make_clip(folder / "709.mp4", f"{H264} -colorspace bt709 -r 25", size="200x120", frames=100),
        make_clip(folder / "a.webm", "-c:v libvpx-vp9 -deadline realtime -cpu-used 8", frames=50),
        make_clip(folder / "short.mp4", frames=3),
    ]


def fetch(connector, path, processor=None, **flags):
    return (
        connector({"video": flags})
        .fetch_video(data_url("video/mp4", path.read_bytes()), video_processor=processor)
        .media
    )


@pytest.mark.parametrize(
    ("processor", "flags"),
    [
        (None, {}),
        (None, {"num_frames": 7}),
        (None, {"num_frames": -1, "fps": 3}),
        (None, {"video_backend": "nemotron_vl"}),
        ("Qwen2VLVideoProcessor", {}),
        ("Qwen2VLVideoProcessor", {"fps": 5, "max_frames": 12}),
        ("Qwen3VLVideoProcessor", {}),
        ("Glm46VVideoProcessor", {}),
    ],
    ids=str,
)
def test_the_frames_are_the_stock_loaders(configure, clips, processor, flags):
    client = configure()
    for path in clips[:-1] if processor == "Glm46VVideoProcessor" else clips:  # it samples none of 3 frames
        theirs, their_metadata = fetch(MediaConnector, path, processor, **flags)
        ours, metadata = fetch(media.ShmtensorMediaConnector, path, processor, **flags)
        assert metadata.pop("video_backend").startswith("shmtensor") and their_metadata.pop("video_backend")
        for name in ("fps", "duration"):
            assert metadata.pop(name) == pytest.approx(their_metadata.pop(name), rel=1e-6)
        assert metadata == their_metadata, path.name
        assert ours.shape == theirs.shape and np.abs(ours.astype(int) - theirs).mean() < 0.1, path.name
        assert not ours.flags.writeable  # they are in place

    computed = client.stats()["cache_misses"]
    fetch(media.ShmtensorMediaConnector, clips[0], processor, **flags)
    assert client.stats()["cache_misses"] == computed


@VIDEO_LOADER_REGISTRY.register("own")
class OwnLoader(VideoLoader):
    @classmethod
    def load_bytes(cls, data, **unused):
        return np.frombuffer(data[:48], np.uint8).reshape(1, 4, 4, 3), {"fps": 1}


def test_what_the_daemon_does_not_decode_is_left_to_vllm(configure, clips, tmp_path, warnings):
    client = configure()
    flags = {"video_backend": "own"}
    ours, theirs = (
        fetch(connector, clips[0], **flags) for connector in (media.ShmtensorMediaConnector, MediaConnector)
    )
    assert np.array_equal(ours[0], theirs[0]) and ours[1] == theirs[1] and client.list() == []
    (tmp_path / "text").write_text("no video")
    with pytest.raises(ValueError, match="Could not open video"):
        fetch(media.ShmtensorMediaConnector, tmp_path / "text")
    assert any("does its own decoding" in warning for warning in warnings())


def test_a_damaged_file_gives_what_it_gives_in_vllm(configure, clips, tmp_path, warnings):
    configure()
    path = remux(clips[0], tmp_path / "half.mkv")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    ours, theirs = (fetch(connector, path) for connector in (media.ShmtensorMediaConnector, MediaConnector))
    assert np.array_equal(ours[0], theirs[0]) and ours[1] == theirs[1]
    assert "ends early" in warnings()[0]


def test_vllms_limit_on_pixels_holds(configure, clips, monkeypatch):
    configure()
    monkeypatch.setenv("VLLM_MAX_IMAGE_PIXELS", "1000")
    with pytest.raises(ValueError, match="exceed the maximum"):
        fetch(media.ShmtensorMediaConnector, clips[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sokcet": ""}, "no option 'sokcet'"),
        ({"timeout": "5"}, "must be seconds"),
    ],
)
def test_a_wrong_option_is_named_at_the_start(configure, options, message):
    with pytest.raises(shmtensor.InvalidArgument, match=message):
        configure(**options)


def test_a_vllm_that_does_not_choose_it_loads_no_part(monkeypatch):
    def loaded():
        return [name for name in sys.modules if name.startswith("shmtensor.vllm")]

    # These are put back afterwards.
    monkeypatch.setattr(VllmConfig, "__post_init__", VllmConfig.__post_init__)
    monkeypatch.delattr(shmtensor, "vllm")
    with mock.patch.dict(sys.modules):
        for name in loaded():
            del sys.modules[name]
        (plugin,) = importlib.metadata.entry_points(group="vllm.general_plugins", name="shmtensor")
        plugin.load()()
        parts = {name.removeprefix("shmtensor.vllm") for name in loaded()}
    assert parts == {"", "._config", "._handles", "._private"}  # which watch vLLM's flags


@VIDEO_LOADER_REGISTRY.register("reads")
class ReadsThePixels(VideoBackend):
    @classmethod
    def load_bytes(cls, data, **keywords):
        frames, metadata = super().load_bytes(data, **keywords)
        return frames.copy(), metadata


def charge_of(connector, path, **flags):
    budget = MediaDecodedBudget()
    connector({"video": flags}, decoded_budget=budget).fetch_video(data_url("video/mp4", path.read_bytes()))
    return budget.used


@pytest.mark.parametrize("loader", ["opencv", "reads"])
def test_a_video_that_does_not_fit_into_the_pool_is_charged_once(configure, clips, monkeypatch, loader):
    def refuse(*arguments, **keywords):
        raise shmtensor.Full("no room")

    configure()
    monkeypatch.setattr(shmtensor.Client, "video", refuse)
    flags = {"video_backend": loader}
    ours = charge_of(media.ShmtensorMediaConnector, clips[-1], **flags)
    assert ours == charge_of(MediaConnector, clips[-1], **flags) > 0


@pytest.mark.skipif(IS_OLDEST, reason="this vLLM decodes before it charges")
def test_frames_beyond_the_requests_limit_are_not_decoded(configure, clips, monkeypatch):
    client = configure()
    monkeypatch.setitem(vars(vllm.envs), "VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES", 1000)
    with pytest.raises(ValueError, match="VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES"):
        charge_of(media.ShmtensorMediaConnector, clips[-1], video_backend="reads")
    assert client.list("@video/") == []
