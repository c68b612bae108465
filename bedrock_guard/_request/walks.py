"""Finds messages without opening them, for the rules that the scan's flags do not serve."""

from collections.abc import Callable, Container
from itertools import compress, count
from typing import Any

from .blocks import ATTACHMENTS, Malformed
from .format import Flags
from .scan import SOME_ATTACHMENT, WRONG_TYPE
from .values import Json

_NEVER_IN_RESULTS = ("toolUse", "toolResult", "reasoningContent")
# The scan lets these pass when they are sound. It flags every block of any other kind.
_UNFLAGGED = (*_NEVER_IN_RESULTS, "text", "json", "cachePoint")
_PLAIN_REST = frozenset(("text", "toolUse"))


def holding(view: Any, flags: Flags, kind: str) -> list[int]:
    """The messages with an unflagged block of this kind."""
    if not (kind in _UNFLAGGED or (kind in ATTACHMENTS and SOME_ATTACHMENT in flags)):
        return []
    nests = kind not in _NEVER_IN_RESULTS
    try:
        return [
            index
            for index, message in enumerate(view)
            if len(content := message["content"] or ())  # `for` alone would read a file
            for block in content
            if block.get(kind) is not None
            or (nests and (result := block.get("toolResult")) and _has_part(result, kind))
        ]
    except WRONG_TYPE:
        raise Malformed("messages") from None


def _has_part(result: Json, kind: str) -> bool:
    parts = result.get("content")
    for part in parts if isinstance(parts, (list, tuple)) else ():
        if part.get(kind) is not None:
            return True
    return False


def passing(view: Any, test: Callable[[Json, Json], bool]) -> list[int]:
    """The messages for which `test(message, the next one)` holds."""
    try:
        return list(compress(count(), map(test, view, [*view[1:], {"role": None}])))
    except WRONG_TYPE:
        raise Malformed("messages") from None


def without_first(
    view: Any, kind: str, role: str, skipped: Container[float]
) -> tuple[dict[int, Json], list[int]]:
    """Sorts one role's messages that hold this kind into two groups.

    Those that start with it, and have only text and calls after it, are copied without it. The
    others are listed.
    """
    copies, others = {}, []
    try:
        for index, message in enumerate(view):
            if message["role"] != role or index in skipped:
                continue
            content = message["content"] or []
            if len(content) > 1 and content[0].get(kind) is not None:
                for block in (rest := content[1:]):
                    if not _PLAIN_REST.issuperset(block.keys()):
                        others.append(index)
                        break
                else:
                    copies[index] = {**message, "content": rest}
            elif any(block.get(kind) is not None for block in content):
                others.append(index)
    except WRONG_TYPE:
        raise Malformed("messages") from None
    return copies, others
