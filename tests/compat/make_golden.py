"""Has a release store one of everything, and keeps that in golden/RELEASE for the tests of later ones.

    python tests/compat/make_golden.py RELEASE BUILD

BUILD is that release's build folder, with the Python package and the stand-in for the CUDA driver. Run it
once, for a release that adds a stored format, and never to make a test pass. It needs user and time
namespaces. Each NAME.tar.xz has what the release's programs wrote, and NAME.json what they read back.

The sources in golden/ are synthetic: 0.1 s of four sawtooth waves, a grid of colours, and four lossless
frames of FFmpeg's test pattern.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from disk_names import decoder_versions
from stored import (
    FIRST,
    GOLDEN,
    HERE,
    ON_DISK,
    PRECOMPUTE,
    TEN_YEARS,
    counting,
    describe,
    filling_args,
    flags_of,
)

RELEASE, BUILD = sys.argv[1], Path(sys.argv[2]).resolve()
OUT = GOLDEN / RELEASE
sys.path.insert(0, str(BUILD / "python"))

import shmtensor  # noqa: E402


def enter_namespaces():
    """Starts this program anew as user 1234, with an empty /dev/shm, and with a clock that starts at 1 s.

    So every time in the registry lies in the past of the machine that restores it, as after a real upgrade.
    """
    namespaces = ["--map-user=1234", "--map-group=1234", "--keep-caps", "--mount", "--time", "--fork"]
    clock = f"--monotonic={1 - int(time.monotonic())}"
    mount = ["sh", "-c", 'mount -t tmpfs -o size=256M none /dev/shm && exec "$@"', "sh"]
    os.environ.update(LD_LIBRARY_PATH=str(BUILD / "stand-in"), CUDA_VISIBLE_DEVICES="0,1")
    os.execvp("unshare", ["unshare", *namespaces, clock, *mount, sys.executable, *sys.argv])


def run(program, *args):
    return subprocess.check_output([BUILD / "bin" / program, *args], text=True)


def record(name, value):
    (OUT / f"{name}.json").write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def pack(name, folder, pattern):
    names = sorted(path.name for path in Path(folder).glob(pattern))
    archive = OUT / f"{name}.tar.xz"
    subprocess.run(["tar", "-cJf", archive, "--sparse", "--numeric-owner", "-C", folder, *names], check=True)


def listens(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


@contextlib.contextmanager
def serving(*args):
    """Gives a client, and a daemon that is killed at the end."""
    path = Path("daemon.sock").resolve()
    command = [BUILD / "bin/shmtensord", "--socket", path, "--capacity=16M", *args]
    with subprocess.Popen(command) as daemon:
        try:
            while not listens(path):
                assert daemon.poll() is None
                time.sleep(0.01)
            yield shmtensor.Client(path), daemon
        finally:
            daemon.kill()


def store_objects(client):
    tensors = {"a": counting(6, "int32").reshape(2, 3), "größe": np.float16(2), "none": np.ones((0, 4))}
    client.put("gone", {"x": counting(9, "int8")})
    client.remove("gone")  # so that a slot has a second generation
    client.put("plain", tensors, meta={"layer": -1, "text": "süß"}, ttl=None)
    client.put("large", {"x": counting(100_000, "int16")}, ttl=TEN_YEARS, evictable=True)
    client.put(
        "named", {"a": counting(5000, "float32"), "b": counting(3, "int64")}, placement="named", ttl=None
    )
    client.put("on a device", {"x": counting(7, "uint8")}, placement="cuda:0", ttl=None)
    with client.create_stream("stream", (2,), "int64", max_rows=10_000, meta={"a": 1}, ttl=None) as stream:
        stream.append(counting(6, "int64").reshape(3, 2))
    client.audio((GOLDEN / "sound.wav").read_bytes(), "qwen2.5-omni").release()


def store_what_came_later(client):
    client.put("nested", {"a": [counting(2, "int8"), None], "b": {"c": counting(3, "float64")}}, ttl=None)
    client.put("replaced", counting(4, "int16"))
    client.put("replaced", counting(5, "int16"), overwrite=True, ttl=None)
    client.put("on a device, by descriptor", {"x": counting(8, "uint8")}, placement="cuda:1", ttl=None)
    client.fail("failed", "the model ran out of memory", ttl=TEN_YEARS)


def fill_queue(client):
    """Message 0 is acknowledged, 1 is dropped, 2 is claimed and returned from here, and 3 and 4 wait."""
    jobs = client.queue("jobs", "64K", max_deliveries=2)
    for number in range(5):
        jobs.put({"h": counting(100 * number + 1, "int32")}, meta={"number": number})
        if number == 0:
            jobs.get(0).ack()
        if number == 1:
            jobs.get(0).release()
            jobs.get(0).release()
    return jobs, jobs.get(0)


def leave_unfinished(client):
    """A draft, an open stream, and an object that has ended under a lease."""
    client.put("taken", {"x": counting(2000, "int8")})
    stream = client.create_stream("open", (), "int64", max_rows=9)
    stream.append(counting(2, "int64"))
    return client.create("draft", {"x": ((5000,), "int8")}), stream, client.take("taken")


def make_registry():
    pools = ["--cuda-pool=0:4M"] + ["--cuda-pool=1:4M,fd"] * (RELEASE != FIRST)
    with serving(*pools) as (client, daemon):
        store_objects(client)
        if RELEASE != FIRST:
            store_what_came_later(client)
        lasting = [key for key in client.list() if not key.startswith(("on a device", "@failed/"))]
        objects = {key: describe(client.get(key)) for key in lasting}
        held = [leave_unfinished(client), RELEASE != FIRST and fill_queue(client)]
        client.put("short-lived", {"x": counting(1, "int8")}, ttl=2)
        listing = json.loads(run("shm-ls", "--socket", "daemon.sock", "--all", "--json"))
        now = time.monotonic()
        daemon.kill()
        daemon.wait()
        assert now < 15 and "short-lived" in [row["key"] for row in listing["objects"]], "too slow"
        record(
            "registry",
            {"now": now, "objects": objects, "rows": listing["objects"], "stats": listing["stats"]},
        )
        pack("registry", "/dev/shm", "shmtensor.*")
        del held
    run("shmtensord", "--socket", "daemon.sock", "--purge")


def make_disk():
    """shm-precompute writes the results, because a daemon keeps none that are this quick to compute."""
    for kind in ON_DISK:
        run("shm-precompute", *filling_args(kind, Path(kind), "disk"))
    with serving("--disk=disk", "--disk-capacity=1G") as (client, _):
        results = {
            kind: describe(getattr(client, kind)(GOLDEN / source, **request))
            for kind, (source, request, _) in ON_DISK.items()
        }
        assert client.stats()["disk_hits"] == len(ON_DISK)
    record("disk", {"decoders": decoder_versions(BUILD / "bin/shmtensor-worker"), "results": results})
    pack("disk", "disk", "*")


def make_precomputed():
    for folder, source in ("clips", "sound.wav"), ("videos", "video.mkv"), ("images", "image.png"):
        Path(folder).mkdir()
        shutil.copy(GOLDEN / source, folder)
    Path("train.jsonl").write_text(json.dumps({"audio_path": str(HERE / "clips/sound.wav")}) + "\n")
    for kind, args in PRECOMPUTE.items():
        if kind != "image" or RELEASE != FIRST:
            run("shm-precompute", *args)
    pack("precomputed", ".", "*")


def make_names():
    commands = ["shmtensord", "shm-gateway", "shm-get", "shm-ls", "shm-put", "shm-rm"]
    commands += [f"shm-precompute {kind}" for kind in PRECOMPUTE]
    flags = {command: flags_of(BUILD / "bin", command) for command in commands}
    record("names", {"python": " ".join(shmtensor.__all__), "flags": flags})


if __name__ == "__main__":
    if os.getuid() != 1234:
        enter_namespaces()
    OUT.mkdir(exist_ok=True)
    for make in [make_registry, make_precomputed] + [make_disk, make_names] * (RELEASE != FIRST):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            make()
