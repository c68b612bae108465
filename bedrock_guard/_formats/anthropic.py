"""An Anthropic Messages body, as InvokeModel takes it for Claude."""

from typing import Any

from .._request import exact_json
from .._request.blocks import Malformed, Turn
from .._request.format import SYSTEM, Flags, Format, Timing
from .._request.limits import NAME_CHARACTERS, Limits, Pattern, Shape
from .._request.scan import scan
from .._request.values import Json, without
from .anthropic_blocks import read_content, read_tools, write_content
from .anthropic_view import view_of

# No Claude is known to accept these faults, so their rules run whenever a body is read.
AFTER_ANY_ERROR = (
    *("tool-name", "blank-text", "empty-message", "blank-system", "empty-tool-result"),
    *("tool-spec-name", "tool-spec", "tool-use-id", "tool-input", "result-json"),
    *("duplicate-tool-id", "unanswered-call", "results-first", "orphan-result", "misplaced-block"),
    *("image-format", "cache-point", "unsigned-reasoning", "missing-field", "extra-field"),
)
AFTER_THEIR_OWN_ERROR = (
    *("trailing-assistant", "text-after-call", "reasoning-only-turn", "prefill-whitespace"),
    *("lone-surrogate", "stale-reasoning", "unsupported-reasoning", "unsupported-cache"),
    *("cache-limits", "sampling", "result-image", "leading-assistant", "alternating-roles"),
    *("system-role", "max-tokens", "thinking-missing", "reasoning-first", "thinking-type"),
    *("schema-root-union", "image-size", "attachment-count", "document-format"),
    *("refused-attachment", "unsupported-media", "context-overflow", "forced-tool-choice"),
    *("strict-tools", "refused-upload"),
)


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
    accepts = frozenset(Shape)
    limits = Limits(
        is_call_name=Pattern("(?s).{1,200}"),
        is_spec_name=Pattern(f"[{NAME_CHARACTERS}]{{1,128}}"),
        is_tool_id=Pattern(f"[{NAME_CHARACTERS}]+"),
    )
    is_opaque = joins_neighbours = marks_cache_on_blocks = lifts_system_messages = True
    native = ()

    def timing(self, rule: str, usual: Timing) -> Timing | None:
        if rule in AFTER_THEIR_OWN_ERROR:
            return "off" if usual == "off" else "on-rejection"
        return "always" if rule in AFTER_ANY_ERROR else None

    def scan(self, request: Json, deep: bool) -> tuple[Any, Flags]:
        flags: Flags = {}
        view = view_of(request, flags)
        return view["messages"], scan(view, self.limits, False, flags)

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

    def read_list(self, request: Json, position: int) -> Turn:
        path = "system" if position == SYSTEM else "tools"
        content = request.get(path) or []
        blocks = read_content(content, path) if position == SYSTEM else read_tools(content)
        return Turn(None, blocks, path, position, {"content": content})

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
