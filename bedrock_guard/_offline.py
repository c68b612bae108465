"""Repairs a request with no client: `repair()`, and what the command line shares with it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ._answers import Unhealed
from ._engine import Outcome, Repair, repair_request
from ._formats.anthropic import ANTHROPIC, is_anthropic_body, read_body, write_body
from ._formats.converse import CONVERSE
from ._healing import Healing
from ._plan import Plan, checked_timings, plan_for
from ._request.values import Json
from ._rules.errors import Error

_CONVERSE_PLAN = plan_for(CONVERSE, is_offline=True)


class Repaired(NamedTuple):
    request: Any  # whatever mapping type the caller uses
    repairs: tuple[Repair, ...]


def repair(
    request: Mapping[str, Any],
    *,
    rules: Mapping[str, str] | None = None,
    error: str | None = None,
) -> Repaired:
    """Repair the keyword arguments of `converse` or `invoke_model`, without changing them.

    With nothing to repair, the result holds the very object passed in. Given `error`, the text of
    a rejection, the rule that answers it is applied too.
    """
    if type(request) is not dict and not isinstance(request, Mapping):
        raise TypeError(
            "request must be a mapping of the keyword arguments of converse or invoke_model, "
            f"not {type(request).__name__}"
        )
    options = () if rules is None else checked_timings(rules)
    given = request if isinstance(request, dict) else dict(request)
    if "body" in given or "anthropic_version" in given:
        body = given.get("body", given)
        inner = body if isinstance(body, dict) else read_body(body)
        if inner is None or not is_anthropic_body({"anthropic_version": "", **inner}):
            return Repaired(request, ())
        outcome, _ = examine(inner, plan_for(ANTHROPIC, options, True), error)
        if outcome.request is not inner:
            new = outcome.request if body is inner else write_body(outcome.request, type(body))
            request = new if body is given else {**given, "body": new}
        return Repaired(request, outcome.repairs())
    outcome, _ = examine(
        given, plan_for(CONVERSE, options, True) if options else _CONVERSE_PLAN, error
    )
    if not outcome.changes:
        return Repaired(request, ())
    return Repaired(request if outcome.request is given else outcome.request, outcome.repairs())


def examine(request: Json, plan: Plan, error: str | None) -> tuple[Outcome, Unhealed | None]:
    outcome = repair_request(request, plan)
    if error is None:
        return outcome, None
    healing = Healing(request, plan, outcome, may_resend=False)
    answer = healing.answer(Error(str(error)))
    return healing.outcome, answer if isinstance(answer, Unhealed) else None
