"""What is read from the disk, and what must not be."""

import grp
import os
import shutil
import signal
import stat

import pytest

import shmtensor
from disk.disks import (
    RECIPE,
    content_of,
    counts,
    join,
    padded,
    results_in,
    split,
    video,
    with_faults,
    written,
)
from support import needs
from support.ffmpeg import ffmpeg
from support.media import noise_wav, settle
from support.processes import eventually


def test_a_result_outlasts_a_purge_and_serves_other_daemons(start_on_disk, folder, clip):
    first = start_on_disk("--ephemeral")
    with first.client() as client:
        computed = video(client, clip)
        (file,) = written(folder)
        assert video(client, clip) == computed
        assert counts(client) == (1, 1, 0)
        eventually(lambda: client.stats()["disk_bytes"] >= file.stat().st_size)
    first.restart(signal.SIGTERM)
    for daemon in first, start_on_disk():
        with daemon.client() as client:
            assert video(client, clip) == computed
            assert counts(client) == (1, 0, 0)
            assert client.stats()["cache_hits"] == 1
    assert "\nshmtensor_disk_hits_total 1\n" in first.tool("shm-ls", "--metrics").stdout
    assert "1 hits, 0 errors" in first.tool("shm-ls", "--summary").stdout


def test_a_stopping_daemon_finishes_its_writes(folder, clip):
    for expected in (0, 1, 0), (1, 0, 0):
        with (
            shmtensor.Daemon("64M", disk=folder, disk_capacity="1G") as daemon,
            shmtensor.Client(daemon.socket) as client,
        ):
            video(client, clip)
            assert counts(client) == expected


def test_the_disk_needs_a_capacity_and_a_folder(daemon, folder, clip):
    refused = daemon.run("--disk", folder)
    assert (refused.returncode, "--disk-capacity" in refused.stderr) == (2, True)
    with pytest.raises(shmtensor.InvalidArgument, match="disk_capacity"):
        shmtensor.Daemon(disk=folder)
    with pytest.raises(NotADirectoryError):
        shmtensor.Daemon(disk=clip / "disk", disk_capacity="1G")


def test_a_renamed_copied_or_uploaded_source_hits(start_on_disk, folder, clip, tmp_path):
    with start_on_disk().client() as client:
        computed = video(client, clip)
        written(folder)
        copy = shutil.copy(clip, tmp_path / "copy.mp4")
        assert video(client, copy) == computed
        assert video(client, settle(copy.rename(tmp_path / "renamed.bin"))) == computed
        assert video(client, clip.read_bytes()) == computed
        assert counts(client) == (3, 1, 0)


def test_a_memo_saves_reading_the_source_again(start_on_disk, folder, clip, tmp_path):
    source = tmp_path / "padded.mp4"
    source.write_bytes(padded(clip.read_bytes(), 8 << 20))
    daemon = start_on_disk()

    def bytes_read():
        with open(f"/proc/{daemon.process.pid}/io") as lines:
            return int(next(lines).split()[1])

    with daemon.client() as client:
        computed = video(client, settle(source))
        (memo,) = eventually(lambda: list(folder.glob("??/*.source")))
        before = bytes_read()
        video(client, source, fps=1)
        assert bytes_read() - before < 4 << 20
        daemon.restart(signal.SIGTERM)
        assert video(client, source) == computed
        assert bytes_read() < 4 << 20
        memo.write_bytes(b"f" * 64 + memo.read_bytes()[64:])
        assert video(client, source) == computed
        assert bytes_read() > 8 << 20
        assert counts(client) == (2, 2, 0)


def test_a_changed_source_or_recipe_misses(start_on_disk, daemon, folder, tmp_path):
    source, other = tmp_path / "a.avi", tmp_path / "b.avi"
    for path, colour in (source, "red"), (other, "blue"):
        ffmpeg("-f", "lavfi", "-i", f"color={colour}:s=256x256:r=10:d=2", "-c:v", "rawvideo", path)
    before = settle(source).stat()
    with start_on_disk().client() as client, daemon.client() as plain:
        red = video(client, source)
        written(folder)
        assert video(client, source, fps=1) == video(plain, source, fps=1)
        source.write_bytes(other.read_bytes())
        os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert source.stat().st_size == before.st_size
        assert red != video(client, settle(source)) == video(plain, other)
        assert counts(client) == (0, 3, 0)


@pytest.mark.unsanitized
def test_a_source_that_changes_after_its_hash_is_not_kept_under_it(start_on_disk, folder, clips, tmp_path):
    source = settle(shutil.copy(clips[0], tmp_path / "a.mp4"))
    daemon = start_on_disk("--workers", "1")
    with daemon.client() as client:
        video(client, clips[1])
        written(folder)
        for worker in daemon.workers():
            os.kill(worker, signal.SIGSTOP)
        client.prefetch("video", source, **RECIPE)
        eventually(lambda: counts(client)[1] == 2)
        source.chmod(0o600)  # as after a writer that put the size and the time back
        for worker in daemon.workers():
            os.kill(worker, signal.SIGCONT)
        eventually(client.list)
    daemon.stop()
    assert len(results_in(folder)) == 1


@pytest.mark.unsanitized
def test_another_decoder_misses(start_on_disk, folder, clip):
    for count, version in (1, "1.0"), (2, "1.1"):
        with start_on_disk(env=with_faults(ffmpeg=version)).client() as client:
            video(client, clip)
            written(folder, count)
            video(client, clip)
            assert counts(client) == (1, 1, 0)


def with_meta(file, **fields):
    header, data = split(file)
    header["__metadata__"] |= fields
    return join(header, data)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


DAMAGE = {
    "empty": lambda file: b"",
    "cut in the header": lambda file: file.read_bytes()[:100],
    "cut in the data": lambda file: file.read_bytes()[:-1],
    "longer": lambda file: file.read_bytes() + b"\0",
    "zeroed": lambda file: bytes(file.stat().st_size),
    "a bit of the length": lambda file: flipped(file.read_bytes(), 6),
    "the last bit": lambda file: flipped(file.read_bytes(), -1),
    "a digit of the metadata": lambda file: file.read_bytes().replace(b'fps\\":2', b'fps\\":3', 1),
    "the shape": lambda file: file.read_bytes().replace(b"[4,3,", b"[3,4,", 1),
    "another name": lambda file: with_meta(file, name="other"),
    "a tensor twice": lambda file: with_meta(file, order='["frames","frames"]'),
    "no tensors": lambda file: with_meta(file, order="[]"),
    "deep metadata": lambda file: with_meta(file, meta='{"a":' + "[" * 100_000 + "]" * 100_000 + "}"),
    "a deep order": lambda file: with_meta(file, order="[" * 100_000 + "]" * 100_000),
    "a newer format": lambda file: with_meta(file, shmtensor_format="2"),
}


def test_a_damaged_file_is_computed_again_and_replaced(start_on_disk, folder, clip):
    with start_on_disk().client() as client:
        computed = video(client, clip)
        (file,) = written(folder)
        whole = file.read_bytes()
        for done, (how, damage) in enumerate(DAMAGE.items(), 1):
            damaged = damage(file)
            assert damaged != whole, how
            file.write_bytes(damaged)
            assert video(client, clip) == computed, how
            assert counts(client) == (0, 1 + done, done), how
            eventually(lambda: file.exists() and file.read_bytes() == whole)
        file.write_bytes(with_meta(file, comment="a field that a later release may add"))
        assert video(client, clip) == computed
        assert counts(client)[0] == 1
        assert client.stats()["aborts"] == client.stats()["reserved_bytes"] == 0


def test_whoever_waits_for_a_prefetch_does_not_notice_a_damaged_file(start_on_disk, folder, clips):
    with start_on_disk().client() as client:
        keys = [client.video(clip, **RECIPE).key for clip in clips]
        computed = [video(client, clip) for clip in clips]
        for file in written(folder, len(clips))[::2]:
            file.write_bytes(flipped(file.read_bytes(), -1))
        for clip in clips:
            client.prefetch("video", clip, **RECIPE)
        assert [content_of(client.get(key, timeout=30)) for key in keys] == computed
        assert counts(client) == (6, 18, 6)


def test_a_pipe_or_a_link_is_not_read(start_on_disk, folder, clip, tmp_path):
    with start_on_disk().client() as client:
        computed = video(client, clip)
        (file,) = written(folder)
        elsewhere = shutil.copy(file, tmp_path / "elsewhere")
        for replace in os.mkfifo, lambda path: path.symlink_to(elsewhere):
            file.unlink()
            replace(file)
            assert video(client, clip) == computed
            eventually(lambda: file.is_file() and not file.is_symlink())
        assert counts(client) == (0, 3, 2)


def test_a_file_serves_any_placement_that_has_room(start_on_disk, folder, clip):
    with start_on_disk().client() as client:
        computed = video(client, clip, size=(448, 448))
        written(folder)
        assert video(client, clip, size=(448, 448), placement="named") == computed
        assert counts(client) == (1, 1, 0)
    with start_on_disk(capacity="2M").client() as client, pytest.raises(shmtensor.Full, match="--capacity"):
        video(client, clip, size=(448, 448))


@pytest.mark.unsanitized
def test_only_what_is_slower_to_compute_than_to_read_is_kept(start_on_disk, folder, clip, tmp_path):
    long = tmp_path / "long.mp3"
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=30:r=44100", long)
    daemon = start_on_disk()
    with daemon.client() as client:
        client.probe(clip)
        key = client.audio(long, "whisper").key
        (file,) = written(folder)
        client.remove(key)
        client.audio(long, "whisper").release()
        assert counts(client) == (1, 2, 0)
        for seed in range(20):
            client.audio(noise_wav(tmp_path / "short.wav", 0.1, seed=seed), "waveform").release()
        assert counts(client) == (1, 22, 0)
    daemon.stop()
    # The cost is measured, and a worker's first page faults can make a cheap job dear.
    assert file.exists() and len(results_in(folder)) < 10


@needs.root
def test_files_are_private_to_the_group(start_on_disk, folder, clips):
    group = grp.getgrnam("daemon").gr_gid
    for options, owners, modes in (
        ((), os.getegid(), (0o700, 0o600)),
        (("--group", "daemon"), group, (0o770, 0o660)),
    ):
        daemon = start_on_disk(*options)
        with daemon.client() as client:
            video(client, clips[0])
        daemon.stop()
        paths = [folder, *folder.rglob("*")]
        assert len(paths) > 3
        for path in paths:
            assert (path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == (owners, modes[path.is_file()])
        shutil.rmtree(folder)
