"""Sound in real servers of Qwen2-Audio, with and without the variable."""

import signal

import pytest

from servers import sound_models
from support.ffmpeg import ffmpeg
from tests.sglang.media_servers import assert_equal, pair_of, part


@pytest.fixture(scope="module")
def pair(lasting_daemon, tmp_path_factory):
    model = sound_models.qwen_audio(tmp_path_factory.mktemp("qwen"))
    with pair_of(model, tmp_path_factory.mktemp("servers"), lasting_daemon.start().socket) as pair:
        yield pair


def sound(path, options="", seconds=2.345):
    """Noise on the left, and a tone on the right."""
    sources = (f"anoisesrc=d={seconds}:r=48000:seed=1:a=0.3", f"sine=440:d={seconds}:r=48000")
    inputs = [word for source in sources for word in ("-f", "lavfi", "-i", source)]
    ffmpeg(*inputs, "-filter_complex", "amerge", *options.split(), path)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.wav", "-ar 16000 -ac 1"),
        ("mono.wav", "-ar 44100 -ac 1"),
        ("stereo.wav", "-ar 44100"),
        ("unresampled.wav", "-ar 16000"),
        ("surround.wav", "-ar 16000 -ac 6"),
        ("telephone.wav", "-ar 8000 -c:a pcm_mulaw"),
        ("floats.wav", "-c:a pcm_f32le"),
        ("mono.mp3", "-ar 22050 -ac 1"),
        *((f"stereo.{suffix}", "") for suffix in ("mp3", "flac", "ogg", "opus", "aac", "aiff")),
    ],
)
def test_a_clip_is_decoded_once_by_the_daemon(pair, tmp_path, name, options):
    clip = part("audio", sound(tmp_path / name, options).read_bytes())
    assert [pair.assert_alike(clip) for _ in range(2)] == [{"audio miss": 1}, {"audio hit": 1}]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("surround.wav", "-ac 6"),
        ("centre and bass.wav", "-channel_layout FC+LFE"),
        *((f"stereo.{suffix}", "") for suffix in ("m4a", "webm", "wma")),
    ],
)
def test_what_the_daemon_would_read_differently_is_left_to_sglang(pair, tmp_path, name, options):
    clip = part("audio", sound(tmp_path / name, options).read_bytes())
    assert pair.assert_alike(clip) == {"audio fallback": 1}


def test_a_path_and_a_clip_that_the_model_cuts(pair, tmp_path):
    assert pair.assert_alike(part("audio", str(sound(tmp_path / "long.flac", seconds=33)))) == {
        "audio miss": 1
    }


def test_a_damaged_or_bad_file_is_sglangs(pair, tmp_path):
    whole = sound(tmp_path / "cut.wav").read_bytes()
    assert pair.assert_alike(part("audio", whole[: len(whole) // 2])) == {"audio fallback": 1}
    for file in (b"no sound", str(tmp_path / "absent.wav")):
        assert_equal(*pair.refusals(part("audio", file)))


def test_sglang_decodes_while_the_daemon_is_dead(pair, lasting_daemon, tmp_path):
    lasting_daemon.stop(signal.SIGKILL)
    try:
        clip = part("audio", sound(tmp_path / "clip.wav", seconds=1).read_bytes())
        assert pair.assert_alike(clip) == {"audio fallback": 1}
    finally:
        lasting_daemon.start()
