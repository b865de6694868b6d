"""A stage in a process of its own. It is forked, because importing vllm-omni takes many seconds."""

import functools
import gc
import logging
import multiprocessing
import os
import pickle
import signal
import traceback

from vllm_omni.plugins import load_omni_general_plugins

load_omni_general_plugins()  # which finds the connector by its entry point
gc.freeze()


class Process:
    """Holds `role(*arguments)` there. A call of any other name is a call of that object's method."""

    def __init__(self, role, *arguments, **options):
        self._pipe, theirs = multiprocessing.Pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._pipe.close()
                _serve(theirs, functools.partial(role, *arguments, **options))
            finally:
                os._exit(0)
        theirs.close()
        try:
            self.answer()
        except BaseException:
            self.kill()
            raise

    def __getattr__(self, name):
        def call(*arguments, **options):
            self.ask(name, *arguments, **options)
            return self.answer()

        return call

    def ask(self, name, *arguments, **options):
        # Not send(), whose pickler would move tensors to /dev/shm.
        self._pipe.send_bytes(pickle.dumps((name, arguments, options)))

    def answer(self):
        result, failure = pickle.loads(self._pipe.recv_bytes())
        if failure is not None:
            raise RuntimeError(failure)
        return result

    def kill(self):
        if self.pid is not None:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
            self._pipe.close()
            self.pid = None

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        try:
            if self.pid is not None and kind is None:
                self.close()  # or vllm-omni's own connector leaves files
        finally:
            self.kill()


def _serve(pipe, make):
    warnings, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: warnings.append(record.getMessage())
    logging.getLogger("vllm.shmtensor").addHandler(handler)

    def reply(work):
        try:
            pipe.send_bytes(pickle.dumps((work(), None)))
        except Exception:
            pipe.send_bytes(pickle.dumps((None, traceback.format_exc())))

    made = []
    reply(lambda: made.append(make()))
    while True:
        name, arguments, options = pickle.loads(pipe.recv_bytes())
        method = warnings.copy if name == "warnings" else getattr(made[0], name)
        reply(functools.partial(method, *arguments, **options))
