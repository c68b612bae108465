"""Reads files and folders together, as a log in S3 keeps each large body in a file of its own."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from .._request.values import dig
from .files import Document, Unusable, documents

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".json.gz", ".jsonl.gz", ".ndjson.gz")
_BODY = "_input.json.gz"
_IGNORED = ("_output.json.gz", "permission-check", "permission-check.json")


def all_documents(names: list[str]) -> Iterator[Document]:
    distinct = {os.path.realpath(file): file for name in names for file in _files_in(name)}
    files = [file for file in distinct.values() if not file.endswith(_IGNORED)]
    # A path from a log is never opened. Its last part only picks one of the files that were given.
    bodies = defaultdict(list)
    for file in files:
        if file.endswith(_BODY):
            bodies[os.path.basename(file)].append(file)
    others = (file for file in files if not file.endswith(_BODY))
    for document in chain.from_iterable(map(documents, others)):
        path = dig(document.value, "input", "inputBodyS3Path")
        if path and (unread := bodies.get(str(path).rpartition("/")[2])):
            yield from _with_body(document, unread.pop(0))
        else:
            yield document
    for file in chain.from_iterable(bodies.values()):  # their records have not arrived yet
        yield from _with_body(Document(file, {}), file)


def _with_body(record: Document, file: str) -> Iterator[Document]:
    for body in documents(file):
        filled = record._replace(value={**record.value, "input": {"inputBodyJson": body.value}})
        yield body if isinstance(body.value, Unusable) else filled


def _files_in(name: str) -> list[str]:
    if name == "-" or not os.path.isdir(name):
        return [name]
    files = []
    # A folder that cannot be listed is kept, so that opening it reports why.
    for folder, _, inside in os.walk(name, onerror=lambda error: files.append(error.filename)):
        paths = (os.path.join(folder, file) for file in inside if file.lower().endswith(_SUFFIXES))
        files.extend(path for path in paths if not os.path.islink(path))  # a link may lead outside
    return sorted(files)
