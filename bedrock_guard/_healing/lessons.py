"""What a call has shown, given that its last send succeeded."""

from .._engine.plan import HoldBack
from .._engine.run import open_draft
from .._request.blocks import Block, Turn
from .._request.values import Json
from .._rules.errors import ANY_ERROR, Source
from .._rules.order import RULES
from .._rules.rule import Scope
from .search import Lesson
from .sends import Healing


def lessons_of(healing: Healing) -> list[Lesson]:
    if healing.is_sending_own:
        shown = [_repairs_were_in_the_way(healing)]
    else:
        in_use = healing.search.lessons_in_use()
        needed = (lesson for lesson in in_use if lesson.took_effect(healing.outcome))
        shown = [kept for lesson in needed if (kept := _as_far_as_shown(lesson, healing))]
    # A lesson about a conversation lasts as long as that does, so none may rest on a guess.
    return [
        each for each in shown if not (healing.has_guessed and each.scope is Scope.CONVERSATION)
    ]


def _repairs_were_in_the_way(healing: Healing) -> Lesson:
    """The repaired request failed, and the caller's own worked."""
    # A fork or a retry that shares the signed part needs the same treatment.
    draft = open_draft(healing.request, healing.plan)
    signed = (block.message for _, block in draft.find("reasoningContent"))
    shared = max(signed, default=draft.length - 1) + 1
    return Lesson(
        None, frozenset(map(HoldBack, healing.first_outcome.counts)), Scope.CONVERSATION, shared
    )


def _as_far_as_shown(lesson: Lesson, healing: Healing) -> Lesson | None:
    """A signature may have been stale only because the guard changed what comes before it.

    Say that a chat opens with a greeting, and the guard puts `[conversation start]` ahead of that.
    Its thoughts are then stale. This one request also has a refused prefill, so the caller's own
    fails too, and the call is healed without its thoughts. The next request has no prefill, and
    would work as it is, so nothing is remembered. Had the other fault been deep in the history,
    every later request would need the same repair.
    """

    def start_of(request: Json) -> object:
        return healing.plan.format.preamble(request), request["messages"][: lesson.shared_messages]

    if lesson.shared_messages is None or start_of(healing.first_outcome.request) == start_of(
        healing.request
    ):
        return lesson
    if _has_lasting_fault(healing):
        return lesson._replace(shared_messages=None)  # for what continues the whole request
    return None


def _has_lasting_fault(healing: Healing) -> bool:
    """Whether the caller's own request failed for something that the next one will have too."""
    error = healing.own_error
    if error is None or error.source is Source.BOTOCORE:
        return True  # it could not even be sent
    # A setting, a cache point or the last turn may be different in the next request.
    last = len(healing.request["messages"]) - 1
    rules = {
        RULES[name]
        for name, (where, *_) in healing.outcome.changes
        if (isinstance(where, Turn) and where.index < last)
        or (isinstance(where, Block) and where.message < last and where.kind != "cachePoint")
    }
    wordings = {wording for rule in rules for wording in rule.errors} - {ANY_ERROR}
    return any(error.match(wording) is not None for wording in wordings)
