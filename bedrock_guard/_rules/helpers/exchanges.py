"""Finds a turn's neighbours: runs of one role, and the turns that ask and answer."""

from collections.abc import Callable
from itertools import groupby

from ..._request.blocks import ASSISTANT, USER, Block, Turn
from ..._request.draft import Draft

Side = list[Turn]
# The assistant's side and the user's side of one round of calls. Either may be empty.
Exchange = tuple[Side, Side]


def runs(draft: Draft, role: str) -> list[Side]:
    """The adjacent messages of one role, which Bedrock reads as one turn."""
    grouped = groupby(draft.messages(), lambda turn: turn.role)
    return [list(run) for found, run in grouped if found == role]


def exchanges(draft: Draft, joined: bool = False) -> list[Exchange]:
    """A side is one message. In an Anthropic body, or if `joined`, it is a whole run of them.

    Messages of other roles do not part a call from its result.
    """
    joined = joined or draft.format.is_anthropic
    asking: Side = []
    answering: Side = []
    found: list[Exchange] = []
    for turn in draft.turns():
        if turn.role == ASSISTANT:
            if not (joined and asking and not answering):
                found.append((asking := [], answering := []))
            asking.append(turn)
        elif turn.role == USER:
            if not found or (answering and not joined):
                found.append((asking := [], answering := []))
            answering.append(turn)
    return found


def unpaired(draft: Draft) -> list[Exchange]:
    """The exchanges whose results do not answer their calls one to one."""
    return [exchange for exchange in exchanges(draft) if not _is_paired(*exchange)]


def _is_paired(asking: Side, answering: Side) -> bool:
    awaited = set()
    for turn in asking + answering:
        for block in turn.blocks:
            if block.kind == "toolUse":
                if block.id in awaited:
                    return False
                awaited.add(block.id)
            elif block.kind == "toolResult":
                if turn.role != USER or block.id not in awaited:
                    return False
                awaited.remove(block.id)
    return not awaited


def blocks_of(side: Side, kind: str) -> list[Block]:
    return [block for turn in side for block in turn.blocks if block.kind == kind]


def ids(side: Side, kind: str) -> list[object]:
    return [block.id for turn in side for block in turn.blocks if block.kind == kind]


def server_ids(side: Side) -> set[object]:
    """The calls that Bedrock ran itself. Their results belong in the assistant's own turn."""
    blocks = blocks_of(side, "toolUse") + blocks_of(side, "toolResult")
    return {block.id for block in blocks if block.body.get("type")}


def awaited_calls(side: Side) -> list[Block]:
    """The calls that the user's side must answer."""
    run_by_server = server_ids(side)
    return [call for call in blocks_of(side, "toolUse") if call.id not in run_by_server]


def put_answers_first(turn: Turn, asked: set[object]) -> None:
    """Claude wants results at the head of their turn, so no repair may put text above them."""
    answers, rest = parted(turn, lambda block: block.kind == "toolResult" and block.id in asked)
    turn.blocks = answers + rest


def parted(turn: Turn, goes_first: Callable[[Block], bool]) -> tuple[list[Block], list[Block]]:
    """A turn's blocks in two groups. A cache point stays with the block before it."""
    first: list[Block] = []
    rest: list[Block] = []
    group = first
    for block in turn.blocks:
        if block.kind != "cachePoint":
            group = first if goes_first(block) else rest
        group.append(block)
    return first, rest


def gather_answers(draft: Draft, answering: Side, asked: set[object]) -> Side:
    """Merge the messages up to the last result, results first. Returns those that were merged."""
    holding = [n for n, turn in enumerate(answering) if asked & {*ids([turn], "toolResult")}]
    merged = answering[1 : max(holding, default=0) + 1]
    for turn in merged:
        draft.merge(answering[0], turn)
    if merged:
        put_answers_first(answering[0], asked)
    return merged


def open_turn(draft: Draft) -> Side:
    """The messages since the user last spoke, other than to give results: the work in hand."""
    turns = []
    turn = draft.last()
    while turn and not (turn.role == USER and not turn.of("toolResult")):
        turns.append(turn)
        turn = draft.before(turn)
    return turns[::-1]
