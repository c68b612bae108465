"""Replayed reasoning. None of it is touched until Bedrock has rejected it."""

from collections.abc import Iterator

from .._request.blocks import Block
from .._request.values import dig, without
from .errors import USER_REASONING
from .rule import Answer, Changes, Draft, Facts, Rejection, Rule, Scope, drop_each

_KIND = "reasoningContent"
_NO_SIGNATURE = "doesn't support the reasoningContent.reasoningText.signature field"
_NO_TEXT = "doesn't support the reasoningContent.reasoningText.text field"
_NO_FOREIGN = "Input tag 'reasoning_content' found using 'type' does not match"


_BOUND = "bound to a different conversation"
_MOST_RUNS = 6  # half of a call's resends
OF_CLOSED_TURNS = "all reasoning, but for what is signed in the open tool turn"


def is_signed(block: Block) -> bool:
    return block.kind == _KIND and bool(
        dig(block.body, "reasoningText", "signature") or block.body.get("redactedContent")
    )


@Rule(
    "unsupported-reasoning",
    "on-rejection",
    assumes=(USER_REASONING,),
    errors=[USER_REASONING, _NO_SIGNATURE, _NO_TEXT, _NO_FOREIGN],
)
def unsupported_reasoning(draft: Draft, facts: Facts) -> Changes:
    """The model takes no replayed reasoning, not some part of it, or not another provider's.

    The reasoning is dropped, or only the part that the error names. Some models answer replayed
    reasoning with a 500 that has no text to match. For a client that calls those, set this rule to
    `always`.
    """
    why = "dropped reasoning that the model does not take"
    if facts & {USER_REASONING, OF_CLOSED_TURNS, _NO_FOREIGN}:
        yield from drop_each(draft.find("foreignReasoning"), why)
    if USER_REASONING in facts:
        yield from drop_each(draft.find(_KIND), why)
    elif OF_CLOSED_TURNS in facts:
        in_hand = set(draft.work_in_hand())
        found = draft.find(_KIND)
        yield from drop_each((f for f in found if not (f[0] in in_hand and is_signed(f[1]))), why)
    elif _NO_TEXT in facts:
        yield from drop_each((f for f in draft.find(_KIND) if "reasoningText" in f[1].body), why)
    elif _NO_SIGNATURE in facts:
        for _, block in draft.find(_KIND):
            if dig(block.body, "reasoningText", "signature") is not None:
                block.update(reasoningText=without(block.body["reasoningText"], "signature"))
                yield block, "dropped the signature from reasoning"


@Rule(
    "unsigned-reasoning",
    "on-rejection",
    anthropic_timing="always",
    errors=["thinking.signature: Field required"],
)
def unsigned_reasoning(draft: Draft, facts: Facts) -> Changes:
    """Reasoning has no signature, as when another model wrote it.

    That reasoning is dropped.
    """
    found = draft.find(_KIND)
    return drop_each((f for f in found if not is_signed(f[1])), "dropped unsigned reasoning")


def _stale_in_steps(rejection: Rejection) -> Iterator[Answer]:
    """Each fact is the messages whose signed reasoning goes."""
    sent = rejection.sent
    signed = {block.message for _, block in sent.find(_KIND) if is_signed(block)}
    in_hand = {block.message for _, block in sent.find(_KIND, turns=sent.work_in_hand())}
    named = {block.message for block in rejection.named_message(_KIND)} & signed
    if named and rejection.error.match(_BOUND) is not None:
        # A signature also covers the thought before it, and only a leading run may be removed.
        # Workers that each remove the least come to send the same. In a long search, keep one.
        kept = min(named) if len(rejection.earlier) < _MOST_RUNS else max(signed)
        if before := frozenset(message for message in signed if message < kept):
            yield Answer((before,), Scope.CONVERSATION, kept + 1)
        alone = named if max(signed) in named else set()
    else:
        # If the next message is named as well, going one by one could take any number of sends.
        alone = set() if rejection.earlier else named
    for messages in filter(None, (alone, alone | (signed - in_hand), signed)):
        # A signature depends on nothing that comes after it.
        yield Answer((frozenset(messages),), Scope.CONVERSATION, max(messages) + 1)


@Rule(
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
    that of the open tool turn, then all. If the error says `bound to a different conversation`, the
    first step is all reasoning before that message. Later reasoning and other conversations keep
    theirs.
    """
    stale = {index for messages in facts for index in messages}  # in the caller's request
    found = draft.find(_KIND, turns=draft.messages_from(stale))
    why = "dropped reasoning whose signature was rejected"
    return drop_each((f for f in found if f[1].message in stale and is_signed(f[1])), why)
