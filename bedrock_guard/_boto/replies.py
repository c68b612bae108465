"""Gives the caller its own tool names back."""

from collections.abc import Mapping
from typing import Any

from .._request.blocks import dig


def restore_names(reply: Any, real_names: Mapping[str, str]) -> None:
    for block in dig(reply, "output", "message", "content") or ():
        _restore(dig(block, "toolUse"), real_names)


def restore_name_in_event(event: Any, real_names: Mapping[str, str]) -> None:
    _restore(dig(event, "contentBlockStart", "start", "toolUse"), real_names)


def _restore(call: Any, real_names: Mapping[str, str]) -> None:
    if (alias := dig(call, "name")) in real_names:
        call["name"] = real_names[alias]
