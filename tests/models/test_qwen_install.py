"""install() of the drop-ins for Qwen's utilities. Each case runs in a fork, since it changes every module."""

import functools
import importlib.metadata
import io
import multiprocessing
import pickle
import sys
import types

import pytest
import qwen_omni_utils
import qwen_vl_utils
import torch

import shmtensor.qwen_omni_utils
import shmtensor.qwen_vl_utils
from shmtensor.transformers import FallbackWarning
from video.clips import make_clip

FRAMEWORK = """
import qwen_omni_utils.v2_5.vision_process
from qwen_omni_utils import process_mm_info, vision_process as omni_vision
from qwen_omni_utils.v2_5.audio_process import process_audio_info
from qwen_vl_utils import fetch_video, vision_process
from qwen_vl_utils.vision_process import smart_nframes
"""


def in_a_fork(test):
    @functools.wraps(test)
    def run(**fixtures):
        def one_threaded():
            torch.set_num_threads(1)  # as in a DataLoader's worker, since OpenMP's threads are gone
            test(**fixtures)

        child = multiprocessing.get_context("fork").Process(target=one_threaded)
        child.start()
        child.join()
        assert child.exitcode == 0

    return run


def import_framework():
    framework = sys.modules["framework"] = types.ModuleType("framework")
    exec(FRAMEWORK, vars(framework))
    return framework


def install():
    shmtensor.qwen_vl_utils.install()
    shmtensor.qwen_omni_utils.install()


def assert_uses_ours(framework):
    assert framework.fetch_video is shmtensor.qwen_vl_utils.fetch_video
    assert framework.vision_process is shmtensor.qwen_vl_utils.vision_process
    assert framework.smart_nframes is shmtensor.qwen_vl_utils.vision_process.smart_nframes
    assert framework.process_mm_info is shmtensor.qwen_omni_utils.process_mm_info
    assert framework.process_audio_info is shmtensor.qwen_omni_utils.process_audio_info
    assert framework.omni_vision is shmtensor.qwen_omni_utils.vision_process
    assert framework.qwen_omni_utils.v2_5.vision_process is framework.omni_vision
    assert pickle.loads(pickle.dumps(framework.omni_vision.fetch_image)) is framework.omni_vision.fetch_image


@in_a_fork
def test_without_the_originals():
    for name in [name for name in sys.modules if name.startswith("qwen_")]:
        del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if not qwen_vl_utils.__file__.startswith(f"{folder}/qwen")]
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("qwen_vl_utils")
    install()
    install()
    assert_uses_ours(import_framework())
    assert importlib.metadata.version("qwen-vl-utils") == "0.0.14"
    assert importlib.metadata.version("qwen_omni_utils") == "0.0.9"
    importlib.invalidate_caches()


@in_a_fork
def test_after_a_framework_has_imported_and_patched_them(tmp_path, daemon, client, monkeypatch):
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)
    framework, held = import_framework(), qwen_vl_utils.vision_process
    clip, read = make_clip(tmp_path / "clip.mp4"), held._read_video_torchcodec
    held.VIDEO_READER_BACKENDS["torchcodec"] = lambda ele: read(
        {**ele, "video": io.BytesIO(clip.read_bytes())}
    )
    held.FPS, held.VIDEO_MIN_TOKEN_NUM, held._patch = 3.0, 4, True
    held.round_by_factor = functools.wraps(held.round_by_factor)(lambda number, factor: 2 * factor)
    held_fetch, wanted = held.fetch_video, held.fetch_video({"video": "any"})
    assert wanted.shape == (6, 3, 56, 56)

    install()
    assert_uses_ours(framework)
    assert_uses_ours(import_framework())
    assert (framework.fetch_video({"video": "any"}) - wanted).abs().max() <= 1
    assert len(client.list("@video/")) == 1
    assert torch.equal(held_fetch({"video": "any"}), wanted)
    assert framework.vision_process._patch and not hasattr(framework.omni_vision, "_patch")
    held.FPS = 4.0
    assert len(framework.fetch_video({"video": "any"})) == 8


@in_a_fork
def test_another_release_is_left_in_place(tmp_path):
    (tmp_path / "qwen_omni_utils-0.0.4.dist-info").mkdir()
    (tmp_path / "qwen_omni_utils-0.0.4.dist-info/METADATA").write_text(
        "Name: qwen-omni-utils\nVersion: 0.0.4\n"
    )
    sys.path.insert(0, str(tmp_path))
    with pytest.warns(FallbackWarning, match="leaves qwen_omni_utils 0.0.4 in place"):
        shmtensor.qwen_omni_utils.install()
    assert sys.modules["qwen_omni_utils"] is qwen_omni_utils is not shmtensor.qwen_omni_utils
