"""A real Triton with one model, "sum". Run in Triton's own environment, this file is the server."""

import contextlib
import os
import signal
import socket
import subprocess
import sys


@contextlib.contextmanager
def running(ports=None):
    """Gives the ports for HTTP and gRPC, and the headers that its shared-memory calls need."""
    if ports is None:
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
            ports = [listener.getsockname()[1] for listener in (one, other)]
    command = [os.environ["SHMTENSOR_TRITON_PYTHON"], "-P", __file__, *map(str, ports)]
    # Its Python backend links the interpreter's library.
    env = os.environ | {"LD_LIBRARY_PATH": os.path.join(sys.base_prefix, "lib")}
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            assert "serving\n" in iter(process.stdout.readline, ""), "Triton did not start"
            yield ports, {f"{prefix}triton-access-token": "tests" for prefix in ("", "triton-grpc-protocol-")}
            process.communicate(timeout=60)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def serve(http_port, grpc_port):
    import numpy as np
    from pytriton.model_config import ModelConfig, Tensor
    from pytriton.triton import Triton, TritonConfig, TritonSecurityConfig

    def add_up(requests):
        return [{"total": np.array([request["values"].sum()])} for request in requests]

    config = TritonConfig(
        http_address="127.0.0.1",
        http_port=http_port,
        grpc_address="127.0.0.1",
        grpc_port=grpc_port,
        allow_metrics=False,
        exit_timeout_secs=1,  # for which it waits for its clients' open connections
    )
    with Triton(config=config, security_config=TritonSecurityConfig(access_token="tests")) as triton:
        inputs, outputs = [Tensor((-1,), np.float32, "values")], [Tensor((1,), np.float32, "total")]
        triton.bind("sum", add_up, inputs, outputs, config=ModelConfig(batching=False))
        # One write that starts a line, because another thread copies Triton's log to this pipe.
        os.write(sys.stdout.fileno(), b"\nserving\n")
        sys.stdin.read()


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
