"""Decides what to send after each rejection of one call, and what its success has shown. Pure."""

from collections.abc import Generator

from ._answers import Attempt, ErrorKey, Lesson, Search, Unhealed, Why
from ._engine import Outcome, open_draft, repair_request
from ._plan import LOOK_DEEP, Fact, HeldBack, Plan
from ._request.blocks import Block, Turn
from ._request.values import Json
from ._rules.errors import ANY_ERROR, Error, Source
from ._rules.order import RULES
from ._rules.plain_form import Step, steps_for
from ._rules.rule import Scope

MAX_RESENDS = 12


class Healing:
    def __init__(self, request: Json, plan: Plan, first: Outcome, may_resend: bool) -> None:
        self.request = request  # the caller's own
        self.plan = plan
        self.outcome = self._first = first  # the latest repaired request, and the first
        self._may_resend = may_resend
        self._sent = [first.request]
        self._own_error: Error | None = None
        self._steps: Generator[Json, Error, Unhealed] | None = None
        self._search = Search(request, plan, self._sent)

    @property
    def sending(self) -> Json:
        return self._sent[-1]

    @property
    def is_sending_own(self) -> bool:
        return self.sending is self.request

    @property
    def has_resent(self) -> bool:
        return len(self._sent) > 1

    def answer(self, error: Error) -> Json | Unhealed:
        """The request to send next, or why there is none."""
        try:
            if self._steps is None:
                self._steps = self._heal(error)
                self._sent.append(next(self._steps))
            else:
                self._sent.append(self._steps.send(error))
        except StopIteration as end:
            unhealed: Unhealed = end.value
            return unhealed
        return self.sending

    def repeat_on(self, request: Json) -> Json:
        """Make the latest repairs on another version of the request."""
        self.outcome = repair_request(request, self.plan.knowing(self._search.facts()))
        return self.outcome.request

    def close(self) -> None:
        """A paused generator and its owner hold each other, and so the request."""
        self._steps = None
        self._search.untried.clear()

    def _heal(self, error: Error) -> Generator[Json, Error, Unhealed]:
        """Yields each request to send, and gets back its error. A success never comes back."""
        if self.is_sending_own:
            self._own_error = error
        if error.source is Source.BOTOCORE and (attempt := self._look_deep()):
            error = yield self._use(Source.BOTOCORE, attempt)
        if error.source is Source.BOTOCORE:
            if self._may_resend and not self._own_error:
                self._own_error = yield self.request
            return Unhealed(self._own_error or error, Why.NO_SAFE_REPAIR)

        while True:
            key, found = self._search.find(error)
            if self._should_try_own(found):
                self._own_error = yield self.request
            if isinstance(found, Unhealed):
                yield from self._plain_forms(key, found)
                return found
            if len(self._sent) > MAX_RESENDS:
                return Unhealed(error, Why.OUT_OF_RESENDS)
            latest = yield self._use(key, found)
            if latest.source is not Source.BOTOCORE:
                error = latest

    def _plain_forms(self, key: ErrorKey, found: Unhealed) -> Generator[Json, Error, None]:
        """Their errors select no rules. If they fail, it is as if they had not been tried."""
        outcome = self.outcome
        for step in self._plain_steps(found):
            lesson = Lesson("plain-form", frozenset([Fact("plain-form", step)]), Scope.CONVERSATION)
            attempt = self._search.attempt(self.plan, key, (lesson,))
            if attempt and len(self._sent) <= MAX_RESENDS:
                yield self._use(key, attempt)
        self.outcome = outcome

    def _plain_steps(self, found: Unhealed) -> list[Step]:
        is_off = found.rule_off or "plain-form" in self.plan.rules_off
        if is_off or found.error.source is not Source.VALIDATION:
            return []
        steps = steps_for(self.request)
        if not self.plan.is_offline:
            return steps if self._may_resend else []
        # Offline, a known error may be about the caller's own request, and cured already.
        return steps[:1] if found.why is Why.UNKNOWN_ERROR or not self.outcome.has_changes else []

    def _use(self, key: ErrorKey, attempt: Attempt) -> Json:
        self._search.in_use[key] = attempt.lessons
        self.outcome = attempt.outcome
        return self.outcome.request

    def _look_deep(self) -> Attempt | None:
        """For values that storage leaves, which a clean call is spared the search for."""
        outcome = repair_request(self.request, self.plan.knowing([LOOK_DEEP]))
        lesson = Lesson("", frozenset([LOOK_DEEP]), Scope.CLIENT)
        # Not by equality, as Decimal(3) == 3.
        return Attempt((lesson,), outcome) if outcome.counts != self.outcome.counts else None

    def _should_try_own(self, found: Attempt | Unhealed) -> bool:
        """Never worse: the guard's own changes may be all that is wrong."""
        if self._own_error or not self._may_resend:
            return False
        # AWS's API model says nothing about the inside of an InvokeModel body.
        repaired = () if self.plan.format.is_anthropic else self._first.counts
        if any(RULES[name].is_forbidden for name in repaired):
            return False
        if len(self._sent) >= MAX_RESENDS:
            return True
        if isinstance(found, Unhealed):
            return found.error.source is Source.VALIDATION
        return any(each.rule and RULES[each.rule].risks_reasoning for each in found.lessons)

    # After a success

    @property
    def is_in_plain_form(self) -> bool:
        """Whether this call has just found that it needs it."""
        in_use = (lesson.rule for lesson in self._search.lessons_in_use())
        return "plain-form" in in_use and not self.is_sending_own

    def lessons(self) -> list[Lesson]:
        """What the call has shown, given that its last send succeeded."""
        if self.is_sending_own:
            held_back = Fact("", HeldBack(frozenset(self._first.counts)))
            # A fork or a retry that shares the signed part needs the same treatment.
            draft = open_draft(self.request, self.plan)
            signed = (block.message for _, block in draft.find("reasoningContent"))
            shared = max(signed, default=draft.length - 1) + 1
            return [Lesson("", frozenset([held_back]), Scope.CONVERSATION, shared)]
        acted = {"", *self.outcome.counts}
        needed = (each for each in self._search.lessons_in_use() if each.rule in acted)
        return list(filter(None, map(self._as_far_as_shown, needed)))

    def _as_far_as_shown(self, lesson: Lesson) -> Lesson | None:
        """A signature may have been stale only because the guard changed what comes before it.

        Then the caller's own is valid. It is remembered as stale only if the caller's request has
        a lasting fault too, so that whatever continues it would fail.
        """
        count, first = lesson.shared_messages, self._first.request
        if count is None or self._start_of(first, count) == self._start_of(self.request, count):
            return lesson
        if self._has_lasting_fault():
            return lesson._replace(shared_messages=None)  # for what continues the whole request
        return None

    def _has_lasting_fault(self) -> bool:
        error = self._own_error
        if error is None or error.source is Source.BOTOCORE:
            return True  # it could not even be sent
        # A setting, a cache point or the last turn may be different in the next request.
        last = len(self.request["messages"]) - 1
        rules = {
            RULES[name]
            for name, (where, *_) in self.outcome.changes
            if (isinstance(where, Turn) and where.index < last)
            or (isinstance(where, Block) and where.message < last and where.kind != "cachePoint")
        }
        wordings = {wording for rule in rules for wording in rule.errors} - {ANY_ERROR}
        return any(error.match(wording) is not None for wording in wordings)

    def _start_of(self, request: Json, count: int) -> object:
        return self.plan.format.preamble(request), request["messages"][:count]
