"""Replayed reasoning. None of it is touched until Bedrock has rejected it."""

from base64 import b64encode
from collections.abc import Callable
from itertools import takewhile

from .._request.blocks import ASSISTANT, Block, Turn, dig, without
from .._request.draft import Draft
from .helpers.exchanges import run_from
from .helpers.names import digest
from .rule import Changes, Facts, rule
from .wordings import PREFILL, USER_REASONING

_KIND = "reasoningContent"


def _signature(block: Block) -> object:
    return (
        dig(block.body, "reasoningText", "signature") or block.body.get("redactedContent") or None
    )


def is_signed(block: Block) -> bool:
    return block.kind == _KIND and _signature(block) is not None


def _drop(draft: Draft, turns: list[Turn], unwanted: Callable[[Block], bool], why: str) -> Changes:
    for turn in turns:
        if turn.role == ASSISTANT and (blocks := list(filter(unwanted, turn.of(_KIND)))):
            draft.remove(turn, blocks)
            for block in blocks:
                yield block.path, why


@rule(
    "unsupported-reasoning",
    order=300,
    timing="on-rejection",
    holding=(_KIND,),
    assumes=("all",),
    errors={
        USER_REASONING: "all",
        "This model doesn't support the reasoningContent.reasoningText.signature field": (
            "signature"
        ),
        "This model doesn't support the reasoningContent.reasoningText.text field": "reasoningText",
        "This model doesn't support the reasoningContent.redactedContent field": "redactedContent",
    },
)
def unsupported_reasoning(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """The model takes no replayed reasoning, or not some part of it.

    The reasoning is dropped, or only the part that the error names.
    """
    yield from _drop(
        draft,
        turns,
        lambda block: "all" in facts or any(form in facts for form in block.body),
        "dropped reasoning that the model does not take",
    )
    for turn in turns if "signature" in facts else ():
        for block in turn.of(_KIND):
            if dig(block.body, "reasoningText", "signature") is not None:
                block.update(reasoningText=without(block.body["reasoningText"], "signature"))
                yield block.path, "dropped the signature from reasoning"


@rule(
    "unsigned-reasoning",
    order=310,
    timing="on-rejection",
    holding=(_KIND,),
    errors=["thinking.signature: Field required"],
)
def unsigned_reasoning(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """Reasoning has no signature, as when another model wrote it.

    That reasoning is dropped.
    """
    return _drop(draft, turns, lambda block: not is_signed(block), "dropped unsigned reasoning")


def _fingerprint(block: Block) -> str:
    signature = _signature(block)
    if isinstance(signature, (bytes, bytearray)):  # the same block, however it was loaded
        signature = b64encode(signature).decode()
    return digest(signature)


def _fingerprints(rejected: Draft) -> list[str]:
    return [_fingerprint(block) for turn in rejected.holding(_KIND) for block in turn.of(_KIND)]


@rule(
    "stale-reasoning",
    order=320,
    timing="on-rejection",
    holding=(_KIND,),
    assumes=None,
    errors={
        "Invalid `signature` in `thinking` block": _fingerprints,
        "Invalid `data` in `redacted_thinking` block": _fingerprints,
        "blocks in the latest assistant message cannot be modified": _fingerprints,
    },
)
def stale_reasoning(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """A reasoning signature no longer matches its history.

    This history's reasoning is dropped. Digests of those signatures are remembered, so later
    reasoning and other conversations keep theirs.
    """
    why = "dropped reasoning from a history whose signatures were rejected"
    return _drop(draft, turns, lambda block: _fingerprint(block) in facts, why)


@rule(
    "reasoning-only-turn",
    order=420,
    timing="on-rejection",
    holding=(_KIND,),
    errors={
        PREFILL: "alone",
        "The final block in an assistant message cannot be `thinking`": "last",
    },
)
def reasoning_only_turn(draft: Draft, turns: list[Turn], facts: Facts) -> Changes:
    """An assistant turn holds only reasoning, as when the model ran out of tokens.

    That turn is dropped. Where the error is about the final block, a turn that has other content
    loses only the reasoning that ends it.
    """
    for turn in turns:
        if not _reasoning_at_end([turn]):
            continue
        following = draft.after(turn)
        if following and following.role == ASSISTANT:
            continue  # Bedrock reads adjacent messages as one turn
        run = run_from(turn, draft.before, ASSISTANT)
        ending = set(_reasoning_at_end(run))
        rest = (block for each in run for block in each.blocks if block not in ending)
        if "last" in facts or all(map(_is_filler, rest)):
            yield from _drop(draft, run, ending.__contains__, "dropped reasoning that ends a turn")


def _reasoning_at_end(latest_first: list[Turn]) -> list[Block]:
    backwards = (block for turn in latest_first for block in reversed(turn.blocks))
    tail = takewhile(lambda block: block.kind == _KIND or _is_filler(block), backwards)
    return [block for block in tail if block.kind == _KIND]


def _is_filler(block: Block) -> bool:
    return block.kind == "cachePoint" or block.is_blank()
