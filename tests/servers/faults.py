"""What can be wrong with a daemon while a server runs. Each is put right at its exit."""

import contextlib
import signal

import shmtensor


@contextlib.contextmanager
def full(daemon):
    client, drafts = daemon.client(), []
    for size in (1 << 22, 1 << 17, 1 << 12, 1):
        with contextlib.suppress(shmtensor.Full):
            while True:
                drafts.append(client.create(f"filler/{len(drafts)}", {"x": ((size,), "uint8")}))
    yield
    for draft in drafts:
        draft.abort()


def stopped(daemon):
    return daemon.paused()


@contextlib.contextmanager
def killed(daemon):
    daemon.stop(signal.SIGKILL)
    yield
    daemon.start()


@contextlib.contextmanager
def purged(daemon):
    daemon.stop()
    assert daemon.run("--purge").returncode == 0
    yield
    daemon.start()


ALL = [full, stopped, killed, purged]
