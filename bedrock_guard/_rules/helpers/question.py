"""What a request asks. No repair may change that: an error is better than a wrong answer."""

import re
from itertools import dropwhile

from ..._request.blocks import ASSISTANT, Block, Turn
from ..._request.draft import Draft
from ..._request.values import Keys, dig

TURNS_IN_A_LOOP = 3
_TOKENS_IN_A_REPLY = 32  # with fewer, the caller wants a label, and no conversation
_OPENS_SOMETHING = re.compile(
    r"""(
        [(\[{<:\uff08\uff1a\u201c\u2018\u201e\u00ab\u300c]  # a bracket, colon or curly quote
        | (^|[\s(\[{:,=])["'`]                              # a straight quote that opens
        | <[A-Za-z][\w:.-]*(\s[^<>]*)?(?<!/)>               # a tag
    )$""",
    re.VERBOSE,
)
_OPENING = re.compile(r"\s*([{\[]|<(?P<tag>[A-Za-z][\w:.-]*)>)")
_FENCE = re.compile(r"(```|~~~)[\w+#-]*$")


def is_upload(draft: Draft, attachment: Block) -> bool:
    """Whether the caller attached it, and not a tool or the model."""
    return not attachment.in_result and draft.role_at(attachment.message) != ASSISTANT


def has_citations(draft: Draft, kind: str = "document") -> bool:
    """Whether replies, past or to come, name the blocks of this kind by their number."""
    draft.open_holders(kind, "citationsContent")
    if any(block.kind == kind and cites(block) for block in draft.citable):
        return True
    return kind == "document" and bool(draft.find("citationsContent"))


def cites(block: Block) -> bool:
    return bool(dig(block.original, "citations", "enabled"))


def drops_stale_blocks(draft: Draft) -> bool:
    """Whether Claude is asked to drop reasoning that no longer fits, in place of an error."""
    place = draft.native("thinking", "block_binding", "prefix_mismatch_behavior")
    return bool(draft.get(place) == "drop_block")


def last_reply(draft: Draft) -> int:
    """The index of the last reply that the caller has answered, or -1."""

    def is_reply(index: int) -> bool:
        return draft.role_at(index) == ASSISTANT

    return next(filter(is_reply, dropwhile(is_reply, reversed(range(draft.length)))), -1)


def is_in_a_loop(draft: Draft) -> bool:
    """Whether the caller keeps sending the model's replies back, with nothing new."""
    last = range(draft.length)[-TURNS_IN_A_LOOP:]
    return [draft.role_at(index) for index in last] == [ASSISTANT] * TURNS_IN_A_LOOP


def prefill(draft: Draft) -> Turn | None:
    """The final assistant turn, if it is plainly the start of an answer for the model to finish."""
    turn = draft.last()
    while turn and turn.role == ASSISTANT and all(map(Block.says_nothing, turn.blocks)):
        turn = draft.before(turn)
    if not turn or turn.role != ASSISTANT or turn.of("toolUse"):
        return None
    last = [block for block in turn.blocks if not block.says_nothing()][-1]
    if last.kind == "text" and (wants_a_label(draft) or _is_left_open(last.body.rstrip())):
        return turn
    return None


def wants_a_label(draft: Draft) -> bool:
    _, asked = max_tokens_of(draft) or ((), _TOKENS_IN_A_REPLY)
    return asked < _TOKENS_IN_A_REPLY


def max_tokens_of(draft: Draft) -> tuple[Keys, int] | None:
    for place in (("inferenceConfig", "maxTokens"), draft.native("max_tokens")):
        if isinstance(asked := draft.get(place), int):
            return place, asked
    return None


def _is_left_open(text: str) -> bool:
    if start := _OPENING.match(text):  # such as the start of a JSON object
        opening = start[0].strip()
        closing = f"</{start['tag']}>" if start["tag"] else {"{": "}", "[": "]"}[opening]
        if text.count(opening) > text.count(closing):
            return True
    end = text[-200:]
    if fence := _FENCE.search(end):
        return text.count(fence[1]) % 2 == 1
    return _OPENS_SOMETHING.search(end) is not None
