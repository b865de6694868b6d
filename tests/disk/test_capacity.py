"""The folder's size."""

import os
import time

from disk.disks import bytes_in, counts, own_path, results_in, video, written
from support.processes import eventually


def make_files(folder, count, size):
    """The first has been unused the longest."""
    paths = [own_path(folder, number) for number in range(count)]
    for number, path in enumerate(paths):
        path.touch()
        os.truncate(path, size)
        os.utime(path, (0, time.time() - 86400 + number))
    return paths


def test_the_longest_unused_results_go(start_on_disk, folder, clips):
    with start_on_disk(disk_capacity="3M").client() as client:
        for clip in clips:
            before = results_in(folder)
            video(client, clip)
            eventually(
                lambda before=before: set(results_in(folder)) - set(before) and len(results_in(folder)) <= 5
            )
            video(client, clips[0])
        assert counts(client) == (12, 12, 0)
        eventually(lambda: 2 << 20 < client.stats()["disk_bytes"] <= 3 << 20)
        video(client, clips[-1])
        video(client, clips[1])
        assert counts(client) == (13, 13, 0)


def test_a_result_that_is_larger_than_the_folder_displaces_nothing(start_on_disk, folder, clip):
    daemon = start_on_disk(disk_capacity="1M")
    with daemon.client() as client:
        video(client, clip)
        kept = written(folder)
        video(client, clip, size=(448, 448))
    daemon.stop()
    assert results_in(folder) == kept


def test_a_lowered_capacity_deletes_only_own_files(start_on_disk, folder):
    paths = make_files(folder, 4096, 64 << 10)
    shard = paths[0].parent
    foreign = [
        folder / "model.safetensors",
        shard / ("0" * 64 + ".safetensors"),
        shard / ".notes.partial",
        folder / "other" / paths[0].name,
    ]
    for path in foreign:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(1 << 20))
        os.utime(path, (0, 0))
    with start_on_disk(disk_capacity="64M").client() as client:
        assert eventually(lambda: client.stats()["disk_bytes"]) == 64 << 20
    assert [path for path in paths if path.exists()] == paths[-1024:]
    assert all(path.exists() for path in foreign)


def test_a_large_folder_is_sampled(start_on_disk, folder):
    paths = make_files(folder, 8192, 64 << 10)
    with start_on_disk(disk_capacity="480M").client() as client:
        assert eventually(lambda: client.stats()["disk_bytes"]) == 480 << 20
    # An eighth of the shards, each of which had two files too many.
    assert sum(not path.exists() for path in paths) == 2 * 32


def test_two_daemons_keep_a_sampled_folder_near_its_capacity(start_on_disk, folder, clip):
    make_files(folder, 4096, 16 << 10)
    daemons = [start_on_disk(disk_capacity="64M") for _ in range(2)]
    for half, daemon in enumerate(daemons):
        with daemon.client() as client:
            for index in range(half, 120, 2):
                video(client, clip, size=(112, 112 + index))  # 28 MB in all
        daemon.stop()
    assert 58 << 20 < bytes_in(folder) < 70 << 20
