"""Reading a GPU's tensors from a thread, beside the model's work."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

from .._tensors import Tensor

_own = threading.local()


def current_stream(tensor: torch.Tensor) -> Any:
    """None on a CPU."""
    return None if tensor.is_cpu else torch.accelerator.current_stream(tensor.device)


def mark(stream: Any) -> Any:
    """An event for the work that the stream has so far."""
    return None if stream is None else stream.record_event()


@contextlib.contextmanager
def after(event: Any, device: torch.device) -> Iterator[None]:
    """Runs the body on this thread's own stream, behind the event. Its work is done at the exit."""
    with torch.inference_mode():
        if event is None:
            yield
            return
        if not hasattr(_own, "stream"):
            torch.accelerator.set_device_index(device)
            _own.stream = torch.Stream(device)
        _own.stream.wait_event(event)
        try:
            with _own.stream:
                yield
        finally:
            _own.stream.synchronize()


def copy_of(tensor: Tensor) -> torch.Tensor:
    """Where the tensor is. On a GPU it is only queued behind the model's work, if that is safe."""
    where = tensor.descriptor()
    # A plain device pool dies with its daemon. Only a copy that is waited for can report that.
    if where["shm_name"] is not None or where["cuda_ipc_handle"] is not None:
        return tensor.torch()
    stream = torch.cuda.current_stream(tensor.__dlpack_device__()[1])
    return tensor.torch(copy=False, stream=stream).clone()
