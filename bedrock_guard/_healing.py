"""Decides what to send after each rejection of one call, and what its success has shown. Pure."""

from collections.abc import Generator, Iterator
from enum import Enum
from typing import NamedTuple

from ._engine import Outcome, open_draft, repair_request
from ._plan import LOOK_DEEP, READ_BODIES, Fact, HeldBack, Plan
from ._request.blocks import Malformed
from ._request.draft import Draft
from ._request.values import Json, texts_in, without
from ._rules.errors import ANY_ERROR, Error, Rejection, Source, is_held
from ._rules.order import RULES
from ._rules.plain_form import STEPS
from ._rules.rule import Rule, Scope
from ._switch import RULES_VARIABLE

MAX_RESENDS = 12


class Match(NamedTuple):
    """One of a rule's wordings that an error has, and what stood for its wildcards."""

    rule: Rule
    wording: str
    captured: tuple[str, ...]


class Lesson(NamedTuple):
    """Facts that answer an error. They are remembered if the call then succeeds."""

    rule: str  # empty if they are for no rule in particular
    facts: frozenset[Fact]
    scope: Scope
    shared_messages: int | None = None


class Attempt(NamedTuple):
    lessons: tuple[Lesson, ...]
    outcome: Outcome


class Why(Enum):
    """Why a rejection stays. The values are the log's `guard_reason`."""

    UNKNOWN_ERROR = "unknown-error"
    RULE_OFF = "rule-off"
    NO_SAFE_REPAIR = "no-safe-repair"
    REPAIR_FAILED = "repair-failed"
    OUT_OF_RESENDS = "out-of-resends"


class Unhealed(NamedTuple):
    error: Error  # the one that the caller gets
    why: Why
    rule_off: str | None = None

    @property
    def in_words(self) -> str:
        return {
            Why.UNKNOWN_ERROR: "no rule knows the error's words",
            Why.RULE_OFF: f"the rule {self.rule_off} answers it, but is off. Turn it on with "
            f"{RULES_VARIABLE}={self.rule_off}=on-rejection",
            Why.NO_SAFE_REPAIR: "the fault is known, but no rule can repair this request safely",
            Why.REPAIR_FAILED: "the error stayed after its repair",
            Why.OUT_OF_RESENDS: "the resends ran out",
        }[self.why]


class Healing:
    def __init__(self, request: Json, plan: Plan, first: Outcome, may_resend: bool) -> None:
        self.request = request  # the caller's own
        self.plan = plan
        self.outcome = self._first = first  # the latest repaired request, and the first
        self._may_resend = may_resend
        self._sent = [first.request]
        self._own_error: Error | None = None
        self._steps: Generator[Json, Error, Unhealed] | None = None
        # For each error seen: the answers still to try, and the one in use.
        self._untried: dict[object, Iterator[Attempt]] = {}
        self._in_use: dict[object, tuple[Lesson, ...]] = {}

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
            key, found = self._find(error)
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

    def _plain_forms(self, key: object, found: Unhealed) -> Generator[Json, Error, None]:
        """Their errors select no rules. If they fail, it is as if they had not been tried."""
        if found.error.source is not Source.VALIDATION or found.rule_off:
            return
        if self.plan.is_offline:
            # The error may be about the caller's own request, and cured by the general rules.
            is_wanted = found.why is Why.UNKNOWN_ERROR or not self.outcome.has_changes
        else:
            is_wanted = self._may_resend
        outcome = self.outcome
        for step in STEPS[: 1 if self.plan.is_offline else None] if is_wanted else ():
            lesson = Lesson("plain-form", frozenset([Fact("plain-form", step)]), Scope.CONVERSATION)
            attempt = self._try(self.plan, key, (lesson,))
            if (
                attempt
                and "plain-form" in attempt.outcome.counts
                and len(self._sent) <= MAX_RESENDS
            ):
                yield self._use(key, attempt)
        self.outcome = outcome

    def _use(self, key: object, attempt: Attempt) -> Json:
        self._in_use[key], self.outcome = attempt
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

    # Finding an answer

    def _find(self, error: Error) -> tuple[object, Attempt | Unhealed]:
        try:
            matches = self._matches(error)
            # The same wording with another path or number is another error: there was progress.
            key = (error.path, *matches)
            if key not in self._untried:
                self._untried[key] = self._attempts(self.plan, key, error, matches)
            return key, next(self._untried[key], None) or self._why_not(key, error, matches)
        except (Malformed, RecursionError):
            return None, Unhealed(error, Why.NO_SAFE_REPAIR)

    def _why_not(self, key: object, error: Error, matches: list[Match]) -> Unhealed:
        known = [match for match in matches if match.wording != ANY_ERROR]
        for name in self.plan.rules_off if known else ():
            plan = self.plan.turning_on(name)
            own = [match for match in known if match.rule.name == name]
            has_answers = any(self._lessons_for(plan, key, error, own))
            if has_answers or any(self._attempts(plan, key, error, known)):
                return Unhealed(error, Why.RULE_OFF, name)
        if not known:
            return Unhealed(error, Why.UNKNOWN_ERROR)
        return Unhealed(error, Why.REPAIR_FAILED if key in self._in_use else Why.NO_SAFE_REPAIR)

    def _matches(self, error: Error) -> list[Match]:
        """An error can quote a key or a setting, so words that stand there are no evidence."""
        settings = without(self.request, "messages", "system")
        quotable = {*texts_in(self.request, keys_only=True), *texts_in(settings)}
        return [
            Match(rule, wording, captured)
            for rule in map(RULES.__getitem__, self.plan.timings)
            for wording in rule.errors
            if wording != ANY_ERROR or error.source is Source.VALIDATION
            if (captured := error.match(wording)) is not None and not is_held(wording, quotable)
        ]

    def _attempts(
        self, plan: Plan, key: object, error: Error, matches: list[Match]
    ) -> Iterator[Attempt]:
        """Each answer in place of the one before it, so that a success shows what was needed."""
        tried = []
        for lesson in self._lessons_for(plan, key, error, matches):
            attempt = self._try(plan, key, (lesson,))
            if attempt and lesson.rule in attempt.outcome.counts:
                tried.append(lesson)
                yield attempt
        if len(tried) > 2:  # nothing shows which of so many were needed
            tried = [each._replace(scope=Scope.CONVERSATION) for each in tried]
        if len(tried) > 1 and (attempt := self._try(plan, key, tuple(tried))):
            yield attempt
        # A body that went out unread gets the general rules, whatever the error.
        general = Lesson("", frozenset([READ_BODIES]), Scope.MODEL)
        is_unanswered = not tried and error.source is Source.VALIDATION
        if is_unanswered and (attempt := self._try(plan, key, (general,))):
            yield attempt

    def _lessons_for(
        self, plan: Plan, key: object, error: Error, matches: list[Match]
    ) -> Iterator[Lesson]:
        if not matches:
            return
        sent = self._draft_sent(plan)
        for rule, wording, captured in matches:
            if rule.name in plan.rules_off:
                continue
            earlier = [fact.value for fact in self._facts(key) if fact.rule == rule.name]
            may_be_echo = is_held(wording, texts_in(self.request))
            for answer in rule.answers(wording, Rejection(error, captured, sent, earlier)):
                scope = answer.scope
                if may_be_echo:  # a chat that quotes its error is cured, but speaks only for itself
                    scope = Scope.CONVERSATION
                elif error.source is Source.ACCESS and scope is Scope.MODEL:
                    scope = Scope.CLIENT  # a 403 is about the caller, whatever it says
                if answer.facts or rule.assumes is not None:
                    facts = frozenset(Fact(rule.name, value) for value in answer.facts or (None,))
                    yield Lesson(rule.name, facts, scope, answer.shared_messages)

    def _draft_sent(self, plan: Plan) -> Draft:
        """The rejected request, for the rules to read."""
        outcome = repair_request(self.request, plan.knowing(self._facts(None)))
        return outcome.draft or open_draft(self.request, plan)

    def _facts(self, but_for: object) -> set[Fact]:
        in_use = (used for key, used in self._in_use.items() if key != but_for)
        return {fact for used in in_use for lesson in used for fact in lesson.facts}

    def _try(self, plan: Plan, key: object, lessons: tuple[Lesson, ...]) -> Attempt | None:
        facts = self._facts(key).union(*(each.facts for each in lessons))
        outcome = repair_request(self.request, plan.knowing(facts))
        is_new = outcome.has_changes and outcome.request not in self._sent
        return Attempt(lessons, outcome) if is_new else None

    # After a success

    @property
    def is_in_plain_form(self) -> bool:
        """Whether this call has just found that it needs it."""
        in_use = (lesson.rule for used in self._in_use.values() for lesson in used)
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
        needed = (each for used in self._in_use.values() for each in used if each.rule in acted)
        return list(filter(None, map(self._as_far_as_shown, needed)))

    def _as_far_as_shown(self, lesson: Lesson) -> Lesson | None:
        """A signature may have been stale only because the guard changed what comes before it.

        Then the caller's own is valid. It is remembered as stale only if the caller's request has
        a lasting fault too, so that whatever continues it would fail.
        """
        count, first = lesson.shared_messages, self._first.request
        if count is None or self._start_of(first, count) == self._start_of(self.request, count):
            return lesson
        error = self._own_error
        lasting = [RULES[lesson.rule], *(step.rule for step in self.plan.general)]
        wordings = (wording for rule in lasting for wording in rule.errors if wording != ANY_ERROR)
        could_not_be_sent = error is None or error.source is Source.BOTOCORE
        if could_not_be_sent or any(error and error.match(each) is not None for each in wordings):
            return lesson._replace(shared_messages=None)
        return None

    def _start_of(self, request: Json, count: int) -> object:
        return self.plan.format.preamble(request), request["messages"][:count]
