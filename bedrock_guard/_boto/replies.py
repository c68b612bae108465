"""Gives the caller its own tool names back."""

from collections.abc import AsyncIterator, Mapping
from functools import partial
from io import BytesIO
from typing import Any

from botocore.response import StreamingBody

from .._request import exact_json
from .._request.values import Json, dig
from .call import Call


def restore_names(call: Call) -> None:
    if real_names := _restore_what_is_read(call):
        reply = call.result.reply
        data = _new_body(reply, reply["body"].read(), real_names)
        reply["body"] = _BodyInMemory(BytesIO(data), len(data))


async def restore_names_async(call: Call) -> None:
    if real_names := _restore_what_is_read(call):
        import aiobotocore.response as bodies

        reply = call.result.reply
        data = _new_body(reply, await reply["body"].read(), real_names)
        if isinstance(reply["body"], getattr(bodies, "HttpxStreamingBody", ())):
            reply["body"] = bodies.HttpxStreamingBody(_AlreadyReadByHttpx(data))
        else:
            reply["body"] = bodies.StreamingBody(AlreadyRead(data), len(data))


def _restore_what_is_read(call: Call) -> Mapping[str, str]:
    """Returns the names that are still to be restored, in an InvokeModel reply's body."""
    healing, (reply, error) = call.healing, call.result
    if error or not healing or healing.is_sending_own or call.options.only_reports:
        return {}
    if not (real_names := healing.outcome.real_names):
        return {}
    if key := call.operation.stream_key:
        if call.opening:
            call.opening.edit = partial(_restore_in_event, real_names)
        elif call.http_request and isinstance(reply.get(key), (list, tuple)):
            for event in reply[key]:  # a handler has read them all
                _restore_in_event(real_names, event)
        return {}
    for block in dig(reply, "output", "message", "content") or ():
        _restore(dig(block, "toolUse"), real_names)
    return real_names if "body" in reply else {}


def _restore_in_event(real_names: Mapping[str, str], event: Json) -> Json:
    """A handler's generator may yield anything."""
    _restore(dig(event, "contentBlockStart", "start", "toolUse"), real_names)
    if isinstance(data := dig(event, "chunk", "bytes"), bytes) and b"content_block_start" in data:
        event["chunk"]["bytes"] = _restored_json(data, real_names)
    return event


class _BodyInMemory(StreamingBody):
    def set_socket_timeout(self, timeout: float) -> None:
        """There is no socket left to wait for."""


class AlreadyRead:
    """As much of an aiohttp response as aiobotocore's streaming body uses."""

    def __init__(self, data: bytes) -> None:
        self._unread, self._length = BytesIO(data), len(data)

    @property
    def content(self) -> "AlreadyRead":
        return self

    async def read(self, amount: int = -1) -> bytes:
        return self._unread.read(amount)

    def at_eof(self) -> bool:
        return self._unread.tell() == self._length

    def close(self) -> None:
        self._unread.seek(self._length)

    async def __aenter__(self) -> "AlreadyRead":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class _AlreadyReadByHttpx(AlreadyRead):
    """The same for an httpx response."""

    async def aread(self) -> bytes:
        return await self.read()

    async def aiter_raw(self) -> AsyncIterator[bytes]:
        yield await self.read()

    async def aclose(self) -> None:
        self.close()


def _new_body(reply: Json, data: bytes, real_names: Mapping[str, str]) -> bytes:
    data = _restored_json(data, real_names)
    headers = dig(reply, "ResponseMetadata", "HTTPHeaders") or {}
    if "content-length" in headers:
        headers["content-length"] = str(len(data))
    return data


def _restored_json(data: bytes, real_names: Mapping[str, str]) -> bytes:
    """The same bytes, unless they are a message or an event that names an alias."""
    try:
        parsed = exact_json.loads(data)
    except ValueError:
        return data
    blocks = dig(parsed, "content")
    blocks = blocks if isinstance(blocks, list) else [dig(parsed, "content_block")]
    restored = [_restore(b, real_names) for b in blocks if dig(b, "type") == "tool_use"]
    for block in blocks:  # what a tool search has found
        references = dig(block, "content", "tool_references") or ()
        restored += [_restore(each, real_names, "tool_name") for each in references]
    return exact_json.encoded(parsed) if any(restored) else data


def _restore(call: Any, real_names: Mapping[str, str], key: str = "name") -> bool:
    if is_alias := isinstance(alias := dig(call, key), str) and alias in real_names:
        call[key] = real_names[alias]
    return is_alias
