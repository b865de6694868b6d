"""The licences of what the wheel bundles, and where each part came from."""

import importlib.metadata
import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# What leaves no library of its own in the wheel.
COMPILED_IN = {
    "cli11",
    "fmtlib",
    "highway",
    "jpeg-xl",
    "libyuv",
    "libboost-headers",
    "nanobind",
    "nlohmann_json",
    "spdlog",
}
RUNTIMES = {"libgcc-devel_linux-64", "libstdcxx-devel_linux-64"}
LIBRARIES_OF_SOURCES = {
    "ffmpeg": "libav(codec|format|util)|libsw",
    "libavif": "libavif",
    "openjpeg2": "libopenjp2",
    "libsoxr": "libsoxr",
    "tiff": "libtiff",
}


@dataclass
class Part:
    name: str
    licence: str
    origin: str
    texts: list[Path]
    libraries: list[str]


def of_conda(prefix: Path) -> Iterator[Part]:
    for record in sorted(prefix.glob("conda-meta/*.json")):
        about = json.loads(record.read_text())
        info = Path(about["extracted_package_dir"]) / "info"
        texts = [path for path in info.glob("licenses/**/*") if path.is_file()]
        if about["name"] in RUNTIMES:
            texts += [*prefix.glob("share/licenses/libstdc++/*"), Path("/usr/share/common-licenses/GPL-3")]
        origin = f"conda-forge's {about['fn']}, SHA-256 {about['sha256']}, whose recipe names its source"
        libraries = [Path(file).name for file in about["files"] if re.fullmatch(r"lib/[^/]+\.so.*", file)]
        yield Part(about["name"], about.get("license", ""), origin, texts, libraries)


def of_sources(prefix: Path) -> Iterator[Part]:
    for line in Path(__file__).with_name("sources.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        name, licence, _ = line.split()
        folder = prefix / "sources" / name
        digest, tarball = (folder / "origin").read_text().split()
        origin = f"{tarball} of Debian's source package {name}, SHA-256 {digest}, unchanged"
        texts = [
            path
            for path in folder.iterdir()
            if re.match(r"LICEN[CS]E|PATENTS|COPYING\.LGPL(v2\.1)?$", path.name)
        ]
        own = LIBRARIES_OF_SOURCES.get(name)
        libraries = [path.name for path in prefix.glob("lib/*.so*") if own and re.match(own, path.name)]
        yield Part(name, licence, origin, texts, libraries)


def of_nanobind() -> Part:
    package = importlib.metadata.distribution("nanobind")
    texts = [Path(file.locate()) for file in package.files or [] if file.name == "LICENSE"]
    return Part("nanobind", "BSD-3-Clause", f"the Python package nanobind {package.version}", texts, [])


def write(prefix: Path, bundled: list[str], folder: Path) -> None:
    """`bundled` are file names as auditwheel gives them, with a hash before the suffix."""
    unclaimed = {re.sub(r"-[0-9a-f]{8}\.so", ".so", name) for name in bundled}
    lines = ["The wheel holds these works of others. The folders beside this file have their licences.", ""]
    for part in [*of_sources(prefix), *of_conda(prefix), of_nanobind()]:
        libraries = sorted(unclaimed.intersection(part.libraries))
        if not libraries and part.name not in COMPILED_IN | RUNTIMES:
            continue
        if not part.texts or (re.search(r"\bA?GPL", part.licence) and part.name not in RUNTIMES):
            raise SystemExit(
                f"{part.name} cannot go into the wheel: its licence is {part.licence or 'unknown'}"
            )
        unclaimed.difference_update(libraries)
        (folder / part.name).mkdir(parents=True)
        for number, text in enumerate(part.texts):
            is_taken = (folder / part.name / text.name).exists()
            shutil.copyfile(text, folder / part.name / (f"{number}-{text.name}" if is_taken else text.name))
        form = ", ".join(libraries) or "compiled in"
        lines += [f"{part.name} ({part.licence}): {form}", f"  from {part.origin}"]
    if unclaimed:
        raise SystemExit(f"no licence is known for {', '.join(sorted(unclaimed))}")
    lines += ["", "The libraries are in shmtensor.libs, where a compatible build can replace each."]
    lines += ["scripts/wheel in shmtensor's source has the options that they were built with."]
    (folder / "NOTICE").write_text("\n".join(lines) + "\n")
