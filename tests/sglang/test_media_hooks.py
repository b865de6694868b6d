"""SGLang's own functions with the plug-in loaded, for what no tiny model reaches. Hooks stay for good."""

import json
import os
import subprocess
import sys

from video.clips import make_clip

LOADING = "from sglang.srt.plugins import load_plugins; load_plugins()"


def run(code, *arguments, options="1"):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | {"SHMTENSOR_SGLANG": options}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_release_that_lacks_a_name_gets_one_warning_and_no_hooks():
    done = run(f"""
from sglang.srt.multimodal import media_io
del media_io._apply_exif_orientation
before = media_io.load_audio
{LOADING}
assert media_io.load_audio is before
""")
    (warning,) = [line for line in done.stderr.splitlines() if "shmtensor: media" in line]
    assert "media_io:_apply_exif_orientation" in warning


def test_other_models_get_a_readers_frames_from_the_daemon(lasting_daemon, tmp_path):
    code = f"""
import sys, torch
from sglang.srt.utils.video_decoder import VideoDecoderWrapper
reader, indices = VideoDecoderWrapper(sys.argv[1]), [0, 7, 7, 59, 30]
array, tensor = reader.get_frames_at(indices), reader.get_frames_as_tensor(indices)
{LOADING}
from shmtensor._serving import metrics
while metrics._counter().labels("video", "miss")._value.get() == 0:  # until the link has connected
    ours = reader.get_frames_at(indices)
assert type(ours) is type(array) and (ours == array).all() and ours.flags.writeable
assert torch.equal(reader.get_frames_as_tensor(indices), tensor)
assert metrics._counter().labels("video", "hit")._value.get() == 1
"""
    options = json.dumps({"socket": lasting_daemon.start().socket})
    run(code, make_clip(tmp_path / "clip.mp4"), options=options)
