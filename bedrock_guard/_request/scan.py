"""The one walk over every request. It repairs nothing: it tells the rules where to look.

Plain text, calls, results, reasoning, images, cache points and tool specs pass. Any other block
is marked under its kind. A mark means "worth a look": only a rule decides that there is a fault.
The loops are flat because a function call per block would double the cost of the guard.
"""

from typing import Any

from .blocks import Json, dig
from .limits import better_image_label, can_be_cached, is_tool_id, is_tool_name

# The positions under each sign. A sign is a block kind, a request field, or one of these:
Marks = dict[str, list[float]]
EMPTY = "a message with no content"
OPENING = "a first message that is not the user's"
UNANSWERED = "calls that the next message does not answer one to one"
REPEATED_CALL = "two calls with one id"
CALL_ID, CALL_NAME, CALL_INPUT = "a call's id", "a call's name", "a call's input"
SPEC_NAME = "a declared tool's name"
STRAY = "a result that the last message did not ask for"
OTHER_ROLE = "a message from neither user nor assistant"
NO_TOOLS = "tool blocks, and perhaps no tools"

# The positions of the two lists that Bedrock reads ahead of the messages.
TOOLS, SYSTEM = -2, -1

_USER_KINDS = ("text", "toolResult")
_ASSISTANT_KINDS = ("text", "toolUse", "reasoningContent")
_WRONG_TYPE = (AttributeError, KeyError, TypeError)
_ANYTHING = (
    *("text", "toolUse", "toolResult", "json", "reasoningContent", "image", "document"),
    *("cachePoint", EMPTY, UNANSWERED, REPEATED_CALL, CALL_ID, CALL_NAME, CALL_INPUT, STRAY),
)


def survey(request: Json) -> Marks:
    marks: Marks = {}
    names: dict[str, bool] = {}  # whether each tool name seen is valid
    if "toolConfig" in request:
        _survey_tools(request["toolConfig"], names, marks)
    if "system" in request:
        _survey_system(request["system"], marks)
    messages = request.get("messages")
    if isinstance(messages, (list, tuple)):
        _survey_messages(messages, names, marks)
    if "toolConfig" not in request and (names or marks.keys() & {"toolUse", STRAY}):
        marks[NO_TOOLS] = []
    return marks


def _mark(marks: Marks, position: int, *signs: str) -> None:
    for sign in signs:
        marks.setdefault(sign, []).append(position)


def _survey_tools(config: Any, names: dict[str, bool], marks: Marks) -> None:
    try:
        tools = config["tools"]
        if not len(tools) or tools[0].get("cachePoint") is not None:
            _mark(marks, TOOLS, "toolSpec", "cachePoint", NO_TOOLS)
        for tool in tools:
            if spec := tool.get("toolSpec"):
                name, schema = spec["name"], spec["inputSchema"]["json"]
                if (
                    name in names
                    or not (spec.get("description", True) and schema.get("type"))
                    or schema.get("properties", True) is None
                ):
                    marks["toolSpec"] = [TOOLS]
                names[name] = valid = is_tool_name(name) is not None
                if not valid:
                    marks[SPEC_NAME] = [TOOLS]
    except _WRONG_TYPE:
        _mark(marks, TOOLS, "toolSpec", SPEC_NAME)


def _survey_system(system: Any, marks: Marks) -> None:
    try:
        if len(system) and system[0].get("cachePoint") is not None:
            _mark(marks, SYSTEM, "cachePoint")
        for block in system:
            text = block.get("text", "other kinds pass")
            if not text or text.isspace():
                _mark(marks, SYSTEM, "system", "cachePoint")
    except _WRONG_TYPE:
        _mark(marks, SYSTEM, "system")


def _survey_messages(messages: Any, names: dict[str, bool], marks: Marks) -> None:
    if not messages:
        marks[EMPTY] = []
    elif not isinstance(messages[0], dict) or messages[0].get("role") != "user":
        _mark(marks, 0, OPENING)

    open_calls: set[str] = set()
    asked_at, examined = 0, -1
    for index, message in enumerate(messages):
        try:
            role, content = message["role"], message["content"]
            if not len(content):  # len() also keeps us from reading a file or a generator
                _mark(marks, index, EMPTY)

            if role == "user":
                for block in content:
                    if (text := block.get("text")) is not None:
                        if not text or text.isspace():
                            _mark(marks, index, "text")
                    elif (result := block.get("toolResult")) is not None:
                        try:
                            open_calls.remove(result["toolUseId"])
                        except KeyError:
                            _mark(marks, index, STRAY)
                        parts = result["content"]
                        if not len(parts):
                            _mark(marks, index, "toolResult")
                        for part in parts:
                            if (text := part.get("text")) is not None:
                                if not text or text.isspace():
                                    _mark(marks, index, "toolResult")
                            elif (image := part.get("image")) is not None:
                                if better_image_label(image):
                                    _mark(marks, index, "image")
                            elif not isinstance(part.get("json"), dict):
                                _mark(marks, index, "toolResult", *part)
                    elif examined != index:
                        examined = index
                        _survey_other_kinds(content, index, _USER_KINDS, marks)
                if open_calls:
                    _mark(marks, asked_at, UNANSWERED)
                    open_calls.clear()

            elif role == "assistant":
                if open_calls:
                    _mark(marks, asked_at, UNANSWERED)
                    open_calls.clear()
                asked_at = index
                for block in content:
                    if (text := block.get("text")) is not None:
                        if not text or text.isspace():
                            _mark(marks, index, "text")
                    elif (call := block.get("toolUse")) is not None:
                        call_id, name = call["toolUseId"], call["name"]
                        if call_id in open_calls:
                            _mark(marks, index, REPEATED_CALL, UNANSWERED)
                        open_calls.add(call_id)
                        if not is_tool_id(call_id):
                            _mark(marks, index, CALL_ID)
                        if not isinstance(call["input"], dict):
                            _mark(marks, index, CALL_INPUT)
                        if not names.get(name):
                            names[name] = is_tool_name(name) is not None
                            if not names[name]:
                                _mark(marks, index, CALL_NAME)
                    elif block.get("reasoningContent") is None and examined != index:
                        examined = index
                        _survey_other_kinds(content, index, _ASSISTANT_KINDS, marks)

            else:
                _mark(marks, index, OTHER_ROLE)
        except _WRONG_TYPE:
            _mark(marks, index, *_ANYTHING)
            _mark(marks, asked_at, UNANSWERED)
            open_calls.clear()
    if open_calls:
        _mark(marks, asked_at, UNANSWERED)


def _survey_other_kinds(content: Any, index: int, seen: tuple[str, ...], marks: Marks) -> None:
    previous = None
    for block in content:
        for kind, body in block.items():
            if kind == "cachePoint":
                if not can_be_cached(previous):
                    _mark(marks, index, kind)
            elif kind in ("image", "guardContent"):
                if better_image_label(body if kind == "image" else dig(body, "image")):
                    _mark(marks, index, "image")
            elif kind == "toolResult" and kind not in seen:
                _mark(marks, index, *_ANYTHING)
            elif kind not in seen or body is None:
                _mark(marks, index, kind)
            previous = kind
