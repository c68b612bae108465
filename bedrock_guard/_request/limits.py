"""What Bedrock's API allows. Not read from botocore: old releases hold obsolete patterns."""

import re
from typing import Any

NAME_LENGTH = 64
NAME_CHARACTERS = "a-zA-Z0-9_-"
ID_CHARACTERS = "a-zA-Z0-9_.:-"
DOCUMENT_NAME_LENGTH = 200
IMAGE_FORMATS = ("png", "jpeg", "gif", "webp")

is_tool_name = re.compile(f"[{NAME_CHARACTERS}]{{1,{NAME_LENGTH}}}").fullmatch
is_tool_id = re.compile(f"[{ID_CHARACTERS}]{{1,{NAME_LENGTH}}}").fullmatch

_MAGIC = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)


def can_be_cached(kind: str | None) -> bool:
    """Whether a cache point may follow a block of this kind. None is the start of the list."""
    return kind is not None and kind != "reasoningContent"


def better_image_label(image: Any) -> str | None:
    """The `format` that this image should have, if that is known and it has another."""
    try:
        given, data = image["format"], image["source"].get("bytes")
    except (AttributeError, KeyError, TypeError):
        return None
    label = None
    if isinstance(data, (bytes, bytearray)) and (magic := _MAGIC.match(data)):
        label = magic.lastgroup
    elif isinstance(given, str):
        label = given.strip(" .").lower().removeprefix("image/").replace("jpg", "jpeg")
    return label if label != given and label in IMAGE_FORMATS else None
