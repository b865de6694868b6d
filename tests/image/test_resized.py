"""The preset "resized", and Pillow's resize, against Pillow."""

import io
import random

import numpy as np
import PIL
import pytest
from PIL import Image, ImageOps

import shmtensor
from image.pictures import encoded

PILLOW = {"backend": "pil", "pillow_version": PIL.__version__}


def noise(height, width, seed=0):
    """Black and white make the filters overshoot."""
    levels = np.random.default_rng(seed).integers(-128, 384, (height, width, 3))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def resized(client, source, sizes, **options):
    with client.image(source, "resized", sizes=sizes, **options) as result:
        assert list(result) == [str(number) for number in range(len(sizes))]
        return [result[name].numpy().copy() for name in result]


def side(rng):
    return rng.choice([1, 2, 3, rng.randint(4, 40), rng.randint(4, 40), rng.randint(41, 400)])


@pytest.mark.parametrize("resample", list(Image.Resampling), ids=lambda resample: resample.name)
def test_each_filter_equals_pillows(client, resample):
    rng = random.Random(int(resample))
    for seed, size in enumerate([(side(rng), side(rng)) for _ in range(20)] + [(1500, 7), (5, 3000)]):
        image = noise(*size, seed).convert("L" if seed % 5 == 0 else "RGB")
        sizes = [(side(rng), side(rng)) for _ in range(8)] + [size, (size[0], 9), (9, size[1])]
        results = resized(client, encoded(image, "png"), sizes, resample=resample, **PILLOW)
        for wanted, result in zip(sizes, results, strict=True):
            assert np.array_equal(result, image.resize(wanted[::-1], resample).convert("RGB")), (size, wanted)


@pytest.mark.parametrize(
    ("version", "tall_starts_with_height", "thin_starts_with_height"),
    [("11.3.0", False, False), ("12.1.1", False, False), ("12.2.0", False, True), ("13.0.0", True, True)],
)
def test_the_order_of_the_passes_is_that_of_the_release(
    client, version, tall_starts_with_height, thin_starts_with_height
):
    for image, starts_with_height in [
        (noise(300, 30), tall_starts_with_height),
        (noise(3001, 30), thin_starts_with_height),
    ]:
        halfway = image.resize((image.width, 50) if starts_with_height else (20, image.height))
        [result] = resized(client, image, [(50, 20)], backend="pil", pillow_version=version)
        assert np.array_equal(result, halfway.resize((20, 50)))


@pytest.mark.parametrize("orientation", [1, 6])
def test_crops_chains_and_filters_are_for_each_size(client, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(noise(90, 120), "png", exif=exif)
    upright = noise(90, 120)
    upright.info["exif"] = exif.tobytes()
    upright = ImageOps.exif_transpose(upright)
    first = upright.resize((70, 60), 2)
    expected = [
        first,
        upright.crop((5, 17, 45, 67)).resize((33, 21), 1),
        upright.crop((5, 17, 45, 67)),
        first.resize((100, 10), 3),
        first.crop((60, 50, 70, 60)).resize((15, 15), 0),
    ]
    results = resized(
        client,
        file,
        [(image.height, image.width) for image in expected],
        resample=[2, 1, 3, 3, 0],
        crops=[None, [17, 5, 50, 40], [17, 5, 50, 40], None, [50, 60, 10, 10]],
        inputs=[None, None, None, 0, 0],
        **PILLOW,
    )
    for result, image in zip(results, expected, strict=True):
        assert np.array_equal(result, image)


def test_the_default_resize_and_the_metadata_are_those_of_other_presets(client):
    file = encoded(noise(90, 120), "jpeg")
    frames = client.image(file, "qwen2-vl", size=(31, 47), output="frames", channels_last=True)
    result = client.image(file, "resized", sizes=[[31, 47]])
    assert np.array_equal(result["0"].numpy(), frames["frame_tensor"].numpy()[0])
    assert result.meta == frames.meta


def test_the_background_shows_through(client):
    file = encoded(Image.new("RGBA", (4, 4), (10, 20, 30, 0)), "png")
    assert resized(client, file, [(1, 1)])[0].tolist() == [[[255, 255, 255]]]
    assert resized(client, file, [(1, 1)], background=None)[0].tolist() == [[[10, 20, 30]]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs sizes"),
        ({"sizes": []}, "needs sizes"),
        ({"sizes": [[1, 1]] * 257}, "1 to 256"),
        ({"sizes": [4, 4]}, "each of sizes"),
        ({"sizes": [[0, 4]]}, "each of sizes"),
        ({"sizes": [[4.5, 4]]}, "each of sizes"),
        ({"sizes": [[20000, 20000]]}, "too many pixels"),
        ({"sizes": [[14000, 14000]] * 3}, "too many pixels"),
        ({"sizes": [[4, 4]], "resample": [1, 2]}, "has 2 items"),
        ({"sizes": [[4, 4]], "resample": 8}, "from 0 to 7"),
        ({"sizes": [[4, 4]], "crops": [[0, 0, 0, 4]]}, "each of crops"),
        ({"sizes": [[4, 4]], "crops": [[5, 0, 4, 4]]}, "reaches outside"),
        ({"sizes": [[4, 4], [2, 2]], "crops": [None, [0, 1, 4, 4]], "inputs": [None, 0]}, "reaches outside"),
        ({"sizes": [[4, 4]], "inputs": [0]}, "an earlier size"),
        ({"sizes": [[4, 4]], "backend": "opencv"}, "unknown backend"),
        ({"sizes": [[4, 4]], "backend": "pil", "pillow_version": "new"}, "such as"),
        ({"sizes": [[4, 4]], "pillow_version": "12.0"}, "is for backend"),
        ({"sizes": [[4, 4]], "dtype": "float32"}, "unknown option"),
    ],
)
def test_bad_options_are_refused(client, options, message):
    with pytest.raises(shmtensor.InvalidArgument, match=message):
        client.image(noise(8, 8), "resized", **options)


def test_a_filter_of_pillows_alone_names_the_way_out(client):
    with pytest.raises(shmtensor.Unsupported, match='backend="pil"'):
        client.image(noise(8, 8), "resized", sizes=[[4, 4]], resample=4)


def test_a_resize_by_way_of_too_many_pixels_is_refused(client):
    with pytest.raises(shmtensor.BadMedia, match="by way of"):
        client.image(noise(30000, 1), "resized", sizes=[[1, 30000]])


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_file_is_resized_as_its_upright_pixels_are(client, orientation):
    exif, rng = Image.Exif(), random.Random(orientation)
    exif[0x0112] = orientation
    for size in [(61, 203), (3, 2), (150, 9)]:
        file = encoded(noise(*size), "png", exif=exif)
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
        sizes = [(side(rng), side(rng)) for _ in range(8)] + [upright.size[::-1], (upright.height, 7)]
        crops = [None, [1, 0, upright.height - 1, upright.width - 1]] * 4 + [None, None]
        for options in ({}, PILLOW, PILLOW | {"resample": 0}):
            results = (resized(client, source, sizes, crops=crops, **options) for source in (file, upright))
            assert all(map(np.array_equal, *results)), (size, options)
        clip = {"model_type": "clip", "size": 40, "crop_size": 31}
        assert np.array_equal(
            *(client.image(source, clip)["pixel_values"].numpy() for source in (file, upright))
        )


@pytest.mark.parametrize("preset", ["qwen2.5-vl", {"model_type": "qwen2_vl"}], ids=str)
def test_a_list_of_images_is_resized_as_by_pillow(client, preset):
    images = [noise(90, 120), noise(300, 70, seed=1)]
    frames = client.video(images, preset, size=(56, 84), channels_last=True, **PILLOW)["frame_tensor"].numpy()
    assert np.array_equal(frames, [image.resize((84, 56)) for image in images])


def test_the_orientation_can_be_left_out(client):
    image, exif = noise(30, 50), Image.Exif()
    exif[0x112] = 6
    file = encoded(image, "png", exif=exif)
    [upright], [stored] = (resized(client, file, [(20, 9)], upright=flag, **PILLOW) for flag in (True, False))
    assert np.array_equal(upright, ImageOps.exif_transpose(Image.open(io.BytesIO(file))).resize((9, 20)))
    assert np.array_equal(stored, image.resize((9, 20)))
