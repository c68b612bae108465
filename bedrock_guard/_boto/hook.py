"""The handler on `before-parameter-build` that repairs a request. A clean request ends here."""

from contextvars import ContextVar
from typing import Any

from .._options import SERVICE, Options
from .._request.limits import CONVERSE_LIMITS
from .._request.scan import scan
from .._request.values import Json
from . import lazy
from .call import OPERATIONS, Call, snapshot

_EVENT = "before-parameter-build"
_SHORTER_NAME = f"{_EVENT}.{SERVICE}"
_NOT_THE_PROGRAM = ("botocore.", "aiobotocore.", __name__)

CALL: ContextVar[Call | None] = ContextVar("bedrock_guard", default=None)  # the one under way


class Hook:
    """One client's handlers. They do nothing outside a guarded call."""

    def __init__(self, events: Any, is_async: bool) -> None:
        self.attached: Options | None = None
        self._events = events
        repair = self._repair_async if is_async else self._repair
        for name in OPERATIONS:
            events.register_last(f"{_EVENT}.{SERVICE}.{name}", repair)
            events.register_first(f"before-send.{SERVICE}.{name}", self._count)
        # Handlers on a shorter, less specific name run later. A redactor there must still be first.
        events.register_last(_EVENT, self._repair_late_async if is_async else self._repair_late)

    def _repair(self, params: Json, **_: Any) -> None:
        if (call := self._call_to_repair_now()) and _has_work(call, params):
            lazy.repair(call, params)

    async def _repair_async(self, params: Json, **_: Any) -> None:
        if (call := self._call_to_repair_now()) and _has_work(call, params):
            await lazy.off_the_loop(lambda: lazy.repair(call, params))

    def _repair_late(self, params: Json, model: Any, **_: Any) -> None:
        if (call := self._deferred_call(model.name)) and _has_work(call, params):
            lazy.repair(call, params)

    async def _repair_late_async(self, params: Json, model: Any, **_: Any) -> None:
        if (call := self._deferred_call(model.name)) and _has_work(call, params):
            await lazy.off_the_loop(lambda: lazy.repair(call, params))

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
        call = CALL.get()
        return call if call and call.client._bedrock_guard is self else None


def _has_work(call: Call, params: Json) -> bool:
    if call.healing:
        return True
    call.first_params = snapshot(params)
    if lazy.has_lessons(call):
        return True
    if call.operation.is_body:
        return False
    if (request := call.converse_request(call.first_params)) is None:
        return False
    if call.options.sets_rules:
        return True  # only the rules know what these ask for
    try:
        call.doubts = scan(request, CONVERSE_LIMITS, deep=False)
        return bool(call.doubts)
    except Exception:
        return True  # recovery meets the same failure, and logs it
