"""The drop-ins for Qwen's utilities against the originals, called live."""

import base64
import contextlib
import ctypes
import functools
import http.server
import inspect
import io
import os
import random
import signal
import subprocess
import threading
import warnings
from unittest import mock

import numpy as np
import pytest
import qwen_omni_utils as their_omni
import qwen_vl_utils as their_vl
import torch
from PIL import Image, ImageFile

from shmtensor import qwen_omni_utils as our_omni
from shmtensor import qwen_vl_utils as our_vl
from shmtensor._qwen import back_ends
from shmtensor._qwen.fallback import link
from shmtensor.transformers import FallbackWarning
from support.daemon import RealDaemon
from support.ffmpeg import ffmpeg
from video.clips import H264, make_clip, make_idling_clip, remux

pytestmark = pytest.mark.filterwarnings("error::shmtensor.transformers.FallbackWarning")
SMALL = {"min_pixels": 3136, "max_pixels": 12000}


@pytest.fixture(scope="module")
def shared_daemon():
    daemon = RealDaemon().start()
    yield daemon
    daemon.close()


@pytest.fixture(autouse=True)
def cache(shared_daemon, monkeypatch):
    """Gives the keys of the daemon's results of a kind. Each test starts with none, and with no pause."""
    monkeypatch.setenv("SHMTENSOR_SOCKET", shared_daemon.socket)
    link.__init__()
    with shared_daemon.client() as client:
        for key in client.list():
            client.remove(key)
        yield lambda kind: client.list(f"@{kind}/")


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    noise(300, 410).save(folder / "photo.jpg")
    make_clip(folder / "silent.mp4", f"{H264} -g 20 -r 30000/1001")
    # So loud that it clips in 16 bits, and half a second late.
    loud = "anoisesrc=r=44100:d=1.4:seed=1,volume=1.5"
    picture, sound = ("-i", folder / "silent.mp4"), ("-itsoffset", 0.5, "-f", "lavfi", "-i", loud)
    ffmpeg(*picture, *sound, "-c:v", "copy", "-ac", 2, folder / "film.mp4")
    sounds = [folder / f"sound.{suffix}" for suffix in ("wav", "flac", "mp3", "ogg", "opus", "m4a")]
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=r=48000:d=1:seed=2:a=0.5,pan=stereo|c0=c0|c1=0.5*c0", *sounds)
    return folder


@pytest.fixture
def site(media):
    """Serves the media. Meanwhile this thread, and all that it starts, have a network of only loopback."""
    libc, new_network = ctypes.CDLL(None), 0x40000000
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=media)
    with open("/proc/thread-self/ns/net") as home, contextlib.ExitStack() as end:
        if libc.unshare(new_network) != 0:
            pytest.skip("needs the right to make namespaces")
        end.callback(libc.setns, home.fileno(), new_network)
        subprocess.check_call(["ip", "link", "set", "lo", "up"])
        end.enter_context(mock.patch.dict(os.environ, no_proxy="127.0.0.1"))
        server = end.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        end.callback(server.shutdown)
        yield f"http://127.0.0.1:{server.server_port}"


@pytest.fixture(params=["torchcodec", "decord"])
def back_end(request, monkeypatch):
    for package in (our_vl, their_vl):
        monkeypatch.setattr(package.vision_process, "FORCE_QWENVL_VIDEO_READER", request.param)
        package.vision_process.get_video_reader_backend.cache_clear()
    yield request.param
    for package in (our_vl, their_vl):
        package.vision_process.get_video_reader_backend.cache_clear()


def noise(height, width, mode="RGB", seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 4), np.uint8)
    return Image.fromarray(pixels if mode.endswith("A") else pixels[..., :3]).convert(mode)


def data_url(path, kind):
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def chat(*elements):
    content = [{"type": next(iter(element)).removesuffix("_url"), **element} for element in elements]
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text"}, *content]},
    ]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, Image.Image):
        assert (ours.mode, ours.size, ours.getexif()) == (theirs.mode, theirs.size, theirs.getexif())
        assert np.array_equal(ours, theirs)
    elif isinstance(theirs, torch.Tensor | np.ndarray):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        difference = np.abs(np.asarray(ours) - np.asarray(theirs))
        assert difference.max(initial=0) <= (1 if isinstance(theirs, torch.Tensor) else 1e-6)
        assert not difference.size or difference.mean() < 0.01  # only ties may round the other way
    elif isinstance(theirs, list | tuple):
        for own, their in zip(ours, theirs, strict=True):
            assert_same(own, their)
    else:
        assert ours == theirs


def check(*elements, **keywords):
    keywords = {"return_video_kwargs": True, "return_video_metadata": True, **keywords}
    conversation = chat(*elements)
    ours = our_vl.process_vision_info(conversation, **keywords)
    assert_same(ours, their_vl.process_vision_info(conversation, **keywords))
    return ours


def check_sounds(*elements):
    assert_same(*(package.process_audio_info(chat(*elements), True) for package in (our_omni, their_omni)))


def outcome(function, *arguments):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*arguments)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (our_vl, their_vl),
        (our_vl.vision_process, their_vl.vision_process),
        (our_omni, their_omni),
        (our_omni.v2_5.vision_process, their_omni.v2_5.vision_process),
        (our_omni.v2_5.audio_process, their_omni.v2_5.audio_process),
    ],
)
def test_the_names_arguments_and_settings_are_the_originals(ours, theirs):
    def parameters(function):
        return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]

    for name, value in vars(theirs).items():
        if name == "VIDEO_READER_BACKENDS":
            assert {reader.__name__ for reader in value.values()} <= vars(ours).keys()
        elif name.isupper():
            assert getattr(ours, name) == value
        elif callable(value) and value.__module__.startswith("qwen") and not name.startswith("_"):
            assert parameters(getattr(ours, name)) == parameters(value)


def test_the_rules_give_the_originals_numbers_and_errors():
    rng = random.Random(0)
    for _ in range(3000):
        bounds = [rng.choice([None, rng.randint(1, 10**limit)]) for limit in (5, 7)]
        sides = [rng.randint(1, 10 ** rng.randint(1, 4)) for _ in range(2)]
        ranges = {
            "nframes": 40,
            "min_frames": 20,
            "max_frames": 99,
            "fps": 9,
            "video_start": 9,
            "video_end": 20,
        }
        element = {
            name: rng.choice([rng.uniform, rng.randint])(-1, top)
            for name, top in ranges.items()
            if rng.random() < 0.4
        }
        video = element, rng.randint(0, 600), rng.choice([30, 30000 / 1001, 0.5])
        for name, arguments in [
            ("smart_resize", (*sides, rng.choice([28, 32]), *bounds)),
            ("smart_nframes", video),
            ("calculate_video_frame_range", video),
        ]:
            ours, theirs = (getattr(package.vision_process, name) for package in (our_vl, their_vl))
            assert outcome(ours, *arguments) == outcome(theirs, *arguments), (name, arguments)


def test_images_in_every_form(media, site, cache):
    path = media / "photo.jpg"
    sources = [str(path), f"file://{path}", f"{site}/photo.jpg", data_url(path, "image/jpeg")]
    check(*({"image": source} for source in sources), {"image_url": str(path)})
    assert len(cache("image")) == 1
    unread = Image.open(path)
    check(
        {"image": unread},
        {"image": unread, **SMALL},
        {"image": noise(280, 280)},
        {"image": noise(9, 9, "RGBA")},
    )
    assert len(cache("image")) == 3
    sizes = [SMALL, {"min_pixels": 500000}, {"resized_height": 100, "resized_width": 300}]
    check(*({"image": str(path), **size} for size in sizes), image_patch_size=16)


def test_a_result_is_the_callers_own(media):
    element = {"image": str(media / "photo.jpg")}
    our_vl.fetch_image(element).paste("red", (0, 0, 50, 50))
    our_vl.fetch_video({"video": str(media / "film.mp4"), **SMALL}).zero_()
    check(element, {"video": str(media / "film.mp4"), **SMALL})


def test_files_of_every_kind_are_neither_turned_nor_converted_otherwise(tmp_path, cache):
    kinds = [("jpg", mode, {}) for mode in ("L", "CMYK")] + [("jpg", "RGB", {"progressive": True})]
    kinds += [("png", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "I;16")]
    kinds += [("png", "P", {"transparency": 3}), ("png", "RGB", {"transparency": (1, 2, 3)})]
    kinds += [
        ("webp", "RGB", {}),
        ("webp", "RGBA", {}),
        ("bmp", "RGB", {}),
        ("gif", "P", {"transparency": 0}),
    ]
    kinds += [("tiff", "RGBA", {}), ("tiff", "F", {})]
    kinds += [
        (suffix, "RGB", {"save_all": True, "append_images": [noise(250, 270, seed=99)]})
        for suffix in ("png", "mpo")
    ]
    for number, (suffix, mode, options) in enumerate(kinds):
        exif = Image.Exif()
        exif[0x112] = 8 - number % 8
        path = tmp_path / f"{number}.{suffix}"
        noise(250, 270, mode, number).save(path, exif=exif, **options)
        check({"image": str(path), **SMALL})
        # One for each, since loading changes the size of some TIFFs.
        assert_same(*(each.fetch_image({"image": Image.open(path), **SMALL}) for each in (our_vl, their_vl)))
    assert len(cache("image")) > len(kinds)


@pytest.mark.parametrize("is_tolerant", [False, True])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp"])
def test_a_cut_image_is_refused_or_used_as_by_pillow(tmp_path, monkeypatch, suffix, is_tolerant):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", is_tolerant)
    path = tmp_path / f"cut.{suffix}"
    noise(90, 70).save(path)
    content = path.read_bytes()
    for length in (10, len(content) // 2, -20, -12, -2, -1):
        path.write_bytes(content[:length])
        assert_same(*(outcome(package.fetch_image, {"image": str(path)}) for package in (our_vl, their_vl)))


def test_bad_elements_raise_what_the_original_raises(media, site):
    photo = str(media / "photo.jpg")
    for element in [
        {"image": str(media / "absent.jpg")},
        {"image": str(media / "sound.wav")},
        {"image": f"{site}/absent.jpg"},
        {"image": "data:image/png,abc"},
        {"image": noise(1, 300)},
        {"image": photo, "min_pixels": 9000, "max_pixels": 8000},
        {"image": photo, "min_pixels": 1, "max_pixels": 1},
        {"type": "image"},
        {"video": []},
        {"video": [photo, noise(60, 60)]},
        {"video": str(media / "silent.mp4")},
        {"audio": np.zeros((2, 9))},
        {"audio": str(media / "absent.wav")},
        {"type": "audio"},
    ]:
        arguments = chat(element), isinstance(element.get("video"), str)
        ours, theirs = (outcome(package.process_mm_info, *arguments) for package in (our_omni, their_omni))
        assert ours is theirs and issubclass(ours, Exception), element
    with pytest.warns(FallbackWarning, match="the sound ends at"):  # which is no error to the original
        check_sounds({"audio": str(media / "sound.wav"), "audio_start": 5})
    # The original hides this error behind that of its second back end.
    with pytest.raises(ValueError, match="nframes comes to 100, and must be from 2 to 60"):
        our_vl.fetch_video({"video": str(media / "film.mp4"), "nframes": 100})


def test_videos_in_every_form(media, site, back_end, cache):
    path = str(media / "film.mp4")
    check(*({"video": source, **SMALL} for source in (path, f"file://{path}")))
    assert len(cache("video")) == 1
    assert_same(*(our_vl.fetch_video({"video": source, **SMALL}) for source in (f"{site}/film.mp4", path)))
    choices = [
        {"nframes": 7, **SMALL},
        {"fps": 5, "video_start": 0.31, "video_end": 1.6, **SMALL},
        {"fps": 20, "max_frames": 6, "min_pixels": 4000, "total_pixels": 30000},
        {"nframes": 2, "resized_height": 96, "resized_width": 160},
    ]
    check(*({"video": path, **choice} for choice in choices), image_patch_size=16)
    check({"video": path}, return_video_metadata=False, return_video_kwargs=True)
    assert len(cache("video")) == 6


@pytest.fixture(scope="module")
def odd_videos(media):
    """With the back ends for which the daemon decodes each."""
    both, plain = ("torchcodec", "decord"), media / "silent.mp4"
    cut = media / "cut.mkv"
    cut.write_bytes(remux(plain, cut).read_bytes()[:-9000])
    return {
        make_idling_clip(media / "idling.mkv"): both,
        remux(plain, media / "turned.mp4", "-metadata:s:v rotate=90"): both,
        make_clip(media / "plain.avi", "-c:v mpeg4", frames=20): both,
        remux(plain, media / "edited.mp4", before="-ss 0.25"): ["torchcodec"],
        make_clip(media / "open.mp4", f"{H264} -g 10 -x264-params open-gop=1", frames=40): ["torchcodec"],
        make_clip(media / "deep.mp4", "-c:v libx264 -pix_fmt yuv420p10le", frames=9): ["decord"],
        make_clip(media / "reordered.avi", "-c:v mpeg4 -bf 2", frames=20): [],
        cut: [],
    }


def test_the_back_end_decodes_what_it_reads_in_its_own_way(odd_videos, back_end, cache):
    for path, back_ends_alike in odd_videos.items():
        before = len(cache("video"))
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always", FallbackWarning)
            link.__init__()
            check({"video": str(path), "nframes": 8, **SMALL})
        is_by_daemon = back_end in back_ends_alike
        assert len(cache("video")) - before == is_by_daemon, path
        assert any(each.category is FallbackWarning for each in told) != is_by_daemon, path


def test_with_no_back_end_the_daemon_reads_videos(media, monkeypatch):
    element = {"video": str(media / "film.mp4"), **SMALL}
    monkeypatch.setattr(our_vl.vision_process, "get_video_reader_backend", lambda: "torchvision")
    monkeypatch.setattr(back_ends, "has_torchvision_reader", lambda: False)
    assert_same(our_vl.fetch_video(element), their_vl.fetch_video(element))


def test_an_older_torchvision_reads_what_the_back_end_fails_on(media, monkeypatch):
    frames = torch.from_numpy(np.stack([noise(60, 80, seed=seed) for seed in range(30)])).permute(0, 3, 1, 2)

    def read_video(path, start_pts, end_pts, pts_unit, output_format):
        return frames[int(10 * start_pts) : int(10 * end_pts)], None, {"video_fps": 10.0}

    monkeypatch.setattr("torchvision.io.read_video", read_video, raising=False)
    element = {"video": str(media / "sound.wav"), "video_start": 1, "video_end": 2.5, **SMALL}
    with pytest.warns(FallbackWarning, match="torchvision's frames"):
        ours = our_vl.fetch_video(element, 14, True, True)
    theirs = their_vl.fetch_video(element, 14, True, True)
    assert torch.equal(ours[0][1].pop("frames_indices"), theirs[0][1].pop("frames_indices"))
    assert_same(ours, theirs)


def test_lists_of_frames(media, cache):
    path = media / "photo.jpg"
    frames = [str(path), noise(300, 410, "RGBA"), data_url(path, "image/jpeg")]
    check(
        {"video": frames, "max_pixels": 20000, "min_pixels": 100},
        {"video": tuple(frames[:2]), "sample_fps": 4, "raw_fps": 25},
    )
    check({"video": frames, "total_pixels": 1000}, {"video": [noise(30, 40)]}, image_patch_size=16)
    assert cache("video")


def test_functions_around_a_reader(media, back_end, monkeypatch, cache):
    def of_content(read):
        return lambda element: read({**element, "video": io.BytesIO((media / "film.mp4").read_bytes())})

    def mirrored(read):
        return lambda element: (lambda frames, *rest: (frames.flip(-1), *rest))(*read(element))

    def halved(read):
        resize = functools.partial(
            torch.nn.functional.interpolate, size=(48, 80), mode="bilinear", antialias=True
        )
        return lambda element: (lambda frames, *rest: (resize(frames), *rest))(*read(element))

    for around in (of_content, mirrored, halved):
        for module in (our_vl.vision_process, their_vl.vision_process):
            reader = around(getattr(module, f"_read_video_{back_end}"))
            monkeypatch.setitem(module.VIDEO_READER_BACKENDS, back_end, reader)
        check({"video": str(media / "film.mp4"), **SMALL})
    assert len(cache("video")) == 2  # resized for the first, and in the source's size for the others


def test_settings_and_functions_can_be_replaced(media, monkeypatch):
    settings = {"IMAGE_MAX_TOKEN_NUM": 20, "VIDEO_MIN_TOKEN_NUM": 4, "VIDEO_MAX_TOKEN_NUM": 9, "FPS": 4.0}
    settings |= {
        "FRAME_FACTOR": 3,
        "SPATIAL_MERGE_SIZE": 3,
        "to_rgb": lambda image: image.convert("L").convert("RGB"),
    }
    for name, value in settings.items():
        for package in (our_vl, their_vl):
            monkeypatch.setattr(package.vision_process, name, value)
    check({"image": str(media / "photo.jpg")}, {"video": str(media / "film.mp4")})
    assert our_omni.vision_process.FPS == 2


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "opus", "m4a"])
@pytest.mark.filterwarnings("ignore:PySoundFile failed", "ignore::FutureWarning")
def test_sound_files(media, site, suffix, cache):
    path = media / f"sound.{suffix}"
    check_sounds({"audio": str(path)}, {"audio_url": f"file://{path}", "audio_end": 0.7})
    check_sounds({"audio": f"{site}/sound.{suffix}", "audio_start": 0.25})
    assert len(cache("audio")) == 3
    with warnings.catch_warnings():
        if suffix in ("ogg", "opus"):
            warnings.simplefilter("ignore", FallbackWarning)
        check_sounds({"audio": str(path), "audio_start": 0.31, "audio_end": 9})


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_conversations_with_everything(media, cache):
    film = {"video": str(media / "film.mp4"), **SMALL}
    samples = {"audio": np.linspace(-1, 1, 16000), "audio_start": 0.1, "audio_end": 0.5}
    conversations = [
        chat(film, {"image": str(media / "photo.jpg")}, samples),
        chat(
            {"audio": data_url(media / "sound.wav", "audio/wav")},
            {**film, "video_start": 0.2, "video_end": 1.1},
        ),
    ]
    for arguments in [(True, True, True, 16), (False,)]:
        assert_same(
            *(package.process_mm_info(conversations, *arguments) for package in (our_omni, their_omni))
        )
    assert len(cache("audio")) == 3
    assert our_omni.process_mm_info(chat(), True) == their_omni.process_mm_info(chat(), True) == (None,) * 3


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("trouble", ["Unavailable", "Full"])
def test_without_the_daemon_the_results_are_the_same(media, start_daemon, monkeypatch, trouble):
    daemon = start_daemon(capacity="4M")
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)
    if trouble == "Full":
        with daemon.client() as client:
            client.put("ballast", np.zeros((4 << 20) - 8192, np.uint8), ttl=None)
    else:
        daemon.stop(signal.SIGKILL)
    conversation = chat(
        {"image": str(media / "photo.jpg")},
        {"video": str(media / "film.mp4"), **SMALL},
        {"audio": str(media / "sound.wav")},
    )
    with pytest.warns(FallbackWarning, match=trouble):
        ours = our_omni.process_mm_info(conversation, True, True)
    assert_same(ours, their_omni.process_mm_info(conversation, True, True))

    if trouble == "Unavailable":
        daemon.start()
    with daemon.client() as client:
        client.remove("ballast", missing_ok=True)
        link._paused_until = 0
        check({"image": str(media / "photo.jpg")})
        assert client.list("@image/")
