"""Payloads that each process can make for itself, and a form in which to compare them bit for bit."""

import hashlib
import zlib

import numpy as np
import PIL.Image
import torch
from vllm.outputs import CompletionOutput, RequestOutput
from vllm_omni.data_entry_keys import HiddenStatesStruct, IdsStruct, MetaStruct, OmniPayloadStruct

TYPES = [
    *(
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint16",
        "uint32",
        "uint64",
        "float16",
        "bfloat16",
    ),
    *("float32", "float64", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"),
]


def noise(*shape, dtype=torch.bfloat16, seed=""):
    """Random bits, so with every kind of NaN."""
    generator = np.random.default_rng(zlib.crc32(f"{seed!a} {shape}".encode()))
    nbytes = int(np.prod(shape)) * dtype.itemsize
    bits = generator.integers(2 if dtype == torch.bool else 256, size=nbytes, dtype=np.uint8)
    return torch.from_numpy(bits).view(dtype).reshape(shape)


def described(value):
    """Equal only for the same types, order, shapes and bits."""
    if isinstance(value, torch.Tensor):
        bits = value.reshape(-1).view(torch.uint8).numpy() if value.numel() else b""
        layout = (tuple(value.shape), value.is_contiguous(), value.requires_grad, str(value.device))
        return "tensor", str(value.dtype), layout, hashlib.sha256(bits).hexdigest()
    if isinstance(value, np.ndarray):
        return "array", value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, PIL.Image.Image):
        return "image", value.mode, described(np.asarray(value))
    if isinstance(value, dict):
        return "dict", [(key, described(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value).__name__, [described(item) for item in value]
    if isinstance(value, bytes):
        return "bytes", hashlib.sha256(value).hexdigest()
    return type(value).__name__, described(vars(value)) if hasattr(value, "__dict__") else repr(value)


def _struct():
    return OmniPayloadStruct(
        hidden_states=HiddenStatesStruct(
            output=noise(700, 2048), layers={0: noise(40, 2048), 24: noise(1, 8)}
        ),
        ids=IdsStruct(all=list(range(9000))),
        meta=MetaStruct(finished=torch.tensor(True), override_keys=[("a", "b")]),
        mtp_inputs=(noise(64, 1024), noise(3, dtype=torch.int64)),
        speaker="Zoë",
    )


def _layouts():
    whole = noise(512, 512, dtype=torch.float32)
    return {
        "transposed": whole.T,
        "strided": whole[::2, 1::2],
        "offset": whole[100:],
        "twice": [whole, whole],
        "broadcast": noise(1, 512).expand(512, 512),
        "with a gradient": torch.nn.Parameter(torch.ones(300, 300)) * 2,
        "17 dimensions": noise(*[2] * 17),
        "at the threshold": [noise(65_535, dtype=torch.uint8), noise(65_536, dtype=torch.uint8)],
        "small": [whole[:8, :8].T, whole[7], whole[7:9, :4], whole[3, 3], torch.nn.Parameter(whole[5])],
        "scalar": torch.tensor(1.5),
        "empty": torch.ones(0, 2048),
    }


def _arrays():
    samples = noise(100, 1000, dtype=torch.float32).numpy()
    return [
        samples,
        samples.T,
        samples[:2, :2],
        samples.view(">f4"),
        np.arange(20_000).astype("datetime64[s]"),
        np.array(["text"] * 20_000),
    ]


def _output():
    completion = CompletionOutput(0, "text", [1, 2], None, None, finish_reason="stop")
    completion.multimodal_output = {"latent": noise(100, 2048)}
    return {"engine_inputs": [RequestOutput("id", "prompt", [3], None, [completion], True)]}


KINDS = {
    "a struct": _struct,
    "every type": lambda: {
        name: [noise(rows, 256, dtype=getattr(torch, name)) for rows in (1, 300)] for name in TYPES
    },
    "layouts": _layouts,
    "arrays": _arrays,
    "an engine's output": _output,
    "an image": lambda: PIL.Image.fromarray(noise(300, 200, 3, dtype=torch.uint8).numpy()),
    "a bare tensor": lambda: noise(100, 2048),
    "bytes": lambda: noise(1 << 20, dtype=torch.uint8).numpy().tobytes(),
    "no tensors": lambda: {"a": None, 7: [1.5, float("nan"), slice(1, 2), "\0"], "shmtensor": "0"},
    "more tensors than an object has": lambda: list(noise(1030, 65_536, dtype=torch.uint8)),
}
