"""Takes an attachment out of a request: as labelled text if it is text, or else with a marker."""

import json
from collections.abc import Iterable, Iterator
from enum import Enum

from ..._request.blocks import Block, Turn
from ..._request.draft import Draft, Found
from ..._request.files import TEXT_FORMATS, bytes_of, file_type
from ..._request.values import dig
from .quoting import quote, quote_in_label, text_for

_LONGEST_NAME = 200


class Reason(Enum):
    """Why a model cannot see an attachment, in the words that it is told."""

    UNREADABLE = "it could not be read"
    LOCKED = "it is password protected"
    TOO_LARGE = "it is too large"
    TOO_MANY = "the conversation has too many attachments"
    UNSUPPORTED = "this model does not take such attachments"
    IN_S3 = "this model cannot read it from S3"
    NO_ROOM = "the conversation is too long"


def text_of(block: Block) -> str | None:
    """What a text document says."""
    if block.kind != "document":
        return None
    source = block.body["source"]
    if isinstance(text := dig(source, "text"), str):
        return text
    if isinstance(parts := dig(source, "content"), list):
        texts = [dig(part, "text") for part in parts]
        return "\n".join(texts) if all(isinstance(text, str) for text in texts) else None
    data = bytes_of(block.body)
    return decoded(data) if data and block.body.get("format", "txt") in TEXT_FORMATS else None


def decoded(data: bytes) -> str | None:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return None
    return None if "\0" in text or file_type(data) == "pdf" else text


def _as_text(block: Block, reason: Reason) -> str | None:
    return None if reason in (Reason.TOO_LARGE, Reason.NO_ROOM) else text_of(block)


def must_stay(block: Block, reason: Reason, new_uploads: set[str]) -> bool:
    """A new upload never gets a marker, or its sender would get an answer about an unseen file."""
    return block.path in new_uploads and _as_text(block, reason) is None


def take_out(draft: Draft, found: Iterable[Found], reason: Reason) -> Iterator[tuple[Block, str]]:
    if not (found := list(found)):
        return
    new_uploads = draft.new_uploads()
    found = [(turn, block) for turn, block in found if not must_stay(block, reason, new_uploads)]
    yield from uncite(draft, [block for _, block in found])
    for turn, block in found:
        name = block.original.get("name")
        name = name[:_LONGEST_NAME] if isinstance(name, str) else None
        if (text := _as_text(block, reason)) is not None:
            fields = {"name": name, "context": block.body.get("context"), "text": text}
            label = quote({key: value for key, value in fields.items() if value is not None}, block)
            draft.replace(turn, block, text_for(block, f"[document] {label}"))
            yield block, "sent a text document as labelled text"
        else:
            what = f"{block.kind} {quote_in_label(name, block)}" if name else block.kind
            draft.replace(turn, block, text_for(block, f"[{what} removed: {reason.value}]"))
            yield block, f"put a marker in the place of an attachment, as {reason.value}"


def uncite(draft: Draft, leaving: Iterable[Block]) -> Iterator[tuple[Block, str]]:
    """Citations count documents, so those that count past one that leaves keep only their text."""
    documents = {block for block in leaving if block.kind == "document"}
    if not (documents and "citationsContent" in draft.flags):
        return
    count, first_gone = 0, None
    for turn, block in draft.find("document", "citationsContent"):
        if block.kind == "document":
            first_gone = count if first_gone is None and block in documents else first_gone
            count += 1
        elif first_gone is not None and any(n >= first_gone for n in _documents_cited(block)):
            _keep_text(draft, turn, block)
            yield block, "kept only the text of a citation, as the documents have changed"


def _documents_cited(block: Block) -> Iterator[int]:
    for citation in block.body.get("citations") or ():
        places = (dig(citation, "location") or {}).values()
        for index in (dig(citation, "document_index"), *(dig(p, "documentIndex") for p in places)):
            if isinstance(index, int):
                yield index


def _keep_text(draft: Draft, turn: Turn, block: Block) -> None:
    texts = (dig(part, "text") for part in block.body.get("content") or ())
    draft.replace(turn, block, *(text_for(block, text) for text in texts if text))
