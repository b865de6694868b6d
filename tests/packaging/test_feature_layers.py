"""Within features, each folder includes only those before it, and the headers that all of them share."""

import re

from support.paths import ROOT

FEATURES = ROOT / "features"
VIDEO = ["video/headers", "video/scan", "video/sampling", "video/paint", "video/decode", "video"]
FOLDERS = ["recipe", "layout", "disk", "ffmpeg", "pixels", "audio", "image", *VIDEO, "probe", "."]
SHARED = ["compute.hpp", "file_bytes.hpp", "narrow.hpp", "output.hpp", "size.hpp", "video/limits.hpp"]


def rank_of(path):
    name = path.relative_to(FEATURES)
    return 0 if str(name) in SHARED else FOLDERS.index(str(name.parent))


def test_no_folder_of_features_includes_a_later_one():
    sources = list(FEATURES.rglob("*.[ch]pp"))
    assert len(sources) > 100
    for source in sources:
        for header in re.findall(r'#include "features/(.*)"', source.read_text()):
            assert rank_of(FEATURES / header) <= rank_of(source), f"{source} includes {header}"
