"""Which clips a dataset's lists name, and what their files are called."""

import json
import os

import pytest

from audio.sounds import noise, write_wav
from precompute.datasets import audio_args, cache_name, entries, failures, make_clips, precompute, write_split


def test_names_and_manifests(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    names = ["z.wav", "a b.WAV", "é.x.wav", "😀.wav", "\uff5e.wav", ".hidden", "bare", 'q"\\\n.wav']
    for name in names:
        write_wav(tmp_path / "real" / name, noise(1000, 4))
    listed = [f"link/{name}" for name in names] + ["./link//z.wav", f"{tmp_path}/none/../link/z.wav/"]
    write_split(tmp_path, listed[:5])
    (tmp_path / "valid.json").write_text(json.dumps([{"audio_path": path} for path in listed[3:]]))

    printed = precompute(
        "audio",
        "--qa-root",
        ".",
        "--cache-dir=out/",
        "--batch-size",
        8,
        "--spatial-qwen-repo",
        "x",
        cwd=tmp_path,
    )

    paths = sorted({os.path.abspath(tmp_path / path) for path in listed})
    expected = {path: cache_name(path) for path in paths}
    cache = tmp_path / "out"
    assert "8 written, 0 skipped, 0 failed" in printed
    assert list(entries(cache).items()) == list(expected.items())
    assert json.loads((cache / "manifest.json").read_text()) == {
        "cache_dir": str(cache),
        "entries": expected,
        "metadata": {
            "model_id": "Qwen/Qwen2.5-Omni-7B",
            "qa_root": str(tmp_path),
            "splits": ["train", "valid"],
            "num_unique_audio": 8,
            "sample_rate": 16000,
            "max_audio_seconds": 20,
            "cache_dtype": "float16",
        },
    }
    assert json.loads((cache / "manifest.shard000of001.json").read_text()) == {
        "entries": expected,
        "skipped": 0,
    }
    assert set(os.listdir(cache)) == {*expected.values(), "manifest.json", "manifest.shard000of001.json"}


def lines(records, end="\n"):
    return "".join(json.dumps(record) + end for record in records)


FORMS = {
    "lines.jsonl": lines,
    "windows.jsonl": lambda records: "\ufeff" + lines(records, "\r\n \r\n"),
    "unended.jsonl": lambda records: lines(records).rstrip(),
    "strings.jsonl": lambda records: lines(map(json.dumps, records)),
    "upper.JSONL": lines,
    "mac.jsonl": lambda records: lines(records, "\r"),
    "lines.json": lines,
    "windows-lines.json": lambda records: "\ufeff\r\n" + lines(records, "\r\n"),
    "lines-with-data.json": lambda records: lines({"data": [{}], **record} for record in records),
    "list.json": json.dumps,
    "pretty.json": lambda records: json.dumps({"data": records}, indent=2) + "\n\n",
    "windows.json": lambda records: "\ufeff" + json.dumps(records, indent=2).replace("\n", "\r\n"),
    "strings.json": lambda records: json.dumps([json.dumps(record) for record in records]),
    "records.json": lambda records: json.dumps({"info": {"data": [1]}, "tags": [{}], "records": records}),
    "data.json": lambda records: json.dumps({"data": records, "more": [{"audio_path": "other"}]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_lists_as_people_save_them(tmp_path, form):
    clips = make_clips(tmp_path, 3)
    (tmp_path / "train.jsonl").unlink()
    extras = {
        "turns": [{"audio_path": "inner"}],
        "text": 'a "NaN" \\',
        "scores": [float("nan"), float("-inf")],
    }
    records = [{"id": 1, "audio_path": str(clip), **extras} for clip in (clips[0], *clips)]
    (tmp_path / f"train.{form.split('.')[1]}").write_bytes(FORMS[form](records).encode())
    precompute(*audio_args(tmp_path))
    assert list(entries(tmp_path / "cache")) == list(map(str, clips))
    precompute(*audio_args(tmp_path), "--max-samples-per-split", 3)
    assert list(entries(tmp_path / "cache")) == list(map(str, clips[:2]))


@pytest.mark.parametrize("extension", ["jsonl", "json"])
def test_a_bad_record_is_reported_with_its_line(tmp_path, extension):
    (clip,) = make_clips(tmp_path, 1)
    (tmp_path / "train.jsonl").unlink()
    bad = {
        '{"audio": "a.wav"}': "no audio_path",
        '{"audio_path": null}': "no audio_path",
        '{"audio_path": ["a.wav"]}': "audio_path is not a path",
        '{"audio_path": "a\\u0000b"}': "audio_path is not a path",
        '[{"audio_path": "a.wav"}]': "not an object",
        '"{oops"': "not valid JSON",
    }
    records = [*bad, json.dumps({"audio_path": str(clip)})]
    split = tmp_path / f"train.{extension}"
    split.write_text("\n" + "\n".join(records) if extension == "jsonl" else "[\n" + ",\n".join(records) + "]")
    assert f"{split}:2: " in precompute(*audio_args(tmp_path), status=1)
    reasons = failures(tmp_path / "cache")
    for line, reason in enumerate(bad.values(), 2):
        assert reason in reasons[f"{split}:{line}"]
    assert list(entries(tmp_path / "cache")) == [str(clip)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[\n{"audio_path": "a"},\n{"audio_path" "b"}]', "train.json:3: not valid JSON"),
        (b'[{"audio_path": "caf\xe9"}]', "train.json:1: the text is not UTF-8"),
        ('[{"audio_path": "a"}]'.encode("utf-16"), "train.json: the text is not UTF-8"),
        (b'[{"audio_path": "a"}]\0\0[{"audio_path": "b"}]', "train.json:1: not valid JSON"),
        (b'{"items": []}', "neither a list"),
        (b"[]", "has no records"),
        (None, "neither train.jsonl nor train.json"),
    ],
)
def test_a_list_that_cannot_be_read_stops_the_run(tmp_path, content, message):
    if content:
        (tmp_path / "train.json").write_bytes(content)
    assert message in precompute(*audio_args(tmp_path), status=1)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("name", "content", "status", "message"),
    [
        ("train.json", b"A", 0, "1 written, 0 skipped, 0 failed"),
        ("train.json", b'{"data": [A], "records": [A]}', 0, "second list"),
        ("train.jsonl", b"A\nA\0\0\0A\n", 1, "train.jsonl:2: not valid JSON"),
        ("train.json", b'A\n{"audio_path": "caf\xe9"}\n', 1, "train.json:2: the text is not UTF-8"),
        ("train.json", b'A\n{"audio_pa', 1, "train.json:2: not valid JSON"),
    ],
)
def test_no_record_is_dropped_in_silence(tmp_path, name, content, status, message):
    (clip,) = make_clips(tmp_path, 1)
    (tmp_path / "train.jsonl").unlink()
    (tmp_path / name).write_bytes(content.replace(b"A", json.dumps({"audio_path": str(clip)}).encode()))
    assert message in precompute(*audio_args(tmp_path), status=status)
    assert list(entries(tmp_path / "cache")) == [str(clip)]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"feature_size": 128, "chunk_length": 300, "hop_length": 320}, "hop_length 320"),
        ({"feature_size": 64}, "feature_size 64 is not reproduced"),
        (None, "is neither a folder"),
    ],
)
def test_a_model_without_a_preset_is_refused(tmp_path, config, message):
    make_clips(tmp_path, 1)
    if config:
        (tmp_path / "model").mkdir()
        (tmp_path / "model/preprocessor_config.json").write_text(json.dumps(config))
    assert message in precompute(*audio_args(tmp_path), "--model-id", tmp_path / "model", status=1)


def test_usage(tmp_path):
    assert "shm-precompute audio --qa-root" in precompute("--help")
    assert precompute("--version").startswith("shm-precompute 0.")
    assert "--cache-dir" in precompute("audio", "--qa-root", tmp_path, status=2)
    assert "int8" in precompute(*audio_args(tmp_path), "--cache-dtype", "int8", status=2)
    assert "--publish" in precompute(*audio_args(tmp_path), "--keep", status=2)
    assert "no shard 2 of 2" in precompute(*audio_args(tmp_path), status=2, RANK=2, WORLD_SIZE=2)
    assert "not a number" in precompute(*audio_args(tmp_path), status=2, WORLD_SIZE="two")
    assert "fps is -1" in precompute("video", tmp_path, "--target_fps=-1", status=2)
