import pytest

from support.paths import ROOT


@pytest.fixture(scope="session")
def wheel():
    (path,) = (ROOT / "dist").glob("shmtensor-*.whl")
    return path
