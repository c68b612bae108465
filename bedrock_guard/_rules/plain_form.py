"""The last resort, for an error that no rule can answer. It is made of the other rules."""

import re
from collections.abc import Hashable

from .._request.files import ATTACHMENTS
from .._request.values import Json, texts_in
from . import (
    blanks,
    cache_points,
    layout,
    misplaced,
    mixed_results,
    pairing,
    reasoning,
    system_messages,
    tool_values,
)
from .errors import Error
from .rule import PLAIN, Changes, Draft, Facts, Rule

Parts = dict[Rule, tuple[Hashable, ...]]  # rules, each with its facts, or else those it assumes

# These change only the shape: nothing is lost, and nobody's words become another's.
_SHAPE: Parts = {
    misplaced.result_json: (misplaced.NULL_JSON,),
    blanks.blank_system: (),
    blanks.blank_text: (blanks.WHITESPACE, blanks.BETWEEN_REASONING, blanks.AFTER_A_DOCUMENT),
    blanks.empty_tool_result: (blanks.EMPTY_RESULT, blanks.RESULT_BESIDE_MEDIA),
    blanks.empty_message: (),
    pairing.duplicate_tool_id: (pairing.ONE_ID_IN_TWO_TURNS,),
    pairing.unanswered_call: (pairing.UNFINISHED_SERVER_CALL,),
    tool_values.narrow_tool_use_id: (tool_values.NINE_CHARACTERS,),
    tool_values.empty_key: (),
    tool_values.result_status: (),
    tool_values.lone_surrogate: (),
    layout.leading_assistant: (),
    layout.text_after_call: (),
    layout.reasoning_first: (),
    layout.results_first: (),
    layout.content_beside_result: (),
    layout.result_parts: (),
    layout.alternating_roles: (),
    layout.prefill_whitespace: (),
    cache_points.cache_point: (),
}


def _moving(*kinds: str) -> Parts:
    return dict.fromkeys((layout.result_image, misplaced.assistant_image), kinds)


# A subject is a pattern for what an error speaks of, in lower case. It is also this rule's fact.
_LAST_MESSAGE = r"\b(last|final|trailing)( \w+){0,2} (message|turn|role)\b|\bpre-?fill"
_TOOL_CALLS = r"\b((tool|function)[ _]?calls?|tool_?use|tool use (blocks?|ids?))\b"
_CACHING = r"\bcach(e|ing)"
_REASONING = r"(?<![a-z])(thinking|reasoning)"
_HISTORY = "|".join(
    (
        r"\b(messages?|roles?|turns?|conversations?)\b|\bassistant|\btool[ _]?results?",
        r"\b(invalid|not valid|malformed) json|\bjson (body )?is (invalid|not valid)",
        *(_LAST_MESSAGE, _TOOL_CALLS, _CACHING, _REASONING),
    )
)
# These change who said something, so the error must name their subject.
_MOVES: dict[str, Parts] = {
    _LAST_MESSAGE: {layout.trailing_assistant: ()},
    r"\bsystem\b": {system_messages.system_role: ()},
    r"(?<![a-z])image": _moving("image"),
    r"(?<![a-z])(document|pdf)": _moving("document"),
    r"(?<![a-z])video": _moving("video"),
    r"(?<![a-z])audio": _moving("audio"),
    r"\bonly( \w+){0,3} text\b|\btext( \w+)?[ -]only|\bnon-text": _moving(*ATTACHMENTS),
    r"search[ _]?result|tool[ _]?reference": {mixed_results.mixed_result: mixed_results.ALONE},
    rf"^(?=.*({_TOOL_CALLS})).*(assistant|same turn)": {layout.text_beside_call: ()},
}
# These give something up, so they also wait for a further send.
_LOSSES: dict[str, Parts] = {
    _CACHING: {cache_points.unsupported_cache: ()},
    _REASONING: {reasoning.unsupported_reasoning: (reasoning.OF_CLOSED_TURNS,)},
    # To a template that skips reasoning, a reply that holds nothing else is empty.
    r"assistant.*(\bempty|must have( \w+)? content)": {layout.reasoning_only_turn: ()},
}
_NAMEABLE = {_HISTORY: _SHAPE, **_MOVES, **_LOSSES}
# Claude needs the reasoning of an open tool turn, so that goes last of all.
_ALL_REASONING = "all reasoning"
_PARTS: dict[str, Parts] = {**_NAMEABLE, _ALL_REASONING: {reasoning.unsupported_reasoning: ()}}


def subjects_to_try(error: Error, request: Json, is_known: bool) -> list[set[str]]:
    """The subjects for each send in turn. No send, if the error does not point at the history.

    A known error has rules of its own, and what they have left alone must stay as it is.
    """
    if not error.may_be_about_form:
        return []
    words = error.own_words(texts_in(request))
    points_at_history = re.search(_HISTORY, words) or (error.is_relayed and not is_known)
    if not points_at_history:
        return []
    if is_known:
        return [{_HISTORY}]
    named = {subject for subject in _NAMEABLE if re.search(subject, words)} | {_HISTORY}
    last_resort = {_ALL_REASONING} if _REASONING in named else set()
    return [named - _LOSSES.keys(), named, named | last_resort]


def rules_for(subject: str) -> dict[str, set[Hashable]]:
    """The rules that a subject brings in, each with its facts."""
    parts = _PARTS[subject]
    return {rule.name: {PLAIN, *(facts or rule.assumes or ())} for rule, facts in parts.items()}


@Rule("plain-form", "on-rejection", assumes=None, errors=[])
def plain_form(draft: Draft, facts: Facts) -> Changes:
    """Bedrock's error is about the history, and no other rule has anything more to try.

    The layout rules that lose nothing are applied at once: user and assistant in turn; reasoning
    first; results alone, with one text and no `status`; ids of nine letters and digits; and no
    blank keys or half characters. Content moves to another speaker, or is dropped, only if [the
    error names it](healing.md#unrecognised-errors). No setting, schema or attachment is changed,
    and nothing is remembered.
    """
    yield "messages", "sent the conversation in a plainer shape, for an error that no rule answers"
