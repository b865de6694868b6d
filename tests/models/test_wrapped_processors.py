"""A wrapped processor gives what its original gives."""

import base64
import copy
import pickle

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from PIL import Image

import shmtensor
from audio.sounds import noise, write_wav
from compat.editions import editions, sections
from image.pictures import picture, pixels
from models.sweep import local_decodings
from shmtensor.transformers import FallbackWarning, wrap
from support.ffmpeg import ffmpeg
from video.clips import H264, make_clip, remux

pytestmark = pytest.mark.filterwarnings("error::shmtensor.transformers.FallbackWarning")

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
MEL_TOLERANCE = 1e-4
TEMPLATE = """{% for message in messages %}{% for block in message['content'] %}
{% if block['type'] == 'image' %}<|vision_start|>IMAGE<|vision_end|>
{% elif block['type'] == 'video' %}<|vision_start|>VIDEO<|vision_end|>
{% elif block['type'] == 'audio' %}<|audio_bos|><|AUDIO|><|audio_eos|> {{ block['path'] }}
{% else %}{{ block['text'] }}{% endif %}{% endfor %}{% endfor %}"""


@pytest.fixture
def client(start_daemon):
    return start_daemon(capacity="512M").client()


def qwen(name):
    """With a tokenizer of single characters, so that every digit of a time shows in the ids."""
    is_omni = "Omni" in name
    marks = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>", "audio_token": "<|AUDIO|>"}
    marks |= {"vision_bos_token": "<|vision_start|>", "vision_eos_token": "<|vision_end|>"}
    marks |= {"audio_bos_token": "<|audio_bos|>", "audio_eos_token": "<|audio_eos|>"}
    characters = tokenizers.Tokenizer(tokenizers.models.BPE({chr(code): code for code in range(128)}, []))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=characters, extra_special_tokens=marks, pad_token="\0"
    )
    is_third = name == "Qwen3VL"
    parts = {
        "image_processor": transformers.Qwen2VLImageProcessor(patch_size=16 if is_third else 14),
        "video_processor": (
            transformers.Qwen3VLVideoProcessor if is_third else transformers.Qwen2VLVideoProcessor
        )(),
    }
    if is_omni:
        parts["feature_extractor"] = transformers.WhisperFeatureExtractor(feature_size=128, chunk_length=300)
    template = TEMPLATE.replace("IMAGE", marks["image_token"]).replace("VIDEO", marks["video_token"])
    return getattr(transformers, f"{name}Processor")(tokenizer=tokenizer, chat_template=template, **parts)


def assert_same(result, reference, name=""):
    assert type(result) is type(reference), name
    if isinstance(reference, transformers.BatchFeature):
        assert list(result) == list(reference)
        for key in reference:
            assert_same(result[key], reference[key], key)
    elif isinstance(reference, list):
        for ours, theirs in zip(result, reference, strict=True):
            assert_same(ours, theirs, name)
    elif isinstance(reference, torch.Tensor | np.ndarray):
        tolerance = MEL_TOLERANCE if name in ("input_features", "input_values") else 0
        torch.testing.assert_close(
            result, reference, rtol=0, atol=tolerance, msg=lambda text: f"{name}: {text}"
        )
    else:
        assert result == reference, name


def asked(*blocks):
    return [{"role": "user", "content": [*blocks, {"type": "text", "text": "What is this?"}]}]


def chat(processor, conversation, **keywords):
    return processor.apply_chat_template(
        copy.deepcopy(conversation),
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        add_generation_prompt=True,
        processor_kwargs=keywords,
    )


@pytest.mark.parametrize("name", ["Qwen2_5_VL", "Qwen3VL", "Qwen2_5Omni"])
def test_a_conversation_with_every_medium(client, tmp_path, name):
    picture("RGB", 200, 310).save(tmp_path / "a.jpg")
    upright = make_clip(tmp_path / "a.mp4", f"{H264} -r 30000/1001", frames=131)
    videos = [
        remux(upright, tmp_path / "b.mp4", "-metadata:s:v rotate=90"),
        remux(upright, tmp_path / "a.mkv"),
    ]
    blocks = [
        {"type": "image", "path": str(tmp_path / "a.jpg")},
        *({"type": "video", "path": str(path)} for path in videos),
    ]
    keywords = {"fps": 2}
    if "Omni" in name:
        blocks.append({"type": "audio", "path": str(write_wav(tmp_path / "a.wav", noise(100_001, 2), 44100))})
        keywords["load_audio_backend"] = "soundfile"
    processor = qwen(name)
    wrapped, reference = wrap(processor, client), chat(processor, asked(*blocks), **keywords)
    assert_same(chat(wrapped, asked(*blocks), **keywords), reference)
    assert {key.split("/")[0] for key in client.list()} >= {
        "@image",
        "@video",
        *(["@audio"] if "Omni" in name else []),
    }


def last_block(page):
    return [code for blocks in sections(page).values() for _, code in blocks][-1]


@pytest.mark.parametrize("page", editions("docs/models.md", last_block))
@pytest.mark.parametrize(("name", "preset"), [("Qwen2_5_VL", "qwen2.5-vl"), ("Qwen3VL", "qwen3-vl")])
def test_the_manual_gives_frames_to_a_processor(client, tmp_path, monkeypatch, page, name, preset):
    monkeypatch.chdir(tmp_path)
    path, processor = make_clip(tmp_path / "clip.mp4", frames=131), qwen(name)
    left = {"client": client, "processor": processor, "prompt": "<|vision_start|><|video_pad|><|vision_end|>"}
    exec(last_block(page).replace("qwen2.5-vl", preset), left)
    inputs, expected = left["inputs"], client.video(path, preset, output="patches")
    assert torch.equal(inputs["pixel_values_videos"], expected["pixel_values_videos"].torch())
    if name == "Qwen3VL":
        last_time = sum(expected.meta["frame_times"][-2:]) / 2
        assert f"<{last_time:.1f}seconds>" in processor.decode(inputs["input_ids"][0]).replace(" ", "")
    else:
        torch.testing.assert_close(inputs["second_per_grid_ts"], expected["second_per_grid_ts"].torch())


def test_a_videos_own_sound(client, tmp_path):
    path = tmp_path / "a.mp4"
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "testsrc2=s=160x96:r=10:d=3",
        "-f",
        "lavfi",
        "-i",
        "anoisesrc=d=3",
        *H264.split(),
        path,
    )
    processor, conversation = qwen("Qwen2_5Omni"), asked({"type": "video", "path": str(path)})
    keywords = {"tokenize": True, "return_dict": True, "return_tensors": "pt", "load_audio_from_video": True}
    with pytest.warns(FallbackWarning, match="a video's sound"):
        result = wrap(processor, client).apply_chat_template(
            conversation, **keywords, processor_kwargs={"fps": 2}
        )
    assert_same(result, processor.apply_chat_template(conversation, **keywords, processor_kwargs={"fps": 2}))


def test_smolvlm_writes_the_same_text(client, tmp_path):
    image = np.full((300, 400, 3), 255, np.uint8)
    image[60:240, 100:300] = (220, 20, 20)
    Image.fromarray(image).save(tmp_path / "a.png")
    processor = transformers.AutoProcessor.from_pretrained(SMOLVLM)
    conversation = asked({"type": "image", "path": str(tmp_path / "a.png")})
    assert_same(chat(wrap(processor, client), conversation), chat(processor, conversation))

    model = transformers.AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=torch.float32)
    ours, theirs = (
        each.decode(
            model.generate(**chat(each, conversation, do_image_splitting=False), max_new_tokens=12)[0, -12:]
        )
        for each in (wrap(processor, client), processor)
    )
    assert ours == theirs and "rectangle" in ours.lower()


def test_batches_with_unequal_tiles(client):
    processor = transformers.AutoProcessor.from_pretrained(SMOLVLM, size={"longest_edge": 1024})
    images = [[Image.fromarray(pixels(50, 200)), pixels(90, 90)], [], [pixels(60, 40)]]
    call = {
        "text": ["<image><image>a", "b", "<image>c"],
        "images": images,
        "padding": True,
        "return_tensors": "pt",
    }
    assert_same(wrap(processor, client)(**call), processor(**call))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """They differ in what the processor does about EXIF and alpha."""
    folder, exif = tmp_path_factory.mktemp("inputs"), Image.Exif()
    exif[0x112] = 6
    files = {
        "a.jpg": "RGB",
        "grey.jpg": "L",
        "a.png": "RGBA",
        "palette.png": "P",
        "grey.png": "LA",
        "bits.png": "1",
        "a.webp": "RGBA",
    }
    for name, mode in files.items():
        picture(mode, 70, 90).save(folder / name, exif=exif)
    paths = [str(folder / name) for name in files]
    url = "data:image/png;base64," + base64.b64encode((folder / "a.png").read_bytes()).decode()
    arrays = [
        pixels(70, 90),
        pixels(70, 90, 4),
        pixels(70, 90, 1)[..., 0],
        torch.from_numpy(pixels(70, 90)).permute(2, 0, 1),
    ]
    return [*paths, url, *map(Image.open, paths), *arrays]


@pytest.mark.parametrize("tensor_type", ["pt", "np", None])
@pytest.mark.parametrize(
    "processor",
    [
        transformers.Qwen2VLImageProcessor(),
        transformers.CLIPImageProcessor(),
        transformers.Gemma3ImageProcessor(),
        transformers.GotOcr2ImageProcessor(crop_to_patches=True, size=32),
        transformers.SmolVLMImageProcessor(
            size={"longest_edge": 100}, max_image_size={"longest_edge": 32}, return_row_col_info=True
        ),
    ],
    ids=lambda processor: type(processor).__name__,
)
def test_each_kind_of_input(client, inputs, processor, tensor_type):
    assert_same(
        wrap(processor, client)(inputs, return_tensors=tensor_type),
        processor(inputs, return_tensors=tensor_type),
    )
    assert client.stats()["cache_misses"] == 7  # the files
    decoded = [Image.open(inputs[0]), pixels(70, 90)]
    assert_same(
        wrap(processor, client)(decoded, return_tensors=tensor_type),
        processor(decoded, return_tensors=tensor_type),
    )
    assert client.stats()["cache_misses"] == 9


def test_decoded_videos_and_sounds(client, tmp_path):
    frames, video_processor = (
        np.stack([pixels(60, 90, seed=seed) for seed in range(5)]),
        transformers.Qwen2VLVideoProcessor(),
    )
    assert_same(wrap(video_processor, client)([frames]), video_processor([frames]))
    sounds = [noise(20_000)[:, 0] / 32768, np.zeros(999), noise(500_000)[:, 0] / 32768]
    for extractor, keywords in [
        (transformers.WhisperFeatureExtractor(), {}),
        (transformers.WhisperFeatureExtractor(feature_size=128), {"padding": True, "truncation": False}),
    ]:
        call = {"sampling_rate": 16000, "return_attention_mask": True, "return_tensors": "pt", **keywords}
        assert_same(wrap(extractor, client)(sounds, **call), extractor(sounds, **call))
    assert client.stats()["cache_misses"] == 7


def test_untidy_and_damaged_sound_is_treated_as_by_the_original(client, tmp_path):
    processor, path = qwen("Qwen2_5Omni"), write_wav(tmp_path / "a.wav", noise(32_000))
    conversation, keywords = asked({"type": "audio", "path": str(path)}), {"load_audio_backend": "soundfile"}
    whole = path.read_bytes()
    path.write_bytes(whole + bytes(3000))
    assert_same(
        chat(wrap(processor, client), conversation, **keywords), chat(processor, conversation, **keywords)
    )
    path.write_bytes(whole[:40_000])
    with pytest.warns(FallbackWarning, match="ends early"):
        result = chat(wrap(processor, client), conversation, **keywords)
    assert_same(result, chat(processor, conversation, **keywords))


def test_it_follows_the_live_settings_and_the_calls_keywords(client, inputs):
    processor = qwen("Qwen2_5_VL")
    wrapped, call = (
        wrap(processor, client),
        {"text": "<|image_pad|>", "images": inputs[0], "return_tensors": "pt"},
    )
    processor.image_processor.image_mean = (0.1, 0.2, 0.3)
    wrapped.image_processor.resample = 2
    for keywords in (
        {},
        {"size": {"shortest_edge": 50_000, "longest_edge": 60_000}},
        {"images_kwargs": {"do_normalize": False}},
    ):
        assert_same(wrapped(**call, **keywords), processor(**call, **keywords))
    assert isinstance(wrapped, transformers.ProcessorMixin) and wrapped.tokenizer is processor.tokenizer
    assert "preprocess" not in vars(processor.image_processor)


def test_it_pickles_into_a_dataloader(client, inputs):
    wrapped = wrap(transformers.CLIPImageProcessor(), client)
    expected = wrapped(inputs[:2])
    for twin in (pickle.loads(pickle.dumps(wrapped)), copy.deepcopy(wrapped)):
        assert_same(twin(inputs[:2]), expected)
    (batch,) = torch.utils.data.DataLoader(inputs[:2], batch_size=2, num_workers=1, collate_fn=wrapped)
    assert_same(batch, expected)
    assert client.stats()["cache_hits"] + client.stats()["cache_misses"] == 8


@pytest.mark.parametrize(
    ("processor", "mode", "form", "cause"),
    [
        (transformers.CLIPImageProcessor(), "CMYK", "jpeg", "CMYK"),
        (transformers.CLIPImageProcessor(), "RGB", "avif", "avif"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_reproduced_goes_to_the_original_with_one_warning(
    client, tmp_path, processor, mode, form, cause
):
    picture(mode).save(tmp_path / "file", form)
    wrapped = wrap(processor, client)
    with pytest.warns(FallbackWarning, match=cause) as warned:
        for _ in range(2):
            assert_same(
                wrapped(str(tmp_path / "file"), return_tensors="pt"),
                processor(str(tmp_path / "file"), return_tensors="pt"),
            )
    assert len([warning for warning in warned if warning.category is FallbackWarning]) == 1


class Measuring(transformers.CLIPProcessor):
    def __call__(self, images):
        return self.image_processor.fetch_images(images).shape


def test_a_processor_that_measures_images_has_none_decoded(client, inputs):
    processor = Measuring(transformers.CLIPImageProcessor(), qwen("Qwen3VL").tokenizer)
    with local_decodings() as decodings:
        assert wrap(processor, client)(inputs[0]) == (3, 90, 70)
    assert not decodings and not client.list()


def test_a_daemon_that_is_away_is_an_error(start_daemon, inputs):
    daemon = start_daemon()
    wrapped = wrap(transformers.CLIPImageProcessor(), daemon.hasty_client())
    daemon.stop()
    with pytest.raises(shmtensor.Unavailable):
        wrapped(inputs[0])
