"""Replayed reasoning. None of it is touched until Bedrock has rejected it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import repeat, takewhile

from .._request.blocks import ASSISTANT, Block, Turn
from .._request.draft import Draft, Found
from .._request.scan import UNSIGNED
from .._request.values import dig, without
from .errors import PREFILL, THINKING_EXPECTED, USER_REASONING, Rejection
from .helpers.exchanges import open_turn, run_from
from .helpers.question import prefill
from .rule import Answer, Changes, Facts, Scope, rule

_KIND = "reasoningContent"


class Refuses(Enum):
    ALL = auto()
    TEXT = auto()
    SIGNATURE = auto()
    FOREIGN = auto()
    ALONE = auto()
    AT_THE_END = auto()
    AFTER_TEXT = auto()
    AFTER_TEXT_IN_OPEN_TURN = auto()


@dataclass(frozen=True)
class Stale:
    messages: frozenset[int]  # indices in the caller's request


def is_signed(block: Block) -> bool:
    return block.kind == _KIND and bool(
        dig(block.body, "reasoningText", "signature") or block.body.get("redactedContent")
    )


def _drop(draft: Draft, found: Iterable[Found], why: str) -> Changes:
    for turn, block in found:
        if turn.role == ASSISTANT:
            draft.replace(turn, block)
            yield block, why


@rule(
    "unsupported-reasoning",
    "on-rejection",
    assumes=(Refuses.ALL,),
    errors={
        USER_REASONING: [Refuses.ALL],
        "doesn't support the reasoningContent.reasoningText.signature field": [Refuses.SIGNATURE],
        "doesn't support the reasoningContent.reasoningText.text field": [Refuses.TEXT],
        "Input tag 'reasoning_content' found using 'type' does not match": [Refuses.FOREIGN],
    },
)
def unsupported_reasoning(draft: Draft, facts: Facts) -> Changes:
    """The model takes no replayed reasoning, not some part of it, or not another provider's.

    The reasoning is dropped, or only the part that the error names. Some models answer replayed
    reasoning with a 500 that has no text to match. For a client that calls those, set this rule to
    `always`.
    """
    why = "dropped reasoning that the model does not take"
    if Refuses.ALL in facts or Refuses.FOREIGN in facts:
        yield from _drop(draft, draft.find("foreignReasoning"), why)
    if Refuses.ALL in facts:
        yield from zip(draft.drop_kind(_KIND, ASSISTANT), repeat(why))
    elif Refuses.TEXT in facts:
        yield from _drop(draft, (f for f in draft.find(_KIND) if "reasoningText" in f[1].body), why)
    elif Refuses.SIGNATURE in facts:
        for _, block in draft.find(_KIND):
            if dig(block.body, "reasoningText", "signature") is not None:
                block.update(reasoningText=without(block.body["reasoningText"], "signature"))
                yield block, "dropped the signature from reasoning"


@rule(
    "unsigned-reasoning",
    "on-rejection",
    flags=(UNSIGNED,),
    errors=["thinking.signature: Field required"],
)
def unsigned_reasoning(draft: Draft, facts: Facts) -> Changes:
    """Reasoning has no signature, as when another model wrote it.

    That reasoning is dropped.
    """
    found = draft.find(_KIND, turns=draft.flagged(UNSIGNED))
    return _drop(draft, (f for f in found if not is_signed(f[1])), "dropped unsigned reasoning")


def _stale_in_steps(rejection: Rejection) -> Iterator[Answer]:
    sent = rejection.sent
    signed = [(turn, block) for turn, block in sent.find(_KIND) if is_signed(block)]
    in_hand = set(open_turn(sent))
    # If the next message is named as well, naming them one by one could take any number of sends.
    named = [] if rejection.earlier else list(filter(is_signed, rejection.named_message(_KIND)))
    closed = [block for turn, block in signed if turn not in in_hand]
    for blocks in (named, [*named, *closed], [block for _, block in signed]):
        if messages := frozenset(block.message for block in blocks):
            # A signature depends on nothing that comes after it.
            yield Answer((Stale(messages),), Scope.CONVERSATION, max(messages) + 1)


@rule(
    "stale-reasoning",
    "on-rejection",
    assumes=None,
    risks_reasoning=True,
    errors=dict.fromkeys(
        (
            "Invalid `signature` in `thinking` block",
            "Invalid `data` in `redacted_thinking` block",
            "blocks in the latest assistant message cannot be modified",
            "all preceding prompt sections (including system, tools, and thinking configuration)",
            "Encrypted content cannot be used in a different region",
            "encrypted reasoning was created for a different account or model",
        ),
        _stale_in_steps,
    ),
)
def stale_reasoning(draft: Draft, facts: Facts) -> Changes:
    """A reasoning signature no longer matches what comes before it.

    Signed reasoning is dropped in steps: that of the message which the error names, then all but
    that of the open tool turn, then all. Later reasoning and other conversations keep theirs.
    """
    stale = {index for fact in facts for index in fact.messages if index < draft.length}
    found = draft.find(_KIND, turns=dict.fromkeys(map(draft.turn, sorted(stale))))
    why = "dropped reasoning whose signature was rejected"
    return _drop(draft, (f for f in found if f[1].message in stale and is_signed(f[1])), why)


@rule(
    "reasoning-only-turn",
    "on-rejection",
    risks_reasoning=True,
    errors={
        PREFILL: [Refuses.ALONE],
        "The final block in an assistant message cannot be `thinking`": [Refuses.AT_THE_END],
    },
)
def reasoning_only_turn(draft: Draft, facts: Facts) -> Changes:
    """An assistant turn holds only reasoning, as when the model ran out of tokens.

    That turn is dropped. Where the error is about the final block, a turn that has other content
    loses only the reasoning that ends it.
    """
    for turn in dict(draft.find(_KIND)):
        if not _reasoning_at_end([turn]):
            continue
        following = draft.after(turn)
        if following and following.role == ASSISTANT:
            continue  # Bedrock reads adjacent messages as one turn
        run = run_from(turn, draft.before, ASSISTANT)
        ending = set(_reasoning_at_end(run))
        rest = (block for each in run for block in each.blocks if block not in ending)
        if Refuses.AT_THE_END in facts or all(map(Block.says_nothing, rest)):
            found = (f for f in draft.find(_KIND, turns=run) if f[1] in ending)
            yield from _drop(draft, found, "dropped reasoning that ends a turn")


def _reasoning_at_end(latest_first: list[Turn]) -> list[Block]:
    backwards = (block for turn in latest_first for block in reversed(turn.blocks))
    tail = takewhile(lambda block: block.kind == _KIND or block.says_nothing(), backwards)
    return [block for block in tail if block.kind == _KIND]


@rule(
    "reasoning-first",
    "on-rejection",
    assumes=(Refuses.AFTER_TEXT,),
    errors={
        "If an assistant message contains any thinking blocks, the first block must be": [
            Refuses.AFTER_TEXT
        ],
        THINKING_EXPECTED: [Answer((Refuses.AFTER_TEXT_IN_OPEN_TURN,), Scope.CONVERSATION)],
    },
)
def reasoning_first(draft: Draft, facts: Facts) -> Changes:
    """An assistant turn has other content ahead of its reasoning.

    That content moves behind the first reasoning block. A `compaction` block stays ahead, as Claude
    ignores all that comes before one.
    """
    turns = None if Refuses.AFTER_TEXT in facts else open_turn(draft)
    seen: set[Turn] = set()
    for turn, _ in draft.find(_KIND, turns=turns):
        if turn.role != ASSISTANT or turn in seen:
            continue
        earlier = run_from(draft.before(turn), draft.before, ASSISTANT)[::-1]
        run = earlier + run_from(turn, draft.after, ASSISTANT)  # Bedrock reads these as one turn
        seen.update(run)
        yield from _put_reasoning_first(draft, run)


def _put_reasoning_first(draft: Draft, run: list[Turn]) -> Changes:
    found = [(turn, block) for turn in run for block in turn.blocks]
    kinds = [block.kind for _, block in found]
    start = max((n + 1 for n, kind in enumerate(kinds) if kind == "compaction"), default=0)
    while kinds[start : start + 1] == ["cachePoint"]:
        start += 1
    if _KIND not in kinds[start:] or kinds[start] == _KIND:
        return
    (head, displaced), (holder, reasoning) = found[start], found[kinds.index(_KIND, start)]
    if holder is not head and holder is prefill(draft):
        return
    for later in run[run.index(head) + 1 : run.index(holder) + 1]:
        draft.merge(head, later)
    head.blocks.remove(reasoning)
    head.blocks.insert(head.blocks.index(displaced), reasoning)
    draft.flag(head, "cachePoint")
    yield reasoning, "moved reasoning to the start of its turn"
