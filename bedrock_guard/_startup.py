"""Switches the guard on from BEDROCK_GUARD, once the program imports botocore.

This runs as the interpreter starts, so it imports next to nothing.
"""

import os

from . import _imports

VARIABLE = "BEDROCK_GUARD"

_MEANINGS = {
    **dict.fromkeys(("1", "true", "yes", "on"), "on"),
    **dict.fromkeys(("0", "false", "no", "off"), "off"),
    "report": "report",
    "": "unset",
}
_warned: set[str] = set()


def start() -> None:
    if switch() in ("on", "report"):
        _imports.after_import("botocore.client", activate)
        # Watched from now on: its import may be the one that brings botocore in.
        _imports.after_import("aiobotocore.client", activate)


def switch() -> str:
    """What the variable says: "on", "report", "off" or "unset"."""
    value = os.environ.get(VARIABLE, "")
    meaning = _MEANINGS.get(value.strip().lower())
    if meaning is None:
        warn_once(f"ignoring {VARIABLE}={value!r}; the values are {', '.join(_MEANINGS)[:-2]}")
    return meaning or "unset"


def warn_once(message: str) -> None:
    # A log line, because under `-W error` the warnings module would stop the program.
    import logging

    if message not in _warned:
        _warned.add(message)
        logging.getLogger("bedrock_guard").warning("bedrock_guard: %s", message)


forget_warnings = _warned.clear


def activate() -> None:
    """Install for a program that did not ask in code, and so must not be stopped by a failure."""
    try:
        from ._api import install_from_environment

        install_from_environment()
    except Exception as error:
        warn_once(f"the guard is off: {error}")
