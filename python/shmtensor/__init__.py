"""Tensors shared between processes, and audio, video and image features computed into shared memory."""

import importlib
from typing import TYPE_CHECKING

from . import transformers
from ._async_client import AsyncClient
from ._async_readers import AsyncFollower, AsyncQueue
from ._async_writers import AsyncDraft, AsyncStream
from ._cached import cached
from ._client import Client, connect
from ._daemon import Daemon
from ._errors import (
    Aborted,
    AlreadyExists,
    BadMedia,
    Error,
    Full,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Timeout,
    Unavailable,
    Unsupported,
)
from ._foreign import ShmClient, ShmHandle, get_shm_client
from ._native import version as __version__
from ._objects import Draft, Object
from ._programs import cmake_dir
from ._queues import Message, Queue
from ._streams import Follower, Stream
from ._tensors import DraftTensor, Tensor

__all__ = [
    "Aborted",
    "AlreadyExists",
    "AsyncClient",
    "AsyncDraft",
    "AsyncFollower",
    "AsyncQueue",
    "AsyncStream",
    "BadMedia",
    "Client",
    "Daemon",
    "Draft",
    "DraftTensor",
    "Error",
    "Follower",
    "Full",
    "InvalidArgument",
    "Message",
    "NotFound",
    "Object",
    "PermissionDenied",
    "Queue",
    "ShmClient",
    "ShmHandle",
    "Stream",
    "Tensor",
    "Timeout",
    "Unavailable",
    "Unsupported",
    "__version__",
    "cached",
    "cmake_dir",
    "connect",
    "get_shm_client",
    "transformers",
]


if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name == "torch":  # only when it is used, since it imports PyTorch
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
