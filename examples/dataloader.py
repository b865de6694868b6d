"""A PyTorch DataLoader whose workers share audio features: each file is computed once, whoever asks.

python examples/dataloader.py a.wav b.mp3 ...

A file that changed in the last 2 s is known by its content, and afterwards by its inode, so a brand-new file
can be computed twice.
"""

import hashlib
import sys

import torch
from torch.utils.data import DataLoader, Dataset

import shmtensor


class Clips(Dataset[torch.Tensor]):
    def __init__(self, client: shmtensor.Client, paths: list[str]) -> None:
        self.client = client  # a forked worker inherits it, and a spawned one unpickles it
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        with self.client.audio(self.paths[index], "whisper", split=True) as clip:  # a piece for each 30 s
            # In place, because batching copies it anyway. Before changing a tensor, take a copy instead.
            return clip["input_features"].torch(copy=False)


def main(paths: list[str]) -> None:
    with shmtensor.Daemon() as daemon, shmtensor.Client(daemon.socket) as client:
        for method in ("fork", "spawn"):
            loader = DataLoader(
                Clips(client, paths),
                batch_size=2,
                collate_fn=torch.cat,
                num_workers=2,
                multiprocessing_context=method,
                persistent_workers=True,
            )
            for epoch in range(2):
                digest = hashlib.sha256()
                for batch in loader:  # float32 [pieces, 80, 3000]
                    digest.update(batch.numpy())
                computed = client.stats()["cache_misses"]
                print(f"{method}, epoch {epoch}: features {digest.hexdigest()[:16]}, {computed} computed")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
