"""The wheel in one process with libraries that bring their own FFmpeg and C++ runtime."""

import os
import subprocess

import pytest

from support.media import pattern_video

NEIGHBOURS = ["torch", "torchcodec.decoders", "av", "cv2"]
USE = """
path = sys.argv[1]
with shmtensor.Daemon("64M") as daemon, shmtensor.Client(daemon) as client:
    video = client.video(path, "frame-cache", indices=[0], size="source", channels_last=True)
    ours = video["frame_tensor"].torch()
    try:
        client.get("absent")
    except shmtensor.NotFound:
        print("not found")
    theirs = [
        torchcodec.decoders.VideoDecoder(path)[0].permute(1, 2, 0),
        torch.from_numpy(next(av.open(path).decode(video=0)).to_ndarray(format="rgb24")),
        torch.from_numpy(cv2.VideoCapture(path).read()[1]).flip(2),
    ]
    print([bool((ours[0].float() - frame).abs().mean() < 1) for frame in theirs])
"""


@pytest.mark.parametrize(
    "order", [["shmtensor", *NEIGHBOURS], [*NEIGHBOURS, "shmtensor"]], ids=["first", "last"]
)
@pytest.mark.parametrize("python", os.environ["SHMTENSOR_WHEEL_PYTHONS"].rstrip(":").split(":"))
def test_each_decodes_the_same_frame(tmp_path, python, order):
    command = [python, "-c", f"import sys, {', '.join(order)}{USE}", pattern_video(tmp_path / "a.mp4")]
    assert subprocess.check_output(command, text=True) == "not found\n[True, True, True]\n"
