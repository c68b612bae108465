"""Finds which results answer which calls."""

from collections.abc import Callable

from ..._request.blocks import ASSISTANT, USER, Block, Turn
from ..._request.draft import Draft


def ids(turn: Turn | None, kind: str) -> set[object]:
    if turn is None:
        return set()
    return {block.body["toolUseId"] for block in turn.blocks if block.kind == kind}


def server_ids(turn: Turn) -> set[object]:
    """The calls that Bedrock ran itself. Their results belong in the assistant's own turn."""
    return {
        block.id
        for block in turn.blocks
        if block.kind in ("toolUse", "toolResult") and block.body.get("type")
    }


def awaited_calls(turn: Turn) -> list[Block]:
    """The calls that the next turn must answer."""
    calls = turn.of("toolUse")
    run_by_server = server_ids(turn) if calls else None
    return [call for call in calls if call.id not in run_by_server] if run_by_server else calls


def answer_to(draft: Draft, turn: Turn) -> Turn | None:
    following = draft.spoken_after(turn)
    return following if following and following.role == USER else None


def question_of(draft: Draft, turn: Turn) -> Turn | None:
    previous = draft.spoken_before(turn)
    return previous if previous and previous.role == ASSISTANT else None


def run_from(turn: Turn | None, step: Callable[[Turn], Turn | None], role: str) -> list[Turn]:
    """`turn` and its neighbours in one direction, for as long as they have this role."""
    run = []
    while turn and turn.role == role:
        run.append(turn)
        turn = step(turn)
    return run


def put_answers_first(draft: Draft, turn: Turn) -> None:
    """Claude wants results at the head of their turn, so no repair may put text above them."""
    if turn.role == USER and turn.of("toolResult"):
        asked = ids(question_of(draft, turn), "toolUse")
        turn.blocks.sort(key=lambda block: not (block.kind == "toolResult" and block.id in asked))
