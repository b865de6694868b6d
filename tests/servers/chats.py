"""Conversations with images, video or sound."""

import base64
import io

import numpy as np
from PIL import Image


def data_url(media_type, content):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def about(kind, url, **more):
    part = {"type": f"{kind}_url", f"{kind}_url": {"url": url}, **more}
    return [{"role": "user", "content": [part, {"type": "text", "text": "What is it?"}]}]


def about_image(seed, **more):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (84, 112, 3), np.uint8)).save(file, "png")
    return about("image", data_url("image/png", file.getvalue()), **more)


def about_video(path):
    return about("video", data_url("video/mp4", path.read_bytes()))


def about_sounds(*contents):
    parts = [{"type": "audio_url", "audio_url": {"url": data_url("audio/wav", each)}} for each in contents]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": "What is it?"}]}]
