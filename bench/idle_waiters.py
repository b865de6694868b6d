"""idle_waiters.py SOCKET COUNT prints the share of a core that they take, and the loop's longest turn.

A program of its own, because a garbage collection among PyTorch's objects would be the longest turn.
"""

import asyncio
import sys
import time

import shmtensor


async def main(socket: str, count: int) -> None:
    client, longest = shmtensor.AsyncClient(socket), 0.0
    waits: list[asyncio.Task[shmtensor.Object]] = []
    while len(waits) < count:
        start = time.perf_counter()
        waits += [asyncio.create_task(client.get(f"absent/{len(waits) + i}", 600)) for i in range(500)]
        await asyncio.sleep(0)
        longest = max(longest, time.perf_counter() - start)
    await asyncio.sleep(0.5)
    before = time.process_time()
    await asyncio.sleep(5)
    assert not any(wait.done() for wait in waits)
    print((time.process_time() - before) / 5, longest)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
