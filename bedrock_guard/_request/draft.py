"""The request being repaired. Only the messages that a rule asks for are opened or copied."""

from collections.abc import Callable, Iterable
from itertools import filterfalse
from math import ceil, floor
from operator import attrgetter
from typing import Any

from .blocks import SPEAKERS, Block, Json, Malformed, Turn, dig, read_blocks, read_message, without
from .scan import EMPTY, SYSTEM, TOOLS, Marks

_by_position = attrgetter("position")


class Draft:
    """Turns form a chain in which any one is dropped, merged or added in constant time.

    A turn's position is its index in the caller's messages; an added turn gets a fraction.
    """

    def __init__(self, request: Json, marks: Marks, may_alias: bool = False) -> None:
        self.request = request
        self.marks = marks
        self.may_alias = may_alias
        self.fields = dict(request)  # rules replace the values, and never change them
        self.real_names: dict[str, str] = {}  # by alias
        self.left_to_fail: dict[str, tuple[str, str]] = {}  # by path: the rule, and why
        self._messages: Any = request.get("messages", ())
        if not isinstance(self._messages, (list, tuple)):
            raise Malformed("messages")
        self._turns: dict[float, Turn] = {}
        # Links by position, for the few places where the neighbour is not one index away.
        self._next: dict[float, float] = {}
        self._previous: dict[float, float] = {}
        self._start, self._end = SYSTEM, len(self._messages)

    # Finding turns

    def turn(self, position: float) -> Turn:
        turn = self._turns.get(position)
        if turn is None:
            index = int(position)
            turn = self._turns[position] = (
                read_message(self._messages[index], index) if index >= 0 else self._list(index)
            )
        while turn.merged_into:
            turn = turn.merged_into
        return turn

    def suspects(self, signs: Iterable[str]) -> list[Turn]:
        """The turns that bear one of these signs, in order."""
        positions: set[float] = set()
        for sign in signs:
            positions.update(self.marks.get(sign, ()))
        return self._living(positions)

    def holding(self, *kinds: str) -> list[Turn]:
        """Every turn with a block of these kinds, in order. This walks the history."""
        candidates = set(self._turns)
        lists = (dig(self.request, "toolConfig", "tools") or (), self.request.get("system") or ())
        try:
            contents = [*lists, *[message["content"] for message in self._messages]]
            for position, content in enumerate(contents, TOOLS):
                for block in content if len(content) else ():  # len(), so as not to read a file
                    if not block.keys().isdisjoint(kinds):
                        candidates.add(position)
        except (AttributeError, KeyError, TypeError):
            raise Malformed("messages") from None
        return self._living(candidates)

    def everything(self) -> list[Turn]:
        """The tools, the system prompt and every message."""
        return self._living({*range(TOOLS, self._end), *self._turns})

    def first(self) -> Turn | None:
        return self._at(self._next.get(self._start, 0))

    def last(self) -> Turn | None:
        return self._at(self._previous.get(self._end, self._end - 1))

    def after(self, turn: Turn) -> Turn | None:
        return self._at(self._next.get(turn.position, turn.position + 1))

    def before(self, turn: Turn) -> Turn | None:
        return self._at(self._previous.get(turn.position, turn.position - 1))

    def spoken_after(self, turn: Turn) -> Turn | None:
        """The next user or assistant turn. Other roles do not part a call from its result."""
        return _nearest_speaker(turn, self.after)

    def spoken_before(self, turn: Turn) -> Turn | None:
        return _nearest_speaker(turn, self.before)

    def uses_managed_prompt(self) -> bool:
        """Whether Bedrock puts a stored prompt's messages and tools ahead of ours."""
        model_id = self.fields.get("modelId")
        return isinstance(model_id, str) and model_id.startswith("arn:") and ":prompt/" in model_id

    # Changing the chain

    def remove(self, turn: Turn, blocks: Iterable[Block]) -> None:
        turn.blocks = list(filterfalse(set(blocks).__contains__, turn.blocks))
        if turn.is_empty():
            self.marks.setdefault(EMPTY, []).append(turn.position)
        else:
            self.mark(turn, turn.of("cachePoint"))

    def drop(self, turn: Turn) -> None:
        turn.gone = True
        position = turn.position
        self._link(
            self._previous.get(position, position - 1), self._next.get(position, position + 1)
        )

    def merge(self, earlier: Turn, later: Turn) -> None:
        earlier.blocks += later.blocks
        if len(later.source) > 2:  # it has fields beside role and content
            earlier.source = {**later.source, **earlier.source}
        later.merged_into = earlier
        self.drop(later)

    def add(self, after: Turn | None, role: str, blocks: list[Block]) -> Turn:
        """Put a new turn after this one, or first."""
        left = after.position if after else self._start
        right = self._next.get(left, left + 1)
        position = (left + min(right, floor(left) + 1)) / 2
        while position in self._turns:  # held by a turn that was added and dropped again
            position = (left + position) / 2
        source = {"role": role, "content": None}
        turn = self._turns[position] = Turn(role, blocks, blocks[0].path, position, source)
        self._link(left, position)
        self._link(position, right)
        self.mark(turn, blocks)
        return turn

    def mark(self, turn: Turn, arrivals: list[Block]) -> None:
        """Have later rules look at blocks that the survey saw in another place."""
        for block in arrivals:
            self.marks.setdefault(block.kind, []).append(turn.position)

    def finish(self) -> Json:
        """The repaired request. It shares all that is unchanged with the caller's."""
        fields = self.fields
        messages: list[Json] = []
        copied = 0
        for turn in sorted(self._turns.values(), key=_by_position):
            position = turn.position
            if position <= SYSTEM:
                fields = _with_list(fields, turn)
                continue
            messages += self._messages[copied : ceil(position)]
            copied = floor(position) + 1
            if not turn.gone:
                messages.append(turn.wire())
        messages += self._messages[copied:]
        if messages != list(self._messages):
            fields["messages"] = messages
        return self.request if fields == self.request else fields

    def _list(self, position: int) -> Turn:
        if position == SYSTEM:
            path, content = "system", self.request.get("system", [])
        else:
            path = "toolConfig.tools"
            content = dig(self.request.get("toolConfig", {"tools": []}), "tools")
        return Turn(None, read_blocks(content, path), path, position, {"content": content})

    def _at(self, position: float) -> Turn | None:
        return self.turn(position) if self._start < position < self._end else None

    def _living(self, positions: Iterable[float]) -> list[Turn]:
        # Sorted by where each turn is now: a merged one has moved up.
        turns = sorted(set(map(self.turn, positions)), key=_by_position)
        return [turn for turn in turns if not turn.gone]

    def _link(self, left: float, right: float) -> None:
        self._next[left] = right
        self._previous[right] = left


def _nearest_speaker(turn: Turn, step: Callable[[Turn], Turn | None]) -> Turn | None:
    found = step(turn)
    while found and found.role not in SPEAKERS:
        found = step(found)
    return found


def _with_list(fields: Json, turn: Turn) -> Json:
    wire = turn.wire()
    if wire is turn.source:
        return fields
    if turn.position == SYSTEM:
        return {**fields, "system": wire["content"]} if turn.blocks else without(fields, "system")
    if "toolConfig" not in fields:
        return fields
    return {**fields, "toolConfig": {**fields["toolConfig"], "tools": wire["content"]}}
