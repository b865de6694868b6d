"""Programs written from the manual of release 508b346 run on today's library.

Those that need torch are in tests/models.
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from compat.editions import RELEASED, released_code, run_released
from compat.stored import SECOND, flags_of, recorded
from image.pictures import picture
from precompute.datasets import precompute, write_split
from support.ffmpeg import ffmpeg
from support.media import noise_wav, pattern_video, settle
from support.paths import BIN, BUILD, ROOT

HERE = Path(__file__).parent
LIBRARY = BUILD / "lib/libshmtensor.so"


@pytest.fixture(autouse=True)
def media(tmp_path, monkeypatch):
    """The files that the manual names, in the working folder."""
    monkeypatch.chdir(tmp_path)
    noise_wav(tmp_path / "clip.wav")
    picture("RGB", 112, 168).save("photo.jpg")


@pytest.fixture
def video(tmp_path):
    return pattern_video(tmp_path / "clip.mp4")


@pytest.fixture
def client(start_daemon, monkeypatch):
    """Of a daemon that programs find by themselves."""
    daemon = start_daemon(capacity="128M")
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)
    with daemon.client() as connected:
        yield connected


def build_and_run(source, headers, *args):
    compiler = ["cc", "-std=c99"] if source.suffix == ".c" else ["c++", "-std=c++20"]
    link = [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"]
    subprocess.run([*compiler, f"-I{headers / 'include'}", "-I.", source, *link, "-o", "program"], check=True)
    return subprocess.check_output(["./program", *args], text=True)


def test_the_readme(video, capsys):
    left = run_released("README.md")
    assert capsys.readouterr().out == "{'layer': -1} (128, 100)\n"
    assert left["frames"].shape[:2] == (4, 3) and left["frames"].any()
    assert left["patches"].shape == (8 * 12, 1176)


def test_samples_instead_of_a_file(client):
    samples = np.sin(np.arange(44100, dtype=np.float32))
    row = {"audio": {"array": samples, "sampling_rate": 16000}}
    run_released("docs/audio.md", "Samples", client=client, samples=samples, row=row)
    assert [client.get(key)["input_features"].shape for key in client.list()] == [(80, 3000)] * 2


def test_sampling_by_ones_own_rule(client, video):
    left = run_released(
        "docs/video.md", "Sampling by your own rule", client=client, upload=video.read_bytes()
    )
    assert (left["about"]["frames"], left["about"]["fps"], left["about"]["width"]) == (20, 10, 160)
    assert left["frames"]["frame_tensor"].shape == (2, 96, 160, 3)


def test_requests_hit_what_shm_precompute_published(client, tmp_path):
    (tmp_path / "videos").mkdir()
    sources = ["-f", "lavfi", "-i", "testsrc2=d=2", "-f", "lavfi", "-i", "sine=d=2", "-ac", "4"]
    ffmpeg(*sources, "-c:a", "pcm_s16le", path := tmp_path / "videos/both.mkv")
    write_split(tmp_path, [settle(path)])
    precompute("audio", "--qa-root", tmp_path, "--splits", "train", "--publish")
    precompute("video", path.parent, "--publish")
    run_released("docs/precompute.md", "Warming a daemon", client=client, path=path)
    assert (client.stats()["cache_misses"], len(client.list())) == (2, 2)


def test_the_shared_memory_reader():
    output = subprocess.check_output(
        [sys.executable, RELEASED / "examples/shared_memory_reader.py"], text=True
    )
    assert output == "the first reader's sum: 44800.0\nthe second reader's sum: 44800.0\n"


def test_the_cpp_page(client, tmp_path):
    include, body = released_code("docs/c.md", "Use").split("\n", 1)
    (tmp_path / "page.inc").write_text(body)
    assert include in (HERE / "cpp_page.cpp").read_text()
    assert (
        build_and_run(HERE / "cpp_page.cpp", ROOT)
        == "7168 bytes followed, copied whole, 128 mels, 1176 a patch\n"
    )
    assert not client.get("req/43")["hidden"].uint8().any()
    assert client.get("req/44")["rows"].shape == (1, 3584)


# With the released header it is a program that was compiled before the upgrade.
@pytest.mark.parametrize(
    ("source", "headers"),
    [("consumer.c", RELEASED), ("consumer.c", ROOT), ("consumer.cpp", ROOT)],
    ids=["compiled then", "c", "c++"],
)
def test_the_consumers(client, source, headers):
    client.put("req/42", {"hidden": np.full((7, 3), 2, np.float32)})
    assert build_and_run(RELEASED / "examples/consumer" / source, headers, "req/42") == "42\n"


@pytest.mark.parametrize("headers", [RELEASED, ROOT], ids=["compiled then", "compiled today"])
def test_every_struct_of_the_c_header(client, headers):
    build_and_run(HERE / "every_struct.c", headers, "clip.wav")


def test_every_released_function_is_exported_under_its_version():
    declared = set(re.findall(r"\b(shmt_\w+)\(", (RELEASED / "include/shmtensor/shmtensor.h").read_text()))
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    assert len(declared) > 40 and declared <= set(re.findall(r"(shmt_\w+)@@?SHMTENSOR_0\b", symbols))


def test_every_request_from_python(start_daemon, video):
    daemon = start_daemon(capacity="16M")
    subprocess.run([sys.executable, HERE / "every_request.py", daemon.socket, "clip.wav", video], check=True)


def test_every_released_name_and_flag_is_still_there():
    released = recorded(SECOND, "names")
    assert set(released["python"].split()) <= set(shmtensor.__all__)
    for command, flags in released["flags"].items():
        if command != "shm-gateway" or (BIN / command).exists():
            assert flags and set(flags.split()) <= set(flags_of(BIN, command).split()), command
