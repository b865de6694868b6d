"""Media in the forms that only a wrapped processor takes: a file's bytes, and a row of datasets."""

import fcntl
import os
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from .._errors import InvalidArgument
from .._media import file_in_row
from ._unread import Rule, UnreadImage

_BYTES = (bytes, bytearray, memoryview)
_SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE


class FileInMemory(str):
    """The path of a file that has these bytes, since transformers takes a video only by its name."""

    def __new__(cls, content: bytes | bytearray | memoryview) -> "FileInMemory":
        descriptor = os.memfd_create("shmtensor-video", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        path = super().__new__(cls, f"/proc/self/fd/{descriptor}")
        weakref.finalize(path, os.close, descriptor)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(content)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, _SEALS)
        return path

    def __deepcopy__(self, memo: object) -> "FileInMemory":
        return self


def each(work: Callable[[Any], Any], media: Any) -> Any:
    """The same lists and tuples, with `work` of what they hold. If that changes nothing, `media` itself."""
    if type(media) not in (list, tuple):
        return work(media)
    items = [each(work, item) for item in media]
    return media if all(new is old for new, old in zip(items, media, strict=True)) else type(media)(items)


def images_of(images: Any) -> Any:
    """Bytes and rows become what datasets would decode, but not yet decoded."""
    return each(
        lambda item: item if (file := _file_in(item)) is None else UnreadImage(file, Rule.ROW), images
    )


def videos_of(videos: Any) -> Any:
    """Bytes and rows become paths."""

    def path_of(item: Any) -> Any:
        file = _file_in(item)
        return item if file is None else FileInMemory(file) if isinstance(file, _BYTES) else os.fspath(file)

    return each(path_of, videos)


def conversations_of(conversations: Any) -> Any:
    """One conversation or a batch. Only messages with bytes or rows are copied."""

    def message_of(message: Any) -> Any:
        if not isinstance(message, dict) or "content" not in message:
            return message
        content = each(_block_of, message["content"])
        return message if content is message["content"] else {**message, "content": content}

    return each(message_of, conversations)


def has_other_fields(item: Any) -> bool:
    """Of a row, which taking its file would lose."""
    return isinstance(item, Mapping) and "bytes" in item and not item.keys() <= {"bytes", "path"}


def _block_of(block: Any) -> Any:
    if not isinstance(block, dict) or block.get("type") not in ("image", "video"):
        return block
    kind = block["type"]
    if block.get(kind) is None and "bytes" in block:  # the row's fields are the block's own
        rest = {name: value for name, value in block.items() if name not in ("path", "bytes")}
        block = {**rest, kind: {"path": block.get("path"), "bytes": block["bytes"]}}
    given = block.get(kind)
    taken = images_of(given) if kind == "image" else videos_of(given)
    return block if taken is given else {**block, kind: taken}


def _file_in(item: Any) -> Any:
    """The content or the path, if the item is bytes or a row."""
    if isinstance(item, _BYTES):
        return item
    if not isinstance(item, Mapping) or "bytes" not in item:
        return None
    file = file_in_row(item)
    if isinstance(file, str) and "://" in file:
        raise InvalidArgument(f"the row has no bytes, and {file!r:.200} is not local: let datasets decode it")
    return file
