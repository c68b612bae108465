"""Runs the rules on a request. Pure: no AWS and no botocore."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._plan import Plan, Step
from ._request.blocks import Malformed
from ._request.draft import Draft
from ._request.values import Json
from ._rules.helpers.question import has_citations
from ._rules.rule import NotRepaired, Unrepairable, Where

# One rule's run: its name, and what it yielded.
Run = tuple[str, list[tuple[Where, str] | NotRepaired]]


@dataclass(frozen=True, slots=True)
class Repair:
    """One change: its rule, its path in the caller's request, and what was done."""

    rule: str
    path: str
    detail: str


class Outcome:
    """A repaired request. The records of what was done are made only if somebody asks."""

    __slots__ = ("draft", "request", "runs")

    def __init__(self, request: Json, draft: Draft | None = None, runs: Sequence[Run] = ()) -> None:
        self.request = request
        self.draft = draft
        self.runs = runs

    @property
    def has_changes(self) -> bool:
        return self.draft is not None and self.request is not self.draft.request

    @property
    def counts(self) -> dict[str, int]:
        """How many changes each rule made."""
        counts: dict[str, int] = {}
        for name, changes in self.runs:
            if count := list(map(type, changes)).count(tuple):
                counts[name] = counts.get(name, 0) + count
        return counts

    @property
    def real_names(self) -> Mapping[str, str]:
        """The caller's tool names, by alias."""
        return self.draft.real_names if self.draft else {}

    def repairs(self, prefix: str = "") -> tuple[Repair, ...]:
        return self._records(prefix, lambda change: type(change) is tuple or change.is_listed)

    def faults_left(self, listed: bool) -> tuple[Repair, ...]:
        """What was found and not repaired. `listed` includes those that `repairs` has too."""
        return self._records(
            "", lambda change: type(change) is not tuple and (listed or not change.is_listed)
        )

    def _records(self, prefix: str, is_wanted: Callable[[Any], bool]) -> tuple[Repair, ...]:
        records, left = [], set()
        for name, changes in self.runs:
            for change in filter(is_wanted, changes):
                where = change[0]
                path = where if isinstance(where, str) else where.path
                record = Repair(name, prefix + path, change[1])
                if type(change) is not tuple:  # each pass finds it again
                    if record in left:
                        continue
                    left.add(record)
                records.append(record)
        return tuple(records)


def open_draft(request: Json, plan: Plan) -> Draft:
    draft = Draft(request, plan.format, *plan.format.scan(request, plan.looks_deep))
    draft.is_offline, draft.rules_off = plan.is_offline, plan.rules_off
    return draft


def repair_request(request: Json, plan: Plan) -> Outcome:
    view, flags = plan.format.scan(request, plan.looks_deep)
    if plan.flags is not None and plan.flags.isdisjoint(flags):
        return Outcome(request)
    try:
        return run_rules(Draft(request, plan.format, view, flags), plan)
    except Malformed:
        return Outcome(request)


def run_rules(draft: Draft, plan: Plan) -> Outcome:
    """The general rules once, in order, and again after each model-specific rule that acts."""
    draft.is_offline, draft.rules_off = plan.is_offline, plan.rules_off
    runs: list[Run] = []
    try:
        _run_each(draft, plan.general, runs)
        for step in plan.model_specific:
            count = len(runs)
            _run_each(draft, (step,), runs)
            if len(runs) > count:
                _run_each(draft, plan.general, runs)
        if runs:
            _check_citations(draft, runs)
        return Outcome(draft.finish() if runs else draft.request, draft, runs)
    except Unrepairable as found:
        rule, path, why = found.args
        return Outcome(draft.request, None, [(rule, [NotRepaired(path, f"not repaired: {why}")])])
    except (Malformed, RecursionError):  # the second is a value that holds itself
        return Outcome(draft.request)


def _run_each(draft: Draft, steps: Sequence[Step], runs: list[Run]) -> None:
    raised = draft.flags
    for rule, facts, flags in steps:
        if flags is not None and flags.isdisjoint(raised):
            continue
        if changes := list(rule.fix(draft, facts)):
            runs.append((rule.name, changes))
            draft.settle()


def _check_citations(draft: Draft, runs: list[Run]) -> None:
    """Replies name a document by its number, so no rule may change which one that is."""
    sent = [block.path for _, block in draft.find("document")]
    given = Draft(draft.request, draft.format, *draft.format.scan(draft.request, True))
    if sent != [block.path for _, block in given.find("document")] and has_citations(given):
        raise Unrepairable(runs[-1][0], "messages", "cited documents would change their numbers")
