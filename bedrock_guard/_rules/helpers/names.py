"""Makes valid names and ids that come out the same in every process."""

import re
from collections.abc import Callable, Container
from decimal import Decimal
from hashlib import blake2b
from uuid import UUID

from ..._request.limits import NAME_CHARACTERS, NAME_LENGTH
from ..._request.values import plain_text

_READABLE = (str, int, float, Decimal, UUID)
_NOT_ALLOWED = re.compile(f"[^{NAME_CHARACTERS}]")


def digest(value: object, salt: int, length: int) -> str:
    return blake2b(ascii((_plain(value), salt)).encode(), digest_size=8).hexdigest()[:length]


def _plain(value: object) -> object:
    return plain_text(value) if isinstance(value, str) else value


def underscored(value: object) -> str:
    return _NOT_ALLOWED.sub("_", str(_plain(value))) if isinstance(value, _READABLE) else ""


def hashed(value: object, salt: int = 0, hash_length: int = 8) -> str:
    """A readable form of `value`, with a hash that keeps it apart from its look-alikes."""
    stem, room = underscored(value), NAME_LENGTH - hash_length - 1
    if len(stem) > room:  # long names tend to differ at the end, so cut the middle
        stem = f"{stem[: room - 21]}_{stem[-20:]}"
    return f"{stem}_{digest(value, salt, hash_length)}"


def hashed_id(value: object, salt: int) -> str:
    return hashed(value, salt, hash_length=16)


def unused(make: Callable[[object, int], str], value: object, taken: Container[object]) -> str:
    salt = 0
    while (name := make(value, salt)) in taken:
        salt += 1
    return name
