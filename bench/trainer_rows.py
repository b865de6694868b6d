"""What loading costs TRL's trainer, as examples/fine_tune.py sets it up."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from image_rows import photograph
from measure import TESTS, in_turns, on_cores, repeated, seconds_of, settle
from PIL import Image
from report import Comparison, Rows
from video_rows import Sampler

import shmtensor

PICTURES = 12
PLAIN = "the processor on decoded rows"


def folder_of_photos(folder: Path, width: int, height: int) -> str:
    folder.mkdir()
    photo = Image.open(photograph(folder.with_suffix(".jpg"), width, height))
    for number in range(PICTURES):
        (folder / str(number % 2)).mkdir(exist_ok=True)
        photo.rotate(number).save(folder / str(number % 2) / f"{number}.jpg", quality=90)
    return str(folder)


def loader_of(folder: str, plain: bool, scratch: Path) -> Any:
    """It loads in this process, whose time is measured."""
    example = runpy.run_path(str(TESTS.parent / "examples" / "fine_tune.py"))
    model = transformers.AutoModelForImageTextToText.from_pretrained(example["MODEL"])
    processor = transformers.AutoProcessor.from_pretrained(example["MODEL"])
    trainer = example["trainer_for"](model, processor, folder, plain, output_dir=scratch / "trained")
    trainer.args.dataloader_num_workers = 0
    return trainer.get_train_dataloader()


def epoch_of(loader: Any) -> Callable[[], object]:
    return lambda: sum(1 for _ in loader)


def trainer(scratch: Path) -> Rows:
    sizes = {"12 MP": (4000, 3000), "1080p": (1920, 1080)}
    folders = {name: folder_of_photos(scratch / f"photos-{name}", *size) for name, size in sizes.items()}
    settle()
    with (
        on_cores(1),
        shmtensor.Daemon(capacity="2G", workers=1) as daemon,
        mock.patch.dict("os.environ", SHMTENSOR_SOCKET=str(daemon.socket)),
        mock.patch("datasets.config.HF_DATASETS_CACHE", scratch / "datasets"),
    ):
        cpu = Sampler(daemon).cpu
        for name, folder in folders.items():
            plain, ours = loader_of(folder, True, scratch), loader_of(folder, False, scratch)
            first = [seconds_of(epoch_of(ours), cpu)]
            rows = [plain.dataset[0], plain.dataset[1]], [ours.dataset[0], ours.dataset[1]]
            batches = plain.collate_fn(rows[0]), ours.collate_fn(rows[1])
            assert all(torch.equal(batches[0][key], batches[1][key]) for key in batches[0]), "other batches"
            times = in_turns(
                3, {PLAIN: repeated(1, epoch_of(plain), cpu), "ours": repeated(1, epoch_of(ours), cpu)}
            )
            work = f"loading {PICTURES} JPEGs of {name} for SmolVLM in TRL"
            yield Comparison(f"{work}, first epoch, CPU time", first, PLAIN, times[PLAIN], 1)
            yield Comparison(f"{work}, later epochs, CPU time", times["ours"], PLAIN, times[PLAIN], 5)
