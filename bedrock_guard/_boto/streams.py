"""Watches a reply stream: heals a rejection in place of its first event, and restores names.

The stream's class is swapped for a subclass. So it keeps its type for tracers, which check that,
and claims no protocol that it lacked. Nothing is read until the caller reads.
"""

import atexit
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import Any, Protocol

from botocore.eventstream import EventStream
from botocore.exceptions import EventStreamError

from .._request.values import Json
from .call import Call
from .replies import restore_name_in_event

Response = tuple[Any, Any]  # botocore's: the HTTP response, and what was parsed from it


class Resender(Protocol):
    call: Call

    def until_final(self) -> Response: ...
    def until_final_async(self) -> Awaitable[Response]: ...
    def failed(self, response: Response, is_late: bool) -> Response | None: ...


class _Watch:
    def __init__(self, sender: Resender, key: str) -> None:
        # Held only while the call can still be resent: until the first event, or close().
        self.sender: Resender | None = sender
        self.key = key
        self.real_names: Mapping[str, str] = sender.call.real_names
        # A resend is signed with the caller's context variables, whoever reads the stream.
        self.context = copy_context()

    def settle(self, succeeded: bool) -> None:
        sender, self.sender = self.sender, None
        if sender and sender.call.has_repairs:
            self.context.copy().run(sender.call.finish, succeeded)

    def see(self, event: Json) -> None:
        if self.sender:
            self.settle(succeeded=True)
        if self.real_names:
            restore_name_in_event(event, self.real_names)

    def healed(self, error: EventStreamError) -> Resender:
        """Ready to send again, or else this raises what the caller is to get."""
        sender = self.sender
        if sender is None:
            raise error
        final = self.context.run(sender.failed, (None, error.response), True)
        if final is None:
            return sender
        if final[1] is error.response:
            raise error
        raise EventStreamError(final[1], sender.call.operation.name) from None

    def switch(self, stream: Any, sender: Resender, response: Response) -> bool:
        """Have `stream` read from a new response. False if it was closed meanwhile."""
        http_response, parsed = response
        if http_response is None or http_response.status_code >= 300:
            raise EventStreamError(parsed, sender.call.operation.name) from None
        vars(stream).update(vars(parsed[self.key]))
        self.real_names = sender.call.real_names
        if not self.sender:
            parsed[self.key].close()
        return bool(self.sender)


# Streams that were dropped unread. Their reports wait, as the garbage collector may be holding
# any lock that a callback needs.
ABANDONED: deque[_Watch] = deque()


@atexit.register
def report_abandoned() -> None:
    with suppress(IndexError):
        while True:
            ABANDONED.popleft().settle(succeeded=False)


def watch(parsed: Json, sender: Resender) -> None:
    key = "stream" if "stream" in parsed else "body"
    if isinstance(parsed.get(key), EventStream):
        stream = parsed[key]
        stream._bedrock_guard = _Watch(sender, key)
        stream.__class__ = _watched(stream.__class__)
    else:
        sender.call.finish(succeeded=True)


@cache
def _watched(base: Any) -> type:
    def close(stream: Any) -> Any:
        stream._bedrock_guard.settle(succeeded=False)
        return base.close(stream)

    def abandon(stream: Any) -> None:
        watch = stream._bedrock_guard
        if watch.sender and watch.sender.call.has_repairs:
            ABANDONED.append(watch)

    def read(stream: Any) -> Iterator[Json]:
        watch: _Watch = stream._bedrock_guard
        try:
            while True:
                try:
                    for event in base.__iter__(stream):
                        if watch.sender or watch.real_names:
                            watch.see(event)
                        yield event
                    watch.settle(succeeded=False)  # if it ended with no event at all
                    return
                except EventStreamError as error:
                    sender = watch.healed(error)
                base.close(stream)
                if not watch.switch(stream, sender, watch.context.run(sender.until_final)):
                    return
        except Exception:
            watch.settle(succeeded=False)
            raise

    async def read_async(stream: Any) -> AsyncIterator[Json]:
        from asyncio import ensure_future

        watch: _Watch = stream._bedrock_guard
        try:
            while True:
                try:
                    async for event in base.__aiter__(stream):
                        if watch.sender or watch.real_names:
                            watch.see(event)
                        yield event
                    watch.settle(succeeded=False)  # if it ended with no event at all
                    return
                except EventStreamError as error:
                    sender = watch.healed(error)
                base.close(stream)
                resending: Any = watch.context.run(ensure_future, sender.until_final_async())
                if not watch.switch(stream, sender, await resending):
                    return
        except Exception:
            watch.settle(succeeded=False)
            raise

    methods: dict[str, Callable[..., Any]] = {"close": close, "__del__": abandon}
    methods.update({"__aiter__": read_async} if hasattr(base, "__aiter__") else {"__iter__": read})
    return type(base.__name__, (base,), methods)
