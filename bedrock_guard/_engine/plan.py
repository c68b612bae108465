"""Which rules run on a request, and with what facts."""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple, cast, get_args

from .._request.format import Format
from .._rules.order import RULES
from .._rules.plain_form import rules_for
from .._rules.rule import Facts, Rule, Timing
from .._switch import RULES_VARIABLE, warn_once

Timings = tuple[tuple[str, str], ...]  # rules' names, each with when it runs; a later one wins


class Run(NamedTuple):
    """Run this rule, and give it this fact, if any."""

    rule: str
    fact: Any = None


class HoldBack(NamedTuple):
    """This rule waits for a rejection, whatever its timing."""

    rule: str


class Flag(Enum):
    LOOK_DEEP = auto()  # botocore refuses this caller's stored values, so scan for those too
    READ_BODIES = auto()  # InvokeModel bodies need the general rules
    DROPS_BLOCKS = auto()  # any change to this history costs its reasoning, with no error


# What a plan can be told, beyond the user's options. Most hints come from rejections.
Hint = Run | HoldBack | Flag

# The general rules that also change requests which some models accept.
_MAY_BE_NEEDLESS = ("leading-assistant", "blank-text", "empty-tool-result")


class Step(NamedTuple):
    """One rule, as a plan runs it."""

    rule: Rule
    facts: Facts
    sees_only_open: bool  # only the messages that the scan doubts, and any opened since


class Plan:
    """The rules that run on a request of one format, given the options and some hints."""

    def __init__(
        self,
        format: Format,
        chosen: Mapping[str, str],
        is_offline: bool,
        hints: frozenset[Hint] = frozenset(),
    ) -> None:
        self.format = format
        self.chosen = chosen  # the timings that the user has set, by rule
        self.is_offline = is_offline
        self.hints = hints
        self.timings = {
            rule.name: chosen.get(rule.name, usual)
            for rule in RULES.values()
            if (usual := rule.timing_in(format))
        }
        self.rules_off = [name for name, timing in self.timings.items() if timing == "off"]
        self.looks_deep = is_offline or Flag.LOOK_DEEP in hints
        steps = list(self._steps())
        self.general = [step for step in steps if step.rule.is_general]
        self.model_specific = [step for step in steps if not step.rule.is_general]
        # Whether a rule may find work where the scan doubts nothing.
        self.has_work = not all(step.sees_only_open for step in steps)

    def knowing(self, hints: Iterable[Hint]) -> "Plan":
        return _knowing(self, frozenset(hints))

    def turning_on(self, name: str) -> "Plan":
        return Plan(self.format, {**self.chosen, name: "on-rejection"}, self.is_offline, self.hints)

    def _steps(self) -> Iterable[Step]:
        called_for = self._rules_called_for()
        for name, timing in self.timings.items():
            rule = RULES[name]
            is_always = timing == "always" and not self._waits(rule)
            if timing == "off" or not (is_always or name in called_for):
                continue
            assumed = self._assumed(rule) if is_always else ()
            facts = frozenset({*called_for.get(name, ()), *assumed} - {None})
            # The scan knows the faults of the rules that need no rejection. After one, it may not.
            is_scanned_for = rule.is_general or rule.timing_in(self.format) == "always"
            yield Step(rule, facts, is_scanned_for and name not in called_for)

    def _rules_called_for(self) -> dict[str, set[Any]]:
        """Those that the hints name, each with its facts."""
        found: dict[str, set[Any]] = {}
        for hint in self.hints:
            if isinstance(hint, Run):
                found.setdefault(hint.rule, set()).add(hint.fact)
        if "plain-form" not in self.rules_off:
            for subject in found.get("plain-form", ()):
                for name, facts in rules_for(subject).items():
                    found.setdefault(name, set()).update(facts)
        return found

    def _waits(self, rule: Rule) -> bool:
        """Whether a rule whose timing is "always" must wait for a rejection all the same."""
        # With no facts to assume, all that it does may be needless.
        return HoldBack(rule.name) in self.hints or (self._is_risky(rule) and not rule.assumes)

    def _assumed(self, rule: Rule) -> tuple[Any, ...]:
        """The facts that a rule takes for granted under "always"."""
        is_on_a_body = rule.is_general and self.format.is_anthropic
        return () if is_on_a_body or self._is_risky(rule) else rule.assumes or ()

    def _is_risky(self, rule: Rule) -> bool:
        """Whether a needless change by it would silently cost this request its reasoning."""
        is_by_default = rule.name in _MAY_BE_NEEDLESS and rule.name not in self.chosen
        return is_by_default and Flag.DROPS_BLOCKS in self.hints


@lru_cache(maxsize=256)
def _knowing(plan: Plan, hints: frozenset[Hint]) -> Plan:
    return Plan(plan.format, plan.chosen, plan.is_offline, plan.hints | hints) if hints else plan


def checked_timing(name: str, timing: str) -> Timing:
    if name not in RULES:
        raise ValueError(f"unknown rule {name!r}; the rules are {', '.join(sorted(RULES))}")
    if timing not in get_args(Timing):
        valid = ", ".join(map(repr, get_args(Timing)))
        raise ValueError(f"unknown value {timing!r} for rule {name!r}; the values are {valid}")
    if timing == "always" and RULES[name].assumes is None:
        raise ValueError(
            f"rule {name!r} cannot be 'always', because it needs the text of Bedrock's error; "
            "use 'on-rejection' or 'off'"
        )
    return cast(Timing, timing)


def checked_timings(rules: Mapping[str, str]) -> Timings:
    if not isinstance(rules, Mapping):
        raise TypeError("rules must map rule names to 'always', 'on-rejection' or 'off'")
    return tuple((name, checked_timing(name, timing)) for name, timing in rules.items())


@lru_cache(maxsize=32)
def read_variable(value: str) -> tuple[Timings, list[str]]:
    """The entries of BEDROCK_GUARD_RULES that are valid, and what is wrong with the others."""
    timings, problems = [], []
    for entry in value.lower().split(","):
        name, _, timing = (part.strip() for part in entry.partition("="))
        if name or timing:
            try:
                timings.append((name, checked_timing(name, timing)))
            except ValueError as error:
                problems.append(str(error))
    return tuple(timings), problems


def timings_in_variable(value: str) -> Timings:
    timings, problems = read_variable(value)
    if problems:
        warn_once(f"ignoring part of {RULES_VARIABLE}: {'. '.join(problems)}")
    return timings


@lru_cache(maxsize=64)
def plan_for(format: Format, timings: Timings = (), is_offline: bool = False) -> Plan:
    return Plan(format, dict(timings), is_offline)
