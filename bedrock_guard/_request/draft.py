"""The request being repaired. Only the messages that a rule asks for are opened or copied."""

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import count
from math import ceil, floor
from operator import attrgetter, is_
from typing import Any

from . import walks
from .blocks import SPEAKERS, Block, Malformed, Turn
from .format import SYSTEM, TOOLS, Flags, Format
from .scan import EMPTY, flag
from .values import Json, Keys, dig, with_value, without

Found = tuple[Turn, Block]

_by_position = attrgetter("position")


class Draft:
    """Turns form a chain in which any one is dropped, merged or added in constant time.

    A turn's position is its index in the caller's messages; an added turn gets a fraction.
    """

    # Offline, there is no reply to restore a name in, and no rejection to wait for.
    is_offline = True
    rules_off: Container[str] = ()

    def __init__(self, request: Json, format: Format, view: Any, flags: Flags) -> None:
        self.request = request
        self.format = format
        self.fields = request  # the top level, replaced whenever it changes
        self.real_names: dict[str, str] = {}  # by alias
        self.flags = flags
        self._messages: Any = request.get("messages", ())
        if not isinstance(self._messages, (list, tuple)):
            raise Malformed("messages")
        self._view = view
        self._turns: dict[float, Turn] = {}
        self._trimmed: dict[int, Json] = {}  # unopened messages, less their first block
        self._replacements: dict[Turn, dict[Block, Sequence[Block]]] = {}
        # Links by position, for the few places where the neighbour is not one index away.
        self._next: dict[float, float] = {}
        self._previous: dict[float, float] = {}
        self.length = len(self._messages)

    # Finding turns and blocks

    @property
    def tools(self) -> Turn:
        return self.turn(TOOLS)

    @property
    def system(self) -> Turn:
        return self.turn(SYSTEM)

    def turn(self, position: float) -> Turn:
        turn = self._turns.get(position)
        if turn is None:
            index = int(position)
            turn = self._turns[position] = (
                self.format.read_message(self._messages[index], index)
                if index >= 0
                else self.format.read_list(self.request, index)
            )
            if index in self._trimmed:
                del self._trimmed[index], turn.blocks[0]
        while turn.merged_into:
            turn = turn.merged_into
        return turn

    def flagged(self, *names: str) -> list[Turn]:
        """The turns that bear one of these flags, in order."""
        return self._living([at for name in names for at in self.flags.get(name, ())])

    def changed_or_flagged(self, *names: str) -> list[Turn]:
        """For a fault that other repairs can cause: also every turn that a rule has opened."""
        return self._living([*self._turns, *(at for n in names for at in self.flags.get(n, ()))])

    def find(self, *kinds: str, turns: Iterable[Turn] | None = None) -> list[Found]:
        """The blocks of these kinds, inside results too, in order: all, or those in `turns`."""
        found = []
        for turn in self._holding(kinds) if turns is None else turns:
            for block in turn.blocks:
                if block.kind in kinds:
                    found.append((turn, block))
                for part in block.parts:
                    if part.kind in kinds:
                        found.append((turn, part))
        return found

    def beside_the_same_role(self) -> list[Turn]:
        """At least every message that is followed by one with its own role."""
        return self._where(lambda message, following: message["role"] == following["role"])

    def with_company(self) -> list[Turn]:
        """At least every message with several blocks, or followed by one with its own role."""
        return self._where(
            lambda message, following: (
                message["role"] == following["role"] or len(message["content"] or ()) > 1
            )
        )

    def messages(self) -> list[Turn]:
        """Every message. This opens them all."""
        return self._living([*range(self.length), *(at for at in self._turns if at > SYSTEM)])

    def all_turns(self) -> list[Turn]:
        """The tools, the system prompt and every message."""
        return [self.tools, self.system, *self.messages()]

    def first(self) -> Turn | None:
        return self._at(self._next.get(SYSTEM, 0))

    def last(self) -> Turn | None:
        return self._at(self._previous.get(self.length, self.length - 1))

    def after(self, turn: Turn) -> Turn | None:
        return self._at(self._next.get(turn.position, turn.position + 1))

    def before(self, turn: Turn) -> Turn | None:
        return self._at(self._previous.get(turn.position, turn.position - 1))

    def spoken_after(self, turn: Turn) -> Turn | None:
        """The next user or assistant turn. Other roles do not part a call from its result."""
        return _nearest_speaker(turn, self.after)

    def spoken_before(self, turn: Turn) -> Turn | None:
        return _nearest_speaker(turn, self.before)

    # The fields beside the lists

    def get(self, keys: Keys) -> Any:
        return dig(self.fields, *keys)

    def put(self, keys: Keys, value: Any) -> None:
        self.fields = with_value(self.fields, keys, value)

    def omit(self, keys: Keys) -> None:
        if len(keys) > 1:
            self.put(keys[:-1], without(self.get(keys[:-1]), keys[-1]))
        else:
            self.fields = without(self.fields, *keys)

    def native(self, *keys: str) -> Keys:
        """The place of one of the model's own fields."""
        return (*self.format.native, *keys)

    def uses_managed_prompt(self) -> bool:
        """Whether Bedrock puts a stored prompt's messages and tools ahead of ours."""
        model_id = self.fields.get("modelId")
        return isinstance(model_id, str) and model_id.startswith("arn:") and ":prompt/" in model_id

    # Changing blocks and turns

    def replace(self, turn: Turn, block: Block, *new: Block) -> None:
        """Put these blocks, or none, in the place of one, inside a result too.

        It takes effect at `settle`, which runs when the rule ends or next looks for turns.
        """
        if turn in self._replacements:
            self._replacements[turn][block] = new
        else:
            self._replacements[turn] = {block: new}

    def drop_kind(self, kind: str, role: str) -> list[str | Block]:
        """Drop every block of one kind from one role's messages. Returns where they were.

        Opening a message costs several times as much as this, which matters when all are concerned.
        So the usual one, with that block first and only text and calls after it, is only copied.
        """
        copies, others = walks.without_first(self._view, kind, role, {*self._turns, *self._trimmed})
        if self._view is not self._messages:  # they are in another format
            copies, others = {}, [*copies, *others]
        self._trimmed.update(copies)
        dropped: list[str | Block] = [f"messages.{index}.content.0" for index in copies]
        for turn, block in self.find(kind, turns=self._living([*self._turns, *others])):
            if turn.role == role:
                self.replace(turn, block)
                dropped.append(block)
        return dropped

    def settle(self) -> None:
        for turn, replacements in self._replacements.items():
            blocks: list[Block] = []
            for block in turn.blocks:
                if block in replacements:
                    if new := replacements[block]:
                        blocks += new
                        self.flag(turn, *[each.kind for each in new])
                    continue
                blocks.append(block)
                if block.kind == "cachePoint":
                    self.flag(turn, "cachePoint")
                elif block.parts and not replacements.keys().isdisjoint(block.parts):
                    parts = (replacements.get(part, (part,)) for part in block.parts)
                    block.parts = [part for each in parts for part in each]
                    self.flag(turn, "toolResult", *[part.kind for part in block.parts])
            turn.blocks = blocks
            if not blocks:
                self.flag(turn, EMPTY)
        self._replacements.clear()

    def flag(self, turn: Turn, *names: str) -> None:
        """Have later rules look at something that the scan did not see in this turn."""
        flag(self.flags, turn.position, *names)

    def drop(self, turn: Turn) -> None:
        turn.gone = True
        position = turn.position
        left = self._previous.get(position, position - 1)
        right = self._next[left] = self._next.get(position, position + 1)
        self._previous[right] = left

    def merge(self, earlier: Turn, later: Turn) -> None:
        earlier.blocks += later.blocks
        if len(later.source) > 2:  # it has fields beside role and content
            earlier.source = {**later.source, **earlier.source}
        later.merged_into = earlier
        self.drop(later)

    def add(self, after: Turn | None, role: str, blocks: list[Block]) -> Turn:
        """Put a new turn after this one, or first."""
        left = after.position if after else SYSTEM
        right = self._next.get(left, left + 1)
        position = (left + min(right, floor(left) + 1)) / 2
        while position in self._turns:  # held by a turn that was added and dropped again
            position = (left + position) / 2
        source = {"role": role, "content": None}
        turn = self._turns[position] = Turn(role, blocks, blocks[0].path, position, source)
        self._next.update({left: position, position: right})
        self._previous.update({position: left, right: position})
        self.flag(turn, *[block.kind for block in blocks])
        return turn

    def finish(self) -> Json:
        """The repaired request. It shares all that is unchanged with the caller's."""
        fields, given, write = self.fields, self._messages, self.format.write_message
        if self._trimmed:
            given = list(map(self._trimmed.get, count(), given))
        messages: list[Json] = []
        copied = 0
        for position in sorted(self._turns):
            turn = self._turns[position]
            if position <= SYSTEM:
                fields = self.format.write_list(fields, turn)
                continue
            if position > copied:
                messages += given[copied : ceil(position)]
            copied = floor(position) + 1
            if not turn.gone:
                messages.append(write(turn))
        messages += given[copied:]
        return fields if is_same(messages, self._messages) else {**fields, "messages": messages}

    def _holding(self, kinds: tuple[str, ...]) -> list[Turn]:
        """At least every turn with a block of these kinds."""
        positions = [*self._turns, *((TOOLS, SYSTEM) if "cachePoint" in kinds else ())]
        for kind in kinds:
            positions += [*self.flags.get(kind, ()), *walks.holding(self._view, self.flags, kind)]
        return self._living(positions)

    def _where(self, test: Callable[[Json, Json], bool]) -> list[Turn]:
        # A turn that a rule has opened may have changed, and so may its neighbour's company.
        opened = [at for at in self._turns if at > SYSTEM]
        neighbours = [ceil(at) - 1 for at in opened if at > 0]
        return self._living([*opened, *neighbours, *walks.passing(self._view, test)])

    def _at(self, position: float) -> Turn | None:
        return self.turn(position) if SYSTEM < position < self.length else None

    def _living(self, positions: list[float]) -> list[Turn]:
        if self._replacements:
            self.settle()
        # Sorted by where each turn is now: a merged one has moved up.
        turns = sorted({*map(self.turn, positions)}, key=_by_position)
        return [turn for turn in turns if not turn.gone]


def is_same(items: list[Any], given: Any) -> bool:
    """By identity: a repaired value, such as 3 for Decimal(3), can equal the one it replaces."""
    return given is not None and len(items) == len(given) and all(map(is_, items, given))


def _nearest_speaker(turn: Turn, step: Callable[[Turn], Turn | None]) -> Turn | None:
    found = step(turn)
    while found and found.role not in SPEAKERS:
        found = step(found)
    return found
