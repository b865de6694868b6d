"""What is over a limit is refused before it is copied, converted or hashed. Each input here is small, and the
work on it would not fit into memory or would take hours."""

import io

import numpy as np
import pytest
from PIL import Image

import shmtensor
from precompute.datasets import failures, precompute
from support.processes import script


def zeros(shape, dtype=np.uint8):
    return np.broadcast_to(dtype(0), shape)


def doubled(leaf):
    for _ in range(50):
        leaf = [leaf, leaf]
    return leaf


@pytest.fixture
def huge_file(tmp_path):
    with open(tmp_path / "huge.png", "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        file.truncate(8 << 40)
    return tmp_path / "huge.png"


def test_an_image_file_is_not_hashed(client, huge_file, tmp_path):
    with pytest.raises(shmtensor.BadMedia, match=r"has 8\.0 TiB; the limit is 2\.0 GiB"):
        client.image(huge_file, "qwen2-vl", timeout=60)
    precompute("image", tmp_path, "--disk", tmp_path / "disk", "--report-dir", tmp_path, status=1)
    assert "the limit is 2.0 GiB" in failures(tmp_path)[str(huge_file)]


def test_an_image_file_is_not_copied(daemon, huge_file):
    code = """
        import mmap, resource
        client = shmtensor.Client(sys.argv[1])
        with open(sys.argv[2], "rb") as file:
            mapped = mmap.mmap(file.fileno(), 3 << 30, prot=mmap.PROT_READ)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))  # the copy is a file in memory
        for call, source in [(client.video, [sys.argv[2]]), (client.video, [mapped]), (client.image, mapped)]:
            try:
                call(source, "qwen2-vl")
            except shmtensor.BadMedia as error:
                print(error)
    """
    with script(code, daemon.socket, huge_file) as child:
        assert child.stdout.read().splitlines() == [
            "image 0 of the list: the image file has 8.0 TiB; the limit is 2.0 GiB",
            "image 0 of the list: the image file has 3.0 GiB; the limit is 2.0 GiB",
            "the image file has 3.0 GiB; the limit is 2.0 GiB",
        ]


def test_a_pil_image_is_not_decoded(client, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    image = Image.open(io.BytesIO(b"P5 900000 900000 255\n"))
    with pytest.raises(shmtensor.BadMedia, match="the image is 900000x900000"):
        client.image(image, "qwen2-vl")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda client: client.image(zeros((10**6, 10**6, 3)), "qwen2-vl"),
            "the limits are 210000000 pixels",
        ),
        (lambda client: client.video(zeros((10**10, 4, 4, 3)), "qwen2-vl"), "from 1 to 65536 are allowed"),
        (lambda client: client.video(b"", "qwen2-vl", indices=zeros(10**12)), "the limit is 65536"),
        (lambda client: client.audio(zeros(10**12, np.int16), "whisper", rate=8000), "the limit is 4 GiB"),
        (lambda client: client.audio(zeros((999, 10**6), np.int16), "whisper", rate=8000), "limit is 256"),
        (lambda client: client.put("a", zeros(1 << 41)), "the limit is 1 TiB"),
        (lambda client: client.put("a", [zeros(1 << 39)] * 1025), "up to 1024 tensors"),
        (lambda client: client.put("a", doubled(zeros(1))), "up to 1024 tensors"),
        (lambda client: client.put("a", doubled(None)), "the limit of 524288"),
        (lambda client: client.put("a", zeros(1), meta={"a": doubled(0)}), "the limit is 1048576"),
        (lambda client: client.put("a", zeros(1), meta={"a": zeros(10**12)}), "the limit is 1048576"),
    ],
)
def test_arrays_and_containers_are_not_expanded(client, call, message):
    with pytest.raises((shmtensor.InvalidArgument, shmtensor.BadMedia), match=message):
        call(client)
