"""Images and video in real servers of Qwen2.5-VL, with and without the variable."""

import concurrent.futures
import functools
import http.server
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import shmtensor
from servers import pictures, tiny_models
from support.processes import eventually
from tests.sglang.media_servers import assert_equal, pair_of, part
from video.clips import H264, HEVC, make_clip, make_idling_clip

image, video = functools.partial(part, "image"), functools.partial(part, "video")


@pytest.fixture(scope="module")
def daemon(lasting_daemon):
    return lasting_daemon.start()


@pytest.fixture(scope="module")
def allowed(tmp_path_factory):
    return tmp_path_factory.mktemp("allowed")


@pytest.fixture(scope="module")
def pair(daemon, allowed, tmp_path_factory):
    model = tiny_models.qwen_vl(tmp_path_factory.mktemp("qwen"))
    flags = {"allowed_local_media_paths": str(allowed), "allow_private_media_hosts": True}
    flags["mm_process_config"] = {"video": {"min_pixels": 3136, "max_pixels": 20_000, "fps": 3}}
    with pair_of(model, tmp_path_factory.mktemp("servers"), daemon.socket, **flags) as pair:
        yield pair


def test_ordinary_images_are_prepared_once_by_the_daemon(pair):
    for name, file in pictures.ordinary(1).items():
        outcomes = ["fallback"] * 2 if "clear colour" in name else ["miss", "hit"]
        assert [pair.assert_alike(image(file)) for _ in outcomes] == [{f"image {o}": 1} for o in outcomes], (
            name
        )
    assert not pair.ours.server.warnings()


def test_awkward_images_give_sglangs_tensors(pair):
    files = pictures.awkward(2)
    del files["PNG with a changed byte"]
    counted = {name: pair.assert_alike(image(file)) for name, file in files.items()}
    for name in ("CMYK JPEG", "16-bit PNG", "JPEG with odd EXIF", "animated GIF", "turned TIFF"):
        assert counted[name] == {"image fallback": 1}, name


def test_a_photo_that_is_shrunk_and_has_megabytes_of_patches(pair):
    assert pair.assert_alike(image(pictures.jpeg(3, (1500, 1100)))) == {"image miss": 1}


def test_the_answer_depends_on_the_pixels_that_the_scheduler_gets(pair):
    """Or equal answers would say nothing about the segments in which those travel."""
    assert len({pair.ours.ask(image(pictures.jpeg(seed)))["answer"] for seed in range(10, 16)}) > 1


def test_a_request_may_mix_all_kinds(pair, tmp_path):
    files = [pictures.jpeg(4), pictures.awkward(4)["CMYK JPEG"], pictures.jpeg(5, (90, 300))]
    clip = make_clip(tmp_path / "clip.mp4", frames=33).read_bytes()
    counted = pair.assert_alike(*map(image, files), video(clip))
    assert counted == {"image miss": 2, "image fallback": 1, "video miss": 1}


def test_requests_at_the_same_time_get_their_own_tensors(pair):
    parts = [image(pictures.jpeg(20 + number % 6)) for number in range(12)]
    with concurrent.futures.ThreadPoolExecutor(6) as threads:
        ours = list(threads.map(pair.ours.ask, parts))
    for seen, each in zip(ours, parts, strict=True):
        assert_equal(seen["items"], pair.stock.ask(each)["items"])


def test_a_bad_image_is_refused_for_sglangs_reason(pair):
    for file in (*pictures.bad().values(), pictures.awkward()["PNG with a changed byte"]):
        ours, stock = pair.refusals(image(file))
        assert ours.rpartition(">: ")[2] == stock.rpartition(">: ")[2]
        assert "Could not decode image" in ours


def test_sglang_decides_which_files_may_be_read(pair, allowed, tmp_path):
    for folder in (allowed, tmp_path):
        (folder / "photo.jpg").write_bytes(pictures.jpeg(6))
        make_clip(folder / "clip.mp4", frames=34)
    for kind, name in (("image", "photo.jpg"), ("video", "clip.mp4")):
        assert pair.assert_alike(part(kind, f"file://{allowed / name}")) == {f"{kind} miss": 1}
        ours, stock = pair.refusals(part(kind, f"file://{tmp_path / name}"))
        assert ours == stock


def test_a_url_is_fetched_once_whoever_decodes_it(pair):
    files, asked = {"/ours": pictures.jpeg(7), "/theirs": pictures.awkward(7)["CMYK JPEG"]}, []

    class Files(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(files[self.path])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Files) as web:
        threading.Thread(target=web.serve_forever).start()
        try:
            counted = pair.assert_alike(
                *(image(f"http://127.0.0.1:{web.server_port}{name}") for name in files)
            )
        finally:
            web.shutdown()
    assert counted == {"image miss": 1, "image fallback": 1}
    assert sorted(asked) == sorted([*files] * 2)  # by each of the two servers


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("h264.mp4", H264, "320x180"),
        ("unresized.mp4", H264, "112x84"),
        ("hevc.mkv", HEVC, "160x96"),
        ("vp9.webm", "-c:v libvpx-vp9 -deadline realtime", "202x114"),
        ("bt709.mp4", f"{H264} -colorspace bt709 -color_range pc", "854x480"),
    ],
)
def test_a_video_is_decoded_once_by_the_daemon(pair, daemon, tmp_path, name, options, size):
    clip = video(make_clip(tmp_path / name, options, size=size).read_bytes())
    assert pair.assert_alike(clip) == {"video miss": 1}
    with daemon.client() as client:
        before = client.stats()["cache_misses"]
        assert pair.assert_alike(clip) == {"video hit": 1}
        assert client.stats()["cache_misses"] == before


def test_a_variable_rate_gives_sglangs_frames(pair, tmp_path):
    assert pair.assert_alike(video(make_idling_clip(tmp_path / "idling.mp4").read_bytes())) == {
        "video miss": 1
    }


def test_a_video_that_torchcodec_reads_differently_is_left_to_it(pair, tmp_path):
    clip = make_clip(tmp_path / "deep.mp4", "-c:v libx264 -pix_fmt yuv420p10le").read_bytes()
    assert [pair.assert_alike(video(clip)) for _ in range(2)] == [{"video fallback": 1}] * 2
    assert sum("not 8-bit YUV" in line for line in pair.ours.server.warnings()) == 1
    ours, stock = pair.refusals(video(b"no video"))
    assert ours == stock


def new_media(seed, folder):
    return image(pictures.jpeg(seed)), video(make_clip(folder / f"{seed}.mp4", frames=seed).read_bytes())


BY_SGLANG = {"image fallback": 1, "video fallback": 1}


def wait_for_daemon(pair):
    seeds = iter(range(1000, 2000))
    eventually(lambda: pair.assert_alike(image(pictures.jpeg(next(seeds)))).keys() != {"image fallback"}, 120)


def test_sglang_does_the_work_while_the_pool_is_full(pair, daemon, tmp_path):
    with daemon.client() as client:
        keys = []
        for size in (8 << 20, 1 << 20, 1 << 16):
            with pytest.raises(shmtensor.Full):
                while True:
                    client.put(f"filler/{len(keys)}", np.zeros(size, np.uint8), timeout=0)
                    keys.append(f"filler/{len(keys)}")
        try:
            assert pair.assert_alike(*new_media(40, tmp_path)) == BY_SGLANG
        finally:
            for key in keys:
                client.remove(key)


def test_sglang_does_the_work_while_the_daemon_is_stopped_or_dead(pair, daemon, tmp_path):
    with daemon.paused():
        assert pair.assert_alike(*new_media(41, tmp_path)) == BY_SGLANG
    wait_for_daemon(pair)
    daemon.stop(signal.SIGKILL)
    assert pair.assert_alike(*new_media(42, tmp_path)) == BY_SGLANG
    daemon.start()
    wait_for_daemon(pair)
    assert pair.assert_alike(*new_media(43, tmp_path)) == {"image miss": 1, "video miss": 1}


def test_no_segment_and_no_lease_is_left(pair, daemon, tmp_path):
    pair.assert_alike(*new_media(44, tmp_path))
    name = pair.ours.ask(image(pictures.jpeg(8)))["segments"][0]
    assert name.startswith("sgl_shm_mm_")
    assert not Path("/dev/shm", name).exists()
    with daemon.client() as client:
        for key in client.list():
            client.remove(key)
        eventually(lambda: client.stats()["reserved_bytes"] == 0)
