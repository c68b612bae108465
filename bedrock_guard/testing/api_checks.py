"""What Bedrock rejects whatever the model. Each check yields its error texts."""

import re
from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from .shapes import IMAGE_STARTS, Json, blocks, bodies, is_signed, kind, messages, tools

Errors = Iterator[str]

_DOCUMENT_FORMATS = ("docx", "csv", "html", "txt", "pdf", "md", "doc", "xlsx", "xls")


def api_errors(model_id: str, request: Json, takes_whitespace: bool) -> Errors:
    managed_prompt = ":prompt/" in model_id
    yield from _patterns(request)
    yield from _tool_specs(request)
    if not (managed_prompt or messages(request)):
        yield "A conversation must start with a user message. Try again with a conversation that starts with a user message."
    if any(not text.strip() for text in bodies(request.get("system", []), "text")):
        yield "The system field can't be blank."
    for n, message in enumerate(messages(request)):
        if message["role"] in ("user", "assistant"):
            yield from _message(
                f"messages.{n}", message["role"], message["content"], takes_whitespace
            )
    tool_blocks = [*blocks(request, "toolUse"), *blocks(request, "toolResult")]
    if tool_blocks and "toolConfig" not in request and not managed_prompt:
        yield "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    yield from _tool_values(request)
    yield from _pairing(request)
    yield from _media(request)
    yield from _cache_points(request)


def _constraint(path: str, value: str, pattern: str, show_value: bool = False) -> Errors:
    subject = f"Value '{value}' at" if show_value else "Value at"
    failed = f"1 validation error detected: {subject} '{path}' failed to satisfy constraint: "
    if not re.fullmatch(pattern, value):
        yield f"{failed}Member must satisfy regular expression pattern: {pattern}"
    if len(value) > 64:
        yield f"{failed}Member must have length less than or equal to 64"


def _member(path: str) -> str:
    return re.sub(r"\d+", lambda index: f"{int(index[0]) + 1}.member", path)


def _patterns(request: Json) -> Errors:
    for n, message in enumerate(messages(request), 1):
        if message["role"] == "tool":
            yield f"1 validation error detected: Value 'tool' at 'messages.{n}.member.role' failed to satisfy constraint: Member must satisfy enum value set: [user, assistant]"
    name = "[a-zA-Z0-9_-]+"
    for path, call in blocks(request, "toolUse"):
        yield from _constraint(f"{_member(path)}.toolUse.name", call["name"], name)
    for each in ("toolUse", "toolResult"):
        for path, body in blocks(request, each):
            at = f"{_member(path)}.{each}.toolUseId"
            yield from _constraint(at, body["toolUseId"], "[a-zA-Z0-9_.:-]+")
    for n, spec in enumerate(bodies(tools(request), "toolSpec"), 1):
        yield from _constraint(
            f"toolConfig.tools.{n}.member.toolSpec.name", spec["name"], name, True
        )
    if chosen := request.get("toolConfig", {}).get("toolChoice", {}).get("tool"):
        yield from _constraint("toolConfig.toolChoice.tool.name", chosen["name"], name, True)


def _tool_specs(request: Json) -> Errors:
    seen = set()
    for n, spec in enumerate(bodies(tools(request), "toolSpec")):
        schema, at = spec["inputSchema"]["json"], f"toolConfig.tools.{n}"
        if not isinstance(schema, dict) or schema.get("type") != "object":
            yield f"The value at {at}.toolSpec.inputSchema.json.type must be one of the following: object."
        elif schema.get("properties", {}) is None:
            yield f"The json schema definition at {at}.toolSpec.inputSchema is invalid. Fix the following errors and try again: $.properties: null found, object expected"
        if spec["name"] in seen:
            yield f"The tool {spec['name']} is already defined at {at}."
        seen.add(spec["name"])


def _message(path: str, role: str, content: list[Json], takes_whitespace: bool) -> Errors:
    if all("cachePoint" in block for block in content):
        yield f"The content field in the Message object at {path} is empty. Add a ContentBlock object to the content field and try again."
    has_text = any(text.strip() for text in bodies(content, "text"))
    for m, block in enumerate(content):
        if block.get("text") == "":
            yield f"The text field in the ContentBlock object at {path}.content.{m} is blank. Add text to the text field, and try again."
        for cited in block.get("citationsContent", {}).get("content", []):
            if not cited["text"].strip():
                yield "messages: text content blocks must be non-empty"
        is_space = block.get("text", "").isspace()
        if is_space and not (takes_whitespace or _is_spacer(content, m, has_text)):
            yield "messages: text content blocks must contain non-whitespace text"
    if role == "user":
        if bodies(content, "toolUse"):
            yield "User messages cannot contain tool uses. Please remove the tool uses and try again."
        if bodies(content, "reasoningContent"):
            yield "User messages cannot contain reasoning content. Please remove the reasoning content and try again."
        if bodies(content, "document") and not has_text:
            yield "A text block must be included when using documents. Add a text block and retry your request."


def _is_spacer(content: list[Json], index: int, has_text: bool) -> bool:
    before, after = (
        next((block for block in side if block.get("text", "x").strip()), {})
        for side in (reversed(content[:index]), content[index:])
    )
    if is_signed(before) and is_signed(after):
        return True
    return has_text and (kind(before), kind(after)) == ("document", "cachePoint")


def not_an_object(path: str) -> str:
    return f"The format of the value at {path} is invalid. Provide a json object for the field and try again."


def _tool_values(request: Json) -> Errors:
    for path, call in blocks(request, "toolUse"):
        if call.get("input") is None:
            yield f"The value at {path}.toolUse.input is empty."
        elif not isinstance(call["input"], dict):
            yield not_an_object(f"{path}.toolUse.input")
    for path, value in blocks(request, "json", nested=True):
        if not isinstance(value, dict | None):
            yield not_an_object(f"{path}.json")
    for path, result in blocks(request, "toolResult"):
        empty = not any(part.get("text", "x").strip() for part in result["content"])
        if empty and result.get("status") == "error":
            yield f"The content field at {path}.toolResult cannot be empty when status value is error."


def _pairing(request: Json) -> Errors:
    asked: list[str] = []
    owed: list[str] = []
    closing = {"role": "user", "content": []}
    for n, message in enumerate([*messages(request), closing]):
        if message["role"] not in ("user", "assistant"):
            continue
        at = f"messages.{n}.content"
        calls, results = (bodies(message["content"], each) for each in ("toolUse", "toolResult"))
        for name, group in (("toolUse", calls), ("toolResult", results)):
            counts = Counter(body["toolUseId"] for body in group)
            if repeated := [each for each, count in counts.items() if count > 1]:
                yield f"The {name} blocks at {at} contain duplicate Ids: {', '.join(repeated)}"
        called = [call["toolUseId"] for call in calls]
        answered = {result["toolUseId"] for result in results}
        by_user = message["role"] == "user"
        if missing := [each for each in owed if not (by_user and each in answered)]:
            yield f"Expected toolResult blocks at {at} for the following Ids: {', '.join(missing)}"
        by_server = {each["toolUseId"] for each in (*calls, *results) if "type" in each}
        if answered - ({*asked} if by_user else by_server):
            yield f"The number of toolResult blocks at {at} exceeds the number of toolUse blocks of previous turn."
        asked = called
        owed = [each for each in called if each not in by_server]


def _media(request: Json) -> Errors:
    names = [document["name"] for _, document in blocks(request, "document", nested=True)]
    for name in names:
        if re.search(r"[^\w ()\[\]-]| {2}", name, re.ASCII) or len(name) > 200:
            yield "The document file name can only contain alphanumeric characters, whitespace characters, hyphens, parentheses, and square brackets. The name can't contain more than one consecutive whitespace character. Modify the document file name and retry your request."
    if len(set(names)) < len(names):
        yield "Messages can't contain duplicate document names. Rename the document and retry your request."
    for path, document in blocks(request, "document", nested=True):
        if document.get("format", "txt") not in _DOCUMENT_FORMATS:
            yield f"1 validation error detected: Value at '{_member(path)}.document.format' failed to satisfy constraint: Member must satisfy enum value set: [{', '.join(_DOCUMENT_FORMATS)}]"
    for path, image in blocks(request, "image", nested=True):
        label, data = image["format"], b64decode(image["source"].get("bytes", "")[:16])
        if label not in IMAGE_STARTS:
            yield f"1 validation error detected: Value at '{_member(path)}.image.format' failed to satisfy constraint: Member must satisfy enum value set: [gif, jpeg, png, webp]"
        for actual, start in IMAGE_STARTS.items():
            if data.startswith(start) and actual != label:
                yield f"The detected file MIME type image/{actual} does not match the expected type image/{label}. Reformat your input and try again."


def _cache_points(request: Json) -> Errors:
    spoken = (message for message in messages(request) if message["role"] != "system")
    lists = [tools(request), request.get("system", []), *(m["content"] for m in spoken)]
    for content in lists:
        for before, current in pairwise(["", *map(kind, content)]):
            if current == "cachePoint" and not before:
                yield "There is nothing available to cache. Please remove the invalid cache point and try again."
            if (before, current) == ("reasoningContent", "cachePoint"):
                yield "Cache point cannot be inserted after reasoning block. Please remove the invalid cache point and try again."
