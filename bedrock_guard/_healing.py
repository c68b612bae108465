"""Decides what to send after each rejection of one call, and what its success has shown. Pure."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import NamedTuple

from ._engine import Outcome, open_draft, repair_request
from ._plan import Fact, HeldBack, Plan
from ._request.blocks import Malformed
from ._request.draft import Draft
from ._request.values import Json, texts_in, without
from ._rules import PASSING, RULES
from ._rules.errors import ANY_ERROR, Error, Rejection, is_held
from ._rules.rule import Rule, Scope

MAX_RESENDS = 12

# One of a rule's wordings that an error has, and what stood for its wildcards.
Match = tuple[Rule, str, tuple[str, ...]]


class Cure(NamedTuple):
    """One rule's answer to an error, which is remembered if the call then succeeds."""

    rule: str
    facts: frozenset[Fact]
    scope: Scope
    shared_messages: int | None = None


class Attempt(NamedTuple):
    cures: tuple[Cure, ...]
    outcome: Outcome


class Unhealed(NamedTuple):
    why: str
    rule_off: str | None = None


class Healing:
    def __init__(self, request: Json, plan: Plan, sent: Outcome, deep: bool = False) -> None:
        self.request = request
        self.outcome = sent  # the latest repaired request
        self._plan, self._deep = plan, deep
        self._first = sent
        self._sent = [sent.request]
        # For each error seen: the answers still to try, and the one in use.
        self._untried: dict[object, Iterator[Attempt]] = {}
        self._in_use: dict[object, tuple[Cure, ...]] = {}
        self._has_sent_own = sent.request is request
        # While the caller's own request is out: what to do if it fails too.
        self._waiting: tuple[object, Attempt | Unhealed] | None = None
        self._own_error: Error | None = None

    @property
    def is_sending_own(self) -> bool:
        return self._waiting is not None

    def answer(
        self, text: str, is_denial: bool = False, may_send_own: Callable[[], bool] = lambda: False
    ) -> Json | Unhealed:
        """The request to send next, or why there is none. `is_denial` is for a 403."""
        if self._waiting:
            (key, found), self._waiting = self._waiting, None
            self._own_error = Error(text)
        else:
            key, found = self._find(Error(text), is_denial)
            is_last_chance = len(self._sent) >= MAX_RESENDS
            if (
                (is_last_chance or _needs_own(found, is_denial))
                and self._can_work()
                and may_send_own()
            ):
                self._has_sent_own, self._waiting = True, (key, found)
                self._sent.append(self.request)
                return self.request
        if isinstance(found, Unhealed):
            return found
        if len(self._sent) > MAX_RESENDS:
            return Unhealed("the resends ran out")
        self._in_use[key], self.outcome = found
        self._sent.append(found.outcome.request)
        return found.outcome.request

    def cures(self) -> list[Cure]:
        """What the call has shown, given that its last send succeeded."""
        if self._waiting:
            held_back = Fact("", HeldBack(frozenset(self._first.counts)))
            # A fork or a retry that shares the signed part needs the same treatment.
            draft = open_draft(self.request, self._plan)
            signed = (block.message for _, block in draft.find("reasoningContent"))
            shared = max(signed, default=draft.length - 1) + 1
            return [Cure("", frozenset([held_back]), Scope.CONVERSATION, shared)]
        acted = self.outcome.counts
        needed = (each for used in self._in_use.values() for each in used if each.rule in acted)
        cures = list(filter(None, map(self._as_far_as_shown, needed)))
        if () in self._in_use.values():  # the general rules were enough
            cures.append(Cure("", frozenset([Fact("")]), Scope.MODEL))
        return cures

    def draft_sent(self) -> Draft:
        return self.outcome.draft or open_draft(self.request, self._plan)

    def _as_far_as_shown(self, cure: Cure) -> Cure | None:
        """A signature may have been stale only because the guard changed what comes before it.

        Then the caller's own is valid, and the fact must spare requests that work as they are.
        """
        count, first = cure.shared_messages, self._first.request
        if count is None or self._start_of(first, count) == self._start_of(self.request, count):
            return cure
        error = self._own_error
        lasting = (RULES[name] for name in self.outcome.counts if RULES[name] not in PASSING)
        wordings = (wording for rule in lasting for wording in rule.errors if wording != ANY_ERROR)
        if error is None or any(error.match(wording) is not None for wording in wordings):
            return cure._replace(shared_messages=None)  # whatever continues it fails too
        return None

    def _start_of(self, request: Json, count: int) -> object:
        return self._plan.format.preamble(request), request["messages"][:count]

    def _can_work(self) -> bool:
        """Whether the caller's own request is still worth sending."""
        # The API model says nothing about the inside of an InvokeModel body.
        repaired = () if self._plan.format.is_opaque else self._first.counts
        return not (self._has_sent_own or any(RULES[name].is_forbidden for name in repaired))

    def _find(self, error: Error, is_denial: bool) -> tuple[object, Attempt | Unhealed]:
        key: object = None
        try:
            matches = self._matches(error, is_denial)
            # The same wording with another path or number is another error: there was progress.
            key = (error.path, *((wording, captured) for _, wording, captured in matches))
            if key not in self._untried:
                self._untried[key] = self._attempts(self._plan, key, error, matches, is_denial)
            if attempt := next(self._untried[key], None):
                return key, attempt
            for name in self._plan.timings:
                if name in self._plan.rules_on:
                    continue
                if any(self._attempts(self._plan.turning_on(name), key, error, matches, is_denial)):
                    return key, Unhealed(f"the rule {name} answers it, but is off", name)
        except (Malformed, RecursionError):
            pass
        return key, Unhealed("no rule answers it")

    def _matches(self, error: Error, is_denial: bool) -> list[Match]:
        """An error can quote a key or a setting, so words that stand there are no evidence."""
        settings = without(self.request, "messages", "system")
        quotable = [*texts_in(self.request, keys_only=True), *texts_in(settings)]
        return [
            (rule, wording, captured)
            for rule in map(RULES.__getitem__, self._plan.timings)
            for wording in rule.errors
            if not (is_denial and wording == ANY_ERROR)
            and (captured := error.match(wording)) is not None
            and not is_held(wording, set(quotable))
        ]

    def _attempts(
        self, plan: Plan, key: object, error: Error, matches: list[Match], is_denial: bool
    ) -> Iterator[Attempt]:
        """Each answer in place of the one before it, so that a success shows what was needed."""
        sent, tried = copy(self.draft_sent()), []
        sent.rules_on = plan.rules_on
        for rule, wording, captured in matches:
            if rule.name not in plan.rules_on:
                continue
            earlier = [fact.value for fact in self._facts(key) if fact.rule == rule.name]
            # A chat that quotes its own error must still be cured, but it speaks only for itself.
            may_be_echo = is_held(wording, texts_in(self.request))
            for answer in rule.answers(wording, Rejection(error, captured, sent, earlier)):
                facts = frozenset(Fact(rule.name, value) for value in answer.facts or (None,))
                # A 403 is about the caller, whatever it says.
                scope = Scope.CLIENT if is_denial and answer.scope is Scope.MODEL else answer.scope
                scope = Scope.CONVERSATION if may_be_echo else scope
                cure = Cure(rule.name, facts, scope, answer.shared_messages)
                if not answer.facts and rule.assumes is None:
                    continue
                attempt = self._try(plan, key, (cure,))
                if attempt and rule.name in attempt.outcome.counts:
                    tried.append(cure)
                    yield attempt
        if len(tried) > 2:  # nothing shows which of so many were needed
            tried = [each._replace(scope=Scope.CONVERSATION) for each in tried]
        if len(tried) > 1 and (attempt := self._try(plan, key, tuple(tried))):
            yield attempt
        # A body that went out unread gets the general rules, whatever the error.
        if not (tried or is_denial) and (attempt := self._try(plan, key, ())):
            yield attempt

    def _facts(self, but_for: object) -> set[Fact]:
        in_use = (used for key, used in self._in_use.items() if key != but_for)
        return {fact for used in in_use for cure in used for fact in cure.facts}

    def _try(self, plan: Plan, key: object, cures: tuple[Cure, ...]) -> Attempt | None:
        plan = plan.knowing(self._facts(key).union(*(each.facts for each in cures)))
        outcome = repair_request(self.request, plan, self._deep)
        is_new = outcome.request is not self.request and outcome.request not in self._sent
        return Attempt(cures, outcome) if is_new else None


def _needs_own(found: Attempt | Unhealed, is_denial: bool) -> bool:
    """Never worse: the guard's own changes may be all that is wrong."""
    if isinstance(found, Unhealed):
        return not is_denial
    return any(RULES[each.rule].risks_reasoning for each in found.cures)
