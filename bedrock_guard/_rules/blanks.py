"""Texts, results and messages that say nothing."""

from collections.abc import Iterator
from itertools import groupby

from .._request.blocks import ASSISTANT, SPEAKERS, SYSTEM_PROMPT, USER, Block, Turn
from .._request.files import ATTACHMENTS
from .._request.values import dig, is_managed_prompt
from .helpers.exchanges import awaited_calls, server_ids
from .helpers.question import TURNS_IN_A_LOOP, prefill, wants_a_label
from .helpers.texts import CONTINUE, DOCUMENT_ATTACHED, NO_OUTPUT, START, text_for
from .reasoning import is_signed
from .rule import RUN, Answer, Changes, Draft, Facts, Reading, Rule, Unrepairable

_IS_BLANK = "The text field in the ContentBlock object at ... is blank"
_IS_EMPTY = "text content blocks must be non-empty"
_IS_WHITESPACE = "text content blocks must contain non-whitespace text"

# Facts: the blanks that some models take, and that this one does not.
WHITESPACE = "whitespace beside other content, or in the system prompt"
BETWEEN_REASONING = "a blank text between two signed reasoning blocks"
AFTER_A_DOCUMENT = "whitespace between a document and a cache point"
EMPTY_RESULT = "an empty result that is not an error"
RESULT_BESIDE_MEDIA = "an empty result with an attachment beside it"
EMPTY_FINAL_REPLY = "an empty assistant message at the end"


@Rule(
    "blank-system",
    "always",
    assumes=(WHITESPACE,),
    errors={
        "Invalid length for parameter system[<n>].text": [RUN],
        "The system field can't be blank": [RUN, WHITESPACE],
        f"system: {_IS_EMPTY}": [RUN],
        f"system: {_IS_WHITESPACE}": [RUN, WHITESPACE],
    },
)
def blank_system(draft: Draft, facts: Facts) -> Changes:
    """A system block is blank.

    It is dropped, and so is `system` when nothing or only a cache point is left.
    """
    for turn, block in draft.find("text"):
        if turn.role != SYSTEM_PROMPT:
            break  # the messages come after it
        if block.is_blank() and (not block.body or WHITESPACE in facts):
            turn.replace(block)
            if turn.is_empty():
                turn.blocks = []
            yield block, "dropped a blank system block"


@Rule(
    "blank-text",
    "always",
    assumes=(WHITESPACE,),
    errors={
        _IS_BLANK: [RUN, WHITESPACE, BETWEEN_REASONING, AFTER_A_DOCUMENT],
        _IS_EMPTY: [RUN, BETWEEN_REASONING, AFTER_A_DOCUMENT],
        _IS_WHITESPACE: [RUN, WHITESPACE, BETWEEN_REASONING, AFTER_A_DOCUMENT],
    },
)
def blank_text(draft: Draft, facts: Facts) -> Changes:
    """A text block, or a cited text, is `None`, empty or whitespace.

    It is dropped. Claude needs it in two places, where it stays until Bedrock rejects it: between
    two signed reasoning blocks (`""` becomes `" "`), and as whitespace between a document and a
    cache point in a turn that has other text.
    """
    found = draft.find("text", "citationsContent")
    for turn in {turn: None for turn, block in found if block.is_blank()}:
        if turn.role in SPEAKERS:
            yield from _drop_blanks(turn, facts)
    for turn, cited in found:
        if cited.kind != "text" and isinstance(given := dig(cited.body, "content"), list):
            kept = [part for part in given if not _is_blank_part(part)]
            if not kept:
                turn.replace(cited)
            elif len(kept) < len(given):
                cited.update(content=kept)
            if not kept or len(kept) < len(given):
                yield cited, "dropped blank cited text"


def _drop_blanks(turn: Turn, facts: Facts) -> Changes:
    takes_whitespace = WHITESPACE not in facts and not all(map(Block.says_nothing, turn.blocks))
    for block, needed_as in list(_blanks(turn)):
        if needed_as:
            is_refused = needed_as in facts
        else:
            is_refused = not (block.body and takes_whitespace)
        if is_refused:
            turn.replace(block)
            yield block, "dropped a blank text block"
        elif not block.body:
            block.body = " "
            yield block, "put a space in an empty text between signed reasoning blocks"


def _blanks(turn: Turn) -> Iterator[tuple[Block, str | None]]:
    """Each blank text, and its place if Claude needs it there."""
    groups = [list(group) for _, group in groupby(turn.blocks, Block.is_blank)]
    has_text = _holds_text(turn)
    for n, group in enumerate(groups):
        if not group[0].is_blank():
            continue
        is_inside = 0 < n < len(groups) - 1
        around = (groups[n - 1][-1], groups[n + 1][0]) if is_inside else ()
        is_spacer = has_text and [each.kind for each in around] == ["document", "cachePoint"]
        for blank in group:
            if around and all(map(is_signed, around)):
                yield blank, BETWEEN_REASONING
            else:
                yield blank, AFTER_A_DOCUMENT if is_spacer and blank.body else None


def _holds_text(turn: Turn) -> bool:
    return any(not block.is_blank() for block in turn.of("text"))


def _is_blank_part(part: object) -> bool:
    return isinstance(part, dict) and "text" in part and not str(part["text"] or "").strip()


_ANY_RESULT: Reading = [EMPTY_RESULT, Answer((EMPTY_RESULT, RESULT_BESIDE_MEDIA))]


@Rule(
    "empty-tool-result",
    "always",
    assumes=(EMPTY_RESULT,),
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
    has_media: dict[Turn, bool] = {}
    for turn, result in draft.find("toolResult"):
        blanks = [part for part in result.parts if part.is_blank()]
        if result.parts and not blanks and result.parts[0].kind != "cachePoint":
            continue
        values = (result.body.get("content"), *[part.body for part in result.parts])
        is_always_refused = result.body.get("status") == "error" or None in values
        if not (is_always_refused or EMPTY_RESULT in facts):
            continue
        kept = [part for part in result.parts if not part.is_blank()]
        if any(part.kind != "cachePoint" for part in kept):
            result.parts = kept
            yield from ((part, "dropped a blank text block from a tool result") for part in blanks)
            continue
        if turn not in has_media:
            has_media[turn] = any(turn.of(kind) for kind in ("image", "video", "document"))
        if is_always_refused or not has_media[turn] or RESULT_BESIDE_MEDIA in facts:
            result.parts = [text_for(result, NO_OUTPUT), *kept]
            yield result, f"filled an empty tool result with {NO_OUTPUT}"


@Rule(
    "document-without-text",
    "always",
    kinds=("document",),
    only="converse",
    errors=["A text block must be included when using documents"],
)
def document_without_text(draft: Draft, facts: Facts) -> Changes:
    """A user turn has a document and no text. A document inside a result needs none.

    `[document attached]` is added, ahead of any closing cache point.
    """
    for turn in dict(draft.find("document")):
        if turn.role == USER and (documents := turn.of("document")) and not _holds_text(turn):
            end = len(turn.blocks)
            while turn.blocks[end - 1].kind == "cachePoint":
                end -= 1
            turn.blocks.insert(end, text_for(documents[0], DOCUMENT_ATTACHED))
            yield documents[0], f"added the text {DOCUMENT_ATTACHED} beside a document"


@Rule(
    "empty-message",
    "always",
    assumes=(EMPTY_FINAL_REPLY,),
    errors={
        "The content field in the Message object at ... is empty": [RUN, EMPTY_FINAL_REPLY],
        "all messages must have non-empty content": [RUN],
    },
)
def empty_message(draft: Draft, facts: Facts) -> Changes:
    """A message has no blocks, or only cache points.

    It is dropped, and neighbours left with the same role are merged. A user turn that has to stay
    (it is last, or signed reasoning follows) becomes `[continue] (added automatically; the user has
    said nothing new)`, or `[conversation start]` if it is first. A blank question is left to fail:
    where every user message is blank, or the last one is and a prefill or a tiny `maxTokens` asks
    for its answer. So is a history that ends in three blank replies, which is a loop.
    """
    if not draft.length and "messages" in draft.fields and not is_managed_prompt(draft.fields):
        if draft.system.is_empty():
            raise Unrepairable("empty-message", "messages", "there are none")
        if not draft.first():
            draft.add(None, USER, [Block("text", START, "messages")])
            yield "messages", f"sent {START}, as there are no messages"
    if not (empty := [turn for turn in draft.turns() if _is_empty_message(turn)]):
        return
    _require_a_question(draft)
    gaps = _gaps(draft, empty)
    if not draft.after(gaps[-1][-1]) and gaps[-1][-1].role == ASSISTANT:
        if [turn.role for turn in gaps[-1][-TURNS_IN_A_LOOP:]] == [ASSISTANT] * TURNS_IN_A_LOOP:
            raise Unrepairable("empty-message", "messages", "they end in three blank replies")
        if EMPTY_FINAL_REPLY not in facts:
            gaps[-1].pop()
    to_merge: list[tuple[Turn, Turn]] = []
    for gap in filter(None, gaps):
        yield from _close(draft, gap, to_merge)
    # Only now, or each gap would read a growing turn again.
    apart = prefill(draft) if to_merge else None
    merged_into: dict[Turn, Turn] = {}
    for earlier, later in to_merge:
        if later is not apart:
            merged_into[later] = merged_into.get(earlier, earlier)
            draft.merge(merged_into[later], later)


def _is_empty_message(turn: Turn) -> bool:
    has_content = turn.blocks and turn.blocks[0].kind != "cachePoint"
    return not has_content and turn.role in SPEAKERS and turn.is_empty()


def _require_a_question(draft: Draft) -> None:
    """A blank row of a batch job must fail, and not get an answer."""
    since = []  # the roles of the turns since the user last said anything
    turn = draft.last()
    while turn and (turn.role != USER or turn.is_empty()):
        if turn.role == USER or (turn.role == ASSISTANT and not turn.is_empty()):
            since.append(turn.role)
        turn = draft.before(turn)
    if not turn and (USER in since or not since):
        raise Unrepairable("empty-message", "messages", "the user has said nothing")
    if USER in since and (prefill(draft) or wants_a_label(draft)):
        raise Unrepairable("empty-message", "messages", "the last question is blank")


def _gaps(draft: Draft, empty: list[Turn]) -> list[list[Turn]]:
    """The empty messages, in runs of neighbours."""
    gaps: list[list[Turn]] = []
    for turn in empty:
        if gaps and draft.before(turn) is gaps[-1][-1]:
            gaps[-1].append(turn)
        else:
            gaps.append([turn])
    return gaps


def _close(draft: Draft, gap: list[Turn], to_merge: list[tuple[Turn, Turn]]) -> Changes:
    before, after = draft.before(gap[0]), draft.after(gap[-1])
    if after and _is_empty_message(after):  # a final reply that may stay
        after = None
    # After a call, the pairing rules decide what the user's turn holds.
    is_pairing = before and before.role == ASSISTANT and _gets_a_user_turn(before)
    filler = None if is_pairing else _filler(draft, before, after)
    for turn in gap:
        if filler and turn.role == USER:
            turn.blocks = [Block("text", filler, turn.path)]
            yield turn, f"filled an empty user message with {filler.partition(' (')[0]}"
            filler = before = None
        else:
            draft.drop(turn)
            yield turn, "dropped an empty message"
    if is_pairing or (after and after.role == USER and after.of("toolResult")):
        return
    if before and after and before.role == after.role and before.role in SPEAKERS:
        to_merge.append((before, after))


def _gets_a_user_turn(reply: Turn) -> bool:
    """For the results of its calls, or for the attachments of a result that it should not hold."""
    run_by_server = server_ids([reply])
    results = [each for each in reply.of("toolResult") if each.id not in run_by_server]
    has_media = any(part.kind in ATTACHMENTS for each in results for part in each.parts)
    return has_media or bool(awaited_calls([reply]))


def _filler(draft: Draft, before: Turn | None, after: Turn | None) -> str | None:
    """The text for a user turn that has to stay between these two."""
    if (before and before.role == USER) or (after and after.role == USER):
        return None
    # A signature covers what came before it, so that has to go out as it did then.
    signed = after is not None and any(map(is_signed, after.blocks))
    if not before:
        return START if signed or (after and not is_managed_prompt(draft.fields)) else None
    return CONTINUE if signed or not after or after.role != ASSISTANT else None
