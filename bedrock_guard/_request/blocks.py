"""Editable copies of the caller's messages and blocks, each with its original path."""

from collections.abc import Iterable, Sequence
from typing import Any

from .values import Json, without

USER, ASSISTANT = "user", "assistant"
SPEAKERS = (USER, ASSISTANT)

ATTACHMENTS = ("image", "document", "video", "audio")
KINDS = (
    *("text", "json", "toolUse", "toolResult", "reasoningContent", "cachePoint", "toolSpec"),
    *("guardContent", "citationsContent", "searchResult", "toolAddition", "toolRemoval"),
    *ATTACHMENTS,
    # Only in Anthropic bodies: a tool that a search found, another provider's reasoning, and a
    # value in a result that is not a block.
    *("toolReference", "foreignReasoning", "looseValue"),
)


class Malformed(Exception):
    """The value at this path is a mistake at the call site, which botocore reports best."""


class Block:
    """`{kind: body}`, in Converse's words. Replace `body`, never change it.

    A result's content is in `parts`. `source` is the caller's own block, or None for a new one.
    """

    __slots__ = ("body", "home", "index", "kind", "original", "parts", "source")

    def __init__(
        self, kind: str, body: Any, home: str, index: int | None = None, source: Any = None
    ) -> None:
        self.kind = kind
        self.body = self.original = body
        self.home = home  # the path of its list, or its whole path if it has no index
        self.index = index
        self.source = source
        self.parts: Sequence[Block] = ()

    @property
    def path(self) -> str:
        return self.home if self.index is None else f"{self.home}.{self.index}"

    @property
    def message(self) -> int:
        """The index of the caller's message that this block came from."""
        return int(self.home.split(".")[1]) if self.home.startswith("messages.") else -1

    @property
    def in_result(self) -> bool:
        """Whether the caller had it inside a tool result."""
        return self.home.count("content") > 1

    @property
    def id(self) -> Any:
        return self.body["toolUseId"]

    def is_blank(self) -> bool:
        body = self.body
        return self.kind == "text" and (
            (not body or body.isspace()) if isinstance(body, str) else body is None
        )

    def says_nothing(self) -> bool:
        return self.kind == "cachePoint" or self.is_blank()

    def update(self, **fields: Any) -> None:
        self.body = {**self.body, **fields}

    def omit(self, field: str) -> None:
        self.body = without(self.body, field)

    def as_kind(self, kind: str, body: Any) -> "Block":
        """A new block that stands for this one."""
        block = Block(kind, body, self.home, self.index)
        block.original = self.original
        return block


def with_parts(blocks: Iterable[Block]) -> list[Block]:
    """Each block, followed by those inside it."""
    return [each for block in blocks for each in (block, *block.parts)]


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
        """The blocks of one kind that stand directly in this turn."""
        found = []
        for block in self.blocks:  # faster than a comprehension, on a list this short
            if block.kind == kind:
                found.append(block)
        return found

    def is_empty(self) -> bool:
        for block in self.blocks:  # noqa: SIM110 (a generator takes five times as long)
            if block.kind != "cachePoint":
                return False
        return True
