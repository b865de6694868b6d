"""The wheel in another Debian release that has only Python and NumPy, for a user who is not root."""

import platform
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from support.media import noise_wav
from support.paths import CACHE
from video.clips import H264, make_clip


def bare_root():
    release = "forky" if platform.freedesktop_os_release()["VERSION_CODENAME"] == "trixie" else "trixie"
    root, stamp = CACHE / f"bare-{release}", CACHE / f"bare-{release}.installed"
    if not stamp.exists():
        shutil.rmtree(root, ignore_errors=True)
        options = ["--variant=minbase", "--include=python3-numpy,python3-venv"]
        subprocess.run(["debootstrap", *options, release, root], check=True)
        stamp.touch()
    return root


@pytest.mark.timeout(1500)
def test_it_installs_and_runs_the_demo(wheel, tmp_path):
    shutil.copy(wheel, tmp_path)
    noise_wav(tmp_path / "a.wav")
    Image.fromarray(np.zeros((90, 120, 3), np.uint8)).save(tmp_path / "a.jpg")
    make_clip(tmp_path / "h264.mp4", H264)
    make_clip(tmp_path / "av1.mp4", "-c:v libsvtav1 -preset 12")
    tmp_path.chmod(0o755)
    commands = """
        python3 -m venv --system-site-packages /tmp/venv && . /tmp/venv/bin/activate && cd /mnt
        TIMEFORMAT='installed in %R s' && time pip install --no-index --no-cache-dir -q *.whl
        python -m shmtensor doctor
        python -m shmtensor demo a.wav a.jpg h264.mp4 av1.mp4
        python -m shmtensor demo
    """
    options = ["--quiet", "--register=no", "--keep-unit", "--private-network", "--console=pipe", "--as-pid2"]
    options += ["--volatile=overlay", f"--bind-ro={tmp_path}:/mnt", "-D", bare_root()]
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    command = ["systemd-nspawn", *options, *as_nobody, "bash", "-ec", commands]
    ended = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(ended.stdout)
    assert ended.returncode == 0
    for line in [
        "'a.wav' as qwen2.5-omni",
        "'a.jpg' as qwen2.5-vl",
        "'h264.mp4' as frame",
        "'av1.mp4' as frame",
    ]:
        assert line in ended.stdout
