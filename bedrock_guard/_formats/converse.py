"""The keyword arguments of `client.converse`. The rules use this format's own words."""

from base64 import b64decode
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any
from uuid import UUID

from .._request.blocks import SYSTEM_PROMPT, TOOLS, Block, Malformed, Turn, with_parts
from .._request.files import ATTACHMENTS
from .._request.format import Format
from .._request.limits import CONVERSE_LIMITS
from .._request.scan import SYSTEM_INDEX, scan
from .._request.values import Json, dig, is_same, without

# A call's `input` and a result's `content` are required too, but a rule supplies those.
REQUIRED_FIELDS: dict[str, set[str]] = {
    "cachePoint": set(),
    "document": {"name", "source"},
    "image": {"format", "source"},
    "reasoningContent": set(),
    "toolResult": {"toolUseId"},
    "toolSpec": {"name", "inputSchema"},
    "toolUse": {"toolUseId", "name"},
}
_IDS = (str, int, float, Decimal, UUID, type(None))
_TOOLS_PATH = "toolConfig.tools"


class _Converse(Format):
    is_anthropic = False
    limits = CONVERSE_LIMITS

    def scan(self, request: Json, deep: bool) -> tuple[Any, set[int]]:
        return request.get("messages", ()), scan(request, self.limits, deep)

    def read_message(self, message: Any, index: int) -> Turn:
        path = f"messages.{index}"
        try:
            role, content = message["role"], message["content"]
        except (KeyError, TypeError, IndexError):
            raise Malformed(path) from None
        if not (isinstance(role, str) and isinstance(message, dict)):
            raise Malformed(path)
        blocks = [] if content is None else _read_blocks(content, path + ".content")
        return Turn(role, blocks, path, index, message)

    def write_message(self, turn: Turn) -> Json:
        source = turn.source
        content = _write_blocks(turn.blocks)
        return source if is_same(content, source["content"]) else {**source, "content": content}

    def read_list(self, request: Json, index: int) -> Turn:
        if index == SYSTEM_INDEX:
            role, path, content = SYSTEM_PROMPT, "system", request.get("system", [])
        else:
            role, path = TOOLS, _TOOLS_PATH
            content = dig(request.get("toolConfig", {"tools": []}), "tools")
        return Turn(role, _read_blocks(content, path), path, index, {"content": content})

    def write_list(self, request: Json, turn: Turn) -> Json:
        content = _write_blocks(turn.blocks)
        if is_same(content, turn.source["content"]):
            return request
        if turn.role == SYSTEM_PROMPT:
            return {**request, "system": content} if content else without(request, "system")
        if "toolConfig" not in request:
            return request
        return {**request, "toolConfig": {**request["toolConfig"], "tools": content}}

    def preamble(self, request: Json) -> tuple[Any, Any]:
        return dig(request, "toolConfig", "tools"), request.get("system")

    def without_cache_points(self, content: Any) -> list[Any]:
        if isinstance(content, str):
            return [content]
        return [
            block for block in content or () if type(block) is str or not block.get("cachePoint")
        ]


CONVERSE: Format = _Converse()


def _read_blocks(content: Any, home: str, in_result: bool = False) -> list[Block]:
    if not isinstance(content, (list, tuple)):
        return [_bare_string(content, home, None, in_result)]
    blocks: list[Block] = []
    for index, source in enumerate(content):
        if not isinstance(source, dict):
            blocks.append(_bare_string(source, home, index, in_result))
            continue
        if len(source) == 1:
            if type(text := source.get("text")) is str:  # most blocks
                blocks.append(Block("text", text, home, index, source, in_result))
                continue
            [kind] = source
        else:  # storage may have left the other kinds here, as None
            kinds = [key for key, value in source.items() if value is not None]
            kind = kinds[0] if len(kinds) == 1 else ""
        body = source.get(kind)
        block = Block(kind, body, home, index, source, in_result)
        if kind == "text":
            if not (isinstance(body, str) or body is None or in_result):
                raise Malformed(block.path)
        elif kind in REQUIRED_FIELDS:
            if body is None:
                block.kind = ""
            elif not (
                isinstance(body, dict)
                and body.keys() >= REQUIRED_FIELDS[kind]
                and isinstance(body.get("toolUseId"), _IDS)
            ):
                raise Malformed(block.path)
            elif kind == "toolResult" and (parts := body.get("content")) is not None:
                block.parts = _read_blocks(parts, f"{home}.{index}.toolResult.content", True)
        blocks.append(block)
    return blocks


def _bare_string(value: Any, home: str, index: int | None, in_result: bool) -> Block:
    block = Block("bareString", value, home, index, None, in_result)
    if not isinstance(value, str) or home == _TOOLS_PATH:
        raise Malformed(block.path)
    return block


def _write_blocks(blocks: Any) -> list[Json]:
    content = []
    for block in blocks:
        body = block.body
        if block.kind == "toolResult":
            parts = _write_blocks(block.parts)
            if not is_same(parts, body.get("content") or ()):
                body = {**body, "content": parts}
        if body is block.original and block.source is not None:
            content.append(block.source)
        else:
            content.append(body if block.kind == "bareString" else {block.kind: body})
    return content


def decode_blobs(turns: Iterable[Turn]) -> Iterator[Block]:
    """Turn a parsed wire body's base64 into bytes, in place. Yields each block where that fails."""
    for turn in turns:
        for block in with_parts(turn.blocks):
            if block.kind == "reasoningContent":
                holder, key = block.body, "redactedContent"
            elif block.kind in (*ATTACHMENTS, "guardContent"):
                holder, key = dig(dig(block.body, "image") or block.body, "source"), "bytes"
            else:
                continue
            if isinstance(text := dig(holder, key), str) and not text.startswith("data:"):
                try:
                    holder[key] = b64decode("".join(text.split()), validate=True)
                except ValueError:
                    yield block
