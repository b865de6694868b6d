"""The backend "shmtensor" for speculators, which importing this module registers.

speculators has no entry points, so `python -m shmtensor.speculators` stands in for `-m speculators.train`.
"""

from __future__ import annotations

import argparse
import importlib
import runpy
from typing import Any

from hs_connectors import HiddenStatesBackend, HiddenStatesTransfer

from ._client import Client
from ._errors import Aborted

_DEFAULT_TIMEOUT = 30.0


class ShmtensorTransfer(HiddenStatesTransfer):
    """Reads what vLLM's ShmtensorHiddenStates writes. It waits up to `timeout` seconds for a sample."""

    def __init__(self, socket: str | None = None, timeout: float = _DEFAULT_TIMEOUT) -> None:
        self._socket, self._timeout = socket, timeout
        self._client: Client | None = None

    def get_cached(self, file_idx: int) -> None:
        """Each sample is generated when it is needed."""

    def get_generated(self, hs_transfer_params: dict[str, Any]) -> Any:
        """Copies, because a trainer may change its tensors in place."""
        if "error" in hs_transfer_params:
            raise Aborted(f"vLLM could not deliver the hidden states: {hs_transfer_params['error']}")
        client, node = self._connected(), hs_transfer_params.get("node")
        read = client.get if node is None else client.take  # delete() is not told the node
        with read(hs_transfer_params["handle"], self._timeout, node=node) as sample:
            return sample.torch(device="cpu")

    def delete(self, handle: str) -> None:
        self._connected().remove(handle, missing_ok=True)

    def _connected(self) -> Client:
        if self._client is None:
            self._client = Client(self._socket)
        return self._client


class ShmtensorBackend(HiddenStatesBackend):
    @staticmethod
    def add_train_args(parser: argparse.ArgumentParser) -> None:
        _add_socket(parser)
        parser.add_argument(
            "--shmtensor-timeout", type=float, default=_DEFAULT_TIMEOUT, help="Seconds to wait for a sample."
        )

    @staticmethod
    def add_launch_args(parser: argparse.ArgumentParser) -> None:
        _add_socket(parser)
        parser.add_argument("--shmtensor-node", type=str, help="This node's gateway, for trainers elsewhere.")

    @staticmethod
    def from_train_args(args: argparse.Namespace, data_path: str) -> ShmtensorTransfer:
        return ShmtensorTransfer(args.shmtensor_socket, args.shmtensor_timeout)

    @staticmethod
    def build_kv_transfer_config(args: argparse.Namespace) -> dict[str, Any]:
        node = getattr(args, "shmtensor_node", None)  # a trainer's arguments have none
        return {
            "kv_connector": "ShmtensorHiddenStates",
            "kv_role": "kv_producer",
            "kv_connector_extra_config": {"socket": args.shmtensor_socket} | ({"node": node} if node else {}),
        }


def _add_socket(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shmtensor-socket", type=str, help="The daemon's socket, if it is not the default.")


if __name__ == "__main__":
    # Under its own name, so that a DataLoader's spawned workers can find the class.
    importlib.import_module("shmtensor.speculators")
    runpy.run_module("speculators.train", run_name="__main__")
elif __name__ == "shmtensor.speculators":
    HiddenStatesBackend.register("shmtensor")(ShmtensorBackend)
