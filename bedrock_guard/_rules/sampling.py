"""Inference settings."""

from collections.abc import Callable
from typing import SupportsFloat

from .._request.blocks import Turn, dig, without
from .._request.draft import Draft
from .rule import Changes, Facts, Teaching, rule

_CONFIG, _EXTRA = "inferenceConfig", "additionalModelRequestFields"
_PLACES = {
    "temperature": ((_CONFIG, "temperature"), (_EXTRA, "temperature")),
    "topP": ((_CONFIG, "topP"), (_EXTRA, "top_p")),
    "top_k": ((_EXTRA, "top_k"), (_EXTRA, "topK")),
}


def while_thinking(fact: str, draft: Draft) -> str:
    """The fact, tied to this request's kind of thinking."""
    extra = draft.fields.get(_EXTRA)
    kind = dig(extra, "thinking", "type") or dig(extra, "reasoning_config", "type")
    return f"{fact}, thinking {kind if kind in ('enabled', 'adaptive', 'disabled') else 'unset'}"


def _only_while_thinking(fact: str) -> Teaching:
    return lambda rejected: [while_thinking(fact, rejected)]


@rule(
    "sampling",
    order=600,
    timing="on-rejection",
    assumes=None,
    errors={
        "`temperature` and `top_p` cannot both be specified": "not both",
        "`temperature` is deprecated for this model": "temperature",
        "`top_p` is deprecated for this model": "topP",
        "`top_k` is deprecated for this model": "top_k",
        "This model doesn't support the temperature field": "temperature",
        "This model doesn't support the topP field": "topP",
        "This model doesn't support the top_k field": "top_k",
        "This model doesn't support the topK field": "top_k",
        "`temperature` may only be set to 1 when thinking is enabled": _only_while_thinking("1"),
        "`top_p` must be unset when thinking is enabled": _only_while_thinking("topP"),
        "`top_k` must be unset when thinking is enabled": _only_while_thinking("top_k"),
        "`top_p` must be greater than or equal to 0.95 or unset when thinking is enabled": (
            _only_while_thinking("0.95")
        ),
    },
)
def sampling(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The model refuses `temperature`, `topP` or `top_k`: always, together, or with thinking on.

    That one setting is dropped (`topP`, of the two together), and only under that condition.
    """
    for setting in _PLACES:
        if setting in facts or while_thinking(setting, draft) in facts:
            yield from _drop(draft, setting)
    if while_thinking("1", draft) in facts:
        yield from _drop(draft, "temperature", lambda value: value != 1)
    if while_thinking("0.95", draft) in facts:
        yield from _drop(draft, "topP", lambda value: value < 0.95)
    if "not both" in facts and any(
        dig(draft.fields, *place) is not None for place in _PLACES["temperature"]
    ):
        yield from _drop(draft, "topP")


def _drop(draft: Draft, setting: str, refused: Callable[[float], bool] = lambda _: True) -> Changes:
    for field, key in _PLACES[setting]:
        value = dig(draft.fields, field, key)
        if isinstance(value, SupportsFloat) and refused(float(value)):
            draft.fields[field] = without(draft.fields[field], key)
            yield f"{field}.{key}", f"dropped {setting}, which the model refuses"


@rule(
    "max-tokens",
    order=610,
    timing="on-rejection",
    assumes=None,
    errors={"The maximum tokens you requested exceeds the model limit of <n>": "{}"},
)
def max_tokens(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """`maxTokens` is above the model's limit.

    It is lowered to the limit.
    """
    asked, limit = dig(draft.fields, _CONFIG, "maxTokens"), min(map(int, facts))
    if isinstance(asked, int) and asked > limit > 0:
        draft.fields[_CONFIG] = {**draft.fields[_CONFIG], "maxTokens": limit}
        yield f"{_CONFIG}.maxTokens", f"lowered maxTokens to the model's limit of {limit}"


@rule(
    "stop-sequences",
    order=630,
    timing="off",
    errors=["This model doesn't support the stopSequences field"],
)
def stop_sequences(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The model takes no stop sequences.

    They are dropped, so the reply may run past them.
    """
    if dig(draft.fields, _CONFIG, "stopSequences") is not None:
        draft.fields[_CONFIG] = without(draft.fields[_CONFIG], "stopSequences")
        yield f"{_CONFIG}.stopSequences", "dropped the stop sequences"
