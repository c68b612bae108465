"""The switches: for every client, for one client, and from the environment."""

from collections.abc import Mapping
from typing import Any, Literal

from . import _imports
from ._settings import OnRepair, settings_for
from ._switch import switch

Mode = Literal["repair", "report"]

_decided = False  # once the guard is installed or uninstalled, the environment leaves it so


def install(
    *,
    mode: Mode = "repair",
    rules: Mapping[str, str] | None = None,
    on_repair: OnRepair | None = None,
) -> None:
    """Guard every bedrock-runtime client, old and new. Call it again to change the options."""
    global _decided
    if switch() == "off":
        return
    settings = settings_for(mode, rules, on_repair)
    _decided = True
    _imports.forget()
    from ._boto import patch

    patch.install(settings)
    _imports.after_import("aiobotocore.client", patch.cover_async_clients)


def uninstall() -> None:
    """Undo install(), and forget what was learned. Attached clients stay guarded."""
    global _decided
    _decided = True
    _imports.forget()
    from ._boto import patch

    patch.uninstall()


def attach(
    client: Any,
    *,
    mode: Mode = "repair",
    rules: Mapping[str, str] | None = None,
    on_repair: OnRepair | None = None,
) -> None:
    """Guard one bedrock-runtime client. For that client, these options win over install()'s."""
    if switch() == "off":
        return
    settings = settings_for(mode, rules, on_repair)
    from ._boto import log
    from ._boto.hook import SERVICE, hook_of

    service = getattr(getattr(client, "meta", None), "service_model", None)
    if (name := getattr(service, "service_name", type(client).__name__)) != SERVICE:
        raise TypeError(f"attach() needs a {SERVICE} client, not {name}")
    hook_of(client).attached = settings
    log.switched_on("for one client", settings.applies)


def install_from_environment() -> None:
    if not _decided:
        install()
