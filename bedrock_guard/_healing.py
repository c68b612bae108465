"""Decides what to send after each rejection of one call, and what its success has shown. Pure."""

from collections.abc import Generator

from ._answers import Attempt, ErrorKey, Lesson, Search, Unhealed, Why
from ._engine import Outcome, open_draft, repair_request
from ._plan import LOOK_DEEP, Fact, HeldBack, Plan
from ._request.blocks import Block, Malformed, Turn
from ._request.values import Json
from ._rules.errors import ANY_ERROR, Error, Source
from ._rules.order import RULES
from ._rules.plain_form import subjects_to_try
from ._rules.reasoning import is_signed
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
        self._unanswered: Unhealed | None = None  # the error that brought in the plain form
        self._met_unknown_words = False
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
            if isinstance(found, Unhealed) and found.why is Why.UNKNOWN_ERROR:
                is_first, self._met_unknown_words = not self._met_unknown_words, True
                if is_first and self._should_repeat(found):
                    error = yield self.outcome.request
                    continue
            if self._should_try_own(found):
                self._own_error = yield self.request
            if isinstance(found, Unhealed):
                if not (attempt := self._plain_form(found)):
                    return self._give_up(found)
                self._unanswered = self._unanswered or found
                key, found = "plain-form", attempt
            if len(self._sent) > MAX_RESENDS:
                return Unhealed(error, Why.OUT_OF_RESENDS)
            latest = yield self._use(key, found)
            if latest.source is not Source.BOTOCORE:
                error = latest

    def _should_repeat(self, found: Unhealed) -> bool:
        """The error may be a passing one, and a reply to another shape spoils every signature."""
        if not (self._may_resend and self._subjects(found)) or len(self._sent) >= MAX_RESENDS:
            return False
        try:
            thoughts = open_draft(self.outcome.request, self.plan).find("reasoningContent")
        except Malformed:
            return False
        return any(is_signed(block) for _, block in thoughts)

    def _plain_form(self, found: Unhealed) -> Attempt | None:
        """Each subject is added to those that earlier errors have named."""
        earlier = {fact for fact in self._search.facts() if fact.rule == "plain-form"}
        for subjects in self._subjects(found):
            facts = frozenset(earlier | {Fact("plain-form", each) for each in subjects})
            lesson = Lesson("plain-form", facts, Scope.CONVERSATION)
            if attempt := self._search.attempt(self.plan, "plain-form", (lesson,)):
                return attempt
        return None

    def _subjects(self, found: Unhealed) -> list[set[str]]:
        is_known = found.why is not Why.UNKNOWN_ERROR
        if found.rule_off or "plain-form" in self.plan.rules_off:
            return []
        if self.plan.is_offline:
            # A known error may be about the caller's own request, and cured already.
            if is_known and self.outcome.has_changes:
                return []
        elif not self._may_resend:
            return []
        return subjects_to_try(found.error, self.request, is_known)

    def _give_up(self, last: Unhealed) -> Unhealed:
        """Unknown words about the plain form would mean less to the caller than the first error."""
        is_obscure = last.why is Why.UNKNOWN_ERROR and last.error.may_be_about_form
        return (self._unanswered or last) if is_obscure else last

    def _use(self, key: ErrorKey, attempt: Attempt) -> Json:
        self._search.in_use[key] = attempt.lessons
        self.outcome = attempt.outcome
        return self.outcome.request

    def _look_deep(self) -> Attempt | None:
        """For values that storage leaves, which a clean call is spared the search for."""
        outcome = repair_request(self.request, self.plan.knowing([LOOK_DEEP]))
        lesson = Lesson("", frozenset([LOOK_DEEP]), Scope.CALLER)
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
        return bool(self._unanswered) and not self.is_sending_own

    def lessons(self) -> list[Lesson]:
        """What the call has shown, given that its last send succeeded.

        A fact about a conversation lasts as long as that does, so none may rest on a guess.
        """
        has_guessed = self._met_unknown_words or self._unanswered
        shown = self._lessons()
        return [each for each in shown if not (has_guessed and each.scope is Scope.CONVERSATION)]

    def _lessons(self) -> list[Lesson]:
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
