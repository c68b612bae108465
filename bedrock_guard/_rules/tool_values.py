"""The fields of past calls and results: ids, inputs, content and status."""

import json
import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any

from .._request.blocks import Block, Turn
from .._request.draft import Draft
from .._request.exact_json import distinct_fields, read_number
from .._request.limits import is_tool_name
from .._request.scan import CALL_ID, CALL_INPUT, STRAY
from .helpers.deep import rewrite
from .helpers.exchanges import exchanges, ids
from .helpers.names import digest, hashed_id, unused
from .helpers.quoting import quote, text_for
from .rule import RUN, Answer, Changes, Facts, rule

REPORTED_ERROR = "[the tool reported an error]"

_BAD_INPUT = "The format of the value at ...toolUse.input is invalid"
_BAD_JSON = "The format of the value at ...toolResult.content.<n>.json is invalid"
_ID_PATTERN = "tool_use.id: String should match pattern"
_is_nine_characters = re.compile("[a-zA-Z0-9]{9}").fullmatch


class Refuses(Enum):
    PUNCTUATED_ID = auto()
    ID_NOT_NINE_CHARACTERS = auto()
    NULL_JSON = auto()
    EMPTY_KEY_IN_INPUT = auto()
    EMPTY_KEY_IN_RESULT = auto()
    WHITESPACE_KEY = auto()


@rule(
    "tool-use-id",
    "always",
    flags=(CALL_ID, STRAY),
    is_forbidden=True,
    errors=["toolUseId' failed to satisfy constraint", _ID_PATTERN],
)
def tool_use_id(draft: Draft, facts: Facts) -> Changes:
    """A call's id is outside `[a-zA-Z0-9_.:-]{1,64}`, as other providers make them.

    Call and result get the same valid id, with a hash so that ids do not collide.
    """
    return _replace_ids(
        draft, draft.flagged(CALL_ID, STRAY), draft.format.limits.is_tool_id, hashed_id
    )


@rule(
    "narrow-tool-use-id",
    "on-rejection",
    assumes=None,
    errors={
        _ID_PATTERN: [Refuses.PUNCTUATED_ID],
        "Tool call id was ... but must be a-z, A-Z, 0-9, with a length of 9": [
            Refuses.ID_NOT_NINE_CHARACTERS
        ],
    },
)
def narrow_tool_use_id(draft: Draft, facts: Facts) -> Changes:
    """The model wants ids of a narrower form than Bedrock does.

    Ids that do not fit are mapped into that form, by hash.
    """
    turns = dict(draft.find("toolUse"))
    if Refuses.ID_NOT_NINE_CHARACTERS in facts:
        return _replace_ids(draft, turns, _is_nine_characters, lambda old, n: digest(old, n, 9))
    return _replace_ids(draft, turns, is_tool_name, hashed_id)


def _replace_ids(
    draft: Draft,
    turns: Iterable[Turn],
    fits: Callable[[str], object],
    make: Callable[[object, int], str],
) -> Changes:
    for asking, answering in exchanges(draft, turns):
        taken = ids(asking, "toolUse")
        new_ids: dict[object, str] = {}
        for _, block in draft.find("toolUse", "toolResult", turns=asking + answering):
            if isinstance(old := block.id, str) and fits(old):
                continue
            if old not in new_ids:
                new_ids[old] = unused(make, old, taken)
                taken.add(new_ids[old])
                yield block, "replaced a tool call's id, in the call and in its result"
            block.update(toolUseId=new_ids[old])


@rule(
    "tool-input",
    "always",
    flags=(CALL_INPUT,),
    errors=[
        _BAD_INPUT,
        "toolUse.input is empty",
        "tool_use.input: Input should be a valid dictionary",
    ],
)
def tool_input(draft: Draft, facts: Facts) -> Changes:
    """A call's `input` is not an object.

    `None` and a blank string become `{}`. A string that holds a JSON object is parsed, unless that
    would change a number or lose a repeated key. Anything else is wrapped as `{"value": ...}`.
    """
    for _, call in draft.find("toolUse", turns=draft.flagged(CALL_INPUT)):
        if not isinstance(value := call.body.get("input", {}), dict):
            call.update(input=_as_object(value))
            yield call, "made a tool call's input a JSON object"


def _as_object(value: Any) -> dict[str, Any]:
    if value is None or (isinstance(value, str) and not value.strip()):
        return {}
    if isinstance(value, str):
        try:
            parsed = _parse_exactly(value)
        except (ValueError, RecursionError):
            parsed = None
        if isinstance(parsed, dict):
            return parsed
    return {"value": value}


def _exact_float(literal: str) -> float:
    if not isinstance(number := read_number(literal), float) or number - number != 0:
        raise ValueError("no float holds this number")
    return number


_parse_exactly = json.JSONDecoder(
    parse_float=_exact_float, parse_constant=_exact_float, object_pairs_hook=distinct_fields
).decode


@rule(
    "empty-key",
    "on-rejection",
    assumes=(Refuses.EMPTY_KEY_IN_INPUT, Refuses.EMPTY_KEY_IN_RESULT, Refuses.WHITESPACE_KEY),
    errors={
        wording: [place, Answer((place, Refuses.WHITESPACE_KEY))]
        for wording, place in (
            (_BAD_INPUT, Refuses.EMPTY_KEY_IN_INPUT),
            (_BAD_JSON, Refuses.EMPTY_KEY_IN_RESULT),
        )
    },
)
def empty_key(draft: Draft, facts: Facts) -> Changes:
    """A call's input or a result's JSON has a key that is empty or whitespace, at any depth.

    The key is renamed `_`.
    """
    blank = None if Refuses.WHITESPACE_KEY in facts else ""
    places = {"toolUse": Refuses.EMPTY_KEY_IN_INPUT, "json": Refuses.EMPTY_KEY_IN_RESULT}
    for _, block in draft.find(*(kind for kind, place in places.items() if place in facts)):
        body = rewrite(block.body, lambda key: key if key.strip(blank) else "_", lambda text: text)
        if body is not block.body:
            block.body = body
            yield block, "renamed a blank key"


@rule(
    "result-json",
    "always",
    flags=("json", "looseValue"),
    errors={
        _BAD_JSON: [RUN, Refuses.NULL_JSON],
        "tool_result.content.<n>: Input should be an object": [RUN],
    },
)
def result_json(draft: Draft, facts: Facts) -> Changes:
    """A result's `json` is a list or a scalar, or its `text` is a number, a list or a dict.

    It is sent as JSON text. A `json` of null stays until Bedrock rejects it. In an Anthropic body,
    a bare string in a result becomes a text block, and an object with no `type` becomes JSON text.
    """
    turns = draft.flagged("json", "looseValue")
    for turn, part in draft.find("json", "text", "looseValue", turns=turns):
        value = part.body
        if part.kind == "json":
            is_fine = isinstance(value, dict) or (value is None and not facts)
        else:
            is_fine = part.kind == "text" and (value is None or isinstance(value, str))
        if not is_fine and part.home != f"{turn.path}.content":
            is_bare_text = part.kind == "looseValue" and isinstance(value, str)
            draft.replace(turn, part, text_for(part, value if is_bare_text else quote(value, part)))
            yield part, "sent a JSON result that is not an object as text"


@rule("result-status", "on-rejection", errors=["This model doesn't support the status field"])
def result_status(draft: Draft, facts: Facts) -> Changes:
    """The model takes no `status` on a result.

    It is omitted. A result that was an error starts with `[the tool reported an error]`.
    """
    for _, result in draft.find("toolResult"):
        if "status" in result.body:
            if result.body["status"] == "error":
                result.parts = [text_for(result, REPORTED_ERROR), *result.parts]
            result.omit("status")
            yield result, "omitted a tool result's status"


@rule(
    "result-parts",
    "on-rejection",
    errors=["The additional field content conflicts with the existing field text"],
)
def result_parts(draft: Draft, facts: Facts) -> Changes:
    """A result has several texts, and the model takes one.

    They are joined, one to a line.
    """
    for turn, result in draft.find("toolResult"):
        texts: list[Block] = [part for part in result.parts if part.kind == "text" and part.body]
        if len(texts) > 1:
            texts[0].body = "\n".join(str(part.body) for part in texts)
            for part in texts[1:]:
                draft.replace(turn, part)
            yield result, "joined the texts of a tool result"
