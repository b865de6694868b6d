"""What an earlier release stored under a default recipe's key hits only if today's default gives the same."""

import json

import numpy as np
import pytest

import shmtensor
from audio.sounds import RATE, noise, write_wav
from compat.disk_names import decoder_versions, result_path
from disk.disks import counts, join, split, video, written
from support.paths import BIN
from support.processes import eventually

WHISPER = (
    "audio/2 whisper mels=80 window=30 padding=true float32 channel=-1 start=0 end=-1 max_samples=480000 "
    "spatial=false track=-1 align=false normalize=false"
)


def store(path, model, **meta):
    """The result in the file `model` under another name, with other metadata."""
    header, data = split(model)
    notes = header["__metadata__"]
    for field, value in notes.items():
        if value == model.name:
            notes[field] = path.name
        elif '"warnings"' in value:
            notes[field] = json.dumps(json.loads(value) | meta, separators=(",", ":"))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(join(header, data))


@pytest.mark.parametrize(
    ("meta", "hits"),
    [
        ({"truncated": False}, True),
        ({"truncated": True}, False),
        ({"warnings": ["the file is damaged, and sound may be missing: a packet is corrupt"]}, False),
        ({"warnings": ["the sound starts 2.00 s after the picture (the option align puts it"]}, False),
        ({"warnings": ["the sound starts 2.00 s before the picture (the option align puts it"]}, True),
    ],
)
def test_sound(start_on_disk, folder, clip, tmp_path, meta, hits):
    client, path = start_on_disk().client(), write_wav(tmp_path / "a.wav", noise(RATE))
    video(client, clip)
    name = result_path(folder, path, WHISPER, decoder_versions(BIN / "shmtensor-worker"))
    store(name, written(folder)[0], **meta)
    assert ("input_features" not in client.audio(path, "whisper")) == hits
    assert counts(client) == (hits, 2 - hits, 0)


@pytest.mark.parametrize(
    "warning",
    [
        "the file ends early or is damaged (a packet is incomplete); the 31 frames that decode were sampled",
        "the decoder met damaged data (a frame is incomplete); frames may be missing or flawed",
        "only 40 of the video's 55 frames can be decoded",
    ],
)
def test_a_video_is_computed_again_and_replaced(start_on_disk, folder, clip, warning):
    client = start_on_disk().client()
    right, (file,) = video(client, clip), written(folder)
    content = file.read_bytes()
    store(file, file, warnings=[warning])
    assert video(client, clip) == right and counts(client) == (0, 2, 0)
    eventually(lambda: file.read_bytes() == content)


def test_a_result_that_was_asked_for_answers_no_default_request(client, tmp_path):
    path = write_wav(tmp_path / "a.wav", noise(40 * RATE))
    for _ in range(2):
        assert client.audio(path, "whisper", max_seconds=30).meta["truncated"]
        assert client.audio(path, "whisper")["input_features"].shape == (80, 4000)
        half = path.read_bytes()[: 20 * RATE]
        assert np.isclose(client.audio(half, "whisper", damaged="use")["feature_length"].numpy(), 1000)
        with pytest.raises(shmtensor.BadMedia, match="lacks 75% of its sound"):
            client.audio(half, "whisper")
    assert client.stats()["cache_hits"] == 3
