"""Reaches every client, old and new, by wrapping a method that each call passes through."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from .._recent import LOCK
from .._settings import Settings
from . import log
from .hook import ATTRIBUTE, SERVICE, Hook, forget, hook_of

# Not _make_api_call: tracers wrap that, and peel off the outermost layer when they leave.
METHOD = "_emit_api_params"

_layers: dict[type[Any], Any] = {}


def install(settings: Settings) -> None:
    from botocore.client import BaseClient

    with LOCK:
        _wrap(BaseClient)
        Hook.installed = settings
    log.switched_on("for every client", settings.applies)


def cover_async_clients() -> None:
    # None while the module is still being imported; we are called again when it is done.
    client_class = getattr(sys.modules.get("aiobotocore.client"), "AioBaseClient", None)
    with LOCK:
        if client_class and Hook.installed:
            _wrap(client_class)


def uninstall() -> None:
    with LOCK:
        Hook.installed = None
        for client_class, layer in _layers.items():
            # Under someone else's layer ours stays, and does nothing.
            if inspect.getattr_static(client_class, METHOD, None) is layer:
                setattr(client_class, METHOD, layer.__wrapped__)
    forget()


def _wrap(client_class: type) -> None:
    method = inspect.getattr_static(client_class, METHOD, None)
    if method is None:
        raise RuntimeError(
            f"bedrock_guard cannot reach every client with this botocore: {client_class.__name__} "
            f"has no {METHOD}. Use bedrock_guard.attach(client), or upgrade bedrock_guard."
        )
    ours = _layers.get(client_class)
    if inspect.unwrap(method, stop=lambda layer: layer is ours) is not ours:
        _layers[client_class] = _registering(method)
        setattr(client_class, METHOD, _layers[client_class])


def _registering(method: Callable[..., Any]) -> Callable[..., Any]:
    # Every AWS call passes through here, and wrapt's wrapper takes twice as long.
    @functools.wraps(method, updated=())
    def register_then_call(client: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            meta = client.meta
            if not hasattr(meta, ATTRIBUTE) and meta.service_model.service_name == SERVICE:
                hook_of(client)
        except Exception:
            log.failure("could not hook a client")
        return method(client, *args, **kwargs)

    return register_then_call
