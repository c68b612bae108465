"""The handlers on a client's botocore events. Each fails open."""

from typing import Any, ClassVar

from .._request.blocks import Json
from .._settings import Settings
from . import log
from .call import CONTEXT_KEY, Call
from .lock import LOCK
from .replies import restore_names
from .streams import watch

SERVICE = "bedrock-runtime"
OPERATIONS = ("Converse", "ConverseStream", "CountTokens")


class Hook:
    """One client's entry point. It holds no reference to the client."""

    installed: ClassVar[Settings | None] = None

    def __init__(self, endpoint_url: str) -> None:
        self.endpoint_url = endpoint_url
        self.attached: Settings | None = None

    def repair_request(self, params: Json, model: Any, context: Json, **_: Any) -> None:
        if settings := self.attached or Hook.installed:
            try:
                context[CONTEXT_KEY] = Call(settings, self.endpoint_url, model, params)
            except Exception:
                log.failure("could not repair a request, and sent it as it was")


def hook_of(client: Any) -> Hook:
    hook: Hook | None = getattr(client.meta, CONTEXT_KEY, None)
    if hook is None:
        with LOCK:
            hook = getattr(client.meta, CONTEXT_KEY, None) or _register(client.meta)
    return hook


def _register(meta: Any) -> Hook:
    hook, events = Hook(meta.endpoint_url), meta.events
    for operation in OPERATIONS:
        # Last on the way out and first on the way back, so other handlers see the caller's view.
        events.register_last(f"before-parameter-build.{SERVICE}.{operation}", hook.repair_request)
        events.register(f"needs-retry.{SERVICE}.{operation}", resend_if_healed)
        events.register_first(f"after-call.{SERVICE}.{operation}", finish_call)
        events.register(f"after-call-error.{SERVICE}.{operation}", finish_call)
    setattr(meta, CONTEXT_KEY, hook)
    return hook


def resend_if_healed(request_dict: Json, response: Any, endpoint: Any, **_: Any) -> int | None:
    """Returns the seconds to wait before botocore signs and sends again, or None."""
    try:
        call = request_dict["context"].get(CONTEXT_KEY)
        if call is None or response is None:
            return None
        http_response, parsed = response
        if http_response.status_code >= 300:
            call.http_request = request_dict
            return 0 if call.heal(parsed) else None
        if "stream" in parsed:  # its verdict is its first event
            call.endpoint, call.http_request = endpoint, request_dict
        elif call.trial:
            call.accepted()
    except Exception:
        log.failure("could not answer a rejection")
    return None


def finish_call(context: Json, parsed: Json | None = None, **_: Any) -> None:
    call = context.pop(CONTEXT_KEY, None)
    if call is None:
        return
    try:
        # With no endpoint and no aliases, the reply is a test's stub, and stays the test's own.
        if parsed and "stream" in parsed and (call.endpoint or call.real_names):
            parsed["stream"] = watch(parsed["stream"], call)
            return
        if call.real_names:
            restore_names(parsed, call.real_names)
    except Exception:
        log.failure("could not read a reply")
    if call.repairs:
        call.finish()
