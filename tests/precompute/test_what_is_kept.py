"""A result is skipped only if it is whole, and was made from this content with this recipe."""

import json
import mmap
import os
import shutil
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import safetensors.numpy
from PIL import Image

from audio.sounds import RATE, noise, write_wav
from precompute.datasets import audio_args, cache_name, make_video, precompute, reported, write_split
from support.ffmpeg import ffmpeg
from support.media import settle

KEPT, REMADE = "0 written, 1 skipped", "1 written, 0 skipped"


@dataclass
class Dataset:
    """One source and its result."""

    args: list
    source: Path
    result: Path
    other_type_or_shape: list

    def run(self, *flags, status=0):
        return precompute(*self.args, *flags, status=status)

    def drop_record(self):
        """Leaves the result as a release that kept no record wrote it."""
        content = self.result.read_bytes()
        if self.result.suffix == ".safetensors":
            safetensors.numpy.save_file(safetensors.numpy.load(content), self.result)
        else:
            self.result.write_bytes(content[: content.rindex(b"PK\5\6") + 20] + bytes(2))


def audio_set(root, samples=None):
    clip = write_wav(root / "a.wav", noise(RATE, 4) if samples is None else samples)
    write_split(root, [clip])
    args = [*audio_args(root), "--skip-existing"]
    return Dataset(args, clip, root / "cache" / cache_name(clip), ["--cache-dtype", "bfloat16"])


def video_set(root):
    args = ["video", root, "--min-pixels", 784, "--max-pixels", 3136]
    return Dataset(args, make_video(root / "a.mp4"), root / "a.mp4.frame_cache", ["--target-fps", 2])


def image_set(root, name="a.bmp", picture=None):
    (picture or Image.radial_gradient("L").resize((90, 60))).save(root / name)
    return Dataset(["image", root], root / name, root / f"{name}.safetensors", ["--min-pixels", 50000])


@pytest.fixture(params=[audio_set, video_set, image_set])
def dataset(request, tmp_path):
    (tmp_path / "set").mkdir()
    made = request.param(tmp_path / "set")
    assert REMADE in made.run()
    return made


def patch(path, offset, content):
    """As a power cut or `cp -p` would, which leave the size and the modification time."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_copy_of_the_dataset_is_done(dataset, tmp_path):
    (tmp_path / "set").rename(tmp_path / "original")
    shutil.copytree(tmp_path / "original", tmp_path / "set", copy_function=shutil.copyfile)
    os.utime(dataset.result, (0, 0))
    assert KEPT in dataset.run()


def test_a_changed_source_is_computed_again(dataset):
    before = dataset.result.read_bytes()
    patch(dataset.source, -4, b"else")
    assert REMADE in dataset.run()
    assert dataset.result.read_bytes() != before
    assert KEPT in dataset.run()


@pytest.mark.parametrize("has_record", [True, False])
def test_a_torn_result_is_computed_again(dataset, has_record):
    whole = dataset.result.read_bytes()
    for offset, content in [
        (0, bytes(512)),
        (8192, bytes(512)),
        (9000, b"garbage"),
        (-40, bytes(40)),
        (None, None),
    ]:
        if not has_record:
            dataset.drop_record()
        if content:
            patch(dataset.result, offset, content)
        else:
            os.truncate(dataset.result, len(whole) // 2)
        assert REMADE in dataset.run(), offset
        assert dataset.result.read_bytes() == whole


@pytest.mark.parametrize("has_record", [True, False])
def test_another_recipe_stops_the_run_unless_it_may_overwrite(dataset, has_record):
    if not has_record:
        dataset.drop_record()
    before = dataset.result.read_bytes()
    printed = dataset.run(*dataset.other_type_or_shape, status=1)
    assert printed.count('"preset"') == 1 + has_record and "--overwrite" in printed
    assert dataset.result.read_bytes() == before
    assert REMADE in dataset.run(*dataset.other_type_or_shape, "--overwrite")
    assert KEPT in dataset.run(*dataset.other_type_or_shape, "--overwrite", "--skip-existing")


def test_a_forgotten_flag_writes_nothing(tmp_path):
    dataset = audio_set(tmp_path, noise(100, 4))  # too short, so it has a report
    dataset.run("--cache-dtype", "float32")
    write_split(tmp_path, [write_wav(tmp_path / "0.wav", noise(RATE, 4)), dataset.source])
    before = {path: path.read_bytes() for path in (tmp_path / "cache").iterdir()}
    printed = precompute(*audio_args(tmp_path), status=1)  # without --skip-existing
    assert "float32" in printed and "float16" in printed
    assert {path: path.read_bytes() for path in (tmp_path / "cache").iterdir()} == before


def test_another_spelling_is_the_same_recipe(tmp_path):
    dataset = image_set(tmp_path)
    dataset.run()
    assert KEPT in dataset.run("--preset", "qwen2-vl", "--dtype", "float32", "--background", "white")


def test_without_a_record_a_result_must_be_newer_than_its_source(dataset):
    dataset.drop_record()
    before = dataset.result.read_bytes()
    assert KEPT in dataset.run() and dataset.result.read_bytes() == before
    os.utime(dataset.result, (0, 0))
    assert REMADE in dataset.run()


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--dtype", "bfloat16", "--overwrite"]])
@pytest.mark.parametrize("has_record", [True, False])
def test_another_sources_flat_result_stays(tmp_path, has_record, flags):
    out = tmp_path / "out"
    for folder in ("A", "B/cat"):
        (tmp_path / folder).mkdir(parents=True)
    first = image_set(tmp_path / "A")
    first.run("--save-dir", out)
    first.result = out / first.result.name
    if not has_record:
        first.drop_record()
        os.utime(first.result, (0, 0))
    before = first.result.read_bytes()
    image_set(tmp_path / "B/cat", picture=Image.new("L", (90, 60), 7))
    assert REMADE in precompute("image", tmp_path / "B", "--save-dir", out, *flags)
    assert first.result.read_bytes() == before != (out / "cat" / first.result.name).read_bytes()


def test_another_sources_recipe_does_not_stop_the_run(tmp_path):
    for folder in ("A", "B/cat"):
        (tmp_path / folder).mkdir(parents=True)
    image_set(tmp_path / "A").run("--save-dir", tmp_path / "out", "--dtype", "bfloat16")
    image_set(tmp_path / "B/cat", picture=Image.new("L", (90, 60), 7))
    assert REMADE in precompute("image", tmp_path / "B", "--save-dir", tmp_path / "out")


def as_if_copied(datasets):
    """Results of an earlier release, which `cp -r` has left older than their sources."""
    for dataset in datasets:
        dataset.drop_record()
        os.utime(dataset.result, (0, 0))
    return [dataset.result.read_bytes() for dataset in datasets]


def test_a_forgotten_flag_leaves_a_copied_cache(dataset, tmp_path):
    source = Path(shutil.copy(dataset.source, dataset.source.with_stem("b")))
    result = dataset.result.with_name("b" + dataset.result.name[1:])
    if dataset.args[0] == "audio":
        write_split(tmp_path / "set", [dataset.source, source])
        result = result.with_name(cache_name(source))
    both = [dataset, replace(dataset, source=source, result=result)]
    dataset.run(*dataset.other_type_or_shape, "--overwrite")
    before = as_if_copied(both)
    assert "another recipe" in dataset.run(status=1)
    assert [each.result.read_bytes() for each in both] == before
    assert "2 written" in dataset.run("--overwrite", "--skip-existing")


@pytest.mark.parametrize(("count", "changed", "copied"), [(1, 1, 1), (3, 1, 1), (4, 2, 4)])
def test_a_few_sources_of_a_new_shape_are_computed_again(tmp_path, count, changed, copied):
    datasets = [image_set(tmp_path, f"{i}.bmp") for i in range(count)]
    datasets[0].run()
    as_if_copied(datasets[:copied])
    for dataset in datasets[:changed]:
        Image.new("L", (200, 200)).save(dataset.source)
    assert f"{copied} written, {count - copied} skipped" in datasets[0].run()


def test_without_a_record_another_cut_is_another_recipe(tmp_path):
    dataset = audio_set(tmp_path, noise(25 * RATE, 1))
    dataset.args += ["--model-id", "whisper-small", "--no-spatial-cache"]  # always padded to 30 s
    dataset.run()
    dataset.drop_record()
    before = dataset.result.read_bytes()
    printed = dataset.run("--max-audio-seconds", 30, status=1)
    assert "feature_length 2000" in printed and "feature_length 2500" in printed
    assert KEPT in dataset.run() and dataset.result.read_bytes() == before


def test_without_a_record_cut_clips_are_still_listed(tmp_path):
    dataset = audio_set(tmp_path, noise(21 * RATE, 4))
    dataset.run()
    dataset.drop_record()
    assert KEPT in dataset.run()
    assert "was cut" in reported(tmp_path / "cache", "warning")[str(dataset.source)]


@pytest.mark.parametrize(("alpha", "outcome"), [(0, REMADE), (255, KEPT)])
def test_what_the_former_background_changed_is_computed_again(tmp_path, alpha, outcome):
    dataset = image_set(tmp_path, "a.png", Image.new("RGBA", (60, 60), (9, 9, 9, alpha)))
    dataset.run("--background", "none")
    dataset.drop_record()
    assert outcome in dataset.run()


def test_what_the_former_least_size_changed_is_computed_again(tmp_path):
    dataset = image_set(tmp_path)
    dataset.run("--preset", "qwen3-vl", "--min-pixels", 4096)
    dataset.drop_record()
    assert REMADE in dataset.run("--preset", "qwen3-vl")


def test_sound_that_was_moved_is_computed_again(tmp_path):
    dataset, film = audio_set(tmp_path), tmp_path / "film.mkv"
    ffmpeg("-i", make_video(tmp_path / "a.mp4"), "-itsoffset", 1, "-i", dataset.source, "-c", "copy", film)
    write_split(tmp_path, [film])
    dataset.result = tmp_path / "cache" / cache_name(film)
    dataset.run("--align", "false")
    dataset.drop_record()
    moved = dataset.result.stat().st_size
    assert REMADE in dataset.run()
    assert dataset.result.stat().st_size == pytest.approx(2 * moved, rel=0.02)


def test_a_video_that_was_warned_of_is_refused_now(tmp_path):
    dataset = video_set(tmp_path)
    ffmpeg("-i", dataset.source, "-g", 5, "-f", "matroska", tmp_path / "whole")
    content = (tmp_path / "whole").read_bytes()
    dataset.source.write_bytes(content[: len(content) // 2])
    dataset.run("--damaged", "use")
    dataset.drop_record()
    journal = tmp_path / ".precompute-warnings.shard002of004.jsonl"
    journal.write_text(json.dumps(["/before/it/was/copied/a.mp4", "the file ends early"]) + "\n")
    assert "0 skipped, 1 failed" in dataset.run(status=1)
    assert "1 skipped, 0 failed, 1 warnings" in dataset.run("--damaged", "use")


def test_the_record_is_the_archives_comment(tmp_path):
    dataset = video_set(tmp_path)
    dataset.run()
    with zipfile.ZipFile(dataset.result) as archive:
        assert archive.testzip() is None
        assert json.loads(json.loads(archive.comment)["request"])["preset"] == "frame-cache"


def bytes_read_by(run):
    def so_far():  # it includes the children that have ended
        return int(Path("/proc/self/io").read_text().split()[1])

    before = so_far()
    assert KEPT in run()
    return so_far() - before


def test_what_was_checked_once_is_not_read_again_until_it_changes(tmp_path):
    dataset = audio_set(tmp_path, noise(160 * RATE, 4))
    dataset.run()
    size = dataset.source.stat().st_size
    with dataset.source.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[100] = mapping[100]  # from here on, a write to this page moves no time
        settle(dataset.source)
        assert KEPT in dataset.run()
        mapping[100] ^= 1
        assert REMADE in dataset.run()

    settle(dataset.source)  # the time has moved if the kernel wrote that page back meanwhile
    assert bytes_read_by(dataset.run) > size
    if not list(tmp_path.glob("cache/.precompute-checked.*")):
        pytest.skip("the status of a file on this file system does not show every write")
    assert bytes_read_by(dataset.run) < size / 10
    assert "was cut" in reported(tmp_path / "cache", "warning")[str(dataset.source)]
    dataset.run("--cache-dtype", "float32", status=1)
    patch(dataset.result, 8192, bytes(512))
    assert REMADE in dataset.run()
    assert KEPT in dataset.run()
    patch(dataset.source, 100, b"other")
    assert REMADE in dataset.run()
