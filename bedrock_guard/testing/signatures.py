"""Signs reasoning as newer Claude models do, going by Anthropic's page and by no recording.

A signature covers the tools, the system prompt and the messages before it, less their thoughts. It
also covers the thought just before it. So a leading run of thoughts may be removed, and no other.
"""

import json
from hashlib import sha256
from typing import Any

from .shapes import Json, blocks, messages, tools

_MARK = "bound"


def _hash(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _start(request: Json, count: int) -> str:
    def plain(content: list[Json]) -> list[Json]:
        return [
            each for each in content if each.keys().isdisjoint(("cachePoint", "reasoningContent"))
        ]

    earlier = [(each["role"], plain(each["content"])) for each in messages(request)[:count]]
    return _hash([plain(tools(request)), plain(request.get("system", [])), earlier])


def _signatures(request: Json) -> list[tuple[str, str]]:
    """The path and signature of each thought that has one."""
    found = (
        (path, body.get("reasoningText", {})) for path, body in blocks(request, "reasoningContent")
    )
    return [(path, thought["signature"]) for path, thought in found if thought.get("signature")]


def signed(reply: list[Json], request: Json) -> list[Json]:
    """The reply, with a signature on each reasoning text."""
    start = _start(request, len(messages(request)))
    last = [None, *(signature for _, signature in _signatures(request))][-1]
    content = []
    for block in reply:
        if thought := block.get("reasoningContent", {}).get("reasoningText"):
            last = f"{_MARK}.{start}.{_hash(last)}"
            block = {"reasoningContent": {"reasoningText": {**thought, "signature": last}}}
        content.append(block)
    return content


def first_bad_signature(request: Json) -> tuple[int, int] | None:
    """Its message and block. Signatures from elsewhere pass."""
    last = None
    for path, given in _signatures(request):
        message, block = map(int, path.split(".")[1::2])
        if given.startswith(f"{_MARK}."):
            expected = f"{_MARK}.{_start(request, message)}.{_hash(last) if last else ''}"
            if not given.startswith(expected):
                return message, block
        last = given
    return None
