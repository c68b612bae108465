"""The switches: for every client, for one client, and from the environment.

A program that never makes a Bedrock client loads no more than this and the options.
"""

import inspect
from collections.abc import Mapping
from typing import Any

from . import _options
from ._options import SERVICE, Mode, OnRepair, checked, say_it_is_on, say_once_it_is_on
from ._switch import forget, switch, warn_once

_CLIENT_CLASS = "BedrockRuntime"

_is_watching = False


def install(
    *,
    mode: Mode = "repair",
    rules: Mapping[str, str] | None = None,
    on_repair: OnRepair | None = None,
) -> None:
    """Guard every bedrock-runtime client, old and new. Call it again to change the options."""
    if switch() == "off":
        return
    options = checked(mode, rules, on_repair)
    _options.is_decided = True
    from botocore.client import BaseClient

    _require_private_method(BaseClient)
    _options.installed = options
    watch_new_clients()
    _guard_classes_below(BaseClient)
    say_it_is_on("for every client", options)


def uninstall() -> None:
    """Undo install(), and forget what was learned. Attached clients stay guarded."""
    _options.installed, _options.is_decided = None, True
    forget()


def attach(
    client: Any,
    *,
    mode: Mode | None = None,
    rules: Mapping[str, str] | None = None,
    on_repair: OnRepair | None = None,
) -> None:
    """Guard one bedrock-runtime client. These options are laid over those of install()."""
    if switch() == "off":
        return
    options = checked(mode, rules, on_repair)
    service = getattr(getattr(client, "meta", None), "service_model", None)
    if (name := getattr(service, "service_name", type(client).__name__)) != SERVICE:
        raise TypeError(f"attach() needs a {SERVICE} client, not {name}")
    _require_private_method(client.__class__)
    from ._boto.client import guard_class, hook_of

    guard_class(client.__class__)
    hook_of(client).attached = options
    say_it_is_on("for one client", options.over(_options.installed or options))


def install_from_environment() -> None:
    if not _options.is_decided:
        install()


def _require_private_method(client_class: type) -> None:
    if not hasattr(client_class, "_make_api_call"):
        raise RuntimeError(
            "bedrock_guard does not work with this botocore, whose clients have no "
            "_make_api_call. Upgrade bedrock_guard."
        )


def watch_new_clients() -> None:
    """botocore makes a class for each client, and so does aiobotocore."""
    global _is_watching
    if _is_watching:
        return
    from botocore.client import BaseClient

    _is_watching, earlier = True, inspect.getattr_static(BaseClient, "__init_subclass__")

    def on_new_class(new: Any, /, **keywords: Any) -> None:
        earlier.__get__(None, new)(**keywords)
        if _options.installed:
            _guard_classes_below(new)
        elif new.__name__ == _CLIENT_CLASS:
            _guard_if_the_variable_is_set(new)

    BaseClient.__init_subclass__ = classmethod(on_new_class)  # type: ignore


def _guard_if_the_variable_is_set(client_class: Any) -> None:
    if not _options.is_decided and switch() in ("on", "report"):
        client_class._bedrock_guard_options = options = checked("repair", None, None)
        _guard_classes_below(client_class)
        say_once_it_is_on("for each new client", options)


def _guard_classes_below(top: Any) -> None:
    if top.__name__ == _CLIENT_CLASS:
        try:
            _require_private_method(top)
            from ._boto.client import guard_class

            guard_class(top)
        except Exception as error:
            warn_once(f"a client is not guarded: {error}")
    for below in top.__subclasses__():
        _guard_classes_below(below)
