"""Pictures and image files for the tests."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps

from support.media_dump import compute

# It leaves the pixels as they are decoded.
UNRESIZED = {"image_processor_type": "ViTImageProcessor", "do_resize": False}


def pixels(height, width, channels=3, seed=0):
    """Noise, with a smooth half and hard edges."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 256, (height, width, channels), np.uint8)
    rows, columns = np.mgrid[:height, : width // 2]
    values[:, : width // 2] = (rows * 3 + columns * 2)[..., None] + rng.integers(0, 256, channels, np.uint8)
    values[height // 3 : height // 2, ::7] = 255
    values[height // 3 : height // 2, 1::7] = 0
    return values


def picture(mode, height=37, width=53, seed=0):
    rgba = Image.fromarray(pixels(height, width, 4, seed))
    if mode == "CMYK":
        return Image.frombytes(mode, rgba.size, rgba.tobytes())
    return (rgba if mode in ("RGBA", "LA", "P") else rgba.convert("RGB")).convert(mode)


def encoded(image, form, **options):
    content = io.BytesIO()
    image.save(content, form, **options)
    return content.getvalue()


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def png_of(width, height, bits, colour_type, stream, interlaced=False, chunks=b""):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, interlaced))
    parts = b"".join(png_chunk(b"IDAT", stream[at : at + 999]) for at in range(0, len(stream), 999))
    return b"\x89PNG\r\n\x1a\n" + header + chunks + parts + png_chunk(b"IEND", b"")


def decode(path, **options):
    """Returns ([H, W, 3], metadata)."""
    tensors, meta = compute("image", path, UNRESIZED, output="frames", channels_last=True, **options)
    return tensors["frame_tensor"][0], meta


def served(client, source, **options):
    """The same from a daemon, which is quicker for many files."""
    with client.image(source, UNRESIZED, output="frames", channels_last=True, **options) as result:
        return result["frame_tensor"].numpy()[0].copy(), result.meta


def assert_served_as_pillow(client, content, levels=0):
    for background in (None, "white"):
        decoded, meta = served(client, content, background=background)
        wanted = by_pillow(io.BytesIO(content), background)
        np.testing.assert_allclose(decoded.astype(int), wanted, rtol=0, atol=levels)
        assert meta["warnings"] == []
    return meta


def tiff_of(values, bits=None, photometric=None, order="<", tags=()):
    """Uncompressed, with samples of the array's type; or of `bits`, if the array holds their bytes."""
    height, width, samples = np.atleast_3d(values).shape
    width = width * 8 // bits if bits else width
    fields = {256: width, 257: height, 258: bits or 8 * values.itemsize, 259: 1, 273: 8, 277: samples}
    fields |= {262: (2 if samples > 2 else 1) if photometric is None else photometric, 278: height}
    fields |= {279: values.nbytes, 339: "_uif".index(values.dtype.kind), **dict(tags)}
    entries = b"".join(
        struct.pack(order + "HHII", tag, 4, 1, value)
        if tag in (256, 257, 273, 278, 279)
        else struct.pack(order + "HHIH2x", tag, 3, 1, value)
        for tag, value in sorted(fields.items())
    )
    start = struct.pack(order + "2sHI", b"II" if order == "<" else b"MM", 42, 8 + values.nbytes)
    content = values.astype(values.dtype.newbyteorder(order)).tobytes()
    return start + content + struct.pack(order + "H", len(fields)) + entries + bytes(4)


def by_pillow(path, background="white"):
    """On white, as vLLM reads it; or with no background, as transformers' load_image does."""
    image = ImageOps.exif_transpose(Image.open(path))
    if background is None or not image.has_transparency_data:
        return np.asarray(image.convert("RGB"))
    image, white = image.convert("RGBA"), Image.new("RGB", image.size, background)
    white.paste(image, mask=image.getchannel("A"))
    return np.asarray(white)
