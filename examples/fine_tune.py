"""Fine-tunes a small vision-language model with TRL, which then decodes and resizes each picture only once.

python examples/fine_tune.py FOLDER [--plain]

FOLDER has a subfolder of pictures for each class, and the model learns to name the class. --plain leaves out
the two lines that bring in shmtensor, and prints the same losses. This needs `pip install trl datasets`.
"""

import argparse
import tempfile
from typing import Any

import datasets
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import SFTConfig, SFTTrainer

import shmtensor

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def conversations(folder: str) -> datasets.Dataset:
    pictures = datasets.load_dataset("imagefolder", data_dir=folder, drop_labels=False, split="train")

    def about(label: int) -> dict[str, Any]:
        answer = f"A {pictures.features['label'].int2str(label)}."
        return {
            "messages": [
                {"role": "user", "content": "What is this?"},
                {"role": "assistant", "content": answer},
            ]
        }

    return pictures.map(about, input_columns="label", remove_columns="label")


def trainer_for(model: Any, processor: Any, folder: str, plain: bool, **settings: Any) -> SFTTrainer:
    dataset = conversations(folder)
    if not plain:
        processor = shmtensor.transformers.wrap(processor)
        dataset = dataset.cast_column("image", datasets.Image(decode=False))

    model.model.vision_model.requires_grad_(False)
    on_gpu = torch.cuda.is_available()
    config = SFTConfig(
        max_length=None,  # a cut would separate a picture's tokens from its tiles
        per_device_train_batch_size=2,
        dataloader_num_workers=2,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        use_cpu=not on_gpu,
        bf16=on_gpu,
        **settings,
    )
    return SFTTrainer(model, config, train_dataset=dataset, processing_class=processor)


def losses_of(trainer: SFTTrainer) -> list[float]:
    trainer.train()
    return [step["loss"] for step in trainer.state.log_history if "loss" in step]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument(
        "--side", type=int, default=2048, help="of a picture; 512 is one tile, which suits a CPU"
    )
    options = parser.parse_args()

    model = AutoModelForImageTextToText.from_pretrained(options.model, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(options.model, size={"longest_edge": options.side})
    with tempfile.TemporaryDirectory() as output:
        settings = {"output_dir": output, "num_train_epochs": options.epochs}
        print("losses:", *losses_of(trainer_for(model, processor, options.folder, options.plain, **settings)))


if __name__ == "__main__":
    main()
