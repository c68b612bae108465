"""Puts an error into words of the stand-in's own, as if Bedrock had reworded it."""

import re
from zlib import crc32

# The first pattern that is found in an error gives its subject.
_SUBJECTS = {
    r"temperature|top_?[pk]|max(imum|_)? ?tokens|thinking\.type|adaptive|tool_?choice": "a setting",
    r"is too long|tools\.\d+\.(custom|toolSpec)": "a setting",
    "message prefill": "the final message, or a reply of reasoning alone",  # it is said of both
    "pre-filling": "the final message",
    "last turn": "the last turn, which is the assistant's or a system message",
    r"cach|content.\d+.type: Field required": "caching",
    "role 'system'|system message|'system' parameter": "a system message",
    "thinking|reasoning": "reasoning",
    "search_result": "a search result in a tool result",
    "cannot be mixed": "a tool reference in a tool result",
    "must be type `text`": "a tool result, which takes only text",
    r"key \[toolResult\]": "a document or a video in a tool result",
    "image": "an image in a message",
    "tool use blocks cannot": "what is in the same turn as a tool call",
    "JSON": "invalid JSON",
    "message|conversation|content|tool|status": "the conversation",
}


def reworded(error: str) -> str:
    named = (subject for words, subject in _SUBJECTS.items() if re.search(words, error, re.I))
    number = crc32(error.encode(errors="replace"))
    return f"The request was declined because of {next(named, 'a setting')} (reason {number:x})."
