"""The elements of conversations."""

from typing import Any

Element = dict[str, Any]  # a part of a message's content
Conversations = list[dict[str, Any]] | list[list[dict[str, Any]]]


def elements_of(conversations: Any) -> list[Element]:
    """Of one conversation, or of a list of them. Content that is plain text has none."""
    chats = [conversations] if isinstance(conversations[0], dict) else conversations
    contents = [message["content"] for chat in chats for message in chat]
    return [element for content in contents if isinstance(content, list) for element in content]


def images_in(element: Element) -> list[Any]:
    """In whatever form they were given, and with the frames of a video that is a list."""
    frames = element["video"] if isinstance(element.get("video"), list | tuple) else []
    return [element.get("image"), element.get("image_url"), *frames]
