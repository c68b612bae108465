"""What each model has been seen to reject. Holds rule names, facts and digests, never content."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from .._engine import Answer, Outcome, mend
from .._plan import Lessons, Plan, combined
from .._request.blocks import Json, dig
from .._rules.helpers.names import digest
from .._rules.rule import find_wording
from .lock import LOCK

MAX_MODELS = 1024
MAX_FACTS_PER_RULE = 2048


class Trial(NamedTuple):
    """The answers sent so far to one error."""

    latest: Answer
    earlier: Lessons

    @staticmethod
    def following(trial: "Trial | None", answer: Answer) -> "Trial":
        return Trial(answer, combined(trial.earlier, trial.latest.lesson) if trial else {})

    def recurs(self, error: str) -> bool:
        return find_wording(self.latest.wording, error) is not None


@dataclass(frozen=True, eq=False)
class _Known:
    proven: Lessons
    # By proven rule, what had been tried before it without curing the error alone. These may or
    # may not be needed, so they touch only a request that the proven rule has to change anyway.
    companions: dict[str, Lessons]


# Entries are replaced, never changed, so readers need no lock.
_models: dict[tuple[str, str, str], _Known] = {}


def mend_as_learned(endpoint_url: str, request: Json, plan: Plan) -> tuple[Plan, Outcome]:
    known = _models.get(_key(endpoint_url, request)) if _models else None
    if known is None:
        return plan, mend(request, plan, True)
    plan = _with_proven(plan, known)
    outcome = mend(request, plan, True)
    if known.companions and (acted := known.companions.keys() & {r.rule for r in outcome.repairs}):
        for name in sorted(acted):
            plan = _wiser(plan, known.companions[name])
        outcome = mend(request, plan, True)
    return plan, outcome


def learn(endpoint_url: str, request: Json, trial: Trial) -> None:
    key = _key(endpoint_url, request)
    if "prompt-router/" in key[1]:
        return  # it names a different model from call to call
    name = trial.latest.rule.name
    with LOCK:
        known = _models.get(key) or _Known({}, {})
        proven, companions = known.proven, known.companions
        if trial.earlier:
            earlier = _newest(combined(companions.get(name, {}), trial.earlier))
            companions = {**companions, name: earlier}
        _models[key] = _Known(_newest(combined(proven, trial.latest.lesson)), companions)
        if len(_models) > MAX_MODELS:
            del _models[next(iter(_models))]


def forget() -> None:
    _models.clear()
    _with_proven.cache_clear()


def _key(endpoint_url: str, request: Json) -> tuple[str, str, str]:
    # A beta changes what a model takes, such as its limit on tokens.
    betas = dig(request, "additionalModelRequestFields", "anthropic_beta")
    return endpoint_url, str(request.get("modelId")), digest(betas) if betas else ""


@lru_cache(maxsize=64)
def _with_proven(plan: Plan, known: _Known) -> Plan:
    return _wiser(plan, known.proven)


def _wiser(plan: Plan, lessons: Lessons) -> Plan:
    """Another client may have learned a rule that this one has turned off."""
    return plan.knowing(
        {name: each for name, each in lessons.items() if plan.timings[name] != "off"}
    )


def _newest(lessons: Lessons) -> Lessons:
    return {
        name: dict.fromkeys(list(facts)[-MAX_FACTS_PER_RULE:]) for name, facts in lessons.items()
    }
