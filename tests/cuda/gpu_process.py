"""Runs functions in new interpreters: the driver reads its environment once, and does not survive fork."""

import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from support.paths import BUILD, ROOT

REAL_GPU = os.environ.get("SHMTENSOR_REAL_GPU") == "1"
STAND_IN = BUILD / "stand-in"


def search_path(first, variable):
    return os.pathsep.join(filter(None, [str(first), os.environ.get(variable)]))


def driver_environment():
    """What a test's process, and so its daemons and peers, adds to pytest's environment."""
    python = {"PYTHONPATH": search_path(ROOT / "tests", "PYTHONPATH")}
    if REAL_GPU:
        return python
    assert (STAND_IN / "libcuda.so.1").exists(), "build the target cuda-stand-in first"
    return python | {
        "LD_LIBRARY_PATH": search_path(STAND_IN, "LD_LIBRARY_PATH"),
        "CUDA_VISIBLE_DEVICES": "0,1",
    }


def elsewhere(function, *args, env=None, prefix=(), **keywords):
    """Calls a top-level function of this folder in a new process, and gives its result."""
    module = Path(function.__code__.co_filename).stem
    with tempfile.TemporaryDirectory() as folder:
        mailbox = Path(folder, "mailbox")
        mailbox.write_bytes(pickle.dumps((module, function.__name__, args, keywords)))
        command = [*prefix, sys.executable, "-X", "faulthandler", __file__, mailbox]
        with subprocess.Popen(command, env=os.environ | (env or {})) as process:
            try:
                status = process.wait()
            finally:
                process.terminate()  # after a timeout; it then stops its daemons
        assert status == 0, f"{function.__name__} ended with status {status}"
        result, failure = pickle.loads(mailbox.read_bytes())
    if failure is not None:
        raise AssertionError(failure)
    return result


def serve(mailbox):
    module, name, args, keywords = pickle.loads(mailbox.read_bytes())
    with mailbox.open("wb") as answer:  # now, because the function may become another user
        try:
            outcome = getattr(importlib.import_module(module), name)(*args, **keywords), None
        except BaseException:
            outcome = None, traceback.format_exc()
        pickle.dump(outcome, answer)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve(Path(sys.argv[1]))
