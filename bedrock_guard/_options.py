"""The options that a call runs under. The switches in `_api` set them, and `_boto` reads them."""

import inspect
import logging
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from . import __version__
from ._switch import CLEARERS, RULES_VARIABLE, switch

if TYPE_CHECKING:
    from ._report import Report

SERVICE = "bedrock-runtime"

Mode = Literal["repair", "report"]
OnRepair = Callable[["Report"], object]


class Options(NamedTuple):
    """What install() or attach() was given, and what the variables said at that time."""

    mode: Mode | None
    rules: tuple[tuple[str, str], ...]
    on_repair: OnRepair | None
    rules_variable: str

    @property
    def only_reports(self) -> bool:
        return self.mode == "report"

    @property
    def sets_rules(self) -> bool:
        return bool(self.rules or self.rules_variable)

    def over(self, base: "Options") -> "Options":
        on_repair = base.on_repair if self.on_repair is None else self.on_repair
        rules = (*base.rules, *self.rules)
        return Options(self.mode or base.mode, rules, on_repair, self.rules_variable)


installed: Options | None = None
is_decided = False  # once the guard is installed or uninstalled, the environment leaves it so
unsaid: list[str] = []  # a log line that waits for the first call
CLEARERS.append(unsaid.clear)


def checked(
    mode: Mode | None, rules: Mapping[str, str] | None, on_repair: OnRepair | None
) -> Options:
    if mode not in ("repair", "report", None):
        raise ValueError(f"unknown mode {mode!r}; the modes are 'repair' and 'report'")
    if on_repair is not None:
        _check_callback(on_repair)
    pairs: tuple[tuple[str, str], ...] = ()
    if rules is not None:
        from ._engine.plan import checked_timings

        pairs = checked_timings(rules)
    mode = "report" if switch() == "report" else mode
    return Options(mode, pairs, on_repair, os.environ.get(RULES_VARIABLE, ""))


def _check_callback(on_repair: object) -> None:
    if not callable(on_repair):
        raise TypeError(f"on_repair must be callable, not {type(on_repair).__name__}")
    for function in (on_repair, type(on_repair).__call__):
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "on_repair must be a plain function, as nothing awaits it. "
                "To start a coroutine, call asyncio.create_task() from a plain one."
            )


def say_it_is_on(where: str, options: Options) -> None:
    logger = logging.getLogger("bedrock_guard")
    line = f"bedrock_guard: version {__version__} is on {where}"
    line = f"{line}, in report mode" if options.only_reports else line
    logger.info(line)
    # BEDROCK_GUARD acts on the import of botocore, before most programs set up their logging.
    is_early = switch() != "unset" and not logger.isEnabledFor(logging.INFO)
    unsaid[:] = [line] if is_early else []


say_once_it_is_on = cache(say_it_is_on)  # some programs make a client for each call


def log_what_is_unsaid() -> None:
    lines, unsaid[:] = unsaid[:], []
    for line in lines:
        logging.getLogger("bedrock_guard").info(line)
