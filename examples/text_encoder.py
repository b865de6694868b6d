"""A DataLoader's workers encode each caption once, for all workers, epochs and runs that the daemon serves.

python examples/text_encoder.py
"""

import time

import torch
from torch.utils.data import DataLoader, Dataset
from transformers import AutoTokenizer, T5EncoderModel

import shmtensor

MODEL = "google-t5/t5-small"
PROMPTS = [
    "a red fox in the snow",
    "a lighthouse at dusk",
    "two boats on a lake",
    "a red fox in the snow",
] * 2


class Captions(Dataset[torch.Tensor]):
    def __init__(self, prompts: list[str]) -> None:
        self.prompts = prompts
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.encoder = T5EncoderModel.from_pretrained(MODEL).eval().requires_grad_(False)

    # A model's weights are too many to read in each call, so the version vouches for them.
    @shmtensor.cached(version=MODEL)
    def encode(self, prompt: str) -> torch.Tensor:
        print(f"encoding {prompt!r}", flush=True)
        tokens = self.tokenizer(prompt, return_tensors="pt")
        states: torch.Tensor = self.encoder(**tokens).last_hidden_state[0]  # float32 [tokens, 512]
        return states

    def __len__(self) -> int:
        return len(self.prompts)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.encode(self.prompts[index])


def main() -> None:
    loader = DataLoader(Captions(PROMPTS), batch_size=None, shuffle=True, num_workers=2)
    for epoch in range(2):
        start = time.perf_counter()
        tokens = sum(len(states) for states in loader)
        print(f"epoch {epoch}: {tokens} tokens in {time.perf_counter() - start:.2f} s", flush=True)


if __name__ == "__main__":
    main()
