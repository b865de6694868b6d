"""A folder of results that release 508b346 wrote is read, not computed again."""

import zlib

import pytest

from compat.disk_names import decoder_versions, result_path
from compat.stored import GOLDEN, ON_DISK, SECOND, describe, filling_args, recorded, unpack
from disk.disks import counts, results_in
from precompute.datasets import precompute
from support.paths import BIN

THEN = recorded(SECOND, "disk")


def renamed(content, old, new):
    """A result's bytes with another name in its header, and the checksum of that."""
    before, label, after = content.replace(old.encode(), new.encode()).partition(b'"crc32":"')
    checksum = zlib.crc32(before + label + b"00000000" + after[8:])
    return before + label + b"%08x" % checksum + after[8:]


@pytest.fixture
def folder(tmp_path):
    """The golden folder. Where the decoders are of other versions, its files get the names of those."""
    (folder := tmp_path / "disk").mkdir()
    unpack(SECOND, "disk", folder)
    decoders = decoder_versions(BIN / "shmtensor-worker")
    for source, _, recipe in ON_DISK.values():
        old, new = (
            result_path(folder, GOLDEN / source, recipe, each) for each in (THEN["decoders"], decoders)
        )
        if new != old:
            new.parent.mkdir(exist_ok=True)
            new.write_bytes(renamed(old.read_bytes(), old.name, new.name))
            old.unlink()
    assert len(results_in(folder)) == len(ON_DISK)
    return folder


def test_every_result_hits_and_is_whole(start_daemon, folder):
    client = start_daemon("--disk", folder, "--disk-capacity", "1G").client()
    for kind, (source, request, _) in ON_DISK.items():
        assert describe(getattr(client, kind)(GOLDEN / source, **request)) == THEN["results"][kind]
    assert counts(client) == (len(ON_DISK), 0, 0)


def test_shm_precompute_skips_every_result(folder, tmp_path):
    for kind in ON_DISK:
        assert "0 written, 1 skipped" in precompute(*filling_args(kind, tmp_path / kind, folder))


def test_shm_precompute_finds_an_image_under_its_former_recipe(folder, tmp_path):
    args = filling_args("image", tmp_path / "image", folder)
    assert "0 written, 1 skipped" in precompute(*args, "--background", "none")
