"""Computes features through the media-dump program: no daemon, and on any SIMD target."""

import json
import subprocess

import numpy as np

from support.paths import BIN

BAD_MEDIA = 6
INVALID_ARGUMENT = 7


class MediaError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def simd_targets():
    return subprocess.check_output([BIN / "media-dump", "--targets"], text=True).split()


def compute(kind, path, preset, *, target="best", cores=1, **options):
    """Returns (tensors by name, metadata). A bfloat16 tensor comes as its bits, in uint16."""
    recipe = json.dumps({"preset": preset, **options})
    output = subprocess.check_output([BIN / "media-dump", kind, recipe, path, target, str(cores)])
    line, _, payload = output.partition(b"\n")
    header = json.loads(line)
    if "error" in header:
        raise MediaError(header["status"], header["error"])
    tensors, offset = {}, 0
    for spec in header["tensors"]:
        dtype = "uint16" if spec["dtype"] == "bfloat16" else spec["dtype"]
        data = payload[offset : offset + spec["nbytes"]]
        tensors[spec["name"]] = np.frombuffer(data, dtype).reshape(spec["shape"]).copy()
        offset += spec["nbytes"]
    return tensors, header["meta"]
