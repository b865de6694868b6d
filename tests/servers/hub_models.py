"""Small trained models. Running this file fetches them, since the tests themselves have no network."""

import os
from pathlib import Path

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
WHISPER = "openai/whisper-tiny"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shmtensor" / "hub"


def folder_of(name):
    assert (_CACHE / name).exists(), f"{name} is missing: ./dev install --servers fetches it"
    return str(_CACHE / name)


def fetch(name):
    from huggingface_hub import snapshot_download

    unfinished = _CACHE / f"{name}.unfinished"
    snapshot_download(name, local_dir=unfinished, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    unfinished.rename(_CACHE / name)


if __name__ == "__main__":
    for model in (SMOLVLM, WHISPER):
        if not (_CACHE / model).exists():
            print(f"dev: fetching {model}")
            fetch(model)
