"""Whisper transcribes a sound or video file, from features that the daemon computed.

python examples/transcribe.py speech.mp3
"""

import sys

from transformers import WhisperForConditionalGeneration, WhisperTokenizer

import shmtensor

MODEL = "openai/whisper-tiny"


def main(path: str) -> None:
    with (
        shmtensor.Daemon() as daemon,
        shmtensor.Client(daemon.socket) as client,
        client.audio(path, "whisper") as clip,
    ):
        features = clip["input_features"].torch()  # float32 [80, 3000], or more frames beyond 30 s

    model = WhisperForConditionalGeneration.from_pretrained(MODEL)
    is_long = features.shape[1] > 3000  # the model then moves through the clip by its own timestamps
    tokens = model.generate(features[None], language="en", task="transcribe", return_timestamps=is_long)
    print(WhisperTokenizer.from_pretrained(MODEL).decode(tokens[0], skip_special_tokens=True))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
