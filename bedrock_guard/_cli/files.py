"""Reads the JSON documents in a file: a single one, JSON Lines, an array, or log events."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from .._request.exact_json import RepeatedKey, distinct_fields, read_number
from .._request.values import dig

MAX_MEGABYTES = 256  # of a line in JSON Lines, or of any other file
MAX_DEPTH = 100

_MEGABYTE = 2**20
_TOO_LARGE = f"larger than the limit of {MAX_MEGABYTES} MB for one file, or one line of JSON Lines"
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_KEYS_OF_A_REQUEST = {"messages", "promptVariables", "body", "schemaType", "requestId"}
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_PYTHON = re.compile(r"b?'|(None|True|False)\b|(Decimal|Binary)?\(")
_DECODER = json.JSONDecoder(object_pairs_hook=distinct_fields, parse_float=read_number)


class Unusable(Exception):
    """Why a file, or one document in it, cannot be read as a request."""


class Document(NamedTuple):
    file: str
    value: Any  # or the Unusable, so that other documents can still be read
    number: int | None = None  # of its line, event or item, if the file holds several

    @property
    def place(self) -> str:
        return self.file if self.number is None else f"{self.file}:{self.number}"


def documents(name: str) -> Iterator[Document]:
    try:
        lines = _lines(name)
        head = list(islice(lines, 4))  # enough to see past a blank line or two
        if _is_json_lines(name, head):
            for number, line in enumerate(chain(head, lines), 1):
                if not line.isspace():
                    for item in _items(_parse_or_explain(line)):
                        yield Document(name, item, number)
            return
        values = _parse_all(_joined(chain(head, lines)))
        for number, item in enumerate(chain.from_iterable(map(_items, values)), 1):
            is_whole_file = len(values) == 1 and item is values[0]
            yield Document(name, item, None if is_whole_file else number)
    except Unusable as problem:
        yield Document(name, problem.with_traceback(None))  # lets go of what was read


def _lines(name: str) -> Iterator[str]:
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            data: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "surrogatepass")
            pieces = []  # so that a line over the limit is refused before it is copied
            while piece := text.readline(_MEGABYTE):
                pieces.append(piece)
                if len(pieces) > MAX_MEGABYTES:
                    raise Unusable(_TOO_LARGE)
                if piece.endswith("\n"):
                    line, pieces = "".join(pieces), []
                    yield line
            if pieces:
                yield "".join(pieces)
    except UnicodeDecodeError:
        raise Unusable("not UTF-8 or UTF-16 text") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise Unusable("a gzip file that is damaged or cut short") from None
    except OSError as error:
        raise Unusable(error.strerror) from None


def _joined(lines: Iterable[str]) -> str:
    whole = io.StringIO()
    for line in lines:
        if whole.tell() + len(line) > MAX_MEGABYTES * _MEGABYTE:
            raise Unusable(_TOO_LARGE)
        whole.write(line)
    return whole.getvalue()


def _is_json_lines(name: str, head: list[str]) -> bool:
    filled = [line for line in head if not line.isspace()]
    # Where the name says so, a first line that is broken does not hide the rest.
    is_named = name.removesuffix(".gz").endswith((".jsonl", ".ndjson"))
    values = map(_parse_or_explain, filled[:2] if is_named else filled[:1])
    return len(filled) > 1 and any(not isinstance(value, Unusable) for value in values)


def _items(value: Any) -> Iterator[Any]:
    """The records in a page of a CloudWatch export, the requests in an array, or else the value."""
    if isinstance(dig(value, "events"), list) and "messages" not in value:
        for event in value["events"]:
            message = str(dig(event, "message")).lstrip()
            # A note in plain words, such as Bedrock's check of its access, is an empty record.
            yield _parse_or_explain(message) if message.startswith("{") else {"input": {}}
    elif isinstance(value, list) and value and _is_request(value[0]):
        yield from value
    else:
        yield value


def _is_request(item: Any) -> bool:
    """As against one of a request's messages."""
    if isinstance(item, dict):
        return "role" not in item and not _KEYS_OF_A_REQUEST.isdisjoint(item)
    return isinstance(item, list)


def _parse_or_explain(text: str) -> Any:
    try:
        return parse(text)
    except Unusable as problem:
        return problem.with_traceback(None)


def parse(text: str) -> Any:
    value, *others = _parse_all(text)
    if others:
        raise Unusable("not valid JSON: one value follows another")
    return value


def _parse_all(text: str) -> list[Any]:
    """Values may follow one another, as the pages of an export do."""
    values, end = [], 0
    try:
        while start := _NOT_SPACE.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise Unusable(f"not valid JSON: {_cause(text, error)}") from None
    except RepeatedKey as error:
        key = str(error)[:40]
        raise Unusable(f"an object has the key {key!a} twice, so one value would be lost") from None
    except ValueError:
        raise Unusable("holds a number with too many digits") from None
    except RecursionError:
        raise Unusable(_TOO_DEEP) from None
    if not values:
        raise Unusable("not valid JSON: the file is empty")
    if text.count("{") + text.count("[") > MAX_DEPTH:
        _check_depth(values)
    return values


def _cause(text: str, error: json.JSONDecodeError) -> str:
    where = f"line {error.lineno}, column {error.colno}"
    if text.startswith(("```", "~~~"), error.pos) or re.search(r"^```", text[:_MEGABYTE], re.M):
        return "it is a Markdown fenced block. Remove the ``` lines, and any words around them"
    if _PYTHON.match(text, error.pos):
        return f"it looks like a Python repr, at {where}. Write it with json.dump(), not print()"
    return f"{error.msg.removesuffix(' at')} at {where}"


def _check_depth(values: list[Any]) -> None:
    level = [value for value in values if isinstance(value, (dict, list))]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise Unusable(_TOO_DEEP)
