"""Documents and images."""

import re
import unicodedata

from .._request.blocks import USER, Block, Turn, dig
from .._request.draft import Draft
from .._request.limits import DOCUMENT_NAME_LENGTH, better_image_label
from .rule import Changes, Facts, rule
from .text import holds_text

DOCUMENT_ATTACHED = "[document attached]"
IMAGE_MOVED = "[the image from this tool result follows the results]"

_DOCUMENT_CHARACTERS = r"a-zA-Z0-9_()\[\] -"
_is_document_name = re.compile(
    f"(?!.*  )[{_DOCUMENT_CHARACTERS}]{{1,{DOCUMENT_NAME_LENGTH}}}"
).fullmatch
_LATIN_LETTER = re.compile(r"LATIN (SMALL|CAPITAL) (?:\w+ )+?([A-Z]{1,2})\b")


def is_non_pdf_document(block: Block) -> bool:
    return block.kind == "document" and block.body.get("format") != "pdf"


@rule(
    "document-without-text",
    order=90,
    timing="always",
    suspects=("document",),
    errors=["A text block must be included when using documents"],
)
def document_without_text(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A user turn has a document and no text. A document inside a result needs none.

    `[document attached]` is added, ahead of any closing cache point.
    """
    for turn in turns:
        if turn.role == USER and (documents := turn.of("document")) and not holds_text(turn):
            end = len(turn.blocks)
            while turn.blocks[end - 1].kind == "cachePoint":
                end -= 1
            turn.blocks.insert(end, Block("text", DOCUMENT_ATTACHED, documents[0].path))
            yield documents[0].path, f"added the text {DOCUMENT_ATTACHED} beside a document"


@rule(
    "document-name",
    order=190,
    timing="always",
    suspects=("document",),
    errors=[
        "The document file name can only contain alphanumeric characters",
        "Messages can't contain duplicate document names",
        "document.name' failed to satisfy constraint",
    ],
)
def document_name(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A document's name is repeated, or is not 1 to 200 of `a-zA-Z0-9_-()[]` and single spaces.

    Accents are removed and other characters become spaces. Repeats are numbered across the whole
    request, and the first keeps its name.
    """
    taken: set[str] = set()
    last_number: dict[str, int] = {}
    for turn in turns:
        for document in turn.deep("document"):
            given = document.body["name"]
            valid = isinstance(given, str) and _is_document_name(given)
            name = base = given if valid else _readable(given)
            while name in taken:
                stem = base[: DOCUMENT_NAME_LENGTH - 12].rstrip()
                last_number[stem] = last_number.get(stem, 1) + 1
                name = f"{stem} ({last_number[stem]})"
            taken.add(name)
            if name != given:
                document.update(name=name)
                yield (
                    document.path,
                    "numbered a repeated document name"
                    if valid
                    else ("made a document's name valid"),
                )


def _readable(name: object) -> str:
    text = str(name) if isinstance(name, (str, int, float)) else ""
    if not text.isascii():
        text = "".join(map(_in_ascii, unicodedata.normalize("NFKD", text)))
    words = re.sub(f"[^{_DOCUMENT_CHARACTERS}]", " ", text).split()
    return " ".join(words)[:DOCUMENT_NAME_LENGTH] or "document"


def _in_ascii(character: str) -> str:
    if unicodedata.combining(character):
        return ""
    # Letters such as the stroked o have no decomposition, but their names say what they are.
    if letter := _LATIN_LETTER.match(unicodedata.name(character, "")):
        return letter[2].lower() if letter[1] == "SMALL" else letter[2]
    return character


@rule(
    "image-format",
    order=200,
    timing="always",
    suspects=("image",),
    errors=[
        "image.format' failed to satisfy constraint",
        "The detected file MIME type ... does not match the expected type",
    ],
)
def image_format(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """An image's `format` is `jpg` or `JPEG`, or its bytes contradict it.

    The label is taken from the first bytes if they are PNG, JPEG, GIF or WebP. Otherwise, as for an
    image in S3, only its spelling is fixed.
    """
    for turn in turns:
        for image in turn.deep("image"):
            if label := better_image_label(image.body):
                image.update(format=label)
                yield image.path, f"labelled an image as {label}"
        for guarded in turn.of("guardContent"):
            if label := better_image_label(dig(guarded.body, "image")):
                guarded.update(image={**guarded.body["image"], "format": label})
                yield guarded.path, f"labelled an image as {label}"


@rule(
    "result-image",
    order=340,
    timing="on-rejection",
    holding=("toolResult",),
    errors=["This model doesn't support the image field for user messages"],
)
def result_image(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The model takes no image inside a result.

    The image moves to just after the results, and a marker takes its place.
    """
    for turn in turns:
        results = turn.of("toolResult") if turn.role == USER else []
        images = []
        for result in results:
            for index, part in enumerate(result.parts):
                if part.kind == "image":
                    images.append(part)
                    result.parts[index] = Block("text", IMAGE_MOVED, part.path)
                    yield part.path, "moved an image out of a tool result"
        if images:
            end = turn.blocks.index(results[-1]) + 1
            turn.blocks[end:end] = images
