"""The table of flags in docs/operating.md agrees with `shmtensord --help`."""

import re
import subprocess

from support.paths import BIN, ROOT

# Both patterns give a flag, its argument and its default.
# `--capacity SIZE=1G`, which later versions of CLI11 print as `--capacity SIZE [1G]`.
HELP_LINE = r"(?m)^ +(?:-\w, *)?(--[a-z-]+)(?: ([A-Z][^\s=]*))?(?:(?:=| \[)(\w+))?"
# | `--capacity SIZE` | `1G` |
TABLE_ROW = r"(?m)^\| `(--[a-z-]+) ?([^`]*)` \|(?: `([^`]+)` \|)?"


def test_the_manual_has_each_flag_with_its_argument_and_default():
    in_help = re.findall(HELP_LINE, subprocess.check_output([BIN / "shmtensord", "--help"], text=True))
    manual = (ROOT / "docs" / "operating.md").read_text()
    in_manual = re.findall(TABLE_ROW, manual.split("\n## The daemon's flags\n")[1].split("\n## ")[0])

    assert ("--capacity", "SIZE", "1G") in in_help
    assert sorted(row[:2] for row in in_manual) == sorted(line[:2] for line in in_help)
    # The manual also gives defaults that the help does not.
    assert {(flag, argument, default) for flag, argument, default in in_help if default} <= set(in_manual)
