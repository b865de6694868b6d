"""The ZIP container, as programs other than torch see it."""

import shutil
import struct
import subprocess
import zipfile

import pytest

from support.paths import BIN


@pytest.fixture(params=[0, 600, 2**32 - 1], ids=["zip64", "mixed", "plain"])
def archive(tmp_path, request):
    with (tmp_path / "a.pt").open("wb") as file:
        subprocess.run([BIN / "torch-sample", str(request.param)], stdout=file, check=True)
    return tmp_path / "a.pt"


def test_members_are_stored_whole_and_aligned(archive):
    content = archive.read_bytes()
    with zipfile.ZipFile(archive) as members:
        assert members.testzip() is None
        assert members.namelist() == [
            f"archive/{name}" for name in ("data.pkl", "data/0", "data/1", "data/2", "version")
        ]
        assert members.read("archive/data/0") == bytes(range(240))
        for member in members.infolist():
            start = (
                member.header_offset + 30 + sum(struct.unpack_from("<HH", content, member.header_offset + 26))
            )
            assert start % 64 == 0
            assert content[start : start + member.file_size] == members.read(member)


@pytest.mark.skipif(not shutil.which("unzip"), reason="the unzip command is not installed")
def test_unzip_accepts_it(archive):
    assert "No errors detected" in subprocess.check_output(["unzip", "-t", archive], text=True)
