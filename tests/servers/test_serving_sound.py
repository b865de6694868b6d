"""A real `vllm serve` answers about sound as stock vLLM does, in chats and in transcriptions."""

import base64
import contextlib
import itertools
import subprocess

import numpy as np
import pytest
import requests
from vllm import SamplingParams

from audio.sounds import encode, noise, wav_bytes
from servers import faults
from servers.chats import about_sounds
from servers.engines import ONE_TOKENIZER_THREAD, encoder_connector, engine, serving
from support.ffmpeg import ffmpeg
from support.processes import eventually

OPTIONS = {"skip_mm_profiling": True, "dtype": "float32"}
WHISPER_OPTIONS = {
    **OPTIONS,
    **ONE_TOKENIZER_THREAD,
    "max_model_len": 448,
    "kv_cache_memory_bytes": 128 << 20,
}
TOKENS = 3
seeds = itertools.count(1)


@pytest.fixture(scope="module")
def daemon(lasting_daemon):
    lasting_daemon.start()
    return lasting_daemon


def serving_with(daemon, model, log, **options):
    variables = {"VLLM_MEDIA_CONNECTOR": "shmtensor", "SHMTENSOR_SOCKET": daemon.socket}
    return serving(model, log, variables, **options)


@contextlib.contextmanager
def counting(server, **expected):
    before = server.counts("audio")
    yield
    assert server.counts("audio") - before == expected, server.warnings()


def new_wav():
    return wav_bytes(noise(20_000, 2, next(seeds)), 44100)


def assert_answers_as_stock(server, stock, chat):
    reply = server.post(
        "/v1/chat/completions", messages=chat, max_tokens=TOKENS, return_token_ids=True, logprobs=True
    )
    (expected,) = stock.chat(
        chat, SamplingParams(temperature=0, max_tokens=TOKENS, logprobs=0), use_tqdm=False
    )
    (ours,), (theirs,) = reply["choices"], expected.outputs
    assert (reply["prompt_token_ids"], ours["token_ids"]) == (
        expected.prompt_token_ids,
        list(theirs.token_ids),
    )
    total = sum(token["logprob"] for token in ours["logprobs"]["content"])
    assert total == pytest.approx(theirs.cumulative_logprob, abs=1e-3)
    return total


def test_chats(qwen_audio, daemon, tmp_path):
    names = ("a.wav", "a.mp3", "a.flac")
    files = [
        encode(tmp_path / name, noise(20_000, 2, next(seeds)), rate=44100).read_bytes() for name in names
    ]
    part = {
        "type": "input_audio",
        "input_audio": {"data": base64.b64encode(new_wav()).decode(), "format": "wav"},
    }
    with (
        serving_with(
            daemon, qwen_audio, tmp_path / "log", ec_transfer_config=encoder_connector(), **OPTIONS
        ) as server,
        engine(qwen_audio, **OPTIONS) as stock,
    ):
        with counting(server, miss=4, hit=2):
            chats = [
                *map(about_sounds, files),
                about_sounds(*files[:2]),
                [{"role": "user", "content": [part]}],
            ]
            likelihoods = [assert_answers_as_stock(server, stock, chat) for chat in chats]
        assert np.diff(sorted(likelihoods)).min() > 2e-3, "the model does not tell the clips apart"
        eventually(lambda: len(daemon.client().list("encoder/")) == 4)

        body = {"messages": about_sounds(b"no sound"), "max_tokens": 1}
        refusal = requests.post(f"{server.url}/v1/chat/completions", json=body)
        assert refusal.status_code == 400 and "Invalid or corrupted audio" in refusal.text
        for fault in (faults.full, faults.killed):
            with fault(daemon), counting(server, fallback=1):
                assert_answers_as_stock(server, stock, about_sounds(new_wav()))


def upload(server, route, content):
    form = {"language": "en", "temperature": 0, "max_completion_tokens": TOKENS}
    return requests.post(f"{server.url}/v1/audio/{route}", form, files={"file": ("a", content)}, timeout=300)


def heard(server, route, content):
    reply = upload(server, route, content)
    assert reply.ok, reply.text
    return reply.json()


def test_transcriptions_and_translations(whisper, daemon, tmp_path):
    spoken = tmp_path / "speech.wav"
    subprocess.run(
        ["espeak-ng", "-v", "en-us", "-s", "140", "-w", spoken, "Thank you very much."], check=True
    )
    ffmpeg("-i", spoken, "-ar", 44100, "-ac", 2, tmp_path / "short.flac")
    ffmpeg("-stream_loop", -1, "-i", spoken, "-t", 33, tmp_path / "long.mp3")
    short, long = ((tmp_path / name).read_bytes() for name in ("short.flac", "long.mp3"))
    with serving(whisper, tmp_path / "stock.log", **WHISPER_OPTIONS) as stock:
        transcript, translation = heard(stock, "transcriptions", short), heard(stock, "translations", long)
    assert "you" in transcript["text"]
    with serving_with(daemon, whisper, tmp_path / "log", **WHISPER_OPTIONS) as server:
        with faults.full(daemon), counting(server, fallback=1):
            assert heard(server, "transcriptions", short) == transcript
        with counting(server, miss=2):
            assert heard(server, "transcriptions", short) == transcript
            assert heard(server, "translations", long) == translation
        assert len(daemon.client().list("@audio")) == 4, "one for each file, and the log-mel of two pieces"
        assert upload(server, "transcriptions", b"no sound").status_code == 400
        with faults.killed(daemon), counting(server, fallback=1):
            assert heard(server, "transcriptions", short) == transcript
