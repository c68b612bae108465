"""The stand-in's state: what it received, and what it will say next."""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from . import frames
from .api_checks import api_errors
from .models import behaviours_of
from .quirks import QUIRKS
from .shapes import Json, Refusal

Content = str | list[Json]


@dataclass(frozen=True)
class Received:
    """One HTTP request. `request` is the parsed body, `error` the text it was refused with."""

    operation: str
    model_id: str
    request: Json
    body: bytes
    headers: dict[str, str]
    error: str | None


class MockBedrock:
    def __init__(self) -> None:
        self.requests: list[Received] = []
        self.endpoint_url: str | None = None
        # Whether a model's own rejection of a stream comes inside a 200, as it can on Bedrock.
        self.reject_in_stream = False
        self.default_reply: Content | Callable[[Received], Content] = "OK"
        self._replies: deque[Content] = deque()
        self._failures: deque[Refusal] = deque()
        self._models: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def reply(self, *replies: Content) -> None:
        """Queue the replies to the next accepted requests: each a text or a list of blocks."""
        self._replies.extend(replies)

    def fail(
        self, message: str, *, code: str = "ValidationException", status: int = 400, times: int = 1
    ) -> None:
        """Refuse the next requests, whatever they hold."""
        self._failures.extend([Refusal(message, code, status, from_model=True)] * times)

    def define_model(self, model_id: str, *, like: str = "", rejects: Iterable[str] = ()) -> None:
        """Give an id or ARN the behaviour of the model `like`, and the named rejections."""
        rejects = list(rejects)
        if unknown := [name for name in rejects if name not in QUIRKS]:
            raise ValueError(f"unknown rejections {unknown}; choose from {', '.join(QUIRKS)}")
        self._models[model_id] = [*(behaviours_of(like) if like else ()), *rejects]

    def judge(self, model_id: str, request: Json) -> Refusal | None:
        """Bedrock's first objection to this wire body."""
        for message in api_errors(model_id, request):
            return Refusal(message)
        behaviours = self._models.get(model_id)
        for name in behaviours_of(model_id) if behaviours is None else behaviours:
            if refusal := QUIRKS[name](request):
                return refusal
        return None

    def serve(
        self, operation: str, model_id: str, body: bytes, headers: dict[str, str]
    ) -> tuple[int, dict[str, str], bytes]:
        request = json.loads(body or "{}")
        conversation = request["input"].get("converse") if operation == "CountTokens" else request
        streaming = operation == "ConverseStream"
        with self._lock:
            refusal = self._failures.popleft() if self._failures else None
            if not refusal and conversation is not None:
                refusal = self.judge(model_id, conversation)
            error = refusal.message if refusal else None
            received = Received(operation, model_id, request, body, headers, error)
            self.requests.append(received)
            replying = not refusal and operation != "CountTokens"
            reply = self._replies.popleft() if replying and self._replies else self.default_reply

        if refusal:
            if streaming and self.reject_in_stream and refusal.from_model and refusal.status == 400:
                return 200, frames.HEADERS, frames.exception(refusal.message)
            return _json(refusal.status, {"message": error}, {"x-amzn-ErrorType": refusal.code})
        input_tokens = len(body) // 4
        if operation == "CountTokens":
            return _json(200, {"inputTokens": input_tokens}, {})
        response = _response(reply(received) if callable(reply) else reply, input_tokens)
        if streaming:
            return 200, frames.HEADERS, frames.stream(response)
        return _json(200, response, {})


def _response(reply: Content, input_tokens: int) -> Json:
    content = [{"text": reply}] if isinstance(reply, str) else reply
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if any("toolUse" in block for block in content) else "end_turn",
        "usage": {"inputTokens": input_tokens, "outputTokens": 1, "totalTokens": input_tokens + 1},
        "metrics": {"latencyMs": 1},
    }


def _json(status: int, body: Any, headers: dict[str, str]) -> tuple[int, dict[str, str], bytes]:
    encoded = json.dumps(body, default=frames.base64_text).encode()
    return status, {"Content-Type": "application/json", **headers}, encoded
