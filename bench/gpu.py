"""Times handing a CUDA tensor to another process, until that process has read it and said so; and what a
release costs a stream that is kept busy. Every method signals over the same pipe.
"""

import argparse
import enum
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch
import torch.multiprocessing
from measure import in_turns
from report import HEADING, Comparison, Rows, Samples, line_of

import shmtensor

MIB = 1 << 20
TIMED_ROUNDS = {4 * MIB: 200, 256 * MIB: 20}
CHECKED_ROUNDS = 3  # before the timed ones, as their warm-up, and again after them
STEPS = 50
KEY = "hand-off"


class Method(enum.Enum):
    DEVICE = "shmtensor"
    HOST = "shmtensor, through pinned host memory"
    TORCH = "`torch.multiprocessing`"


class Gpu:
    device, placement, pools = "cuda", "cuda", ("0:600M,fd",)

    def stream(self) -> object:
        return torch.cuda.current_stream()

    def wait(self) -> None:
        torch.cuda.synchronize()

    def pin(self, client: shmtensor.Client) -> None:
        client.pin_pool()

    def pattern(self, nbytes: int, number: int) -> torch.Tensor:
        return torch.arange(number, number + nbytes // 4, dtype=torch.int32, device=self.device)


class Rehearsal(Gpu):
    """The same steps in host memory, to try the program where there is no GPU."""

    device, placement, pools = "cpu", "pool", ()  # type: ignore[assignment]

    def stream(self) -> object:
        return None

    def wait(self) -> None:
        """Work on the host is done when its call returns."""

    def pin(self, client: shmtensor.Client) -> None:
        """That needs the driver."""


def receive(gpu: Gpu, pipe: Connection, socket: str) -> None:
    """Answers each message with the tensor's last element, or None if a full check fails."""
    client = shmtensor.Client(socket)
    gpu.pin(client)
    kept: list[torch.Tensor] = []
    while (message := pipe.recv()) is not None:
        method, number, check_all, is_reused, tensor = message
        del message
        if method is Method.DEVICE:
            tensor = client.take(KEY)["x"].torch(copy=False, stream=gpu.stream())
        elif method is Method.HOST:
            tensor = client.take(KEY)["x"].torch(device=gpu.device)
        right = not check_all or torch.equal(tensor, gpu.pattern(tensor.nbytes, number))
        last = int(tensor[-1])
        # So torch finds its mapping of a reused tensor in a cache, and opens no handle.
        kept[:] = [tensor] if is_reused and method is Method.TORCH else []
        del tensor
        pipe.send(last if right else None)


def hand_offs(
    gpu: Gpu, client: shmtensor.Client, pipe: Connection, method: Method, nbytes: int, is_reused: bool
) -> Samples:
    source, checks, times = gpu.pattern(nbytes, 0), [True] * CHECKED_ROUNDS, []
    for number, check_all in enumerate(checks + [False] * TIMED_ROUNDS[nbytes] + checks, 1):
        source = source.add_(1) if is_reused else source + 1
        gpu.wait()
        start = time.perf_counter()
        if method is not Method.TORCH:
            client.put(KEY, {"x": source}, placement=gpu.placement if method is Method.DEVICE else "pool")
        pipe.send((method, number, check_all, is_reused, source if method is Method.TORCH else None))
        answer = pipe.recv()
        elapsed = time.perf_counter() - start
        if answer != number + source.numel() - 1:
            sys.exit(f"{method.value} delivered wrong bytes in round {number}")
        times += [] if check_all else [elapsed]
    return times


def hand_off_rows(gpu: Gpu, client: shmtensor.Client) -> Rows:
    context = torch.multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    receiver = context.Process(target=receive, args=(gpu, far_end, client.socket), daemon=True)
    receiver.start()
    far_end.close()  # so that the receiver's death ends a wait for it
    for nbytes in TIMED_ROUNDS:
        for is_reused in False, True:
            times = {method: hand_offs(gpu, client, pipe, method, nbytes, is_reused) for method in Method}
            work = f"{nbytes // MIB} MiB hand-off of a {'reused' if is_reused else 'new'} tensor"
            yield Comparison(
                work, times[Method.DEVICE], Method.TORCH.value, times[Method.TORCH], None if is_reused else 5
            )
        yield Comparison("the same", times[Method.DEVICE], Method.HOST.value, times[Method.HOST])
    pipe.send(None)
    receiver.join()


def release_rows(gpu: Gpu, client: shmtensor.Client) -> Rows:
    """Steps that the host queues ahead of the device, with half a millisecond of its own work in each."""
    client.put("held", {"x": gpu.pattern(MIB, 0)}, placement=gpu.placement)
    matrix = torch.ones((4096, 4096) if gpu.pools else (64, 64), device=gpu.device)
    lasting = client.get("held")["x"].torch(copy=False, stream=gpu.stream())

    def steps(view: Callable[[], torch.Tensor]) -> Callable[[], Samples]:
        def run() -> Samples:
            gpu.wait()
            start = time.perf_counter()
            for _ in range(STEPS):
                torch.mm(matrix, matrix)
                view().sum()
                time.sleep(0.0005)
            gpu.wait()
            return [(time.perf_counter() - start) / STEPS]

        run()
        return run

    times = in_turns(
        7,
        {
            "none": steps(lambda: lasting),
            "with": steps(lambda: client.get("held")["x"].torch(copy=False, stream=gpu.stream())),
            "without": steps(lambda: client.get("held")["x"].torch(copy=False)),
        },
    )
    for how in "with", "without":
        yield Comparison(
            f"a busy stream's step, and a release {how} `stream=`",
            times[how],
            "no release",
            times["none"],
            0.99,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help=Rehearsal.__doc__)
    gpu = Rehearsal() if parser.parse_args().rehearse else Gpu()
    if gpu.pools and not torch.cuda.is_available():
        sys.exit(f"this benchmark needs a CUDA GPU, and torch {torch.__version__} sees none")
    name = (
        torch.cuda.get_device_name() if gpu.pools else "A rehearsal on the host, which says nothing of a GPU"
    )
    print(f"{name}; torch {torch.__version__}\n\n{HEADING}")
    with shmtensor.Daemon("600M", cuda_pools=gpu.pools) as daemon, shmtensor.Client(daemon) as client:
        gpu.pin(client)
        for rows in hand_off_rows, release_rows:
            for row in rows(gpu, client):
                print(line_of(row), flush=True)


if __name__ == "__main__":
    main()
