"""Which rules run, and with what facts."""

from collections.abc import Mapping
from typing import cast, get_args

from ._rules import IN_ORDER
from ._rules.rule import RULES, Facts, Timing

# Facts by rule name. A rule that waits for a rejection runs once it has an entry here.
Lessons = Mapping[str, Facts]


class Plan:
    def __init__(self, timings: Mapping[str, Timing], lessons: Lessons) -> None:
        self.timings = timings
        self.lessons = lessons
        steps = [(rule, lessons[rule.name]) for rule in IN_ORDER if rule.name in lessons]
        self.general = [step for step in steps if step[0].suspects]
        self.model_specific = [step for step in steps if not step[0].suspects]

    def knowing(self, lessons: Lessons) -> "Plan":
        return Plan(self.timings, combined(self.lessons, lessons))


def combined(old: Lessons, new: Lessons) -> dict[str, Facts]:
    """Both sets of lessons, each rule's facts oldest first."""
    both = dict(old)
    for name, facts in new.items():
        both[name] = dict.fromkeys([*old[name], *facts]) if old.get(name) else facts
    return both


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


def plan_for(rules: Mapping[str, str]) -> Plan:
    if not isinstance(rules, Mapping):
        raise TypeError("rules must map rule names to 'always', 'on-rejection' or 'off'")
    timings = {rule.name: rule.timing for rule in IN_ORDER}
    timings.update({name: checked_timing(name, timing) for name, timing in rules.items()})
    always = (name for name, timing in timings.items() if timing == "always")
    return Plan(timings, {name: RULES[name].assumes or () for name in always})


DEFAULT_PLAN = plan_for({})
