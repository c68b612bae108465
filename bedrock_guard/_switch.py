"""What BEDROCK_GUARD says. This loads as the interpreter starts, so it imports next to nothing."""

import os

VARIABLE = "BEDROCK_GUARD"
RULES_VARIABLE = "BEDROCK_GUARD_RULES"

_MEANINGS = {
    **dict.fromkeys(("1", "true", "yes", "on"), "on"),
    **dict.fromkeys(("0", "false", "no", "off"), "off"),
    "report": "report",
    "": "unset",
}
_warned: set[str] = set()

# A module that keeps something between calls adds its way to clear it, when it is first loaded.
CLEARERS = [_warned.clear]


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


def forget() -> None:
    """Drop all that outlives a call."""
    for clear in CLEARERS:
        clear()
