"""Each example that runs a model or a DataLoader, today's and as released, does what it claims."""

import hashlib
import os
import runpy
import subprocess
import sys
import time
from types import SimpleNamespace

import librosa
import pytest
import qwen_omni_utils
import tokenizers
import torch
import transformers

from audio.sounds import RATE, noise, speech, write_wav
from compat.editions import editions
from support.ffmpeg import ffmpeg
from video.clips import H264

# For the thinker's logits, which reach about 0.4. A resized pixel at a tie may round the other way.
TOLERANCE = 5e-3
SAME_PIXELS_TOLERANCE = 1e-4


def run(program, *args):
    """The lines that an example prints as a program."""
    command = [sys.executable, program, *args]
    output = subprocess.check_output(command, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return output.splitlines()


def load(program):
    """An example as a module, which spares importing transformers once more."""
    return SimpleNamespace(**runpy.run_path(str(program)))


@pytest.mark.parametrize("program", editions("examples/hidden_states.py"))
def test_hidden_states_arrive_bit_for_bit_and_aborts_leave_nothing(program):
    lines = run(program)
    said = {tuple(line.split()[:2]): line.split(maxsplit=2)[2:] for line in lines if line.startswith("req/")}
    finished = {(name, verb) for name in ("req/1", "req/3") for verb in ("sent", "received")}
    assert set(said) == finished | {("req/2", "aborted"), ("req/4", "aborted")}
    for name, rows in (("req/1", 4 + 6), ("req/3", 6 + 4)):  # the prompt's tokens and the new ones
        assert said[name, "received"] == said[name, "sent"]
        assert said[name, "received"][0].startswith(f"torch.bfloat16[{rows}, 768] ")
    assert said["req/1", "received"] != said["req/3", "received"]
    assert "left: 0 objects, 0 bytes" in lines


@pytest.mark.parametrize("program", editions("examples/dataloader.py"))
def test_a_dataloader_computes_each_file_once(program, tmp_path, client):
    paths = [write_wav(tmp_path / f"{seed}.wav", noise(RATE, seed=seed)) for seed in range(5)]
    paths += paths[:3]  # so that both workers ask for the same files
    digest = hashlib.sha256()
    for path in paths:
        digest.update(client.audio(path, "whisper")["input_features"].numpy())
    time.sleep(2.1)  # until then the files are known by their content, under other keys
    assert run(program, *paths) == [
        f"{method}, epoch {epoch}: features {digest.hexdigest()[:16]}, 5 computed"
        for method in ("fork", "spawn")
        for epoch in range(2)
    ]


@pytest.mark.parametrize("program", editions("examples/transcribe.py"))
def test_whisper_hears_the_same_as_through_its_processor(program, tmp_path, capsys):
    example, path = load(program), tmp_path / "speech.wav"
    words = "Hello, how are you today? Thank you very much."
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, words], check=True)
    example.main(str(path))
    text = capsys.readouterr().out.removesuffix("\n")

    processor = transformers.WhisperProcessor.from_pretrained(example.MODEL)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(example.MODEL)
    inputs = processor(audio=librosa.load(path, sr=RATE)[0], sampling_rate=RATE, return_tensors="pt")
    tokens = model.generate(inputs.input_features, language="en", task="transcribe")
    assert text == processor.decode(tokens[0], skip_special_tokens=True)
    assert "how are you today" in text.lower()


@pytest.fixture(scope="module", params=editions("examples/qwen_omni.py"))
def omni(request):
    return load(request.param)


@pytest.fixture(scope="module")
def talking_clip(tmp_path_factory):
    """Several chunks long, at a length that makes the sampled rate no whole number."""
    folder = tmp_path_factory.mktemp("omni")
    ffmpeg(
        *("-f", "lavfi", "-i", "testsrc2=s=160x96:r=10", "-stream_loop", -1, "-i", speech(folder / "a.wav")),
        *("-t", 9.3, *H264.split(), "-c:a", "aac", folder / "clip.mp4"),
    )
    return str(folder / "clip.mp4")


def inputs_through_transformers(omni, path, sampling):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(omni.TOKEN))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {f"{word.strip('<|>').lower()}_token": word for word in omni.TOKEN if word.startswith("<")}
    processor = transformers.Qwen2_5OmniProcessor(
        transformers.Qwen2VLImageProcessor(),
        transformers.Qwen2VLVideoProcessor(),
        transformers.WhisperFeatureExtractor(feature_size=128, chunk_length=300),
        transformers.PreTrainedTokenizerFast(tokenizer_object=words, extra_special_tokens=special),
    )
    conversation = [{"role": "user", "content": [{"type": "video", "video": path, **sampling}]}]
    sounds, _, videos, details = qwen_omni_utils.process_mm_info(conversation, True, return_video_kwargs=True)
    inputs = processor(
        text=omni.PROMPT,
        videos=videos,
        audio=sounds,
        load_audio_from_video=True,
        audio_from_video_indices=[0],
        videos_kwargs={"fps": details["fps"][0], "do_resize": False, "do_sample_frames": False},
        return_tensors="pt",
    )
    return {**inputs, "use_audio_in_video": True}


@pytest.mark.parametrize("fps", [2, 0.5])  # at 0.5 the frames are more than a chunk apart
def test_the_omni_thinker_gives_the_same_logits(omni, talking_clip, client, monkeypatch, fps):
    monkeypatch.setattr(qwen_omni_utils.v2_5.vision_process, "get_video_reader_backend", lambda: "decord")
    model, sampling = omni.tiny_thinker(), omni.SAMPLING | {"fps": fps}
    prompt = [omni.TOKEN[word] for word in omni.PROMPT.split()]
    ours = omni.model_inputs(client, model.config, prompt, talking_clip, **sampling)
    theirs = inputs_through_transformers(omni, talking_clip, sampling)
    assert ours["input_ids"].tolist() == theirs["input_ids"].tolist()
    assert ours["feature_attention_mask"].sum() == theirs["feature_attention_mask"].sum()

    with torch.inference_mode():
        reference = model(**theirs).logits

        def error(inputs, **changes):
            return float((model(**inputs | changes).logits - reference).abs().max())

        assert error(ours) < TOLERANCE
        assert error(ours, pixel_values_videos=ours["pixel_values_videos"].roll(4, 0)) > 2 * TOLERANCE

        # Sound and timing move this model less than those roundings do, so they are held apart.
        rest = ours | {"pixel_values_videos": theirs["pixel_values_videos"]}
        assert error(rest) < SAME_PIXELS_TOLERANCE
        assert error(rest, input_features=ours["input_features"].roll(1, -1)) > 2 * SAME_PIXELS_TOLERANCE
        assert (
            error(rest, video_second_per_grid=ours["video_second_per_grid"] * 2) > 2 * SAME_PIXELS_TOLERANCE
        )


def test_the_omni_example_runs(omni, talking_clip, capsys):
    omni.main(talking_clip)
    assert "tokens in; the likeliest next one is" in capsys.readouterr().out
