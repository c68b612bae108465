"""Reads a stream's first event inside the call, because a rejection can come in its place.

wrapt's proxy would do, but loading it costs more than a tenth of a cold start.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from .._request.values import Json


class _Proxy:
    """Passes for botocore's stream, or for a tracer's wrapper around that."""

    __slots__ = ("__wrapped__", "_ahead", "_error", "_events", "restore_name")

    def __init__(self, stream: Any) -> None:
        self.__wrapped__ = stream
        self.restore_name: Callable[[Json], Json] = lambda event: event
        self._events: Any = None
        self._ahead: list[Json] = []
        self._error: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __setattr__(self, name: str, value: object) -> None:
        """A tracer that wraps the client's method patches the stream that it gets back."""
        if name in _Proxy.__slots__:
            object.__setattr__(self, name, value)
        else:
            setattr(self.__wrapped__, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.__wrapped__.__class__

    def _close(self) -> None:
        with suppress(AttributeError):  # a handler's wrapper may have no such method
            self.__wrapped__.close()

    def _take_what_was_read(self) -> list[Json]:
        events, error = self._ahead, self._error
        self._ahead, self._error = [], None
        if error:
            raise error
        return events


class Stream(_Proxy):
    def read_ahead(self) -> Exception | None:
        """An error is also kept, and raised when the caller reads."""
        try:
            self._events = iter(self.__wrapped__)
            self._ahead = list(islice(self._events, 1))
        except Exception as error:
            self._error = error
            self._close()
        return self._error

    def __iter__(self) -> Iterator[Json]:
        for events in (self._take_what_was_read(), self._events):
            for event in events:
                yield self.restore_name(event)


class AsyncStream(_Proxy):
    async def read_ahead(self) -> Exception | None:
        try:
            self._events = aiter(self.__wrapped__)
            async for event in self._events:
                self._ahead = [event]
                break
        except Exception as error:
            self._error = error
            self._close()
        except BaseException:  # cancelled, so nobody else will close it
            self._close()
            raise
        return self._error

    async def __aiter__(self) -> AsyncIterator[Json]:
        for event in self._take_what_was_read():
            yield self.restore_name(event)
        async for event in self._events:
            yield self.restore_name(event)
