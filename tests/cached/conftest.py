import functools
import os
import warnings

import pytest

import shmtensor


class Calls:
    """Counts across threads and forks, through a descriptor, which is nothing that a key covers."""

    def __init__(self, path):
        self.file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def note(self):
        os.write(self.file, b".")

    @property
    def count(self):
        return os.fstat(self.file).st_size


@pytest.fixture
def calls(tmp_path_factory):
    counter = Calls(tmp_path_factory.mktemp("calls") / "count")
    yield counter
    os.close(counter.file)


@pytest.fixture
def cached(client):
    """The decorator, with the test's daemon. A warning that a test does not expect fails it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield functools.partial(shmtensor.cached, client=client)
