"""What a model allows beside a call or a result, and in which order."""

from enum import Enum, auto
from itertools import dropwhile

from .._request.blocks import ASSISTANT, ATTACHMENTS, USER, Block, Turn
from .._request.draft import Draft
from .._request.scan import LATE_RESULT, LATE_TEXT, STRAY
from .._request.values import dig
from .errors import NO_RESULT_AFTER_CALL, PREFILL
from .helpers.exchanges import awaited_calls, exchanges, ids, put_answers_first, run_from
from .helpers.quoting import quote, text_for
from .labels import is_non_pdf_document
from .pairing import gather_answers
from .rule import Changes, Facts, rule

RESULTS_RECEIVED = "[tool results received]"
SAID_WITH_CALL = "[the assistant said, with this call]"

_TEXT_KINDS = ("text", "citationsContent")


class Refuses(Enum):
    ANYTHING_BESIDE = auto()
    DOCUMENT_BESIDE = auto()
    IMAGE_INSIDE = auto()
    MEDIA_INSIDE_AN_ERROR = auto()


@rule("text-after-call", "on-rejection", errors=[PREFILL, NO_RESULT_AFTER_CALL])
def text_after_call(draft: Draft, facts: Facts) -> Changes:
    """The assistant's text follows its tool calls.

    The text moves ahead of the calls. Reasoning stays in place.
    """
    for turn in draft.changed_or_flagged(LATE_TEXT, "citationsContent"):
        if not (calls := set(awaited_calls([turn]))):
            continue
        slots = [
            index
            for index, block in enumerate(turn.blocks)
            if block in calls or (block.kind in _TEXT_KINDS and not block.is_blank())
        ]
        movable = [turn.blocks[index] for index in slots]
        ordered = sorted(movable, key=calls.__contains__)
        if ordered != movable:
            for index, block in zip(slots, ordered, strict=True):
                turn.blocks[index] = block
            yield turn, "moved text ahead of the tool calls"


@rule(
    "results-first",
    "on-rejection",
    flags=(LATE_RESULT, STRAY),
    errors=[
        "Did not find <n> `tool_result` block(s) at the beginning of this message",
        NO_RESULT_AFTER_CALL,
    ],
)
def results_first(draft: Draft, facts: Facts) -> Changes:
    """Other content comes before a result.

    The results go first, in their order.
    """
    turns = [turn for turn in draft.changed_or_flagged(LATE_RESULT, STRAY) if turn.role == USER]
    for asking, answering in exchanges(draft, turns):
        asked = ids(asking, "toolUse")
        late = dropwhile(_goes_with_results, (b for turn in answering for b in turn.blocks))
        if any(block.kind == "toolResult" and block.id in asked for block in late):
            gather_answers(draft, answering, asked)
            put_answers_first(answering[0], asked)
            yield answering[0], "moved the tool results to the start of the message"


def _goes_with_results(block: Block) -> bool:
    return block.kind in ("toolResult", "cachePoint")


@rule(
    "content-beside-result",
    "on-rejection",
    assumes=(Refuses.ANYTHING_BESIDE,),
    errors={
        "Conversation blocks and tool result blocks cannot be provided in the same turn": [
            Refuses.ANYTHING_BESIDE
        ],
        NO_RESULT_AFTER_CALL: [Refuses.DOCUMENT_BESIDE],
    },
)
def content_beside_result(draft: Draft, facts: Facts) -> Changes:
    """Other content shares a turn with results. Claude minds only a document that is not a PDF.

    An assistant turn `[tool results received]` is put between the results and the rest. Two user
    messages would not do, because Bedrock merges them.
    """
    for turn in draft.with_company():
        if turn.role != USER or not turn.of("toolResult"):
            continue
        beside = [
            block
            for message in run_from(turn, draft.after, USER)
            for block in message.blocks
            if not _goes_with_results(block)
        ]
        if not any(Refuses.ANYTHING_BESIDE in facts or is_non_pdf_document(b) for b in beside):
            continue
        results: list[Block] = []
        rest: list[Block] = []
        side = results
        for block in turn.blocks:
            if block.kind != "cachePoint":  # a cache point stays with the block before it
                side = results if block.kind == "toolResult" else rest
            side.append(block)
        turn.blocks = results
        divider = draft.add(turn, ASSISTANT, [Block("text", RESULTS_RECEIVED, turn.path)])
        if rest:
            draft.add(divider, USER, rest)
        yield beside[0], "moved the content beside tool results to a turn of its own"


@rule(
    "text-beside-call",
    "on-rejection",
    errors=["Conversation blocks and tool use blocks cannot be provided in the same turn"],
)
def text_beside_call(draft: Draft, facts: Facts) -> Changes:
    """The assistant's text shares a turn with its tool calls.

    The text moves to the start of that turn's first result, labelled as the assistant's.
    """
    turns = [turn for turn in draft.with_company() if turn.role == ASSISTANT]
    for asking, answering in exchanges(draft, turns, joined=True):
        results = answering[0].of("toolResult") if answering else None
        if not (results and awaited_calls(asking)):
            continue
        said = []
        for turn in asking:
            for block in turn.blocks:
                if block.kind in _TEXT_KINDS:
                    draft.replace(turn, block)
                    if (words := _words(block)).strip():
                        said.append(text_for(block, f"{SAID_WITH_CALL} {quote(words, block)}"))
                    yield block, "moved the assistant's text from beside its calls to their result"
        results[0].parts = [*said, *results[0].parts]


def _words(block: Block) -> str:
    if block.kind == "text":
        return block.body or ""
    return "".join(str(dig(part, "text") or "") for part in dig(block.body, "content") or ())


@rule(
    "result-image",
    "on-rejection",
    assumes=(Refuses.IMAGE_INSIDE,),
    errors={
        "This model doesn't support the image field for user messages": [Refuses.IMAGE_INSIDE],
        "all content must be type `text` if `is_error` is true": [Refuses.MEDIA_INSIDE_AN_ERROR],
    },
)
def result_image(draft: Draft, facts: Facts) -> Changes:
    """The model takes no image inside a result, or no attachment inside an error result.

    It moves to just after the results, and a note takes its place.
    """
    turns = [turn for turn, _ in draft.find(*ATTACHMENTS) if turn.role == USER]
    for _, answering in exchanges(draft, turns):
        moved = []
        last: tuple[Turn, Block] | None = None
        for last in draft.find("toolResult", turns=answering):
            turn, result = last
            in_error = result.body.get("status") == "error"
            kinds = {"image"} if Refuses.IMAGE_INSIDE in facts else set()
            kinds.update(ATTACHMENTS if in_error and Refuses.MEDIA_INSIDE_AN_ERROR in facts else ())
            for part in result.parts:
                if part.kind in kinds:
                    moved.append(part)
                    note = f"[the {part.kind} from this tool result follows the results]"
                    draft.replace(turn, part, text_for(part, note))
                    yield part, "moved an attachment out of a tool result"
        if moved and last:
            draft.settle()
            draft.replace(*last, last[1], *moved)
