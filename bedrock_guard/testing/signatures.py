"""Signs reasoning as newer Claude models do: bound to the tools, system and messages before it."""

import json
from hashlib import sha256

from .shapes import Json, blocks, messages, tools

_MARK = "bound."


def _signature(request: Json, count: int) -> str:
    def plain(content: list[Json]) -> list[Json]:
        return [block for block in content if "cachePoint" not in block]

    earlier = [(each["role"], plain(each["content"])) for each in messages(request)[:count]]
    before = [plain(tools(request)), plain(request.get("system", [])), earlier]
    return _MARK + sha256(json.dumps(before, sort_keys=True).encode()).hexdigest()[:32]


def signed(reply: list[Json], request: Json) -> list[Json]:
    """The reply, with this request's signature on each reasoning text."""
    signature = _signature(request, len(messages(request)))
    return [
        {"reasoningContent": {"reasoningText": {**thought, "signature": signature}}}
        if (thought := block.get("reasoningContent", {}).get("reasoningText"))
        else block
        for block in reply
    ]


def first_bad_signature(request: Json) -> tuple[int, int] | None:
    """Its message and block. Signatures from elsewhere pass."""
    for path, reasoning in blocks(request, "reasoningContent"):
        message, block = map(int, path.split(".")[1::2])
        given = reasoning.get("reasoningText", {}).get("signature", "")
        if given.startswith(_MARK) and given != _signature(request, message):
            return message, block
    return None
