"""Which rules run on a request, and with what facts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, cast, get_args

from ._request.format import Format
from ._rules.order import RULES
from ._rules.plain_form import rules_for
from ._rules.rule import Facts, Rule, Timing
from ._switch import RULES_VARIABLE, warn_once

Timings = tuple[tuple[str, str], ...]  # rules' names, each with when it runs; a later one wins


class Fact(NamedTuple):
    """Something that a rejection showed. With a value of None, it only asks for the rule."""

    rule: str
    value: Any = None


# Facts for no rule in particular.
LOOK_DEEP = Fact("", "botocore refuses this caller's stored values")
READ_BODIES = Fact("", "InvokeModel bodies need the general rules")
DROPS_BLOCKS = Fact("", "any change to this history costs its reasoning, with no error")

# The general rules that also change requests which some models accept.
_MAY_BE_NEEDLESS = ("leading-assistant", "blank-text", "empty-tool-result")


@dataclass(frozen=True)
class HeldBack:
    """The value of a fact for no rule: these rules wait for a rejection, whatever their timing."""

    rules: frozenset[str]


class Step(NamedTuple):
    rule: Rule
    facts: Facts
    sees_only_open: bool


class Plan:
    def __init__(
        self,
        format: Format,
        options: Mapping[str, str],
        is_offline: bool,
        facts: frozenset[Fact] = frozenset(),
    ) -> None:
        self.format = format
        self.options = options
        self.is_offline = is_offline
        self.facts = facts
        self.timings = {
            rule.name: options.get(rule.name, usual)
            for rule in RULES.values()
            if (usual := rule.timing_in(format))
        }
        self.rules_off = [name for name, timing in self.timings.items() if timing == "off"]
        self.looks_deep = is_offline or LOOK_DEEP in facts
        steps = list(self._steps())
        self.general = [step for step in steps if step.rule.is_general]
        self.model_specific = [step for step in steps if not step.rule.is_general]
        # Whether a rule may find work where the scan doubts nothing.
        self.has_work = not all(step.sees_only_open for step in steps)

    def knowing(self, facts: Iterable[Fact]) -> "Plan":
        return _knowing(self, frozenset(facts))

    def turning_on(self, name: str) -> "Plan":
        return Plan(
            self.format, {**self.options, name: "on-rejection"}, self.is_offline, self.facts
        )

    def _steps(self) -> Iterable[Step]:
        learned: dict[str, set[Any]] = {}
        for fact in self.facts:
            learned.setdefault(fact.rule, set()).add(fact.value)
        if "plain-form" not in self.rules_off:
            for subject in learned.get("plain-form", ()):
                for name, facts in rules_for(subject).items():
                    learned.setdefault(name, set()).update(facts)
        held_back = held_back_by(self.facts)
        for name, timing in self.timings.items():
            rule = RULES[name]
            is_always = timing == "always" and name not in held_back
            assumes = rule.assumes if not (rule.is_general and self.format.is_anthropic) else ()
            if DROPS_BLOCKS in self.facts and name in _MAY_BE_NEEDLESS and name not in self.options:
                # What it assumes is the part that may be needless. With none, that is all of it.
                is_always, assumes = is_always and bool(rule.assumes), ()
            if not (is_always or (name in learned and timing != "off")):
                continue
            facts = learned.get(name, set()) - {None}
            if is_always:
                facts.update(assumes or ())
            # The scan knows the faults of the rules that need no rejection. After one, it may not.
            is_scanned_for = rule.timing_in(self.format) == "always" or rule.is_general
            yield Step(rule, frozenset(facts), is_scanned_for and name not in learned)


def held_back_by(facts: Iterable[Fact]) -> set[str]:
    return {name for _, value in facts if isinstance(value, HeldBack) for name in value.rules}


@lru_cache(maxsize=256)
def _knowing(plan: Plan, facts: frozenset[Fact]) -> Plan:
    return Plan(plan.format, plan.options, plan.is_offline, plan.facts | facts) if facts else plan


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
