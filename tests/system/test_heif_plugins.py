"""Debian 13's libheif has its codecs as plug-ins, which a worker has to load before it confines itself."""

import platform
import shutil
import subprocess

import numpy as np
import pytest
import safetensors.numpy

from image.pictures import picture
from support.paths import CACHE, ROOT

PACKAGES = [
    *("libheif1", "libheif-plugin-libde265", "libde265-0", "libsharpyuv0"),
    *("libc6", "libgcc-s1", "libstdc++6"),
]
BUILT = ROOT / "build/package/bin"

pytestmark = pytest.mark.skipif(
    platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm",
    reason="it brings a newer libheif to Debian 12; later releases' own is tested with the other formats",
)


@pytest.fixture(scope="module")
def libraries():
    """Those packages of Debian 13, unpacked. They come from the machine's own mirror, and are kept."""
    folder = CACHE / "trixie-libheif"
    if not (folder / "unpacked").exists():
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "lists/partial").mkdir(parents=True)
        targets = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
        mirror = subprocess.check_output(targets, text=True).split()[0]
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (folder / "sources.list").write_text(f"deb [signed-by={keyring}] {mirror} trixie main\n")
        apt = ["apt-get", "-qq", f"-oDir::Etc::SourceList={folder}/sources.list", "-oAPT::Sandbox::User=root"]
        apt += ["-oDir::Etc::SourceParts=/nonexistent", f"-oDir::State::Lists={folder}/lists"]
        apt += [f"-oDir::Cache={folder}", "-oDir::State::status=/dev/null", "-oAcquire::Languages=none"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *PACKAGES], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, folder / "unpacking"], check=True)
        (folder / "unpacking").rename(folder / "unpacked")
    (found,) = (folder / "unpacked/usr/lib").glob("*-linux-gnu")
    return found


def precompute_with(libraries, plugins, folder):
    """Runs the package's programs on a HEIC file, the worker with those libraries. Also gives the picture."""
    (loader,) = libraries.glob("ld-linux*")
    shutil.copy(BUILT / "shm-precompute", folder)
    (worker := folder / "shmtensor-worker").write_text(
        f"#!/bin/sh\nexport LIBHEIF_PLUGIN_PATH='{plugins}'\n"
        f"exec '{loader}' --library-path '{libraries}:/usr/lib/{libraries.name}' '{BUILT}/shmtensor-worker'\n"
    )
    worker.chmod(0o755)
    smooth = picture("RGB").crop((0, 0, 8, 6)).resize((112, 84))
    smooth.save(folder / "a.png")
    (folder / "images").mkdir()
    subprocess.run(["heif-enc", "-q", "95", "-o", "images/a.heic", "a.png"], cwd=folder, check=True)
    options = ["--save-dir", "out", "--preset", "qwen2-vl", "--output", "frames"]
    command = [folder / "shm-precompute", "image", "images", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True), np.asarray(smooth)


def test_heic_is_read_through_a_plugin(libraries, tmp_path):
    ended, wanted = precompute_with(libraries, libraries / "libheif/plugins", tmp_path)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    (result,) = (tmp_path / "out").glob("*.safetensors")
    frame = safetensors.numpy.load_file(result)["frame_tensor"][0].transpose(1, 2, 0)
    assert np.abs(frame.astype(int) - wanted).mean() < 2


def test_without_the_plugin_the_error_names_its_package(libraries, tmp_path):
    ended, _ = precompute_with(libraries, tmp_path / "images", tmp_path)
    assert ended.returncode == 1 and "install libheif-plugin-libde265" in ended.stdout + ended.stderr


def test_the_package_recommends_the_plugin():
    (package,) = (ROOT / "build/package").glob("*.deb")
    assert "libheif-plugin-libde265" in subprocess.check_output(
        ["dpkg-deb", "-f", package, "Recommends"], text=True
    )
