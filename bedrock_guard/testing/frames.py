"""Writes a reply in AWS's binary event-stream encoding."""

import json
import struct
from base64 import b64encode
from collections.abc import Iterable, Iterator
from zlib import crc32

from .shapes import Json

HEADERS = {"Content-Type": "application/vnd.amazon.eventstream"}

_STRING_HEADER = 7


def stream(response: Json) -> bytes:
    return b"".join(event(kind, payload) for kind, payload in _events(response))


def chunks(events: Iterable[Json]) -> bytes:
    """For InvokeModel, whose events are the model's own JSON."""
    return b"".join(event("chunk", {"bytes": json.dumps(each).encode()}) for each in events)


def event(kind: str, payload: Json) -> bytes:
    return _frame({":message-type": "event", ":event-type": kind}, payload)


def exception(message: str) -> bytes:
    headers = {":message-type": "exception", ":exception-type": "validationException"}
    return _frame(headers, {"message": message})


def base64_text(blob: bytes) -> str:
    return b64encode(blob).decode()


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(response["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        deltas = [block]
        if call := block.get("toolUse"):
            start = {key: value for key, value in call.items() if key != "input"}
            yield "contentBlockStart", {**at, "start": {"toolUse": start}}
            deltas = [{"toolUse": {"input": json.dumps(call["input"])}}]
        elif reasoning := block.get("reasoningContent", {}).get("reasoningText"):
            deltas = [{"reasoningContent": {key: value}} for key, value in reasoning.items()]
        elif cited := block.get("citationsContent"):
            citations = [{"citation": citation} for citation in cited.get("citations", [])]
            deltas = [*citations, *cited.get("content", [])]
        elif result := block.get("toolResult"):
            start = {key: value for key, value in result.items() if key != "content"}
            yield "contentBlockStart", {**at, "start": {"toolResult": start}}
            deltas = [{"toolResult": result["content"]}]
        for delta in deltas:
            yield "contentBlockDelta", {**at, "delta": delta}
        yield "contentBlockStop", at
    yield "messageStop", {"stopReason": response["stopReason"]}
    yield "metadata", {"usage": response["usage"], "metrics": response["metrics"]}


def _frame(headers: dict[str, str], payload: Json) -> bytes:
    packed = b"".join(
        struct.pack(
            f">B{len(name)}sBH{len(value)}s",
            *(len(name), name.encode(), _STRING_HEADER, len(value), value.encode()),
        )
        for name, value in {**headers, ":content-type": "application/json"}.items()
    )
    body = json.dumps(payload, default=base64_text).encode()
    prelude = struct.pack(">II", len(packed) + len(body) + 16, len(packed))
    frame = prelude + struct.pack(">I", crc32(prelude)) + packed + body
    return frame + struct.pack(">I", crc32(frame))
