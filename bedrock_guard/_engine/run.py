"""Runs the rules on a request."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._report import Repair
from .._request.blocks import ASSISTANT, Malformed, message_in
from .._request.draft import Draft
from .._request.files import CITABLE
from .._request.values import Json
from .._rules.helpers.question import drops_stale_blocks, has_citations
from .._rules.rule import NotRepaired, Unrepairable, Where
from .plan import Flag, Plan, Step

# A rule's name, and what it yielded.
Change = tuple[str, tuple[Where, str] | NotRepaired]


class Outcome(NamedTuple):
    """A repaired request. The records of what was done are made only if somebody asks."""

    request: Json
    draft: Draft | None = None
    changes: Sequence[Change] = ()

    @property
    def has_changes(self) -> bool:
        return self.draft is not None and self.request is not self.draft.request

    @property
    def counts(self) -> Counter[str]:
        """How many changes each rule made."""
        return Counter(name for name, made in self.changes if not isinstance(made, NotRepaired))

    @property
    def real_names(self) -> Mapping[str, str]:
        """The caller's tool names, by alias."""
        return self.draft.real_names if self.draft else {}

    def repairs(self, prefix: str = "") -> tuple[Repair, ...]:
        first_new = _first_new_message(self.draft) if self.draft else 0
        return tuple(
            Repair(name, prefix + path, made[1], is_new=message_in(path) >= first_new)
            for name, made in self.changes
            if not isinstance(made, NotRepaired) or made.is_listed
            if (path := _path_of(made[0]))
        )

    def faults_left(self, listed: bool) -> tuple[Repair, ...]:
        """What was found and not repaired. `listed` includes those that `repairs` has too."""
        return tuple(
            Repair(name, _path_of(made.where), made.detail)
            for name, made in self.changes
            if isinstance(made, NotRepaired) and (listed or not made.is_listed)
        )


def _path_of(where: Where) -> str:
    return where if isinstance(where, str) else where.path


def _first_new_message(draft: Draft) -> int:
    """The last reply, and all that follows it, has been in no earlier request."""
    for index in reversed(range(draft.length)):
        if draft.role_at(index) == ASSISTANT:
            return index
    return 0


def repair_request(request: Json, plan: Plan) -> Outcome:
    view, doubts = plan.format.scan(request, plan.looks_deep)
    return repair_scanned(request, plan, view, doubts)


def repair_scanned(request: Json, plan: Plan, view: object, doubts: set[int]) -> Outcome:
    """The general rules once, in order, and again after each model-specific rule that acts."""
    if not (doubts or plan.has_work):
        return Outcome(request)
    changes: list[Change] = []
    try:
        draft = new_draft(request, plan, view, doubts)
        if drops_stale_blocks(draft):
            plan = plan.knowing([Flag.DROPS_BLOCKS])
        sound = _run(draft, plan, plan.general, changes, None)
        for step in plan.model_specific:
            count = len(changes)
            sound = _run(draft, plan, [step], changes, sound)
            if len(changes) > count:
                sound = _run(draft, plan, plan.general, changes, sound)
        if changes and draft.citable:
            _check_citations(draft, changes)
        draft.sees_only_open = False
        return Outcome((sound or draft.finish()) if changes else request, draft, changes)
    except Unrepairable as found:
        rule, path, why = found.args
        return Outcome(request, None, [(rule, NotRepaired(path, f"not repaired: {why}"))])
    except (Malformed, RecursionError):  # the second is a value that holds itself
        return Outcome(request)


def open_draft(request: Json, plan: Plan) -> Draft:
    """For reading a request as it stands, with no rule run on it."""
    return new_draft(request, plan, *plan.format.scan(request, plan.looks_deep))


def new_draft(request: Json, plan: Plan, view: object, doubts: set[int]) -> Draft:
    draft = Draft(request, plan.format, view, doubts)
    draft.is_offline, draft.rules_off = plan.is_offline, plan.rules_off
    return draft


def _run(
    draft: Draft, plan: Plan, steps: Iterable[Step], changes: list[Change], sound: Json | None
) -> Json | None:
    """`sound` is the finished draft, for as long as a new scan has found no doubt in it.

    That spares most general rules. It is returned as these steps leave it.
    """
    worth_a_scan = 8 + draft.length // 8  # changes; after so many, it is cheaper than the rules
    for rule, facts, sees_only_open in steps:
        # A rule with `kinds` runs even on a sound draft, as writing one hides a stray cache point.
        has_no_work = draft.kinds.isdisjoint(rule.kinds) if rule.kinds else sound
        if has_no_work and sees_only_open:
            continue
        draft.sees_only_open = sees_only_open
        count = 0
        for made in rule.fix(draft, facts):
            # Each pass of the general rules finds again what they leave.
            if not (isinstance(made, NotRepaired) and (rule.name, made) in changes):
                changes.append((rule.name, made))
                count += 1
        if count:
            sound = _finished_if_sound(draft, plan) if count > worth_a_scan else None
    return sound


def _finished_if_sound(draft: Draft, plan: Plan) -> Json | None:
    _, doubts = plan.format.scan(finished := draft.finish(), plan.looks_deep)
    return None if doubts else finished


def _check_citations(draft: Draft, changes: list[Change]) -> None:
    """Replies name a source by its number, so no rule may change which one that is."""
    draft.sees_only_open = True
    for kind in CITABLE:
        given = [block for block in draft.citable if block.kind == kind]
        sent = [block for _, block in draft.find(kind, any_role=True)]
        if sent != sorted(given, key=lambda block: block.message) and has_citations(draft, kind):
            raise Unrepairable(
                changes[-1][0], "messages", "cited sources would change their numbers"
            )
