"""Rewrites the strings inside a JSON value, for rules that run after a rejection."""

from collections.abc import Callable
from operator import is_
from typing import Any


def rewrite(value: Any, in_keys: Callable[[str], str], in_values: Callable[[str], str]) -> Any:
    """A changed copy, or `value` itself if nothing changes. No two keys become one."""
    if isinstance(value, str):
        text = in_values(value)
        return value if text == value else text
    if isinstance(value, dict):
        fields = {}
        clashes: dict[str, int] = {}
        for key, item in value.items():
            name = wanted = in_keys(key) if isinstance(key, str) else key
            while name != key and (name in value or name in fields):
                count = clashes[wanted] = clashes.get(wanted, 0) + 1
                name = f"{wanted}_{count if count > 1 else ''}"
            fields[name] = rewrite(item, in_keys, in_values)
        is_same = fields.keys() == value.keys() and all(map(is_, fields.values(), value.values()))
        return value if is_same else fields
    if isinstance(value, (list, tuple)):
        items = [rewrite(item, in_keys, in_values) for item in value]
        return value if all(map(is_, items, value)) else items
    return value
