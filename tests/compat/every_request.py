"""A program written from the released manual. It sets each field of each request, and checks its effect.

every_request.py SOCKET WAV MP4, for a daemon of 16 MiB.
"""

import asyncio
import math
import sys
import threading
import time

import numpy as np

import shmtensor

MIB = 1 << 20
ONE = {"x": np.ones(3)}


def raises(error, call, *args, **options):
    try:
        call(*args, **options)
    except error:
        return True
    return False


def objects(client):
    for placement in ("pool", "named"):
        for count in (10, 100_000):  # inside the request, and through a draft
            tensors = {"a": np.arange(count, dtype=np.int32).reshape(2, -1), "größe": np.float16(2)}
            client.put("k", tensors, meta={"count": count}, placement=placement)
            assert raises(shmtensor.AlreadyExists, client.put, "k", ONE)
            assert "k" in client and client.list() == ["k"]
            with client.take("k") as obj:
                assert (obj.key, obj.meta, obj.placement) == ("k", {"count": count}, placement)
                assert all(np.array_equal(obj[name].numpy(), tensors[name]) for name in tensors)
            assert raises(shmtensor.NotFound, client.get, "k")


def drafts_and_streams(client):
    with client.create("draft", {"x": ((4,), "bfloat16")}) as draft:
        draft["x"].uint8()[:] = 7
    assert client.take("draft")["x"].uint8().tolist() == [7] * 8

    threading.Timer(0.3, client.create("given up", {"x": ((1,), "bool")}).abort).start()
    assert raises(shmtensor.Aborted, client.get, "given up", 60)

    with client.create_stream("stream", (2,), "int64", max_rows=100_000, meta={"a": 1}) as stream:
        follower = client.follow("stream")
        stream.append(np.arange(6).reshape(3, 2))
        assert follower.meta == {"a": 1} and next(follower).shape == (3, 2)
    assert list(follower) == []
    assert client.take("stream")["rows"].numpy().tolist() == [[0, 1], [2, 3], [4, 5]]


def lifetimes(client):
    client.put("touched", ONE, ttl=None)
    client.touch("touched", 0.05)
    client.put("fixed", {"x": np.zeros(10 * MIB, np.uint8)}, ttl=1)
    large = {"x": np.zeros(8 * MIB, np.uint8)}
    assert raises(shmtensor.Full, client.put, "cached", large)
    client.put("cached", large, evictable=True, timeout=60)
    client.put("last", {"x": np.zeros(10 * MIB, np.uint8)})
    assert client.list() == ["last"]
    client.remove("last")
    stats = client.stats()
    assert (stats["evictions"], stats["expirations"], stats["aborts"]) == (1, 2, 1)
    assert (stats["capacity_bytes"], stats["reserved_bytes"]) == (16 * MIB, 0)


def features(client, wav, mp4):
    with client.audio(wav, "whisper", dtype="float16", placement="named", keep=True, timeout=60) as mel:
        assert (mel["input_features"].shape, mel["input_features"].dtype) == ((80, 3000), "float16")
        assert mel.placement == "named" and client.stats()["evictable_bytes"] == 0
    client.prefetch("video", mp4, "frame-cache")
    while not client.list("@video/"):
        time.sleep(0.01)
    assert client.video(mp4, "frame-cache", timeout=math.inf)["frame_tensor"].shape[:2] == (4, 3)
    assert raises(shmtensor.BadMedia, client.audio, b"not a sound", "whisper")


async def coroutines(socket):
    async with shmtensor.AsyncClient(socket) as client:
        taken = asyncio.create_task(client.take("late", timeout=60))
        await client.put("late", ONE)
        assert (await taken)["x"].numpy().sum() == 3


if __name__ == "__main__":
    with shmtensor.Client(sys.argv[1]) as connected:
        objects(connected)
        drafts_and_streams(connected)
        lifetimes(connected)
        features(connected, *sys.argv[2:])
    asyncio.run(coroutines(sys.argv[1]))
