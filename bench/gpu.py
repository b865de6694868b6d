"""Times handing a CUDA tensor to another process, until that process has read it and said so.

Every method signals over the same pipe. Run it as `python bench/gpu.py`.
"""

import enum
import statistics
import sys
import time
from multiprocessing.connection import Connection

import torch
import torch.multiprocessing

import shmtensor

MIB = 1 << 20
TIMED_ROUNDS = {4 * MIB: 300, 256 * MIB: 30}
CHECKED_ROUNDS = 5  # before the timed ones, as their warm-up, and again after them
TARGET_BYTES, TARGET_RATIO = 4 * MIB, 5
KEY = "hand-off"


class Method(enum.Enum):
    DEVICE = "shmtensor, cuda"
    TORCH = "torch.multiprocessing"
    # The receiver keeps the previous tensor, so torch finds its mapping in a cache and opens no handle.
    TORCH_KEPT = "torch.multiprocessing, mapping kept"
    HOST = "shmtensor, through pinned host memory"


def pattern(nbytes: int, number: int) -> torch.Tensor:
    return torch.arange(number, number + nbytes // 4, dtype=torch.int32, device="cuda")


def receive(pipe: Connection, socket: str) -> None:
    """Answers each message with the tensor's last element, or None if a full check fails."""
    client = shmtensor.Client(socket)
    client.pin_pool()
    kept: list[torch.Tensor] = []
    while (message := pipe.recv()) is not None:
        method, number, check_all, tensor = message
        del message
        if method is Method.DEVICE:
            tensor = client.take(KEY)["x"].torch(copy=False)
        elif method is Method.HOST:
            tensor = client.take(KEY)["x"].torch(device="cuda")
        right = not check_all or torch.equal(tensor, pattern(tensor.nbytes, number))
        last = int(tensor[-1])
        kept[:] = [tensor] if method is Method.TORCH_KEPT else []
        del tensor
        pipe.send(last if right else None)


def measure(client: shmtensor.Client, pipe: Connection, method: Method, nbytes: int) -> list[float]:
    """Microseconds for each timed round."""
    source = pattern(nbytes, 0)
    checks = [True] * CHECKED_ROUNDS
    times = []
    for number, check_all in enumerate(checks + [False] * TIMED_ROUNDS[nbytes] + checks, 1):
        source += 1
        torch.cuda.synchronize()
        start = time.perf_counter()
        if method in (Method.DEVICE, Method.HOST):
            client.put(KEY, {"x": source}, placement="cuda" if method is Method.DEVICE else "pool")
            pipe.send((method, number, check_all, None))
        else:
            pipe.send((method, number, check_all, source))
        answer = pipe.recv()
        elapsed = time.perf_counter() - start
        if answer != number + source.numel() - 1:
            sys.exit(f"{method.value} delivered wrong bytes in round {number}")
        if not check_all:
            times.append(elapsed * 1e6)
    return times


def report(nbytes: int, times: dict[Method, list[float]]) -> None:
    medians = {method: statistics.median(each) for method, each in times.items()}
    print(f"\n{f'{nbytes // MIB} MiB':40}{'median µs':>12}{'10% to 90%':>22}{'over cuda':>12}")
    for method, each in times.items():
        deciles = statistics.quantiles(each, n=10)
        spread = f"{deciles[0]:.0f} to {deciles[-1]:.0f}"
        ratio = medians[method] / medians[Method.DEVICE]
        print(f"{method.value:40}{medians[method]:12.0f}{spread:>22}{ratio:12.2f}")
    if nbytes == TARGET_BYTES:
        ratio = min(medians[Method.TORCH], medians[Method.TORCH_KEPT]) / medians[Method.DEVICE]
        verdict = "met" if ratio >= TARGET_RATIO else "missed"
        print(f"{ratio:.2f} times as fast as torch at its best: the target of {TARGET_RATIO} is {verdict}")


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit(f"this benchmark needs a CUDA GPU, and torch {torch.__version__} sees none")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    context = torch.multiprocessing.get_context("spawn")
    with shmtensor.Daemon("600M", cuda_pools=["0:600M"]) as daemon, shmtensor.Client(daemon.socket) as client:
        client.pin_pool()
        pipe, far_end = context.Pipe()
        receiver = context.Process(target=receive, args=(far_end, daemon.socket), daemon=True)
        receiver.start()
        far_end.close()  # so that the receiver's death ends a wait for it
        for nbytes in TIMED_ROUNDS:
            report(nbytes, {method: measure(client, pipe, method, nbytes) for method in Method})
        pipe.send(None)
        receiver.join()


if __name__ == "__main__":
    main()
