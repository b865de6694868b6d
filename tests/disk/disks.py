"""A folder of results as the tests look at it and spoil it."""

import json
import struct
import zlib

from support.paths import BUILD
from support.processes import eventually

# Four frames of this size are 600 KB: several of the pieces that the daemon reads.
RECIPE = {"preset": "frame-cache", "fps": 2, "size": (224, 224)}


def padded(mp4, count):
    return mp4 + count.to_bytes(4, "big") + b"free" + bytes(count - 8)


def results_in(folder):
    return sorted(folder.glob("??/*.safetensors"))


def temporaries_in(folder):
    return sorted(folder.glob("??/.*.partial"))


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.glob("??/*"))


def written(folder, count=1):
    eventually(lambda: len(results_in(folder)) == count)
    return results_in(folder)


def content_of(result):
    """All that a reader gets. The object is removed, so that the next request misses in memory."""
    with result:
        tensors = [
            (name, result[name].dtype, result[name].shape, result[name].numpy().tobytes()) for name in result
        ]
        return tensors, result.meta


def video(client, source, **options):
    result = client.video(source, **RECIPE | options)
    key, content = result.key, content_of(result)
    client.remove(key)
    return content


def counts(client):
    """Results read from the disk, results computed, and errors."""
    stats = client.stats()
    return stats["disk_hits"], stats["cache_misses"], stats["disk_errors"]


def split(file):
    """The header and the data of a .safetensors file."""
    data = file.read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    return json.loads(data[8:end]), data[end:]


def join(header, data):
    """A file with the right checksum, made as docs/format.md says."""
    header["__metadata__"]["crc32"] = "00000000"
    text = json.dumps(header, separators=(",", ":")).encode()
    blank = struct.pack("<Q", len(text)) + text + data
    return blank.replace(b'"crc32":"00000000"', b'"crc32":"%08x"' % zlib.crc32(blank), 1)


def own_path(folder, number):
    """A path that is known for a result's, made as docs/format.md says."""
    digits = f"{number % 256:02x}{number:054x}"
    path = folder / digits[:2] / f"{digits}{zlib.crc32(b'shmtensor' + digits.encode()):08x}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def with_faults(**settings):
    return {"LD_PRELOAD": str(BUILD / "lib" / "libdisk-faults.so")} | {
        f"FAULTS_{name.upper()}": str(value) for name, value in settings.items()
    }
