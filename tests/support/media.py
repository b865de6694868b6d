"""Small media files for tests of the daemon and the tools."""

import time
import wave

import numpy as np

from support.ffmpeg import ffmpeg


def noise_wav(path, seconds=1.0, seed=0):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(
            np.random.default_rng(seed).integers(-9000, 9000, int(16000 * seconds), np.int16).tobytes()
        )
    return path


def pattern_video(path, seconds=2, size="160x96"):
    ffmpeg("-f", "lavfi", "-i", f"testsrc2=s={size}:r=10:d={seconds}", "-preset", "ultrafast", path)
    return path


def settle(path):
    """Waits until the daemon knows the file by its inode, not by its content."""
    time.sleep(max(0, path.stat().st_ctime + 2.1 - time.time()))
    return path
