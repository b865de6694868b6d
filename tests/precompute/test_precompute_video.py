"""Which videos are found, and where their results go."""

import json
import shutil
import zipfile

import pytest

from precompute.datasets import failures, make_video, precompute

SMALL = ("--min_pixels", 784, "--max-pixels=3136")


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "my videos"
    first = make_video(folder / "a.mp4")
    (folder / "inner.mp4").mkdir()
    for name in ("B é.MOV", "inner.mp4/a.mp4", "._a.mp4", "notes.txt"):
        shutil.copy(first, folder / name)
    return folder


def written(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.frame_cache"))


def test_a_folder_without_videos_is_an_error(tmp_path):
    assert "found no video files" in precompute("video", tmp_path, status=1)


def test_without_a_dataset_the_videos_in_the_folder_and_its_subfolders(root):
    assert "3 written, 0 skipped, 0 failed, 0 warnings, 2 passed over" in precompute("video", root, *SMALL)
    assert written(root) == [f"{name}.frame_cache" for name in ("B é.MOV", "a.mp4", "inner.mp4/a.mp4")]
    assert "3 skipped, 0 failed, 0 warnings, 2 passed over" in precompute("video", root, *SMALL)


def test_linked_folders_are_read_once_and_hidden_ones_not(root, tmp_path):
    for folder in (tmp_path / "elsewhere", tmp_path / "beside", root / ".snapshot"):
        folder.mkdir()
        shutil.copy(root / "a.mp4", folder)
    for name, target in {"linked": "../elsewhere", "again": "inner.mp4", "loop": ".", "up": ".."}.items():
        (root / name).symlink_to(target)
    assert "passed over 4 folders" in precompute("video", root, "--save-dir", tmp_path / "out", *SMALL)
    assert written(tmp_path / "out") == [
        f"{name}.frame_cache" for name in ("B é.MOV", "a.mp4", "inner.mp4/a.mp4", "linked/a.mp4")
    ]


@pytest.mark.parametrize(
    ("flags", "overwrites"),
    [
        ([], False),
        (["--overwrite"], True),
        (["--overwrite=True"], True),
        (["--overwrite", "True"], True),
        (["--overwrite", "False"], False),
        (["--overwrite=False"], False),
        (["--nooverwrite"], False),
    ],
)
def test_overwrite_as_python_fire_takes_it(root, flags, overwrites):
    precompute("video", root, *SMALL)
    printed = precompute("video", *flags, "--num_workers=1", f"--video_root={root}", *SMALL)
    assert ("3 written" if overwrites else "3 skipped") in printed


def test_a_dataset_names_videos_in_two_ways(root, tmp_path):
    shutil.copy(root / "a.mp4", tmp_path / "here.mp4")
    records = [
        {"video_path": "here.mp4", "video": "B é.MOV"},
        {"video_path": "inner.mp4/a.mp4"},
        {"video_path": str(root / "a.mp4")},
        {"video": "a.mp4"},
        {"video": "absent/b.mp4"},
        {"image": "c.png"},
    ]
    (tmp_path / "set.json").write_text(json.dumps(records))
    printed = precompute("video", root, "--dataset_path", "set.json", *SMALL, cwd=tmp_path, status=1)
    assert "3 written, 0 skipped, 1 failed" in printed
    assert "passed over 1 records" in printed
    assert written(tmp_path) == [
        f"{name}.frame_cache" for name in ("here.mp4", "my videos/a.mp4", "my videos/inner.mp4/a.mp4")
    ]
    assert list(failures(root)) == [str(root / "absent/b.mp4")]


def test_save_dir_is_where_results_are_looked_for(root, tmp_path):
    (root / "a.mp4.frame_cache").write_bytes(b"old")
    args = ("video", root, "--save-dir", tmp_path / "out", *SMALL)
    assert "missing: 0" in precompute(*args, SLURM_PROCID=1, SLURM_NTASKS=2)
    assert written(tmp_path / "out") == ["a.mp4.frame_cache"]
    assert "2 written, 1 skipped" in precompute(*args)


def listed(tmp_path, *names):
    (tmp_path / "set.json").write_text(json.dumps([{"video": name} for name in names]))
    return tmp_path / "set.json"


def test_save_dir_mirrors_the_paths_of_a_list(root, tmp_path):
    shutil.copy(root / "a.mp4", tmp_path)
    (tmp_path / "link").symlink_to(root)
    names = listed(tmp_path, {"bytes": None, "path": "a.mp4"}, str(root / "inner.mp4/a.mp4"), "../a.mp4")
    precompute("video", tmp_path / "link", names, "--save-dir", tmp_path / "out", *SMALL)
    assert written(tmp_path / "out") == [
        f"{name}.frame_cache" for name in (f"_absolute{tmp_path}/a.mp4", "a.mp4", "inner.mp4/a.mp4")
    ]


def test_a_flat_name_counts_only_where_it_is_one_sources(tmp_path):
    root, out = tmp_path / "videos", tmp_path / "out"
    for name in ("cat/only.mp4", "cat/twice.mp4", "dog/twice.mp4"):
        make_video(root / name)
    precompute("video", root / "cat", "--save-dir", out, *SMALL)
    args = ("video", root, listed(tmp_path, "cat/only.mp4", "dog/twice.mp4"), "--save-dir", out, *SMALL)
    assert "was made with the recipe" in precompute(*args, "--target-fps", 2, status=1)
    assert "1 written, 1 skipped" in precompute(*args)
    assert written(out) == [f"{name}.mp4.frame_cache" for name in ("dog/twice", "only", "twice")]

    (root / "cat/only.mp4").unlink()
    make_video(root / "cat/only.mp4", "smptebars")
    assert "1 written, 1 skipped" in precompute(*args)
    assert written(out) == [f"{name}.mp4.frame_cache" for name in ("cat/only", "dog/twice", "only", "twice")]


def test_the_cap_on_frames_is_told_and_can_be_raised(root, tmp_path):
    (tmp_path / "set.jsonl").write_text('{"video": "a.mp4"}\n')

    def size_after(*flags, capped):
        printed = precompute("video", root, tmp_path / "set.jsonl", "--overwrite", *SMALL, *flags)
        assert "1 written" in printed and ("1 videos were capped" in printed) == capped
        with zipfile.ZipFile(root / "a.mp4.frame_cache") as archive:
            return archive.getinfo("archive/data/0").file_size

    frame = 3 * 28 * 56
    four = size_after("--target-fps", 2, "--max-frames", 4, capped=True)
    six = size_after("--target-fps", 2, "--max-frames", 6, capped=False)
    assert (four, six) == (4 * frame, 6 * frame)
    assert size_after("--preset", "qwen2.5-vl", capped=False) == six
    assert "unknown preset" in precompute("video", root, "--preset", 'a"b', status=2)
