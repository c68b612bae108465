"""Rewrites the strings inside a JSON value, for rules that run after a rejection."""

from collections.abc import Callable
from typing import Any


def rewrite(value: Any, in_keys: Callable[[str], str], in_values: Callable[[str], str]) -> Any:
    """A changed copy, or `value` itself if nothing changes. No two keys become one."""
    if isinstance(value, str):
        return in_values(value)
    new: Any
    if isinstance(value, dict):
        new = {}
        for key, item in value.items():
            name = in_keys(key) if isinstance(key, str) else key
            while name != key and (name in value or name in new):
                name += "_"
            new[name] = rewrite(item, in_keys, in_values)
    elif isinstance(value, (list, tuple)):
        new = [rewrite(item, in_keys, in_values) for item in value]
        new = tuple(new) if isinstance(value, tuple) else new
    else:
        return value
    return value if new == value else new
