"""The connector's keys, and what vllm-omni's own keys say.

A request that sends chunks also has a *token*: an empty object that its first chunk names. The receiver
takes it when it wants no more. That works from another node too, where nothing can be put or removed.
"""

import os
from typing import NamedTuple

PREFIX = "omni/"
TOKEN = "token"  # in a chunk's metadata
REST = "rest"  # a payload's tensor that has all but its large tensors, as bytes


class Chunk(NamedTuple):
    series: str  # what the keys of one request's chunks from one stage start with
    number: int


def chunk_of(key: str, from_stage: object) -> Chunk | None:
    """vllm-omni's key for a chunk is REQUEST_STAGE_NUMBER. A whole payload is chunk 0."""
    series, _, number = key.rpartition("_")
    is_chunk = number.isdecimal() and len(number) < 20 and series.endswith(f"_{from_stage}")
    return Chunk(series, int(number)) if is_chunk else None


def series_of(request_id: str, from_stage: object) -> str:
    return f"{request_id}_{from_stage}"


def first_of(series: str) -> str:
    return f"{series}_0"


def payload_key(key: str) -> str:
    return f"{PREFIX}payload/{key}"


def new_token() -> str:
    return f"{PREFIX}request/{os.urandom(12).hex()}"
