"""Every text that the guard can put into a request. What they quote can only be read as data."""

import re
from collections.abc import Iterable

from ..._request import exact_json
from ..._request.blocks import ASSISTANT, SPEAKERS, USER, Block, Malformed, Turn
from ..._request.draft import Draft
from ..._request.files import ATTACHMENTS
from ..._request.values import dig
from .question import cites

START = "[conversation start]"
# A bare "continue" would read as consent to whatever the assistant last asked.
CONTINUE = "[continue] (added automatically; the user has said nothing new)"
NO_OUTPUT = "[tool returned no output]"
NO_RESULT = "[no result was recorded for this tool call]"
REPORTED_ERROR = "[the tool reported an error]"
RESULTS_RECEIVED = "[tool results received]"
DOCUMENT_ATTACHED = "[document attached]"
FROM_TOOL_OUTPUT = "[attached to the tool output above]"
FROM_REPLY = "[attached to the assistant's reply above]"
TURNS_REMOVED = "[earlier messages were removed here, as the conversation is too long]"
# Labels, which the content follows.
TOOL_CALL = "[tool call]"
TOOL_OUTPUT = "[tool output]"
DOCUMENT = "[document]"
SAID_WITH_CALL = "[the assistant said, with this call]"
FROM_SYSTEM = "[system message]"
TOOL_REFERENCE = "[tool reference]"
# Patterns.
MARKER = "[{} removed: {}]"
REAL_NAME = "[the next document is named {}]"
RESIZED = "[the next image was resized from {}x{} to {}x{} pixels]"
MOVED_FROM_RESULT = "[the {} from this tool result follows the results]"
MOVED_FROM_REPLY = "[the {} from this reply is in the next user message]"
SHORTENED = "[{} characters were removed here, as the conversation is too long]"
MUST_MATCH = "The input must match {} of: {}"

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


def from_a_tool(attachments: Iterable[Block]) -> list[Block]:
    """Each behind a label, or outside its result it would pass for the user's own."""
    return [each for block in attachments for each in (text_for(block, FROM_TOOL_OUTPUT), block)]


def turn_into_text(draft: Draft, turn: Turn, tool_blocks: Iterable[Block]) -> None:
    """Label these calls and results. What cannot be text follows them, in a user turn."""
    chosen = set(tool_blocks)
    blocks: list[Block] = []
    for_the_user: list[Block] = []
    for block in turn.blocks:
        if block not in chosen:
            blocks.append(block)
        elif block.kind == "toolUse":
            blocks.append(text_for(block, f"{TOOL_CALL} {quote(block.body, block)}"))
        else:
            content = []
            rest: list[Block] = []
            for part in block.parts:
                if _is_media(part):
                    (for_the_user if turn.role == ASSISTANT else rest).extend(from_a_tool([part]))
                elif part.kind == "cachePoint":
                    rest.append(part)
                elif not part.is_blank():
                    content.append(part.body if part.kind in ("text", "json") else part.source)
            output = quote({**block.body, "content": content}, block)
            blocks += [text_for(block, f"{TOOL_OUTPUT} {output}"), *rest]
    turn.blocks = blocks
    if for_the_user:
        give_to_user(draft, turn, for_the_user)


def _is_media(part: Block) -> bool:
    if part.kind == "searchResult":
        return cites(part)  # as text, it would lose its number
    return part.kind in ATTACHMENTS or (part.kind == "guardContent" and dig(part.body, "image"))


def give_to_user(draft: Draft, reply: Turn, blocks: list[Block]) -> None:
    """Put these blocks into the user's turn after this reply, behind any results."""
    neighbour = following = draft.after(reply)
    while following and following.role not in SPEAKERS:
        following = draft.after(following)
    results = following.of("toolResult") if following else []
    # Go past a system message only to stay behind results: that user turn may not exist yet.
    if following and following.role == USER and (results or following is neighbour):
        place = following.blocks.index(results[-1]) + 1 if results else 0
        following.blocks[place:place] = blocks
    else:
        draft.add(reply, USER, blocks)
