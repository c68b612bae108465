"""Recognises an attachment or a conversation in a later request, without keeping its content.

These use Python's own keyed hash. It is fast, is cached on a string or bytes, and means nothing
outside this process.
"""

import json
from typing import Any, NamedTuple, SupportsBytes

from .blocks import Block
from .draft import Draft
from .files import Base64
from .values import dig


class Fingerprint(NamedTuple):
    size: int
    digest: int


def _data_of(attachment: Block) -> str | bytes:
    """As the caller gave it, so that it is the same before and after any repair."""
    data = dig(attachment.original, "source", "bytes")
    if isinstance(data, Base64):
        return data.text
    if isinstance(data, (SupportsBytes, bytearray, memoryview)):
        return bytes(data)
    return data if isinstance(data, (str, bytes)) else repr(attachment.original.get("source"))


def size_in_fingerprint(attachment: Block) -> int:
    return len(_data_of(attachment))


def fingerprint(attachment: Block) -> Fingerprint:
    data = _data_of(attachment)
    return Fingerprint(len(data), hash((data, str(attachment.original.get("format")))))


class Prefix(NamedTuple):
    """The start of a conversation: tools, system prompt, thinking setting and first messages."""

    messages: int
    glimpse: int
    digest: int


def prefix_of(draft: Draft, messages: int) -> Prefix:
    return Prefix(messages, glimpse(draft, messages - 1), _digest(draft, messages))


def starts_with(draft: Draft, prefix: Prefix) -> bool:
    if prefix.messages > draft.length or glimpse(draft, prefix.messages - 1) != prefix.glimpse:
        return False  # which spares most other conversations the digest
    return _digest(draft, prefix.messages) == prefix.digest


def glimpse(draft: Draft, index: int) -> int:
    """A hash of a little of one message, which takes the same time whatever its size."""
    if index >= draft.length:
        return 0
    content = dig(draft.request["messages"][index], "content")
    value = content[0] if isinstance(content, (list, tuple)) and content else content
    found: list[str | bytes] = []
    todo = [value]
    while todo and len(found) < 8:
        if isinstance(value := todo.pop(), dict):
            todo += [item for key, item in value.items() if key not in _NOT_GLIMPSED]
        elif isinstance(value, (str, bytes)) and value != "text":
            found.append(value[-40:])
    return hash(frozenset(found))


_NOT_GLIMPSED = ("cache_control", "input", "json")


def _digest(draft: Draft, messages: int) -> int:
    plain, request = draft.format.without_cache_points, draft.request
    turns = [(each["role"], plain(each.get("content"))) for each in request["messages"][:messages]]
    thinking = [dig(request, *draft.native(name)) for name in ("thinking", "reasoning_config")]
    return hash(_encode([*map(plain, draft.format.preamble(request)), thinking, turns]))


def _stand_in(value: Any) -> object:
    is_blob = isinstance(value, (SupportsBytes, bytes, bytearray))
    return hash(bytes(value)) if is_blob else repr(value)


_encode = json.JSONEncoder(default=_stand_in, skipkeys=True).encode
