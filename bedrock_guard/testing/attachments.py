"""What models refuse in attachments, and in length. Each check yields its error texts."""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from typing import Any

from .shapes import FROM_MODEL, Json, Refusal, blocks

ATTACHMENT_QUIRKS: dict[str, Callable[[Json], Refusal | None]] = {}

CONTEXT_WINDOW = 200_000  # tokens, of four characters each
LARGEST_BODY = 25_000_000  # bytes

# A blob this short is a dummy in a test, or was cut to this length in a recording.
_DUMMY = 72
_MAX_BASE64 = 5 * 2**20
_STARTS = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"RIFF": "image/webp",
    b"%PDF": "pdf",
    b"PK\x03\x04": "zip",
}
_ENDS = {
    "image/png": b"IEND",
    "image/jpeg": b"\xff\xd9",
    "image/gif": b"\0;",
    "image/webp": b"WEBP",
}
_FOLDERS = {"docx": b"word/", "xlsx": b"xl/"}

Check = Callable[[Json], Iterator[str]]


def _quirk(name: str) -> Callable[[Check], None]:
    def declare(check: Check) -> None:
        def judge(request: Json) -> Refusal | None:
            return next((Refusal(text, from_model=True) for text in check(request)), None)

        ATTACHMENT_QUIRKS[name] = judge

    return declare


def _files(request: Json, wanted: str) -> Iterator[tuple[str, Json, bytes]]:
    for path, body in blocks(request, wanted, nested=True):
        if "bytes" in body["source"]:
            yield (
                path.replace("toolResult", "tool_result"),
                body,
                b64decode(body["source"]["bytes"]),
            )


def _count(request: Json, wanted: str) -> int:
    return sum(1 for _ in blocks(request, wanted, nested=True))


def _type_of(data: bytes) -> str | None:
    return next((name for start, name in _STARTS.items() if data.startswith(start)), None)


def _side(data: bytes) -> int:
    if data.startswith(b"\x89PNG") and data[12:16] == b"IHDR":
        return max(int.from_bytes(data[at : at + 4], "big") for at in (16, 20))
    if data.startswith(b"GIF8"):
        return max(int.from_bytes(data[at : at + 2], "little") for at in (6, 8))
    frame = re.search(rb"\xff[\xc0-\xc2]\0[\x0b\x11\x14]\x08(..)(..)", data, re.S)
    is_jpeg = data.startswith(b"\xff\xd8")
    return max(int.from_bytes(side, "big") for side in frame.groups()) if frame and is_jpeg else 0


def _pages(request: Json) -> int:
    return sum(
        len(re.findall(rb"/Type ?/Page\b", data)) for _, _, data in _files(request, "document")
    )


def _refuses(wanted: str, text: str) -> None:
    _quirk(wanted)(lambda request: (text for _ in blocks(request, wanted, nested=True)))


for _wanted in ("image", "video"):
    _refuses(
        _wanted,
        f"This model doesn't support the {_wanted} content block that you provided. Update the content block and try again.",
    )
_refuses("document", "This model doesn't support documents.")
_quirk("document-field")(
    lambda request: (
        "This model doesn't support the document field for user messages. Remove document and try again."
        for _ in blocks(request, "document", nested=True)
    )
)
_refuses(
    "audio",
    "The ContentBlock object at messages.0.content.1 must set one of the following keys: text, image, toolUse, toolResult, document, video.",
)


@_quirk("s3")
def _s3(request: Json) -> Iterator[str]:
    for _, image in blocks(request, "image", nested=True):
        if "s3Location" in image["source"]:
            yield "This model doesn't support the s3Uri field. Remove s3Uri and try again."
    for path, document in blocks(request, "document"):
        if "s3Location" in document["source"]:
            yield f"{FROM_MODEL}{path}.document.source.type: Field required"


@_quirk("s3-in-result")
def _s3_in_result(request: Json) -> Iterator[str]:
    for path, result in blocks(request, "toolResult"):
        if '"s3Location"' in json.dumps(
            [part for part in result["content"] if "image" not in part]
        ):
            yield f"{FROM_MODEL}Malformed input request: #/{path.replace('.', '/')}: extraneous key [toolResult] is not permitted, please reformat your input and try again."


@_quirk("large-body")
def _large_body(request: Json) -> Iterator[str]:
    if len(json.dumps(request)) > LARGEST_BODY:
        yield f"Value at 'body' failed to satisfy constraint: Member must have length less than or equal to {LARGEST_BODY}"


@_quirk("body-over-buffer")
def _body_over_buffer(request: Json) -> Iterator[str]:
    if len(json.dumps(request)) > LARGEST_BODY // 4:
        yield f"{FROM_MODEL}Failed to buffer the request body: length limit exceeded"


@_quirk("broken-image")
def _broken_image(request: Json) -> Iterator[str]:
    for _, _, data in _files(request, "image"):
        is_real = len(data) > _DUMMY or (data[12:16] == b"IHDR" and len(data) != _DUMMY)
        if is_real and _ENDS.get(str(_type_of(data)), data + b"!") not in data:
            yield f"{FROM_MODEL}Could not process image"


@_quirk("broken-document")
def _broken_document(request: Json) -> Iterator[str]:
    for path, document, data in _files(request, "document"):
        label, found = document.get("format"), _type_of(data)
        if found in _ENDS:
            yield f"Unsupported MIME type: {found}. Retry your request with a supported file type: xlsx, txt, pdf, csv, md, doc, html, xls, docx"
        elif label == "pdf" and len(data) > _DUMMY and (found != "pdf" or b"%%EOF" not in data):
            yield f"{FROM_MODEL}{path}.pdf.source.base64.data: The PDF specified was not valid."
        elif label == "pdf" and b"/Encrypt" in data:
            yield f"{FROM_MODEL}{path}.pdf.source.base64.data: The PDF specified is password protected."
        elif label in _FOLDERS and len(data) > _DUMMY and _FOLDERS[label] not in data:
            yield "The document source bytes could not be parsed as the specified format."


@_quirk("large-image")
def _large_image(request: Json) -> Iterator[str]:
    for path, image, _ in _files(request, "image"):
        if (length := len(image["source"]["bytes"])) > _MAX_BASE64:
            yield f"{FROM_MODEL}{path}.image.source.base64: image exceeds 5 MB maximum: {length} bytes > {_MAX_BASE64} bytes"


def _wider_than(request: Json, limit: int, when: str) -> Iterator[str]:
    for path, _, data in _files(request, "image"):
        if _side(data) > limit:
            yield f"{FROM_MODEL}{path}.image.source.base64.data: At least one of the image dimensions exceed max allowed size{when}: {limit} pixels"


@_quirk("wide-image")
def _wide_image(request: Json) -> Iterator[str]:
    return _wider_than(request, 8000, "")


@_quirk("wide-image-among-many")
def _wide_among_many(request: Json) -> Iterator[str]:
    if _count(request, "image") > 20:
        yield from _wider_than(request, 2000, " for many-image requests")


@_quirk("large-document")
def _large_document(request: Json) -> Iterator[str]:
    for _, document, data in _files(request, "document"):
        if len(data) > 4.5 * 2**20 and document.get("format") != "pdf":
            yield "The maximum document size is 4.5 MB. Reduce the size of your document and retry your request."


@_quirk("six-documents")
def _six_documents(request: Json) -> Iterator[str]:
    if _count(request, "document") > 5:
        yield "You can't include more than 5 documents in a request. Reduce the number of documents and retry your request."


@_quirk("twenty-one-attachments")
def _twenty_one(request: Json) -> Iterator[str]:
    images, documents = _count(request, "image"), _count(request, "document")
    if images + documents > 20:
        yield f"{FROM_MODEL}too many images and documents: {images} + {documents} > 20"


@_quirk("long-pdf")
def _long_pdf(request: Json) -> Iterator[str]:
    if _pages(request) > 100:
        yield f"{FROM_MODEL}A maximum of 100 PDF pages may be provided."


@_quirk("hundred-and-one-media")
def _much_media(request: Json) -> Iterator[str]:
    if (pages := _pages(request)) + (images := _count(request, "image")) > 100:
        yield f"{FROM_MODEL}Too much media: {pages} document pages + {images} images > 100"


def tokens(value: Any) -> int:
    """A rough count, in which a blob costs the same whatever its size."""
    if isinstance(value, dict):
        return sum(1500 if key == "bytes" else tokens(item) for key, item in value.items())
    if isinstance(value, list):
        return sum(map(tokens, value))
    return len(value if isinstance(value, str) else json.dumps(value)) // 4 + 1


@_quirk("long-prompt")
def _long_prompt(request: Json) -> Iterator[str]:
    if (count := tokens(request)) > CONTEXT_WINDOW:
        yield f"{FROM_MODEL}prompt is too long: {count} tokens > {CONTEXT_WINDOW} maximum"


@_quirk("long-input")
def _long_input(request: Json) -> Iterator[str]:
    if tokens(request) > CONTEXT_WINDOW:
        yield f"{FROM_MODEL}Input is too long for requested model."
