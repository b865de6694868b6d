"""Floats are rounded to levels, so they give exactly what transformers makes of those levels."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from image.pictures import pixels


@pytest.mark.parametrize("name", ["CLIPImageProcessor", "Qwen2VLImageProcessor"])
@pytest.mark.parametrize(("white", "options"), [(255, {}), (1, {"do_rescale": False})])
def test_a_float_tensor(client, name, white, options):
    processor = getattr(transformers, name)()
    smooth = np.array(Image.fromarray(pixels(6, 8) // 2 + 60).resize((90, 70)))
    floats = torch.from_numpy(smooth).permute(2, 0, 1) * (white / 255)
    ours = client.image(floats[None], processor.to_dict(), **options)["pixel_values"].torch()
    assert torch.equal(ours, processor(smooth, return_tensors="pt")["pixel_values"])
    unrounded = processor(floats, return_tensors="pt", **options)["pixel_values"]
    assert (ours - unrounded).abs().max() < 1.5 / 255 / min(processor.image_std)
    halves = client.image(floats.bfloat16(), processor.to_dict(), **options)["pixel_values"].torch()
    assert (ours - halves).abs().max() < 2.5 / 255 / min(processor.image_std)
