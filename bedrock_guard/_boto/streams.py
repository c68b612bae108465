"""Stands for a reply's stream, to read or to watch its first event, and to edit each one."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import wrapt

from .._request.values import Json

if TYPE_CHECKING:
    _ObjectProxy = Any
else:
    _ObjectProxy = wrapt.ObjectProxy


class Opening:
    """The start of one stream. It is apart from the proxy, whose attributes are the stream's."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.ahead: list[Json | Exception] = []  # the first event, if the caller is still to get it
        self.events: Any = None  # the iterator that it came from
        self.is_over = False  # whether the stream was closed before the caller had begun
        self.on_error: Callable[[Exception], object] | None = None  # until the first event
        self.edit: Callable[[Json], Json] = lambda event: event

    def read_ahead(self) -> Exception | None:
        """An error is also kept. The caller gets it on reading, unless the call is sent again."""
        try:
            self.events = iter(self.stream)
            self.ahead = list(islice(self.events, 1))
        except Exception as error:
            return self._keep(error)
        return None

    async def read_ahead_async(self) -> Exception | None:
        try:
            self.events = aiter(self.stream)
            with suppress(StopAsyncIteration):
                self.ahead = [await anext(self.events)]
        except Exception as error:
            return self._keep(error)
        except BaseException:  # cancelled, so nobody else will close it
            self._close()
            raise
        return None

    def _keep(self, error: Exception) -> Exception:
        self.ahead, self.is_over = [error], True
        self._close()
        return error

    def _close(self) -> None:
        with suppress(AttributeError):  # a handler's wrapper may have no such method
            self.stream.close()

    def take(self) -> Json:
        if isinstance(first := self.ahead.pop(), Exception):
            raise first
        return first

    def pass_on(self, event: Json) -> Json:
        self.on_error = None
        return self.edit(event)

    def fail(self, error: Exception) -> None:
        on_error, self.on_error = self.on_error, None
        if on_error:
            on_error(error)


class Proxy(_ObjectProxy):  # type: ignore[misc]
    def __init__(self, opening: Opening) -> None:
        super().__init__(opening.stream)
        self._self_opening = opening

    def __getattr__(self, name: str) -> Any:
        """These methods are not defined here, so that the proxy has only those of its stream."""
        found = super().__getattr__(name)
        if not (inspect.ismethod(found) or inspect.isbuiltin(found)):
            return found  # such as a mock in a method's place
        if name in ("close", "aclose", "throw", "athrow"):
            return wrapt.FunctionWrapper(found, self._self_end)
        if name in ("send", "asend"):
            return lambda value: self._self_read(partial(found, value))
        return found

    def __enter__(self) -> Any:
        entered = self.__wrapped__.__enter__()
        return self if entered is self.__wrapped__ else entered

    async def __aenter__(self) -> Any:
        entered = await self.__wrapped__.__aenter__()
        return self if entered is self.__wrapped__ else entered

    def __copy__(self) -> "Proxy":
        return self  # a stream's copy reads from the same connection

    def _self_end(self, method: Any, _: object, arguments: Any, keywords: Any) -> Any:
        if self._self_opening.ahead:
            self._self_opening.ahead, self._self_opening.is_over = [], True
        return method(*arguments, **keywords)


class Stream(Proxy):
    def __iter__(self) -> Iterator[Json]:
        opening = self._self_opening
        events, opening.events = opening.events, None
        events = iter(self.__wrapped__) if events is None else events
        with suppress(StopIteration):
            while opening.ahead or not opening.is_over:
                yield self._self_read(events.__next__)

    def _self_read(self, read: Callable[[], Json]) -> Json:
        opening: Opening = self._self_opening
        try:
            return opening.pass_on(opening.take() if opening.ahead else read())
        except Exception as error:
            opening.fail(error)
            raise


class AsyncStream(Proxy):
    """The same steps, with the waiting done by the event loop."""

    async def __aiter__(self) -> AsyncIterator[Json]:
        opening = self._self_opening
        events, opening.events = opening.events, None
        events = aiter(self.__wrapped__) if events is None else events
        with suppress(StopAsyncIteration):
            while opening.ahead or not opening.is_over:
                yield await self._self_read(events.__anext__)

    def __anext__(self) -> Any:
        return self.__aiter__()  # as aiobotocore's own stream does

    async def _self_read(self, read: Callable[[], Awaitable[Json]]) -> Json:
        opening: Opening = self._self_opening
        try:
            return opening.pass_on(opening.take() if opening.ahead else await read())
        except Exception as error:
            opening.fail(error)
            raise


# A handler may have put an iterator, such as a generator, in the stream's place.


class _Iterator(Stream):
    def __iter__(self) -> Iterator[Json]:
        return self

    def __next__(self) -> Json:
        return self._self_read(self.__wrapped__.__next__)


class _AsyncIterator(AsyncStream):
    __iter__ = None  # or wrapt's would make it pass for a plain iterable

    def __aiter__(self) -> AsyncIterator[Json]:
        return self

    def __anext__(self) -> Awaitable[Json]:
        return self._self_read(self.__wrapped__.__anext__)


def proxy_for(opening: Opening) -> Proxy | None:
    """None if a handler has left no stream here, as when it has read it all into a list."""
    stream = opening.stream
    if hasattr(stream, "__aiter__"):
        step = getattr(stream, "__anext__", None)
        is_iterator = step and not inspect.isasyncgenfunction(step)
        return (_AsyncIterator if is_iterator else AsyncStream)(opening)
    if hasattr(stream, "__next__"):
        return _Iterator(opening)
    is_unread = hasattr(stream, "__iter__") and not isinstance(stream, (list, tuple, dict, str))
    return Stream(opening) if is_unread else None
