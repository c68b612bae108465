"""The fields of past calls and results: names, ids, inputs and status."""

import json
import re
from collections.abc import Callable
from typing import Any

from .._request.blocks import ASSISTANT, Block, Turn, distinct_fields
from .._request.draft import Draft
from .._request.limits import NAME_LENGTH, is_tool_id, is_tool_name
from .._request.scan import CALL_ID, CALL_INPUT, CALL_NAME, STRAY
from .helpers.deep import rewrite
from .helpers.exchanges import answer_to, ids
from .helpers.names import digest, hashed, hashed_id, underscored, unused
from .helpers.quoting import quote
from .rule import Changes, Facts, rule
from .tool_specs import declared_names

REPORTED_ERROR = "[the tool reported an error]"

_BAD_INPUT = "The format of the value at ...toolUse.input is invalid"


@rule(
    "tool-name",
    order=150,
    timing="always",
    suspects=(CALL_NAME,),
    errors=["toolUse.name' failed to satisfy constraint"],
)
def tool_name(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A past call's name is outside `[a-zA-Z0-9_-]{1,64}`, as when a model made it up.

    Each bad character becomes `_`, and the name is cut to 64. If that gives the name of a declared
    tool, a hash is added, so that the history shows no call that did not happen.
    """
    declared = None
    for turn in turns:
        for call in turn.of("toolUse"):
            name = call.body["name"]
            if isinstance(name, str) and is_tool_name(name):
                continue
            declared = declared_names(draft) if declared is None else declared
            if isinstance(name, str) and name in declared:
                continue  # this is a real tool, and tool-spec-name's business
            valid = underscored(name)[:NAME_LENGTH] or "unnamed"
            call.update(name=unused(hashed, valid, declared) if valid in declared else valid)
            yield call.path, "made the name of a past tool call valid"


@rule(
    "tool-use-id",
    order=160,
    timing="always",
    suspects=(CALL_ID, STRAY),
    errors=["toolUseId' failed to satisfy constraint"],
)
def tool_use_id(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A call's id is outside `[a-zA-Z0-9_.:-]{1,64}`, as other providers make them.

    Call and result get the same valid id, with a hash so that ids do not collide.
    """
    return _replace_ids(draft, turns, is_tool_id, hashed_id)


@rule(
    "narrow-tool-use-id",
    order=350,
    timing="on-rejection",
    holding=("toolUse",),
    assumes=None,
    errors={
        "tool_use.id: String should match pattern": "like a name",
        "tool_result.tool_use_id: String should match pattern": "like a name",
        "Tool call id was ... but must be a-z, A-Z, 0-9, with a length of 9": "nine characters",
    },
)
def narrow_tool_use_id(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The model wants ids of a narrower form than Bedrock does.

    Ids that do not fit are mapped into that form, by hash.
    """
    if "nine characters" in facts:
        fits = re.compile("[a-zA-Z0-9]{9}").fullmatch
        return _replace_ids(draft, turns, fits, lambda old, salt: digest((old, salt), 9))
    return _replace_ids(draft, turns, is_tool_name, hashed_id)


def _replace_ids(
    draft: Draft,
    turns: list[Turn],
    fits: Callable[[str], object],
    make: Callable[[object, int], str],
) -> Changes:
    for turn in turns:
        if not (misfits := _misfits(turn, fits)):
            continue
        if turn.role == ASSISTANT and (answer := answer_to(draft, turn)):
            misfits += _misfits(answer, fits)
        taken = ids(turn, "toolUse")
        new_ids: dict[object, str] = {}
        for block in misfits:
            old = block.id
            if old not in new_ids:
                new_ids[old] = unused(make, old, taken)
                taken.add(new_ids[old])
                yield block.path, "replaced a tool call's id, in the call and in its result"
            block.update(toolUseId=new_ids[old])


def _misfits(turn: Turn, fits: Callable[[str], object]) -> list[Block]:
    return [
        block
        for block in turn.blocks
        if block.kind in ("toolUse", "toolResult")
        and not (isinstance(old := block.body["toolUseId"], str) and fits(old))
    ]


@rule(
    "tool-input",
    order=170,
    timing="always",
    suspects=(CALL_INPUT,),
    errors=[_BAD_INPUT, "toolUse.input is empty"],
)
def tool_input(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A call's `input` is not an object.

    `None` and a blank string become `{}`, a string that holds a JSON object is parsed, and anything
    else is wrapped as `{"value": ...}`.
    """
    for turn in turns:
        for call in turn.of("toolUse"):
            if not isinstance(call.body["input"], dict):
                call.update(input=_as_object(call.body["input"]))
                yield call.path, "made a tool call's input a JSON object"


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


def _finite(literal: str) -> float:
    if (number := float(literal)) - number != 0:
        raise ValueError("JSON cannot carry this number")
    return number


_parse_exactly = json.JSONDecoder(
    parse_float=_finite, parse_constant=_finite, object_pairs_hook=distinct_fields
).decode


@rule("empty-key", order=360, timing="on-rejection", holding=("toolUse",), errors=[_BAD_INPUT])
def empty_key(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A call's input has the key `""`, at any depth.

    The key is renamed `_`.
    """
    for turn in turns:
        for call in turn.of("toolUse"):
            renamed = rewrite(call.body["input"], lambda key: key or "_", lambda text: text)
            if renamed is not call.body["input"]:
                call.update(input=renamed)
                yield call.path, "renamed an empty key in a tool call's input"


@rule(
    "result-json",
    order=70,
    timing="always",
    suspects=("json",),
    errors=["The format of the value at ...toolResult.content.<n>.json is invalid"],
)
def result_json(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A result's `json` is a list, a scalar or null.

    It is sent as JSON text.
    """
    for turn in turns:
        for result in turn.of("toolResult"):
            for index, part in enumerate(result.parts):
                if part.kind == "json" and not isinstance(part.body, dict):
                    result.parts[index] = Block("text", quote(part.body, part.path), part.path)
                    yield part.path, "sent a JSON result that is not an object as text"


@rule(
    "result-status",
    order=330,
    timing="on-rejection",
    holding=("toolResult",),
    errors=["This model doesn't support the status field"],
)
def result_status(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The model takes no `status` on a result.

    It is omitted. A result that was an error starts with `[the tool reported an error]`.
    """
    for turn in turns:
        for result in turn.of("toolResult"):
            if "status" in result.body:
                if result.body["status"] == "error":
                    result.parts.insert(0, Block("text", REPORTED_ERROR, result.path))
                result.omit("status")
                yield result.path, "omitted a tool result's status"
