"""Tells a file's type from its first bytes."""

import re
from base64 import b64decode
from dataclasses import dataclass
from typing import Any

from .values import dig

ATTACHMENTS = ("image", "document", "video", "audio")
CITABLE = ("document", "searchResult")  # a citation names one by its number among its kind
IMAGE_FORMATS = ("png", "jpeg", "gif", "webp")
TEXT_FORMATS = ("txt", "csv", "md", "html")
HEAD_LENGTH = 18  # bytes, enough for every signature below

_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)"
    rb"|(?P<other_image>BM.{4}\0{4}|II\*\0|MM\0\*)"
    rb"|(?P<pdf>(?:\xef\xbb\xbf)?\s*%PDF)|(?P<zip>PK\x03\x04)|(?P<office>\xd0\xcf\x11\xe0)"
    rb"|(?P<sound_or_film>.{4}(?:ftyp|moov)|\x1a\x45\xdf\xa3|FLV\x01|\0\0\x01[\xb3\xba]"
    rb"|\x30\x26\xb2\x75|RIFF|ID3|fLaC|OggS|\xff[\xf1\xf2\xf3\xf9\xfa\xfb])",
    re.DOTALL,
).match


@dataclass(frozen=True, slots=True)
class Base64:
    """A blob from a JSON body. It is decoded only if a rule needs its bytes."""

    text: str

    def __len__(self) -> int:
        return len(self.text) * 3 // 4 - self.text[-2:].count("=")


def bytes_of(attachment: Any, limit: int | None = None) -> bytes | None:
    """An attachment's bytes, or at least the first `limit`. None if it holds none, as in S3."""
    data = dig(attachment, "source", "bytes")
    if isinstance(data, Base64):
        try:
            return b64decode(data.text[: limit and (limit + 2) // 3 * 4])
        except ValueError:
            return b""
    if isinstance(data, str):  # botocore sends it as UTF-8
        return data[:limit].encode(errors="replace")
    return bytes(data[:limit]) if isinstance(data, (bytes, bytearray)) else None


def size_of(attachment: Any) -> int:
    data = dig(attachment, "source", "bytes")
    return len(data) if isinstance(data, (bytes, bytearray, str, Base64)) else 0


def file_type(data: bytes | None) -> str | None:
    found = _SIGNATURE(data) if data else None
    return found.lastgroup if found else None


def is_plain_file(kind: str, attachment: Any) -> bool:
    """The scan's quick test: no field is None, and any bytes agree with the label."""
    source, label = attachment["source"], attachment.get("format")
    if len(source) != 1 or None in attachment.values() or attachment.get("error"):
        return False
    if type(data := source.get("bytes")) is not bytes:
        return kind == "document" and type(source.get("text")) is str
    if found := _SIGNATURE(data):
        return kind != "image" or found.lastgroup == label
    return kind == "document" and label in TEXT_FORMATS
