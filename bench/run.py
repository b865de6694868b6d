"""Runs each job beside its peers, checks that the outputs agree, and prints a Markdown table."""

import argparse
import importlib
import sys
import tempfile
import warnings
from pathlib import Path

import clips
from measure import TESTS
from report import HEADING, Comparison, line_of

# Imported only when chosen, because some load PyTorch.
GROUPS = {
    "registry": "store_rows.registry",
    "pressure": "pressure_rows.pressure",
    "handoff": "store_rows.handoff",
    "python-read": "python_rows.read",
    "python-handoff": "python_rows.handoff",
    "python-clients": "client_rows.clients",
    "batches": "batch_rows.batches",
    "audio": "audio_rows.audio",
    "image": "image_rows.image",
    "processors": "processor_rows.processors",
    "image-recipes": "image_recipe_rows.image_recipes",
    "video": "video_rows.video",
    "video-processors": "video_processor_rows.video_processors",
    "qwen": "qwen_rows.qwen",
    "cores": "video_rows.cores",
    "memory": "video_rows.memory",
    "servers": "server_rows.servers",
    "servers-media": "server_rows.media",
    "servers-sound": "server_rows.sound",
    "omni": "server_rows.omni",
    "sglang": "server_rows.sglang",
    "sglang-media": "sglang_media_rows.media",
    "disk": "disk_rows.disk",
    "trainer": "trainer_rows.trainer",
    "cached": "cached_rows.cached",
    "eviction": "eviction_rows.eviction",
    "gateway": "gateway_rows.gateway",
    "precompute": "precompute_rows.precompute",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; default: all")
    parser.add_argument(
        "--video", type=Path, metavar="FILE", help="footage to scale and loop; default: generated"
    )
    parser.add_argument("--chart", type=Path, metavar="PNG", help="also draw the ratios")
    parser.add_argument("--wheel", action="store_true", help="also the portable wheel; as the first argument")
    parser.add_argument("--list", action="store_true", help="only name the groups that would run")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(unknown)}")
    if options.list:
        print(*options.groups or GROUPS, sep="\n")
        return
    sys.path.append(str(TESTS))  # for its support
    clips.footage = options.video
    warnings.filterwarnings("ignore", "pkg_resources")  # from vineyard, into the middle of the table

    print(f"Footage: {options.video.name if options.video else 'generated'}\n")
    print(HEADING)
    comparisons = []
    with tempfile.TemporaryDirectory(prefix="shmtensor-bench-") as scratch:
        chosen = [GROUPS[group] for group in options.groups or GROUPS]
        for name in chosen + ["wheel_rows.wheel"] * options.wheel:
            module, function = name.split(".")
            for row in getattr(importlib.import_module(module), function)(Path(scratch)):
                print(line_of(row), flush=True)
                comparisons += [row] if isinstance(row, Comparison) else []
    if options.chart:
        importlib.import_module("chart").draw(comparisons, options.chart)


if __name__ == "__main__":
    main()
