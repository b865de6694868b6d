"""Every video processor gives the same through the daemon, which decodes and mostly resizes for it."""

import warnings

import numpy as np
import pytest
import torch
import transformers
from PIL import ImageFont
from torch.utils._python_dispatch import TorchDispatchMode
from torchcodec.decoders import VideoDecoder
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
from transformers.models.auto.video_processing_auto import VIDEO_PROCESSOR_MAPPING_NAMES

import shmtensor
from image.pictures import picture
from models.sweep import assert_identical
from shmtensor.transformers import FallbackWarning, wrap
from shmtensor.transformers._unread import UnreadVideo
from support.paths import ROOT
from video.clips import H264, make_clip, remux

pytestmark = pytest.mark.filterwarnings("error::shmtensor.transformers.FallbackWarning")


def names_in(entry):
    return entry.values() if isinstance(entry, dict) else [entry]


CLASSES = sorted(
    {
        name
        for model, entry in VIDEO_PROCESSOR_MAPPING_NAMES.items()
        for name in names_in(entry)
        if model in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and name and not name.endswith("Pil")
    }
)


@pytest.fixture
def client(start_daemon):
    return start_daemon(capacity="512M").client()


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Short, since many classes take every frame."""
    folder, sides = (
        tmp_path_factory.mktemp("clips"),
        np.random.default_rng(7).integers(10, 20, (2, 2)) * 8 + 2,
    )
    return [
        str(
            make_clip(
                folder / f"{index}.mp4", f"{H264} -vf setpts=N/3/TB -r 3", size=f"{w}x{h}", frames=5 + index
            )
        )
        for index, (w, h) in enumerate(sides)
    ]


def take_results(client):
    """The shapes of what the daemon has computed of videos."""
    shapes = [tensor.shape for key in client.list("@video") for tensor in client.get(key).values()]
    for key in client.list():
        client.remove(key)
    return shapes


def with_defaults(name, folder):
    """Two classes lack settings that only their models have."""
    (folder / "font.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    lacking = {
        "Ernie": {"font": str(folder / "font.ttf")},
        "Nemotron": {"norm_mean": [0.5] * 3, "norm_std": [0.2] * 3},
    }
    return getattr(transformers, name)(
        **next((lacking[start] for start in lacking if name.startswith(start)), {})
    )


class Resizing(TorchDispatchMode):
    """Notes whether torch was asked for a resize."""

    was_asked = False

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.was_asked |= "upsample" in str(operation)
        return operation(*arguments, **(keywords or {}))


def test_every_class(client, clips, tmp_path):
    about, not_resized = client.probe(clips[0]), []
    for name in CLASSES:
        processor = with_defaults(name, tmp_path)
        call = {"return_metadata": True, "return_tensors": "pt"}
        if processor.do_sample_frames and (processor.num_frames or 0) > about["frames"]:
            call["num_frames"] = 4
        with Resizing() as resizing:
            reference = processor(clips[0], **call)
        assert_identical(wrap(processor, client)(clips[0], **call), reference, name)
        shapes = take_results(client)
        assert shapes, f"the daemon decoded nothing for {name}"
        if resizing.was_asked and any(shape[1:3] == (about["height"], about["width"]) for shape in shapes):
            not_resized.append(name)
    manual = (ROOT / "docs/processors.md").read_text().partition("## Video processors")[2]
    assert len(CLASSES) > 20 and len(not_resized) <= 0.15 * len(CLASSES)
    assert [name for name in not_resized if name not in manual] == []


class Unseen(transformers.BaseVideoProcessor):
    """It chooses frames by a rule of its own, asks for two sizes, and writes into the frames."""

    do_sample_frames = True

    def sample_frames(self, metadata, **keywords):
        return [metadata.total_num_frames - 1, 0, 0]

    def _preprocess(self, videos, **keywords):
        resize = torch.nn.functional.interpolate
        small = [resize(video, (20, 30), mode="bilinear", antialias=True) / 255 for video in videos]
        large = [resize(video[1:], (50, 40), mode="bicubic", antialias=True) for video in videos]
        large[0][:, :, 5] = 0
        return transformers.BatchFeature({"small": torch.stack(small), "large": large})


@pytest.mark.parametrize(
    "processor",
    [
        Unseen(),
        transformers.Qwen2VLVideoProcessor(resample=0),
        transformers.Qwen3VLVideoProcessor(),
        transformers.InternVLVideoProcessor(size={"height": 28, "width": 28}),
    ],
    ids=lambda processor: type(processor).__name__,
)
def test_batches_and_other_forms(client, clips, tmp_path, processor):
    turned = str(remux(clips[0], tmp_path / "turned.mp4", "-metadata:s:v rotate=90"))
    wrapped, batch = wrap(processor, client), [*clips, clips[0], turned]
    assert_identical(wrapped(videos=batch), processor(videos=batch))
    assert client.list("@video")

    frames = VideoDecoder(clips[0]).get_frames_at([0, 1, 3, 4]).data.contiguous()
    with open(clips[0], "rb") as file:
        unread = UnreadVideo(file.read(), [0, 1, 3, 4], *frames.shape[2:])
    call = {"do_sample_frames": False, "do_rescale": False, "do_normalize": False}
    for given in ([[unread]], frames):
        assert_identical(wrapped(given, **call), processor(frames, **call))
    picture("RGB").save(tmp_path / "a.png")
    listed = [[[str(tmp_path / "a.png")] * 2]]
    assert_identical(wrapped(listed, do_sample_frames=False), processor(listed, do_sample_frames=False))


class OwnDecoder(transformers.InternVLVideoProcessor):
    def fetch_videos(self, sources, sample_indices_fn=None):
        videos, metadata = zip(
            *(super(OwnDecoder, self).fetch_videos(each, sample_indices_fn) for each in sources), strict=True
        )
        return [video.flip(0) for video in videos], metadata


def test_a_subclass_that_decodes_by_itself_is_left_to_that(client, clips):
    processor = OwnDecoder(size={"height": 28, "width": 28})
    with pytest.warns(FallbackWarning, match="decodes videos by itself"):
        assert_identical(wrap(processor, client)(clips), processor(clips))


class PastTheDispatcher(transformers.VivitVideoProcessor):
    def _preprocess(self, videos, **keywords):
        return transformers.BatchFeature({"pixel_values_videos": [torch.Tensor.numpy(videos[0]) // 2]})


def test_what_lazy_frames_cannot_do_is_done_by_the_original(client, clips):
    with pytest.warns(FallbackWarning, match="without pixels"):
        assert_identical(wrap(PastTheDispatcher(), client)(clips[0]), PastTheDispatcher()(clips[0]))


def test_what_the_daemon_refuses_goes_to_the_original(start_daemon, clips, tmp_path):
    processor, client = transformers.InternVLVideoProcessor(size=700), start_daemon(capacity="4M").client()
    with pytest.warns(FallbackWarning, match="Full"):
        assert_identical(
            wrap(processor, client)(clips[0], return_tensors="pt"), processor(clips[0], return_tensors="pt")
        )
    (tmp_path / "junk.mp4").write_bytes(b"no video" * 99)
    with warnings.catch_warnings(), pytest.raises((RuntimeError, ValueError)) as raised:
        warnings.simplefilter("ignore")
        wrap(processor, client)(str(tmp_path / "junk.mp4"))
    assert not isinstance(raised.value, shmtensor.Error)
