"""Just enough of an Anthropic body in Converse's shape for the scan, which only reads it.

What Converse's shape cannot show to be sound is put in doubt here.
"""

from typing import Any

from .._request.files import HEAD_LENGTH, bytes_of
from .._request.scan import SYSTEM_INDEX, TOOLS_INDEX, WRONG_SHAPE
from .._request.values import Json
from .anthropic_blocks import read_image

_USUAL_KEYS = {
    *("type", "text", "citations", "cache_control", "tool_use_id", "content", "is_error"),
    *("thinking", "signature", "data", "source", "id", "name", "input", "caller"),
}
_UNKNOWN: Json = {}  # the scan doubts a block of no kind that it knows
_OTHER_TOOL: Json = {"systemTool": True}


def view_of(request: Json) -> tuple[Json, set[int]]:
    doubts = set()
    view: Json = {"messages": [], "toolConfig": {"tools": [_OTHER_TOOL]}}  # none need be declared
    try:
        view["toolConfig"]["tools"] += map(_tool, request.get("tools") or ())
    except WRONG_SHAPE:
        doubts.add(TOOLS_INDEX)
    try:
        view["system"] = _blocks(request.get("system") or "")
    except WRONG_SHAPE:
        doubts.add(SYSTEM_INDEX)
    for message in request["messages"]:
        try:
            seen = {"role": message["role"], "content": _blocks(message["content"])}
        except WRONG_SHAPE:
            seen = _UNKNOWN
        view["messages"].append(seen)
    return view, doubts


def _tool(tool: Json) -> Json:
    if tool.get("type") not in (None, "custom"):
        return _OTHER_TOOL
    return {"toolSpec": {"name": tool["name"], "inputSchema": {"json": tool["input_schema"]}}}


def _blocks(content: Any) -> list[Json]:
    if type(content) is str:
        return [{"text": content}] if content else []
    blocks = []
    for block in content:
        kind, keys = block["type"], len(block)
        if kind == "text":
            if keys == 2:
                blocks.append({"text": block["text"]})
                continue
            blocks.append(_UNKNOWN if block.get("citations") else {"text": block["text"]})
        elif kind == "tool_use":
            call = {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}
            blocks.append({"toolUse": call})
            if keys == 4:
                continue
        elif kind == "tool_result":
            parts = _blocks(block["content"])
            blocks.append({"toolResult": {"toolUseId": block["tool_use_id"], "content": parts}})
            if keys == 3:
                continue
        elif kind == "thinking" and block["signature"] and block["thinking"] is not None:
            blocks.append({"reasoningContent": {"reasoningText": block}})
        elif kind == "image":
            image = read_image(block)
            source = {"bytes": bytes_of(image, HEAD_LENGTH)}
            blocks.append({"image": {"format": image["format"], "source": source}})
        else:
            blocks.append(_UNKNOWN)
        if not block.keys() <= _USUAL_KEYS or (kind == "text" and "id" in block):
            blocks.append(_UNKNOWN)
        if block.get("cache_control") is not None:
            blocks.append({"cachePoint": block["cache_control"]})
    return blocks
