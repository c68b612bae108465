"""Reads JSON documents from a file, one at a time: a single one, JSON Lines, or log events."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple, TextIO

from .._request.exact_json import RepeatedKey, distinct_fields, read_number
from .._request.values import dig

MAX_MEGABYTES = 256  # of one document
MAX_DEPTH = 100

_LIMIT = MAX_MEGABYTES * 2**20
_CHUNK = 2**16
_TOO_LARGE = f"larger than the limit of {MAX_MEGABYTES} MB"
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
# As `aws logs filter-log-events` prints them. Another tool may have put its other keys first.
_EVENTS = re.compile(
    r'\{\s*(?:"(?:searchedLogStreams|[nN]extToken)"\s*:\s*(?:\[[^]]*]|"[^"]*")\s*,\s*)*'
    r'"events"\s*:\s*\['
)
_BETWEEN_EVENTS = re.compile(r"[\s,]*")
_PYTHON = re.compile(r"b?'|(None|True|False)\b|(Decimal|Binary)?\(")
_DECODER = json.JSONDecoder(object_pairs_hook=distinct_fields, parse_float=read_number)


class Unusable(Exception):
    """Why a file, or one document in it, cannot be read as a request."""


class Document(NamedTuple):
    value: Any  # or the Unusable, if the rest of the file can still be read
    number: int | None  # of its line or event, if the file holds several
    is_event: bool = False


def documents(name: str) -> Iterator[Document]:
    with _opened(name) as (text, size):
        head = text.read(_CHUNK)
        if _EVENTS.match(head.lstrip()):
            yield from _events(head, text)
            return
        if size > _LIMIT and not head.lstrip().startswith("{"):
            raise Unusable(_TOO_LARGE)
        start = io.StringIO(head + text.readline(_LIMIT), newline="\n")
        lines = chain(start, iter(lambda: text.readline(_LIMIT + 1), ""))
        read, filled = [], []
        for line in lines:
            read.append(line)
            filled += [line] * (not line.isspace())
            if len(filled) == 2:
                break
        if len(filled) == 2 and (_is_whole(filled[0]) or _is_named_as_lines(name, filled[1])):
            for number, line in enumerate(chain(read, lines), 1):
                if not line.isspace():
                    yield Document(_parse_or_explain(line), number)
            return
        length = sum(map(len, read))
        for piece in chain([start.read()], iter(lambda: text.read(16 * _CHUNK), "")):
            read.append(piece)
            if max(size, length := length + len(piece)) > _LIMIT:
                raise Unusable(_TOO_LARGE)
        whole = parse("".join(read))
        if isinstance(whole, list) and whole and dig(whole[0], "schemaType"):  # as from `jq -s`
            yield from (Document(record, number) for number, record in enumerate(whole, 1))
        else:
            yield Document(whole, None)


@contextmanager
def _opened(name: str) -> Iterator[tuple[TextIO, int]]:
    """The text, and the size of the file if it has one."""
    try:
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
            data: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            encoding = json.detect_encoding(data.peek(4)[:4])
            text = io.TextIOWrapper(data, encoding, "surrogatepass")
            try:
                yield text, os.fstat(file.fileno()).st_size
            except UnicodeDecodeError as error:
                offset = data.tell() - len(error.object) + error.start if file.seekable() else None
                where = "" if offset is None else f", at byte {offset}"
                raise Unusable(f"not UTF-8 or UTF-16 text{where}") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise Unusable("a gzip file that is damaged or cut short") from None
    except OSError as error:
        raise Unusable(error.strerror) from None


def _is_whole(line: str) -> bool:
    return not isinstance(_parse_or_explain(line), Unusable)


def _is_named_as_lines(name: str, second_line: str) -> bool:
    """So that a first line which is broken does not hide the rest."""
    return name.removesuffix(".gz").endswith((".jsonl", ".ndjson")) and _is_whole(second_line)


def _events(buffer: str, text: TextIO) -> Iterator[Document]:
    number = 0
    while opening := _EVENTS.search(buffer):  # several pages may follow one another
        at = opening.end()
        while True:
            gap = _BETWEEN_EVENTS.match(buffer, at)
            at = gap.end() if gap else at
            if buffer.startswith("]", at):
                break
            try:
                event, at = _DECODER.raw_decode(buffer, at)
            except (ValueError, RecursionError):
                more = text.read(max(_CHUNK, len(buffer) - at))
                if not more or len(buffer) - at > _LIMIT // 16:
                    raise Unusable(f"not valid JSON: broken after event {number}") from None
                buffer, at = buffer[at:] + more, 0
                continue
            number += 1
            message = dig(event, "message")
            # A log group also holds notes in plain words, such as Bedrock's check of its access.
            is_json = isinstance(message, str) and message.lstrip().startswith("{")
            yield Document(_parse_or_explain(message) if is_json else None, number, True)
        buffer = buffer[at:]
        while not _EVENTS.search(buffer) and (more := text.read(_CHUNK)):
            buffer = buffer[-_CHUNK:] + more


def _parse_or_explain(text: str) -> Any:
    try:
        return parse(text)
    except Unusable as problem:
        return problem.with_traceback(None)


def parse(text: str) -> Any:
    if len(text) > _LIMIT:
        raise Unusable(_TOO_LARGE)
    try:
        document = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise Unusable(f"not valid JSON: {_cause(text, error)}") from None
    except RepeatedKey as error:
        key = str(error)[:40]
        raise Unusable(f"an object has the key {key!a} twice, so one value would be lost") from None
    except ValueError:
        raise Unusable("holds a number with too many digits") from None
    except RecursionError:
        raise Unusable(_TOO_DEEP) from None
    if text.count("{") + text.count("[") > MAX_DEPTH:
        _check_depth(document)
    return document


def _cause(text: str, error: json.JSONDecodeError) -> str:
    where = f"line {error.lineno}, column {error.colno}"
    if not text or text.isspace():
        return "the file is empty"
    if text.startswith(("```", "~~~"), error.pos) or re.search(r"^```", text[:_CHUNK], re.M):
        return "it is a Markdown fenced block. Remove the ``` lines, and any words around them"
    if _PYTHON.match(text, error.pos):
        return f"it looks like a Python repr, at {where}. Write it with json.dump(), not print()"
    return f"{error.msg.removesuffix(' at')} at {where}"


def _check_depth(document: Any) -> None:
    level = [document] if isinstance(document, (dict, list)) else []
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
