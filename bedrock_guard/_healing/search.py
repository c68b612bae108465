"""Finds the next way to answer an error, among the rules that know its words."""

from collections.abc import Hashable, Iterator
from enum import Enum
from typing import NamedTuple

from .._engine.plan import Flag, Hint, Plan, Run
from .._engine.run import Outcome, open_draft, repair_request
from .._request.blocks import Malformed
from .._request.draft import Draft
from .._request.values import Json, texts_in, without
from .._rules.errors import ANY_ERROR, Error, Rejection, Source, appears_in
from .._rules.order import RULES
from .._rules.rule import Rule, Scope
from .._switch import RULES_VARIABLE

# What makes two errors the same one: their path, wordings and numbers. The plain form and the deep
# scan each have a key of their own.
ErrorKey = Hashable


class Match(NamedTuple):
    """One of a rule's wordings that an error has, and what stood for its wildcards."""

    rule: Rule
    wording: str
    captured: tuple[str, ...]


class Lesson(NamedTuple):
    """Hints that may answer an error. They are remembered if the call then succeeds."""

    rule: Rule | None  # the one that they are meant to make act, if there is one
    hints: frozenset[Hint]
    scope: Scope
    shared_messages: int | None = None  # as in the rule's Answer

    def took_effect(self, outcome: Outcome) -> bool:
        return self.rule is None or self.rule.name in outcome.counts


class Candidate(NamedTuple):
    """A request that is worth sending next, and the lessons that made it."""

    lessons: tuple[Lesson, ...]
    outcome: Outcome


class Why(Enum):
    """Why a rejection stays. The values are the log's `guard_reason`."""

    UNKNOWN_ERROR = "unknown-error"
    RULE_OFF = "rule-off"
    NO_SAFE_REPAIR = "no-safe-repair"
    REPAIR_FAILED = "repair-failed"
    OUT_OF_RESENDS = "out-of-resends"
    NOT_WAITED_FOR = "not-waited-for"


class Unhealed(NamedTuple):
    """An error that has no candidate left."""

    error: Error  # the one that the caller gets
    why: Why
    rule_off: str | None = None

    @property
    def is_unknown(self) -> bool:
        return self.why is Why.UNKNOWN_ERROR

    @property
    def in_words(self) -> str:
        return {
            Why.UNKNOWN_ERROR: "no rule knows the error's words",
            Why.RULE_OFF: f"the rule {self.rule_off} answers it, but is off. Turn it on with "
            f"{RULES_VARIABLE}={self.rule_off}=on-rejection",
            Why.NO_SAFE_REPAIR: "the fault is known, but no rule can repair this request safely",
            Why.REPAIR_FAILED: "the error stayed after its repair",
            Why.OUT_OF_RESENDS: "the resends ran out",
            Why.NOT_WAITED_FOR: "it came inside a stream, after the call had returned",
        }[self.why]


class Search:
    """What one call has tried so far, and what is left."""

    def __init__(self, request: Json, plan: Plan, sent: list[Json]) -> None:
        self.request = request
        self.plan = plan
        self.sent = sent  # no candidate may equal one of these
        # For each error seen: the candidates still to try, and the lessons of the one in use.
        self.untried: dict[ErrorKey, Iterator[Candidate]] = {}
        self.in_use: dict[ErrorKey, tuple[Lesson, ...]] = {}

    def find(self, error: Error) -> tuple[ErrorKey, Candidate | Unhealed]:
        """The next candidate for this error. Asked again for the same error, it gives another."""
        try:
            matches = self._matches(error)
            # The same wording with another path or number is another error: there was progress.
            key = (error.path, *matches)
            if key not in self.untried:
                self.untried[key] = self._candidates(self.plan, key, error, matches)
            return key, next(self.untried[key], None) or self._why_not(key, error, matches)
        except (Malformed, RecursionError):
            return (), Unhealed(error, Why.NO_SAFE_REPAIR)

    def _why_not(self, key: ErrorKey, error: Error, matches: list[Match]) -> Unhealed:
        known = [match for match in matches if match.wording != ANY_ERROR]
        for name in self.plan.rules_off if known else ():
            plan = self.plan.turning_on(name)
            own = [match for match in known if match.rule.name == name]
            if RULES[name].errors:
                would_answer = any(self._lessons_for(plan, key, error, own))
            else:  # it has no wordings, but may let other rules do more
                would_answer = any(self._candidates(plan, key, error, known))
            if would_answer:
                return Unhealed(error, Why.RULE_OFF, name)
        if key in self.in_use and known:
            return Unhealed(error, Why.REPAIR_FAILED)
        # A wording for any key at all says nothing of what this error is about.
        is_known = any("<word>" not in match.wording for match in known)
        return Unhealed(error, Why.NO_SAFE_REPAIR if is_known else Why.UNKNOWN_ERROR)

    def _matches(self, error: Error) -> list[Match]:
        """Words that the error only quotes, from a key or a setting, are no evidence."""
        settings = without(self.request, "messages")
        texts = {*texts_in(self.request, keys_only=True), *texts_in(settings)}
        quoted = list(filter(error.quotes, texts))
        return [
            Match(rule, wording, captured)
            for rule in map(RULES.__getitem__, self.plan.timings)
            for wording in rule.errors
            if wording != ANY_ERROR or error.may_be_about_form
            if (captured := error.match(wording)) is not None and not appears_in(wording, quoted)
        ]

    def _candidates(
        self, plan: Plan, key: ErrorKey, error: Error, matches: list[Match]
    ) -> Iterator[Candidate]:
        """One lesson at a time, so that a success shows which was needed. Last, all together."""
        tried = []
        for lesson in self._lessons_for(plan, key, error, matches):
            candidate = self.candidate(plan, key, (lesson,))
            if candidate and lesson.took_effect(candidate.outcome):
                tried.append(lesson)
                yield candidate
        if len(tried) > 2:  # nothing shows which of so many were needed
            tried = [each._replace(scope=Scope.CONVERSATION) for each in tried]
        if len(tried) > 1 and (candidate := self.candidate(plan, key, tuple(tried))):
            yield candidate
        # A body that went out unread gets the general rules, whatever the error.
        general = Lesson(None, frozenset([Flag.READ_BODIES]), Scope.MODEL)
        is_unanswered = not tried and error.may_be_about_form
        if is_unanswered and (candidate := self.candidate(plan, key, (general,))):
            yield candidate

    def _lessons_for(
        self, plan: Plan, key: ErrorKey, error: Error, matches: list[Match]
    ) -> Iterator[Lesson]:
        if not matches:
            return
        sent = self._draft_sent(plan)
        runs = [hint for hint in self.hints(but_for=key) if isinstance(hint, Run)]
        for rule, wording, captured in matches:
            if rule.name in plan.rules_off:
                continue
            earlier = [run.fact for run in runs if run.rule == rule.name]
            may_be_echo = appears_in(wording, texts_in(self.request.get("messages")))
            for answer in rule.answers(wording, Rejection(error, captured, sent, earlier)):
                scope = answer.scope
                if may_be_echo:  # a chat that quotes its error is cured, but speaks only for itself
                    scope = Scope.CONVERSATION
                elif error.source is Source.ACCESS and scope is Scope.MODEL:
                    scope = Scope.CALLER  # a 403 is about the caller, whatever it says
                if rule.is_general and not answer.facts:
                    # It may be enough that a body is read. That costs later calls far less.
                    yield Lesson(rule, frozenset([Flag.READ_BODIES]), scope)
                if answer.facts or rule.assumes is not None:
                    hints = frozenset(Run(rule.name, fact) for fact in answer.facts or (None,))
                    yield Lesson(rule, hints, scope, answer.shared_messages)

    def _draft_sent(self, plan: Plan) -> Draft:
        """The rejected request, for the rules to read."""
        outcome = repair_request(self.request, self.plan.knowing(self.hints()))
        sent = outcome.draft or open_draft(self.request, plan)
        sent.rules_off = plan.rules_off  # which may try out a rule that was off when it was sent
        return sent

    def lessons_in_use(self, but_for: ErrorKey = None) -> list[Lesson]:
        return [lesson for key, used in self.in_use.items() if key != but_for for lesson in used]

    def hints(self, but_for: ErrorKey = None) -> set[Hint]:
        return {hint for lesson in self.lessons_in_use(but_for) for hint in lesson.hints}

    def candidate(self, plan: Plan, key: ErrorKey, lessons: tuple[Lesson, ...]) -> Candidate | None:
        """The request with these lessons for this error, unless that has been sent already."""
        hints = self.hints(but_for=key).union(*(each.hints for each in lessons))
        outcome = repair_request(self.request, plan.knowing(hints))
        is_new = outcome.has_changes and outcome.request not in self.sent
        return Candidate(lessons, outcome) if is_new else None
