"""1,000 requests, a third of them aborted, while either stage is killed again and again."""

import contextlib
import ctypes
import os
import random
import subprocess
import time

from omni.pools import AFTER_A_KILL, empties
from omni.processes import Process
from omni.stages import STOCK, Scheduler, ours
from support import needs
from support.daemon import RealDaemon
from support.processes import in_child

BATCHES, BATCH = 40, 25
CLONE_NEWNS = 0x20000


def enter_own_shm():
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    subprocess.run(
        "mount --make-rprivate / && mount -t tmpfs -o size=256M none /dev/shm", shell=True, check=True
    )


def steps_of(number):
    return 4 + number % 7


def expected_chunks():
    with Process(Scheduler, STOCK, 0) as thinker, Process(Scheduler, STOCK, 1) as talker:
        for number in range(BATCHES * BATCH):
            thinker.generate(f"r{number}", 2)
            thinker.generate(f"r{number}", steps_of(number) - 2, finish=True)
            if number % BATCH == BATCH - 1:
                batch = [f"r{each}" for each in range(number + 1 - BATCH, number + 1)]
                talker.admit(*batch)
                yield from ((name, talker.receive(name)) for name in batch)


def run_batch(stages, numbers, choice, kill):
    """Gives the chunks of the requests that were served. `kill` is called while payloads are on their way."""
    thinker, talker = stages
    names = {f"r{number}": number for number in numbers}
    doomed = [name for name, number in names.items() if number % 3 == 0]
    talker.admit(*names)
    for name in names:
        thinker.generate(name, 2)
    for name, number in choice.sample(list(names.items()), len(names)):
        if name not in doomed or choice.random() < 0.5:
            thinker.generate(name, steps_of(number) - 2, finish=True)
        if choice.random() < 0.2:
            talker.step()
        if name in doomed:
            for stage in choice.sample(stages, 2):
                stage.abort(name)
    if kill is not None:
        kill().abort(*names)
        return {}
    return {name: talker.receive(name) for name in names if name not in doomed}


def serve_with_kills():
    enter_own_shm()
    expected, served, choice = dict(expected_chunks()), {}, random.Random(0)
    assert os.listdir("/dev/shm") == []
    with contextlib.ExitStack() as cleanup:
        daemon = RealDaemon("--log-level=warning").start()
        cleanup.callback(daemon.close)

        def start(stage):
            # Nothing but the ttl ends a request that a killed receiver had not begun to read.
            return cleanup.enter_context(Process(Scheduler, ours(daemon, ttl=40), stage))

        def kill_one():
            side = batch // 5 % 2
            time.sleep(choice.random() / 500)
            stages[side].kill()
            stages[side] = start(side)
            return stages[1 - side]

        stages = [start(0), start(1)]
        for batch in range(BATCHES):
            numbers = range(batch * BATCH, (batch + 1) * BATCH)
            served |= run_batch(stages, numbers, choice, kill_one if batch % 5 == 2 else None)
        assert len(served) > 500 and served == {name: expected[name] for name in served}
        assert stages[0].failed() == {}
        assert empties(daemon, AFTER_A_KILL)  # while the last stages live
        assert sorted(os.listdir("/dev/shm")) == [segment.name for segment in daemon.segments()]
    return os.listdir("/dev/shm")


@needs.namespaces
def test_the_pool_and_dev_shm_end_empty():
    assert in_child(serve_with_kills) == []
