"""Watches a reply stream: heals a rejection in place of its first event, and restores names.

These are proxies, not generators, because tracers check the stream's type. They read nothing
until the caller does.
"""

import weakref
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from botocore.exceptions import EventStreamError

from .._request.blocks import Json
from . import log
from .call import CONTEXT_KEY, Call
from .replies import restore_name_in_event

if TYPE_CHECKING:
    ObjectProxy = Any
else:
    from wrapt import ObjectProxy


def watch(stream: Any, call: Call) -> Any:
    return (_AsyncStream if hasattr(stream, "__aiter__") else _Stream)(stream, call)


class _Watched(ObjectProxy):  # type: ignore[misc]
    __wrapped__: Any

    def __init__(self, stream: Any, call: Call) -> None:
        super().__init__(stream)
        # The call is held only while it can still be resent: until the first event, or close().
        self._self_call: Call | None = call
        self._self_names = call.real_names
        self._self_finish = weakref.finalize(self, call.finish)  # also if nobody ever reads

    def close(self) -> Any:
        self._settle()
        return self.__wrapped__.close()

    def _settle(self) -> None:
        self._self_call = None
        self._self_finish()

    def _see(self, event: Json) -> None:
        try:
            if call := self._self_call:
                call.accepted()
                self._settle()
            if "contentBlockStart" in event:
                restore_name_in_event(event, self._self_names)
        except Exception:
            log.failure("could not read a stream event")

    def _healed(self, error: EventStreamError) -> Call | None:
        """The call, ready to be sent again, if this error has an answer."""
        call = self._self_call
        try:
            if call and call.endpoint and call.heal(error.response):
                call.http_request["context"][CONTEXT_KEY] = call
                return call
        except Exception:
            log.failure("could not answer a rejection")
        return None

    def _switch_to(self, call: Call, response: tuple[Any, Json]) -> None:
        del call.http_request["context"][CONTEXT_KEY]
        http_response, parsed = response
        if http_response.status_code >= 300:
            raise EventStreamError(parsed, call.operation.name) from None
        stream = parsed["stream"]
        for name, value in self.__wrapped__.__dict__.items():  # a tracer keeps its state there
            stream.__dict__.setdefault(name, value)
        self.__wrapped__ = stream


class _Stream(_Watched):
    def __iter__(self) -> Iterator[Json]:
        try:
            while True:
                try:
                    for event in self.__wrapped__:
                        if self._self_call or "contentBlockStart" in event:
                            self._see(event)
                        yield event
                    return
                except EventStreamError as error:
                    if not (call := self._healed(error)):
                        raise
                self.__wrapped__.close()
                self._switch_to(call, call.endpoint.make_request(call.operation, call.http_request))
                if not self._self_call:  # closed from another thread meanwhile
                    self.__wrapped__.close()
                    return
        finally:
            self._settle()


class _AsyncStream(_Watched):
    async def __aiter__(self) -> AsyncIterator[Json]:
        try:
            while True:
                try:
                    async for event in self.__wrapped__:
                        if self._self_call or "contentBlockStart" in event:
                            self._see(event)
                        yield event
                    return
                except EventStreamError as error:
                    if not (call := self._healed(error)):
                        raise
                self.__wrapped__.close()
                response = await call.endpoint.make_request(call.operation, call.http_request)
                self._switch_to(call, response)
                if not self._self_call:  # closed by another task meanwhile
                    self.__wrapped__.close()
                    return
        finally:
            self._settle()

    __anext__ = __aiter__  # aiobotocore's __anext__ is the generator, too
