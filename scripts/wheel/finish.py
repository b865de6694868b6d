"""Makes the portable wheel: finish.py PREFIX DESTINATION STABLE_ABI_WHEEL WHEEL_FOR_3.11"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import notices

PLATFORM = "manylinux_2_28_x86_64"


def run_module(*arguments: str | Path, **variables: str) -> None:
    ended = subprocess.run(
        [sys.executable, "-m", *arguments], env=os.environ | variables, capture_output=True
    )
    if ended.returncode != 0:
        sys.exit(ended.stderr.decode())


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def forget_the_prefix(binary: Path) -> None:
    """The compiler has noted it as a place to look for libraries."""
    folders = subprocess.check_output(["patchelf", "--print-rpath", binary], text=True).strip().split(":")
    kept = ":".join(folder for folder in folders if folder.startswith("$ORIGIN"))
    if kept != ":".join(folders):
        subprocess.run(["patchelf", "--remove-rpath", binary], check=True)
        if kept:
            subprocess.run(["patchelf", "--force-rpath", "--set-rpath", kept, binary], check=True)


def finish(prefix: Path, destination: Path, stable: Path, for_311: Path, scratch: Path) -> Path:
    repair = ["auditwheel", "repair", "--only-plat", f"--plat={PLATFORM}", f"--wheel-dir={scratch}"]
    run_module(*repair, stable, LD_LIBRARY_PATH=str(prefix / "lib"))
    run_module("wheel", "unpack", only(scratch, "*.whl"), "--dest", scratch / "unpacked")
    tree = only(scratch / "unpacked", "*")
    with zipfile.ZipFile(for_311) as other:
        other.extract("shmtensor/_native.cpython-311-x86_64-linux-gnu.so", tree)
    for binary in [*tree.glob("shmtensor/bin/*"), *tree.rglob("*.so*")]:
        forget_the_prefix(binary)

    about = only(tree, "*.dist-info")
    notices.write(prefix, [path.name for path in tree.glob("shmtensor.libs/*")], about / "licenses")
    for name, old, new in [("WHEEL", "cp312-abi3", "cp311-abi3"), ("METADATA", ">=3.10\n", ">=3.11\n")]:
        (about / name).write_text((about / name).read_text().replace(old, new, 1))
    destination.mkdir(exist_ok=True)
    for earlier in destination.glob("shmtensor-*.whl"):
        earlier.unlink()
    run_module("wheel", "pack", tree, "--dest-dir", destination)
    return only(destination, "shmtensor-*.whl")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        made = finish(*map(Path, [*sys.argv[1:], temporary]))
    print(f"{made}: {made.stat().st_size / 1e6:.1f} MB")
