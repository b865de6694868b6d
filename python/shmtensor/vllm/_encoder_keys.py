"""An encoder output's key: a hash of the model, and one of the encoder's input."""

import json
from pathlib import Path
from typing import Any

import torch
import vllm
from blake3 import blake3

from .._errors import Unsupported

_MODEL_SUFFIXES = (".bin", ".gguf", ".json", ".pt", ".py", ".safetensors")
_MODEL_SETTINGS = ("dtype", "hf_overrides", "model_impl", "quantization", "quantization_config")
_ENCODER_SETTINGS = (
    "mm_device_do_normalize",
    "mm_encoder_attn_dtype",
    "mm_encoder_fp8_scale_path",
    "mm_processor_kwargs",
    "video_pruning_method",
    "video_pruning_rate",
)


def prefix_of(config: Any) -> str:
    """Raises Unsupported where the outputs cannot be told from another model's."""
    model, media = config.model_config, config.model_config.multimodal_config
    parallel = config.parallel_config
    has_many_schedulers = (
        parallel.distributed_executor_backend == "external_launcher" and parallel.world_size > 1
    )
    for excluded, what in [
        (media is None or model.is_encoder_decoder, "a model without an encoder cache"),
        (config.load_config.load_format == "dummy", "dummy weights"),
        (config.load_config.model_loader_extra_config.get("tensorizer_config"), "weights from a tensorizer"),
        (model.model_weights, "weights that are not in the model's folder"),
        (config.weight_transfer_config, "weights that change while it runs"),
        (getattr(media, "mm_processor_cache_type", "") == "shm", "--mm-processor-cache-type shm"),
        (has_many_schedulers, "an external launcher, whose ranks could find different outputs"),
    ]:
        if excluded:
            raise Unsupported(f"nothing is shared with {what}")
    described = {
        "files": _files_of(model),
        "vllm": vllm.__version__,
        **{name: getattr(model, name, None) for name in _MODEL_SETTINGS},
        **{name: getattr(media, name, None) for name in _ENCODER_SETTINGS},
    }
    return f"encoder/{blake3(json.dumps(described, sort_keys=True, default=repr).encode()).hexdigest(16)}/"


def _files_of(model: Any) -> Any:
    """A hub's revision names its files. Local ones go by their identity, since reading them takes minutes."""
    if (folder := Path(model.model)).exists():
        files = (
            [path for path in folder.iterdir() if path.suffix in _MODEL_SUFFIXES]
            if folder.is_dir()
            else [folder]
        )
        statuses = {path.name: path.stat() for path in files}
        return {name: (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses.items()}
    from huggingface_hub import try_to_load_from_cache

    for name in ("config.json", "params.json"):
        if isinstance(path := try_to_load_from_cache(model.model, name, revision=model.revision), str):
            return [model.model, Path(path).parent.name]
    raise Unsupported(f"the revision of {model.model!r} is not in the hub's cache")


def digest_of(config: Any, request: Any, identifier: str) -> str:
    """Of the encoder's input itself, since a client's uuid can look like vLLM's hash of any content."""
    if request.lora_request is not None and getattr(config.lora_config, "enable_tower_connector_lora", True):
        raise Unsupported("a LoRA adapter may apply to the encoder")
    digests = {_digest_of(feature) for feature in request.mm_features if feature.identifier == identifier}
    if len(digests) != 1:
        raise Unsupported("a request's items do not have one content for each identifier")
    return digests.pop()


def _digest_of(feature: Any) -> str:
    if not feature.data:
        raise Unsupported("an item reached the engine without its content")
    digest = blake3()
    fields = sorted((name, field.data) for name, field in feature.data.items())
    _update(digest, [feature.modality, feature.mm_position.get_num_embeds(), fields])
    return str(digest.hexdigest())


def _update(digest: Any, value: Any) -> None:
    if isinstance(value, list | tuple):
        digest.update(f"[{len(value)}:".encode())
        for item in value:
            _update(digest, item)
    elif isinstance(value, torch.Tensor):
        digest.update(f"<{value.dtype}{list(value.shape)}:".encode())
        digest.update(value.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    elif value is None or isinstance(value, str | int | float):
        digest.update(f"={value!r};".encode())
    else:
        raise Unsupported(f"the encoder's input has a {type(value).__name__}, which cannot be hashed")
