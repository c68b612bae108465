"""What must be said about an attachment: a document's name, and an image's label."""

import re
import unicodedata
from typing import Any

from .._request.files import HEAD_LENGTH, IMAGE_FORMATS, bytes_of, file_type
from .._request.limits import DOCUMENT_CHARACTERS, DOCUMENT_NAME_LENGTH, is_document_name
from .._request.values import dig, plain_text
from .errors import WRONG_IMAGE_LABEL, WRONG_IMAGE_TYPE
from .helpers.texts import REAL_NAME, quote_in_label, text_for
from .rule import Changes, Draft, Facts, Rule

_GUARDRAIL_FORMATS = ("png", "jpeg")
_LATIN_LETTER = re.compile(r"LATIN (SMALL|CAPITAL) (?:\w+ )+?([A-Z]{1,2})\b")


@Rule(
    "document-name",
    "always",
    kinds=("document",),
    only="converse",
    errors=[
        "The document file name can only contain alphanumeric characters",
        "Messages can't contain duplicate document names",
    ],
)
def document_name(draft: Draft, facts: Facts) -> Changes:
    """A document's name is repeated, or is not 1 to 200 of `a-zA-Z0-9_-()[]` and single spaces.

    Accents are removed and other characters become spaces. Where that loses letters or digits, a
    text before the document gives its real name. Repeats are numbered across the whole request, and
    the first keeps its name.
    """
    if draft.citable:
        draft.open_holders("document")
    taken: set[str] = set()
    last_number: dict[str, int] = {}
    for turn, document in draft.find("document"):
        given = document.body["name"]
        is_valid = isinstance(given, str) and is_document_name(given)
        base, loses_letters = (plain_text(given), False) if is_valid else _readable(given)
        name = base
        while name in taken:
            stem = base[: DOCUMENT_NAME_LENGTH - 12].rstrip()
            last_number[stem] = last_number.get(stem, 1) + 1
            name = f"{stem} ({last_number[stem]})"
        taken.add(name)
        if name == given:
            continue
        document.update(name=name)
        if loses_letters:
            note = REAL_NAME.format(quote_in_label(given, document))
            turn.replace(document, text_for(document, note), document)
        detail = "numbered a repeated document name" if is_valid else "made a document's name valid"
        yield document, detail


def _readable(name: object) -> tuple[str, bool]:
    """A valid name, and whether it lacks letters or digits that the real one has."""
    text = plain_text(name) if isinstance(name, str) else ""
    if isinstance(name, (int, float)):
        text = str(name)
    if not text.isascii():
        text = "".join(map(_in_ascii, unicodedata.normalize("NFKD", text)))
    words = re.sub(f"[^{DOCUMENT_CHARACTERS}]", " ", text).split()
    valid = " ".join(words)[:DOCUMENT_NAME_LENGTH]
    is_lossy = sum(map(str.isalnum, valid)) < sum(map(str.isalnum, text))
    return valid or "document", is_lossy and isinstance(name, str)


def _in_ascii(character: str) -> str:
    if unicodedata.combining(character):
        return ""
    # Letters such as the stroked o have no decomposition, but their names say what they are.
    if letter := _LATIN_LETTER.match(unicodedata.name(character, "")):
        return letter[2].lower() if letter[1] == "SMALL" else letter[2]
    return character


@Rule(
    "image-format",
    "always",
    kinds=("image", "guardContent"),
    errors=[
        WRONG_IMAGE_LABEL,
        WRONG_IMAGE_TYPE,
        "Image does not match the provided media type",
        "media_type: Input should be",
    ],
)
def image_format(draft: Draft, facts: Facts) -> Changes:
    """An image's `format` is `jpg` or `JPEG`, or its bytes contradict it.

    The label is taken from the first bytes if they are PNG, JPEG, GIF or WebP. Otherwise, as for an
    image in S3, only its spelling is fixed.
    """
    for _, block in draft.find("image", "guardContent"):
        image = block.body if block.kind == "image" else dig(block.body, "image")
        label = _better_label(image)
        if label in (IMAGE_FORMATS if block.kind == "image" else _GUARDRAIL_FORMATS):
            image = {**image, "format": label}
            block.body = image if block.kind == "image" else {**block.body, "image": image}
            yield block, f"labelled an image as {label}"


def _better_label(image: Any) -> str | None:
    given = dig(image, "format")
    label = file_type(bytes_of(image, HEAD_LENGTH))
    if label not in IMAGE_FORMATS and isinstance(given, str):
        label = given.strip(" .").lower().removeprefix("image/").replace("jpg", "jpeg")
    return label if label != given else None
