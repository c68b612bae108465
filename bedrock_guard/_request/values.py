"""Reads and copies nested dicts. Nothing here changes its argument."""

from collections.abc import Callable, Collection, Iterator
from operator import is_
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


def is_same(items: Collection[Any], given: Any) -> bool:
    """By identity: a repaired value, such as 3 for Decimal(3), can equal the one it replaces."""
    return given not in (None, "") and len(items) == len(given) and all(map(is_, items, given))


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


def rewrite(value: Any, in_keys: Callable[[str], str], in_values: Callable[[str], str]) -> Any:
    """With every string rewritten, or `value` itself if nothing changes. No two keys become one."""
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
        is_unchanged = fields.keys() == value.keys() and is_same(fields.values(), value.values())
        return value if is_unchanged else fields
    if isinstance(value, (list, tuple)):
        items = [rewrite(item, in_keys, in_values) for item in value]
        return value if is_same(items, value) else items
    return value


def is_managed_prompt(request: Json) -> bool:
    """Whether Bedrock puts a stored prompt's messages and tools ahead of the request's own."""
    model_id = request.get("modelId")
    return isinstance(model_id, str) and model_id.startswith("arn:") and ":prompt/" in model_id
