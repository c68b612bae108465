"""Reads and writes a request as JSON."""

import json
import os
import re
import sys
from base64 import b64decode, b64encode
from typing import Any

from .._request.blocks import SPEAKERS, Json, Malformed, RepeatedKey, Turn, dig, distinct_fields
from .._request.draft import Draft

MAX_MEGABYTES = 256
MAX_DEPTH = 100

_MAX_BYTES = MAX_MEGABYTES * 2**20
_TOO_LARGE = f"larger than the limit of {MAX_MEGABYTES} MB"
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_LIKE_A_SPEAKER = re.compile(r"\W*(user|assistant|human|ai|model)\W*", re.IGNORECASE)
_FOREIGN_FIELDS = ("model", "max_tokens", "tools", "anthropic_version")


class Unusable(Exception):
    """Why a file cannot be read as a request."""


def read(name: str) -> tuple[Json, bool]:
    """The request, and whether the file held only its messages."""
    document = _parse(_read_bytes(name))
    _check_depth(document)
    request = {"messages": document} if isinstance(document, list) else document
    for turn in _converse_turns(request):
        _decode_images(turn)
    return request, request is not document


def write(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2, default=lambda b: b64encode(b).decode())
    # Half a surrogate pair has no UTF-8 form; this writes it as its JSON escape.
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))


def _read_bytes(name: str) -> bytes:
    try:
        with open(0 if name == "-" else name, "rb") as file:
            if os.fstat(file.fileno()).st_size > _MAX_BYTES:
                raise Unusable(_TOO_LARGE)
            data = file.read(_MAX_BYTES + 1)  # a pipe has no size to ask for
    except OSError as error:
        raise Unusable(error.strerror) from None
    if len(data) > _MAX_BYTES:
        raise Unusable(_TOO_LARGE)
    return data


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data, object_pairs_hook=distinct_fields)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise Unusable(f"not valid JSON: {error.msg.removesuffix(' at')} at {where}") from None
    except UnicodeDecodeError as error:
        raise Unusable(f"not UTF-8 or UTF-16 text, at byte {error.start}") from None
    except RepeatedKey as error:
        key = str(error)[:40]
        raise Unusable(f"an object has the key {key!a} twice, so one value would be lost") from None
    except ValueError:
        raise Unusable("holds a number with too many digits") from None
    except RecursionError:
        raise Unusable(_TOO_DEEP) from None


def _check_depth(document: Any) -> None:
    level = [document] if isinstance(document, (dict, list)) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise Unusable(_TOO_DEEP)


def _converse_turns(request: Any) -> list[Turn]:
    if not isinstance(request, dict) or not request.keys() & {"messages", "promptVariables"}:
        raise Unusable(
            _not_converse("it is neither a list of messages nor an object with messages")
        )
    for field in _FOREIGN_FIELDS:
        if field in request:
            raise Unusable(_not_converse(f"it has the field {field}"))
    try:
        turns = Draft(request, {}).everything()
    except Malformed as error:
        raise Unusable(_not_converse(f"{error} has another shape")) from None
    for turn in turns:
        if turn.role in ("tool", "function", "developer") or "tool_calls" in turn.source:
            raise Unusable(_not_converse(f"{turn.path} is an OpenAI message"))
        if turn.role not in (*SPEAKERS, None) and _LIKE_A_SPEAKER.fullmatch(turn.role):
            raise Unusable(_not_converse(f"the role of {turn.path} must be user or assistant"))
        for block in (each for outer in turn.blocks for each in (outer, *outer.parts)):
            if block.kind in ("", "type"):
                raise Unusable(_not_converse(f"{block.path} is not a block with a single key"))
    return turns


def _not_converse(reason: str) -> str:
    return (
        f"not in Converse format: {reason}. A Converse message looks like "
        '{"role": "user", "content": [{"text": "hi"}]}; OpenAI and Anthropic ones do not'
    )


def _decode_images(turn: Turn) -> None:
    # The rules read no other blob, so the others stay as they were written.
    images = [(block, block.body) for block in turn.deep("image")]
    images += [(block, dig(block.body, "image")) for block in turn.of("guardContent")]
    for block, image in images:
        if isinstance(text := dig(image, "source", "bytes"), str):
            try:
                image["source"]["bytes"] = b64decode("".join(text.split()), validate=True)
            except ValueError:
                raise Unusable(f"the image at {block.path} is not valid base64") from None
