"""What torch's devices and modes mean for a cached result. Nothing here imports torch or starts a device."""

import sys
from typing import Any

_KINDS = ("cuda", "xpu")


def _started(kind: str) -> Any:
    module = getattr(sys.modules.get("torch"), kind, None) if kind in _KINDS else None
    return module if module is not None and module.is_initialized() else None


def random_states() -> list[Any]:
    return [state for kind in _KINDS if (module := _started(kind)) for state in module.get_rng_state_all()]


def current_index(kind: str) -> int:
    return int(module.current_device()) if (module := _started(kind)) else 0


def name_of(device: Any) -> str:
    """The current device has no index, so that ranks which each have their own share results."""
    return str(device.type if device.index in (None, current_index(device.type)) else device)


def modes() -> list[object]:
    """Those that are not the default, so that it makes no difference whether torch has been imported."""
    if (torch := sys.modules.get("torch")) is None:
        return []
    found: list[object] = [
        (kind, str(torch.get_autocast_dtype(kind)))
        for kind in ("cpu", "mps", *_KINDS)
        if torch.is_autocast_enabled(kind)
    ]
    blank = torch.empty(0)
    if blank.dtype != torch.float32 or not blank.is_cpu:
        found.append((str(blank.dtype), name_of(blank.device)))
    matmul = torch.backends.cuda.matmul
    # Where torch has the new setting, reading the old one can raise.
    precision = getattr(matmul, "fp32_precision", None) or ("tf32" if matmul.allow_tf32 else "none")
    return found if precision in ("none", "ieee") else [*found, precision]
