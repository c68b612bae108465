"""Editable stand-ins for the caller's messages and blocks, each with its original path."""

from collections import Counter
from typing import Any

Json = dict[str, Any]

USER, ASSISTANT = "user", "assistant"
SPEAKERS = (USER, ASSISTANT)

_REQUIRED_FIELDS: dict[str, set[str]] = {
    "cachePoint": set(),
    "document": {"name", "source"},
    "image": {"format", "source"},
    "reasoningContent": set(),
    "toolResult": {"toolUseId", "content"},
    "toolSpec": {"name", "inputSchema"},
    "toolUse": {"toolUseId", "name", "input"},
}
_SCALARS = (str, int, float, type(None))


class Malformed(Exception):
    """The value at this path is a mistake at the call site, which botocore reports best."""


class RepeatedKey(ValueError):
    """A JSON object has this key twice, so parsing it would lose a value."""


class Block:
    """`{kind: body}`. A result's content is in `parts`. Replace `body`, never change it."""

    __slots__ = ("body", "kind", "parts", "path", "source")

    def __init__(self, kind: str, body: Any, path: str, source: Json | None = None) -> None:
        self.kind = kind
        self.body = body
        self.path = path
        self.source = source
        self.parts: list[Block] = []

    @property
    def id(self) -> Any:
        return self.body["toolUseId"]

    def is_blank(self) -> bool:
        return self.kind == "text" and (not self.body or self.body.isspace())

    def update(self, **fields: Any) -> None:
        self.body = {**self.body, **fields}

    def omit(self, field: str) -> None:
        self.body = without(self.body, field)

    def wire(self) -> Json:
        kind, body, source = self.kind, self.body, self.source
        if kind == "toolResult":
            content = list(map(Block.wire, self.parts))
            if content != body["content"]:
                body = {**body, "content": content}
        if source is not None and (not kind or source[kind] is body):
            return source
        return {kind: body}


class Turn:
    """A message, or else the `system` or `tools` list, which have no role."""

    __slots__ = ("blocks", "gone", "merged_into", "path", "position", "role", "source")

    def __init__(
        self, role: Any, blocks: list[Block], path: str, position: float, source: Json
    ) -> None:
        self.role = role
        self.blocks = blocks
        self.path = path
        self.position = position
        self.source = source
        self.gone = False
        self.merged_into: Turn | None = None

    def of(self, kind: str) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind]

    def deep(self, kind: str) -> list[Block]:
        """The blocks of one kind, those inside results too."""
        return [
            found
            for block in self.blocks
            for found in block.parts or (block,)
            if found.kind == kind
        ]

    def is_empty(self) -> bool:
        for block in self.blocks:  # noqa: SIM110 (a generator takes five times as long)
            if block.kind != "cachePoint":
                return False
        return True

    def wire(self) -> Json:
        content = list(map(Block.wire, self.blocks))
        if content == self.source["content"]:
            return self.source
        return {**self.source, "content": content}


def read_message(message: Any, index: int) -> Turn:
    path = f"messages.{index}"
    if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
        raise Malformed(path)
    blocks = read_blocks(message.get("content"), f"{path}.content")
    return Turn(message["role"], blocks, path, index, message)


def read_blocks(content: Any, path: str) -> list[Block]:
    if not isinstance(content, (list, tuple)):
        raise Malformed(path)
    blocks: list[Block] = []
    for source in content:
        here = f"{path}.{len(blocks)}"
        if not isinstance(source, dict):
            raise Malformed(here)
        if len(source) != 1:
            blocks.append(Block("", None, here, source))
            continue
        [kind] = source
        body = source[kind]
        block = Block(kind, body, here, source)
        if kind == "text":
            if not (isinstance(body, str) or body is None):
                raise Malformed(here)
        elif kind in _REQUIRED_FIELDS:
            if not (
                isinstance(body, dict)
                and body.keys() >= _REQUIRED_FIELDS[kind]
                and isinstance(body.get("toolUseId"), _SCALARS)
            ):
                raise Malformed(here)
            if kind == "toolResult" and body["content"] is not None:
                block.parts = read_blocks(body["content"], f"{here}.toolResult.content")
        blocks.append(block)
    return blocks


def distinct_fields(pairs: list[tuple[str, Any]]) -> Json:
    """An `object_pairs_hook` for JSON that must be read without loss."""
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RepeatedKey(key)
    return fields


def without(mapping: Json, key: str) -> Json:
    return {name: value for name, value in mapping.items() if name != key}


def dig(value: Any, *keys: str) -> Any:
    """`value[a][b]`, or None where the way there is missing or is not a dict."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
