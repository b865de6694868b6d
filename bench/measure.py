"""Taking samples, and setting the scene for them."""

import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from report import Bound, Samples

BUILD = Path(__file__).resolve().parents[1] / "build" / "release"
TESTS = BUILD.parents[1] / "tests"
START_UP = 0.2  # seconds that each daemon gets to finish starting

Clock = Callable[[], float]


def seconds_of(work: Callable[[], object], clock: Clock = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def in_turns(rounds: int, contenders: Mapping[str, Callable[[], Samples]]) -> dict[str, Samples]:
    """Takes turns, so that a slow spell of the machine falls on all of them."""
    samples: dict[str, Samples] = defaultdict(list)
    for _ in range(rounds):
        for name, measure in contenders.items():
            samples[name] += measure()
    return samples


def repeated(
    count: int, work: Callable[[], object], clock: Clock = time.perf_counter
) -> Callable[[], Samples]:
    return lambda: [seconds_of(work, clock) for _ in range(count)]


def native_samples(program: str) -> dict[str, Samples]:
    samples: dict[str, Samples] = defaultdict(list)
    for line in subprocess.check_output([BUILD / "bin" / program], text=True).splitlines():
        name, *values = line.split()
        samples[name] += map(float, values)
    return samples


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Confines this thread, and the processes that it starts."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@contextmanager
def server(*command: str | Path, ready: Path) -> Iterator[None]:
    """A peer's daemon, with no network to reach or to be reached from. `ready` is its socket."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["unshare", "--map-current-user", "--net", *command], stdout=quiet, stderr=quiet
    ) as process:
        try:
            while not ready.exists():
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.01)
            time.sleep(START_UP)
            yield
        finally:
            process.terminate()
            process.wait()
            ready.unlink(missing_ok=True)


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, also those that have ended."""
    return time.clock_gettime(~pid << 3 | 2)  # the clock id that clock_getcpuclockid makes


def private_mib(pid: int) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) / 1024


def workers_of(daemon: int) -> list[int]:
    return [int(pid) for pid in Path(f"/proc/{daemon}/task/{daemon}/children").read_text().split()]


def settle() -> None:
    """Files that are younger than this would be hashed, which a dataset's are not."""
    os.sync()
    time.sleep(2.1)


def chaos_row(work: str, suite: str, test: str) -> Bound:
    """A longer run of a test that checks every result under random faults, and prints its tally."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qs",
        "-p",
        "no:cacheprovider",
        str(TESTS / suite),
        "-k",
        test,
    ]
    done = subprocess.run(
        command, env=os.environ | {"SHMTENSOR_CHAOS_SECONDS": "30"}, capture_output=True, text=True
    )
    tally = re.search(r"tally: (.*)", done.stdout)
    if tally is None:
        raise RuntimeError(done.stdout + done.stderr)
    return Bound(f"{work}, for 30 s ({tally[1]}): failures", done.returncode, 1, "")
