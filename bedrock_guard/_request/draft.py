"""The request being repaired: a plain list of turns, in which sound stretches stay closed.

Messages are opened a round at a time. A round runs from the assistant's messages to the end of the
user's answer, so it holds every call together with its result.
"""

from collections.abc import Callable, Collection, Container, Iterable
from itertools import groupby
from typing import Any

from .blocks import ASSISTANT, LISTS, SPEAKERS, USER, Block, Malformed, Turn
from .files import CITABLE
from .format import Format
from .scan import SYSTEM_INDEX, TOOLS_INDEX
from .values import Json, Keys, dig, with_value, without

Found = tuple[Turn, Block]

_SEARCHED = (*SPEAKERS, *LISTS)


class Draft:
    # True while a rule runs that no rejection has called for, and whose faults the scan knows.
    # Any other reader has closed messages opened for it.
    sees_only_open = False
    # Offline, there is no reply to restore a name in, and no rejection to wait for.
    is_offline = True
    rules_off: Container[str] = ()

    def __init__(self, request: Json, format: Format, view: Any, doubts: Iterable[int]) -> None:
        """`view` has the messages in Converse's shape."""
        self.request = request
        self.format = format
        self.fields = request  # the top level, replaced whenever it changes
        self.real_names: dict[str, str] = {}  # by alias
        self.citable: list[Block] = []  # all that have been opened, whatever became of them
        self.kinds: set[str] = set()  # of those, and of all other blocks that have been opened
        self._given: Any = request.get("messages", ())
        if not isinstance(self._given, (list, tuple)):
            raise Malformed("messages")
        self.length = len(self._given)
        self._view = view
        self._kinds_opened: set[str] = set()  # in every message that has one
        self._last_found = 0
        self._lists: dict[int, Turn] = {}
        self._open_turns: list[Turn] | None = None  # made again after a change
        # Each item is a turn, or the indices of a closed stretch.
        self._items: list[Turn | range] = self._split(range(self.length), sorted(doubts))
        for index in (TOOLS_INDEX, SYSTEM_INDEX):
            if index in doubts:
                self._list(index)

    # Finding turns and blocks

    @property
    def tools(self) -> Turn:
        return self._list(TOOLS_INDEX)

    @property
    def system(self) -> Turn:
        return self._list(SYSTEM_INDEX)

    def turns(self) -> list[Turn]:
        """The tools, the system prompt and the messages, or else only the open ones."""
        if not self.sees_only_open:
            self.open_all()
        return self._open_turns or self._open()

    def messages(self) -> list[Turn]:
        return self.turns()[len(self._lists) :]

    def find(
        self, *kinds: str, turns: Iterable[Turn] | None = None, any_role: bool = False
    ) -> list[Found]:
        """The blocks of these kinds, inside results too, in order.

        Messages from neither user nor assistant are passed over, unless `any_role` is set.
        """
        if turns is None:
            if not self.sees_only_open:
                self.open_holders(*kinds)
                self._open_lists()
            turns = self._open_turns or self._open()
        found = []
        for turn in turns:
            if any_role or turn.role in _SEARCHED:
                for block in turn.blocks:
                    if block.kind in kinds:
                        found.append((turn, block))
                    for part in block.parts:
                        if part.kind in kinds:
                            found.append((turn, part))
        return found

    def first(self) -> Turn | None:
        return self._beside(-1, +1)

    def last(self) -> Turn | None:
        return self._beside(len(self._items), -1)

    def before(self, turn: Turn) -> Turn | None:
        return self._beside(self._place(turn), -1)

    def after(self, turn: Turn) -> Turn | None:
        return self._beside(self._place(turn), +1)

    def runs(self, role: str) -> list[list[Turn]]:
        """The adjacent messages of one role, which Bedrock reads as one turn."""
        grouped = groupby(self.messages(), lambda turn: turn.role)
        return [list(run) for found, run in grouped if found == role]

    def work_in_hand(self) -> list[Turn]:
        """The open tool turn: the messages since the user last spoke, other than with results."""
        turns = []
        turn = self.last()
        while turn and not (turn.role == USER and not turn.of("toolResult")):
            turns.append(turn)
            turn = self.before(turn)
        return turns[::-1]

    def starts_with(self, turn: Turn) -> bool:
        return self._items[0] is turn

    def role_at(self, index: int) -> object:
        """In the caller's own request."""
        message = self._given[index]
        return message.get("role") if isinstance(message, dict) else None

    # Opening more, for a fault that reaches across the history

    def open_holders(self, *kinds: str) -> None:
        """Open every message that has a block of one of these kinds."""
        if wanted := set(kinds) - self._kinds_opened:
            self._kinds_opened |= wanted
            self._open_where(lambda stretch: [n for n in stretch if _holds(self._view[n], wanted)])

    def messages_from(self, indices: Collection[int]) -> list[Turn]:
        """The messages with these indices in the caller's request, and any others that are open."""
        self._open_where(lambda stretch: [index for index in stretch if index in indices])
        return self._open()

    def open_all(self) -> None:
        self._open_lists()
        self._open_where(lambda stretch: stretch)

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
        return keys if self.format.is_anthropic else ("additionalModelRequestFields", *keys)

    # Changing turns

    def add(self, after: Turn | None, role: str, blocks: list[Block]) -> Turn:
        """Put a new turn after this one, or first."""
        source = {"role": role, "content": None}
        turn = Turn(role, blocks, blocks[0].path, after.index if after else -1, source)
        place = self._place(after) + 1 if after else 0
        self._splice(place, place, [turn])
        return turn

    def drop(self, turn: Turn) -> None:
        place = self._place(turn)
        self._splice(place, place + 1, [])

    def move(self, turn: Turn, after: Turn) -> None:
        self.drop(turn)
        place = self._place(after) + 1
        self._splice(place, place, [turn])

    def merge(self, earlier: Turn, later: Turn) -> None:
        earlier.blocks += later.blocks
        if len(later.source) > 2:  # it has fields beside role and content
            earlier.source = {**later.source, **earlier.source}
        self.drop(later)

    def finish(self) -> Json:
        """The repaired request. It shares all that is unchanged with the caller's."""
        fields = self.fields
        for turn in self._lists.values():
            fields = self.format.write_list(fields, turn)
        messages: list[Json] = []
        is_changed = False
        for item in self._items:
            if isinstance(item, range):
                is_changed |= item.start != len(messages)
                messages += self._given[item.start : item.stop]
            else:
                message, place = self.format.write_message(item), len(messages)
                is_changed |= place >= self.length or message is not self._given[place]
                messages.append(message)
        is_changed |= len(messages) != self.length
        return {**fields, "messages": messages} if is_changed else fields

    # The list itself

    def _open(self) -> list[Turn]:
        lists = [self._lists[index] for index in sorted(self._lists)]
        self._open_turns = lists + [item for item in self._items if isinstance(item, Turn)]
        return self._open_turns

    def _list(self, index: int) -> Turn:
        if index not in self._lists:
            self._lists[index] = self._noted(self.format.read_list(self.request, index))
            self._open_turns = None
        return self._lists[index]

    def _open_lists(self) -> None:
        self._list(TOOLS_INDEX)
        self._list(SYSTEM_INDEX)

    def _splice(self, start: int, stop: int, items: Iterable[Turn | range]) -> None:
        self._items[start:stop] = items
        self._open_turns = None

    def _open_where(self, choose: Callable[[range], Iterable[int]]) -> None:
        items: list[Turn | range] = []
        for item in self._items:
            items += self._split(item, choose(item)) if isinstance(item, range) else [item]
        self._splice(0, len(self._items), items)

    def _split(self, stretch: range, wanted: Iterable[int]) -> list[Turn | range]:
        """A closed stretch, with the rounds of the wanted messages opened."""
        items: list[Turn | range] = []
        done = stretch.start
        for index in wanted:
            if not done <= index < stretch.stop:
                continue
            start, stop = index, index + 1
            while start > done and not self._starts_round(start):
                start -= 1
            while stop < stretch.stop and not self._starts_round(stop):
                stop += 1
            if start > done:
                items.append(range(done, start))
            for n in range(start, stop):
                items.append(self._noted(self.format.read_message(self._given[n], n)))
            done = stop
        if done < stretch.stop:
            items.append(range(done, stretch.stop))
        return items

    def _noted(self, turn: Turn) -> Turn:
        for outer in turn.blocks:
            for block in (outer, *outer.parts):
                self.kinds.add(block.kind)
                if block.kind in CITABLE:
                    self.citable.append(block)
        return turn

    def _starts_round(self, index: int) -> bool:
        return self.role_at(index) == ASSISTANT and self.role_at(index - 1) == USER

    def _beside(self, place: int, step: int) -> Turn | None:
        """The turn next to this place. If that is closed, it is opened."""
        place += step
        if not 0 <= place < len(self._items):
            return None
        items = [self._items[place]]
        if isinstance(stretch := items[0], range):
            items = self._split(stretch, [stretch[0] if step > 0 else stretch[-1]])
            self._splice(place, place + 1, items)
        turn = items[0] if step > 0 else items[-1]
        assert isinstance(turn, Turn)
        return turn

    def _place(self, turn: Turn) -> int:
        """Searches outwards from the last place found, so that a rule's walk takes linear time."""
        reach = 8
        while True:
            start, stop = max(0, self._last_found - reach), self._last_found + reach
            if turn in self._items[start:stop] or (start == 0 and stop >= len(self._items)):
                self._last_found = self._items.index(turn, start, stop)
                return self._last_found
            reach *= 4


def _holds(message: Json, kinds: set[str]) -> bool:
    """For a message that the scan has found sound."""
    for block in message["content"]:
        if not kinds.isdisjoint(block):
            return True
        if (result := block.get("toolResult")) and _holds(result, kinds):
            return True
    return False
