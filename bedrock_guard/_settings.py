"""The options of install() and attach(), with the environment laid over them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ._engine import Repair
from ._plan import Plan, checked_timing, plan_for
from ._startup import switch, warn_once

RULES_VARIABLE = "BEDROCK_GUARD_RULES"


@dataclass(frozen=True, slots=True)
class Report:
    """What `on_repair` gets for a call that needed repairs. `applied` is false in report mode."""

    operation: str
    model_id: str
    repairs: tuple[Repair, ...]
    applied: bool


OnRepair = Callable[[Report], object]


@dataclass(frozen=True, slots=True)
class Settings:
    applies: bool
    plan: Plan
    on_repair: OnRepair | None


def settings_for(
    mode: str, rules: Mapping[str, str] | None, on_repair: OnRepair | None
) -> Settings:
    if mode not in ("repair", "report"):
        raise ValueError(f"unknown mode {mode!r}; the modes are 'repair' and 'report'")
    if on_repair is not None and not callable(on_repair):
        raise TypeError(f"on_repair must be callable, not {type(on_repair).__name__}")
    plan = plan_for({} if rules is None else rules)
    if overrides := rules_from_environment():
        plan = plan_for({**plan.timings, **overrides})
    return Settings(mode == "repair" and switch() != "report", plan, on_repair)


def rules_from_environment() -> dict[str, str]:
    rules: dict[str, str] = {}
    problems = []
    for entry in os.environ.get(RULES_VARIABLE, "").lower().split(","):
        name, _, timing = (part.strip() for part in entry.partition("="))
        if name or timing:
            try:
                rules[name] = checked_timing(name, timing)
            except ValueError as error:
                problems.append(str(error))
    if problems:
        warn_once(f"ignoring part of {RULES_VARIABLE}: {'. '.join(problems)}")
    return rules
