"""Takes an attachment out of a request: as labelled text if it is text, or else with a marker."""

import json
from collections.abc import Iterable, Iterator
from enum import Enum

from ..._request.blocks import Block
from ..._request.draft import Draft, Found
from ..._request.files import TEXT_FORMATS, bytes_of, file_type
from ..._request.values import dig
from .question import has_citations, is_upload
from .texts import DOCUMENT, MARKER, quote, quote_in_label, text_for

_LONGEST_NAME = 200


class Reason(Enum):
    """Why a model cannot see an attachment, in the words that it is told."""

    UNREADABLE = "it could not be read"
    LOCKED = "it is password protected"
    TOO_LARGE = "it is too large"
    TOO_MANY = "the conversation has too many attachments"
    UNSUPPORTED = "this model does not take such attachments"
    IN_S3 = "this model cannot read it from S3"
    AT_A_URL = "this model cannot read it from a URL"
    NO_ROOM = "the conversation is too long"


def text_of(block: Block) -> str | None:
    """What a text document says."""
    if block.kind != "document":
        return None
    source = block.body.get("source")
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


def as_text(block: Block, reason: Reason) -> str | None:
    return None if reason in (Reason.TOO_LARGE, Reason.NO_ROOM) else text_of(block)


def removable(draft: Draft, found: Iterable[Found], reason: Reason) -> list[Found]:
    """Those that can go without changing the question."""
    found = list(found)
    if any(block.kind == "document" for _, block in found) and has_citations(draft):
        found = [(turn, block) for turn, block in found if block.kind != "document"]
    if "refused-upload" not in draft.rules_off:
        return found
    # No test can tell a chat's old file from a job's only input.
    return [
        (turn, block)
        for turn, block in found
        if not is_upload(draft, block) or as_text(block, reason) is not None
    ]


def take_out(draft: Draft, found: Iterable[Found], reason: Reason) -> Iterator[tuple[Block, str]]:
    for turn, block in removable(draft, found, reason):
        name = block.original.get("name")
        name = name[:_LONGEST_NAME] if isinstance(name, str) else None
        if (text := as_text(block, reason)) is not None:
            fields = {"name": name, "context": block.body.get("context"), "text": text}
            label = quote({key: value for key, value in fields.items() if value is not None}, block)
            turn.replace(block, text_for(block, f"{DOCUMENT} {label}"))
            yield block, "sent a text document as labelled text"
        else:
            what = f"{block.kind} {quote_in_label(name, block)}" if name else block.kind
            turn.replace(block, text_for(block, MARKER.format(what, reason.value)))
            yield block, f"put a marker in the place of an attachment, as {reason.value}"
