"""A bare history: messages as an app stores them, with nothing else of their request."""

from typing import Any

from .values import Json

# It says nothing about tools, so it is not taken to have none.
_UNKNOWN_TOOLS = {
    "tools": [{"toolSpec": {"name": "unknown", "inputSchema": {"json": {"type": "object"}}}}]
}


def history_in(value: Any) -> Any:
    """The messages, if this is a list of them or a dict that holds only that. Or else None."""
    if isinstance(value, dict) and len(value) == 1:
        value = value.get("messages")
    return value if isinstance(value, (list, tuple)) else None


def request_for(history: Any) -> Json:
    return {"messages": history, "toolConfig": _UNKNOWN_TOOLS}


def is_bare_history(request: Json) -> bool:
    return request.get("toolConfig") is _UNKNOWN_TOOLS


def in_the_shape_of(given: Any, request: Json) -> Any:
    """The request's messages, as a list or in a dict."""
    return {"messages": request["messages"]} if isinstance(given, dict) else request["messages"]
