"""No source gets another content's result, on any file system, and a hit on a large file reads little."""

import contextlib
import mmap
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support import needs
from support.daemon import RealDaemon
from support.media import noise_wav, settle
from support.paths import BIN
from support.processes import eventually, stopped

SMALL, LARGE = 1, 40  # seconds: the second is over 1 MiB
STRANGER = 54321

has_fuse = pytest.mark.skipif(
    not (os.path.exists("/dev/fuse") and shutil.which("bindfs")), reason="needs /dev/fuse and bindfs"
)
has_squashfs = pytest.mark.skipif(
    not (os.path.exists("/dev/loop-control") and shutil.which("mksquashfs")),
    reason="needs loop devices and mksquashfs",
)


def assert_right(client, path):
    """Gives the result's key."""
    with client.audio(path, "waveform") as result:
        expected = np.frombuffer(path.read_bytes()[44:], np.int16) / 32768
        assert np.array_equal(result["input_values"].numpy(), expected), path
        return result.key


def bytes_read_by(daemon):
    pids = daemon.process.pid, *daemon.workers()
    return sum(int(Path(f"/proc/{pid}/io").read_text().split()[1]) for pid in pids)


@contextlib.contextmanager
def mounted(folder, *command):
    """Gives the folder as it is in a mount namespace that ends with the block."""
    folder.mkdir(exist_ok=True)
    script = '"$@" && echo mounted && { read -r _; umount -l "$0"; }'
    with subprocess.Popen(
        ["unshare", "-m", "sh", "-c", script, folder, *command, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Path(f"/proc/{holder.pid}/root{folder}")


@contextlib.contextmanager
def folders_on_each_system(root):
    lower, upper, work, local, behind = (
        root / name for name in ("lower", "upper", "work", "local", "behind")
    )
    for folder in lower, upper, work, local, behind:
        folder.mkdir()
    layers = f"lowerdir={lower},upperdir={upper},workdir={work}"
    with (
        mounted(root / "tmpfs", "mount", "-t", "tmpfs", "-o", "size=16M", "none") as tmpfs,
        mounted(root / "overlay", "mount", "-t", "overlay", "-o", layers, "none") as overlay,
        mounted(root / "fuse", "bindfs", "--no-allow-other", behind) as fuse,
    ):
        yield {"local": local, "tmpfs": tmpfs, "overlay": overlay, "fuse": fuse}


@pytest.fixture
def folders(tmp_path):
    kind = subprocess.check_output(["stat", "-fc", "%T", tmp_path], text=True).strip()
    if kind not in ("ext2/ext3", "xfs", "btrfs"):
        pytest.skip(f"needs the temporary folder on a local disk, not on {kind}")
    with folders_on_each_system(tmp_path) as made:
        yield made


@pytest.fixture
def service():
    """A daemon that is another user, and owns no source."""
    with tempfile.TemporaryDirectory() as programs:
        os.chmod(programs, 0o755)
        for name in "shmtensord", "shmtensor-worker":
            shutil.copy(BIN / name, programs)
        daemon = RealDaemon("--group", str(STRANGER), programs=Path(programs))
        os.chown(daemon.folder, STRANGER, STRANGER)
        daemon.launcher = ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]
        with contextlib.closing(daemon.start()):
            yield daemon


@needs.namespaces
@has_fuse
@pytest.mark.parametrize("server", ["daemon", "service"])
def test_a_write_through_a_mapping_is_noticed(request, server, folders):
    client = request.getfixturevalue(server).client()
    paths = [
        noise_wav(folder / f"{length}.wav", length)
        for folder in folders.values()
        for length in (SMALL, LARGE)
    ]
    random = np.random.default_rng(1)
    with contextlib.ExitStack() as stack:
        mappings = []
        for path in paths:
            with path.open("r+b") as file:
                mappings.append(stack.enter_context(mmap.mmap(file.fileno(), 0)))
        for turn in range(3):
            for mapping in mappings:
                mapping[20_000:20_100] = random.bytes(100)  # outside any sample of a large file
            for path in paths if turn == 0 else []:
                settle(path)
            for path, mapping in zip(paths, mappings, strict=True):
                values = client.audio(path, "waveform")["input_values"].numpy()
                assert np.array_equal(values, np.frombuffer(mapping[44:], np.int16) / 32768), path


@needs.namespaces
@has_fuse
def test_a_hit_on_a_large_file_reads_little_of_it(daemon, client, folders):
    paths = [noise_wav(folders[system] / "a.wav", LARGE) for system in ("local", "overlay", "fuse")]
    paths.append(noise_wav(folders["local"] / "open.wav", LARGE))
    with paths[-1].open("r+b"):
        for path in paths:
            key, before = assert_right(client, settle(path)), bytes_read_by(daemon)
            assert assert_right(client, path) == key
            assert bytes_read_by(daemon) - before < 100_000, path


@needs.namespaces
@has_squashfs
@pytest.mark.parametrize("length", [SMALL, LARGE])
def test_another_image_in_the_same_place_is_another_source(start_daemon, tmp_path, length):
    client = start_daemon("--disk", tmp_path / "disk", "--disk-capacity", "1G").client()
    (tmp_path / "tree").mkdir()
    content = bytearray(noise_wav(tmp_path / "tree" / "a.wav", length).read_bytes())
    for version in range(3):
        # Before Linux 6.8 only a sample tells them apart.
        content[20_000 if tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 8) else 100] = version
        (tmp_path / "tree" / "a.wav").write_bytes(content)
        image = tmp_path / f"{version}.img"
        subprocess.run(
            ["mksquashfs", tmp_path / "tree", image, "-all-time", "0"], check=True, capture_output=True
        )
        with mounted(tmp_path / "data", "mount", "-o", "loop,ro", image) as data:
            assert_right(client, data / "a.wav")


def test_small_copies_share_a_result(client, tmp_path):
    original = noise_wav(tmp_path / "a.wav")
    key = assert_right(client, original)
    assert assert_right(client, Path(shutil.copy(original, tmp_path / "b.wav"))) == key
    assert client.audio(original.read_bytes(), "waveform").key == key
    assert client.stats()["cache_misses"] == 1


@pytest.mark.parametrize(
    "change", [lambda path: noise_wav(path, seed=9), lambda path: path.write_text("junk")]
)
def test_a_file_that_changes_does_not_fail_the_request_for_its_copy(start_daemon, tmp_path, change):
    daemon = start_daemon("--workers", "1")
    client, path, copy = daemon.client(), noise_wav(tmp_path / "a.wav"), noise_wav(tmp_path / "b.wav")
    client.audio(path, "whisper")
    with ThreadPoolExecutor() as threads:
        with stopped(daemon.workers()[0]):
            client.prefetch("audio", path, "waveform")
            result = threads.submit(assert_right, client, copy)
            eventually(lambda: client.stats()["cache_hits"] == 1)
            change(path)
        result.result()


@needs.namespaces
@has_fuse
def test_the_service_gets_the_bytes_of_a_users_fuse_mount(service, folders):
    client, path = service.client(), noise_wav(folders["fuse"] / "a.wav", LARGE)
    client.prefetch("audio", path, "waveform")
    key = assert_right(client, path)
    with path.open("rb") as file:
        assert client.audio(file, "waveform").key == key
    assert client.stats()["cache_misses"] == 1
    assert client.probe(path)["duration"] == LARGE
    os.truncate(path, 5 << 30)
    with pytest.raises(PermissionError, match=r"a\.wav.*5\.0 GiB.*allow_other"):
        client.audio(path, "waveform")
