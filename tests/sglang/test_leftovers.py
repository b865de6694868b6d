"""Nothing stays in the pool or in /dev/shm, however a request, its reader or its server ends."""

import contextlib
import http.client
import json
import random
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from support.processes import eventually, script, stopped
from tests.sglang import calls
from tests.sglang.calls import body, followed, handle_in, is_empty, prompt, sampling, streamed, taken
from tests.sglang.server import serving

ENDLESS = 3000  # new tokens
READER = """
    import json, urllib.request
    url, socket, body = sys.argv[1:]
    request = urllib.request.Request(url + "/generate", body.encode(), {"Content-Type": "application/json"})
    reply = urllib.request.urlopen(request)
    key = json.loads(reply.readline().removeprefix(b"data: "))["meta_info"]["hidden_states"]["handle"]
    client = shmtensor.Client(socket)
    held = next(client.follow(key, 60)) if json.loads(body).get("stream") else client.get(key, 60)
    print("holding")
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return calls.llama(tmp_path_factory.mktemp("llama"), layers=1)


def serving_to(daemon, model, folder, **options):
    # With few running, many are aborted while they wait.
    flags = calls.FULL | {"max_running_requests": 6, "max_total_tokens": 32768, "chunked_prefill_size": 64}
    return serving(model, folder / "log", calls.plug_in(daemon, **options), **flags)


def scheduler_of(server):
    return next(process for process in server.processes() if "sched" in process.name())


def abort(server, request_id):
    assert requests.post(server.url + "/abort_request", json={"rid": request_id}, timeout=60).ok


def whole(server, client):
    ids = prompt(random.randint(1, 100))
    states, token_ids = taken(client, handle_in(server.post("/generate", **body(ids, 3))))
    assert token_ids[:-2] == ids and len(states) == len(token_ids)


def whole_stream(server, client):
    with streamed(server, "/generate", **body(prompt(20), 3)) as events:
        assert len(followed(client, handle_in(list(events)[-1]))) == 22


def aborted(server, client):
    """Before it arrives, or while it waits, is prefilled or decodes."""
    request_id = uuid.uuid4().hex
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(server.post, "/generate", **body(prompt(200), ENDLESS, rid=request_id))
        time.sleep(random.uniform(0, 0.2))
        abort(server, request_id)
    assert handle_in(reply.result()) == {"error": "the request did not finish"}


def aborted_stream(server, client):
    with streamed(server, "/generate", **body(prompt(20), ENDLESS)) as events:
        first = next(events)
        follower = client.follow(handle_in(first)["handle"], timeout=60)
        abort(server, first["meta_info"]["id"])
        assert handle_in(list(events)[-1]) == {"error": "the request did not finish"}
    calls.assert_aborted(follower)


def hung_up_stream(server, client):
    given = body(prompt(20), ENDLESS, sampling_params=sampling(ENDLESS, n=random.choice([1, 2])))
    with streamed(server, "/generate", **given) as events:
        key = handle_in(next(events))["handle"]
    calls.assert_aborted(client.follow(key, timeout=60))


def hung_up(server, client):
    """Too short for SGLang to notice by itself: it finishes, and its object is written."""
    with contextlib.closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        given = json.dumps(body([prompt(20), prompt(5)], 10))
        connection.request("POST", "/generate", given, {"Content-Type": "application/json"})
        time.sleep(0.05)


ABORTS = [aborted, aborted_stream, hung_up_stream, hung_up]


def run_all(server, client, ways):
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(lambda way: way(server, client), ways))


def mixed(count):
    """A third are aborted."""
    return [random.choice(ABORTS if n % 3 == 0 else [whole, whole_stream]) for n in range(count)]


def test_aborts_leave_nothing_even_with_no_ttl(daemon, client, model, tmp_path):
    with serving_to(daemon, model, tmp_path, ttl=None) as server:
        run_all(server, client, ABORTS[:-1] * 10)
        with stopped(scheduler_of(server).pid):  # so that no reply leaves before its client has
            run_all(server, client, [hung_up] * 10)
        whole(server, client)
        calls.flush_cache(server)  # which waits until no request is left
        eventually(lambda: client.stats()["reserved_bytes"] == 0 and client.list() == [])


def whole_after_outage(server, client):
    def handle():
        reply = handle_in(server.post("/generate", **body(prompt(5), 2)))
        return "handle" in reply and reply

    taken(client, eventually(handle))


def kill_readers(server, daemon):
    for given in (body(prompt(50), 2), body(prompt(50), ENDLESS, stream=True)):
        with script(READER, server.url, daemon.socket, json.dumps(given)) as reader:
            assert reader.stdout.readline() == "holding\n"


def test_a_thousand_requests_with_aborts_and_kills(daemon, client, model, tmp_path):
    used = set()
    for victim in ("scheduler", "everything"):
        with serving_to(daemon, model, tmp_path, ttl=30) as server:
            for _ in range(2):
                run_all(server, client, mixed(250))
                kill_readers(server, daemon)
            daemon.restart(signal.SIGKILL)
            whole_after_outage(server, client)
            server.remove_own_files()
            used |= server.files_in_shm()
            with streamed(server, "/generate", **body(prompt(20), ENDLESS)) as events:
                follower = client.follow(handle_in(next(events))["handle"], timeout=60)
                (scheduler_of(server) if victim == "scheduler" else server.process).kill()
                calls.assert_aborted(follower)
    eventually(lambda: is_empty(client), 60)
    # The daemon's own files are its pool and registry, and the fixture sees them go.
    assert used and [path for path in used if path.exists() and not path.name.startswith(daemon.prefix)] == []
