"""Repairs a request with no client: `repair()`, and what the command line shares with it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ._engine.plan import Plan, Timings, checked_timings, plan_for
from ._engine.run import Outcome, repair_request
from ._formats.anthropic import ANTHROPIC, read_body, write_body
from ._formats.converse import CONVERSE
from ._healing.search import Unhealed
from ._healing.sends import Healing
from ._report import Repair
from ._request.history import history_in, in_the_shape_of, request_for
from ._request.values import Json
from ._rules.errors import Error


class Repaired(NamedTuple):
    request: Any  # in the shape that the caller gave
    repairs: tuple[Repair, ...]


def repair(
    request: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    rules: Mapping[str, str] | None = None,
    error: str | None = None,
) -> Repaired:
    """Repair the arguments of `converse` or `invoke_model`, or a bare history. Neither is changed.

    With nothing to repair, the result holds the very object passed in. Given `error`, the text of
    a rejection, the rule that answers it is applied too.
    """
    timings = () if rules is None else checked_timings(rules)
    given = request if type(request) is dict or not isinstance(request, Mapping) else dict(request)
    if (history := history_in(given)) is not None:
        repaired, repairs = _repair_converse(whole := request_for(history), timings, error)
        return Repaired(request if repaired is whole else in_the_shape_of(given, repaired), repairs)
    if not isinstance(given, dict):
        raise TypeError(
            "request must be a mapping of the keyword arguments of converse or invoke_model, or a "
            f"list of messages, not {type(request).__name__}"
        )
    if "body" in given:
        body, repairs = _repair_body(given["body"], timings, error)
        return Repaired(request if body is given["body"] else {**given, "body": body}, repairs)
    in_its_format = _repair_body if "anthropic_version" in given else _repair_converse
    repaired, repairs = in_its_format(given, timings, error)
    return Repaired(request if repaired is given else repaired, repairs)


def _repair_converse(
    request: Json, timings: Timings, error: str | None
) -> tuple[Json, tuple[Repair, ...]]:
    outcome, _ = examine(request, plan_for(CONVERSE, timings, True), error)
    return outcome.request, outcome.repairs() if outcome.changes else ()


def _repair_body(body: Any, timings: Timings, error: str | None) -> Repaired:
    parsed = body if isinstance(body, dict) else read_body(body)
    if parsed is None or not isinstance(parsed.get("messages"), list):
        return Repaired(body, ())
    outcome, _ = examine(parsed, plan_for(ANTHROPIC, timings, True), error)
    if outcome.has_changes:
        body = outcome.request if body is parsed else write_body(outcome.request, type(body))
    return Repaired(body, outcome.repairs())


def examine(request: Json, plan: Plan, error: str | None) -> tuple[Outcome, Unhealed | None]:
    outcome = repair_request(request, plan)
    if error is None:
        return outcome, None
    healing = Healing(request, plan, outcome, may_resend=False)
    answer = healing.next_request(Error(str(error)))
    return healing.outcome, answer if isinstance(answer, Unhealed) else None
