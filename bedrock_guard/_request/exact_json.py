"""JSON in which no number changes its value."""

import json
import os
import re
from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from .files import Base64
from .values import Json

# Stands around a LongNumber for a moment, as json cannot be told to write a literal.
_FENCE = os.urandom(16).hex()
_FENCED = re.compile(f'"{_FENCE}([^"]+)"')


class RepeatedKey(ValueError):
    """A JSON object has this key twice, so parsing it would lose a value."""


@dataclass(frozen=True)
class LongNumber:
    """A JSON number that no float holds exactly."""

    literal: str

    def __float__(self) -> float:
        return float(self.literal)


def read_number(literal: str) -> float | LongNumber:
    """A `parse_float` hook."""
    number = float(literal)
    try:
        is_exact = repr(number) == literal or Decimal(repr(number)) == Decimal(literal)
    except InvalidOperation:
        is_exact = False
    return number if is_exact else LongNumber(literal)


def distinct_fields(pairs: list[tuple[str, Any]]) -> Json:
    """An `object_pairs_hook` for JSON that must be read without loss."""
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RepeatedKey(key)
    return fields


def _write_number(value: Any) -> str:
    if isinstance(value, LongNumber):
        return _FENCE + value.literal
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _write_number_or_blob(value: Any) -> str:
    if isinstance(value, (bytes, bytearray)):
        return b64encode(value).decode()
    return value.text if isinstance(value, Base64) else _write_number(value)


_decode = json.JSONDecoder(parse_float=read_number).decode
_encode_line = json.JSONEncoder(ensure_ascii=False, default=_write_number).encode


def loads(text: str | bytes | bytearray) -> Any:
    return _decode(text if isinstance(text, str) else text.decode(json.detect_encoding(text)))


def encoded(value: Any, indent: int | None = None) -> bytes:
    """As on the wire: UTF-8, with blobs in base64."""
    text = json.dumps(value, default=_write_number_or_blob, ensure_ascii=False, indent=indent)
    # Half a surrogate pair has no UTF-8 form; this writes it as its JSON escape.
    return _unfenced(text).encode(errors="backslashreplace")


def line(value: Any) -> str:
    """For a model to read. A blob is a TypeError."""
    return _unfenced(_encode_line(value))


def _unfenced(text: str) -> str:
    return _FENCED.sub(r"\1", text) if _FENCE in text else text
