import uuid

from support.processes import eventually

AFTER_A_KILL = 60  # the daemon ends what is tied to a process 30 s after that process


def new_name():
    """vllm-omni's own connector names its segments after requests, in a /dev/shm that others may use."""
    return f"shmt-test-{uuid.uuid4().hex}"


def payloads_in(daemon):
    with daemon.client() as client:
        return [key.removeprefix("omni/payload/") for key in client.list("omni/payload/")]


def empties(daemon, seconds=25):
    """Sooner than any lifetime could end by itself. A sender's idle grant takes 10 s to go."""
    with daemon.client() as client:
        eventually(lambda: not client.list() and client.stats()["reserved_bytes"] == 0, seconds)
    return True
