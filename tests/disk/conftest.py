import pytest

from disk.disks import padded
from support.media import pattern_video, settle


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "disk"


@pytest.fixture
def start_on_disk(start_daemon, folder):
    def start(*args, disk_capacity="1G", **options):
        return start_daemon("--disk", folder, "--disk-capacity", disk_capacity, *args, **options)

    return start


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Different videos that are known by their status. Tests leave them as they are."""
    root = tmp_path_factory.mktemp("clips")
    made = [pattern_video(root / f"{index}.mp4", size=f"{64 + 16 * index}x64") for index in range(12)]
    for path in made:
        path.write_bytes(padded(path.read_bytes(), 1 << 20))
    return [settle(path) for path in made]


@pytest.fixture
def clip(clips):
    return clips[0]
