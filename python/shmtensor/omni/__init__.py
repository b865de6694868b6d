"""The plug-in for vllm-omni. Its connector is imported only by a stage that chooses it."""

import contextlib
from typing import Any

CONNECTOR = "ShmtensorConnector"


def register() -> None:
    """vllm-omni calls this through the entry point, and vLLM's plug-in where vllm-omni does not."""
    try:
        from vllm_omni.distributed.omni_connectors.factory import OmniConnectorFactory
    except ImportError:
        return  # a release without it cannot choose a connector either
    with contextlib.suppress(ValueError):  # it is registered already
        OmniConnectorFactory.register_connector(CONNECTOR, _create)


def _create(config: dict[str, Any]) -> Any:
    from .connector import ShmtensorConnector

    return ShmtensorConnector(config)
