"""Recognises an attachment or a conversation in a later request, without keeping its content.

The hashes are salted, so they mean nothing outside this process. For an attachment it is Python's
own, which is fast and is cached on a string or bytes.
"""

import json
import os
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import pairwise
from typing import Any, NamedTuple, SupportsBytes

from .blocks import Block
from .draft import Draft
from .files import Base64
from .values import dig

_SALT = os.urandom(16)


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


def digests(draft: Draft, lengths: Iterable[int]) -> Iterator[bytes]:
    """For each length, in rising order, a hash of the conversation up to that many messages.

    It covers the tools, system prompt and thinking setting too. Each message is read once.
    """
    plain, request = draft.format.without_cache_points, draft.request
    thinking = [dig(request, *draft.native(name)) for name in ("thinking", "reasoning_config")]
    so_far = sha256(
        _SALT + _encode([*map(plain, draft.format.preamble(request)), thinking]).encode()
    )
    for start, stop in pairwise([0, *lengths]):
        turns = [
            (each["role"], plain(each.get("content"))) for each in request["messages"][start:stop]
        ]
        so_far.update(f"{_encode(turns)[1:-1]}, ".encode())  # the same, wherever the list is cut
        yield so_far.digest()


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


def _stand_in(value: Any) -> object:
    is_blob = isinstance(value, (SupportsBytes, bytes, bytearray))
    return hash(bytes(value)) if is_blob else repr(value)


_encode = json.JSONEncoder(default=_stand_in, skipkeys=True).encode
