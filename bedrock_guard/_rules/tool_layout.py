"""What a model allows beside a call or a result, and in which order."""

from itertools import dropwhile

from .._request.blocks import ASSISTANT, USER, Block, Turn
from .._request.draft import Draft
from .helpers.exchanges import awaited_calls, put_answers_first, run_from
from .media import is_non_pdf_document
from .rule import Changes, Facts, rule
from .wordings import NO_RESULT_AFTER_CALL, PREFILL

RESULTS_RECEIVED = "[tool results received]"

_TEXT_KINDS = ("text", "citationsContent")


@rule(
    "text-after-call",
    order=410,
    timing="on-rejection",
    holding=("toolUse",),
    errors=[PREFILL, NO_RESULT_AFTER_CALL],
)
def text_after_call(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The assistant's text follows its tool calls.

    The text moves ahead of the calls. Reasoning stays in place.
    """
    for turn in turns:
        kinds = [block.kind for block in turn.blocks]
        if "toolUse" not in kinds[:-1]:
            continue
        calls = set(awaited_calls(turn))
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
            yield turn.path, "moved text ahead of the tool calls"


@rule(
    "results-first",
    order=430,
    timing="on-rejection",
    holding=("toolResult",),
    errors=[
        "Did not find <n> `tool_result` block(s) at the beginning of this message",
        NO_RESULT_AFTER_CALL,
    ],
)
def results_first(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """Other content comes before a result.

    The results go first, in their order.
    """
    for turn in turns:
        if any(block.kind == "toolResult" for block in dropwhile(_goes_with_results, turn.blocks)):
            before = list(turn.blocks)
            put_answers_first(draft, turn)
            if turn.blocks != before:
                yield turn.path, "moved the tool results to the start of the message"


def _goes_with_results(block: Block) -> bool:
    return block.kind in ("toolResult", "cachePoint")


@rule(
    "content-beside-result",
    order=440,
    timing="on-rejection",
    holding=("toolResult",),
    assumes=("anything",),
    errors={
        "Conversation blocks and tool result blocks cannot be provided in the same turn": (
            "anything"
        ),
        NO_RESULT_AFTER_CALL: "documents",
    },
)
def content_beside_result(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """Other content shares a turn with results. Claude minds only a document that is not a PDF.

    An assistant turn `[tool results received]` is put between the results and the rest. Two user
    messages would not do, because Bedrock merges them.
    """
    for turn in turns:
        if turn.role != USER or not turn.of("toolResult"):
            continue
        beside = [
            block
            for message in run_from(turn, draft.after, USER)
            for block in message.blocks
            if not _goes_with_results(block)
        ]
        if not (beside if "anything" in facts else any(map(is_non_pdf_document, beside))):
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
        yield beside[0].path, "moved the content beside tool results to a turn of its own"


@rule(
    "text-beside-call",
    order=450,
    timing="on-rejection",
    holding=("toolUse",),
    errors=["Conversation blocks and tool use blocks cannot be provided in the same turn"],
)
def text_beside_call(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The assistant's text shares a turn with its tool calls.

    That text is dropped.
    """
    for turn in turns:
        if turn.of("toolUse"):
            for message in run_from(turn, draft.before, ASSISTANT):
                if texts := [block for block in message.blocks if block.kind in _TEXT_KINDS]:
                    draft.remove(message, texts)
                    for block in texts:
                        yield block.path, "dropped the assistant's text beside its tool calls"
