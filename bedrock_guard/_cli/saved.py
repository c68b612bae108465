"""Finds the request in a JSON document: Converse's, an Anthropic body, or a record of a log."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .._formats.anthropic import ANTHROPIC, is_anthropic_body, write_body
from .._formats.converse import CONVERSE, decode_blobs
from .._request.blocks import SPEAKERS, Malformed, Turn, with_parts
from .._request.draft import Draft
from .._request.format import Format
from .._request.history import history_in, in_the_shape_of, request_for
from .._request.values import Json, dig
from .files import Unusable, parse

_LIKE_A_SPEAKER = re.compile(r"\W*(user|assistant|human|ai|model)\W*", re.IGNORECASE)
_FOREIGN_FIELDS = ("model", "max_tokens", "tools")


class Saved(NamedTuple):
    request: Json
    format: Format
    as_saved: Callable[[Json], Any] = lambda request: request  # back into the document's shape
    model_id: Any = None
    request_id: Any = None
    is_logged: bool = False


def is_record(value: Any) -> bool:
    """Whether it comes from Bedrock's model invocation logs."""
    return (
        isinstance(value, dict)
        and "messages" not in value
        and ("schemaType" in value or "requestId" in value or isinstance(value.get("input"), dict))
    )


def request_in(value: Any) -> Saved | None:
    """None for a record with no conversation in it."""
    if isinstance(value, Unusable):
        raise value
    if is_record(value):
        return _logged(value)
    if (history := history_in(value)) is not None:
        return Saved(_converse(request_for(history)), CONVERSE, partial(in_the_shape_of, value))
    model_id = dig(value, "modelId")
    if is_anthropic_body(value):
        return Saved(_anthropic(value), ANTHROPIC, model_id=model_id)
    if (body := dig(value, "body")) is None:
        return Saved(_converse(value), CONVERSE, model_id=model_id)
    if isinstance(body, dict) and isinstance(body.get("messages"), list):
        return Saved(_anthropic(body), ANTHROPIC, lambda new: {**value, "body": new}, model_id)
    if not (isinstance(body, str) and is_anthropic_body(parsed := parse(body))):
        raise Unusable("its body is not an Anthropic one, with anthropic_version and messages")

    def as_text(new: Json) -> Any:
        return value if new is parsed else {**value, "body": write_body(new, str)}

    return Saved(_anthropic(parsed), ANTHROPIC, as_text, model_id)


def _logged(record: Any) -> Saved | None:
    body, model_id = dig(record, "input", "inputBodyJson"), dig(record, "modelId")
    body = parse(body) if isinstance(body, str) and body.lstrip().startswith("{") else body
    if is_anthropic_body(body):
        request, format = _anthropic(body), ANTHROPIC
    elif dig(body, "messages") is not None and "Converse" in str(
        record.get("operation", "Converse")
    ):
        request, format = _converse({**body, "modelId": str(model_id)}, is_logged=True), CONVERSE
    else:
        return None
    return Saved(
        request, format, model_id=model_id, request_id=record.get("requestId"), is_logged=True
    )


def _turns(request: Json, format: Format) -> list[Turn]:
    return Draft(request, format, (), ()).turns()


def _anthropic(body: Json) -> Json:
    try:
        _turns(body, ANTHROPIC)
    except Malformed as error:
        raise Unusable(f"not an Anthropic body: {error} has another shape") from None
    return body


def _converse(request: Any, is_logged: bool = False) -> Json:
    if not isinstance(request, dict) or not request.keys() & {"messages", "promptVariables"}:
        raise _not_converse("it is neither a list of messages nor an object with messages")
    for field in _FOREIGN_FIELDS:
        if field in request:
            raise _not_converse(f"it has the field {field}")
    try:
        turns = _turns(request, CONVERSE)
    except Malformed as error:
        raise _not_converse(f"{error} has another shape") from None
    contents = [turn.source["content"] for turn in turns if turn.index >= 0]
    if contents and "modelId" not in request and all(isinstance(each, str) for each in contents):
        raise _not_converse("messages.0.content is a string, and so is all other content")
    for turn in turns:
        if _is_openai(turn):
            raise _not_converse(f"{turn.path} is an OpenAI message")
        if turn.role not in (*SPEAKERS, None) and _LIKE_A_SPEAKER.fullmatch(turn.role):
            raise _not_converse(f"the role of {turn.path} must be user or assistant")
        for block in with_parts(turn.blocks):
            if block.kind == "type" or (not block.kind and any(block.source.values())):
                raise _not_converse(f"{block.path} is not a block with a single key")
    for block in decode_blobs(turns):
        if block.kind in ("image", "guardContent") and not is_logged:  # a log may leave blobs out
            raise Unusable(f"the image at {block.path} is not valid base64")
    return request


def _is_openai(turn: Turn) -> bool:
    if turn.role == "tool":  # with Converse's blocks, only the role is wrong
        content = turn.source["content"]
        return not isinstance(content, list) or any(dig(block, "type") for block in content)
    return turn.role in ("function", "developer") or "tool_calls" in turn.source


def _not_converse(reason: str) -> Unusable:
    return Unusable(
        f"not in Converse format: {reason}. A Converse message looks like "
        '{"role": "user", "content": [{"text": "hi"}]}. An Anthropic body needs its '
        "anthropic_version, and OpenAI's format is not read"
    )
