"""Qwen3-VL, whose images SGLang prepares apart from the prompt, here with its own cache of them."""

import pytest

from servers import pictures
from tests.sglang import media_models
from tests.sglang.media_servers import pair_of, part
from video.clips import make_clip


@pytest.fixture(scope="module")
def pair(lasting_daemon, tmp_path_factory):
    model = media_models.qwen3_vl(tmp_path_factory.mktemp("qwen"))
    socket, folder = lasting_daemon.start().socket, tmp_path_factory.mktemp("servers")
    with pair_of(model, folder, socket, mm_preprocess_cache_size_mb=2) as pair:
        yield pair


def test_images_give_sglangs_tensors_and_identities(pair):
    files = pictures.ordinary(1)
    del files["PNG with a clear colour"]
    assert pair.assert_alike(*(part("image", file) for file in files.values())) == {"image miss": len(files)}
    assert pair.assert_alike(part("image", pictures.awkward(1)["CMYK JPEG"])) == {"image fallback": 1}
    assert not pair.ours.server.warnings()


def test_the_daemon_is_asked_only_for_what_sglangs_cache_lacks(pair):
    small, large = (part("image", pictures.jpeg(2, size)) for size in ((90, 70), (800, 600)))
    assert [pair.assert_alike(small) for _ in range(2)] == [{"image miss": 1}, {}]
    assert [pair.assert_alike(large) for _ in range(2)] == [{"image miss": 1}, {"image hit": 1}]


def test_a_bad_image_gets_sglangs_error(pair):
    for file in pictures.bad().values():
        ours, stock = pair.refusals(part("image", pictures.jpeg(3)), part("image", file))
        assert ours.partition("<_io")[0] == stock.partition("<_io")[0]  # which has an address


def test_a_video_gives_sglangs_tensors_and_times(pair, tmp_path):
    clip = part("video", make_clip(tmp_path / "clip.mp4", frames=100).read_bytes())
    assert [pair.assert_alike(clip) for _ in range(2)] == [{"video miss": 1}, {"video hit": 1}]
    assert pair.assert_alike(clip, part("image", pictures.jpeg(4))) == {"video hit": 1, "image miss": 1}
