"""An Anthropic Messages body, as InvokeModel takes it for Claude."""

from typing import Any

from .._request import exact_json
from .._request.blocks import SYSTEM_PROMPT, TOOLS, Malformed, Turn
from .._request.format import Format
from .._request.limits import NAME_CHARACTERS, Limits, Pattern
from .._request.scan import SYSTEM_INDEX, scan
from .._request.values import Json, without
from .anthropic_blocks import read_content, read_tools, write_content
from .anthropic_view import view_of


def is_anthropic_body(body: Any) -> bool:
    return (
        isinstance(body, dict)
        and "anthropic_version" in body
        and isinstance(body.get("messages"), list)
    )


def read_body(body: Any) -> Json | None:
    """The parsed body, or None if it is anything but Anthropic's as JSON text or bytes."""
    if not isinstance(body, (str, bytes, bytearray)):
        return None
    try:
        parsed = exact_json.loads(body)
    except (ValueError, RecursionError):
        return None
    return parsed if is_anthropic_body(parsed) else None


def write_body(request: Json, kind: type) -> Any:
    """JSON as a `str`, `bytes` or `bytearray`."""
    data = exact_json.encoded(request)
    if issubclass(kind, str):
        return data.decode()
    return bytearray(data) if issubclass(kind, bytearray) else data


class _Anthropic(Format):
    is_anthropic = True
    limits = Limits(
        is_call_name=Pattern("(?s).{1,200}"),
        is_spec_name=Pattern(f"[{NAME_CHARACTERS}]{{1,128}}"),
        is_tool_id=Pattern(f"[{NAME_CHARACTERS}]+"),
    )

    def scan(self, request: Json, deep: bool) -> tuple[Any, set[int]]:
        view, doubts = view_of(request)
        return view["messages"], doubts | scan(view, self.limits, deep=False)

    def read_message(self, message: Any, index: int) -> Turn:
        path = f"messages.{index}"
        if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
            raise Malformed(path)
        blocks = read_content(message.get("content"), path + ".content")
        return Turn(message["role"], blocks, path, index, message)

    def write_message(self, turn: Turn) -> Json:
        given = turn.source.get("content")
        content = write_content(turn.blocks, given)
        return turn.source if content is given else {**turn.source, "content": content}

    def read_list(self, request: Json, index: int) -> Turn:
        role, path = (SYSTEM_PROMPT, "system") if index == SYSTEM_INDEX else (TOOLS, "tools")
        content = request.get(path) or []
        blocks = read_tools(content) if role == TOOLS else read_content(content, path)
        return Turn(role, blocks, path, index, {"content": content})

    def write_list(self, request: Json, turn: Turn) -> Json:
        content = write_content(turn.blocks, turn.source["content"])
        if content is turn.source["content"]:
            return request
        return {**request, turn.path: content} if content else without(request, turn.path)

    def preamble(self, request: Json) -> tuple[Any, Any]:
        return request.get("tools"), request.get("system")

    def without_cache_points(self, content: Any) -> list[Any]:
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        return [
            without(block, "cache_control") if "cache_control" in block else block
            for block in content or ()
        ]


ANTHROPIC: Format = _Anthropic()
