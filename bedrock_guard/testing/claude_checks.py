"""What every Claude rejects in an Anthropic body. Each check yields its error texts."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import Any

from .shapes import IMAGE_STARTS, Json

Errors = Iterator[str]

_LEFT_BY_STREAMS = ("index", "partial_json", "parsed_output")


def as_list(content: Any) -> list[Any]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content if isinstance(content, list) else [] if content is None else [content]


def body_errors(body: Json) -> Errors:
    for block in body["system"] if isinstance(body.get("system"), list) else ():
        if not block.get("text"):
            yield "system: text content blocks must be non-empty"
    yield from _tools(body.get("tools") or [])
    messages = body["messages"]
    for n, message in enumerate(messages):
        content = as_list(message.get("content"))
        for m, block in enumerate(content):
            yield from _block(f"messages.{n}.content.{m}", block, message["role"])
        may_be_empty = message["role"] == "system" or (message["role"], n) == (
            "assistant",
            len(messages) - 1,
        )
        if not (content or may_be_empty):
            yield f"messages.{n}: all messages must have non-empty content except for the optional final assistant message"
        if content and all(str(block.get("text", "x")).isspace() for block in content):
            yield "messages: text content blocks must contain non-whitespace text"
    yield from _pairing(messages)
    yield from _references(body)
    edits = json.dumps(body.get("context_management"))
    if "clear_thinking" in edits and (body.get("thinking") or {}).get("type") in (None, "disabled"):
        yield "`clear_thinking_20251015` strategy requires `thinking` to be enabled or adaptive"


def _references(body: Json) -> Errors:
    declared = [tool.get("name") for tool in body.get("tools") or ()]
    for name in re.findall(
        r'"tool_reference", "tool_name": "([^"]*)"', json.dumps(body["messages"])
    ):
        if name not in declared:
            yield "Tool reference not found in available tools"


def _tools(tools: list[Json]) -> Errors:
    for n, tool in enumerate(tools):
        if tool.get("type") in (None, "custom"):
            if not re.fullmatch("[a-zA-Z0-9_-]{1,128}", tool["name"]):
                yield f"tools.{n}.custom.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'"
            if "type" not in tool["input_schema"]:
                yield f"tools.{n}.custom.input_schema.type: Field required"
    names = [tool["name"] for tool in tools if "name" in tool]
    if len(set(names)) < len(names):
        yield "tools: Tool names must be unique."


def _block(path: str, block: Any, role: str) -> Errors:
    if not (isinstance(block, dict) and "type" in block):
        yield f"{path}: Input should be an object"
        return
    kind = block["type"]
    at = f"{path}.{kind}"
    for key in block:
        if key in _LEFT_BY_STREAMS or (kind, key) == ("text", "id"):
            yield f"{at}.{key}: Extra inputs are not permitted"
    if kind == "reasoning_content":
        yield f"{path}: Input tag 'reasoning_content' found using 'type' does not match any of the expected tags: 'text', 'image', 'tool_use', 'tool_result'"
    elif kind == "text" and not block.get("text") and role != "system":
        if block.get("cache_control"):
            yield f"{path}.text: cache_control cannot be set for empty text blocks"
        yield "messages: text content blocks must be non-empty"
    elif kind == "thinking":
        if block.get("cache_control"):
            yield f"{at}.cache_control: Extra inputs are not permitted"
        if not isinstance(block.get("thinking"), str):
            yield f"{at}.thinking: Field required"
        if not block.get("signature"):
            yield f"{at}.signature: Field required"
    elif kind == "tool_use":
        yield from _call(at, block, role)
    elif kind == "tool_result":
        parts = as_list(block.get("content"))
        if block.get("is_error") and not parts:
            yield f"{at}: content cannot be empty if `is_error` is true"
        for k, part in enumerate(parts):
            yield from _block(f"{at}.content.{k}", part, role)
    elif kind == "image" and block["source"].get("type") == "url":
        yield f"{at}.source.base64.data: URL sources are not supported"
    elif kind == "image" and block["source"].get("type") == "base64":
        label, data = block["source"].get("media_type"), b64decode(block["source"]["data"][:16])
        if label not in [f"image/{name}" for name in IMAGE_STARTS]:
            yield f"{at}.source.base64.media_type: Input should be 'image/jpeg', 'image/png', 'image/gif' or 'image/webp'"
        if any(
            data.startswith(start) and label != f"image/{name}"
            for name, start in IMAGE_STARTS.items()
        ):
            yield f"{at}.source.base64.data: Image does not match the provided media type {label}"


def _call(at: str, call: Json, role: str) -> Errors:
    if not re.fullmatch("[a-zA-Z0-9_-]+", str(call.get("id") or "")):
        yield f"{at}.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
    if not (isinstance(call.get("name"), str) and call["name"]):
        yield f"{at}.name: String should have at least 1 character"
    elif len(call["name"]) > 200:
        yield f"{at}.name: String should have at most 200 characters"
    if not isinstance(call.get("input"), dict):
        yield f"{at}.input: Input should be a valid dictionary"
    if role == "user":
        yield f"{at.rsplit('.', 3)[0]}: `tool_use` blocks can only be in `assistant` messages"


def _pairing(messages: list[Json]) -> Errors:
    spoken = (message for message in messages if message["role"] in ("user", "assistant"))
    turns = [
        (role, [block for message in run for block in as_list(message["content"])])
        for role, run in groupby(spoken, lambda message: message["role"])
    ]
    asked: list[str] = []
    for n, (role, content) in enumerate([*turns, ("user", [])]):
        calls = [block["id"] for block in content if block["type"] == "tool_use"]
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        leading = list(takewhile(lambda block: block["type"] == "tool_result", content))
        if len(set(calls)) < len(calls):
            yield f"messages.{n}.content.1: `tool_use` ids must be unique"
        for each in results:
            if each not in asked:
                yield f"messages.{n}.content.0: unexpected `tool_use_id` found in `tool_result` blocks: {each}. Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
        if len(set(results)) < len(results):
            yield f"messages.{n}.content.1: each tool_use must have a single result."
        if missing := [each for each in asked if each not in results]:
            yield f"messages.{n - 1}: `tool_use` ids were found without `tool_result` blocks immediately after: {', '.join(missing)}. Each `tool_use` block must have a corresponding `tool_result` block in the next message."
        if len(leading) < len(results):
            yield f"messages.{n}: Did not find {len(asked)} `tool_result` block(s) at the beginning of this message. Messages following `tool_use` blocks must begin with a matching number of `tool_result` blocks."
        asked = calls if role == "assistant" else []
