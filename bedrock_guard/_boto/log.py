"""The `bedrock_guard` logger. Nothing here writes request content."""

import logging
import sys
import traceback
from collections.abc import Iterable

from .._engine import Repair
from .lock import LOCK

MAX_WARNINGS_REMEMBERED = 4096

_logger = logging.getLogger("bedrock_guard")
_warned: dict[tuple[str, str], None] = {}


def repairs(found: Iterable[Repair], model_id: str, applied: bool) -> None:
    """A bad block is replayed on every turn, so only a rule's first repair is a warning."""
    debug = _logger.isEnabledFor(logging.DEBUG)
    note = "" if applied else "report mode, not applied: "
    for repair in found:
        if debug or (repair.rule, model_id) not in _warned:
            level = _level(repair.rule, model_id)
            line = "bedrock_guard: %s%s at %s: %s (model %r)"
            _logger.log(level, line, note, repair.rule, repair.path, repair.detail, model_id)


def rule_is_off(rule: str, model_id: str) -> None:
    _logger.log(
        _level(f"{rule} is off", model_id),
        "bedrock_guard: the rule %s answers this rejection, but is off. Turn it on with "
        "rules={%r: 'on-rejection'} or BEDROCK_GUARD_RULES=%s=on-rejection (model %r)",
        *(rule, rule, rule, model_id),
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


def _level(subject: str, model_id: str) -> int:
    with LOCK:
        if (subject, model_id) in _warned:
            return logging.DEBUG
        _warned[subject, model_id] = None
        if len(_warned) > MAX_WARNINGS_REMEMBERED:
            del _warned[next(iter(_warned))]
    return logging.WARNING
