"""Values that storage and stream assembly leave behind. botocore refuses nearly all of them."""

import re
from base64 import b64decode
from collections import Counter
from collections.abc import Mapping, Set
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from math import isfinite
from typing import Any, SupportsBytes
from uuid import UUID

from .._request import exact_json
from .._request.blocks import TOOLS, USER, Block, Malformed, with_parts
from .._request.files import ATTACHMENTS, HEAD_LENGTH, TEXT_FORMATS, file_type
from .._request.scan import is_json
from .._request.values import Keys, dig, is_same, with_value
from .errors import ANY_ERROR
from .helpers.texts import NO_OUTPUT, TOOL_OUTPUT, quote, text_for
from .rule import Answer, Changes, Draft, Facts, Rule, Scope

NOT_FINITE = "NaN and the infinities"

# The kinds of block whose bodies have fields.
_KINDS = (
    *("toolUse", "toolResult", "reasoningContent", "cachePoint", "guardContent", "searchResult"),
    *("citationsContent", "toolAddition", "toolRemoval", *ATTACHMENTS),
)
_ANY_KIND = ("text", "json", *_KINDS)
_SERIALISED = re.compile(
    r"""^(b?["']|[\s(\[])*({|data:\w+/)|{\\*["'](image|document|video|audio)\\*["']:"""
)
_WITH_BLOBS = (*ATTACHMENTS, "guardContent", "reasoningContent")
_UNKNOWN = "SDK_UNKNOWN_MEMBER"
# None in these fields is a value, or another rule's business.
_KEEP_NULL = {
    "toolUse": ("toolUseId", "name", "input"),
    "toolResult": ("toolUseId", "content"),
    "document": ("name",),
    "image": ("format",),
}
_LONGEST_INTEGER = 4000  # digits; Python will not write many more
_DATA_URL = re.compile(rb"\s*data:[^,]{0,200};base64,")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


@Rule(
    "bare-string",
    "always",
    kinds=("bareString",),
    only="converse",
    is_forbidden=True,
    errors=["Invalid type for parameter ..., type: <class 'str'>, valid types: <class '"],
)
def bare_string(draft: Draft, facts: Facts) -> Changes:
    """A string stands in the place of blocks, or of one: in a message, a result or `system`.

    It is wrapped as text. A string that could hide an upload is left to fail: serialised blocks,
    which start like `[{` or `{`; a file in base64; and the key or the letters that `+=` leaves in a
    list. So is a request that is in another provider's format.
    """
    if _is_another_format(draft):
        raise Malformed("messages")
    found = draft.find("bareString", any_role=True)
    letters = Counter(block.home for _, block in found if len(block.body) == 1)
    for turn, block in found:
        is_a_slip = block.index is not None and (letters[block.home] > 3 or block.body in _ANY_KIND)
        if is_a_slip or _SERIALISED.search(block.body) or _decoded_file(block.body):
            raise Malformed(block.path)
        turn.replace(block, block.as_kind("text", block.body))
        yield block, "wrapped a string as a text block"


def _is_another_format(draft: Draft) -> bool:
    has_types = any(dig(block.source, "type") for _, block in draft.find("", any_role=True))
    return has_types or not draft.fields.keys().isdisjoint(("model", "max_tokens"))


@Rule(
    "tool-role",
    "always",
    is_forbidden=True,
    errors=["Value 'tool' at 'messages.<n>.member.role' failed to satisfy constraint"],
)
def tool_role(draft: Draft, facts: Facts) -> Changes:
    """A message has the role `tool`, as other providers write it.

    It becomes a user turn. Text in it that is outside a result is labelled `[tool output]`, so that
    it cannot pass for the user's.
    """
    for turn in draft.turns():
        if turn.role == "tool":
            turn.set_role(USER)
            for block in turn.of("text"):
                if not block.is_blank():
                    block.body = f"{TOOL_OUTPUT} {quote({'content': [block.body]}, block)}"
            yield turn, "sent a message from a tool as the user's"


@Rule("null-field", "always", only="converse", errors=[])
def null_field(draft: Draft, facts: Facts) -> Changes:
    """A block is `{}` or `SDK_UNKNOWN_MEMBER`, or has `None` for an optional field or another kind.

    It is dropped, or only that field. So is a message's `content` of `None`. An old botocore has
    already discarded what an unknown member held. An upload of `None` is left to fail.
    """
    for turn in draft.turns():
        if turn.role == TOOLS:
            continue  # a schema can hold None as a value
        if turn.source["content"] is None and not turn.blocks:
            turn.source = {**turn.source, "content": []}
            yield turn, "read a content of None as empty"
        for block in with_parts(turn.blocks):
            if block.source is None or _is_plainly_whole(block):
                continue
            if turn.role == USER and not block.in_result and _is_missing_file(block):
                continue  # or the model would answer about a file that failed to load
            body = block.body
            if block.kind in _KINDS:
                body = _without_nulls(body, _KEEP_NULL.get(block.kind, ()))
            if _holds_nothing(block, body):
                turn.replace(block)
                yield block, "dropped a block that holds nothing"
            elif body is not block.body or (block.kind and len(block.source) > 1):
                block.body, block.source = body, None
                yield block, "dropped fields that hold nothing"


def _is_plainly_whole(block: Block) -> bool:
    if len(block.source) != 1:
        return False
    if block.kind in ("toolUse", "toolResult"):
        return None not in block.body.values()
    return block.kind in ("text", "json")


def _is_missing_file(block: Block) -> bool:
    return not block.kind and any(block.source == {kind: None} for kind in ATTACHMENTS)


def _holds_nothing(block: Block, body: Any) -> bool:
    if block.kind == "reasoningContent" or block.kind == "citationsContent":
        return not body
    keys = block.source.keys()
    if block.kind in ("text", "json") or any(
        value is not None for key, value in block.source.items() if key != _UNKNOWN
    ):
        return False
    return not keys or not keys.isdisjoint((*_ANY_KIND, _UNKNOWN))


def _without_nulls(value: Any, keep: tuple[str, ...] = ()) -> Any:
    """`value` itself if it has none."""
    if isinstance(value, list):
        items = [_without_nulls(item) for item in value]
        items = [new for new, old in zip(items, value, strict=True) if new or new is old]
        return value if is_same(items, value) else items
    if not isinstance(value, dict):
        return value
    fields = {}
    for key, old in value.items():
        new = old if key in keep else _without_nulls(old)
        if key in keep or not (new is None or key == _UNKNOWN or (new == {} and new is not old)):
            fields[key] = new
    return value if is_same(fields.values(), value.values()) else fields


@Rule(
    "reasoning-delta",
    "always",
    kinds=("reasoningContent",),
    only="converse",
    errors=['Unknown parameter in messages[<n>].content[<n>].reasoningContent: "text"'],
)
def reasoning_delta(draft: Draft, facts: Facts) -> Changes:
    """Reasoning was stored as a stream gives it, with `text` and `signature` at the top.

    They are wrapped in `reasoningText`.
    """
    for _, block in draft.find("reasoningContent"):
        if block.body and block.body.keys() <= {"text", "signature"}:
            block.body = {"reasoningText": block.body}
            yield block, "wrapped a stream's reasoning in reasoningText"


@Rule("missing-field", "always", errors=["thinking.thinking: Field required"])
def missing_field(draft: Draft, facts: Facts) -> Changes:
    """A call has no `input`, reasoning has no `text`, or a result has no `content`.

    They become `{}`, `""` and `[tool returned no output]`. Reasoning with neither text nor a
    signature is dropped.
    """
    kinds = ("toolUse", "toolResult", "reasoningContent")
    for turn, block in draft.find(*kinds):
        thought = block.body.get("reasoningText")
        if block.kind == "toolUse" and "input" not in block.body:
            block.update(input={})
            yield block, "gave a tool call an empty input"
        elif block.kind == "toolResult" and "content" not in block.body:
            block.update(content=[])
            block.parts = [text_for(block, NO_OUTPUT)]
            yield block, f"gave a tool result the content {NO_OUTPUT}"
        elif isinstance(thought, dict) and thought.get("text") is None:
            if thought.get("signature"):
                block.update(reasoningText={**thought, "text": ""})
                yield block, "gave signed reasoning an empty text"
            elif thought.keys() <= {"text", "signature"}:
                turn.replace(block)
                yield block, "dropped reasoning that holds nothing"


@Rule(
    "json-value",
    "always",
    only="converse",
    errors={ANY_ERROR: [Answer((NOT_FINITE,), Scope.CONVERSATION)]},
)
def json_value(draft: Draft, facts: Facts) -> Changes:
    """A tool's input or result holds a `Decimal`, date, time, `UUID`, enum, tuple, set or NaN.

    Each takes its exact JSON form: an int or float where that is exact and a string where not, ISO
    text, the enum's value, or a list in a stable order. So do a citation's indices. An object with
    no such form is left to fail. botocore lets NaN and the infinities through, so a guarded client
    makes them strings only after a 400, whatever its text.
    """
    all_numbers = NOT_FINITE in facts or draft.is_offline
    for _, block in draft.find("toolUse", "json", "text", "citationsContent"):
        given = block.body.get("input") if block.kind == "toolUse" else block.body
        if not is_json(given) and (value := _as_json(given, all_numbers)) is not given:
            block.body = {**block.body, "input": value} if block.kind == "toolUse" else value
            yield block, "gave stored values their exact JSON form"


def _as_json(value: Any, all_numbers: bool) -> Any:
    """`value` itself if it is JSON already, or has no JSON form."""
    if isinstance(value, (str, int)) or value is None:
        return value
    if isinstance(value, float):
        return exact_json.line(value) if all_numbers and not isfinite(value) else value
    if isinstance(value, Decimal):
        return _number(value)
    if isinstance(value, Enum):
        return _as_json(value.value, all_numbers)
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Mapping):
        fields = {_as_key(key): _as_json(item, all_numbers) for key, item in value.items()}
        is_unchanged = is_same((*fields, *fields.values()), (*value, *value.values()))
        clashes = len(fields) < len(value)
        return value if clashes or (is_unchanged and isinstance(value, dict)) else fields
    if isinstance(value, (list, tuple, Set)):
        items = [_as_json(item, all_numbers) for item in value]
        if isinstance(value, Set):
            items.sort(key=_place_in_order)
        return value if isinstance(value, list) and is_same(items, value) else items
    return value


def _as_key(key: Any) -> Any:
    if isinstance(key, (Decimal, Enum, date, time, UUID)) and not isinstance(key, (str, int)):
        return str(_as_json(key, True))
    return key


def _place_in_order(item: Any) -> tuple[int, Any]:
    if isinstance(item, (int, float)):
        return 0, item
    return (1, item) if isinstance(item, str) else (2, repr(item))


def _number(value: Decimal) -> int | float | str:
    if (text := str(value)).isdigit() and len(text) < _LONGEST_INTEGER:
        return int(text)
    if not value.is_finite() or value.adjusted() > _LONGEST_INTEGER:
        return str(value)
    is_whole = value == value.to_integral_value()
    # A large whole number with an exponent was most likely a float when it was stored.
    if is_whole and (value.as_tuple().exponent == 0 or value.adjusted() < 15):
        return int(value)
    if isinstance(number := exact_json.read_number(str(value)), float):
        return number
    return int(value) if is_whole else str(value)


@Rule("blob", "always", kinds=_WITH_BLOBS, only="converse", errors=[])
def blob(draft: Draft, facts: Facts) -> Changes:
    """A blob is DynamoDB's `Binary`, or base64 text or a `data:` URL that would be encoded twice.

    Its bytes are sent. An attachment is decoded only if the result starts as such a file does, and
    a txt, csv, md or html document never is.
    """
    for _, block in draft.find(*_WITH_BLOBS):
        place: Keys = ("source", "bytes")
        if block.kind == "reasoningContent":
            place = ("redactedContent",)
        elif block.kind == "guardContent":
            place = ("image", *place)
        given = data = dig(block.body, *place)
        if isinstance(data, (SupportsBytes, memoryview)) and not isinstance(data, bytes):
            data = bytes(data)
        if block.kind == "reasoningContent":
            # Claude's own redacted content is base64 text that starts with E. That is the blob.
            if isinstance(data, str) and not data.startswith("E"):
                data = _decoded(data, strictly=True) or data
        elif isinstance(data, (str, bytes)) and not _is_text_document(block):
            data = _decoded_file(data) or data
        if data is not given:
            block.body = with_value(block.body, place, data)
            yield block, "sent a stored blob as its bytes"


def _is_text_document(block: Block) -> bool:
    label = str(dig(block.body, "format")).strip(" .").lower()
    return block.kind == "document" and label in TEXT_FORMATS


def _decoded_file(data: str | bytes) -> bytes | None:
    if isinstance(data, bytes) and file_type(data):
        return None
    head = data[:300].encode(errors="replace") if isinstance(data, str) else data[:300]
    start = prefix.end() if (prefix := _DATA_URL.match(head)) else 0
    letters = b"".join(head[start:].split())[: HEAD_LENGTH * 4 // 3]
    return _decoded(data[start:]) if file_type(_decoded(letters)) else None


def _decoded(text: str | bytes, strictly: bool = False) -> bytes | None:
    with suppress(ValueError):
        return b64decode(text, validate=True)
    with suppress(ValueError):  # as people also store it: wrapped, URL-safe, or unpadded
        data = text.encode("ascii") if isinstance(text, str) else text
        data = data.translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
        return None if strictly else b64decode(data + b"=" * (-len(data) % 4), validate=True)
    return None
