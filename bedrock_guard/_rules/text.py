"""Text that Bedrock cannot take: blank, or not valid Unicode."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from .._request.blocks import SPEAKERS, Block, Turn
from .._request.draft import Draft
from .._request.limits import Shape
from .._request.scan import BLANK_SYSTEM
from .._request.values import dig
from .helpers.deep import rewrite
from .helpers.quoting import text_for
from .reasoning import is_signed
from .rule import RUN, Answer, Changes, Facts, Reading, rule

NO_OUTPUT = "[tool returned no output]"

_IS_BLANK = "The text field in the ContentBlock object at ... is blank"
_IS_EMPTY = "text content blocks must be non-empty"
_IS_WHITESPACE = "text content blocks must contain non-whitespace text"
_LONE_SURROGATE = re.compile(
    r"[\ud800-\udbff](?![\udc00-\udfff])|(?<![\ud800-\udbff])[\udc00-\udfff]"
)


class Kept(Enum):
    """The places where blank content stays until a model has refused it there."""

    BETWEEN_REASONING = auto()
    AFTER_A_DOCUMENT = auto()
    RESULT_BESIDE_MEDIA = auto()


@rule(
    "blank-system",
    "always",
    flags=(BLANK_SYSTEM,),
    assumes=(Shape.WHITESPACE,),
    errors={
        "Invalid length for parameter system[<n>].text": [RUN],
        "The system field can't be blank": [RUN, Shape.WHITESPACE],
        f"system: {_IS_EMPTY}": [RUN],
        f"system: {_IS_WHITESPACE}": [RUN, Shape.WHITESPACE],
    },
)
def blank_system(draft: Draft, facts: Facts) -> Changes:
    """A system block is blank.

    It is dropped, and so is `system` when nothing or only a cache point is left.
    """
    for system in draft.flagged(BLANK_SYSTEM):
        for block in system.blocks:
            if block.is_blank() and (not block.body or Shape.WHITESPACE in facts):
                draft.replace(system, block)
                yield block, "dropped a blank system block"
        count = len(system.blocks)
        draft.settle()
        if len(system.blocks) < count and system.is_empty():
            system.blocks = []


def _blanks(turn: Turn) -> Iterator[tuple[Block, Kept | None]]:
    """Each blank text, and its place if Claude needs it there."""
    if len(turn.blocks) == 1:  # the usual case
        if turn.blocks[0].is_blank():
            yield turn.blocks[0], None
        return
    previous = None
    run: list[Block] = []
    has_text = None
    for block in (*turn.blocks, None):
        if block and block.is_blank():
            run.append(block)
            continue
        if run:
            place = None
            if previous and block and is_signed(previous) and is_signed(block):
                place = Kept.BETWEEN_REASONING
            elif previous and block and (previous.kind, block.kind) == ("document", "cachePoint"):
                has_text = holds_text(turn) if has_text is None else has_text
                place = Kept.AFTER_A_DOCUMENT if has_text else None
            for blank in run:
                yield blank, place if blank.body or place is Kept.BETWEEN_REASONING else None
            run = []
        previous = block


def holds_text(turn: Turn) -> bool:
    return any(not block.is_blank() for block in turn.of("text"))


_ONE_PLACE_AT_A_TIME = [Kept.BETWEEN_REASONING, Kept.AFTER_A_DOCUMENT]


@rule(
    "blank-text",
    "always",
    flags=("text", "citationsContent"),
    assumes=(Shape.WHITESPACE,),
    errors={
        _IS_BLANK: [RUN, Shape.WHITESPACE, *_ONE_PLACE_AT_A_TIME],
        _IS_EMPTY: [RUN, *_ONE_PLACE_AT_A_TIME],
        _IS_WHITESPACE: [RUN, Shape.WHITESPACE, *_ONE_PLACE_AT_A_TIME],
    },
)
def blank_text(draft: Draft, facts: Facts) -> Changes:
    """A text block, or a cited text, is `None`, empty or whitespace.

    It is dropped. Claude needs it in two places, where it stays until Bedrock rejects it: between
    two signed reasoning blocks (`""` becomes `" "`), and as whitespace between a document and a
    cache point in a turn that has other text.
    """
    drops_whitespace = Shape.WHITESPACE in facts
    has_citations = "citationsContent" in draft.flags
    for turn in draft.flagged("text", "citationsContent"):
        if turn.role not in SPEAKERS:
            continue
        says_more = not drops_whitespace and not all(map(Block.says_nothing, turn.blocks))
        for block, place in _blanks(turn):
            if place in facts if place else not (block.body and says_more):
                draft.replace(turn, block)
                yield block, "dropped a blank text block"
            elif not block.body:
                block.body = " "
                yield block, "put a space in an empty text between signed reasoning blocks"
        for cited in turn.of("citationsContent") if has_citations else ():
            if isinstance(given := dig(cited.body, "content"), list):
                kept = [part for part in given if not _is_blank_part(part)]
                if not kept:
                    draft.replace(turn, cited)
                elif len(kept) < len(given):
                    cited.update(content=kept)
                if not kept or len(kept) < len(given):
                    yield cited, "dropped blank cited text"


def _is_blank_part(part: object) -> bool:
    return isinstance(part, dict) and "text" in part and not str(part["text"] or "").strip()


_ANY_RESULT: Reading = [Shape.EMPTY_RESULT, Answer((Shape.EMPTY_RESULT, Kept.RESULT_BESIDE_MEDIA))]


@rule(
    "empty-tool-result",
    "always",
    flags=("toolResult",),
    assumes=(Shape.EMPTY_RESULT,),
    errors={
        "toolResult cannot be empty when status value is error": [RUN],
        "content cannot be empty if `is_error` is true": [RUN],
        **dict.fromkeys((_IS_BLANK, _IS_EMPTY, _IS_WHITESPACE), _ANY_RESULT),
    },
)
def empty_tool_result(draft: Draft, facts: Facts) -> Changes:
    """A tool result has no content, or blank text.

    It becomes `[tool returned no output]`; blank text beside real content is dropped. A result that
    is not an error and has an image, video or document beside it stays until Bedrock rejects it:
    the attachment is the tool's output.
    """
    any_result = Shape.EMPTY_RESULT in facts
    for turn in draft.flagged("toolResult"):
        stays_empty = None
        for result in turn.of("toolResult"):
            values = (result.body.get("content"), *[part.body for part in result.parts])
            is_refused = result.body.get("status") == "error" or None in values
            if not (is_refused or any_result):
                continue
            kept = [part for part in result.parts if not part.is_blank()]
            if kept and any(part.kind != "cachePoint" for part in kept):
                for part in result.parts:
                    if part.is_blank():
                        draft.replace(turn, part)
                        yield part, "dropped a blank text block from a tool result"
                continue
            if stays_empty is None:
                stays_empty = _has_media(turn) and Kept.RESULT_BESIDE_MEDIA not in facts
            if is_refused or not stays_empty:
                result.parts = [text_for(result, NO_OUTPUT), *kept]
                yield result, f"filled an empty tool result with {NO_OUTPUT}"


def _has_media(turn: Turn) -> bool:
    return not {"image", "video", "document"}.isdisjoint([block.kind for block in turn.blocks])


@rule(
    "lone-surrogate",
    "on-rejection",
    errors=[
        "unexpected end of hex escape",
        "no low surrogate in string",
        "invalid high surrogate in string",
        "invalid low surrogate in string",
        "lone leading surrogate in hex escape",
    ],
)
def lone_surrogate(draft: Draft, facts: Facts) -> Changes:
    """A string holds half of a surrogate pair, as when an emoji is cut in two.

    The half is replaced with U+FFFD.
    """
    for turn in draft.all_turns():
        for outer in turn.blocks:
            for block in outer.parts or (outer,):
                body = rewrite(block.body, _whole_characters, _whole_characters)
                if body is not block.body:
                    block.body = body
                    yield block, "replaced half of a surrogate pair with U+FFFD"


def _whole_characters(text: str) -> str:
    return text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)
