"""Decides what to send after each rejection of one call."""

from collections.abc import Generator

from .._engine.plan import Flag, Plan, Run
from .._engine.run import Outcome, open_draft, repair_request
from .._request.blocks import Malformed
from .._request.history import is_bare_history
from .._request.values import Json
from .._rules.errors import Error, Source
from .._rules.order import RULES
from .._rules.plain_form import plain_form, subjects_to_try
from .._rules.reasoning import is_signed
from .._rules.rule import Scope
from .search import Candidate, ErrorKey, Lesson, Search, Unhealed, Why

MAX_RESENDS = 12

# Yields each request to send, and gets back its error. A success never comes back.
Sends = Generator[Json, Error, Unhealed]


class Healing:
    """The sends of one call, from the first to the last. "Own" means the caller's, unrepaired."""

    def __init__(self, request: Json, plan: Plan, first: Outcome, may_resend: bool) -> None:
        """`may_resend` is false in report mode and offline, which only ask what would come next."""
        self.request = request  # the caller's own
        self.plan = plan
        self.first_outcome = first  # the repair that the first send had
        self.outcome = first  # the latest repair
        self.own_error: Error | None = None  # once the caller's own request has failed
        self.has_guessed = False  # whether it met unknown words, or used the plain form
        self._may_resend = may_resend
        self._sent = [first.request]
        self._sends: Sends | None = None
        self.search = Search(request, plan, self._sent)

    @property
    def sending(self) -> Json:
        return self._sent[-1]

    @property
    def is_sending_own(self) -> bool:
        return self.sending is self.request

    @property
    def has_resent(self) -> bool:
        return len(self._sent) > 1

    def next_request(self, error: Error) -> Json | Unhealed:
        """The request to send next, or why there is none."""
        try:
            if self._sends is None:
                self._sends = self._heal(error)
                self._sent.append(next(self._sends))
            else:
                self._sent.append(self._sends.send(error))
        except StopIteration as end:
            unhealed: Unhealed = end.value
            return unhealed
        return self.sending

    def repeat_on(self, request: Json) -> Json:
        """Make the latest repairs on another version of the request, as a handler has remade it."""
        self.outcome = repair_request(request, self.plan.knowing(self.search.hints()))
        return self.outcome.request

    def close(self) -> None:
        """A paused generator and its owner hold each other, and so the request."""
        self._sends = None
        self.search.untried.clear()

    def _heal(self, error: Error) -> Sends:
        if self.is_sending_own:
            self.own_error = error
        if error.source is Source.BOTOCORE and (candidate := self._look_deep()):
            error = yield self._use(Source.BOTOCORE, candidate)
        if error.source is not Source.BOTOCORE:
            return (yield from self._answer_bedrock(error))
        if self._may_resend and not self.own_error:
            self.own_error = yield self.request
        return Unhealed(self.own_error or error, Why.NO_SAFE_REPAIR)

    def _answer_bedrock(self, error: Error) -> Sends:
        """For each error, send the candidate of a rule that knows it. If there is none, send the
        same request again, then the caller's own, and then the plain form, each where it may help.
        """
        before_plain_form: Unhealed | None = None
        while True:
            key, found = self.search.find(error)
            if isinstance(found, Unhealed) and found.is_unknown and not self.has_guessed:
                self.has_guessed = True
                if self._should_repeat(found):
                    error = yield self.outcome.request
                    continue
            if self._should_try_own(found):
                self.own_error = yield self.request  # if that fails too, carry on with `found`
            if isinstance(found, Unhealed):
                if not (candidate := self._plain_form(found)):
                    # Unknown words about the plain form mean less to the caller than the first.
                    is_obscure = found.is_unknown and found.error.may_be_about_form
                    return before_plain_form if before_plain_form and is_obscure else found
                self.has_guessed, before_plain_form = True, before_plain_form or found
                key, found = plain_form, candidate
            if len(self._sent) > MAX_RESENDS:
                return Unhealed(error, Why.OUT_OF_RESENDS)
            latest = yield self._use(key, found)
            # If botocore refused the candidate, it is still the earlier error that needs an answer.
            if latest.source is not Source.BOTOCORE:
                error = latest

    def _use(self, key: ErrorKey, candidate: Candidate) -> Json:
        self.search.in_use[key] = candidate.lessons
        self.outcome = candidate.outcome
        return self.outcome.request

    def _look_deep(self) -> Candidate | None:
        """botocore has refused the request. Scan it for stored values, such as a Decimal."""
        outcome = repair_request(self.request, self.plan.knowing([Flag.LOOK_DEEP]))
        lesson = Lesson(None, frozenset([Flag.LOOK_DEEP]), Scope.CALLER)
        # Not by equality, as Decimal(3) == 3.
        return Candidate((lesson,), outcome) if outcome.counts != self.outcome.counts else None

    def _should_try_own(self, found: Candidate | Unhealed) -> bool:
        """Never worse: the guard's own changes may be all that is wrong."""
        if self.own_error or not self._may_resend:
            return False
        # AWS's API model says nothing about the inside of an InvokeModel body.
        repaired = () if self.plan.format.is_anthropic else self.first_outcome.counts
        if any(RULES[name].is_forbidden for name in repaired):
            return False
        if len(self._sent) >= MAX_RESENDS:
            return True
        if isinstance(found, Unhealed):
            return found.error.source is Source.VALIDATION
        return any(each.rule and each.rule.risks_reasoning for each in found.lessons)

    # An error that no rule answers

    def _should_repeat(self, found: Unhealed) -> bool:
        """The error may be a passing one, and a reply to another shape spoils every signature."""
        if not (self._may_resend and self._subjects(found)) or len(self._sent) >= MAX_RESENDS:
            return False
        try:
            thoughts = open_draft(self.outcome.request, self.plan).find("reasoningContent")
        except Malformed:
            return False
        return any(is_signed(block) for _, block in thoughts)

    def _plain_form(self, found: Unhealed) -> Candidate | None:
        """Each error's subjects are added to those that earlier errors have named."""
        earlier = [lesson.hints for lesson in self.search.in_use.get(plain_form, ())]
        for subjects in self._subjects(found):
            hints = frozenset(Run(plain_form.name, each) for each in subjects)
            lesson = Lesson(plain_form, frozenset().union(hints, *earlier), Scope.CONVERSATION)
            if candidate := self.search.candidate(self.plan, plain_form, (lesson,)):
                return candidate
        return None

    def _subjects(self, found: Unhealed) -> list[set[str]]:
        """What the plain form may change, on each send in turn."""
        if found.rule_off or plain_form.name in self.plan.rules_off:
            return []
        if self.plan.is_offline:
            # A known error may be about the caller's own request, and cured already.
            # In a bare history, it may be about a call that has been left waiting.
            may_be_settled = self.outcome.has_changes or is_bare_history(self.request)
            if may_be_settled and not found.is_unknown:
                return []
        elif not self._may_resend:
            return []
        return subjects_to_try(found.error, self.request, is_known=not found.is_unknown)
