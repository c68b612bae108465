"""The `thinking` setting."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._request.blocks import ASSISTANT
from .._request.draft import Draft
from .._request.values import Keys, dig, without
from .errors import THINKING_EXPECTED, Rejection
from .helpers.exchanges import open_turn
from .helpers.question import prefill
from .rule import Answer, Changes, Facts, Scope, rule


def thinking_places(draft: Draft) -> list[Keys]:
    places = (draft.native("thinking"), draft.native("reasoning_config"))
    return [place for place in places if isinstance(draft.get(place), dict)]


def type_of_thinking(draft: Draft) -> str:
    """The request's kind of thinking. What a model takes can depend on it."""
    types = (str(dig(draft.get(place), "type"))[:40] for place in thinking_places(draft))
    return next(types, "unset")


@rule(
    "thinking-type",
    "on-rejection",
    errors=['"thinking.type.enabled" is not supported for this model'],
)
def thinking_type(draft: Draft, facts: Facts) -> Changes:
    """The model takes adaptive thinking only.

    The type `enabled` becomes `adaptive`, which has no budget.
    """
    for place in thinking_places(draft):
        if (setting := draft.get(place)).get("type") == "enabled":
            draft.put(place, {**without(setting, "budget_tokens"), "type": "adaptive"})
            yield ".".join(place), "switched to adaptive thinking"


@dataclass(frozen=True)
class BareTurn:
    """An open tool turn that lacks reasoning, as narrowly as one was rejected."""

    thinking: str
    ends_with: tuple[str, str]  # the role and kind of the last block
    # None if no message in it starts with reasoning. Otherwise, the index of its first message.
    start: int | None


def _bare_turn(draft: Draft) -> BareTurn | None:
    turns = [turn for turn in open_turn(draft) if not turn.is_empty()]
    firsts = [turn.blocks[0] for turn in turns if turn.role == ASSISTANT]
    thinks = [block.kind == "reasoningContent" for block in firsts]
    if all(thinks):
        return None
    last = [block.kind for block in turns[-1].blocks if block.kind != "cachePoint"][-1]
    start = firsts[0].message if any(thinks) else None
    return BareTurn(type_of_thinking(draft), (turns[-1].role, last), start)


def _turn_rejected(rejection: Rejection) -> Iterator[Answer]:
    if turn := _bare_turn(rejection.sent):
        yield Answer((turn,), Scope.MODEL if turn.start is None else Scope.CONVERSATION)


@rule("thinking-missing", "on-rejection", assumes=None, errors={THINKING_EXPECTED: _turn_rejected})
def thinking_missing(draft: Draft, facts: Facts) -> Changes:
    """Thinking is on, and the open tool turn does not start with reasoning.

    Thinking is turned off while that turn is open, as the error advises, and so is the context edit
    `clear_thinking`, which needs it. Other requests keep theirs. A prefill is left to fail.
    """
    places = thinking_places(draft)
    if not places or _bare_turn(draft) not in facts or prefill(draft):
        return
    for place in places:
        draft.omit(place)
        yield ".".join(place), "turned thinking off for a tool turn that has no reasoning"
    place = draft.native("context_management", "edits")
    if isinstance(edits := draft.get(place), list):
        kept = [edit for edit in edits if not str(dig(edit, "type")).startswith("clear_thinking")]
        if len(kept) < len(edits):
            draft.put(place, kept)
            yield ".".join(place), "dropped the edit that clears thinking"
