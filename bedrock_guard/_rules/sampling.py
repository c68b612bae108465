"""Inference settings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import SupportsFloat

from .._request.draft import Draft
from .._request.values import Keys
from .errors import Rejection
from .helpers.question import max_tokens_of
from .rule import Answer, Changes, Facts, Reading, rule
from .thinking import thinking_places, type_of_thinking

_CONFIG = "inferenceConfig"
SMALLEST_BUDGET = 1024


class When(Enum):
    ALWAYS = auto()
    NOT_ONE = auto()
    BELOW_095 = auto()
    BESIDE_THE_OTHER = auto()  # of temperature and topP


@dataclass(frozen=True)
class Refused:
    """One setting, in one place, under the condition in which it was rejected."""

    place: Keys
    when: When
    thinking: str | None  # only with this type of thinking


def _temperature(draft: Draft) -> list[Keys]:
    return [(_CONFIG, "temperature"), draft.native("temperature")]


def _top_p(draft: Draft) -> list[Keys]:
    return [(_CONFIG, "topP"), draft.native("top_p")]


def _top_k(draft: Draft) -> list[Keys]:
    return [draft.native("top_k"), draft.native("topK"), draft.native(_CONFIG, "topK")]


def _refuses(
    places: Callable[[Draft], list[Keys]], *whens: When, while_thinking: bool = False
) -> Reading:
    def answers(rejection: Rejection) -> Iterator[Refused]:
        thinking = type_of_thinking(rejection.sent) if while_thinking else None
        for when in whens or (When.ALWAYS,):
            for place in places(rejection.sent):
                yield Refused(place, when, thinking)

    return answers


def _pair_refused(rejection: Rejection) -> Iterator[Answer]:
    places = (*_top_p(rejection.sent), *_temperature(rejection.sent))
    yield Answer(tuple(Refused(place, When.BESIDE_THE_OTHER, None) for place in places))


@rule(
    "sampling",
    "on-rejection",
    assumes=None,
    errors={
        "`temperature` and `top_p` cannot both be specified": _pair_refused,
        # The default of 1 is still taken.
        "`temperature` is deprecated for this model": _refuses(
            _temperature, When.NOT_ONE, When.ALWAYS
        ),
        "`top_p` is deprecated for this model": _refuses(_top_p),
        "`top_k` is deprecated for this model": _refuses(_top_k),
        "This model doesn't support the temperature field": _refuses(_temperature),
        "This model doesn't support the topP field": _refuses(_top_p),
        "extraneous key [top_k] is not permitted": _refuses(_top_k),
        "extraneous key [topK]": _refuses(_top_k),
        "Unknown parameter: 'top_k'": _refuses(_top_k),
        "`temperature` may only be set to 1 when thinking is enabled": _refuses(
            _temperature, When.NOT_ONE, while_thinking=True
        ),
        "`top_p` must be unset when thinking is enabled": _refuses(_top_p, while_thinking=True),
        "`top_k` must be unset when thinking is enabled": _refuses(_top_k, while_thinking=True),
        "`top_p` must be greater than or equal to 0.95 or unset when thinking is enabled": _refuses(
            _top_p, When.BELOW_095, while_thinking=True
        ),
    },
)
def sampling(draft: Draft, facts: Facts) -> Changes:
    """The model refuses `temperature`, `topP` or `top_k`: always, together, or with thinking on.

    That one setting is dropped, and only under that condition. Of the two together, one whose value
    is 1 goes, as that is the default. Otherwise `topP` goes.
    """

    def order(fact: Refused) -> tuple[object, ...]:
        # The pair comes last: once one of the two has gone, the other may stay.
        is_pair, is_default = fact.when is When.BESIDE_THE_OTHER, draft.get(fact.place) == 1
        return is_pair, not is_default, fact.place in _temperature(draft), fact.place

    for fact in sorted(facts, key=order):
        value = draft.get(fact.place)
        if not isinstance(value, SupportsFloat):
            continue
        if fact.thinking in (None, type_of_thinking(draft)) and _holds(fact.when, value, draft):
            draft.omit(fact.place)
            yield ".".join(fact.place), f"dropped {fact.place[-1]}, which the model refuses"


def _holds(when: When, value: SupportsFloat, draft: Draft) -> bool:
    if when is When.BESIDE_THE_OTHER:
        pair = (_temperature(draft), _top_p(draft))
        return all(any(draft.get(place) is not None for place in places) for places in pair)
    if when is When.BELOW_095:
        return float(value) < 0.95
    return when is When.ALWAYS or float(value) != 1


@rule(
    "max-tokens",
    "on-rejection",
    assumes=None,
    errors={
        "The maximum tokens you requested exceeds the model limit of <n>": lambda r: r.numbers,
        "max_tokens: <n> > <n>, which is the maximum allowed": lambda r: r.numbers[1:],
    },
)
def max_tokens(draft: Draft, facts: Facts) -> Changes:
    """`maxTokens` is above the model's limit.

    It is lowered to the limit. A thinking budget that would no longer fit is lowered with it.
    """
    return lower_max_tokens(draft, min(facts), "the model's limit of")


def lower_max_tokens(draft: Draft, limit: int, why: str) -> Changes:
    place, asked = max_tokens_of(draft) or ((), 0)
    if not asked > limit > 0:
        return
    draft.put(place, limit)
    yield ".".join(place), f"lowered {place[-1]} to {why} {limit}"
    for thinking in thinking_places(draft):
        place = (*thinking, "budget_tokens")
        if isinstance(budget := draft.get(place), int) and budget >= limit:
            share = min(budget * limit // asked, limit * 7 // 8)  # the answer needs room too
            draft.put(place, min(max(share, SMALLEST_BUDGET), limit - 1))
            yield ".".join(place), "lowered the thinking budget to fit"


@rule("stop-sequences", "off", errors=["This model doesn't support the stopSequences field"])
def stop_sequences(draft: Draft, facts: Facts) -> Changes:
    """The model takes no stop sequences.

    They are dropped, so the reply may run past them.
    """
    if draft.get((_CONFIG, "stopSequences")) is not None:
        draft.omit((_CONFIG, "stopSequences"))
        yield f"{_CONFIG}.stopSequences", "dropped the stop sequences"
