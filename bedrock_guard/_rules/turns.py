"""The sequence of turns: who speaks first and last, and turns that say nothing."""

from collections.abc import Iterator
from enum import Enum, auto

from .._request.blocks import ASSISTANT, ATTACHMENTS, SPEAKERS, USER, Block, Turn
from .._request.draft import Draft
from .._request.limits import Shape
from .._request.scan import EMPTY, FOR_ANY_FAULT, OPENING, OTHER_ROLE, STRAY
from .errors import LAST_TURN, PREFILL
from .helpers.exchanges import awaited_calls, server_ids
from .helpers.question import is_in_a_loop, prefill, wants_a_label
from .helpers.quoting import quote, text_for
from .reasoning import is_signed
from .rule import RUN, Changes, Facts, Unrepairable, rule

START = "[conversation start]"
# A bare "continue" would read as consent to whatever the assistant last asked.
CONTINUE = "[continue] (added automatically; the user has said nothing new)"
FROM_SYSTEM = "[system message]"

_BLANK_REPLIES_IN_A_LOOP = 3


class Refuses(Enum):
    ANY_PREFILL = auto()
    PREFILL_WITH_TOOLS = auto()
    ANY_NEIGHBOURS = auto()
    ASSISTANT_NEIGHBOURS = auto()
    ANY_SYSTEM_MESSAGE = auto()
    LAST_SYSTEM_MESSAGE = auto()


@rule(
    "empty-message",
    "always",
    flags=(EMPTY, "cachePoint"),
    assumes=(Shape.EMPTY_FINAL_REPLY,),
    errors={
        "The content field in the Message object at ... is empty": [RUN, Shape.EMPTY_FINAL_REPLY],
        "all messages must have non-empty content": [RUN],
    },
)
def empty_message(draft: Draft, facts: Facts) -> Changes:
    """A message has no blocks, or only cache points.

    It is dropped, and neighbours left with the same role are merged. A user turn that has to stay
    (it is last, or signed reasoning follows) becomes `[continue] (added automatically; the user has
    said nothing new)`, or `[conversation start]` if it is first. A blank question is left to fail:
    where every user message is blank, or the last one is and a prefill or a tiny `maxTokens` asks
    for its answer. So is a history that ends in three blank replies, which is a loop.
    """
    turns = draft.flagged(EMPTY, "cachePoint")
    last = draft.last() if turns and turns[-1].position >= draft.length - 1 else None
    if last and last.role == ASSISTANT and last.is_empty():
        _stop_a_loop(draft, last)
        last = None if Shape.EMPTY_FINAL_REPLY in facts else last
    else:
        last = None
    if any(map(_says_nothing, turns)):
        _require_a_question(draft)
    neighbours: list[tuple[Turn, Turn]] = []
    for turn in turns:
        if not turn.gone and turn is not last and _says_nothing(turn):
            yield from _close_gap(draft, turn, last, neighbours)
    apart = prefill(draft) if neighbours else None
    for earlier, later in neighbours:  # only now, or each gap would reread a growing turn
        if later is not apart:
            draft.merge(draft.turn(earlier.position), later)
    if "messages" in draft.fields and not draft.length and not draft.uses_managed_prompt():
        if draft.system.is_empty():
            raise Unrepairable("empty-message", "messages", "there are none")
        if not draft.first():
            draft.add(None, USER, [Block("text", START, "messages")])
            yield "messages", f"sent {START}, as there are no messages"


def _require_a_question(draft: Draft) -> None:
    """A blank row of a batch job must fail, and not get an answer."""
    blank_questions, has_reply = [], False
    turn = draft.last()
    while turn and (turn.role != USER or turn.is_empty()):
        if turn.role == USER:
            blank_questions.append(turn)
        elif turn.role == ASSISTANT and not turn.is_empty():
            has_reply = True
            if blank_questions and (prefill(draft) or wants_a_label(draft)):
                raise Unrepairable("empty-message", blank_questions[0].path, "it is the question")
        turn = draft.before(turn)
    if not turn and (blank_questions or not has_reply):
        raise Unrepairable("empty-message", "messages", "the user has said nothing")


def _says_nothing(turn: Turn) -> bool:
    return turn.is_empty() and turn.role in SPEAKERS


def _stop_a_loop(draft: Draft, last: Turn) -> None:
    turn: Turn | None = last
    for _ in range(_BLANK_REPLIES_IN_A_LOOP):
        if not (turn and turn.role == ASSISTANT and turn.is_empty()):
            return
        turn = draft.before(turn)
    raise Unrepairable("empty-message", last.path, "the history ends in three blank replies")


def _close_gap(
    draft: Draft, first: Turn, spared: Turn | None, to_merge: list[tuple[Turn, Turn]]
) -> Iterator[tuple[Turn, str]]:
    gap = [first]
    before, after = draft.before(first), draft.after(first)
    while after and after is not spared and _says_nothing(after):
        gap.append(after)
        after = draft.after(after)
    after = None if after is spared else after

    # After a call, the pairing rules decide what the user's turn holds.
    pairing = bool(before and before.role == ASSISTANT and _gets_a_user_turn(before))
    has_user = first.role == USER or len(gap) > 1
    filler = _filler(draft, before, after) if has_user and not pairing else None
    for turn in gap:
        if filler and turn.role == USER:
            turn.blocks = [Block("text", filler, turn.path)]
            yield turn, f"filled an empty user message with {filler.partition(' (')[0]}"
            filler = before = None
        else:
            draft.drop(turn)
            yield turn, "dropped an empty message"
    if pairing or (after and after.role == USER and after.of("toolResult")):
        return
    if before and after and before.role == after.role and before.role in SPEAKERS:
        to_merge.append((before, after))


def _gets_a_user_turn(reply: Turn) -> bool:
    """For the results of its calls, or for the attachments of a result that it should not hold."""
    for block in reply.blocks:
        if block.kind in ("toolUse", "toolResult"):
            run_by_server = server_ids([reply])
            results = [each for each in reply.of("toolResult") if each.id not in run_by_server]
            has_media = any(part.kind in ATTACHMENTS for each in results for part in each.parts)
            return has_media or bool(awaited_calls([reply]))
    return False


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
    "always",
    flags=(OPENING, EMPTY, "cachePoint"),  # the first message may have been dropped
    errors=[
        "A conversation must start with a user message",
        'first message must use the "user" role',
    ],
)
def leading_assistant(draft: Draft, facts: Facts) -> Changes:
    """The first message is the assistant's.

    A user turn `[conversation start]` goes first. Not with a managed prompt, whose own messages
    come before these.
    """
    first = draft.first()
    if first and first.role == ASSISTANT and not draft.uses_managed_prompt():
        draft.add(None, USER, [Block("text", START, first.path)])
        yield first, f"put a user message {START} before the assistant's"


@rule(
    "trailing-assistant",
    "on-rejection",
    assumes=(Refuses.ANY_PREFILL,),
    errors={
        PREFILL: [Refuses.ANY_PREFILL],
        LAST_TURN: [Refuses.ANY_PREFILL],
        "When using tools, pre-filling the `assistant` response is not supported": [
            Refuses.PREFILL_WITH_TOOLS
        ],
    },
)
def trailing_assistant(draft: Draft, facts: Facts) -> Changes:
    """The last message is the assistant's, and the model does not take that.

    A user turn `[continue] (added automatically; the user has said nothing new)` is added. A
    prefill is left to fail, as the model would not finish it. So is a history that ends in three
    assistant turns, or a loop would never end.
    """
    last = draft.last()
    if not last or last.role != ASSISTANT or prefill(draft) or is_in_a_loop(draft):
        return
    if Refuses.ANY_PREFILL in facts or draft.tools.blocks:
        draft.add(last, USER, [Block("text", CONTINUE, last.path)])
        draft.flag(last, EMPTY)  # an empty reply may stand only at the very end
        yield last, "put a user message [continue] after the assistant's"


@rule(
    "alternating-roles",
    "on-rejection",
    assumes=(Refuses.ANY_NEIGHBOURS,),
    errors={
        "A conversation must alternate between user and assistant roles": [Refuses.ANY_NEIGHBOURS],
        "roles must alternate between": [Refuses.ANY_NEIGHBOURS],
        PREFILL: [Refuses.ASSISTANT_NEIGHBOURS],
    },
)
def alternating_roles(draft: Draft, facts: Facts) -> Changes:
    """Two messages in a row have the same role.

    They are merged, unless the second is a prefill.
    """
    roles = SPEAKERS if Refuses.ANY_NEIGHBOURS in facts else (ASSISTANT,)
    apart = prefill(draft)
    for turn in draft.beside_the_same_role():
        while not turn.gone and turn.role in roles:
            following = draft.after(turn)
            if not following or following.role != turn.role or following is apart:
                break
            draft.merge(turn, following)
            yield following, "merged a message into the one before it"


@rule(
    "prefill-whitespace",
    "on-rejection",
    errors=["final assistant content cannot end with trailing whitespace"],
)
def prefill_whitespace(draft: Draft, facts: Facts) -> Changes:
    """A prefill ends with whitespace.

    The end of that one text is stripped.
    """
    last = draft.last()
    if last and last.role == ASSISTANT:
        for block in reversed(last.blocks):
            if block.kind == "text" and block.body and block.body[-1].isspace():
                block.body = block.body.rstrip()
                draft.flag(last, "text")
                yield block, "stripped the whitespace that ends the prefill"
            if not block.says_nothing():
                return


@rule(
    "system-role",
    "on-rejection",
    assumes=(Refuses.ANY_SYSTEM_MESSAGE,),
    errors={
        "This model doesn't support system messages": [Refuses.ANY_SYSTEM_MESSAGE],
        'Unexpected role "system"': [Refuses.ANY_SYSTEM_MESSAGE],
        "role 'system' is not supported on this model": [Refuses.ANY_SYSTEM_MESSAGE],
        LAST_TURN: [Refuses.LAST_SYSTEM_MESSAGE],
    },
)
def system_role(draft: Draft, facts: Facts) -> Changes:
    """A message inside `messages` has the role `system`, and the model does not take that.

    It becomes user text labelled `[system message]`, where it stands: moving it into `system` would
    defeat the prompt cache. In an Anthropic body, those that open the history do move there.
    """
    for turn in draft.flagged(OTHER_ROLE):
        if turn.role != "system" or (Refuses.ANY_SYSTEM_MESSAGE not in facts and draft.after(turn)):
            continue
        is_text = all(block.kind in ("text", "cachePoint") for block in turn.blocks)
        if draft.format.lifts_system_messages and is_text and not draft.before(turn):
            draft.system.blocks += [block for block in turn.blocks if not block.is_blank()]
            draft.drop(turn)
            draft.flag(turn, OPENING, EMPTY)
            yield turn, "moved a leading system message into the system prompt"
            continue
        turn.role, turn.source = USER, {**turn.source, "role": USER}
        for block in turn.blocks:
            if block.kind == "text" and not block.is_blank():
                block.body = f"{FROM_SYSTEM} {block.body}"
            elif block.kind in ("toolAddition", "toolRemoval"):
                text = f"{FROM_SYSTEM} {quote(block.source, block)}"
                draft.replace(turn, block, text_for(block, text))
        draft.flag(turn, *FOR_ANY_FAULT)
        if following := draft.spoken_after(turn):  # its results may now be one message late
            draft.flag(following, STRAY)
        yield turn, "sent a system message as labelled user text"
