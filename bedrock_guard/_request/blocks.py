"""Editable copies of the caller's messages and blocks, each with its original path."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from .values import Json, without

USER, ASSISTANT, SYSTEM = "user", "assistant", "system"
SPEAKERS = (USER, ASSISTANT)
# The roles given to the two lists that a model reads ahead of the messages.
TOOLS, SYSTEM_PROMPT = "the tools", "the system prompt"
LISTS = (TOOLS, SYSTEM_PROMPT)
TOOL_CHANGES = ("toolAddition", "toolRemoval")  # the kinds of block that a system message has


class Malformed(Exception):
    """The value at this path is a mistake at the call site, which botocore reports best."""


def message_in(path: str) -> int:
    """The index of the message that a path leads into, or -1."""
    return int(path.split(".")[1]) if path.startswith("messages.") else -1


class Block:
    """`{kind: body}`, in Converse's words. Replace `body`, never change it.

    A result's content is in `parts`. `source` is the caller's own block, or None for a new one.
    """

    __slots__ = ("body", "home", "in_result", "index", "kind", "original", "parts", "source")

    def __init__(
        self,
        kind: str,
        body: Any,
        home: str,
        index: int | None = None,
        source: Any = None,
        in_result: bool = False,
    ) -> None:
        self.kind = kind
        self.body = self.original = body
        self.home = home  # the path of its list, or its whole path if it has no index
        self.index = index
        self.source = source
        self.in_result = in_result  # whether the caller had it inside a tool result
        self.parts: Sequence[Block] = ()

    @property
    def path(self) -> str:
        return self.home if self.index is None else f"{self.home}.{self.index}"

    @property
    def message(self) -> int:
        """The index of the caller's message that this block came from."""
        return message_in(self.home)

    @property
    def id(self) -> Any:
        return self.body["toolUseId"]

    def is_blank(self) -> bool:
        if self.kind != "text":
            return False
        if isinstance(self.body, str):
            return not self.body or self.body.isspace()
        return self.body is None

    def says_nothing(self) -> bool:
        return self.kind == "cachePoint" or self.is_blank()

    def update(self, **fields: Any) -> None:
        self.body = {**self.body, **fields}

    def omit(self, field: str) -> None:
        self.body = without(self.body, field)

    def as_kind(self, kind: str, body: Any) -> "Block":
        """A new block that stands for this one."""
        block = Block(kind, body, self.home, self.index, None, self.in_result)
        block.original = self.original
        return block


def with_parts(blocks: Iterable[Block]) -> list[Block]:
    """Each block, followed by those inside it."""
    return [each for block in blocks for each in (block, *block.parts)]


class Turn:
    """A message, or else the tools or the system prompt."""

    __slots__ = ("_last_found", "blocks", "index", "path", "role", "source")

    def __init__(self, role: str, blocks: list[Block], path: str, index: int, source: Json) -> None:
        self.role = role
        self.blocks = blocks
        self.path = path
        self.index = index  # in the caller's messages; an added turn has that of the one before it
        self.source = source
        self._last_found = 0

    def of(self, kind: str) -> list[Block]:
        """The blocks of one kind that stand directly in this turn."""
        return [block for block in self.blocks if block.kind == kind]

    def set_role(self, role: str) -> None:
        self.role, self.source = role, {**self.source, "role": role}

    def is_empty(self) -> bool:
        return all(block.kind == "cachePoint" for block in self.blocks)

    def parted(self, goes_first: Callable[[Block], bool]) -> tuple[list[Block], list[Block]]:
        """The blocks in two groups. A cache point stays with the block before it."""
        first: list[Block] = []
        rest: list[Block] = []
        group = first
        for block in self.blocks:
            if block.kind != "cachePoint":
                group = first if goes_first(block) else rest
            group.append(block)
        return first, rest

    def put_answers_first(self, asked: set[object]) -> None:
        """Claude wants results at the head of their turn, so no repair may put text above them."""
        answers, rest = self.parted(lambda block: block.kind == "toolResult" and block.id in asked)
        self.blocks = answers + rest

    def replace(self, block: Block, *new: Block) -> None:
        """Put these blocks, or none, in the place of one, inside a result too."""
        # Rules work from first to last, so each search starts where the one before it ended.
        start = min(self._last_found, len(self.blocks))
        for place in chain(range(start, len(self.blocks)), range(start)):
            self._last_found, holder = place, self.blocks[place]
            if holder is block:
                self.blocks[place : place + 1] = new
                return
            if block in holder.parts:
                inside = holder.parts.index(block)
                holder.parts = [*holder.parts[:inside], *new, *holder.parts[inside + 1 :]]
                return
        raise ValueError("this turn does not hold that block")
