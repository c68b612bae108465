"""The one walk over every request. It repairs nothing, and says only which messages are in doubt.

The general rules see no other message, so whatever is not known to be sound must be in doubt.
tests/test_scan.py holds it to that. The loops are flat because a function call for each block
would double the cost of a clean call.

A deep scan also looks for the values that botocore's validator would refuse.
"""

from math import isfinite
from typing import Any

from .files import ATTACHMENTS, is_plain_file
from .limits import Limits, can_be_cached, is_document_name
from .values import Json, is_managed_prompt

# The two lists that a model reads ahead of the messages can be in doubt too.
TOOLS_INDEX, SYSTEM_INDEX = -2, -1

WRONG_SHAPE = (AttributeError, KeyError, TypeError, RecursionError)


def scan(request: Json, limits: Limits, deep: bool) -> set[int]:
    """The indices of the messages that are in doubt."""
    doubts: set[int] = set()
    has_tools = "toolConfig" in request
    try:
        if has_tools and not _are_sound_tools(request["toolConfig"]["tools"], limits):
            doubts.add(TOOLS_INDEX)
    except WRONG_SHAPE:
        doubts.add(TOOLS_INDEX)
    try:
        if "system" in request and not _is_sound_system(request["system"], deep):
            doubts.add(SYSTEM_INDEX)
    except WRONG_SHAPE:
        doubts.add(SYSTEM_INDEX)
    if isinstance(messages := request.get("messages"), (list, tuple)):
        may_call = has_tools or is_managed_prompt(request)
        _scan_messages(messages, limits, may_call, deep, doubts)
    return doubts


def _are_sound_tools(tools: Any, limits: Limits) -> bool:
    if not len(tools) or tools[0].get("cachePoint") is not None:  # len() refuses a file
        return False
    is_name, names = limits.is_spec_name, set()
    for tool in tools:
        if spec := tool.get("toolSpec"):
            name, schema = spec["name"], spec["inputSchema"]["json"]
            if name in names or not (is_name[name] and spec.get("description", True)):
                return False
            if not schema["type"] or schema.get("properties", True) is None:
                return False
            names.add(name)
        elif not (tool.get("cachePoint") or tool.get("systemTool")):
            return False
    return True


def _is_sound_system(system: Any, deep: bool) -> bool:
    if system == "" or (len(system) and system[0].get("cachePoint") is not None):
        return False
    for block in system:
        if deep and len(block) != 1:
            return False
        if (text := block.get("text")) is None:
            if not _is_sound_extra(*_only_item(block), deep):
                return False
        elif not text or text.isspace():
            return False
    return True


def _scan_messages(
    messages: Any, limits: Limits, may_call: bool, deep: bool, doubts: set[int]
) -> None:
    doubt, is_id, is_name = doubts.add, limits.is_tool_id, limits.is_call_name
    if not messages or not isinstance(messages[0], dict) or messages[0].get("role") != "user":
        doubt(0)
    open_calls: set[str] = set()
    documents: set[str] = set()  # their names
    examined = -1
    for index, message in enumerate(messages):
        try:
            role, content = message["role"], message["content"]
            if not len(content):
                doubt(index)

            if role == "user":
                for block in content:
                    if deep and len(block) != 1:
                        doubt(index)
                    if (text := block.get("text")) is not None:
                        if not text or text.isspace() or open_calls:
                            doubt(index)
                    elif (result := block.get("toolResult")) is not None:
                        open_calls.remove(result["toolUseId"])  # a KeyError if it is an orphan
                        parts = result["content"]
                        if not len(parts) or (deep and len(result) > 2 and None in result.values()):
                            doubt(index)
                        for part in parts:
                            if deep and len(part) != 1:
                                doubt(index)
                            if (text := part.get("text")) is not None:
                                if not text or text.isspace():
                                    doubt(index)
                            elif isinstance(value := part.get("json"), dict):
                                if deep and not is_json(value):
                                    doubt(index)
                            elif not _is_sound_file(*_only_item(part), documents):
                                doubt(index)
                    elif open_calls:
                        doubt(index)
                    elif examined != index:
                        examined = index
                        if not _are_sound_extras(content, ("toolResult",), deep, documents):
                            doubt(index)
                if open_calls:
                    doubt(index)
                    open_calls.clear()

            elif role == "assistant":
                if open_calls:
                    doubt(index - 1)
                    open_calls.clear()
                for block in content:
                    if deep and len(block) != 1:
                        doubt(index)
                    if (text := block.get("text")) is not None:
                        if not text or text.isspace():
                            doubt(index)
                    elif (call := block.get("toolUse")) is not None:
                        call_id, value = call["toolUseId"], call["input"]
                        if call_id in open_calls or not (is_id[call_id] and is_name[call["name"]]):
                            doubt(index)
                        if not (may_call and isinstance(value, dict)):
                            doubt(index)
                        elif deep:
                            for key in value:  # most inputs hold only strings
                                if type(key) is not str or type(value[key]) is not str:
                                    if not is_json(value):
                                        doubt(index)
                                    break
                            if len(call) != 3:
                                doubt(index)
                        open_calls.add(call_id)
                    elif (reasoning := block.get("reasoningContent")) is not None:
                        if (thought := reasoning.get("reasoningText")) is None:
                            if type(reasoning["redactedContent"]) is not bytes:
                                doubt(index)
                        elif deep and (thought["text"] is None or None in thought.values()):
                            doubt(index)
                        if deep and len(reasoning) != 1:
                            doubt(index)
                    elif examined != index:
                        examined = index
                        scanned = ("toolUse", "reasoningContent")
                        if not _are_sound_extras(content, scanned, deep, documents):
                            doubt(index)

            else:
                doubt(index)
        except WRONG_SHAPE:
            doubt(index)
            open_calls.clear()
    if open_calls:
        doubt(len(messages) - 1)


def _are_sound_extras(
    content: Any, scanned: tuple[str, ...], deep: bool, documents: set[str]
) -> bool:
    """The rarer blocks of one message: all but text and the kinds that were `scanned`."""
    kinds: list[str] = []
    for block in content:
        kind, body = _only_item(block)
        if body is None:
            return False
        if kind == "cachePoint" and not (kinds and can_be_cached(kinds[-1])):
            return False
        if kind in ATTACHMENTS:
            if not _is_sound_file(kind, body, documents):
                return False
        elif kind != "text" and kind not in scanned and not _is_sound_extra(kind, body, deep):
            return False
        kinds.append(kind)
    return "document" not in kinds or "text" in kinds


def _is_sound_extra(kind: str, body: Any, deep: bool) -> bool:
    if kind == "cachePoint":
        return None not in body.values()
    if kind == "guardContent":
        return not deep and body.get("image") is None
    if kind == "citationsContent" and not deep:
        texts = [part["text"] for part in body["content"]]
        return bool(texts) and all(text.strip() for text in texts)
    return False


def _is_sound_file(kind: str, body: Any, documents: set[str]) -> bool:
    if kind == "document":
        if (name := body["name"]) in documents or not is_document_name(name):
            return False
        documents.add(name)
    return kind in ATTACHMENTS and is_plain_file(kind, body)


def _only_item(block: Any) -> tuple[str, Any]:
    return next(iter(block.items())) if len(block) == 1 else ("", None)


def is_json(value: Any) -> bool:
    """Whether a value is JSON as it stands. It errs towards no, for subclasses."""
    kind = type(value)
    if kind is dict:
        for key, item in value.items():
            if type(key) is not str or (type(item) is not str and not is_json(item)):
                return False
        return True
    if kind is list:
        return all(map(is_json, value))
    if kind is float:
        return isfinite(value)
    return kind is str or kind is int or kind is bool or value is None
