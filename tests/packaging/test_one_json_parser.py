"""JSON is parsed in one place, which has the limits and takes linear time."""

import re

from support.paths import ROOT

FOLDERS = ["include", "libshm", "files", "features", "workers", "daemon", "gateway", "tools", "python"]


def test_only_one_source_parses_json():
    sources = {path: path.read_text() for folder in FOLDERS for path in (ROOT / folder).rglob("*.[ch]pp")}
    aliases = {name for text in sources.values() for name in re.findall(r"using (\w+) = nlohmann::", text)}
    parsing = re.compile(rf'({"|".join(["json", *aliases])})::(parse|accept|sax_parse)\b|"_json\b')
    assert [path for path, text in sources.items() if parsing.search(text)] == [ROOT / "libshm/base/json.cpp"]
