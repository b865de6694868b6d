"""What people type without reading."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import shmtensor
from shmtensor import _presets
from support.processes import eventually, script

ONE = np.ones(3)


def test_a_bare_tensor_a_nesting_and_metadata_alone(client):
    client.put("bare", ONE)
    assert list(client.get("bare")) == ["tensor"] and client.get("bare").numpy().tolist() == [1, 1, 1]

    client.put("nested", {"a.b": ONE, "loss": None, "layers": (ONE * 2, [], {"c": ONE * 3})}, meta={"m": 1})
    with client.get("nested") as obj:
        assert (list(obj), obj.meta) == (["a.b", "layers.0", "layers.2.c"], {"m": 1})
        back = obj.numpy(copy=False)
        client.put("copy", obj)
    assert back["loss"] is None and back["layers"][1] == [] and back["layers"][2]["c"][0] == 3
    assert list(client.get("copy").numpy()) == ["a.b", "layers.0", "layers.2.c"]

    client.put("note", meta={"done": True})
    assert (client.get("note").meta, client.take("note").numpy()) == ({"done": True}, {})


def test_what_is_no_tensor_is_refused_by_its_path(client):
    itself = []
    itself.append(itself)
    for cause, value in [
        (r"'a\.1\.b' is a str", {"a": [ONE, {"b": "text"}]}),
        (r"in 'a', tensors go in a dict by name", {"a": {1: ONE}}),
        (r'two tensors are named "a\.b"', {"a.b": ONE, "a": {"b": ONE}}),
        ("holds itself", itself),
    ]:
        with pytest.raises(shmtensor.InvalidArgument, match=cause):
            client.put("k", value)


@pytest.mark.parametrize(
    "dtype",
    [
        "u2",
        "u4",
        "u8",
        "c8",
        "c16",
        ">c8",
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
    ],
)
def test_further_types(client, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    client.put("k", {"x": array, "strided": array.T, "one": array[0, 2]})
    obj = client.get("k")
    for copy in (True, False):
        assert obj["x"].numpy(copy=copy).dtype == array.dtype.newbyteorder("=")
        assert obj["strided"].numpy(copy=copy).tolist() == array.T.tolist()
    assert obj["one"].item() == 2


def test_without_ml_dtypes_the_error_says_what_to_do(daemon):
    code = """
        sys.modules["ml_dtypes"] = None
        client = shmtensor.Client(sys.argv[1])
        with client.create("k", {"x": ((), "bfloat16")}) as draft:
            draft["x"].uint8()[:] = [0xC0, 0x3F]
        print(client.get("k")["x"].item())
        try:
            client.get("k")["x"].numpy()
        except shmtensor.InvalidArgument as error:
            print(error)
    """
    with script(code, daemon.socket) as process:
        assert process.stdout.read().startswith("1.5\nNumPy has no bfloat16")


def test_numpy_takes_a_tensor_as_it_is(client):
    client.put("k", {"x": np.arange(6, dtype=np.float32).reshape(2, 3)})
    tensor = client.take("k")["x"]
    for in_place in (np.asarray(tensor), np.from_dlpack(tensor)):
        assert np.shares_memory(in_place, tensor.numpy(copy=False)) and not in_place.flags.writeable
        assert in_place.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert np.array(tensor).flags.writeable and np.from_dlpack(tensor, copy=True).flags.writeable
    assert np.asarray(tensor, np.int8).sum() == np.sum(tensor) == 15

    out = np.empty((2, 3), np.float32)
    assert tensor.numpy(out=out) is out and out.sum() == 15
    for wrong in (np.empty(6, np.float32), np.empty((2, 3)), np.empty((3, 2), np.float32).T, in_place, [0]):
        with pytest.raises(shmtensor.InvalidArgument, match=r"out= must be .* float32\[2, 3\]"):
            tensor.numpy(out=wrong)
    with pytest.raises(shmtensor.InvalidArgument, match="one element"):
        tensor.item()


@pytest.mark.parametrize(("size", "placement"), [(4, "pool"), (100_000, "pool"), (4, "named")])
def test_an_overwritten_key_is_never_missing_and_never_goes_back(client, size, placement):
    def write():
        for value in range(1, 500):
            client.put("k", np.full(size, value), overwrite=True, placement=placement)

    client.put("k", np.full(size, 0), overwrite=True)
    first, last = client.get("k").numpy(copy=False), 0
    with ThreadPoolExecutor() as threads:
        writer = threads.submit(write)
        while not writer.done():
            assert "k" in client
            (value,) = np.unique(client.get("k").numpy(copy=False)[:: size // 4])
            assert value >= last
            last = value
        writer.result()
    assert client.take("k").numpy()[0] == 499 and "k" not in client and not first.any()


def test_an_overwrite_that_is_aborted_leaves_the_old_object(client):
    client.put("k", ONE)
    with pytest.raises(ZeroDivisionError), client.create("k", {"x": ((1,), "int8")}, overwrite=True):
        assert list(client.get("k")) == ["tensor"]
        raise ZeroDivisionError
    assert list(client.get("k", timeout=1)) == ["tensor"]


def test_fail_reaches_those_who_wait_now_and_later(start_daemon):
    daemon = start_daemon(capacity="1M")
    client, aio = daemon.client(), shmtensor.AsyncClient(daemon.socket)
    client.put("ballast", np.zeros(1 << 20, np.uint8))
    waits = [
        lambda: client.get("k", 60),
        lambda: client.take("k", 60),
        lambda: client.follow("k", 60),
        lambda: asyncio.run(aio.take("k", 60)),
    ]
    with ThreadPoolExecutor(4) as threads:
        early = [threads.submit(wait) for wait in waits]
        time.sleep(0.2)  # so that most wait already
        client.fail("k", "the pool was full")
        daemon.restart()
        for result in [*early, *map(threads.submit, waits)]:
            with pytest.raises(shmtensor.Aborted, match='"k" failed: the pool was full'):
                result.result()
    assert client.list() == ["ballast"] and "k" not in client

    with pytest.raises(shmtensor.AlreadyExists):
        client.fail("ballast", "too late")
    client.put("k", meta={})
    client.take("k")
    client.fail("brief", "for a moment", ttl=0.01)
    eventually(lambda: client.stats()["objects"] == 1)
    for key in ("k", "brief"):
        with pytest.raises(shmtensor.NotFound):
            client.get(key)


def test_a_timeout_bounds_the_download_of_a_preset(client, monkeypatch):
    answer = threading.Event()
    monkeypatch.setattr(_presets, "_download", lambda model: answer.wait())
    with pytest.raises(shmtensor.Timeout, match="hub did not give"):
        client.audio(b"", "silent/hub", timeout=0.05)
    answer.set()


def test_a_timeout_bounds_the_wait_for_another_reader_of_a_follower(client):
    with client.create_stream("s", (), "int8", 1):
        follower = client.follow("s", timeout=0.05)
        with follower._lock, pytest.raises(shmtensor.Timeout, match="another thread"):
            next(follower)


def test_fail_aborts_a_draft(client):
    draft = client.create("k", {"x": ((1,), "int8")})
    client.fail("k", "no luck")
    with pytest.raises(shmtensor.Aborted):
        draft.seal()


def test_a_client_takes_a_daemon():
    with shmtensor.Daemon("1M") as daemon:
        assert shmtensor.Client(daemon).socket == shmtensor.AsyncClient(daemon).socket == daemon.socket


def test_a_wrong_argument_is_named(daemon, client):
    client.put("k", ONE)
    jobs = client.queue("jobs", "1M")
    for name, call in [
        ("the key must be a str, not int", lambda: client.put(1, ONE)),
        ("the key must be a str, not NoneType", lambda: client.get(None)),
        ("the key", lambda: client.take(b"k")),
        ("the key", lambda: client.remove(1)),
        ("the key", lambda: 1 in client),
        ("the key", lambda: client.follow(1)),
        ("the key", lambda: client.create(1, {})),
        ("surrogate", lambda: client.get("\udc80")),
        ("timeout must be a number of seconds, not str", lambda: client.get("k", "1")),
        ("timeout", lambda: jobs.get("1")),
        ("timeout", lambda: client.audio(b"", "whisper", timeout=[])),
        ("timeout", lambda: asyncio.run(shmtensor.AsyncClient(daemon.socket).get("k", "1"))),
        ("ttl", lambda: client.touch("k", "1")),
        ("the reason", lambda: client.fail("other", ValueError())),
        ("the prefix", lambda: client.list(None)),
        ("the kind", lambda: client.prefetch(None, b"", "whisper")),
        ("max_rows", lambda: client.create_stream("s", (), "int8", 1.5)),
        ("daemon_timeout", lambda: daemon.client(daemon_timeout="1")),
        ("a tensor's name", lambda: client.get("k")[0]),
        ("shm_name", lambda: shmtensor.get_shm_client().read_hidden_states(None, [1])),
    ]:
        with pytest.raises(TypeError, match=name) as caught:
            call()
        assert "_native" not in str(caught.value)
