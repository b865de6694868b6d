"""shm-precompute keeps the files and manifests of a release, and writes its own as that release did."""

import json
import pickletools
import shutil
import zipfile

import numpy as np
import pytest
import safetensors

from compat.stored import FIRST, HERE, PRECOMPUTE, SECOND, unpack
from precompute.datasets import cache_name, entries, precompute, write_split

each_release = pytest.mark.parametrize("release", [FIRST, SECOND])

CLIP = HERE / "clips/sound.wav"
RESULTS = {
    "audio": f"cache/{cache_name(CLIP)}",
    "video": "videos/video.mkv.frame_cache",
    "image": "images/image.png.safetensors",
}
STORED = [(FIRST, "audio"), (FIRST, "video"), (SECOND, "audio"), (SECOND, "video"), (SECOND, "image")]


@pytest.fixture
def root(release, tmp_path):
    unpack(release, "precomputed", tmp_path)
    return tmp_path


def manifest_of(root):
    return json.loads((root / "cache/manifest.json").read_text())


@pytest.mark.parametrize(("release", "kind"), STORED)
def test_a_rerun_keeps_the_file(root, kind):
    file = root / RESULTS[kind]
    stored = file.stat().st_ino, file.read_bytes()
    resuming = ["--skip-existing"] * (kind == "audio")
    assert "0 written, 1 skipped" in precompute(*PRECOMPUTE[kind], *resuming, cwd=root)
    assert (file.stat().st_ino, file.read_bytes()) == stored


@each_release
def test_a_rerun_adds_to_the_manifest(root):
    stored, new = manifest_of(root), HERE / "clips/new.wav"
    assert stored["entries"] == {str(CLIP): cache_name(CLIP)}
    shutil.copy(root / "clips/sound.wav", root / "clips/new.wav")
    write_split(root, [CLIP, new])
    assert "1 written, 1 skipped" in precompute(*PRECOMPUTE["audio"], "--skip-existing", cwd=root)
    resumed = manifest_of(root)
    assert resumed["cache_dir"] == stored["cache_dir"]
    assert resumed["entries"] == stored["entries"] | {str(new): cache_name(new)}
    assert resumed["metadata"].items() >= (stored["metadata"] | {"num_unique_audio": 2}).items()


@each_release
def test_a_run_that_fails_in_part_keeps_the_entries_of_the_manifest(root):
    shutil.copy(root / "clips/sound.wav", root / "clips/new.wav")
    write_split(root, [HERE / "clips/new.wav", HERE / "clips/missing.wav"])
    precompute(*PRECOMPUTE["audio"], cwd=root, status=1)
    assert set(entries(root / "cache")) == {str(CLIP), str(HERE / "clips/new.wav")}


def read_torch_file(path):
    """What torch.load goes by: the pickle's instructions, and the bytes of each other member."""
    with zipfile.ZipFile(path) as archive:
        members = {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}
    return [(op.name, argument) for op, argument, _ in pickletools.genops(members.pop("data.pkl"))], members


@each_release
@pytest.mark.parametrize(
    ("kind", "flags", "dtype", "tolerance"),
    [("audio", [], np.float16, 2**-10), ("video", ["--overwrite"], np.uint8, 1)],
)
def test_a_torch_file_is_written_as_it_was(root, kind, flags, dtype, tolerance):
    """The first tensor is computed, and may round the other way on another processor."""
    old_pickle, old = read_torch_file(root / RESULTS[kind])
    assert "1 written" in precompute(*PRECOMPUTE[kind], *flags, cwd=root)
    new_pickle, new = read_torch_file(root / RESULTS[kind])
    values = (np.frombuffer(members.pop("data/0"), dtype).astype(float) for members in (new, old))
    np.testing.assert_allclose(*values, rtol=0, atol=tolerance)
    assert (new_pickle, new) == (old_pickle, old)


def read_image_file(path):
    with safetensors.safe_open(path, "numpy") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118


@pytest.mark.parametrize("release", [SECOND])
def test_an_image_file_is_written_as_it_was(root):
    old, old_meta = read_image_file(root / RESULTS["image"])
    assert "1 written" in precompute(*PRECOMPUTE["image"], "--overwrite", cwd=root)
    new, new_meta = read_image_file(root / RESULTS["image"])
    assert old_meta.items() <= new_meta.items() and list(old) == list(new) == [
        "image_grid_thw",
        "pixel_values",
    ]
    for name in old:
        np.testing.assert_allclose(new[name], old[name], rtol=0, atol=1e-6, strict=True)
