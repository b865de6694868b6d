#!/usr/bin/env python3
"""Runs shmtensor's GPU tests and benchmark, for under ten minutes, and writes one report.

It needs Python 3.11 or later with NumPy and torch, and 1 GiB free in /dev/shm, and installs nothing. As root
it also tries other users and PID namespaces. Where vllm-omni is installed, its connector gets two
minutes more.
"""

import argparse
import contextlib
import importlib.util
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KIT = Path(__file__).resolve().parent
TEST_SECONDS, BENCHMARK_SECONDS, GLANCE_SECONDS = 390, 150, 15
OMNI_SECONDS = 120
SHARED_MIB = 1024  # the benchmark's daemon has a capacity of 600
# SGLang opens ports, so it gets a network with nothing but loopback.
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "sh"]
SGLANG_TESTS = ["--timeout=900", "tests/sglang/test_hidden_states.py", "tests/sglang/test_every_row.py"]
SGLANG_SECONDS = 1800


def run_step(title: str, command: list[str], seconds: int, env: dict[str, str]) -> tuple[bool, str]:
    """Whether it passed, and its section of the report."""
    print(f"{title} ...", flush=True)
    start = time.monotonic()
    # Into a file, so that a process which the step leaves behind cannot keep a pipe open.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            process = subprocess.Popen(
                command, cwd=KIT, env=env, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            return False, f"## {title}: not run\n\n{error}\n"
        try:
            verdict = "passed" if process.wait(seconds) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            verdict = "TIMED OUT"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
        output.seek(0)
        heading = f"## {title}: {verdict}, in {time.monotonic() - start:.0f} s"
        return verdict == "passed", f"{heading}\n\n```\n{output.read().strip()}\n```\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", nargs="?", type=Path, default=Path("shmtensor-gpu-report.md"))
    parser.add_argument("--stand-in", action="store_true", help="a rehearsal, where there is no GPU")
    parser.add_argument("--sglang", action="store_true", help="also the installed SGLang; up to 30 minutes")
    options = parser.parse_args()
    shared = shutil.disk_usage("/dev/shm")
    if shared.total != 0 and shared.free < SHARED_MIB << 20:  # a tmpfs with no limit reports a size of 0
        sys.exit(
            f"the kit needs {SHARED_MIB} MiB in /dev/shm, which has {shared.free >> 20} MiB free "
            "(start the container with --shm-size=2g, or remount it larger)"
        )
    env = os.environ | {
        "PYTHONPATH": f"{KIT}/build/release/python",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    env["SHMTENSOR_REAL_GPU"] = "0" if options.stand_in else "1"
    tests = [sys.executable, "-m", "pytest", "-p", "pytest_timeout", "-p", "no:cacheprovider", "-v", "-rfEsP"]
    tests += ["--timeout=60", "--tb=short"]
    benchmark = [sys.executable, "bench/gpu.py", *["--rehearse"] * options.stand_in]

    where = "the stand-in for the driver, and no GPU" if options.stand_in else "a real driver"
    machine = f"{platform.platform()}, Python {platform.python_version()}, user {os.geteuid()}"
    report = f"# shmtensor on {where}\n\n{machine}\n\n"
    if not options.stand_in:
        report += run_step("nvidia-smi", ["nvidia-smi"], GLANCE_SECONDS, env)[1] + "\n"
    steps = [("Benchmark", benchmark, BENCHMARK_SECONDS), ("Tests", [*tests, "tests/cuda"], TEST_SECONDS)]
    if importlib.util.find_spec("vllm_omni") is not None:
        steps.append(("vllm-omni", [*tests, "tests/omni/test_on_gpus.py"], OMNI_SECONDS))
    else:
        report += "## vllm-omni: not run, because it is not installed\n\n"
    if options.sglang:
        steps.append(("SGLang", [*LOOPBACK_ONLY, *tests, *SGLANG_TESTS], SGLANG_SECONDS))
    failures = 0
    for title, command, seconds in steps:
        passed, section = run_step(title, command, seconds, env)
        failures += not passed
        report += section + "\n"
        options.report.write_text(report)
        print(section.splitlines()[0].removeprefix("## "))
    print(f"The report is {options.report.resolve()}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
