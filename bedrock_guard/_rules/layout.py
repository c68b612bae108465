"""The sequence of turns, and what may stand beside a call, a result or reasoning."""

from itertools import dropwhile, takewhile
from typing import NamedTuple

from .._request.blocks import ASSISTANT, SPEAKERS, USER, Block
from .._request.files import ATTACHMENTS
from .._request.values import dig, is_managed_prompt
from .errors import LAST_TURN, NO_RESULT_AFTER_CALL, PREFILL, THINKING_EXPECTED
from .helpers import texts
from .helpers.exchanges import Side, awaited_calls, exchanges, gather_answers, ids
from .helpers.question import is_in_a_loop, prefill
from .helpers.texts import quote, text_for
from .mixed_results import part_that_stands_alone
from .rule import PLAIN, Answer, Changes, Draft, Facts, Rule, Scope, drop_each

IMAGE_IN_RESULT = "This model doesn't support the image field for user messages"
MEDIA_IN_ERROR = "all content must be type `text` if `is_error` is true"
PREFILL_WITH_TOOLS = "When using tools, pre-filling the `assistant` response is not supported"
REASONING_LAST = "The final block in an assistant message cannot be `thinking`"
REASONING_NOT_FIRST = (
    "If an assistant message contains any thinking blocks, the first block must be"
)
BESIDE_RESULT = "Conversation blocks and tool result blocks cannot be provided in the same turn"
SAME_ROLE_TWICE = "A conversation must alternate between user and assistant roles"

_TEXT_KINDS = ("text", "citationsContent")


@Rule(
    "leading-assistant",
    "always",
    anthropic_timing="on-rejection",
    errors=[
        "A conversation must start with a user message",
        'first message must use the "user" role',
    ],
)
def leading_assistant(draft: Draft, facts: Facts) -> Changes:
    """The first message is the assistant's.

    A user turn `[conversation start]` goes first. This is not done with a managed prompt, whose own
    messages come before these.
    """
    for first in draft.messages()[:1]:
        is_leading = first.role == ASSISTANT and draft.starts_with(first)
        if is_leading and not is_managed_prompt(draft.fields):
            draft.add(None, USER, [Block("text", texts.START, first.path)])
            yield first, f"put a user message {texts.START} before the assistant's"


class InS3(NamedTuple):
    kind: str


@Rule(
    "result-image",
    "on-rejection",
    assumes=("image",),
    errors={
        IMAGE_IN_RESULT: ["image"],
        MEDIA_IN_ERROR: [MEDIA_IN_ERROR],
        # One kind at a time, as Nova takes an image there.
        "extraneous key [toolResult] is not permitted": [
            InS3(kind) for kind in ("document", "video", "audio", "image")
        ],
    },
)
def result_image(draft: Draft, facts: Facts) -> Changes:
    """A result holds an image, a file in S3, or a file beside an error, and the model refuses that.

    It moves to just after the results, behind a text that says it is the tool's. A note takes its
    place.
    """

    def is_refused(part: Block, result: Block) -> bool:
        return part.kind in ATTACHMENTS and (
            part.kind in facts
            or (MEDIA_IN_ERROR in facts and result.body.get("status") == "error")
            or (InS3(part.kind) in facts and dig(part.body, "source", "s3Location") is not None)
        )

    for _, answering in exchanges(draft):
        results, moved = draft.find("toolResult", turns=answering), []
        for turn, result in results:
            for part in [part for part in result.parts if is_refused(part, result)]:
                turn.replace(part, text_for(part, texts.MOVED_FROM_RESULT.format(part.kind)))
                moved.append(part)
                yield part, "moved an attachment out of a tool result"
        if moved:
            turn, last = results[-1]
            turn.replace(last, last, *texts.from_a_tool(moved))


# Four rules answer the prefill error. The likeliest comes first.


@Rule(
    "trailing-assistant",
    "on-rejection",
    assumes=(PREFILL,),
    errors=[PREFILL, LAST_TURN, PREFILL_WITH_TOOLS],
)
def trailing_assistant(draft: Draft, facts: Facts) -> Changes:
    """The last message is the assistant's, and the model does not take that.

    A user turn `[continue] (added automatically; the user has said nothing new)` is added. A
    prefill is left to fail, as the model would not finish it. So is a history that ends in three
    assistant turns, or a loop would never end.
    """
    last = draft.last()
    if not last or last.role != ASSISTANT or prefill(draft) or is_in_a_loop(draft):
        return
    if awaited_calls([last]):
        return  # only their results may follow
    if facts != {PREFILL_WITH_TOOLS} or draft.tools.blocks:
        draft.add(last, USER, [Block("text", texts.CONTINUE, last.path)])
        yield last, "put a user message [continue] after the assistant's"


@Rule("text-after-call", "on-rejection", errors=[PREFILL, NO_RESULT_AFTER_CALL])
def text_after_call(draft: Draft, facts: Facts) -> Changes:
    """The assistant's text follows its tool calls.

    The text moves ahead of the calls. Reasoning stays in place.
    """
    for turn in dict(draft.find("toolUse")):
        if turn.blocks[-1].kind == "toolUse" and len(turn.blocks) < 3:
            continue  # the usual turn, which needs no closer look
        calls = set(awaited_calls([turn]))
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


@Rule("reasoning-only-turn", "on-rejection", risks_reasoning=True, errors=[PREFILL, REASONING_LAST])
def reasoning_only_turn(draft: Draft, facts: Facts) -> Changes:
    """An assistant turn holds only reasoning, as when the model ran out of tokens.

    That turn is dropped. Where the error is about the final block, a turn that has other content
    loses only the reasoning that ends it.
    """
    for run in draft.runs(ASSISTANT):
        found = [(turn, block) for turn in run for block in turn.blocks if not block.says_nothing()]
        ending = list(takewhile(lambda each: each[1].kind == "reasoningContent", reversed(found)))
        if REASONING_LAST in facts or len(ending) == len(found):
            yield from drop_each(reversed(ending), "dropped reasoning that ends a turn")


@Rule(
    "reasoning-first",
    "on-rejection",
    assumes=(REASONING_NOT_FIRST,),
    errors={
        REASONING_NOT_FIRST: [REASONING_NOT_FIRST],
        THINKING_EXPECTED: [Answer((THINKING_EXPECTED,), Scope.CONVERSATION)],
    },
)
def reasoning_first(draft: Draft, facts: Facts) -> Changes:
    """An assistant turn has other content ahead of its reasoning.

    That content moves behind the first reasoning block. A `compaction` block stays ahead, as Claude
    ignores all that comes before one.
    """
    in_hand = set(draft.work_in_hand())
    for run in draft.runs(ASSISTANT):
        if REASONING_NOT_FIRST in facts or run[0] in in_hand:
            yield from _put_reasoning_first(draft, run)


def _put_reasoning_first(draft: Draft, run: Side) -> Changes:
    found = [(turn, block) for turn in run for block in turn.blocks if block.kind != "cachePoint"]
    kinds = [block.kind for _, block in found]
    start = max((n + 1 for n, kind in enumerate(kinds) if kind == "compaction"), default=0)
    if "reasoningContent" not in kinds[start:] or kinds[start] == "reasoningContent":
        return
    head, displaced = found[start]
    holder, reasoning = found[kinds.index("reasoningContent", start)]
    if holder is not head and holder is run[-1] and holder is prefill(draft):
        return
    for later in run[run.index(head) + 1 : run.index(holder) + 1]:
        draft.merge(head, later)
    head.replace(reasoning)
    head.replace(displaced, reasoning, displaced)
    yield reasoning, "moved reasoning to the start of its turn"


@Rule(
    "results-first",
    "on-rejection",
    anthropic_timing="always",
    errors=[
        "Did not find <n> `tool_result` block(s) at the beginning of this message",
        NO_RESULT_AFTER_CALL,
    ],
)
def results_first(draft: Draft, facts: Facts) -> Changes:
    """Other content comes before a result.

    The results go first, in their order.
    """
    for asking, answering in exchanges(draft):
        asked = set(ids(asking, "toolUse"))
        late = dropwhile(_goes_with_results, (b for turn in answering for b in turn.blocks))
        if asked and any(block.kind == "toolResult" and block.id in asked for block in late):
            gather_answers(draft, answering, asked)
            answering[0].put_answers_first(asked)
            yield answering[0], "moved the tool results to the start of the message"


def _goes_with_results(block: Block) -> bool:
    return block.kind in ("toolResult", "cachePoint")


@Rule(
    "text-beside-call",
    "on-rejection",
    only="converse",
    errors=["Conversation blocks and tool use blocks cannot be provided in the same turn"],
)
def text_beside_call(draft: Draft, facts: Facts) -> Changes:
    """The assistant's text shares a turn with its tool calls.

    The text moves to the start of that turn's first result, labelled as the assistant's. If every
    result holds search results, it follows them instead.
    """
    kinds = ("text",) if PLAIN in facts else _TEXT_KINDS  # a citation would lose its source
    for asking, answering in exchanges(draft, joined=True):
        results = answering[0].of("toolResult") if answering else None
        if not (results and awaited_calls(asking)):
            continue
        said = []
        for turn, block in draft.find(*kinds, turns=asking):
            if block.in_result:
                continue
            turn.replace(block)
            if (words := _words(block)).strip():
                said.append(text_for(block, f"{texts.SAID_WITH_CALL} {quote(words, block)}"))
            yield block, "moved the assistant's text from beside its calls to their result"
        if holder := next((each for each in results if not part_that_stands_alone(each)), None):
            holder.parts = [*said, *holder.parts]
        else:
            answering[0].replace(results[-1], results[-1], *said)


def _words(block: Block) -> str:
    if block.kind == "text":
        return block.body or ""
    return "".join(str(dig(part, "text") or "") for part in dig(block.body, "content") or ())


@Rule(
    "content-beside-result",
    "on-rejection",
    only="converse",
    assumes=(BESIDE_RESULT,),
    errors=[BESIDE_RESULT, NO_RESULT_AFTER_CALL],
)
def content_beside_result(draft: Draft, facts: Facts) -> Changes:
    """Other content shares a turn with results. Claude rejects this only for a non-PDF document.

    An assistant turn `[tool results received]` is put between the results and the rest. Two user
    messages would not do, because Bedrock merges them.
    """
    for run in draft.runs(USER):
        turn = run[0]
        beside = [block for each in run for block in each.blocks if not _goes_with_results(block)]
        if not (beside and turn.of("toolResult")):
            continue
        if BESIDE_RESULT not in facts and not any(map(is_non_pdf_document, beside)):
            continue
        turn.blocks, rest = turn.parted(lambda block: block.kind == "toolResult")
        divider = draft.add(turn, ASSISTANT, [Block("text", texts.RESULTS_RECEIVED, turn.path)])
        if rest:
            draft.add(divider, USER, rest)
        yield beside[0], "moved the content beside tool results to a turn of its own"


def is_non_pdf_document(block: Block) -> bool:
    return block.kind == "document" and block.body.get("format") != "pdf"


@Rule(
    "result-parts",
    "on-rejection",
    only="converse",
    errors=["The additional field content conflicts with the existing field text"],
)
def result_parts(draft: Draft, facts: Facts) -> Changes:
    """A result has several texts, and the model takes one.

    They are joined, one to a line.
    """
    for _, result in draft.find("toolResult"):
        if PLAIN in facts and any(part.kind == "json" for part in result.parts):
            result.parts = [
                text_for(part, quote(part.body, part)) if part.kind == "json" else part
                for part in result.parts
            ]
            yield result, "sent a tool result's JSON as text"
        text_parts = [part for part in result.parts if part.kind == "text" and part.body]
        if len(text_parts) > 1:
            text_parts[0].body = "\n".join(str(part.body) for part in text_parts)
            joined = set(text_parts[1:])
            result.parts = [part for part in result.parts if part not in joined]
            yield result, "joined the texts of a tool result"


@Rule(
    "alternating-roles",
    "on-rejection",
    assumes=(SAME_ROLE_TWICE,),
    errors=[SAME_ROLE_TWICE, "roles must alternate between", PREFILL],
)
def alternating_roles(draft: Draft, facts: Facts) -> Changes:
    """Two messages in a row have the same role.

    They are merged, unless the second is a prefill.
    """
    apart = prefill(draft)
    for role in (ASSISTANT,) if facts == {PREFILL} else SPEAKERS:
        for first, *others in draft.runs(role):
            for turn in takewhile(lambda each: each is not apart, others):
                draft.merge(first, turn)
                yield turn, "merged a message into the one before it"


@Rule(
    "prefill-whitespace",
    "on-rejection",
    errors=["final assistant content cannot end with trailing whitespace"],
)
def prefill_whitespace(draft: Draft, facts: Facts) -> Changes:
    """The last message is the assistant's, and ends with whitespace.

    The end of that one text is stripped.
    """
    last = draft.last()
    for block in reversed(last.blocks) if last and last.role == ASSISTANT else ():
        if block.kind == "text" and block.body and block.body[-1].isspace():
            block.body = block.body.rstrip()
            yield block, "stripped the whitespace that ends the prefill"
        if not block.says_nothing():
            return
