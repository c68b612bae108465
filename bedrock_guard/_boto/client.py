"""The base class that a guarded client gets, which wraps each whole call.

After a rejection it calls the operation again, so that every handler does its work on each send.
The repair itself is made in one of those handlers: see `hook`.
"""

import sys
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from .. import _options
from .._request.values import Json
from .._shared import LOCK
from .._switch import warn_once
from . import lazy
from .call import OPERATIONS, Call, Result
from .hook import CALL, Hook

if TYPE_CHECKING:
    from .streams import Opening

    _Client = Any
else:
    _Client = object


def guard_class(client_class: type) -> None:
    """Give a client's class a base of ours. Tracers patch botocore's, and we leave that be."""
    with LOCK:
        if not issubclass(client_class, _Guarded):
            base = _GuardedAsync if hasattr(client_class, "__aenter__") else _GuardedSync
            client_class.__bases__ = (base, *client_class.__bases__)


def hook_of(client: "_Guarded") -> Hook:
    with LOCK:
        if client._bedrock_guard is None:
            client._bedrock_guard = Hook(client.meta.events, isinstance(client, _GuardedAsync))
        return client._bedrock_guard


class _Guarded(_Client):  # type: ignore[misc]
    _bedrock_guard: Hook | None = None
    _bedrock_guard_options: _options.Options | None = None  # from variables that were set late

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        hook_of(self)  # not at the first call, so that its place among the handlers is fixed


class _GuardedSync(_Guarded):
    def _make_api_call(self, operation_name: str, api_params: Json) -> Any:
        attempt = super()._make_api_call
        if not (call := _begin(self, operation_name, api_params)):
            return attempt(operation_name, api_params)
        while True:
            token = CALL.set(call)
            try:
                reply = attempt(operation_name, call.start_attempt())
                call.result = Result(reply, None)
                if opening := _stream_to_wait_for(call, is_async=False):
                    call.result = Result(reply, opening.read_ahead())
            except Exception as error:
                call.result = Result(None, error)
            finally:
                CALL.reset(token)
            if call.is_clean or not lazy.finish_attempt(call):
                break
        if call.healing:
            from . import log, replies

            log.report(call)
            replies.restore_names(call)
        return call.end()


class _GuardedAsync(_Guarded):
    """The same steps, with the waiting done by the event loop."""

    async def _make_api_call(self, operation_name: str, api_params: Json) -> Any:
        attempt = super()._make_api_call
        if not (call := _begin(self, operation_name, api_params)):
            return await attempt(operation_name, api_params)
        while True:
            token = CALL.set(call)
            try:
                reply = await attempt(operation_name, call.start_attempt())
                call.result = Result(reply, None)
                if opening := _stream_to_wait_for(call, is_async=True):
                    call.result = Result(reply, await opening.read_ahead_async())
            except Exception as error:
                call.result = Result(None, error)
            finally:
                CALL.reset(token)
            if call.is_clean or not await lazy.off_the_loop(lambda: lazy.finish_attempt(call)):
                break
        if call.healing:
            from . import log, replies

            log.report(call)
            await replies.restore_names_async(call)
        return call.end()


def _begin(client: _Guarded, name: str, params: Json) -> Call | None:
    """None if this call is not guarded."""
    if name not in OPERATIONS:
        return None
    hook = client._bedrock_guard or hook_of(client)
    options = _options.installed if _options.is_decided else client._bedrock_guard_options
    if hook.attached:
        options = hook.attached.over(options) if options else hook.attached
    if _options.unsaid:
        _options.log_what_is_unsaid()
    return Call(name, params, options, client) if options else None


def _stream_to_wait_for(call: Call, is_async: bool) -> "Opening | None":
    """Put a proxy in the place of the reply's stream. None if there is none, or it only watches."""
    if not (call.http_request and (key := call.operation.stream_key)):
        return None
    try:
        from .streams import Opening, proxy_for
    except Exception as error:
        warn_once(f"streams are not watched: {error}")
        return None
    opening = Opening(call.result.reply.get(key))
    if (proxy := proxy_for(opening)) is None:
        return None
    call.result.reply[key], call.opening = proxy, opening
    may_wait = hasattr(opening.stream, "__aiter__") == is_async and not call.options.only_reports
    if may_wait and lazy.should_wait(call, is_blocking=not (is_async or _is_on_a_loop())):
        return opening
    call.note_request_id()
    context = copy_context()  # for the log and on_repair, whichever thread reads
    opening.on_error = lambda error: context.run(lazy.note_missed_error, call, error)
    return None


def _is_on_a_loop() -> bool:
    """Whether a coroutine makes this call. Each library raises if not, and neither is imported."""
    with suppress(KeyError, AttributeError, RuntimeError):
        return bool(sys.modules["asyncio"].get_running_loop())
    with suppress(KeyError, AttributeError, RuntimeError):
        return bool(sys.modules["trio"].lowlevel.current_task())
    return False
