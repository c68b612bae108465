"""Finds the turns that make calls, and the turns that answer them."""

from ..._request.blocks import ASSISTANT, USER, Block, Turn
from ..._request.draft import Draft

Side = list[Turn]


def exchanges(draft: Draft, joined: bool = False) -> list[tuple[Side, Side]]:
    """The assistant's side and the user's side of each round of calls. Either may be empty.

    A side is one message. In an Anthropic body, or if `joined`, it is a whole run of them.
    Messages of other roles do not part a call from its result.
    """
    joined = joined or draft.format.is_anthropic
    asking: Side = []
    answering: Side = []
    found: list[tuple[Side, Side]] = []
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


def ids(side: Side, kind: str) -> list[object]:
    return [block.id for turn in side for block in turn.blocks if block.kind == kind]


def server_ids(side: Side) -> set[object]:
    """The calls that Bedrock ran itself. Their results belong in the assistant's own turn."""
    blocks = (block for turn in side for block in turn.of("toolUse") + turn.of("toolResult"))
    return {block.id for block in blocks if block.body.get("type")}


def awaited_calls(side: Side) -> list[Block]:
    """The calls that the user's side must answer."""
    run_by_server = server_ids(side)
    return [call for turn in side for call in turn.of("toolUse") if call.id not in run_by_server]


def gather_answers(draft: Draft, answering: Side, asked: set[object]) -> Side:
    """Merge the messages up to the last result, results first. Returns those that were merged."""
    holding = [n for n, turn in enumerate(answering) if asked & {*ids([turn], "toolResult")}]
    merged = answering[1 : max(holding, default=0) + 1]
    for turn in merged:
        draft.merge(answering[0], turn)
    if merged:
        answering[0].put_answers_first(asked)
    return merged
