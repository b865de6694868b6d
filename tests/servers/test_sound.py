"""vLLM's renderer gives its engine the same for sound, with and without the daemon."""

import asyncio
import base64
import contextlib
import io
import itertools
import threading
from unittest import mock

import numpy as np
import pytest
import torch
import torchaudio
from vllm.entrypoints.speech_to_text.base import serving
from vllm.multimodal.media import MEDIA_CONNECTOR_REGISTRY, audio
from vllm.multimodal.media.base import MediaDecodedBudget

import shmtensor
from audio.sounds import encode, noise, speech, wav_bytes
from servers import faults, sound_models
from servers.chats import about, about_sounds, data_url
from servers.renderers import Renderer, tensors_of
from shmtensor._serving import link as _link
from shmtensor.vllm import _waveforms
from support.ffmpeg import ffmpeg
from support.processes import eventually

TOLERANCE = 1e-4
PICTURE = ("-f", "lavfi", "-i", "testsrc=d=1.2:s=64x48")
FILES = [
    ("a.wav",),
    ("mono16.wav", "-ac", 1, "-ar", 16000),
    ("phone.wav", "-ac", 1, "-ar", 8000, "-c:a", "pcm_mulaw"),
    ("six.flac", "-ac", 6, "-ar", 48000),
    ("a.mp3",),
    ("a.ogg",),
    ("a.webm",),
    ("a.m4a",),
    ("film.mp4", *PICTURE),
]
seeds = itertools.count(1)


def new_wav(frames=50_011, channels=2, rate=44100):
    return wav_bytes(noise(frames, channels, next(seeds)), rate)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    made = [
        encode(folder / name, noise(50_011, 2, next(seeds)), *options, rate=44100) for name, *options in FILES
    ]
    ffmpeg("-i", speech(folder / "speech16.wav"), "-ar", 44100, "-ac", 2, folder / "speech.flac")
    return {path.name: path for path in [*made, folder / "speech.flac"]}


@pytest.fixture(scope="module")
def running(lasting_daemon):
    lasting_daemon.start()
    return lasting_daemon


def both_for(model, daemon, **options):
    options |= {"dtype": "float32"}
    return Renderer(model, daemon.socket, **options), Renderer(model, **options)


@pytest.fixture(scope="module")
def both(qwen_audio, running, files):
    return both_for(qwen_audio, running, allowed_local_media_path=str(files["a.wav"].parent))


@pytest.fixture
def ours(both, running):
    for renderer in both:
        renderer.inner.clear_mm_cache()
    return both[0]


@pytest.fixture
def stock(both):
    return both[1]


@contextlib.contextmanager
def watching_vllm():
    """Gives a list, which gets the name of each slow step that is not left to the daemon."""
    steps = []

    def noting(owner, name):
        own = getattr(owner, name)
        return mock.patch.object(
            owner, name, lambda *given, **more: steps.append(name) or own(*given, **more)
        )

    with (
        noting(audio, "load_audio_torchcodec"),
        noting(audio, "load_audio_soundfile"),
        noting(torch.nn.functional, "conv1d"),
        noting(torch, "stft"),
    ):
        yield steps


def assert_near(ours, theirs, tolerance=TOLERANCE):
    assert ours["prompt_token_ids"] == theirs["prompt_token_ids"]
    assert ours["mm_placeholders"] == theirs["mm_placeholders"]
    assert all(tensors_of(theirs)["audio"])
    torch.testing.assert_close(tensors_of(ours), tensors_of(theirs), rtol=0, atol=tolerance)


def assert_prepared_by_the_daemon(ours, stock, chat, **settings):
    with watching_vllm() as steps:
        prompt = ours.served(chat, **settings)
    assert steps == []
    assert_near(prompt, stock.served(chat, **settings))


def test_torchaudios_resamplers(running):
    client = running.client()
    for rate, new_rate in [(44100, 16000), (48000, 16000), (8000, 16000), (22050, 24000), (11025, 16000)]:
        for length in (1, 441, 100_003):
            samples = torch.from_numpy(noise(length)[:, 0] / np.float32(32768))
            for name, theirs in [
                ("torchaudio", torchaudio.transforms.Resample(rate, new_rate)(samples)),
                ("torchaudio-functional", torchaudio.functional.resample(samples, rate, new_rate)),
            ]:
                sound = client.audio(samples, "waveform", rate=rate, sampling_rate=new_rate, resampler=name)
                torch.testing.assert_close(sound["input_values"].torch(), theirs, rtol=0, atol=3e-7)
    # It counts in float32, which makes this clip one sample shorter than the exact ceiling.
    samples = torch.zeros(1_000_064)
    theirs = torchaudio.transforms.Resample(44100, 16000)(samples)
    sound = client.audio(samples, "waveform", rate=44100, resampler="torchaudio")
    assert sound["input_values"].shape == theirs.shape == (362_835,)


def test_ordinary_and_awkward_files(ours, stock, files):
    contents = [path.read_bytes() for path in files.values()]
    assert_prepared_by_the_daemon(ours, stock, about_sounds(*contents, new_wav(31 * 8000, 1, 8000)))


def test_the_other_ways_to_give_a_file(ours, stock, files):
    part = {"data": base64.b64encode(new_wav()).decode(), "format": "wav"}
    assert_prepared_by_the_daemon(
        ours, stock, [{"role": "user", "content": [{"type": "input_audio", "input_audio": part}]}]
    )
    assert_prepared_by_the_daemon(ours, stock, about("audio", files["a.mp3"].as_uri()))
    assert_prepared_by_the_daemon(ours, stock, about("audio", data_url("audio/wav", new_wav()), uuid="mine"))
    assert (
        ours.served(about("audio", None, uuid="mine"))["mm_hashes"]
        == stock.served(about("audio", None, uuid="mine"))["mm_hashes"]
    )


def test_the_offline_way_and_a_caller_who_unpacks_the_pair(ours, stock):
    chat = about_sounds(new_wav(), new_wav())
    with watching_vllm() as steps:
        prompt = ours.offline(chat)
    assert steps == []
    assert_near(prompt, stock.offline(chat))
    url = data_url("audio/wav", new_wav())
    samples, rate = MEDIA_CONNECTOR_REGISTRY.load("shmtensor").fetch_audio(url)
    assert rate == 44100 and np.array_equal(
        samples, MEDIA_CONNECTOR_REGISTRY.load("http").fetch_audio(url)[0]
    )


def test_samples_that_the_caller_has_decoded(ours, stock):
    mono, stereo = (noise(30_000, channels, next(seeds)).T.squeeze() / 32768 for channels in (1, 2))
    sounds = [(mono, 44100), (stereo.astype(np.float32), 22050.0), (mono, 16000), mono[1:].astype(np.float32)]
    prompt = {"prompt": "<|audio_bos|><|AUDIO|><|audio_eos|>" * 4, "multi_modal_data": {"audio": sounds}}
    with watching_vllm() as steps:
        (prepared,) = ours.inner.render_cmpl([dict(prompt)])
    assert steps == []
    assert_near(prepared, stock.inner.render_cmpl([dict(prompt)])[0])


def test_soundfile_as_vllms_decoder(ours, stock, files):
    settings = {"media_io_kwargs": {"audio": {"audio_backend": "soundfile"}}}
    contents = [files[name].read_bytes() for name in ("a.wav", "a.mp3", "a.ogg", "speech.flac")]
    assert_prepared_by_the_daemon(ours, stock, about_sounds(*contents), **settings)


def test_what_vllm_has_cached_is_not_decoded_even_without_the_daemon(ours, stock, running):
    old, new = new_wav(), new_wav()
    first = ours.served(about_sounds(old))
    before = running.client().stats()
    second = ours.served(about_sounds(old, new))
    after = running.client().stats()
    assert (after["cache_hits"], after["cache_misses"]) == (before["cache_hits"], before["cache_misses"] + 1)
    assert (
        second["mm_hashes"]["audio"][0] == first["mm_hashes"]["audio"][0] != second["mm_hashes"]["audio"][1]
    )
    with running.paused(), watching_vllm() as steps:
        again = ours.served(about_sounds(new, old))
    assert (
        steps == [] and again["prompt_token_ids"] == stock.served(about_sounds(new, old))["prompt_token_ids"]
    )


def test_a_file_that_vllm_has_dropped_comes_from_the_daemons_cache(ours, stock, running):
    chat, client = about_sounds(new_wav(), new_wav()), running.client()
    ours.served(chat)
    ours.inner.clear_mm_cache()
    before = client.stats()
    assert_prepared_by_the_daemon(ours, stock, chat)
    after = client.stats()
    assert (after["cache_hits"], after["cache_misses"]) == (before["cache_hits"] + 2, before["cache_misses"])


def test_clips_are_asked_for_side_by_side_and_hold_no_other_request_up(ours):
    cached = about_sounds(new_wav())
    ours.served(cached)
    both_have_asked, may_go_on, ask = threading.Barrier(3), threading.Event(), shmtensor.Client.audio

    def held(*given, **more):
        both_have_asked.wait(60)
        assert may_go_on.wait(60)
        return ask(*given, **more)

    async def overtake():
        slow = asyncio.create_task(ours.serve(about_sounds(new_wav(), new_wav())))
        await asyncio.to_thread(both_have_asked.wait, 60)
        await asyncio.wait_for(ours.serve(cached), 60)
        may_go_on.set()
        await slow

    with ours.chosen(), mock.patch.object(shmtensor.Client, "audio", held), watching_vllm() as steps:
        asyncio.run(overtake())
    assert steps == []


def test_what_is_not_reproduced_is_left_to_vllm(ours, stock, tmp_path):
    whole, unusual = new_wav(), encode(tmp_path / "a.au", noise(9000, 2), rate=44100)
    for content in (whole[:100_000], new_wav() + bytes(3000), unusual.read_bytes()):
        with watching_vllm() as steps:
            prompt = ours.served(about_sounds(content))
        assert steps.count("load_audio_torchcodec") == steps.count("conv1d") == 1
        assert_near(prompt, stock.served(about_sounds(content)))


def test_what_is_never_reproduced_is_told_once(ours, warnings):
    with mock.patch.object(_link, "_SECONDS_BETWEEN_WARNINGS", 0):
        for _ in range(2):
            ours.served(about_sounds(new_wav()), media_io_kwargs={"audio": {"audio_backend": "pyav"}})
    assert len(warnings) == 1 and "torchcodec or soundfile" in warnings[0]


def assert_same_error(ours, stock, chat, text):
    errors = []
    for renderer in (ours, stock):
        with pytest.raises(Exception, match=text) as caught:
            renderer.served(chat)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def test_bad_files_get_vllms_errors(ours, stock, tmp_path):
    ffmpeg(*PICTURE, tmp_path / "silent.mp4")
    silent = (tmp_path / "silent.mp4").read_bytes()
    for content in (b"RIFF\0\0\0\0WAVE" + bytes(99), b"no sound", silent):
        assert_same_error(ours, stock, about_sounds(new_wav(), content), "Invalid or corrupted|audio stream")
    assert_same_error(ours, stock, about_sounds(new_wav(100)), "too short")
    assert_same_error(ours, stock, about("audio", (tmp_path / "silent.mp4").as_uri()), "must be a subpath")
    with pytest.raises(ValueError, match="audio stream"):  # by which vLLM learns that a video is silent
        asyncio.run(
            MEDIA_CONNECTOR_REGISTRY.load("shmtensor").fetch_audio_async(data_url("video/mp4", silent))
        )


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("VLLM_MAX_AUDIO_DECODE_DURATION_S", 7, "maximum allowed duration"),
        ("VLLM_MAX_AUDIO_DECODE_BYTES", 500_000, "VLLM_MAX_AUDIO_DECODE_BYTES"),
        ("VLLM_MAX_AUDIO_CLIP_FILESIZE_MB", 0.2, "Maximum file size"),
    ],
)
def test_vllms_limits_on_a_file(ours, stock, name, value, text):
    with mock.patch(f"vllm.envs.{name}", value):
        assert_same_error(ours, stock, about_sounds(new_wav(8 * 8000, 2, 8000)), text)
        assert_prepared_by_the_daemon(ours, stock, about_sounds(new_wav(4 * 8000, 2, 8000)))


def test_vllms_limit_on_a_request_counts_cached_clips_too(ours, stock):
    clips = [new_wav(10_000, 1) for _ in range(3)]
    with mock.patch("vllm.envs.VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES", 100_000):
        assert_same_error(ours, stock, about_sounds(*clips), "VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES")
        assert_prepared_by_the_daemon(ours, stock, about_sounds(*clips[:2]))
        assert_prepared_by_the_daemon(ours, stock, about_sounds(clips[2]))
        assert_same_error(ours, stock, about_sounds(*clips), "VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES")


def test_a_clip_is_charged_alike_whoever_read_it_first(ours):
    def charge_of(connector, content):
        budget = MediaDecodedBudget()
        reader = MEDIA_CONNECTOR_REGISTRY.load(connector, decoded_budget=budget)
        asyncio.run(reader.fetch_audio_async(data_url("audio/wav", content)))
        return budget.used

    for content in (new_wav(), new_wav() + bytes(3000)):  # vLLM reads the second
        assert [charge_of("shmtensor", content) for _ in range(2)] == [charge_of("http", content)] * 2


def test_a_clip_beyond_what_its_request_has_left_is_not_decoded(ours, stock, running):
    before = running.client().list()
    with mock.patch("vllm.envs.VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES", 100_000):
        assert_same_error(ours, stock, about_sounds(new_wav()), "VLLM_MAX_")
    assert running.client().list() == before


@pytest.mark.parametrize("decoders", [("torchcodec", "soundfile"), ("soundfile",)])
def test_a_transcriptions_samples(ours, files, decoders):
    """Without FFmpeg for torchcodec, vLLM takes soundfile and PyAV."""
    call = {"sr": 16000, "mono": True, "max_duration_s": 600, "max_decode_bytes": 1 << 28}
    readable = [
        path for path in files.values() if len(decoders) > 1 or path.suffix not in (".webm", ".m4a", ".mp4")
    ]
    with (
        mock.patch.object(_waveforms, "usable_decoders", lambda: decoders),
        mock.patch.object(audio, "AudioDecoder", audio.AudioDecoder if len(decoders) > 1 else None),
    ):
        for content in [*(path.read_bytes() for path in readable), new_wav(50_012), new_wav(50_013)]:
            with watching_vllm() as steps:
                samples, rate = serving.load_audio(io.BytesIO(content), **call)
            theirs, their_rate = audio.load_audio(io.BytesIO(content), **call)
            assert steps == [] and (samples.shape, rate) == (theirs.shape, their_rate)
            np.testing.assert_allclose(samples, theirs, rtol=0, atol=1e-6)


@pytest.mark.parametrize("fault", [faults.full, faults.killed])
def test_a_fault_of_the_daemon(ours, stock, running, fault):
    chat = about_sounds(new_wav())
    with fault(running):
        assert_near(ours.served(chat), stock.served(chat), tolerance=0)

    def uses_the_daemon():
        with watching_vllm() as steps:
            ours.served(about_sounds(new_wav()))
        return steps == []

    eventually(uses_the_daemon)


@pytest.mark.parametrize(
    ("make", "options", "left"),
    [
        (lambda folder: sound_models.qwen_omni(folder, "Qwen2_5Omni", chunk_length=300), {}, []),
        (lambda folder: sound_models.qwen_omni(folder, "Qwen3OmniMoe"), {}, []),
        (sound_models.granite_speech, {}, ["stft"]),
        (sound_models.qwen_audio, {"mm_processor_cache_gb": 0}, []),
        (sound_models.qwen_audio, {"runner": "pooling", "convert": "embed"}, []),
    ],
    ids=["Qwen2.5-Omni", "Qwen3-Omni", "Granite Speech", "no cache", "pooling"],
)
def test_other_models_and_settings(running, tmp_path, make, options, left):
    """These come last, because each takes the place of the module's plug-in."""
    ours, stock = both_for(make(tmp_path), running, max_model_len=2048, **options)
    chat = about_sounds(new_wav())
    with watching_vllm() as steps:
        prompt = ours.offline(chat) if "runner" in options else ours.served(chat)
    assert steps == left
    assert_near(prompt, stock.served(chat))
