"""The stand-in's state: what it received, and what it will say next."""

import json
import threading
from base64 import b64decode
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from . import claude_messages, frames
from .api_checks import api_errors
from .claude_checks import body_errors
from .models import behaviours_of
from .quirks import QUIRKS
from .rewording import reworded
from .shapes import FROM_MODEL, Json, Refusal
from .signatures import signed

Content = str | Sequence[Mapping[str, Any]]
Response = tuple[int, dict[str, str], bytes]  # status, headers and body

_STREAMS = ("ConverseStream", "InvokeModelWithResponseStream")


@dataclass(frozen=True)
class Received:
    """One HTTP request. `request` is the parsed body, `error` the text it was refused with."""

    operation: str
    model_id: str
    request: Json
    body: bytes
    headers: dict[str, str]
    error: str | None
    request_id: str = ""


class MockBedrock:
    def __init__(self) -> None:
        self.requests: list[Received] = []
        self.endpoint_url: str | None = None
        # Whether a model's own rejection of a stream comes inside a 200, as it can on Bedrock.
        self.reject_in_stream = False
        # Whether a 400 comes in words that no rule knows, and that name only its subject.
        self.other_words = False
        self.default_reply: Content | Callable[[Received], Content] = "OK"
        self._replies: deque[tuple[Content, str | None]] = deque()
        self._failures: deque[Refusal] = deque()
        self._models: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def reply(self, *replies: Content, stop_reason: str | None = None) -> None:
        """Queue the replies to the next accepted requests: each a text or a list of blocks."""
        self._replies.extend((each, stop_reason) for each in replies)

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

    def judge(self, model_id: str, request: Mapping[str, Any]) -> Refusal | None:
        """Bedrock's first objection to this wire body: Converse's, or an Anthropic one."""
        refusal = self._objection(dict(request), model_id)
        if refusal and refusal.status == 400 and self.other_words:
            return refusal._replace(message=reworded(refusal.message))
        return refusal

    def _objection(self, body: Json, model_id: str) -> Refusal | None:
        behaviours = self._behaviours(model_id)
        if not _is_anthropic(body):
            for message in api_errors(model_id, body, "takes-whitespace" in behaviours):
                return Refusal(message)
            return next(filter(None, (QUIRKS[name](body) for name in behaviours)), None)
        for message in body_errors(body):
            return Refusal(message, from_model=True)
        body = claude_messages.as_converse(body)
        for name in behaviours:
            if name not in claude_messages.ONLY_ON_CONVERSE and (refusal := QUIRKS[name](body)):
                return refusal._replace(message=refusal.message.removeprefix(FROM_MODEL))
        return None

    def serve(
        self, operation: str, model_id: str, body: bytes, headers: dict[str, str]
    ) -> Response:
        request = _parsed(body)
        conversation = _conversation_in(operation, request)
        with self._lock:
            refusal = self._failures.popleft() if self._failures else None
            if not refusal and conversation is not None:
                refusal = self.judge(model_id, conversation)
            error = refusal.message if refusal else None
            received = Received(operation, model_id, request, body, headers, error, str(uuid4()))
            self.requests.append(received)
            replying = not refusal and conversation is not None and operation != "CountTokens"
            queued = self._replies.popleft() if replying and self._replies else None

        if refusal:
            response = self._refuse(refusal, operation)
        elif replying and conversation is not None:
            response = self._answer(received, conversation, *(queued or (self.default_reply, None)))
        elif operation in _STREAMS:
            response = 200, frames.HEADERS, frames.chunks([{}])
        else:
            response = _json(
                200, {"inputTokens": len(body) // 4} if operation == "CountTokens" else {}
            )
        status, reply_headers, data = response
        return status, {**reply_headers, "x-amzn-RequestId": received.request_id}, data

    def _behaviours(self, model_id: str) -> list[str]:
        return self._models[model_id] if model_id in self._models else behaviours_of(model_id)

    def _refuse(self, refusal: Refusal, operation: str) -> Response:
        is_late = self.reject_in_stream and refusal.from_model and refusal.status == 400
        if operation in _STREAMS and is_late:
            return 200, frames.HEADERS, frames.exception(refusal.message)
        return error_response(refusal)

    def _answer(
        self,
        received: Received,
        conversation: Json,
        reply: Content | Callable[[Received], Content],
        stop_reason: str | None,
    ) -> Response:
        reply = reply(received) if callable(reply) else reply
        content = [{"text": reply}] if isinstance(reply, str) else list(map(dict, reply))
        is_claudes = _is_anthropic(conversation)
        if "bound-signature" in self._behaviours(received.model_id):
            seen = claude_messages.as_converse(conversation) if is_claudes else conversation
            content = signed(content, seen)
        response = _response(content, stop_reason, len(received.body) // 4)
        if is_claudes:
            response = claude_messages.message(response, received.model_id)
        if received.operation not in _STREAMS:
            return _json(200, response)
        if is_claudes:
            return 200, frames.HEADERS, frames.chunks(claude_messages.events(response))
        return 200, frames.HEADERS, frames.stream(response)


def error_response(refusal: Refusal) -> Response:
    status, headers, body = _json(refusal.status, {"message": refusal.message})
    return status, {**headers, "x-amzn-ErrorType": refusal.code}, body


def _parsed(body: bytes) -> Json:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _is_anthropic(body: Json) -> bool:
    return "anthropic_version" in body and isinstance(body.get("messages"), list)


def _conversation_in(operation: str, request: Json) -> Json | None:
    """None for a body that the stand-in does not judge, such as an embedding's."""
    if operation.startswith("Converse"):
        return request
    if operation == "CountTokens":
        if "converse" in request["input"]:
            return dict(request["input"]["converse"])
        request = _parsed(b64decode(request["input"]["invokeModel"]["body"]))
    return request if _is_anthropic(request) else None


def _response(content: list[Json], stop_reason: str | None, input_tokens: int) -> Json:
    has_call = any("toolUse" in block or block.get("type") == "tool_use" for block in content)
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": stop_reason or ("tool_use" if has_call else "end_turn"),
        "usage": {"inputTokens": input_tokens, "outputTokens": 1, "totalTokens": input_tokens + 1},
        "metrics": {"latencyMs": 1},
    }


def _json(status: int, body: Any) -> Response:
    encoded = json.dumps(body, default=frames.base64_text).encode()
    return status, {"Content-Type": "application/json"}, encoded
