"""Has a Triton on this node read 16 MiB of float32 through shared memory.

Start a daemon, and tritonserver with --allow-client-shm=true. Then:

    python examples/triton_client.py localhost:8000 MODEL INPUT
"""

import argparse

import numpy as np
import tritonclient.http

import shmtensor
from shmtensor.triton import SharedPool

COUNT = 4 << 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("address", "model", "input"):
        parser.add_argument(name)
    parser.add_argument("--header", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()

    client = shmtensor.Client()
    triton = tritonclient.http.InferenceServerClient(arguments.address)
    pool = SharedPool(triton, headers=dict(header.split("=", 1) for header in arguments.header))

    with client.create("example/triton", {arguments.input: ((COUNT,), "float32")}) as draft:
        np.copyto(draft[arguments.input].numpy(), 1)
    with client.take("example/triton") as inputs:
        result = pool.infer(arguments.model, inputs)
    for output in result.get_response()["outputs"]:
        print(f"{output['name']}: {result.as_numpy(output['name'])}")


if __name__ == "__main__":
    main()
