"""Text that Bedrock cannot take: blank, or not valid Unicode."""

import re
from collections.abc import Iterator

from .._request.blocks import Block, Turn
from .._request.draft import Draft
from .helpers.deep import rewrite
from .reasoning import is_signed
from .rule import Changes, Facts, rule

NO_OUTPUT = "[tool returned no output]"

_BLANK_ERRORS = (
    "The text field in the ContentBlock object at ... is blank",
    "text content blocks must be non-empty",
    "text content blocks must contain non-whitespace text",
)
_BETWEEN_REASONING, _AFTER_DOCUMENT = "between reasoning", "after a document"
_LONE_SURROGATE = re.compile(
    r"[\ud800-\udbff](?![\udc00-\udfff])|(?<![\ud800-\udbff])[\udc00-\udfff]"
)


@rule(
    "blank-system",
    order=10,
    timing="always",
    suspects=("system",),
    errors=[
        "Invalid length for parameter system[<n>].text",
        "system: text content blocks must",
    ],
)
def blank_system(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A system block is blank.

    It is dropped, and so is `system` when nothing or only a cache point is left.
    """
    for system in turns:
        if blanks := [block for block in system.blocks if block.is_blank()]:
            draft.remove(system, blanks)
            if system.is_empty():
                system.blocks = []
            for block in blanks:
                yield block.path, "dropped a blank system block"


def _blanks(turn: Turn) -> Iterator[tuple[Block, str | None]]:
    """Each blank text, and its place if Claude needs it there."""
    previous = None
    run: list[Block] = []
    has_text = None
    for block in (*turn.blocks, None):
        if block and block.is_blank():
            run.append(block)
            continue
        place = None
        if run and previous and block:
            if is_signed(previous) and is_signed(block):
                place = _BETWEEN_REASONING
            elif previous.kind == "document" and block.kind == "cachePoint":
                has_text = holds_text(turn) if has_text is None else has_text
                place = _AFTER_DOCUMENT if has_text else None
        for blank in run:
            yield blank, place if blank.body or place == _BETWEEN_REASONING else None
        previous, run = block, []


def holds_text(turn: Turn) -> bool:
    return any(not block.is_blank() for block in turn.of("text"))


def _places_kept(rejected: Draft) -> set[str]:
    return {place for turn in rejected.holding("text") for _, place in _blanks(turn) if place}


@rule(
    "blank-text",
    order=60,
    timing="always",
    suspects=("text",),
    errors=dict.fromkeys(_BLANK_ERRORS, _places_kept),
)
def blank_text(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A text block is `None`, empty or whitespace.

    It is dropped. Claude needs it in two places, where it stays until Bedrock rejects it: between
    two signed reasoning blocks (`""` becomes `" "`), and as whitespace between a document and a
    cache point in a turn that has other text.
    """
    for turn in turns:
        unwanted = []
        for block, place in _blanks(turn):
            if place is None or place in facts:
                unwanted.append(block)
                yield block.path, "dropped a blank text block"
            elif not block.body:
                block.body = " "
                yield block.path, "put a space in an empty text between signed reasoning blocks"
        if unwanted:
            draft.remove(turn, unwanted)


@rule(
    "empty-tool-result",
    order=80,
    timing="always",
    suspects=("toolResult",),
    assumes=("with no attachment",),
    errors={
        "toolResult cannot be empty when status value is error": "errors",
        **dict.fromkeys(_BLANK_ERRORS, "any"),
    },
)
def empty_tool_result(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A tool result has no content, or blank text.

    It becomes `[tool returned no output]`; blank text beside real content is dropped. A result that
    is not an error and has an image, video or document beside it stays until Bedrock rejects it:
    the attachment is the tool's output.
    """
    for turn in turns:
        has_media = any(block.kind in ("image", "video", "document") for block in turn.blocks)
        refused = "any" in facts or ("with no attachment" in facts and not has_media)
        for result in turn.of("toolResult"):
            kept = [part for part in result.parts if not part.is_blank()]
            if any(part.kind != "cachePoint" for part in kept):
                for part in result.parts:
                    if part.is_blank():
                        yield part.path, "dropped a blank text block from a tool result"
                result.parts = kept
            elif refused or not _may_stay_empty(result):
                result.parts = [Block("text", NO_OUTPUT, result.path), *kept]
                yield result.path, f"filled an empty tool result with {NO_OUTPUT}"


def _may_stay_empty(result: Block) -> bool:
    values = (result.body["content"], *(part.body for part in result.parts))
    return result.body.get("status") != "error" and None not in values


@rule(
    "lone-surrogate",
    order=370,
    timing="on-rejection",
    errors=["unexpected end of hex escape", "no low surrogate in string"],
)
def lone_surrogate(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A string holds half of a surrogate pair, as when an emoji is cut in two.

    The half is replaced with U+FFFD.
    """
    for turn in draft.everything():
        for outer in turn.blocks:
            for block in outer.parts or (outer,):
                body = rewrite(block.body, _whole_characters, _whole_characters)
                if body != block.body:
                    block.body = body
                    yield block.path, "replaced half of a surrogate pair with U+FFFD"


def _whole_characters(text: str) -> str:
    return text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)
