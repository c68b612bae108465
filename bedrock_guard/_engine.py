"""Runs the rules on a request. Pure: no AWS, no botocore, no state."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ._plan import DEFAULT_PLAN, Lessons, Plan, plan_for
from ._request.blocks import Json, Malformed
from ._request.draft import Draft
from ._request.scan import survey
from ._rules import IN_ORDER
from ._rules.rule import Facts, Hopeless, Rule


@dataclass(frozen=True, slots=True)
class Repair:
    """One change: its rule, its path in the caller's request, and what was done."""

    rule: str
    path: str
    detail: str


class Repaired(NamedTuple):
    request: Json
    repairs: tuple[Repair, ...]


class Outcome(NamedTuple):
    request: Json
    repairs: tuple[Repair, ...] = ()
    real_names: Mapping[str, str] = {}  # by alias
    left_to_fail: tuple[Repair, ...] = ()


class Answer(NamedTuple):
    """One way to answer a rejection."""

    rule: Rule
    wording: str
    lesson: Lessons
    plan: Plan
    outcome: Outcome

    @property
    def is_allowed(self) -> bool:
        return self.plan.timings[self.rule.name] != "off"


def repair(
    request: Json, *, rules: Mapping[str, str] | None = None, error: str | None = None
) -> Repaired:
    """Repair the keyword arguments of `client.converse`, without changing them.

    With nothing to repair, the result holds the very object passed in. Given `error`, the text of
    a rejection, the rule that answers it is applied too.
    """
    if not isinstance(request, dict):
        raise TypeError(
            "request must be a dict of the keyword arguments of client.converse, "
            f"not {type(request).__name__}"
        )
    plan = DEFAULT_PLAN if rules is None else plan_for(rules)
    outcome = mend(request, plan)
    if error is not None and (answer := best_answer(request, plan, outcome, str(error))):
        outcome = answer.outcome if answer.is_allowed else outcome
    return Repaired(outcome.request, outcome.repairs)


def mend(request: Json, plan: Plan, may_alias: bool = False) -> Outcome:
    """The general rules once, in order, and again after each model-specific rule that acts."""
    marks = survey(request)
    if not (marks or plan.model_specific):
        return Outcome(request)
    repairs: list[Repair] = []
    try:
        draft = Draft(request, marks, may_alias)
        _apply_general(draft, plan, repairs)
        for rule, facts in plan.model_specific:
            if _apply(draft, rule, facts, repairs):
                _apply_general(draft, plan, repairs)
        if repairs:
            request = draft.finish()
    except Hopeless:
        repairs = []
    except (Malformed, RecursionError):  # the second is a value that holds itself
        return Outcome(request)
    left = [Repair(rule, path, why) for path, (rule, why) in draft.left_to_fail.items()]
    return Outcome(request, tuple(repairs), draft.real_names if repairs else {}, tuple(left))


def _apply_general(draft: Draft, plan: Plan, repairs: list[Repair]) -> None:
    signs = draft.marks.keys()
    for rule, facts in plan.general:
        if not signs.isdisjoint(rule.suspects):
            _apply(draft, rule, facts, repairs)


def _apply(draft: Draft, rule: Rule, facts: Facts, repairs: list[Repair]) -> bool:
    turns = draft.holding(*rule.holding) if rule.holding else draft.suspects(rule.suspects)
    count = len(repairs)
    for path, detail in rule.fix(draft, turns, facts):
        repairs.append(Repair(rule.name, path, detail))
    return len(repairs) > count


def best_answer(
    request: Json, plan: Plan, rejected: Outcome, error: str, may_alias: bool = False
) -> Answer | None:
    """The first rule that answers the error and changes the request.

    Failing that, one that is off and would, so that the caller can say how to turn it on.
    """
    switched_off = None
    for rule, wording, lesson in _lessons_in(error, rejected.request):
        wiser = plan.knowing(lesson)
        outcome = mend(request, wiser, may_alias)
        if outcome.repairs and outcome.request != rejected.request:
            answer = Answer(rule, wording, lesson, wiser, outcome)
            if answer.is_allowed:
                return answer
            switched_off = switched_off or answer
    return switched_off


def _lessons_in(error: str, rejected: Json) -> Iterator[tuple[Rule, str, Lessons]]:
    try:
        draft = Draft(rejected, {})
        for rule in IN_ORDER:
            for wording, facts in rule.taught_by(error, draft):
                yield rule, wording, {rule.name: dict.fromkeys(facts)}
    except Malformed:
        return
