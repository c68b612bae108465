"""Writes tool calls and results as text that a model can only read as data."""

import json
import re
from collections.abc import Iterable

from ..._request.blocks import Block, Malformed, Turn

_encode = json.JSONEncoder(ensure_ascii=False).encode
_LINE_BREAKS_THAT_JSON_ALLOWS = re.compile("[\x85\u2028\u2029]")


def quote(value: object, path: str) -> str:
    """One line of JSON."""
    try:
        text = _encode(value)
    except (TypeError, ValueError):
        raise Malformed(path) from None
    if text.isascii():
        return text
    return _LINE_BREAKS_THAT_JSON_ALLOWS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def turn_into_text(turn: Turn, tool_blocks: Iterable[Block]) -> None:
    chosen, blocks = set(tool_blocks), []
    for block in turn.blocks:
        blocks += _as_text(block) if block in chosen else [block]
    turn.blocks = blocks


def _as_text(block: Block) -> list[Block]:
    if block.kind == "toolUse":
        return [Block("text", f"[tool call] {quote(block.body, block.path)}", block.path)]
    content, attachments = [], []
    for part in block.parts:
        if part.kind not in ("text", "json"):
            attachments.append(part)
        elif not part.is_blank():
            content.append(part.body)
    output = {**block.body, "content": content}
    return [Block("text", f"[tool output] {quote(output, block.path)}", block.path), *attachments]
