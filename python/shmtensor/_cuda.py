"""What other libraries call a CUDA stream or a CUDA tensor."""

import sys
from typing import Any

from ._errors import InvalidArgument

_LEGACY_DEFAULT_STREAM = 1  # the library takes 0 for all of the device's work


def handle_of(stream: Any) -> int:
    """The CUDA handle of a stream of torch, CuPy or cuda.core. A number is taken as a handle."""
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif isinstance(stream, getattr(sys.modules.get("torch"), "Stream", ())):
        handle = _as_cuda_stream(stream).cuda_stream
    else:
        handle = getattr(stream, "ptr", stream)
    if not isinstance(handle, int) or isinstance(handle, bool) or not 0 <= handle < 1 << 64:
        raise InvalidArgument(f"stream= takes a CUDA stream or its handle, and got a {type(stream).__name__}")
    return handle or _LEGACY_DEFAULT_STREAM


def owner_of(stream: Any) -> object:
    """The object that keeps the stream alive. None for a handle, and for torch, which destroys no stream."""
    return None if isinstance(stream, (int, getattr(sys.modules.get("torch"), "Stream", ()))) else stream


def _as_cuda_stream(stream: Any) -> Any:
    """torch.accelerator gives streams that do not show their handle."""
    if stream.device.type != "cuda":
        raise InvalidArgument(f"stream= takes a CUDA stream, and got one of {stream.device}")
    return sys.modules["torch"].cuda.Stream(
        stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
    )


def is_cuda(tensor: Any) -> bool:
    """A ROCm build of torch calls its tensors CUDA's too."""
    return bool(tensor.is_cuda) and sys.modules["torch"].version.hip is None


def current_stream(tensor: Any) -> int:
    """The stream that torch queues this tensor's work on now."""
    return int(sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream) or _LEGACY_DEFAULT_STREAM
