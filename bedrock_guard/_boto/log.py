"""Reports and the `bedrock_guard` logger. Neither holds request content, or an error's text."""

import json
import logging
import sys
import traceback
from collections import Counter
from collections.abc import Iterable
from typing import Any

from .._engine.run import Outcome
from .._healing.search import Unhealed
from .._healing.sends import Healing
from .._report import Report
from .._request.values import dig
from .._rules.errors import Source, callers_path
from .._shared import LOCK, Recent
from .._switch import CLEARERS
from .call import Call

MAX_WARNINGS_REMEMBERED = 4096
_PATHS_SHOWN = 3
_PLEASE_REPORT = (
    ". No rule could answer Bedrock's error. Please report the error's text, which botocore logs "
    "at DEBUG"
)

_logger = logging.getLogger("bedrock_guard")
_warned: Recent[tuple[str, str], bool] = Recent(MAX_WARNINGS_REMEMBERED)  # by rule and model
CLEARERS.append(_warned.clear)


def report(call: Call) -> None:
    """Log a call's repairs, and tell the callback. This raises nothing."""
    healing, on_repair = call.healing, call.options.on_repair
    try:
        if not (healing and healing.outcome.has_changes and _is_wanted(call, healing)):
            return
        made = _report_of(call, healing, succeeded=call.result.error is None)
        call.is_reported = True
        _log_the_call(call, made)
    except Exception:
        failure("could not report a call")
        return
    try:
        if on_repair is not None:
            on_repair(made)
    except Exception:
        failure("the on_repair callback raised")


def unhealed(call: Call, found: Unhealed) -> None:
    outcome, why = call.healing.outcome if call.healing else Outcome({}), found.in_words
    if found.error.source is not Source.VALIDATION and not found.rule_off:
        return
    if call.options.only_reports and outcome.has_changes:
        return  # the repairs might have cured it
    if outcome.draft and (path := callers_path(found.error, outcome.draft)):
        why += f". The block that the error names is {_prefix(call)}{path} in your own request"
    _logger.log(
        # Frameworks count tokens to find out whether a model can, and carry on if not.
        logging.INFO if call.name == "CountTokens" else logging.WARNING,
        "bedrock_guard: a rejection was not healed: %s (request id %s, model %r)",
        *(why, call.request_id, call.model_id),
        extra={**_attributes(call), "guard_reason": found.why.value},
    )


def failure(what: str) -> None:
    """Log the exception being handled: its type and frames, as its message may quote content."""
    kind, _, trace = sys.exc_info()
    frames = "".join(
        f'\n  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
        for frame, line in traceback.walk_tb(trace)
    )
    _logger.error("bedrock_guard: %s: %s%s", what, kind and kind.__name__, frames)


def _is_wanted(call: Call, healing: Healing) -> bool:
    """A report takes time to make, and a bad block is replayed on every turn."""
    if call.options.on_repair is not None or _logger.isEnabledFor(_level_of(call)):
        return True
    return not all(_warned.get((rule, call.model_id)) for rule in healing.outcome.counts)


def _report_of(call: Call, healing: Healing, succeeded: bool) -> Report:
    was_sent = call.sends > 0 and not call.options.only_reports
    return Report(
        call.name,
        call.model_id,
        healing.outcome.repairs(_prefix(call)),
        applied=was_sent and not (succeeded and healing.is_sending_own),
        succeeded=succeeded,
        sends=call.sends,
        request_id=call.request_id,
        metadata=_metadata(call),
    )


def _log_the_call(call: Call, report: Report) -> None:
    counts = dict(Counter(repair.rule for repair in report.repairs))
    outcome = "succeeded" if report.succeeded else "failed"
    new = sum(repair.is_new for repair in report.repairs)
    _logger.log(
        logging.WARNING if _note_first_use(counts, call.model_id) else _level_of(call),
        "bedrock_guard: %s %s, repairs %s: %s, %d new, at %s (request id %s, sends %d, model %r)%s",
        *(report.operation, outcome, "applied" if report.applied else "not applied"),
        *(" ".join(f"{rule}={count}" for rule, count in counts.items()), new, _paths(report)),
        *(report.request_id, report.sends, report.model_id),
        _PLEASE_REPORT if report.succeeded and "plain-form" in counts else "",
        extra={
            **_attributes(call),
            "guard_outcome": outcome,
            "guard_applied": report.applied,
            "guard_sends": report.sends,
            "guard_rejected_first": bool(call.rejected_by),
            "guard_rules": counts,
            "guard_new": new,
        },
    )


def _note_first_use(rules: Iterable[str], model_id: str) -> bool:
    """Whether any of these rules acts for this model for the first time."""
    with LOCK:
        unseen = [(rule, model_id) for rule in rules if not _warned.get((rule, model_id))]
        for each in unseen:
            _warned.put(each, True)
    return bool(unseen)


def _paths(report: Report) -> str:
    """The first few, with the new ones ahead."""
    repairs = sorted(report.repairs, key=lambda repair: not repair.is_new)
    paths = list(dict.fromkeys(repair.path for repair in repairs))
    more = len(paths) - _PATHS_SHOWN
    return " ".join(paths[:_PATHS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _level_of(call: Call) -> int:
    """Report mode must show every faulty call, with no logging set up."""
    return logging.WARNING if call.options.only_reports else logging.INFO


def _attributes(call: Call) -> dict[str, object]:
    return {
        "guard_operation": call.name,
        "guard_model_id": call.model_id,
        "guard_request_id": call.request_id,
        "guard_metadata": _metadata(call),
    }


def _prefix(call: Call) -> str:
    """Paths point into the parameters, or else into the body."""
    return "" if call.operation.is_body else "".join(f"{key}." for key in call.operation.keys)


def _metadata(call: Call) -> dict[str, str]:
    """The call's `requestMetadata`, which InvokeModel takes as JSON text."""
    metadata: Any = dig(call.first_params, "requestMetadata")
    try:
        return dict(json.loads(metadata) if isinstance(metadata, str) else metadata or {})
    except (TypeError, ValueError, RecursionError):
        return {}
