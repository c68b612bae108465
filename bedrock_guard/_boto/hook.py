"""Where the guard sits in a client.

A handler on `before-parameter-build` repairs the request. A base class wraps the whole call, and
after a rejection calls the operation again, so that every handler does its work on each send.
A clean call ends here. Anything more is left to `recovery`, which loads when it is first needed.
"""

import os
import sys
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Event
from typing import TYPE_CHECKING, Any

from .. import _api
from .._request.limits import CONVERSE_LIMITS
from .._request.scan import scan
from .._request.values import Json
from .._shared import CANCELLED, LOCK
from .._switch import warn_once
from .call import OPERATIONS, Call, Result, snapshot

if TYPE_CHECKING:
    _Client = Any
else:
    _Client = object

_EVENT = "before-parameter-build"
_SHORTER_NAME = f"{_EVENT}.{_api.SERVICE}"
_NOT_THE_PROGRAM = ("botocore.", "aiobotocore.", __name__)

_CALL: ContextVar[Call | None] = ContextVar("bedrock_guard", default=None)
_recovery: Any = None  # the module, once it is loaded


def guard_class(client_class: type) -> None:
    """Tracers patch botocore's own base class. With a base of ours, neither removes the other."""
    with LOCK:
        if not issubclass(client_class, _Guarded):
            base = _GuardedAsync if hasattr(client_class, "__aenter__") else _GuardedSync
            client_class.__bases__ = (base, *client_class.__bases__)


def hook_of(client: Any) -> "Hook":
    with LOCK:
        if client._bedrock_guard is None:
            client._bedrock_guard = Hook(client.meta.events, isinstance(client, _GuardedAsync))
        hook: Hook = client._bedrock_guard
    return hook


class Hook:
    """One client's handlers. They do nothing outside a guarded call."""

    def __init__(self, events: Any, is_async: bool) -> None:
        self.attached: _api.Options | None = None
        self._events = events
        repair = self._repair_async if is_async else self._repair
        for name in OPERATIONS:
            events.register_last(f"{_EVENT}.{_api.SERVICE}.{name}", repair)
            events.register_first(f"before-send.{_api.SERVICE}.{name}", self._count)
        # botocore runs a shorter name's handlers later, and a redactor there must still come first.
        events.register_last(_EVENT, self._repair_late_async if is_async else self._repair_late)

    def _repair(self, params: Json, **_: Any) -> None:
        if (call := self._call_to_repair_now()) and _has_work(call, params):
            _recover("repair", call, params)

    async def _repair_async(self, params: Json, **_: Any) -> None:
        if (call := self._call_to_repair_now()) and _has_work(call, params):
            await _recover_off_the_loop("repair", call, params)

    def _repair_late(self, params: Json, model: Any, **_: Any) -> None:
        if (call := self._deferred_call(model.name)) and _has_work(call, params):
            _recover("repair", call, params)

    async def _repair_late_async(self, params: Json, model: Any, **_: Any) -> None:
        if (call := self._deferred_call(model.name)) and _has_work(call, params):
            await _recover_off_the_loop("repair", call, params)

    def _call_to_repair_now(self) -> Call | None:
        if call := self._call():
            call.is_deferred = self._has_later_handlers()
        return call if call and not call.is_deferred else None

    def _deferred_call(self, operation: str) -> Call | None:
        call = self._call()  # a handler may be calling another operation, such as ApplyGuardrail
        return call if call and call.is_deferred and call.name == operation else None

    def _has_later_handlers(self) -> bool:
        """Whether the program has one of its own on a shorter name of the event."""
        try:
            for handler in self._events._emitter._handlers.prefix_search(_SHORTER_NAME):
                if not handler.__module__.startswith(_NOT_THE_PROGRAM):
                    return True
        except Exception:
            return True
        return False

    def _count(self, request: Any, **_: Any) -> None:
        if call := self._call():
            call.sends += 1
            call.http_request = request

    def _call(self) -> Call | None:
        call = _CALL.get()
        return call if call and call.client._bedrock_guard is self else None


def _has_work(call: Call, params: Json) -> bool:
    if call.healing:
        return True
    call.params = snapshot(params)
    if _recovery and _recovery.is_known(call):
        return True
    if call.operation.is_body:
        return False
    if (request := call.converse_request(call.params)) is None:
        return False
    if call.options.rules or call.options.rules_variable:
        return True  # only the rules know what these ask for
    try:
        call.doubts = scan(request, CONVERSE_LIMITS, deep=False)
        return bool(call.doubts)
    except Exception:
        return True  # recovery meets the same failure, and logs it


class _Guarded(_Client):  # type: ignore[misc]
    _bedrock_guard: Hook | None = None
    _bedrock_guard_options: _api.Options | None = None  # from variables that were set late

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        hook_of(self)  # now, so that a handler which is registered last from here on comes later


def _begin(client: Any, name: str, params: Json) -> Call | None:
    if name not in OPERATIONS:
        return None
    hook = client._bedrock_guard or hook_of(client)
    options = _api.installed if _api.is_decided else client._bedrock_guard_options
    if hook.attached:
        options = hook.attached.over(options) if options else hook.attached
    if _api.unsaid:
        _api.say_what_waits()
    return Call(name, params, options, client) if options else None


class _GuardedSync(_Guarded):
    def _make_api_call(self, operation_name: str, api_params: Json) -> Any:
        send = super()._make_api_call
        if not (call := _begin(self, operation_name, api_params)):
            return send(operation_name, api_params)
        while True:
            token = _CALL.set(call)
            try:
                reply = send(operation_name, call.start_attempt())
                call.result = Result(reply, None)
                if (stream := _stream_to_wait_for(call, is_async=False)) is not None:
                    call.result = Result(reply, stream.read_ahead())
            except Exception as error:
                call.result = Result(None, error)
            finally:
                _CALL.reset(token)
            if call.is_clean or not _recover("should_resend", call):
                break
        if call.healing:
            _recovery.report(call)
            _recovery.restore_names(call)
        return call.end()


class _GuardedAsync(_Guarded):
    """The same steps, with the waiting done by the event loop."""

    async def _make_api_call(self, operation_name: str, api_params: Json) -> Any:
        send = super()._make_api_call
        if not (call := _begin(self, operation_name, api_params)):
            return await send(operation_name, api_params)
        while True:
            token = _CALL.set(call)
            try:
                reply = await send(operation_name, call.start_attempt())
                call.result = Result(reply, None)
                if (stream := _stream_to_wait_for(call, is_async=True)) is not None:
                    call.result = Result(reply, await stream.read_ahead())
            except Exception as error:
                call.result = Result(None, error)
            finally:
                _CALL.reset(token)
            if call.is_clean or not await _recover_off_the_loop("should_resend", call):
                break
        if call.healing:
            _recovery.report(call)
            await _recovery.restore_names_async(call)
        return call.end()


def _stream_to_wait_for(call: Call, is_async: bool) -> Any:
    """Put a proxy in the place of the reply's stream. Returns it, unless it is only watched."""
    if not (call.http_request and (key := call.operation.stream_key)):
        return None
    try:
        from .streams import Opening, proxy_for
    except ImportError as error:
        warn_once(f"streams are not watched: {error}")
        return None
    reply, opening = call.result.reply, Opening()
    if (stream := proxy_for(reply.get(key), opening)) is None:
        return None
    reply[key], call.opening = stream, opening
    if hasattr(stream, "__aiter__") == is_async and _should_wait(call, is_async):
        return stream
    call.note_request_id()
    context = copy_context()  # for the log and on_repair, whichever thread reads
    opening.on_error = lambda error: context.run(_on_missed_error, call, error)
    return None


def _should_wait(call: Call, is_async: bool) -> bool:
    if call.options.only_reports:
        return False
    is_blocking = not (is_async or _is_on_a_loop())
    if _recovery or call.options.rules or call.options.rules_variable:
        return bool(_recover("should_wait", call, is_blocking))
    return is_blocking


def _is_on_a_loop() -> bool:
    """Whether a coroutine makes this call, so that waiting would hold up others."""
    for module, ask in (("asyncio", "get_running_loop"), ("trio.lowlevel", "current_task")):
        with suppress(KeyError, AttributeError, RuntimeError):
            getattr(sys.modules[module], ask)()
            return True
    return False


def _on_missed_error(call: Call, error: Exception) -> None:
    if hasattr(error, "response"):  # and not a lost connection, or the stream's end
        _recover("note_missed_error", call, error)


def _recover(step: str, call: Call, *arguments: object) -> Any:
    """Run one step of `recovery`. If that fails, the call goes on as it would without the guard."""
    global _recovery
    try:
        if _recovery is None:
            with LOCK:  # or a thread, or a forked child, could meet a module that is half loaded
                from . import recovery

                _recovery = recovery
        return getattr(_recovery, step)(call, *arguments)
    except Exception as error:
        call.params = call.healing = None
        if _recovery:
            _recovery.log.failure("could not repair a call, and left it as it was")
        else:
            warn_once(f"the rules could not be loaded: {error}")
        return None


async def _recover_off_the_loop(*arguments: Any) -> Any:
    """Shrinking images takes seconds. If the task is cancelled, the thread stops too."""
    import asyncio

    context, is_cancelled = copy_context(), Event()
    context.run(CANCELLED.set, is_cancelled)
    try:
        loop = asyncio.get_running_loop()
        done = loop.run_in_executor(_threads(os.getpid()), context.run, _recover, *arguments)
    except RuntimeError:  # aiobotocore is running on trio, or Python is shutting down
        return _recover(*arguments)
    try:
        return await done
    finally:
        is_cancelled.set()


@cache
def _threads(_process_id: int) -> Any:
    """Not the loop's own, which may all be waiting for this call. A forked child needs new ones."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="bedrock_guard")
