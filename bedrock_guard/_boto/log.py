"""The `bedrock_guard` logger. Nothing here writes request content, or an error's text."""

import logging
import sys
import traceback
from collections import Counter
from collections.abc import Sequence

from .. import __version__
from .._engine import Outcome
from .._healing import Unhealed
from .._recent import LOCK, Recent
from .._settings import RULES_VARIABLE, Report
from .._switch import switch

MAX_WARNINGS_REMEMBERED = 4096

_logger = logging.getLogger("bedrock_guard")
_warned: Recent[tuple[str, str], bool] = Recent(MAX_WARNINGS_REMEMBERED)
_unsaid: list[str] = []


def switched_on(where: str, applies: bool) -> None:
    line = f"bedrock_guard: version {__version__} is on {where}"
    line = line if applies else f"{line}, in report mode"
    _logger.info(line)
    # BEDROCK_GUARD acts on the import of botocore, before most programs set up their logging.
    is_early = switch() != "unset" and not _logger.isEnabledFor(logging.INFO)
    _unsaid[:] = [line] * is_early


def say_it_is_on() -> None:
    """At a client's first call, if nobody was listening before."""
    with LOCK:
        lines, _unsaid[:] = _unsaid[:], []
    for line in lines:
        _logger.info(line)


def is_wanted(outcomes: Sequence[Outcome], model_id: str) -> bool:
    """Whether `repaired` would write anything. A report takes time to make."""
    for outcome in outcomes:
        for rule, _ in outcome.runs:
            if not _warned.get((rule, model_id)):
                return True
    return _logger.isEnabledFor(logging.INFO)


def repaired(report: Report, applies: bool) -> None:
    """A bad block is replayed on every turn, so only a rule's first repair is a warning."""
    model_id, is_verbose = report.model_id, _logger.isEnabledFor(logging.DEBUG)
    note = "" if applies else "report mode, not applied: "
    for repair in report.repairs:
        if is_verbose or not _warned.get((repair.rule, model_id)):
            line = "bedrock_guard: %s%s at %s: %s (model %r)"
            level = _level(repair.rule, model_id)
            _logger.log(level, line, note, repair.rule, repair.path, repair.detail, model_id)
    if not _logger.isEnabledFor(logging.INFO):
        return
    counts = dict(Counter(repair.rule for repair in report.repairs))
    outcome = "succeeded" if report.succeeded else "failed"
    _logger.info(
        "bedrock_guard: %s %s, repairs %s: %s (request id %s, sends %d, model %r)",
        *(report.operation, outcome, "applied" if report.applied else "not applied"),
        " ".join(f"{rule}={count}" for rule, count in counts.items()),
        *(report.request_id, report.sends, model_id),
        extra={
            "guard_operation": report.operation,
            "guard_model_id": model_id,
            "guard_request_id": report.request_id,
            "guard_outcome": outcome,
            "guard_applied": report.applied,
            "guard_sends": report.sends,
            "guard_rules": counts,
        },
    )


def unhealed(found: Unhealed, path: str | None, model_id: str, request_id: str | None) -> None:
    why = found.why
    if rule := found.rule_off:
        why += (
            f". Turn it on with rules={{{rule!r}: 'on-rejection'}} "
            f"or {RULES_VARIABLE}={rule}=on-rejection"
        )
    if path:
        why += f". The block that the error names is {path} in your own request"
    _logger.warning(
        "bedrock_guard: a rejection was not healed: %s (request id %s, model %r)",
        *(why, request_id, model_id),
        extra={"guard_model_id": model_id, "guard_request_id": request_id},
    )


def failure(what: str) -> None:
    """Log the exception being handled: its type and frames, as its message may quote content."""
    kind, _, trace = sys.exc_info()
    frames = "".join(
        f'\n  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
        for frame, line in traceback.walk_tb(trace)
    )
    _logger.error("bedrock_guard: %s: %s%s", what, kind and kind.__name__, frames)


def forget() -> None:
    _warned.clear()
    _unsaid.clear()


def _level(rule: str, model_id: str) -> int:
    with LOCK:
        if _warned.get((rule, model_id)):
            return logging.DEBUG
        _warned.put((rule, model_id), True)
    return logging.WARNING
