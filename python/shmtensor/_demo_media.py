"""A sound, an image and a video for the demo, in formats that need no encoder."""

import struct
import wave
from pathlib import Path

import numpy as np


def generate(folder: Path) -> list[Path]:
    return [
        _sweep(folder / "sweep.wav"),
        _gradient(folder / "gradient.bmp"),
        _stripes(folder / "stripes.y4m"),
    ]


def _sweep(path: Path) -> Path:
    seconds = np.arange(5 * 16000) / 16000
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((9000 * np.sin(2 * np.pi * 400 * seconds**2)).astype("<i2").tobytes())
    return path


def _gradient(path: Path) -> Path:
    rows, columns = np.indices((480, 640))
    pixels = np.stack([rows // 2, columns // 3, (rows + columns) // 5], axis=-1).astype(np.uint8).tobytes()
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(pixels), 54, 40, 640, 480, 1, 24)
    path.write_bytes(header + pixels)
    return path


def _stripes(path: Path) -> Path:
    diagonals = np.indices((360, 640)).sum(axis=0)
    frames = [b"FRAME\n" + (diagonals + 8 * number).astype(np.uint8).tobytes() for number in range(40)]
    path.write_bytes(b"YUV4MPEG2 W640 H360 F5:1 Cmono\n" + b"".join(frames))
    return path
