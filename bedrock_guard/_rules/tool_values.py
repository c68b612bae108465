"""The fields of past calls and results: names, ids, inputs and status."""

import json
import re
from collections.abc import Callable
from math import isfinite
from typing import Any

from .._request.blocks import TOOLS
from .._request.exact_json import distinct_fields, read_number
from .._request.files import ATTACHMENTS
from .._request.history import is_bare_history
from .._request.limits import NAME_LENGTH, is_tool_name
from .._request.values import rewrite
from .errors import BAD_JSON
from .helpers.exchanges import exchanges, ids
from .helpers.names import digest, hashed, hashed_id, underscored, unused
from .helpers.texts import REPORTED_ERROR, text_for
from .rule import PLAIN, RUN, Answer, Changes, Draft, Facts, NotRepaired, Rule
from .tools import CONVERSE_NAMES, declared_names

BAD_INPUT = "The format of the value at ...toolUse.input is invalid"
NINE_CHARACTERS = "Tool call id was ... but must be a-z, A-Z, 0-9, with a length of 9"
WHITESPACE_KEY = "a key of whitespace"

_ID_PATTERN = "tool_use.id: String should match pattern"
_is_nine_characters = re.compile("[a-zA-Z0-9]{9}").fullmatch
_is_like_a_tool = re.compile(r"[\w.:/-]+").fullmatch  # as MCP servers name theirs
_LONE_SURROGATE = re.compile(
    r"[\ud800-\udbff](?![\udc00-\udfff])|(?<![\ud800-\udbff])[\udc00-\udfff]"
)


@Rule(
    "tool-name",
    "always",
    is_forbidden=True,
    errors={
        "toolUse.name' failed to satisfy constraint": [RUN],
        "tool_use.name: String should have at most 200 characters": [RUN],
        "tool_use.name: String should have at least 1 character": [RUN],
        "tool_use.name: String should match pattern": [RUN, CONVERSE_NAMES],
    },
)
def tool_name(draft: Draft, facts: Facts) -> Changes:
    """A past call's name is outside `[a-zA-Z0-9_-]{1,64}`, as when a model made it up.

    Each bad character becomes `_`, and the name is cut to 64. If that gives the name of a declared
    tool, a hash is added, so that the history shows no call that did not happen.
    """
    is_valid = is_tool_name if facts else draft.format.limits.is_call_name
    declared = None
    for _, call in draft.find("toolUse"):
        name = call.body["name"]
        if isinstance(name, str) and is_valid(name):
            continue
        declared = declared_names(draft) if declared is None else declared
        if isinstance(name, str) and name in declared:
            continue  # this is a real tool, and tool-spec-name's business
        if is_bare_history(draft.request) and isinstance(name, str) and _is_like_a_tool(name):
            why = "left an invalid name, as it may be that of a tool which the request declares"
            yield NotRepaired(call, why, is_listed=True)
            continue
        valid = underscored(name)[:NAME_LENGTH] or "unnamed"
        call.update(name=unused(hashed, valid, declared) if valid in declared else valid)
        yield call, "made the name of a past tool call valid"


@Rule(
    "tool-use-id",
    "always",
    is_forbidden=True,
    errors=["toolUseId' failed to satisfy constraint", _ID_PATTERN],
)
def tool_use_id(draft: Draft, facts: Facts) -> Changes:
    """A call's id is outside `[a-zA-Z0-9_.:-]{1,64}`, as other providers make them.

    Call and result get the same valid id, with a hash so that ids do not collide.
    """
    return _replace_ids(draft, draft.format.limits.is_tool_id, hashed_id)


@Rule(
    "narrow-tool-use-id",
    "on-rejection",
    only="converse",
    assumes=None,
    errors=[_ID_PATTERN, NINE_CHARACTERS],
)
def narrow_tool_use_id(draft: Draft, facts: Facts) -> Changes:
    """The model wants ids of a narrower form than Bedrock does.

    Ids that do not fit are mapped into that form, by hash.
    """
    if NINE_CHARACTERS in facts:
        return _replace_ids(draft, _is_nine_characters, lambda old, salt: digest(old, salt, 9))
    return _replace_ids(draft, is_tool_name, hashed_id)


def _replace_ids(
    draft: Draft, fits: Callable[[str], object], make: Callable[[object, int], str]
) -> Changes:
    blocks = draft.find("toolUse", "toolResult")
    if all(isinstance(block.id, str) and fits(block.id) for _, block in blocks):
        return
    for asking, answering in exchanges(draft):
        taken = set(ids(asking, "toolUse"))
        new_ids: dict[object, str] = {}
        for _, block in draft.find("toolUse", "toolResult", turns=asking + answering):
            if isinstance(old := block.id, str) and fits(old):
                continue
            if old not in new_ids:
                new_ids[old] = unused(make, old, taken)
                taken.add(new_ids[old])
                yield block, "replaced a tool call's id, in the call and in its result"
            block.update(toolUseId=new_ids[old])


@Rule(
    "tool-input",
    "always",
    errors=[
        BAD_INPUT,
        "toolUse.input is empty",
        "tool_use.input: Input should be a valid dictionary",
    ],
)
def tool_input(draft: Draft, facts: Facts) -> Changes:
    """A call's `input` is not an object.

    `None` and a blank string become `{}`. A string that holds a JSON object is parsed, unless that
    would change a number or lose a repeated key. Anything else is wrapped as `{"value": ...}`.
    """
    for _, call in draft.find("toolUse"):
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
    if not isinstance(number := read_number(literal), float) or not isfinite(number):
        raise ValueError("no float holds this number")
    return number


_parse_exactly = json.JSONDecoder(
    parse_float=_exact_float, parse_constant=_exact_float, object_pairs_hook=distinct_fields
).decode


@Rule(
    "empty-key",
    "on-rejection",
    only="converse",
    assumes=(BAD_INPUT, BAD_JSON, WHITESPACE_KEY),
    errors={
        wording: [wording, Answer((wording, WHITESPACE_KEY))] for wording in (BAD_INPUT, BAD_JSON)
    },
)
def empty_key(draft: Draft, facts: Facts) -> Changes:
    """A call's input or a result's JSON has a key that is empty or whitespace, at any depth.

    The key is renamed `_`.
    """

    def renamed(key: str) -> str:
        return "_" if not key or (key.isspace() and WHITESPACE_KEY in facts) else key

    places = {"toolUse": BAD_INPUT, "json": BAD_JSON}
    for _, block in draft.find(*(kind for kind, place in places.items() if place in facts)):
        body = rewrite(block.body, renamed, lambda text: text)
        if body is not block.body:
            block.body = body
            yield block, "renamed a blank key"


@Rule(
    "result-status",
    "on-rejection",
    only="converse",
    errors=["This model doesn't support the status field"],
)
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


@Rule(
    "lone-surrogate",
    "on-rejection",
    errors=[
        "unexpected end of hex escape",
        "no low surrogate in string",
        "invalid high surrogate in string",
        "invalid low surrogate in string",
        "lone leading surrogate in hex escape",
    ],
)
def lone_surrogate(draft: Draft, facts: Facts) -> Changes:
    """A string holds half of a surrogate pair, as when an emoji is cut in two.

    The half is replaced with U+FFFD.
    """
    for turn in draft.turns():
        for outer in turn.blocks:
            for block in outer.parts or (outer,):
                if PLAIN in facts and (turn.role == TOOLS or block.kind in ATTACHMENTS):
                    continue
                body = rewrite(block.body, _whole_characters, _whole_characters)
                if body is not block.body:
                    block.body = body
                    yield block, "replaced half of a surrogate pair with U+FFFD"


def _whole_characters(text: str) -> str:
    return text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)
