"""Finds which results answer which calls.

An exchange is the assistant's side and the user's side of one round of calls. Each side is one
message, or all adjacent messages of that role in a format that joins neighbours.
"""

from collections.abc import Callable, Iterable, Iterator

from ..._request.blocks import ASSISTANT, SPEAKERS, USER, Block, Turn
from ..._request.draft import Draft

Side = list[Turn]


def exchanges(
    draft: Draft, turns: Iterable[Turn], joined: bool = False
) -> Iterator[tuple[Side, Side]]:
    """The exchanges that these turns belong to, each once. A side may be empty."""
    joined = joined or draft.format.joins_neighbours
    seen: set[Turn] = set()
    for turn in turns:
        if turn in seen or turn.role not in SPEAKERS:
            continue
        side = [turn]
        if joined:
            side = run_from(turn, draft.spoken_before, turn.role)[:0:-1]
            side += run_from(turn, draft.spoken_after, turn.role)
        if turn.role == ASSISTANT:
            other = run_from(draft.spoken_after(side[-1]), joined and draft.spoken_after, USER)
            asking, answering = side, other
        else:
            other = run_from(
                draft.spoken_before(side[0]), joined and draft.spoken_before, ASSISTANT
            )
            asking, answering = other[::-1], side
        seen.update(side, other)
        yield asking, answering


def run_from(turn: Turn | None, step: Callable[[Turn], Turn | None] | bool, role: str) -> Side:
    """`turn`, and with a `step` its neighbours in that direction, while they have this role."""
    run = []
    while turn and turn.role == role:
        run.append(turn)
        turn = step(turn) if callable(step) else None
    return run


def blocks_of(side: Side, kind: str) -> list[Block]:
    if len(side) == 1:
        return side[0].of(kind)
    return [block for turn in side for block in turn.of(kind)]


def ids(side: Side, kind: str) -> set[object]:
    found = set()
    for turn in side:
        for block in turn.blocks:
            if block.kind == kind:
                found.add(block.body["toolUseId"])
    return found


def server_ids(side: Side) -> set[object]:
    """The calls that Bedrock ran itself. Their results belong in the assistant's own turn."""
    found = set()
    for turn in side:
        for block in turn.blocks:
            if block.kind in ("toolUse", "toolResult") and block.body.get("type"):
                found.add(block.id)
    return found


def awaited_calls(side: Side) -> list[Block]:
    """The calls that the user's side must answer."""
    calls = blocks_of(side, "toolUse")
    run_by_server = server_ids(side) if calls else None
    return [call for call in calls if call.id not in run_by_server] if run_by_server else calls


def put_answers_first(turn: Turn, asked: set[object]) -> None:
    """Claude wants results at the head of their turn, so no repair may put text above them."""
    last_key = False
    keys = {}
    for block in turn.blocks:
        if block.kind != "cachePoint":  # a cache point stays with the block before it
            last_key = not (block.kind == "toolResult" and block.id in asked)
        keys[block] = last_key
    turn.blocks.sort(key=keys.__getitem__)


def open_turn(draft: Draft) -> Side:
    """The messages since the user last spoke, other than to give results: the work in hand."""
    turns = []
    turn = draft.last()
    while turn and not (turn.role == USER and not turn.of("toolResult")):
        turns.append(turn)
        turn = draft.before(turn)
    return turns[::-1]
