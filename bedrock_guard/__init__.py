"""Repairs Amazon Bedrock requests inside boto3."""

# This file runs as the interpreter starts, so it imports nothing, not even typing.
__version__ = "0.4.0"
__all__ = ["Repair", "Report", "attach", "install", "repair", "uninstall"]

_HOMES = {
    "Repair": "_report",
    "Report": "_report",
    "attach": "_api",
    "initialize_client_plugin": "_startup",
    "install": "_api",
    "repair": "_offline",
    "uninstall": "_api",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._api import attach, install, uninstall
    from ._offline import repair
    from ._report import Repair, Report
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "testing":
            return import_module(".testing", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
