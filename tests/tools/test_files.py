"""shm-put, shm-get and shm-rm, against NumPy's and safetensors' own readers and writers."""

import json
import resource
import signal

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from support.ffmpeg import ffmpeg
from support.media import noise_wav, pattern_video

CUBE = np.arange(24).reshape(2, 3, 4)


def test_npy_in_and_out(daemon, client, tmp_path):
    arrays = [CUBE.astype(t) for t in ("?", "i1", "u1", "f2", ">f8")] + [
        CUBE.T,
        np.float32(3),
        np.zeros((0, 2)),
    ]
    for key, array in enumerate(arrays):
        np.save(tmp_path / "in.npy", array)
        daemon.tool("shm-put", key, tmp_path / "in.npy", check=True)
        daemon.tool("shm-get", key, tmp_path / "out.NPY", check=True)
        for got in (client.get(str(key))["data"].numpy(), np.load(tmp_path / "out.NPY")):
            assert got.dtype.name == array.dtype.name and np.array_equal(got, array)


def test_safetensors_in_and_out(daemon, client, tmp_path):
    arrays = {"odd": CUBE.astype("i1")[0, 0, :3].copy(), "wide": CUBE / 2, "scalar": np.array(1, np.int32)}
    safetensors.numpy.save_file(arrays, tmp_path / "in.safetensors", {"by": "größe"})
    daemon.tool("shm-put", "a", tmp_path / "in.safetensors", "--ttl", "inf", check=True)
    assert client.get("a").meta == {"by": "größe"}
    daemon.tool("shm-get", "a", tmp_path / "out.safetensors", check=True)
    with safetensors.safe_open(tmp_path / "out.safetensors", "numpy") as file:
        assert file.metadata() == {"by": "größe"}
        assert all(np.array_equal(file.get_tensor(name), array) for name, array in arrays.items())


def test_raw_bytes_through_pipes(daemon, client):
    content = bytes(range(24))
    typed = ["--dtype", "bfloat16", "--shape", "3,4", "--name", "hidden", "--meta", '{"a": [1]}']
    daemon.tool("shm-put", "a", "-", *typed, input=content, text=False, check=True)
    assert client.get("a")["hidden"].shape == (3, 4)
    assert daemon.tool("shm-get", "a", text=False).stdout == content
    assert json.loads(daemon.tool("shm-get", "a", "--meta").stdout) == {"a": [1]}
    ((_, tensor),) = safetensors.deserialize(
        daemon.tool("shm-get", "a", "--format", "safetensors", text=False).stdout
    )
    assert (tensor["dtype"], bytes(tensor["data"])) == ("BF16", content)
    assert "NumPy has no bfloat16" in daemon.tool("shm-get", "a", "--format", "npy").stderr


@pytest.mark.parametrize("suffix", ["npy", "safetensors"])
def test_a_file_that_is_cut_short_is_refused(daemon, client, tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    np.save(path, CUBE) if suffix == "npy" else safetensors.numpy.save_file({"x": CUBE}, path)
    whole = path.read_bytes()
    for size in (0, 5, 30, len(whole) - 1):
        path.write_bytes(whole[:size])
        result = daemon.tool("shm-put", "a", path)
        assert result.returncode == 1 and path.name in result.stderr
    assert client.list() == []


def test_features_and_their_pictures(daemon, client, tmp_path):
    def picture(key, width):
        daemon.tool("shm-get", key, "--png", tmp_path / "a.png", check=True)
        pixels = ffmpeg("-i", tmp_path / "a.png", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
        return np.frombuffer(pixels, np.uint8).reshape(-1, width, 3)

    video = pattern_video(tmp_path / "a.mp4")
    key = daemon.tool("shm-put", "--video", "frame-cache", "--option", "nframes=4", video).stdout.strip()
    frames = client.get(key)["frame_tensor"].numpy().transpose(0, 2, 3, 1)
    _, height, width, _ = frames.shape
    assert np.array_equal(picture(key, 2 * width + 4)[height + 4 :, :width], frames[2])

    ffmpeg("-f", "lavfi", "-i", "sine=300:r=16000:d=1", tmp_path / "tone.wav")
    loudest_band = (
        client.audio(tmp_path / "tone.wav", "qwen2.5-omni")["input_features"].numpy()[:, 50].argmax()
    )
    for dtype in ("float32", "float16", "bfloat16"):
        key = daemon.tool(
            "shm-put", "--audio", "qwen2.5-omni", tmp_path / "tone.wav", "--dtype", dtype
        ).stdout.strip()
        brightest_row = picture(key, 100)[:, 50].sum(axis=1).argmax()
        assert 127 - brightest_row == loudest_band


def test_exit_statuses(daemon, client, tmp_path):
    for key in ("req/1", "req/2", "[a,b]", "other"):
        client.put(key, {"x": CUBE, "y": CUBE})
    clip = noise_wav(tmp_path / "a.wav")
    for status, command in [
        (3, ["shm-get", "absent"]),
        (2, ["shm-get", "other", tmp_path / "a.npy"]),
        (1, ["shm-get", "other", "--png", tmp_path / "a.png"]),
        (1, ["shm-get", "other", "/dev/full", "--tensor", "x"]),
        (1, ["shm-put", "other", clip]),
        (1, ["shm-put", "new", clip, "--shape", "3"]),
        (3, ["shm-put", "--audio", "whisper", tmp_path / "absent.wav", clip]),
        (2, ["shm-put", "--audio", "whisper", clip, "--ttl", "5"]),
        (2, ["shm-rm"]),
        (2, ["shm-rm", "--prefix", ""]),
        (3, ["shm-rm", "absent", "[a,b]"]),
        (0, ["shm-rm", "-f", "absent", "--prefix", "req/"]),
    ]:
        assert daemon.tool(*command).returncode == status, command
    assert [key[:7] for key in client.list()] == ["@audio/", "other"]
    daemon.stop()
    assert daemon.tool("shm-rm", "other").returncode == 4


def test_a_pt_name_is_raw_bytes_and_says_so(daemon, tmp_path):
    (tmp_path / "a.pt").write_bytes(b"abc")
    for result in (
        daemon.tool("shm-put", "a", tmp_path / "a.pt"),
        daemon.tool("shm-get", "a", tmp_path / "b.PT"),
    ):
        assert result.returncode == 0 and "is treated as raw bytes" in result.stderr
    assert daemon.tool("shm-get", "a", tmp_path / "c.pt", "--format", "raw").stderr == ""


def test_complex_numbers_and_metadata_alone(daemon, client, tmp_path):
    np.save(tmp_path / "a.npy", np.array([1 + 2j], ">c16"))
    assert daemon.tool("shm-put", "a", tmp_path / "a.npy").returncode == 0
    assert daemon.tool("shm-get", "a", tmp_path / "b.npy").returncode == 0
    assert np.load(tmp_path / "b.npy").tolist() == [1 + 2j]
    assert "safetensors has no complex128" in daemon.tool("shm-get", "a", tmp_path / "a.safetensors").stderr
    client.put("note", meta={"a": 1})
    assert "only metadata" in daemon.tool("shm-get", "note", tmp_path / "note.npy").stderr


def test_get_replaces_a_file_whole_or_not_at_all(daemon, client, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    client.put("a", np.ones(4 << 20, np.uint8))
    file, link = tmp_path / "old.bin", tmp_path / "link.bin"
    file.write_bytes(b"old")
    file.chmod(0o600)
    link.symlink_to(file.name)
    for target in (link, tmp_path / "new.bin"):
        assert "File too large" in daemon.tool("shm-get", "a", target, preexec_fn=limit_file_size).stderr
    assert sorted(tmp_path.iterdir()) == [link, file] and file.read_bytes() == b"old"

    with file.open("rb") as reader:
        daemon.tool("shm-get", "a", link, check=True)
        assert reader.read() == b"old"
    assert link.is_symlink() and (file.stat().st_size, file.stat().st_mode & 0o777) == (4 << 20, 0o600)
    with file.open("wb+") as redirected:
        daemon.tool("shm-get", "a", "/dev/stdout", capture_output=False, stdout=redirected, check=True)
        assert len(redirected.read()) == 4 << 20


def test_frames_are_drawn_alike_in_both_layouts(daemon, client, tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (5, 3, 40, 900), np.uint8)
    for key, array in {"first": frames, "last": frames.transpose(0, 2, 3, 1)}.items():
        client.put(key, array)
        daemon.tool("shm-get", key, "--png", tmp_path / f"{key}.png", check=True)
    assert (tmp_path / "first.png").read_bytes() == (tmp_path / "last.png").read_bytes()
