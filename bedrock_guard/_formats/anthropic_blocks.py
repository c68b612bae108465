"""Reads Anthropic's blocks in Converse's words, and patches the caller's own with what changed."""

from base64 import b64encode
from collections.abc import Sequence
from mimetypes import types_map
from typing import Any

from .._request.blocks import Block, Malformed
from .._request.files import Base64
from .._request.values import Json, dig, is_same, without

# Converse has the first three. The others come from a tool search, or are reasoning in another
# provider's shape. A `looseValue` is anything in a result that is not a block.
_OTHER_KINDS = {
    "search_result": "searchResult",
    "tool_addition": "toolAddition",
    "tool_removal": "toolRemoval",
    "tool_reference": "toolReference",
    "tool_search_tool_result": "toolSearchResult",
    "reasoning_content": "foreignReasoning",
}
_TYPES = {"toolUse": "tool_use", "toolResult": "tool_result"}
_STATUSES = {True: "error", False: "success"}


def read_content(content: Any, home: str, in_result: bool = False) -> list[Block]:
    if content is None or isinstance(content, str):
        return [Block("text", content, home, in_result=in_result)] if content else []
    if not isinstance(content, list):
        if in_result:
            return [Block("looseValue", content, home, in_result=True)]
        raise Malformed(home)
    blocks = []
    for index, source in enumerate(content):
        if isinstance(dig(source, "type"), str):
            blocks += _with_cache_point(_read_block(source, home, index, in_result))
        elif in_result:
            blocks.append(Block("looseValue", source, home, index, source, in_result))
        else:
            raise Malformed(f"{home}.{index}")
    return blocks


def read_tools(tools: Any) -> list[Block]:
    if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise Malformed("tools")
    blocks = []
    for index, tool in enumerate(tools):
        kind, body = "", tool
        if tool.get("type") in (None, "custom") and tool.keys() >= {"name", "input_schema"}:
            rest = without(tool, "input_schema", "cache_control")
            kind, body = "toolSpec", {**rest, "inputSchema": {"json": tool["input_schema"]}}
        blocks += _with_cache_point(Block(kind, body, "tools", index, tool))
    return blocks


def _with_cache_point(block: Block) -> list[Block]:
    mark = block.source.get("cache_control")
    if not isinstance(mark, dict):
        return [block]
    return [block, Block("cachePoint", mark, block.path + ".cache_control")]


def _read_block(source: Json, home: str, index: int, in_result: bool) -> Block:
    body: Any
    text = source.get("text")
    match source["type"]:
        case "text" if not isinstance(text, str | None) and not in_result:
            raise Malformed(f"{home}.{index}")
        case "text" if source.get("citations") and isinstance(text, str) and text.strip():
            kind = "citationsContent"
            body = {"content": [{"text": text}], "citations": source["citations"]}
        case "text":
            kind, body = "text", text
        case "tool_use":
            kind, body = "toolUse", {"toolUseId": source.get("id"), "name": source.get("name")}
            body.update(without(source, "type", "id", "cache_control"))
        case "tool_result":
            kind, body = "toolResult", {"toolUseId": source.get("tool_use_id"), "content": []}
            body.update(without(source, "type", "tool_use_id", "content", "cache_control"))
            if isinstance(body.get("is_error"), bool):
                body["status"] = _STATUSES[body.pop("is_error")]
        case "thinking":
            thought = {"text": source.get("thinking"), "signature": source.get("signature")}
            kind, body = "reasoningContent", {"reasoningText": thought}
        case "redacted_thinking":
            kind, body = "reasoningContent", {"redactedContent": source.get("data")}
        case "image":
            kind, body = "image", read_image(source)
        case "document":
            kind, body = "document", _read_document(source)
        case "compaction" if source.get("content"):  # with none, it has failed and is ignored
            kind, body = "compaction", source
        case other:
            kind, body = _OTHER_KINDS.get(other, ""), source
    block = Block(kind, body, home, index, source, in_result)
    if kind in _TYPES and isinstance(block.id, dict | list):
        raise Malformed(block.path)
    if kind == "toolResult":
        block.parts = read_content(source.get("content"), f"{block.path}.content", True)
    return block


def read_image(block: Json) -> Json:
    label = dig(block, "source", "media_type")
    if isinstance(label, str):  # a bare "png" is wrong here, so it must not read as right
        label = label.removeprefix("image/") if label.startswith("image/") else f".{label}"
    if_oversized = dig(block, "transformations", "oversized_image")
    source = _read_source(block.get("source"))
    return {"format": label, "source": source, "oversized_image": if_oversized}


def _read_document(block: Json) -> Json:
    source = _read_source(block.get("source"))
    label = dig(block, "source", "media_type")
    label = "txt" if label == "text/plain" else str(label).rpartition("/")[2]
    options = {key: block[key] for key in ("context", "citations") if block.get(key)}
    return {"format": label, "name": block.get("title"), "source": source, **options}


def _read_source(source: Any) -> Any:
    if not isinstance(data := dig(source, "data"), str):
        return source
    return {"text": data} if source.get("type") == "text" else {"bytes": Base64(data)}


def write_content(blocks: Sequence[Block], given: Any) -> Any:
    """`given` itself, if nothing has changed. A string stays one unless it gains a block."""
    is_bare = len(blocks) == 1 and blocks[0].source is None and not isinstance(given, list | None)
    if is_bare and blocks[0].kind in ("text", "looseValue"):
        return blocks[0].body
    content: list[Any] = []
    for index, block in enumerate(blocks):
        if block.kind != "cachePoint":
            following = blocks[index + 1 : index + 2]
            is_marked = following and following[0].kind == "cachePoint"
            content.append(_marked(_write_block(block), following[0].body if is_marked else None))
    return given if is_same(content, given or ()) else content


def _marked(block: Any, mark: Json | None) -> Any:
    old = dig(block, "cache_control")
    if mark is None:
        return without(block, "cache_control") if isinstance(old, dict) else block
    return block if old is mark else {**block, "cache_control": mark}


def _write_block(block: Block) -> Any:
    kind, body, source = block.kind, block.body, block.source
    if kind == "toolResult":
        content = write_content(block.parts, dig(source, "content"))
        if source is not None and content is not source.get("content"):
            source = {**source, "content": content}
        source = source or {"type": "tool_result", "tool_use_id": None, "content": content}
    if kind == "looseValue":
        return body
    if body is block.original and block.source is not None:
        return source
    source = source or {"type": _TYPES.get(kind, kind)}
    match kind:
        case "text":
            return {**source, "text": body}
        case "citationsContent":
            return {**source, "text": body["content"][0]["text"], "citations": body["citations"]}
        case "toolUse":
            return {**source, "id": block.id, "name": body["name"], "input": body.get("input")}
        case "toolResult" if "status" in body:
            return {**source, "tool_use_id": block.id}
        case "toolResult":
            return {**without(source, "is_error"), "tool_use_id": block.id}
        case "reasoningContent" if thought := body.get("reasoningText"):
            return {**source, "thinking": thought["text"]}
        case "image" | "document":
            return _write_attachment(block, source)
        case "toolSpec":
            kept = {key: body[key] for key in source if key in body}
            return {**kept, "input_schema": body["inputSchema"]["json"]}
    return source if kind == "reasoningContent" else body


def _write_attachment(block: Block, written: Json) -> Json:
    body = block.body
    source = dict(written.get("source") or {"type": "base64"})
    if block.source is None or body["format"] != block.original["format"]:
        is_image = block.kind == "image"
        label = f"image/{body['format']}" if is_image else types_map.get(f".{body['format']}")
        source["media_type"] = label or source.get("media_type")
    if isinstance(data := dig(body, "source", "bytes"), bytes | Base64):
        source["data"] = data.text if isinstance(data, Base64) else b64encode(data).decode()
    elif source.get("type") == "text":
        source["data"] = dig(body, "source", "text")
    title = {"title": body["name"]} if body.get("name") else {}
    return {**written, **title, "source": source}
