"""The sequence of turns: who speaks first and last, and turns that say nothing."""

from .._request.blocks import ASSISTANT, SPEAKERS, USER, Block, Turn
from .._request.draft import Draft
from .._request.scan import EMPTY, OPENING, SYSTEM
from .helpers.exchanges import awaited_calls
from .reasoning import is_signed
from .rule import Changes, Facts, Hopeless, rule
from .wordings import PREFILL

START, CONTINUE = "[conversation start]", "[continue]"


@rule(
    "empty-message",
    order=100,
    timing="always",
    suspects=(EMPTY, "cachePoint"),
    errors=["The content field in the Message object at ... is empty"],
)
def empty_message(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A message has no blocks, or only cache points.

    It is dropped, and neighbours left with the same role are merged. A user turn that has to stay
    (it is last, or signed reasoning follows) becomes `[continue]`, or `[conversation start]` if it
    is first. With no message left and no system prompt, the request is left to fail.
    """
    neighbours: list[tuple[Turn, Turn]] = []
    for turn in turns:
        if not turn.gone and _says_nothing(turn):
            yield from _close_gap(draft, turn, neighbours)
    for earlier, later in neighbours:  # only now, or each gap would reread a growing turn
        draft.merge(draft.turn(earlier.position), later)
    if "messages" in draft.fields and not draft.first():
        if draft.turn(SYSTEM).is_empty():
            if turns or not draft.uses_managed_prompt():
                draft.left_to_fail["messages"] = "empty-message", "not repaired: all are blank"
                raise Hopeless
        elif not draft.uses_managed_prompt():
            draft.add(None, USER, [Block("text", START, "messages")])
            yield "messages", f"sent {START}, as no message has content"


def _says_nothing(turn: Turn) -> bool:
    return turn.role in SPEAKERS and turn.is_empty()


def _close_gap(draft: Draft, first: Turn, to_merge: list[tuple[Turn, Turn]]) -> Changes:
    gap = [first]
    before, after = draft.before(first), draft.after(first)
    while after and _says_nothing(after):
        gap.append(after)
        after = draft.after(after)

    # After a call, the pairing rules decide what the user's turn holds.
    pairing = bool(before and before.role == ASSISTANT and awaited_calls(before))
    filler = None if pairing else _filler(draft, before, after)
    for turn in gap:
        if filler and turn.role == USER:
            turn.blocks = [Block("text", filler, turn.path)]
            yield turn.path, f"filled an empty user message with {filler}"
            filler = before = None
        else:
            draft.drop(turn)
            yield turn.path, "dropped an empty message"
    if pairing or (after and after.role == USER and after.of("toolResult")):
        return
    if before and after and before.role == after.role and before.role in SPEAKERS:
        to_merge.append((before, after))


def _filler(draft: Draft, before: Turn | None, after: Turn | None) -> str | None:
    """The text for a user turn that has to stay between these two."""
    if (before and before.role == USER) or (after and after.role == USER):
        return None
    # A signature covers what came before it, so that has to go out as it did then.
    signed = after is not None and any(map(is_signed, after.blocks))
    if not before:
        return START if signed or (after and not draft.uses_managed_prompt()) else None
    return CONTINUE if signed or not after or after.role != ASSISTANT else None


@rule(
    "leading-assistant",
    order=180,
    timing="always",
    suspects=(OPENING, EMPTY, "cachePoint"),  # the first message may have been dropped
    errors=["A conversation must start with a user message"],
)
def leading_assistant(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The first message is the assistant's.

    A user turn `[conversation start]` goes first. Not with a managed prompt, whose own messages
    come before these.
    """
    first = draft.first()
    if first and first.role == ASSISTANT and not draft.uses_managed_prompt():
        draft.add(None, USER, [Block("text", START, first.path)])
        yield first.path, f"put a user message {START} before the assistant's"


@rule("trailing-assistant", order=400, timing="on-rejection", errors=[PREFILL])
def trailing_assistant(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The last message is the assistant's, and the model takes no prefill.

    A user turn `[continue]` is added.
    """
    last = draft.last()
    if last and last.role == ASSISTANT:
        draft.add(last, USER, [Block("text", CONTINUE, last.path)])
        yield last.path, f"put a user message {CONTINUE} after the assistant's"


@rule(
    "alternating-roles",
    order=460,
    timing="on-rejection",
    errors=["A conversation must alternate between user and assistant roles"],
)
def alternating_roles(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """Two messages in a row have the same role.

    They are merged.
    """
    turn = draft.first()
    while turn and (following := draft.after(turn)):
        if turn.role == following.role and turn.role in SPEAKERS:
            draft.merge(turn, following)
            yield following.path, "merged a message into the one before it"
        else:
            turn = following


@rule(
    "prefill-whitespace",
    order=470,
    timing="on-rejection",
    errors=["final assistant content cannot end with trailing whitespace"],
)
def prefill_whitespace(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A prefill ends with whitespace.

    The end of that one text is stripped.
    """
    last = draft.last()
    if last and last.role == ASSISTANT:
        for block in [block for block in last.blocks if block.kind != "cachePoint"][-1:]:
            if block.kind == "text" and block.body and block.body[-1].isspace():
                block.body = block.body.rstrip()
                yield block.path, "stripped the whitespace that ends the prefill"
