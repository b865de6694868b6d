"""What `cmake --install` gives, used as a C or C++ programmer would."""

import os
import re
import subprocess

import numpy as np
import pytest

from support.paths import BUILD, ROOT

CONSUMER = ROOT / "examples" / "consumer"


def output_of(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture
def consumer_env(prefix, daemon, client):
    client.put("req/42", {"hidden": np.full((7, 3), 2, np.float32)})
    (library,) = prefix.rglob("libshmtensor.so")
    paths = {"LD_LIBRARY_PATH": str(library.parent), "PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    return os.environ | paths | {"SHMTENSOR_SOCKET": daemon.socket}


def test_consumers_build_with_find_package(prefix, consumer_env, tmp_path):
    output_of("cmake", "-S", CONSUMER, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    for program in ("consumer-c", "consumer-cpp"):
        assert output_of(tmp_path / program, "req/42", env=consumer_env) == "42\n"


@pytest.mark.parametrize(
    "compiler", [["cc", "-std=c99", "consumer.c"], ["c++", "-std=c++20", "consumer.cpp"]]
)
def test_consumers_build_with_pkg_config(consumer_env, tmp_path, compiler):
    flags = output_of("pkg-config", "--cflags", "--libs", "shmtensor", env=consumer_env).split()
    output_of(
        *compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", *flags, "-o", tmp_path / "a", cwd=CONSUMER
    )
    assert output_of(tmp_path / "a", "req/42", env=consumer_env) == "42\n"


def test_the_library_exports_its_header_and_needs_only_the_runtimes(prefix):
    (library,) = prefix.rglob("libshmtensor.so")
    exported = set(re.findall(r" [A-Za-z] (\w+)@@", output_of("nm", "-D", "--defined-only", library)))
    assert exported == set(
        re.findall(r"\b(shmt_\w+)\(", (prefix / "include/shmtensor/shmtensor.h").read_text())
    )
    dynamic = output_of("readelf", "-d", library)
    assert "soname: [libshmtensor.so.0]" in dynamic
    needed = set(re.findall(r"Shared library: \[(lib[\w+]+)", dynamic))
    assert "libc" in needed and needed <= {"libc", "libm", "libgcc_s", "libstdc++"}


def test_only_the_worker_links_media_libraries(prefix):
    linking = [path.name for path in (prefix / "bin").iterdir() if "libavcodec" in output_of("ldd", path)]
    assert linking == ["shmtensor-worker"]


def test_public_headers_include_only_standard_ones(prefix):
    for header in (prefix / "include/shmtensor").iterdir():
        for name in re.findall(r"#include [<\"](.*)[>\"]", header.read_text()):
            assert name.startswith("shmtensor/") or name in ("stddef.h", "stdint.h") or name.isidentifier()
