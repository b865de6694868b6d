"""Image files, ordinary and awkward."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageFilter

from servers.chats import data_url


def picture(seed, size=(203, 151), mode="RGB"):
    channels = len(Image.new(mode, (1, 1)).getbands())
    noise = np.random.default_rng(seed).bytes(size[0] * size[1] * channels)
    return Image.frombytes(mode, size, noise).filter(ImageFilter.SMOOTH)


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def jpeg(seed, size=(203, 151)):
    return saved(picture(seed, size), "jpeg")


def about(*files):
    parts = [{"type": "image_url", "image_url": {"url": data_url("image/jpeg", file)}} for file in files]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": "What is it?"}]}]


def exif(orientation):
    data = Image.Exif()
    data[0x112] = orientation
    return data.tobytes()


def with_chunk_after_pixels(png, kind, data):
    chunk = struct.pack(">I4s", len(data), kind) + data + struct.pack(">I", zlib.crc32(kind + data))
    return png[:-12] + chunk + png[-12:]


def ordinary(seed=0):
    """By name. The daemon reads these as vLLM does."""
    rgb, rgba = picture(seed), picture(seed, mode="RGBA")
    return {
        "JPEG": saved(rgb, "jpeg"),
        "progressive JPEG": saved(rgb, "jpeg", progressive=True, quality=60),
        "grey JPEG": saved(rgb.convert("L"), "jpeg"),
        **{f"JPEG turned by {turn}": saved(rgb, "jpeg", exif=exif(turn)) for turn in (2, 3, 5, 6, 8)},
        "PNG": saved(rgb, "png"),
        "turned PNG": saved(rgb, "png", exif=exif(6)),
        "PNG with a date at its end": with_chunk_after_pixels(saved(rgb, "png"), b"tEXt", b"date\x002020"),
        "PNG with alpha": saved(rgba, "png"),
        "grey PNG with alpha": saved(rgba.convert("LA"), "png"),
        "PNG with a palette": saved(rgb.quantize(20), "png"),
        "PNG with a clear colour": saved(rgb.quantize(20), "png", transparency=3),
        "WebP": saved(rgb, "webp"),
        "turned WebP with alpha": saved(rgba, "webp", exif=exif(8)),
    }


def awkward(seed=0):
    """By name. Any of these may be left to vLLM."""
    rgb, other = picture(seed), picture(seed + 1)
    png = saved(rgb, "png")
    deep = Image.fromarray(np.asarray(rgb.convert("L")).astype(np.uint16) * 200)
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    # Pillow cannot write this resolution, which is text, back.
    odd_exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + struct.pack(
        "<HHII HHI4s I", 0x112, 3, 1, 6, 0x11A, 2, 4, b"abc\0", 0
    )
    return {
        "CMYK JPEG": saved(picture(seed, mode="CMYK"), "jpeg"),
        "16-bit PNG": saved(deep, "png"),
        "1-bit PNG": saved(rgb.convert("1"), "png"),
        "RGB PNG with a clear colour": saved(rgb, "png", transparency=rgb.getpixel((50, 50))),
        "PNG turned at its end": with_chunk_after_pixels(saved(rgb, "png"), b"eXIf", exif(6)[6:]),
        "JPEG turned by its XMP": saved(rgb, "jpeg", xmp=xmp),
        "JPEG turned by both": saved(rgb, "jpeg", xmp=xmp, exif=exif(3)),
        "JPEG with odd EXIF": saved(rgb, "jpeg", exif=odd_exif),
        "JPEG with broken EXIF": saved(rgb, "jpeg", exif=b"Exif\0\0nonsense"),
        "JPEG turned by 9": saved(rgb, "jpeg", exif=exif(9)),
        "two JPEGs": saved(rgb, "mpo", save_all=True, append_images=[other]),
        **{
            f"animated {kind}": saved(rgb, kind, save_all=True, append_images=[other])
            for kind in ("GIF", "PNG", "WebP")
        },
        "PNG with a changed byte": png[:200] + bytes([png[200] ^ 255]) + png[201:],
        "BMP": saved(rgb, "bmp"),
        "turned TIFF": saved(rgb, "tiff", exif=exif(6)),
    }


def bad():
    """By name. vLLM refuses these."""
    whole, png = jpeg(0), saved(picture(0), "png")
    return {
        "text": b"no image",
        "cut JPEG": whole[: len(whole) // 2],
        "cut PNG": png[: len(png) // 2],
        "EPS": saved(picture(0), "eps"),
    }
