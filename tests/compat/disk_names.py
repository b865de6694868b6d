"""The names of results on disk in format 1, worked out here from docs/format.md and not by the daemon."""

import ctypes
import hashlib
import re
import subprocess
import zlib


def decoder_versions(worker):
    """The text that release 508b346 would hash, if it were built on the libraries that `worker` links."""
    paths = re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", worker], text=True))

    def ask(library, function, result):
        found = [path for path in paths if re.search(rf"/lib{library}[-.]", path)]
        if not found:
            return b"none"
        return ctypes.CFUNCTYPE(result)((function, ctypes.CDLL(found[0])))()

    def text(library, function):
        return ask(library, function, ctypes.c_char_p).decode().splitlines()[0]

    def number(library, function):
        return f"{ask(library, function, ctypes.c_uint):x}"

    ffmpeg = [number(name, f"{name}_version") for name in ("avformat", "avcodec", "swscale", "swresample")]
    jpeg = subprocess.check_output(["pkg-config", "--modversion", "libjpeg"], text=True).split(".")
    return ", ".join(
        [
            " ".join(["FFmpeg", text("avutil", "av_version_info"), *ffmpeg]),
            text("sndfile", "sf_version_string"),
            text("soxr", "soxr_version"),
            "libjpeg-turbo {}{:03}{:03}".format(*map(int, jpeg)),
            "libwebp " + number("webp", "WebPGetDecoderVersion"),
            text("tiff", "TIFFGetVersion"),
            "libheif " + text("heif", "heif_get_version"),
        ]
    )


def result_path(folder, source, recipe, decoders):
    content = hashlib.sha256(source.read_bytes()).hexdigest()
    digits = hashlib.sha256(f"{content}\n{recipe}\n{decoders}".encode()).hexdigest()[:56]
    return folder / digits[:2] / f"{digits}{zlib.crc32(b'shmtensor' + digits.encode()):08x}.safetensors"
