"""Switches the guard on from BEDROCK_GUARD, once the program imports botocore.

This runs as the interpreter starts, so it imports next to nothing.
"""

from . import _imports
from ._switch import switch, warn_once


def start() -> None:
    if switch() in ("on", "report"):
        _imports.after_import("botocore.client", activate)
        # Watched from now on: its import may be the one that brings botocore in.
        _imports.after_import("aiobotocore.client", activate)


def activate() -> None:
    """Install for a program that did not ask in code, and so must not be stopped by a failure."""
    try:
        from ._api import install_from_environment

        install_from_environment()
    except Exception as error:
        warn_once(f"the guard is off: {error}")


def initialize_client_plugin(client: object) -> None:
    """botocore calls this for each new client, if BOTOCORE_EXPERIMENTAL__PLUGINS names us."""
    activate()
