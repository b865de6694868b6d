"""The manual's programs as they are today, and as release 508b346 printed them.

manual/ has that release's examples, its C header, and the code of its pages. Nothing there is ever edited:
those are the programs that users have written.
"""

import re
from pathlib import Path

import pytest

from support.paths import ROOT

RELEASED = Path(__file__).with_name("manual")


def sections(page):
    """The code blocks under each heading of a page, as (language, code). The title's heading is ""."""
    found = {}
    for section in re.split(r"^## ", "\n" + page.read_text(), flags=re.MULTILINE):
        found[section.split("\n")[0]] = re.findall(r"^```(\w+)\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
    return found


def released_code(page, heading=""):
    return "".join(code for _, code in sections(RELEASED / page)[heading])


def run_released(page, heading="", **variables):
    """Runs a section's Python among these variables, and returns them as it leaves them."""
    exec(compile(released_code(page, heading), f"{page}: {heading}", "exec"), variables)
    return variables


def editions(name, content=Path.read_text):
    """A file of the manual as pytest's parameters: today's, and the released one if its content differs."""
    today, released = ROOT / name, RELEASED / name
    distinct = [pytest.param(today, id="today")]
    if content(released) and content(released) != content(today):
        distinct.append(pytest.param(released, id="released"))
    return distinct
