import json

import numpy as np
import pytest

from audio.sounds import RATE, noise, write_wav
from precompute.datasets import (
    audio_args,
    cache_name,
    entries,
    failures,
    make_clips,
    make_video,
    precompute,
    reported,
    write_split,
)


def test_a_damaged_file_fails_unless_it_is_asked_for(tmp_path):
    damaged, _ = make_clips(tmp_path, 2)
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:-4000])
    resume = [*audio_args(tmp_path), "--skip-existing"]
    report = tmp_path / "cache/precompute-report.shard000of001.jsonl"
    assert "1 written, 0 skipped, 1 failed" in precompute(*resume, status=1)
    assert "1 written, 1 skipped, 0 failed, 1 warnings" in precompute(*resume, "--damaged", "use")
    first = report.read_text()
    assert "2 skipped, 0 failed, 1 warnings" in precompute(*resume, "--damaged", "use")
    assert report.read_text() == first and json.loads(first.splitlines()[1])["path"] == str(damaged)

    assert "1 skipped, 1 failed" in precompute(*resume, status=1)
    assert "an earlier result is still there" in failures(tmp_path / "cache")[str(damaged)]
    damaged.write_bytes(whole)
    assert "1 written, 1 skipped, 0 failed, 0 warnings" in precompute(*resume)


def test_warnings_outlast_another_dataset_and_a_wrong_flag(tmp_path):
    brief, other = make_clips(tmp_path, 2)
    write_wav(brief, noise(100, 4))
    for clip in (brief, other, brief):
        write_split(tmp_path, [clip])
        summary = precompute(*audio_args(tmp_path), "--skip-existing")
    assert "1 skipped, 0 failed, 1 warnings" in summary
    precompute(*audio_args(tmp_path), "--model-id", "foo", status=1)
    assert (tmp_path / "cache/precompute-report.shard000of001.jsonl").exists()


def test_every_clip_that_is_cut_is_listed(tmp_path):
    clips = [
        write_wav(tmp_path / f"{length}.wav", noise(length))
        for length in (20 * RATE, 20 * RATE + 1, 25 * RATE)
    ]
    write_split(tmp_path, clips)
    cache, args = tmp_path / "cache", [*audio_args(tmp_path), "--no-spatial-cache"]

    def cut_by(*flags):
        printed = precompute(*args, *flags)
        cut = sorted(path for path, warning in reported(cache, "warning").items() if "was cut" in warning)
        assert (f"{len(cut)} clips were cut" in printed) == bool(cut)
        return cut, json.loads((cache / "manifest.json").read_text())["metadata"]["max_audio_seconds"]

    assert cut_by() == cut_by("--skip-existing") == ([str(clips[1]), str(clips[2])], 20)
    assert cut_by("--max-audio-seconds", 22.5, "--overwrite") == ([str(clips[2])], 22.5)
    assert (cache / cache_name(clips[2])).stat().st_size == pytest.approx(128 * 2250 * 2, abs=2000)
    assert cut_by("--max-audio-seconds", 25, "--overwrite") == ([], 25)
    for wrong in (0, "nan", "inf"):
        precompute(*args, "--max-audio-seconds", wrong, status=2)


def test_a_report_folder_that_cannot_be_written_stops_the_run_before_it_works(tmp_path):
    (tmp_path / "list.json").write_text(json.dumps([{"video_path": str(make_video(tmp_path / "v.mp4"))}]))
    command = ["video", tmp_path / "absent", "--dataset-path", tmp_path / "list.json"]
    assert "--report-dir" in precompute(*command, status=1)
    assert "finite" in precompute(*command, "--target-fps", "nan", status=2)
    assert "1 written" in precompute(*command, "--report-dir", tmp_path)


def test_two_paths_to_one_destination_do_not_stop_the_run(tmp_path):
    make_video(tmp_path / "a/v.mp4")
    make_video(tmp_path / "z.mp4")
    (tmp_path / "b").symlink_to("a")
    (tmp_path / "list.json").write_text(
        json.dumps([{"video": name} for name in ("a/v.mp4", "b/v.mp4", "z.mp4")])
    )
    command = ["video", tmp_path, "--dataset_path", tmp_path / "list.json", "--num_workers", 2]
    assert "2 written, 0 skipped, 1 failed" in precompute(*command, status=1)
    assert "3 skipped" in precompute(*command)


def test_a_batch_script_is_not_one_of_its_tasks(tmp_path):
    make_clips(tmp_path, 4)
    slurm = {"SLURM_JOB_ID": 7, "SLURM_NTASKS": 4, "SLURM_PROCID": 0}
    assert "shards still missing: 1-3" in precompute(*audio_args(tmp_path), **slurm, SLURM_STEP_ID=0)
    precompute(*audio_args(tmp_path), **slurm)
    assert len(entries(tmp_path / "cache")) == 4


def test_only_the_last_publishing_rank_fails_under_torchrun(tmp_path, start_daemon):
    daemon = start_daemon(capacity="1M")
    make_clips(tmp_path, 1)
    daemon.client().put("ballast", {"x": np.zeros(1 << 20, np.uint8)})
    command = ["audio", "--qa-root", tmp_path, "--splits", "train", "--publish", "--socket", daemon.socket]
    torchrun = {"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": 2}
    assert "needs a --report-dir" in precompute(*command, **torchrun, RANK=0, status=2)
    assert "1 did not fit" in precompute(*command, "--report-dir", tmp_path, **torchrun, RANK=0)
    assert "1 failed in all" in precompute(*command, "--report-dir", tmp_path, **torchrun, RANK=1, status=1)
