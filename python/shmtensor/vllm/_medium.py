"""What the hooks in vLLM ask of the code for one kind of media."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from vllm.multimodal.media import MediaWithBytes

from .._serving.link import Link
from .._serving.metrics import Outcome, Plugin
from .._serving.options import Options
from ..transformers._served import Reporting

Parse = Callable[[dict[str, Any]], Any]


class Call(NamedTuple):
    """Of a part of a processor. Its leaves are what the lists and dicts of its arguments hold."""

    part: Any
    method: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def on(self, part: Any) -> Any:
        return getattr(part, self.method)(*self.arguments, **self.keywords)

    def apart(self, prepare: Callable[["Call"], Any]) -> tuple[Any, dict[str, Any]]:
        """For another thread: with a copy of the part, since a call may assign to its attributes."""
        part = copy.copy(self.part)
        return prepare(Call(part, self.method, self.arguments, self.keywords)), vars(part)

    @staticmethod
    def copy_of(done: tuple[Any, dict[str, Any]]) -> tuple[Any, dict[str, Any]]:
        """Of what apart() gave."""
        return copy.deepcopy(done[0]), done[1]

    def finish(self, result: Any, attributes: dict[str, Any]) -> Any:
        """With what apart() gave, on vLLM's thread."""
        vars(self.part).update(attributes)
        return result

    def described(self) -> str:
        return repr(self[1:])

    def mapped(self, change: Callable[[Any], Any]) -> "Call":
        return Call(self.part, self.method, *_mapped(change, [self.arguments, self.keywords]))

    def leaves(self) -> list[Any]:
        leaves: list[Any] = []
        self.mapped(leaves.append)
        return leaves


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {name: _mapped(change, item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(change, item) for item in value)
    return change(value)


class Medium:
    """Each method's default leaves things as they are in vLLM."""

    modality: Plugin  # its key in a prompt's multi_modal_data
    parts: tuple[str, ...] = ()  # the attributes of a processor whose calls come to call()

    def __init__(self, options: Options, link: Link) -> None:
        self.options, self.link = options, link
        self.defers = False  # whether a renderer is there that takes unread items

    def reporting(self, outcomes: set[Outcome]) -> Reporting:
        return Reporting(self.link, self.options.timeout, outcomes)

    def install(self) -> None:
        """Sets hooks of its own, once in each of vLLM's processes."""

    def attach(self, info: Any) -> None:
        """Sets hooks of its own for a model that takes this medium, given its processing info."""

    def reader(self, media_io: Any) -> Any:
        """The MediaIO with which the connector reads a file. It is offered those of all media."""
        return media_io

    def request(self, mm_data: Any, mm_uuids: Any) -> tuple[Any, Any]:
        """Changes a prompt's media and their names, before the first pass. It must be quick."""
        return mm_data, mm_uuids

    def parse(self, parse: Parse, mm_data: dict[str, Any]) -> Any:
        """vLLM parses a request's media, and then again those that its cache lacks."""
        return parse(mm_data)

    def call(self, part: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return getattr(part, method)(*arguments, **keywords)

    def as_stock(self, item: Any) -> Any:
        """What vLLM's own connector would have given in place of an item, or its error."""
        return item

    def note_failure(self, cause: Exception) -> None:
        """A request with this medium failed with our hooks, and succeeded without them."""
        self.link.report(cause)

    def outcome_of(self, item: Any) -> Outcome | None:
        """For the metrics, once a request has been processed. None for what the caller has decoded."""
        return "fallback" if isinstance(item, MediaWithBytes) else None
