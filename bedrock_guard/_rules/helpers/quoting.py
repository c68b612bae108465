"""Writes tool calls, results and names as text that a model can only read as data."""

import re
from collections.abc import Iterable

from ..._request import exact_json
from ..._request.blocks import ASSISTANT, ATTACHMENTS, USER, Block, Malformed, Turn
from ..._request.draft import Draft
from ..._request.values import dig

FROM_TOOL_OUTPUT = "[attached to the tool output above]"

_LINE_BREAKS_THAT_JSON_ALLOWS = re.compile("[\x85\u2028\u2029]")


def quote(value: object, block: Block) -> str:
    """One line of JSON."""
    try:
        text = exact_json.line(value)
    except (TypeError, ValueError):
        raise Malformed(block.path) from None
    if text.isascii():
        return text
    return _LINE_BREAKS_THAT_JSON_ALLOWS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def quote_in_label(name: str, block: Block) -> str:
    """A JSON string with no bracket, so that it cannot seem to close the label around it."""
    return quote(name, block).replace("[", "\\u005b").replace("]", "\\u005d")


def text_for(block: Block, text: str) -> Block:
    return Block("text", text, block.home, block.index)


def turn_into_text(draft: Draft, turn: Turn, tool_blocks: Iterable[Block]) -> None:
    """Label these calls and results. What cannot be text follows them, in a user turn."""
    chosen = set(tool_blocks)
    blocks: list[Block] = []
    for_the_user: list[Block] = []
    for block in turn.blocks:
        if block not in chosen:
            blocks.append(block)
        elif block.kind == "toolUse":
            blocks.append(text_for(block, f"[tool call] {quote(block.body, block)}"))
        else:
            content = []
            rest: list[Block] = []
            for part in block.parts:
                if _is_media(part):
                    (for_the_user if turn.role == ASSISTANT else rest).append(part)
                elif part.kind == "cachePoint":
                    rest.append(part)
                elif not part.is_blank():
                    content.append(part.body if part.kind in ("text", "json") else part.source)
            output = quote({**block.body, "content": content}, block)
            blocks += [text_for(block, f"[tool output] {output}"), *rest]
    turn.blocks = blocks
    if for_the_user:
        _give_to_user(draft, turn, [text_for(for_the_user[0], FROM_TOOL_OUTPUT), *for_the_user])


def _is_media(part: Block) -> bool:
    return part.kind in ATTACHMENTS or (part.kind == "guardContent" and dig(part.body, "image"))


def _give_to_user(draft: Draft, turn: Turn, blocks: list[Block]) -> None:
    following = draft.spoken_after(turn)
    results = following.of("toolResult") if following else []
    # Go past a system message only to stay behind results: that user turn may not exist yet.
    if not following or following.role != USER or not (results or following is draft.after(turn)):
        draft.add(turn, USER, blocks)
        return
    place = following.blocks.index(results[-1]) + 1 if results else 0
    following.blocks[place:place] = blocks
    draft.flag(following, *[block.kind for block in blocks])
