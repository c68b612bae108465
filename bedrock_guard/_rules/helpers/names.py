"""Makes valid names and ids that come out the same in every process."""

import re
from collections.abc import Callable, Container
from hashlib import blake2b

from ..._request.limits import NAME_CHARACTERS, NAME_LENGTH

_NOT_ALLOWED = re.compile(f"[^{NAME_CHARACTERS}]")


def digest(value: object, length: int = 16) -> str:
    return blake2b(ascii(value).encode(), digest_size=8).hexdigest()[:length]


def underscored(value: object) -> str:
    return _NOT_ALLOWED.sub("_", str(value)) if isinstance(value, (str, int, float)) else ""


def hashed(value: object, salt: int = 0, hash_length: int = 8) -> str:
    """A readable form of `value`, with a hash that keeps it apart from its look-alikes."""
    stem, room = underscored(value), NAME_LENGTH - hash_length - 1
    if len(stem) > room:  # long names tend to differ at the end, so cut the middle
        stem = f"{stem[: room - 21]}_{stem[-20:]}"
    return f"{stem}_{digest((value, salt), hash_length)}"


def hashed_id(value: object, salt: int) -> str:
    return hashed(value, salt, hash_length=16)


def unused(make: Callable[[object, int], str], value: object, taken: Container[object]) -> str:
    salt = 0
    while (name := make(value, salt)) in taken:
        salt += 1
    return name
