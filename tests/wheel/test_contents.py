"""What the portable wheel holds."""

import re
import subprocess
import sys
import zipfile

from support.paths import BIN, BUILD

SITE = BUILD / "python"


def output_of(*command):
    return subprocess.check_output(command, text=True)


def test_its_size_and_its_tag(wheel):
    assert wheel.stat().st_size < 35e6 and wheel.name.endswith("-cp311-abi3-manylinux_2_28_x86_64.whl")
    shown = " ".join(output_of(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_x86_64"', shown)[1]) <= 28


def test_each_library_has_its_licence_and_none_is_gpl(wheel):
    (notice,) = SITE.glob("*.dist-info/licenses/NOTICE")
    libraries = [name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("shmtensor.libs/lib")]
    assert len(libraries) > 15
    for library in libraries:
        assert re.sub(r"^.*/|-[0-9a-f]{8}", "", library) in notice.read_text()
    for name, licence in re.findall(r"^(\S+) \((.*)\): ", notice.read_text(), re.MULTILINE):
        assert any((notice.parent / name).iterdir())
        assert not licence.startswith("GPL") or licence.endswith("WITH GCC-exception-3.1")
    for compiled_in in ("jpeg-xl", "libyuv"):
        assert (notice.parent / compiled_in / "LICENSE").exists()
    assert "LGPL version 2.1" in output_of(BIN / "shmtensor-worker", "--decoders")


def test_it_takes_only_the_c_library_from_the_host():
    of_host = re.compile(r"lib(c|dl|m|mvec|pthread|rt|z)\.so\.\d|ld-linux.*")
    for binary in [*SITE.glob("shmtensor/bin/*"), *SITE.rglob("*.so*")]:
        section = output_of("readelf", "--dynamic", binary)
        for name in re.findall(r"Shared library: \[(.*)\]", section):
            assert of_host.fullmatch(name) or any(SITE.rglob(name)), (binary.name, name)
        for folders in re.findall(r"Library r\w*path: \[(.+)\]", section):
            assert all(folder.startswith("$ORIGIN") for folder in folders.split(":")), binary.name


def test_what_a_server_loads_exports_only_its_own_names():
    for library in SITE.glob("shmtensor/**/*.so"):
        names = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
        assert (
            names and [name for name in names if not re.match("shmt_|SHMT|PyInit_|PyModExport_", name)] == []
        )
