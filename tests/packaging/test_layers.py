"""Each folder includes only itself and those above it in docs/architecture.md."""

import re

from support.paths import ROOT

LIBRARIES = ["libshm/base", "libshm/format", "libshm/wire", "libshm", "files", "features", "workers"]
PROGRAMS = ["daemon", "gateway", "tools", "python"]
DAEMON = [
    "loop",
    "registry",
    "placement",
    "store",
    "disk",
    "sockets",
    "objects",
    "devices",
    "features",
    "server",
]


def layer_of(path):
    return next(layer for layer in [*LIBRARIES, *PROGRAMS] if path.startswith(f"{layer}/"))


def test_no_folder_includes_a_later_one():
    sources = [path for folder in [*LIBRARIES, *PROGRAMS] for path in (ROOT / folder).rglob("*.[ch]pp")]
    assert len(sources) > 100
    for source in sources:
        own = layer_of(str(source.relative_to(ROOT)))
        above = LIBRARIES[: LIBRARIES.index(own)] if own in LIBRARIES else LIBRARIES
        included = {layer_of(header) for header in re.findall(r'#include "(.*)"', source.read_text())}
        assert included <= {own, *above}, source


def test_no_folder_of_the_daemon_includes_a_later_one():
    for source in (ROOT / "daemon").rglob("*.[ch]pp"):
        included = set(re.findall(r'#include "daemon/(\w+)/', source.read_text()))
        assert included <= set(DAEMON[: DAEMON.index(source.parent.name) + 1]), source


def test_benchmarks_and_examples_leave_the_daemons_inside_alone():
    for source in [*ROOT.glob("bench/*.[ch]pp"), *ROOT.glob("examples/*/*.c*")]:
        assert '#include "daemon/' not in source.read_text(), source
