"""Where the guard sits in one client: around its serializer, and around its endpoint.

The serializer comes right after the `before-parameter-build` event. There the guard sees what all
handlers made of the request, changes none of their dicts, and learns if botocore refuses it. At the
endpoint, each resend is a request of its own, with all of the caller's retry attempts.
"""

from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, ClassVar

from .. import _memory as memory
from .._recent import LOCK
from .._request.values import Json
from .._rules.helpers import pictures
from .._settings import Settings
from .._switch import forget_warnings
from . import log, streams
from .call import Call
from .first_send import Client
from .operations import OPERATIONS
from .replies import restore_names
from .resend import send, send_async

if TYPE_CHECKING:
    ObjectProxy = Any
else:
    from wrapt import ObjectProxy

SERVICE = "bedrock-runtime"
ATTRIBUTE = "_bedrock_guard"  # on a client's `meta`; also the call's key in botocore's dicts


class Hook(Client):
    installed: ClassVar[Settings | None] = None
    attached: Settings | None = None


def hook_of(client: Any) -> Hook:
    with LOCK:
        hook: Hook | None = getattr(client.meta, ATTRIBUTE, None)
        if hook is None:
            hook = Hook(client.meta.endpoint_url, client._serializer)
            # In this order, so that a call already under way is guarded wholly or not at all.
            client._endpoint = _Endpoint(client._endpoint)
            client._serializer = _Serializer(client._serializer, hook)
            setattr(client.meta, ATTRIBUTE, hook)
            hook.events = client.meta.events
    log.say_it_is_on()
    return hook


def forget() -> None:
    """Drop all that outlives a call."""
    streams.report_abandoned()
    for clear in (memory.forget, pictures.forget, log.forget, forget_warnings):
        clear()


class _Serializer(ObjectProxy):  # type: ignore[misc]
    def __init__(self, serializer: Any, hook: Hook) -> None:
        super().__init__(serializer)
        self._self_hook = hook

    def serialize_to_request(self, parameters: Json, operation_model: Any) -> Any:
        hook = self._self_hook
        settings = hook.attached or Hook.installed
        if not settings or operation_model.name not in OPERATIONS:
            return hook.serializer.serialize_to_request(parameters, operation_model)
        if streams.ABANDONED:
            streams.report_abandoned()
        call = Call(hook, settings, operation_model, parameters)
        try:
            http_request = call.serialize()
        except Exception:
            call.finish(succeeded=False)
            raise
        http_request[ATTRIBUTE] = call
        if call.has_repairs and hook.events:
            _listen_for_stubs(hook)
        return http_request


class _Endpoint(ObjectProxy):  # type: ignore[misc]
    def __init__(self, endpoint: Any) -> None:
        super().__init__(endpoint)
        self._self_send = send_async if _is_async(endpoint) else send

    def make_request(self, operation_model: Any, request_dict: Json) -> Any:
        call = request_dict.pop(ATTRIBUTE, None)
        if call is None:
            return self.__wrapped__.make_request(operation_model, request_dict)
        request_dict["context"].pop(ATTRIBUTE, None)
        return self._self_send(call, self.__wrapped__)


def _is_async(endpoint: Any) -> bool:
    return iscoroutinefunction(getattr(endpoint, "close", None))


def _listen_for_stubs(hook: Hook) -> None:
    """A `before-call` handler, such as a Stubber, can answer a call in place of the endpoint.

    Only a call with repairs has anything left to do then, so a client without one has no handlers.
    """
    with LOCK:
        events, hook.events = hook.events, None
        if not events:
            return
        events.register_first("before-call.*.*", _note_call)  # as a Stubber does, but ahead of it
        for name in OPERATIONS:
            events.register_first(f"after-call.{SERVICE}.{name}", _finish_stubbed_call)


def _note_call(params: Json, context: Json, **_: Any) -> None:
    context[ATTRIBUTE] = params.get(ATTRIBUTE)


def _finish_stubbed_call(context: Json, http_response: Any, parsed: Json, **_: Any) -> None:
    if call := context.pop(ATTRIBUTE, None):
        restore_names(parsed, call.real_names)
        call.finish(succeeded=http_response.status_code < 300)
