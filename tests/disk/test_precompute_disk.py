"""shm-precompute --disk fills a folder that a daemon then reads."""

import json
import os
import shutil
import stat
import subprocess

import pytest

from disk.disks import bytes_in, content_of, counts, results_in, video
from support import needs
from support.ffmpeg import ffmpeg
from support.media import noise_wav
from support.paths import BIN

VIDEO_OPTIONS = ["--target-fps", "2", "--option", "size=[224,224]"]


def precompute(*args, status=0, **env):
    done = subprocess.run(
        [BIN / "shm-precompute", *args], capture_output=True, text=True, env=os.environ | env
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("index, count", [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_NTASKS")])
def test_shards_fill_one_folder_and_resume(start_on_disk, client, folder, clips, index, count):
    command = ["video", clips[0].parent, "--disk", folder, *VIDEO_OPTIONS]
    for rank in "01":
        assert "6 written, 0 skipped" in precompute(*command, **{index: rank, count: "2"})
    damaged = results_in(folder)[0]
    damaged.write_bytes(damaged.read_bytes()[:-4] + b"oops")
    assert "1 written, 11 skipped" in precompute(*command)
    assert "12 written" in precompute(*command, "--overwrite")
    with start_on_disk().client() as cached:
        assert [video(cached, clip) for clip in clips] == [video(client, clip) for clip in clips]
        assert counts(cached) == (12, 0, 0)
    assert sorted(clips[0].parent.iterdir()) == sorted(clips)


def test_any_kind_and_preset(start_on_disk, client, folder, tmp_path):
    sound, picture = noise_wav(tmp_path / "a.wav"), tmp_path / "a.png"
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=500x400", "-frames:v", "1", picture)
    (tmp_path / "train.jsonl").write_text(json.dumps({"audio_path": str(sound)}))
    splits = ["--qa-root", tmp_path, "--splits", "train", "--disk", folder]
    precompute("audio", tmp_path, "--disk", folder, "--preset", "whisper", "--option", "dtype=bfloat16")
    precompute("audio", *splits, "--preset", "waveform")
    recipe = json.loads(
        precompute("audio", *splits, "--no-spatial-cache").partition("recipe: ")[2].splitlines()[0]
    )
    precompute("image", tmp_path, "--disk", folder)
    requests = [
        lambda each: each.audio(sound, "whisper", dtype="bfloat16"),
        lambda each: each.audio(sound, "waveform"),
        lambda each: each.audio(sound, **recipe),
        lambda each: each.image(picture, "qwen2.5-vl"),
        lambda each: each.image(picture, "qwen2.5-vl", placement="named"),
    ]
    with start_on_disk().client() as cached:
        for request in requests:
            assert content_of(request(cached)) == content_of(request(client))
        assert counts(cached) == (5, 0, 0)


def test_a_bad_file_is_reported_and_the_capacity_is_kept(folder, clips, tmp_path):
    root = shutil.copytree(clips[0].parent, tmp_path / "videos")
    (root / "bad.mp4").write_text("no video")
    said = precompute("video", root, "--disk", folder, "--disk-capacity", "2M", *VIDEO_OPTIONS, status=1)
    assert "12 written, 0 skipped, 1 failed" in said and "raise --disk-capacity" in said
    precompute("video", clips[0].parent, "--disk", folder, "--disk-capacity", "2M", *VIDEO_OPTIONS)
    assert "bad.mp4" in next(folder.glob("report-video-*/precompute-report.*")).read_text()
    assert 1 << 20 < bytes_in(folder) <= 2 << 20


@needs.root
def test_the_group_of_a_shared_folder_gets_the_files(folder, clip):
    folder.mkdir()
    os.chown(folder, -1, 4321)
    folder.chmod(0o770)
    precompute("video", clip.parent, "--disk", folder, "--num-shards", "12", "--shard-index", "0")
    (file,) = results_in(folder)
    assert (file.stat().st_gid, stat.S_IMODE(file.stat().st_mode)) == (4321, 0o660)


@pytest.mark.parametrize(
    "args, complaint",
    [
        (["video", ".", "--disk", "d", "--publish"], "excludes"),
        (["video", ".", "--disk", "d", "--save-dir", "s"], "excludes"),
        (["video", ".", "--disk-capacity", "1G"], "requires --disk"),
        (["video", ".", "--disk", "d", "--disk-capacity", "much"], "is not a size"),
        (["video", ".", "--disk", "d", "--option", "fps"], "NAME=VALUE"),
        (["video", ".", "--disk", "d", "--option", "speed=2"], "speed"),
        (["audio", ".", "--disk", "d"], "--preset"),
        (["audio", ".", "--preset", "whisper"], "need --disk or --publish"),
    ],
)
def test_wrong_command_lines(args, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert complaint in precompute(*args, status=2)
    assert list(tmp_path.iterdir()) == []
