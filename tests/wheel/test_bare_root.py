"""The wheel and the GPU kit in another Debian release that has only Python and NumPy, and no network."""

import fcntl
import platform
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from support.media import noise_wav
from support.paths import CACHE, ROOT
from video.clips import H264, make_clip


def bare_root():
    release = "forky" if platform.freedesktop_os_release()["VERSION_CODENAME"] == "trixie" else "trixie"
    root, stamp = CACHE / f"bare-{release}", CACHE / f"bare-{release}.installed"
    with open(CACHE / "bare.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            shutil.rmtree(root, ignore_errors=True)
            options = ["--variant=minbase", "--include=python3-numpy,python3-venv"]
            subprocess.run(["debootstrap", *options, release, root], check=True)
            stamp.touch()
    return root


def run_in_bare_root(mounts, *command):
    options = ["--quiet", "--register=no", "--keep-unit", "--private-network", "--console=pipe", "--as-pid2"]
    options += ["--volatile=overlay", *(f"--bind-ro={mount}" for mount in mounts), "-D", bare_root()]
    ended = subprocess.run(
        ["systemd-nspawn", *options, *command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(ended.stdout)
    assert ended.returncode == 0
    return ended.stdout


@pytest.mark.timeout(1500)
def test_it_installs_and_runs_the_demo(wheel, tmp_path):
    shutil.copy(wheel, tmp_path)
    noise_wav(tmp_path / "a.wav")
    Image.fromarray(np.zeros((90, 120, 3), np.uint8)).save(tmp_path / "a.jpg")
    for name in ("a.png", "a.avif", "a.jp2"):
        Image.radial_gradient("L").convert("RGB").save(tmp_path / name)
    subprocess.run(["cjxl", tmp_path / "a.png", tmp_path / "a.jxl"], check=True)
    make_clip(tmp_path / "h264.mp4", H264)
    make_clip(tmp_path / "av1.mp4", "-c:v libsvtav1 -preset 12")
    tmp_path.chmod(0o755)
    commands = """
        python3 -m venv --system-site-packages /tmp/venv && . /tmp/venv/bin/activate && cd /mnt
        TIMEFORMAT='installed in %R s' && time pip install --no-index --no-cache-dir -q *.whl
        python -m shmtensor doctor
        python -m shmtensor demo a.wav a.jpg a.avif a.jp2 a.jxl h264.mp4 av1.mp4
        python -m shmtensor demo
    """
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    printed = run_in_bare_root([f"{tmp_path}:/mnt"], *as_nobody, "bash", "-ec", commands)
    for line in [
        "'a.wav' as qwen2.5-omni",
        *(f"'a.{ending}' as qwen2.5-vl" for ending in ("jpg", "avif", "jp2", "jxl")),
        "'h264.mp4' as frame",
        "'av1.mp4' as frame",
    ]:
        assert line in printed


@pytest.mark.timeout(1500)
def test_its_gateway_carries_an_object(wheel, tmp_path):
    shutil.copy(wheel, tmp_path)
    (tmp_path / "take.py").write_text("""if True:
        import subprocess, numpy as np, shmtensor
        with shmtensor.Daemon("16M") as daemon, shmtensor.Client(daemon) as client:
            flags = ["--socket", daemon.socket, "--listen", "127.0.0.1:7421", "--secret-file", "/tmp/secret"]
            gateway = subprocess.Popen(["shm-gateway", *flags], stderr=subprocess.PIPE, text=True)
            print(gateway.stderr.readline())
            client.put("k", np.arange(100_000))
            print("the sum is", client.take("k", node="127.0.0.1:7421").numpy().sum())
            gateway.terminate()
    """)
    commands = """
        python3 -m venv --system-site-packages /tmp/venv && . /tmp/venv/bin/activate && cd /mnt
        pip install --no-index --no-cache-dir -q *.whl
        (umask 077 && python -c 'import secrets; print(secrets.token_hex())' >/tmp/secret)
        python take.py
        shm-gateway --listen 127.0.0.1:7422 --secret-file /tmp/secret --transport ucx || true
    """
    printed = run_in_bare_root([f"{tmp_path}:/mnt"], "bash", "-ec", commands)
    assert "the sum is 4999950000" in printed and "built without UCX" in printed


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("name, most_mib", [("shmtensor-kit", 40), ("shmtensor-kit-no-worker", 16)])
def test_the_kit_runs_on_the_stand_in(name, most_mib):
    assert (ROOT / "dist" / f"{name}.tar.gz").stat().st_size < most_mib << 20
    commands = f"""
        cd /tmp && tar xf /mnt/{name}.tar.gz
        PATH=/opt/bin:$PATH shmtensor-kit/run --stand-in report.md || status=$?
        cat report.md && exit ${{status:-0}}
    """
    with_torch = CACHE / "wheel" / "python3.12"
    report = run_in_bare_root([f"{ROOT / 'dist'}:/mnt", f"{with_torch}:/opt"], "bash", "-ec", commands)
    for line in (
        "Python 3.12",
        "256 MiB hand-off of a reused",
        "test_c_and_cpp_calls PASSED",
        "finding: 0:4M,fd for another user: it opens",
    ):
        assert line in report
    assert ("test_audio_features_on_a_device[fd] PASSED" in report) == (name == "shmtensor-kit")
