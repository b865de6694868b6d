import copy
import gc
import math
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shmtensor
from support.processes import eventually, script

TYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "float16", "float32", "float64"]
ONE = {"x": np.ones(4, np.float32)}


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize("placement", ["pool", "named"])
def test_arrays_of_every_type_and_layout_come_back_equal(client, placement):
    cube = np.arange(24).reshape(2, 3, 4)
    arrays = {name: cube.astype(name) for name in TYPES} | {
        "scalar": np.float32(2.5),
        "empty": np.zeros((0, 3), np.int16),
        "strided": cube[:, ::-1, ::2],
        "fortran": np.asfortranarray(cube),
        "big-endian": cube.astype(">i4"),
        "größe": np.arange(70000.0),
    }
    client.put("a", {**arrays, "dlpack": OnlyDLPack(cube), "gaps": OnlyDLPack(cube.T)}, placement=placement)
    with client.get("a") as obj:
        assert list(obj) == [*arrays, "dlpack", "gaps"] and obj.placement == placement
        for name, expected in {**arrays, "dlpack": cube, "gaps": cube.T}.items():
            for got in (obj[name].numpy(), obj[name].numpy(copy=False)):
                assert (got.shape, got.dtype.name) == (expected.shape, expected.dtype.name)
                assert np.array_equal(got, expected)
        assert obj["scalar"].uint8().tobytes() == arrays["scalar"].tobytes()


@pytest.mark.parametrize("code", [*"?bhilqBHILQefdFD", ">i4", ">c8"])
def test_a_dict_of_one_array_comes_back_equal(client, code):
    """Such a dict is read natively, by the array's own fields."""
    cube = np.arange(24).reshape(2, 3, 4).astype(code)
    for array in (cube, pickle.loads(pickle.dumps(cube)), cube.T, cube[:, :0], cube[1, 2, 3, ...]):
        client.put("a", {"x": array})
        got = client.take("a")["x"].numpy(copy=False)
        assert (got.dtype, got.shape, got.tolist()) == (
            array.dtype.newbyteorder("="),
            array.shape,
            array.tolist(),
        )


def test_bfloat16_as_bytes(client):
    with client.create("a", {"hidden": ((700, 3584), "bfloat16")}, meta={"layer": np.int64(-1)}) as draft:
        draft["hidden"].uint8()[:] = 7
    obj = client.get("a")
    assert obj["hidden"].uint8(copy=False).shape == (700, 7168) and obj.meta == {"layer": -1}
    where = obj["hidden"].descriptor()
    assert (where["shape"], where["byte_shape"], where["dtype"]) == ([700, 3584], [700, 7168], "bfloat16")
    assert (
        np.fromfile(f"/dev/shm/{where['shm_name']}", np.uint8, where["nbytes"], offset=where["offset"]) == 7
    ).all()


def test_a_copy_is_writable_and_a_view_cannot_be_made_so(client):
    client.put("a", ONE)
    tensor = client.get("a")["x"]
    tensor.numpy()[:] = 0
    view = tensor.numpy(copy=False)
    with pytest.raises(ValueError):
        view.setflags(write=True)
    assert view.sum() == 4


def test_an_array_owns_its_lease(daemon, client):
    client.put("a", ONE)
    with daemon.client() as reader, reader.take("a") as obj:
        part = obj["x"].numpy(copy=False)[1:]
    with pytest.raises(shmtensor.InvalidArgument, match="released"):
        obj["x"]
    client.put("b", {"x": np.zeros(4, np.float32)})
    assert part.sum() == 3 and client.stats()["ended_objects"] == 1
    del part
    assert client.stats()["ended_objects"] == 0


def test_no_lease_waits_for_the_garbage_collector(client):
    client.put("k", {"a": [np.ones(3)]})
    gc.disable()
    try:
        client.take("k").numpy()
        eventually(lambda: client.stats()["reserved_bytes"] == 0, 5)
    finally:
        gc.enable()


def test_an_exception_aborts_a_draft_whose_array_then_reaches_nothing(client):
    with pytest.raises(ZeroDivisionError), client.create("a", {"x": ((4,), np.float32)}) as draft:
        array = draft["x"].numpy()
        array[:] = 1 / 0
    client.put("a", ONE)
    array[:] = 9
    assert client.get("a")["x"].numpy().sum() == 4
    client.create("forgotten", {"x": ((4,), "uint8")})
    del array
    gc.collect()
    assert client.stats()["reserved_bytes"] == 256


def test_a_waiter_learns_that_the_writer_died(daemon, client):
    writer = "draft = shmtensor.Client(sys.argv[1]).create('a', {'x': ((1,), 'uint8')}); print(); input()"
    with script(writer, daemon.socket) as process:
        process.stdout.readline()
        with pytest.raises(shmtensor.NotFound, match="still being written"):
            client.get("a")
        threading.Timer(0.5, process.kill).start()
        with pytest.raises(shmtensor.Aborted, match='writer of "a" died'):
            client.get("a", timeout=60)


def test_objects_expire_by_themselves(client):
    for key, ttl in {"brief": 0.05, "touched": 600, "lasting": None}.items():
        client.put(key, ONE, ttl=ttl)
    client.touch("touched", 0.05)
    eventually(lambda: client.list() == ["lasting"])


def test_one_large_object_evicts_as_many_small_ones_as_it_takes(start_daemon):
    client = start_daemon(capacity="2M").client()
    for key in range(2000):
        client.put(str(key), ONE, evictable=True)
    client.put("large", {"x": np.zeros(2 << 20, np.uint8)})
    assert client.list() == ["large"]


def test_metadata_is_bounded_in_step_with_the_capacity(client):
    with pytest.raises(shmtensor.Full, match=r"16\.0 MiB of keys and metadata"):
        for key in range(17):
            client.put(str(key), ONE, meta={"text": "x" * 1_000_000})


def test_mistakes_are_typed_errors_that_name_the_cause(client):
    client.put("a", ONE)
    for error, cause, call in [
        (shmtensor.NotFound, 'no object "b"', lambda: client.get("b")),
        (shmtensor.NotFound, 'no object "b"', lambda: client.remove("b")),
        (shmtensor.NotFound, 'no tensor "y" .it has "x"', lambda: client.get("a")["y"]),
        (shmtensor.Timeout, r"within 0\.01 s", lambda: client.take("b", timeout=0.01)),
        (shmtensor.AlreadyExists, '"a" exists', lambda: client.put("a", ONE)),
        (
            shmtensor.Full,
            "whole capacity",
            lambda: client.create("b", {"x": ((1 << 30,), "uint8")}, timeout=math.inf),
        ),
        (shmtensor.InvalidArgument, "cannot be empty", lambda: client.put("", ONE)),
        (shmtensor.InvalidArgument, "limit is 1024", lambda: client.get("k" * 1025)),
        (shmtensor.InvalidArgument, "NUL", lambda: client.get("a\0")),
        (shmtensor.InvalidArgument, "dict by name", lambda: client.put("b", {1: ONE["x"]})),
        (shmtensor.InvalidArgument, "nothing to put", lambda: client.put("b")),
        (shmtensor.InvalidArgument, "'x.0' is a int", lambda: client.put("b", {"x": [1]})),
        (shmtensor.InvalidArgument, "datetime64", lambda: client.put("b", {"x": np.ones(1, "M8[s]")})),
        (shmtensor.InvalidArgument, "masked", lambda: client.put("b", {"x": np.ma.ones(1)})),
        (shmtensor.InvalidArgument, "negative", lambda: client.create("b", {"x": ((-1,), "uint8")})),
        (shmtensor.InvalidArgument, "JSON", lambda: client.put("b", ONE, meta={"a": math.nan})),
        (
            shmtensor.InvalidArgument,
            "limit is 1048576",
            lambda: client.put("b", ONE, meta={"a": "x" * 2**20}),
        ),
        (shmtensor.InvalidArgument, "ttl is 0", lambda: client.put("b", ONE, ttl=0)),
        (shmtensor.InvalidArgument, "timeout is -1", lambda: client.get("b", -1)),
        (shmtensor.InvalidArgument, "placement", lambda: client.put("b", ONE, placement="gpu")),
        (shmtensor.InvalidArgument, "placement", lambda: client.put("b", ONE, placement=f"cuda:{2**40}")),
        (shmtensor.InvalidArgument, "name is not text", lambda: client.put("b", {"\ud800": ONE["x"]})),
        (shmtensor.Unavailable, "no daemon listens", lambda: shmtensor.Client(client.socket + "x")),
    ]:
        with pytest.raises(error, match=cause) as raised:
            call()
        assert type(pickle.loads(pickle.dumps(raised.value))) is error
    client.remove("b", missing_ok=True)
    assert client.list() == ["a"]


def test_objects_at_the_limits_are_whole(client):
    key, meta = "k" * 1024, {"text": "x" * (2**20 - 11)}
    tensors = {f"{i:0255}": np.full([1] * 16, i, np.int16) for i in range(1024)}
    client.put(key, tensors, meta=meta)
    obj = client.get(key)
    assert obj.meta == meta and [tensor.numpy().item() for tensor in obj.values()] == list(range(1024))


def test_streams_check_rows_and_end_as_objects(client):
    with client.create_stream("s", (2,), "float32", max_rows=4, meta={"a": 1}) as out:
        follower = client.follow("s", timeout=0.01)
        assert follower.meta == {"a": 1}
        out.append(np.float32([1, 2]))
        assert next(follower).numpy().tolist() == [[1, 2]]
        with pytest.raises(shmtensor.Timeout):
            next(follower)
        for wrong in (np.float32([1, 2, 3, 4]), np.int32([1, 2])):
            with pytest.raises(shmtensor.InvalidArgument, match=r"rows are float32\[2\]"):
                out.append(wrong)
        out.append(np.float32([[3, 4], [5, 6]]))
    assert [rows.shape for rows in follower] == [(2, 2)]
    assert client.take("s")["rows"].numpy().tolist() == [[1, 2], [3, 4], [5, 6]]

    with pytest.raises(KeyError), client.create_stream("s", (), "int64", max_rows=4):
        follower = client.follow("s")
        raise KeyError
    with pytest.raises(shmtensor.Aborted):
        next(follower)
    assert client.stats()["reserved_bytes"] == 0


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_client_goes_to_other_processes(client, method):
    client.put("a", ONE)
    with multiprocessing.get_context(method).Pool(1) as pool:
        pool.apply_async(client.put, ("b", ONE)).get(60)
        assert pool.apply_async(client.list).get(60) == copy.deepcopy(client).list() == ["a", "b"]


def test_a_wait_lets_other_threads_run(client):
    with ThreadPoolExecutor() as threads:
        started = threading.Event()
        waiting = threads.submit(lambda: (started.set(), client.get("a", timeout=30))[1])
        started.wait()
        client.put("a", ONE)
        assert waiting.result().key == "a"


@pytest.mark.parametrize(
    "wait",
    ["client.get('x', 99)", "client.put('x', {'x': np.ones(9)}, timeout=99)", "next(client.follow('s'))"],
)
def test_a_wait_stops_on_ctrl_c(start_daemon, wait):
    daemon = start_daemon(capacity="1M")
    code = f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        client = shmtensor.Client(sys.argv[1])
        stream = client.create_stream("s", (), "uint8", 2**20 - 256)
        threading.Timer(0.2, os.kill, (os.getpid(), {signal.SIGINT.value})).start()
        try:
            {wait}
        except KeyboardInterrupt:
            while client.stats()["space_waiters"]:
                pass
            print(client.list())
    """
    with script(code, daemon.socket) as process:
        assert process.communicate(timeout=60)[0] == "['s']\n"


def test_an_interpreter_exits_cleanly_under_busy_daemon_threads(daemon):
    code = """
        import threading
        client = shmtensor.Client(sys.argv[1])
        threading.Thread(target=lambda: [client.stats() for _ in iter(int, 1)], daemon=True).start()
        time.sleep(0.05)
        print(sorted({name.partition(".")[0] for name in sys.modules} & {"torch", "numpy"}))
    """
    with script(code, daemon.socket) as process:
        assert (process.communicate(timeout=60)[0], process.returncode) == ("['numpy']\n", os.EX_OK)


@pytest.mark.parametrize("placement", ["pool", "named"])
@pytest.mark.parametrize("size", [1000, 8 << 20])
def test_a_draft_starts_as_zeros(client, placement, size):
    client.put("first", np.full(3 * size, 7, np.uint8), placement=placement)
    client.remove("first")
    specs = {"written": ((size,), "uint8"), "untouched": ((size,), "uint8")}
    with client.create("second", specs, placement=placement) as draft:
        draft["written"].numpy()[:100] = 1
    second = client.get("second").numpy()
    assert (second["written"].sum(), second["untouched"].sum()) == (100, 0)


def test_zero_false_skips_the_zeroing(client):
    client.put("first", np.full(64 << 20, 7, np.uint8))
    client.remove("first")
    with client.create("second", {"x": ((64 << 20,), "uint8")}, zero=False) as draft:
        assert (draft["x"].numpy() == 7).all()
