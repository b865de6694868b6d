"""The plug-in for vLLM. Only what a server's flags or variables choose is imported."""

import contextlib
import os
import sys

from .. import omni
from . import _config, _handles


def register() -> None:
    """vLLM calls this in each of its processes, through the entry point."""
    try:
        from vllm.distributed.ec_transfer.ec_connector.factory import ECConnectorFactory
        from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory
    except ImportError:
        pass  # a vLLM without them cannot choose them either
    else:
        for factory, name, module in [
            (KVConnectorFactory, _handles.HIDDEN_STATES, "hidden_states"),
            (ECConnectorFactory, _config.ENCODER_CACHE, "encoder_cache"),
        ]:
            with contextlib.suppress(ValueError):  # it is registered already
                factory.register_connector(name, f"{__name__}.{module}", name)
        _config.watch()
    if os.environ.get("VLLM_MEDIA_CONNECTOR") == "shmtensor":
        _register_media()
    if "vllm_omni" in sys.modules:  # it loads its own plug-ins in workers, but not in a scheduler's process
        omni.register()


def _register_media() -> None:
    try:
        from . import media

        media.register()
    except ImportError as error:
        from vllm.multimodal.media import MEDIA_CONNECTOR_REGISTRY, MediaConnector

        from .._serving.link import logger

        logger.warning("shmtensor: vLLM prepares all media itself: this release is untested: %s", error)
        MEDIA_CONNECTOR_REGISTRY.register("shmtensor")(MediaConnector)
