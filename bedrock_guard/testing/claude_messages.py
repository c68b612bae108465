"""Converts between Anthropic's format and Converse's, so that quirks and replies serve both."""

import json
from collections.abc import Iterator
from typing import Any

from .claude_checks import as_list
from .frames import base64_text
from .shapes import Json

# These come from Converse's own translation, which an Anthropic body does not go through.
ONLY_ON_CONVERSE = (
    *("cache-after-document", "document-beside-result", "six-documents"),
    "cache-after-any-document",
    *("content-beside-result", "text-beside-call"),
)
_OWN_FIELDS = ("thinking", "top_k", "context_management", "anthropic_beta")


def as_converse(body: Json) -> Json:
    names = {"max_tokens": "maxTokens", "temperature": "temperature", "top_p": "topP"}
    choice = body.get("tool_choice") or {}
    return {
        "messages": [
            {"role": m["role"], "content": _blocks(m["content"])} for m in body["messages"]
        ],
        "system": _blocks(body.get("system")),
        "toolConfig": {
            "tools": _blocks(body.get("tools"), are_tools=True),
            "toolChoice": {choice.get("type"): {}},
        },
        "inferenceConfig": {ours: body[key] for key, ours in names.items() if key in body},
        "additionalModelRequestFields": {k: body[k] for k in _OWN_FIELDS if body.get(k)},
    }


def _blocks(content: Any, are_tools: bool = False) -> list[Json]:
    blocks = []
    for block in as_list(content):
        if block.get("type") == "compaction":  # it stands for what came before, and is not judged
            continue
        blocks.append(_tool(block) if are_tools else _block(block))
        if block.get("cache_control"):
            blocks.append({"cachePoint": block["cache_control"]})
    return blocks


def _tool(tool: Json) -> Json:
    if "input_schema" not in tool:
        return {"systemTool": {"name": tool.get("name")}}
    spec = {key: tool[key] for key in ("name", "description", "strict") if key in tool}
    return {"toolSpec": {**spec, "inputSchema": {"json": tool["input_schema"]}}}


def _block(block: Json) -> Json:
    match block["type"]:
        case "text":
            return {"text": block["text"] or ""}
        case "tool_use":
            return {
                "toolUse": {
                    "toolUseId": block["id"],
                    "name": block["name"],
                    "input": block["input"],
                }
            }
        case "tool_result":
            result = {"toolUseId": block["tool_use_id"], "content": _blocks(block.get("content"))}
            return {
                "toolResult": {**result, **({"status": "error"} if block.get("is_error") else {})}
            }
        case "thinking":
            thought = {"text": block["thinking"], "signature": block["signature"]}
            return {"reasoningContent": {"reasoningText": thought}}
        case "redacted_thinking":
            return {"reasoningContent": {"redactedContent": block["data"]}}
        case "image" | "document" if block["source"].get("type") == "base64":
            label = block["source"]["media_type"].rpartition("/")[2]
            return {block["type"]: {"format": label, "source": {"bytes": block["source"]["data"]}}}
    return {"other": block}


def message(response: Json, model_id: str) -> Json:
    """A Converse response as Claude's own."""
    usage = response["usage"]
    return {
        "id": "msg_stand_in",
        "type": "message",
        "role": "assistant",
        "model": model_id,
        "content": [_reply_block(block) for block in response["output"]["message"]["content"]],
        "stop_reason": response["stopReason"],
        "stop_sequence": None,
        "usage": {"input_tokens": usage["inputTokens"], "output_tokens": usage["outputTokens"]},
    }


def _reply_block(block: Json) -> Json:
    if "type" in block:
        return block
    if call := block.get("toolUse"):
        return {
            "type": "tool_use",
            "id": call["toolUseId"],
            "name": call["name"],
            "input": call["input"],
        }
    if reasoning := block.get("reasoningContent"):
        if thought := reasoning.get("reasoningText"):
            return {
                "type": "thinking",
                "thinking": thought["text"],
                "signature": thought.get("signature", ""),
            }
        return {"type": "redacted_thinking", "data": base64_text(reasoning["redactedContent"])}
    parts = block.get("citationsContent", {}).get("content", [block])
    return {"type": "text", "text": "".join(part["text"] for part in parts)}


def events(whole: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}
    for index, block in enumerate(whole["content"]):
        start, deltas = block, []
        if block["type"] == "text":
            start = {"type": "text", "text": ""}
            deltas = [
                {"type": "citations_delta", "citation": c} for c in block.get("citations") or ()
            ]
            deltas.append({"type": "text_delta", "text": block["text"]})
        elif block["type"] == "tool_use":
            start = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        elif block["type"] == "thinking":
            start = {**block, "thinking": "", "signature": ""}
            deltas = [
                {"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")
            ]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": whole["usage"]}
    counts = {
        "inputTokenCount": whole["usage"]["input_tokens"],
        "outputTokenCount": whole["usage"]["output_tokens"],
    }
    yield {"type": "message_stop", "amazon-bedrock-invocationMetrics": counts}
