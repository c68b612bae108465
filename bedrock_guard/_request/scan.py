"""The one walk over every request. It repairs nothing: it tells the rules where to look.

Plain text, calls, results, reasoning, attachments, cache points and tool specs pass. Any other
block is flagged under its kind. A flag means "worth a look": only a rule decides on a fault.
The loops are flat because a function call per block would double the cost of the guard.

A deep scan also looks for the values that botocore's validator would refuse.
"""

from typing import Any

from .blocks import ATTACHMENTS, KINDS
from .exact_json import is_json
from .files import is_plain_file
from .format import SYSTEM, TOOLS, Flags
from .limits import Limits, can_be_cached, is_document_name
from .values import Json

EMPTY = "a message with no content"
OPENING = "a first message that is not the user's"
BLANK_SYSTEM = "a blank system block"
UNANSWERED = "calls that the next message does not answer one to one"
REPEATED_CALL = "two calls with one id"
CALL_ID, CALL_NAME, CALL_INPUT = "a call's id", "a call's name", "a call's input"
SPEC_NAME = "a declared tool's name"
STRAY = "a result that the last message did not ask for"
LATE_RESULT = "other content where a result is due"
LATE_TEXT = "text after a call"
OTHER_ROLE = "a message from neither user nor assistant"
NO_TOOLS = "tool blocks, and perhaps no tools"
STORED = "a value that storage or stream assembly left behind"
NOT_JSON = "such a value, in a tool's input or result alone"
BLOB = "a blob that may not be bytes"
UNSIGNED = "reasoning with no signature"
EXTRA_KEY = "a block with more keys than it needs"
SOME_ATTACHMENT = "an attachment, anywhere"  # this one lists no positions

FOR_ANY_FAULT = (
    *(kind for kind in KINDS if kind != "toolSpec"),
    *(EMPTY, UNANSWERED, REPEATED_CALL, CALL_ID, CALL_NAME, CALL_INPUT, STRAY),
    *(LATE_RESULT, LATE_TEXT, STORED, BLOB, UNSIGNED),
)
FLAGS = {
    *FOR_ANY_FAULT,
    *("toolSpec", NOT_JSON, OPENING, BLANK_SYSTEM, SPEC_NAME, OTHER_ROLE, NO_TOOLS, EXTRA_KEY),
}

_USER_KINDS = ("text", "toolResult")
_ASSISTANT_KINDS = ("text", "toolUse", "reasoningContent")
WRONG_TYPE = (AttributeError, KeyError, TypeError, RecursionError)


def scan(request: Json, limits: Limits, deep: bool, flags: Flags) -> Flags:
    names: dict[str, bool] = {}  # whether each tool name seen is valid
    if "toolConfig" in request:
        _scan_tools(request["toolConfig"], limits, names, flags)
    if "system" in request:
        _scan_system(request["system"], deep, flags)
    messages = request.get("messages")
    if isinstance(messages, (list, tuple)):
        _scan_messages(messages, limits, deep, names, flags)
    if "toolConfig" not in request and (names or "toolUse" in flags or STRAY in flags):
        flags[NO_TOOLS] = []
    return flags


def flag(flags: Flags, position: float, *names: str) -> None:
    for name in names:
        if name in flags:
            flags[name].append(position)
        else:
            flags[name] = [position]


def _scan_tools(config: Any, limits: Limits, names: dict[str, bool], flags: Flags) -> None:
    is_name = limits.is_spec_name
    try:
        tools = config["tools"]
        if not len(tools) or tools[0].get("cachePoint") is not None:
            flag(flags, TOOLS, "toolSpec", "cachePoint", NO_TOOLS)
        for tool in tools:
            if spec := tool.get("toolSpec"):
                name, schema = spec["name"], spec["inputSchema"]["json"]
                if (
                    name in names
                    or not (spec.get("description", True) and schema.get("type"))
                    or schema.get("properties", True) is None
                ):
                    flags["toolSpec"] = [TOOLS]
                names[name] = valid = is_name[name]
                if not valid:
                    flags[SPEC_NAME] = [TOOLS]
    except WRONG_TYPE:
        flag(flags, TOOLS, "toolSpec", SPEC_NAME)


def _scan_system(system: Any, deep: bool, flags: Flags) -> None:
    try:
        if len(system) and system[0].get("cachePoint") is not None:
            flag(flags, SYSTEM, "cachePoint")
        for block in system:
            text = block.get("text", "other kinds pass")
            if not text or text.isspace():
                flag(flags, SYSTEM, BLANK_SYSTEM, "cachePoint")
            if deep and (len(block) != 1 or ("text" not in block and _holds_null(block))):
                flag(flags, SYSTEM, STORED)
    except WRONG_TYPE:
        flag(flags, SYSTEM, BLANK_SYSTEM, STORED)


def _scan_messages(
    messages: Any, limits: Limits, deep: bool, names: dict[str, bool], flags: Flags
) -> None:
    if not messages:
        flags[EMPTY] = []
    elif not isinstance(messages[0], dict) or messages[0].get("role") != "user":
        flag(flags, 0, OPENING)

    is_id, is_name = limits.is_tool_id, limits.is_call_name
    open_calls: set[str] = set()
    documents: set[str] = set()  # their names
    asked_at, examined = 0, -1
    for index, message in enumerate(messages):
        try:
            role, content = message["role"], message["content"]
            if not len(content):  # len() also keeps us from reading a file or a generator
                flag(flags, index, EMPTY)

            if role == "user":
                for block in content:
                    if deep and len(block) != 1:
                        flag(flags, index, STORED)
                    if (text := block.get("text")) is not None:
                        if not text or text.isspace():
                            flag(flags, index, "text")
                        if open_calls:
                            flag(flags, index, LATE_RESULT)
                    elif (result := block.get("toolResult")) is not None:
                        try:
                            open_calls.remove(result["toolUseId"])
                        except KeyError:
                            flag(flags, index, STRAY)
                        parts = result["content"]
                        if not len(parts):
                            flag(flags, index, "toolResult")
                        for part in parts:
                            if (text := part.get("text")) is not None:
                                if not text or text.isspace():
                                    flag(flags, index, "toolResult", "json")
                            elif not isinstance(value := part.get("json"), dict):
                                _scan_other_part(part, index, documents, flags)
                            elif deep and not is_json(value):
                                flag(flags, index, NOT_JSON)
                            if deep and len(part) != 1:
                                flag(flags, index, STORED)
                        if deep and len(result) != 2 and None in result.values():
                            flag(flags, index, STORED)
                    else:
                        if open_calls:
                            flag(flags, index, LATE_RESULT)
                        if examined != index:
                            examined = index
                            _scan_other_kinds(content, index, _USER_KINDS, deep, documents, flags)
                if open_calls:
                    flag(flags, asked_at, UNANSWERED)
                    open_calls.clear()

            elif role == "assistant":
                if open_calls:
                    flag(flags, asked_at, UNANSWERED)
                    open_calls.clear()
                asked_at = index
                for block in content:
                    if deep and len(block) != 1:
                        flag(flags, index, STORED)
                    if (text := block.get("text")) is not None:
                        if not text or text.isspace():
                            flag(flags, index, "text")
                        if open_calls:
                            flag(flags, index, LATE_TEXT)
                    elif (call := block.get("toolUse")) is not None:
                        call_id, name, value = call["toolUseId"], call["name"], call["input"]
                        if call_id in open_calls:
                            flag(flags, index, REPEATED_CALL, UNANSWERED)
                        open_calls.add(call_id)
                        if not is_id[call_id]:
                            flag(flags, index, CALL_ID)
                        if not isinstance(value, dict):
                            flag(flags, index, CALL_INPUT)
                        if deep and not (len(call) == 3 and is_json(value)):
                            flag(flags, index, NOT_JSON if len(call) == 3 else STORED)
                        if not (names.get(name) or names.setdefault(name, is_name[name])):
                            flag(flags, index, CALL_NAME)
                    elif (reasoning := block.get("reasoningContent")) is not None:
                        if (thought := reasoning.get("reasoningText")) is None:
                            if type(reasoning.get("redactedContent")) is not bytes:
                                flag(flags, index, BLOB, STORED)
                        elif not thought.get("signature"):
                            flag(flags, index, UNSIGNED, *((STORED,) if deep else ()))
                        elif deep and thought["text"] is None:
                            flag(flags, index, STORED)
                        if deep and len(reasoning) != 1:
                            flag(flags, index, BLOB, STORED)
                    elif examined != index:
                        examined = index
                        _scan_other_kinds(content, index, _ASSISTANT_KINDS, deep, documents, flags)

            else:
                flag(flags, index, OTHER_ROLE)
                if deep:
                    flag(flags, index, STORED)
        except WRONG_TYPE:
            flag(flags, index, *FOR_ANY_FAULT)
            flag(flags, asked_at, UNANSWERED)
            open_calls.clear()
    if open_calls:
        flag(flags, asked_at, UNANSWERED)


def _scan_other_kinds(
    content: Any, index: int, seen: tuple[str, ...], deep: bool, documents: set[str], flags: Flags
) -> None:
    previous = has_text = None
    for block in content:
        for kind, body in block.items():
            if body is None:
                flag(flags, index, kind, STORED)
            elif kind == "cachePoint":
                if not can_be_cached(previous) or (deep and _holds_null(block)):
                    flag(flags, index, kind, STORED)
            elif kind in ATTACHMENTS:
                if kind == "document" and has_text is None:
                    has_text = any(map(_says_something, content))
                if not _passes(kind, body, documents, flags) or has_text is False:
                    flag(flags, index, kind, STORED)
            elif kind == "toolResult" and kind not in seen:
                flag(flags, index, *FOR_ANY_FAULT)
            elif kind not in seen:
                flag(flags, index, kind)
                if deep:
                    flag(flags, index, STORED)
            previous = kind


def _scan_other_part(part: Any, index: int, documents: set[str], flags: Flags) -> None:
    for kind, body in part.items():
        if not (kind in ATTACHMENTS and body and _passes(kind, body, documents, flags)):
            break
    else:
        if part:
            return
    flag(flags, index, "toolResult", STORED, *part)


def _passes(kind: str, attachment: Json, documents: set[str], flags: Flags) -> bool:
    flags[SOME_ATTACHMENT] = []
    if kind == "document":
        name = attachment["name"]
        is_new = name not in documents
        documents.add(name)
        if not (is_new and is_document_name(name)):
            return False
    return is_plain_file(kind, attachment)


def _says_something(block: Json) -> bool:
    text = block.get("text") or " "
    return not text.isspace()


def _holds_null(block: Json) -> bool:
    return "cachePoint" not in block or None in block["cachePoint"].values()
