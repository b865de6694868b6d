"""pip's ways to install, each used outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import shmtensor
from support.media import noise_wav
from support.paths import ROOT

pytestmark = pytest.mark.timeout(1500)
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
USE = """
import sys, shmtensor
with shmtensor.Daemon("16M") as daemon:
    print(shmtensor.Client(daemon.socket).audio(sys.argv[1], "whisper")["input_features"].shape)
"""


def pip(*args, **settings):
    # Without isolation, so that no index is needed; and laid out like ./dev's build, for ccache.
    cached = {
        "SKBUILD_BUILD_DIR": "build/wheel",
        "CXX": os.getenv("CXX", "c++"),  # as CMake chooses; pip would take Python's, under another name
        "CMAKE_ARGS": "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DSHMTENSOR_WERROR=" + os.getenv("CI", "OFF"),
    }
    command = [sys.executable, "-m", "pip", *map(str, args), "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run(command, check=True, env=ENV | cached | settings)


def build_consumers(folder, env):
    """Builds examples/consumer against the package that `env` finds, as docs/c.md says."""
    ask = [sys.executable, "-c", "import shmtensor; print(shmtensor.cmake_dir())"]
    cmake_dir = subprocess.check_output(ask, env=env, cwd=folder.parent, text=True).strip()
    # CMake passes over a wrong shmtensor_DIR, and might then find another installation.
    assert cmake_dir.startswith(env["PYTHONPATH"]) and os.path.isfile(f"{cmake_dir}/shmtensorConfig.cmake")
    configure = ["cmake", "-S", ROOT / "examples" / "consumer", "-B", folder, "-G", "Ninja"]
    subprocess.run([*configure, f"-Dshmtensor_DIR={cmake_dir}"], check=True, env=ENV)
    subprocess.run(["cmake", "--build", folder], check=True, env=ENV)
    return folder / "consumer-c", folder / "consumer-cpp"


def test_a_wheel_has_all_that_it_needs(tmp_path, daemon, client):
    shutil.rmtree(ROOT / "build/wheel", ignore_errors=True)
    pip("wheel", ROOT, "--wheel-dir", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert {
        "shmtensor/vllm/video.py",
        "shmtensor/py.typed",
        "shmtensor/_native.pyi",
        "shmtensor/include/shmtensor/client.hpp",
    } <= set(zipfile.ZipFile(wheel).namelist())
    pip("install", wheel, "--target", tmp_path / "site")
    env = ENV | {"PYTHONPATH": str(tmp_path / "site"), "PATH": f"{tmp_path / 'site/bin'}:/usr/bin:/bin"}
    use = [sys.executable, "-c", USE, noise_wav(tmp_path / "a.wav")]
    assert subprocess.check_output(use, env=env, cwd=tmp_path, text=True) == "(80, 3000)\n"
    for tool in ("shmtensord", "shm-gateway", "shm-ls", "shm-put", "shm-get", "shm-rm", "shm-precompute"):
        assert "0." in subprocess.check_output([tool, "--version"], env=env, cwd=tmp_path, text=True)

    client.put("req/42", {"hidden": np.full((7, 3), 2, np.float32)})
    env["SHMTENSOR_SOCKET"] = daemon.socket
    for consumer in build_consumers(tmp_path / "consumer", env):
        assert subprocess.check_output([consumer, "req/42"], env=env, text=True) == "42\n"


def test_a_build_folder_has_no_cmake_dir():
    with pytest.raises(shmtensor.Unsupported, match=r"has no CMake files.*pip install"):
        shmtensor.cmake_dir()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_the_client_alone_is_built_from_git_without_ffmpeg(tmp_path, daemon, client):
    (clones := tmp_path / "clones").mkdir()
    pip(
        "install",
        f"git+file://{ROOT}",
        "--target",
        tmp_path,
        SHMTENSOR_CLIENT_ONLY="ON",
        PKG_CONFIG_LIBDIR="/nonexistent",
        TMPDIR=str(clones),
        CCACHE_BASEDIR=str(clones),
    )
    assert not (tmp_path / "shmtensor/bin").exists()
    client.put("a", {"x": np.ones(3)})
    use = [sys.executable, "-c", "import shmtensor; print(shmtensor.Client().list(), shmtensor.__file__)"]
    env = ENV | {"PYTHONPATH": str(tmp_path), "SHMTENSOR_SOCKET": daemon.socket}
    assert subprocess.check_output(use, env=env, cwd=tmp_path, text=True).startswith(f"['a'] {tmp_path}")


def test_a_source_install_names_the_packages_that_it_lacks(tmp_path):
    configure = ["cmake", "-S", ROOT, "-B", tmp_path, "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON"]
    ended = subprocess.run(
        configure, env=ENV | {"PKG_CONFIG_LIBDIR": "/nonexistent"}, capture_output=True, text=True
    )
    assert ended.returncode != 0 and "apt-get install libcli11-dev " in ended.stderr
    assert all(name in ended.stderr for name in ("libssl-dev", "libavcodec-dev", "libavif-dev"))
    assert "libfmt-dev" not in ended.stderr
