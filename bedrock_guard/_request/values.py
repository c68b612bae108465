"""Reads and copies nested dicts. Nothing here changes its argument."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
Keys = tuple[str, ...]


def dig(value: Any, *keys: str) -> Any:
    """`value[a][b]`, or None where the way there is missing or is not a dict."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def without(mapping: Json, *keys: str) -> Json:
    return {name: value for name, value in mapping.items() if name not in keys}


def with_value(mapping: Json, keys: Keys, value: Any) -> Json:
    """A copy that has `value` at the end of these keys."""
    key, *deeper = keys
    return {**mapping, key: with_value(mapping[key], tuple(deeper), value) if deeper else value}


def plain_text(text: str) -> str:
    """The characters of a str subclass. `str()` would give an enum member's name."""
    return str.__str__(text)


def texts_in(value: Any, keys_only: bool = False) -> Iterator[str]:
    """Every key and string, at any depth."""
    if isinstance(value, dict):
        yield from (key for key in value if isinstance(key, str))
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from texts_in(item, keys_only)
    elif isinstance(value, str) and not keys_only:
        yield value
