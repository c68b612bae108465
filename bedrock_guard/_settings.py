"""The options of install() and attach(), with the environment laid over them."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ._engine import Repair
from ._formats.anthropic import ANTHROPIC
from ._formats.converse import CONVERSE
from ._plan import Plan, checked_options, checked_timing
from ._request.format import Format, Timing
from ._switch import switch, warn_once

RULES_VARIABLE = "BEDROCK_GUARD_RULES"


@dataclass(frozen=True, slots=True)
class Report:
    """What `on_repair` gets for a call that needed repairs."""

    operation: str
    model_id: str
    repairs: tuple[Repair, ...]
    applied: bool
    succeeded: bool = False
    sends: int = 0
    request_id: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)


OnRepair = Callable[[Report], object]


@dataclass(frozen=True, slots=True)
class Settings:
    applies: bool
    plans: Mapping[Format, Plan]
    on_repair: OnRepair | None


def settings_for(
    mode: str, rules: Mapping[str, str] | None, on_repair: OnRepair | None
) -> Settings:
    if mode not in ("repair", "report"):
        raise ValueError(f"unknown mode {mode!r}; the modes are 'repair' and 'report'")
    if on_repair is not None:
        _check_callback(on_repair)
    options = checked_options(rules) | rules_from_environment()
    plans = {format: Plan(format, options, is_offline=False) for format in (CONVERSE, ANTHROPIC)}
    return Settings(mode == "repair" and switch() != "report", plans, on_repair)


def _check_callback(on_repair: object) -> None:
    if not callable(on_repair):
        raise TypeError(f"on_repair must be callable, not {type(on_repair).__name__}")
    for function in (on_repair, type(on_repair).__call__):
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "on_repair must be a plain function, as nothing awaits it. "
                "To start a coroutine, call asyncio.create_task() from a plain one."
            )


def rules_from_environment() -> dict[str, Timing]:
    rules, problems = read_rules_variable()
    if problems:
        warn_once(f"ignoring part of {RULES_VARIABLE}: {'. '.join(problems)}")
    return rules


def read_rules_variable() -> tuple[dict[str, Timing], list[str]]:
    """The entries that are valid, and what is wrong with the others."""
    rules = {}
    problems = []
    for entry in os.environ.get(RULES_VARIABLE, "").lower().split(","):
        name, _, timing = (part.strip() for part in entry.partition("="))
        if name or timing:
            try:
                rules[name] = checked_timing(name, timing)
            except ValueError as error:
                problems.append(str(error))
    return rules, problems
