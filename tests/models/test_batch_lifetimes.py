"""Handles between real processes: no batch is lost, and all memory comes back."""

import concurrent.futures
import contextlib
import itertools
import os
import pickle
import random
import signal
import sys
import time
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, default_collate

from models.batches import FORK, Ramps, check_ramps, held_bytes, passed, ramp, sent
from shmtensor.torch import collate, share, sharing
from support.processes import eventually, script

MINUTE = 60


@pytest.fixture(autouse=True)
def one_thread():
    """A forked child would wait for its parent's OpenMP threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def loader_of(dataset, collate_fn, **options):
    return DataLoader(dataset, 2, num_workers=2, collate_fn=collate_fn, timeout=MINUTE, **options)


def indices_of(batches):
    return [index for batch in batches for index in check_ramps(batch)]


def started(target):
    process = FORK.Process(target=target)
    process.start()
    return process


def test_a_loader_needs_no_client_and_leaves_nothing(daemon, client, monkeypatch):
    monkeypatch.setenv("SHMTENSOR_SOCKET", daemon.socket)
    for collate_fn in collate, sharing(default_collate):
        batches = list(loader_of(Ramps(8), collate_fn))
        assert indices_of(batches) == list(range(8))
        rows, view = [batch["row"] for batch in batches], batches[0]["ramp"][1, 5:]
        del batches
        assert held_bytes(client) == view.untyped_storage().nbytes() and not rows[0].is_shared()
        del view
        assert held_bytes(client) == 0


def test_a_loop_that_is_left_early(client):
    batches = iter(loader_of(Ramps(100), partial(collate, client=client)))
    assert check_ramps(next(batches)) == [0, 1]
    eventually(lambda: len(client.list()) == 8)
    del batches
    eventually(lambda: held_bytes(client) == 0, MINUTE)


def test_a_worker_that_misses_its_trainers_death_keeps_no_batch(client):
    def train_until_killed():
        os.setpgid(0, 0)
        torch.utils.data._utils.worker.ManagerWatchdog.is_alive = lambda self: True
        batches = iter(loader_of(Ramps(100), partial(collate, client=client)))  # noqa: F841
        signal.pause()

    trainer = started(train_until_killed)
    eventually(lambda: len(client.list()) == 8)
    trainer.kill()
    try:
        eventually(lambda: has_ended(trainer) and held_bytes(client) == 0)
    finally:
        os.killpg(trainer.pid, signal.SIGKILL)


def test_spawned_workers_after_a_plain_import(daemon):
    program = """
        assert "torch" not in sys.modules
        collate = shmtensor.torch.collate
        import torch
        samples = [np.full(100_000, number) for number in range(4)]
        options = {"num_workers": 1, "multiprocessing_context": "spawn"}
        options["collate_fn"] = shmtensor.torch.sharing(collate)
        for batch in torch.utils.data.DataLoader(samples, 2, **options):
            print(batch.unique().tolist(), batch.is_shared())
    """
    with script(program, env=os.environ | {"SHMTENSOR_SOCKET": daemon.socket}) as process:
        assert process.stdout.read() == "[0, 1] False\n[2, 3] False\n"


def doubled(tensor, client):
    return tensor.mul_(2), share(tensor + 1, client)


def test_pools_of_processes(client):
    given = share(ramp(), client)
    with FORK.Pool(1, maxtasksperchild=1) as pool:
        results = [pool.apply(doubled, (given, client)) for _ in range(2)]
    with concurrent.futures.ProcessPoolExecutor(1, FORK) as executor:
        results.append(executor.submit(doubled, given, client).result())
    assert all(torch.equal(one, 2 * ramp()) and torch.equal(other, one + 1) for one, other in results)
    assert torch.equal(given, ramp())
    del given, results
    eventually(lambda: held_bytes(client) == 0)


def test_a_full_pool_falls_back(start_daemon, caplog):
    client = start_daemon(capacity="2M").client()
    for collate_fn in partial(collate, client=client), sharing(default_collate, client):
        batches = list(loader_of(Ramps(12), collate_fn))
        assert indices_of(batches) == list(range(12))
        assert {batch["ramp"].is_shared() for batch in batches} == {True, False}
        del batches
        eventually(lambda: held_bytes(client) == 0)
    original = ramp(1 << 20)
    shared = share(original, client)
    passed(shared).zero_()
    original.zero_()
    assert torch.equal(shared, ramp(1 << 20))


def test_an_absent_daemon_falls_back(tmp_path, monkeypatch):
    monkeypatch.setenv("SHMTENSOR_SOCKET", str(tmp_path / "nobody.sock"))
    for collate_fn in collate, sharing(default_collate):
        assert indices_of(loader_of(Ramps(4), collate_fn)) == list(range(4))


def test_a_silent_daemon_is_waited_for_once(daemon):
    client = daemon.hasty_client()
    shared = share(ramp(), client)
    with daemon.paused():
        assert torch.equal(passed(shared), ramp())
    assert passed(share(ramp(), client)).is_shared()


def test_batches_outlast_a_restart(daemon, client):
    unsent, arrived = share(ramp(), client), passed(share(ramp(start=1), client))
    on_its_way = sent(share(ramp(start=2), client))
    daemon.restart()
    client.put("filler", np.ones(8 << 20, np.uint8))
    for start, tensor in enumerate([passed(unsent), arrived, pickle.loads(on_its_way)]):
        assert torch.equal(tensor, ramp(start=start)) and not tensor.is_shared()


class Uneven(IterableDataset):
    def __iter__(self):
        return map(Ramps(0).__getitem__, range(2 + 6 * torch.utils.data.get_worker_info().id))


def read_late(client):
    """Gives a function that reads from senders which have ended by then."""
    queue, (ours, theirs) = FORK.Queue(), FORK.Pipe()
    started(lambda: queue.put(share(ramp(), client))).join()
    started(lambda: theirs.send(share(ramp(), client))).join()
    theirs.close()
    batches = iter(loader_of(Uneven(), partial(collate, client=client)))
    early = indices_of(itertools.islice(batches, 3))

    def read():
        assert torch.equal(queue.get(), ramp()) and torch.equal(ours.recv(), ramp())
        with pytest.raises(EOFError):
            ours.recv()
        assert sorted(early + indices_of(batches)) == [0, 0, 1, *range(1, 8)]

    return read


def never_read(client):
    """Leaves handles in pipes in each way that there is. Gives a queue that is still open."""
    dropped, kept = FORK.SimpleQueue(), FORK.SimpleQueue()
    started(lambda: dropped.put(share(ramp(), client))).join()
    started(lambda: (kept.put(share(ramp(), client)), os.kill(os.getpid(), signal.SIGKILL))).join()
    for duplex in True, False:
        theirs, ours = FORK.Pipe(duplex)
        receiver = started(signal.pause)
        ours.send(share(ramp(), client))
        receiver.kill()
        receiver.join()
        theirs.close()
        ours.close()
    dropped.close()
    own = FORK.Queue()
    own.put(share(ramp(), client))
    own.close()
    own.join_thread()
    assert len(client.list()) == 5
    return kept


def train(collate_fn, report):
    """Reports its workers once it has read a batch. A wrong one ends it with status 1."""
    os.setpgid(0, 0)
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    batches = iter(loader_of(Ramps(10**6), collate_fn))
    with contextlib.suppress(RuntimeError):  # a worker has died
        for step, batch in enumerate(batches):
            assert check_ramps(batch) == [2 * step, 2 * step + 1]
            if step == 0:
                report.send([worker.pid for worker in batches._workers])
    os._exit(0)


def stacked(samples):
    """default_collate would use torch's own segments, which a kill can leave behind."""
    return {name: torch.stack([torch.as_tensor(sample[name]) for sample in samples]) for name in samples[0]}


def has_ended(process):
    return process.exitcode is not None


def kill_at_random(client, kills, seed):
    """Kills a trainer or one of its workers, and then the rest. The last one's group is left, and given."""
    chance = random.Random(seed)
    ways = [partial(collate, client=client), sharing(stacked, client)]
    for number in range(1, kills + 1):
        reports, report = FORK.Pipe(duplex=False)
        trainer = started(partial(train, chance.choice(ways), report))
        report.close()
        victim = chance.choice([*reports.recv(), trainer.pid])
        time.sleep(chance.random() * 0.03)
        os.kill(victim if number < kills else trainer.pid, signal.SIGKILL)
        time.sleep(chance.random() * 0.03)
        if number < kills:
            os.killpg(trainer.pid, signal.SIGKILL)
        eventually(partial(has_ended, trainer))  # not join(), since its workers hold that pipe
        assert trainer.exitcode in (0, -signal.SIGKILL)
    return trainer.pid


def test_kills_and_unread_handles_leave_nothing_and_late_readers_lose_nothing(start_daemon):
    """One test, since each part has to outwait the half minute for which a handle outlasts its sender."""
    kills = int(os.environ.get("SHMTENSOR_BATCH_KILLS", 10))
    killed, late = start_daemon(capacity="2G").client(), start_daemon().client()
    group = kill_at_random(killed, kills, int(os.environ.get("SHMTENSOR_SEED", 1)))
    start, peak = time.monotonic(), held_bytes(killed)
    read = read_late(late)
    unread = start_daemon().client()
    with contextlib.closing(never_read(unread)):
        eventually(lambda: time.sleep(0.1) or held_bytes(killed) == 0, MINUTE)
        print(f"{kills} kills left {peak >> 20} MiB, gone after {time.monotonic() - start:.0f} s")
        eventually(lambda: time.sleep(0.1) or held_bytes(unread) == 0, MINUTE)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
    read()
    del read
    eventually(lambda: held_bytes(late) == 0)
    eventually(lambda: late.stats()["clients"] <= 2)  # this one, and the receiver's: the keepers have gone
