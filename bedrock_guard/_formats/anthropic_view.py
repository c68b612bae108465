"""Just enough of an Anthropic body in Converse's shape for the scan, which only reads it."""

from typing import Any

from .._request.files import HEAD_LENGTH, bytes_of
from .._request.format import SYSTEM, TOOLS, Flags
from .._request.scan import (
    EXTRA_KEY,
    FOR_ANY_FAULT,
    REPEATED_CALL,
    STORED,
    WRONG_TYPE,
    flag,
)
from .._request.values import Json
from .anthropic_blocks import OTHER_KINDS, read_image

_USUAL_KEYS = {
    *("type", "text", "citations", "cache_control", "tool_use_id", "content", "is_error"),
    *("thinking", "signature", "data", "source", "name", "input", "caller"),
}


def view_of(request: Json, flags: Flags) -> Json:
    view: Json = {"messages": _messages(request["messages"], flags)}
    if tools := request.get("tools"):
        view["toolConfig"] = {"tools": _tools(tools, flags)}
    if system := request.get("system"):
        view["system"] = [{"text": system}] if isinstance(system, str) else system
    if isinstance(system, list):
        flag(flags, SYSTEM, EXTRA_KEY)
    return view


def _tools(tools: Any, flags: Flags) -> Any:
    try:
        return [
            {"toolSpec": {"name": tool["name"], "inputSchema": {"json": tool["input_schema"]}}}
            if tool.get("type") in (None, "custom")
            else {"systemTool": tool}
            for tool in tools
        ]
    except WRONG_TYPE:
        flag(flags, TOOLS, "toolSpec")
        return None


def _messages(messages: list[Any], flags: Flags) -> list[Json]:
    view = []
    last_role = None
    for index, message in enumerate(messages):
        try:
            role, content = message["role"], message["content"]
            if role == last_role == "assistant":  # one turn to Claude, and two to the scan
                flag(flags, index, REPEATED_CALL)
            last_role = last_role if role == "system" else role
            view.append({"role": role, "content": _blocks(content, index, flags)})
        except WRONG_TYPE:
            flag(flags, index, *FOR_ANY_FAULT, EXTRA_KEY)
            view.append({"role": last_role, "content": []})
    return view


def _blocks(content: Any, index: int, flags: Flags) -> list[Json]:
    if type(content) is str:
        return [{"text": content}] if content else []
    blocks = []
    for block in content:
        kind, keys = block["type"], len(block)
        if kind == "text":
            blocks.append(block)  # it has the key that the scan looks for
            if keys == 2:
                continue
            if block.get("citations"):
                flag(flags, index, "citationsContent")
        elif kind == "tool_use":
            call = {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}
            blocks.append({"toolUse": call})
            if keys == 4:
                continue
        elif kind == "tool_result":
            parts = _blocks(block.get("content", ""), index, flags)
            blocks.append({"toolResult": {"toolUseId": block["tool_use_id"], "content": parts}})
            if keys == 3 and parts:
                continue
        elif kind in ("thinking", "redacted_thinking"):
            blocks.append({"reasoningContent": {"reasoningText": block}})
            if block.get("thinking") is None:
                flag(flags, index, STORED)
        elif kind == "image":
            image = read_image(block)
            blocks.append({kind: {**image, "source": {"bytes": bytes_of(image, HEAD_LENGTH)}}})
        elif kind == "document":
            blocks.append({kind: {"name": "", "source": block["source"]}})
        else:
            blocks.append({OTHER_KINDS.get(kind, ""): block})
        if not block.keys() <= _USUAL_KEYS:
            flag(flags, index, EXTRA_KEY)
        if block.get("cache_control"):
            blocks.append({"cachePoint": block["cache_control"]})
    return blocks
