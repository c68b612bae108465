"""A request's settings: thinking, sampling, `maxTokens`, stop sequences and the tool choice."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, SupportsFloat

from .._request.blocks import ASSISTANT
from .._request.values import Keys, dig, without
from .errors import THINKING_EXPECTED
from .helpers.question import max_tokens_of, prefill
from .rule import Answer, Changes, Draft, Facts, Reading, Rejection, Rule, Scope

SMALLEST_BUDGET = 1024  # for thinking

_CONFIG = "inferenceConfig"


# Thinking comes first, as what a model takes of the other settings depends on it.


def thinking_places(draft: Draft) -> list[Keys]:
    places = (draft.native("thinking"), draft.native("reasoning_config"))
    return [place for place in places if isinstance(draft.get(place), dict)]


def _type_of_thinking(draft: Draft) -> str:
    types = (str(dig(draft.get(place), "type"))[:40] for place in thinking_places(draft))
    return next(types, "unset")


@Rule(
    "thinking-type",
    "on-rejection",
    errors=['"thinking.type.enabled" is not supported for this model'],
)
def thinking_type(draft: Draft, facts: Facts) -> Changes:
    """The model takes adaptive thinking only.

    The type `enabled` becomes `adaptive`, which has no budget.
    """
    for place in thinking_places(draft):
        if (setting := draft.get(place)).get("type") == "enabled":
            draft.put(place, {**without(setting, "budget_tokens"), "type": "adaptive"})
            yield ".".join(place), "switched to adaptive thinking"


class BareTurn(NamedTuple):
    """An open tool turn that lacks reasoning, as narrowly as one was rejected."""

    thinking: str
    ends_with: tuple[str, str]  # the role and kind of the last block
    # None if no message in it starts with reasoning. Otherwise, the index of its first message.
    start: int | None


def _bare_turn(draft: Draft) -> BareTurn | None:
    turns = [turn for turn in draft.work_in_hand() if not turn.is_empty()]
    firsts = [turn.blocks[0] for turn in turns if turn.role == ASSISTANT]
    thinks = [block.kind == "reasoningContent" for block in firsts]
    if all(thinks):
        return None
    last = [block.kind for block in turns[-1].blocks if block.kind != "cachePoint"][-1]
    start = firsts[0].message if any(thinks) else None
    return BareTurn(_type_of_thinking(draft), (turns[-1].role, last), start)


def _turn_rejected(rejection: Rejection) -> Iterator[Answer]:
    if turn := _bare_turn(rejection.sent):
        yield Answer((turn,), Scope.MODEL if turn.start is None else Scope.CONVERSATION)


@Rule("thinking-missing", "on-rejection", assumes=None, errors={THINKING_EXPECTED: _turn_rejected})
def thinking_missing(draft: Draft, facts: Facts) -> Changes:
    """Thinking is on, and the open tool turn does not start with reasoning.

    Thinking is turned off while that turn is open, as the error advises, and so is the context edit
    `clear_thinking`, which needs it. Other requests keep theirs. A prefill is left to fail.
    """
    if thinking_places(draft) and _bare_turn(draft) in facts and not prefill(draft):
        yield from _turn_thinking_off(draft, "for a tool turn that has no reasoning")


def _turn_thinking_off(draft: Draft, why: str) -> Changes:
    for place in thinking_places(draft):
        draft.omit(place)
        yield ".".join(place), f"turned thinking off {why}"
    place = draft.native("context_management", "edits")
    if isinstance(edits := draft.get(place), list):
        kept = [edit for edit in edits if not str(dig(edit, "type")).startswith("clear_thinking")]
        if len(kept) < len(edits):
            draft.put(place, kept)
            yield ".".join(place), "dropped the edit that clears thinking"


# Settings that are only dropped. A row of a table says which, and for what values.


def _places(draft: Draft, setting: str) -> list[Keys]:
    return {
        "temperature": [(_CONFIG, "temperature"), draft.native("temperature")],
        "topP": [(_CONFIG, "topP"), draft.native("top_p")],
        "topK": [draft.native("top_k"), draft.native("topK"), draft.native(_CONFIG, "topK")],
    }[setting]


def _any_value(value: Any) -> bool:
    return True


def _not_one(value: Any) -> bool:
    return isinstance(value, SupportsFloat) and float(value) != 1


def _below_095(value: Any) -> bool:
    return isinstance(value, SupportsFloat) and float(value) < 0.95


class Unwanted(NamedTuple):
    """One setting, in one place, under the condition in which it was rejected."""

    place: Keys
    applies_to: Callable[[Any], bool] = _any_value
    thinking: str | None = None  # only with this type of thinking


def _drop_unwanted(draft: Draft, facts: Facts) -> Changes:
    unwanted = (fact for fact in facts if isinstance(fact, Unwanted))
    for place, applies_to, thinking in sorted(unwanted, key=lambda fact: fact.place):
        value = draft.get(place)
        if value is not None and applies_to(value) and thinking in (None, _type_of_thinking(draft)):
            yield _drop(draft, place)


def _drop(draft: Draft, place: Keys) -> tuple[str, str]:
    draft.omit(place)
    return ".".join(place), f"dropped {place[-1]}, which the model refuses"


def _row(setting: str, *tests: Callable[[Any], bool], with_thinking: bool = False) -> Reading:
    def answers(rejection: Rejection) -> Iterator[Unwanted]:
        thinking = _type_of_thinking(rejection.sent) if with_thinking else None
        for test in tests or (_any_value,):
            for place in _places(rejection.sent, setting):
                yield Unwanted(place, test, thinking)

    return answers


_NOT_BOTH = "`temperature` and `top_p` cannot both be specified"


@Rule(
    "sampling",
    "on-rejection",
    assumes=None,
    errors={
        _NOT_BOTH: [_NOT_BOTH],  # the wording is its own fact
        # The default of 1 is still taken.
        "`temperature` is deprecated for this model": _row("temperature", _not_one, _any_value),
        "`top_p` is deprecated for this model": _row("topP"),
        "`top_k` is deprecated for this model": _row("topK"),
        "This model doesn't support the temperature field": _row("temperature"),
        "This model doesn't support the topP field": _row("topP"),
        "extraneous key [top_k] is not permitted": _row("topK"),
        "extraneous key [topK]": _row("topK"),
        "Unknown parameter: 'top_k'": _row("topK"),
        "`temperature` may only be set to 1 when thinking is enabled": _row(
            "temperature", _not_one, with_thinking=True
        ),
        "`top_p` must be unset when thinking is enabled": _row("topP", with_thinking=True),
        "`top_k` must be unset when thinking is enabled": _row("topK", with_thinking=True),
        "`top_p` must be greater than or equal to 0.95 or unset when thinking is enabled": _row(
            "topP", _below_095, with_thinking=True
        ),
    },
)
def sampling(draft: Draft, facts: Facts) -> Changes:
    """The model refuses `temperature`, `topP` or `top_k`: always, together, or with thinking on.

    That one setting is dropped, and only under that condition. Of the two together, one whose value
    is 1 goes, as that is the default. Otherwise `topP` goes.
    """
    yield from _drop_unwanted(draft, facts)
    if _NOT_BOTH not in facts:
        return
    temperatures, top_ps = (
        [place for place in _places(draft, setting) if draft.get(place) is not None]
        for setting in ("temperature", "topP")
    )
    if temperatures and top_ps:
        is_top_p_chosen = draft.get(temperatures[0]) == 1 and draft.get(top_ps[0]) != 1
        yield from (_drop(draft, place) for place in (temperatures if is_top_p_chosen else top_ps))


_STOP_SEQUENCES = Unwanted((_CONFIG, "stopSequences"))


@Rule(
    "stop-sequences",
    "off",
    only="converse",
    assumes=(_STOP_SEQUENCES,),
    errors={"This model doesn't support the stopSequences field": [_STOP_SEQUENCES]},
)
def stop_sequences(draft: Draft, facts: Facts) -> Changes:
    """The model takes no stop sequences.

    They are dropped, so the reply may run past them.
    """
    return _drop_unwanted(draft, facts)


_ADAPTIVE = "adaptive thinking is not supported on this model"
# An Anthropic body has these beside the model's own fields.
_NOT_SETTINGS = ("anthropic_version", "max_tokens", "messages", "system", "tools", "tool_choice")


def _setting_named(rejection: Rejection) -> Iterator[Unwanted]:
    keys = rejection.captured[0].strip(".").split(".")
    place = rejection.sent.native(*keys)
    if keys[0] not in _NOT_SETTINGS and rejection.sent.get(place) is not None:
        yield Unwanted(place)


@Rule(
    "unknown-setting",
    "off",
    assumes=None,
    errors={
        "<word>: Extra inputs are not permitted": _setting_named,
        "unknown variant `<word>`": _setting_named,
        "extraneous key [<word>] is not permitted": _setting_named,
        "Unknown parameter: '<word>'": _setting_named,
        "invalid beta flag": lambda rejection: [Unwanted(rejection.sent.native("anthropic_beta"))],
        _ADAPTIVE: [_ADAPTIVE],
    },
)
def unknown_setting(draft: Draft, facts: Facts) -> Changes:
    """The model does not know one of its own fields, a beta, or adaptive thinking.

    The field that the error names is dropped, or all the betas, so the model works without them.
    """
    thinking_was_on = bool(thinking_places(draft))
    yield from _drop_unwanted(draft, facts)
    is_adaptive = _ADAPTIVE in facts and _type_of_thinking(draft) == "adaptive"
    if is_adaptive or (thinking_was_on and not thinking_places(draft)):
        yield from _turn_thinking_off(draft, "as the model does not know it")


@Rule(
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

    It is lowered to the limit. A thinking budget that would no longer fit is lowered with it. If
    even the smallest budget, 1,024, would not fit, the request is left to fail.
    """
    return lower_max_tokens(draft, min(facts), "the model's limit of")


def lower_max_tokens(draft: Draft, limit: int, why: str) -> Changes:
    place, asked = max_tokens_of(draft) or ((), 0)
    budgets = [(*thinking, "budget_tokens") for thinking in thinking_places(draft)]
    too_high = [at for at in budgets if isinstance(draft.get(at), int) and draft.get(at) >= limit]
    if not asked > limit > (SMALLEST_BUDGET if too_high else 0):
        return
    draft.put(place, limit)
    yield ".".join(place), f"lowered {place[-1]} to {why} {limit}"
    for place in too_high:
        share = min(draft.get(place) * limit // asked, limit * 7 // 8)  # the answer needs room too
        draft.put(place, max(share, SMALLEST_BUDGET))
        yield ".".join(place), "lowered the thinking budget to fit"


class Forced(NamedTuple):
    choice: str  # "any" or "tool"
    thinking: str | None = None  # only with this type of thinking


def forced_choice(draft: Draft) -> tuple[Keys, str] | None:
    converse, native = ("toolConfig", "toolChoice"), draft.native("tool_choice")
    for choice in ("any", "tool"):
        if draft.get((*converse, choice)) is not None:
            return converse, choice
        if draft.get((*native, "type")) == choice:
            return native, choice
    return None


def _forced_with_thinking(rejection: Rejection) -> Iterator[Answer]:
    thinking = _type_of_thinking(rejection.sent)
    yield Answer((Forced("any", thinking), Forced("tool", thinking)))


@Rule(
    "forced-tool-choice",
    "off",
    assumes=(Forced("any"), Forced("tool")),
    errors={
        "This model doesn't support the toolConfig.toolChoice.any field": [Forced("any")],
        "This model doesn't support the toolConfig.toolChoice.tool field": [Forced("tool")],
        'tool_choice: type "tool" and "any" are not supported': [
            Answer((Forced("any"), Forced("tool")))
        ],
        "Thinking may not be enabled when tool_choice forces tool use": _forced_with_thinking,
    },
)
def forced_tool_choice(draft: Draft, facts: Facts) -> Changes:
    """The model cannot be forced to call a tool.

    `toolChoice` is dropped, so the model may answer without one.
    """
    place, choice = forced_choice(draft) or ((), "")
    if Forced(choice) in facts or Forced(choice, _type_of_thinking(draft)) in facts:
        if options := without(draft.get(place), "any", "tool", "type", "name"):
            draft.put(place, {**options, "type": "auto"})
        else:
            draft.omit(place)
        yield ".".join(place), "let the model choose whether to call a tool"
