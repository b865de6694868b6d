"""A program that knows only multiprocessing.shared_memory reads a `named` tensor by its descriptor.

Such a reader unlinks the segment when it exits. The daemon puts the name back for the next one.
"""

import json
import subprocess
import sys

import numpy as np

import shmtensor

READER = """
import json, sys
from multiprocessing.shared_memory import SharedMemory
import numpy as np

where = json.loads(sys.argv[1])
segment = SharedMemory(where["shm_name"])
print(np.ndarray(where["shape"], where["dtype"], segment.buf).sum())
segment.close()
"""


def main() -> None:
    with shmtensor.Daemon(capacity="16M") as daemon:
        client = shmtensor.Client(daemon.socket)
        client.put("req/42", {"hidden": np.ones((700, 64), np.float32)}, placement="named", ttl=60)
        descriptor = json.dumps(client.get("req/42")["hidden"].descriptor())
        for reader in ("first", "second"):
            total = subprocess.run(
                [sys.executable, "-c", READER, descriptor], capture_output=True, check=True
            ).stdout
            print(f"the {reader} reader's sum: {float(total)}")


if __name__ == "__main__":
    main()
