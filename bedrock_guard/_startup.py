"""Switches the guard on from BEDROCK_GUARD, once the program imports botocore.

This runs as every interpreter starts, so it imports next to nothing, not even typing.
"""

import sys

from ._switch import switch, warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WATCHED = "botocore.client"


def start() -> None:
    """A value that is set by now holds. If there is none, a `.env` file may yet bring one."""
    if (value := switch()) == "off":
        return
    is_set = value != "unset"
    if _WATCHED in sys.modules:
        activate(is_set)
    else:
        sys.meta_path.insert(0, _Finder(is_set))


def activate(is_set: bool) -> None:
    """The program did not ask for this in code, and so must not be stopped by a failure."""
    try:
        from ._api import install_from_environment, watch_new_clients

        (install_from_environment if is_set else watch_new_clients)()
    except Exception as error:
        warn_once(f"the guard is off: {error}")


def initialize_client_plugin(client: object) -> None:
    """botocore calls this for each new client, if BOTOCORE_EXPERIMENTAL__PLUGINS names us."""
    activate(is_set=True)


class _Finder:
    def __init__(self, is_set: bool) -> None:
        self.is_set = is_set
        self.is_asking_others = False  # Python holds its import lock around find_spec

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "Any":
        if name != _WATCHED or self.is_asking_others:
            return None
        self.is_asking_others = True
        try:
            # Not importlib's find_spec, which waits for the parent package, and so can deadlock.
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            specs = (each.find_spec(name, path, target) for each in finders)
            spec: Any = next(filter(None, specs), None)
        finally:
            self.is_asking_others = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self.is_set)
        return spec


class _Loader:
    def __init__(self, loader: "Any", is_set: bool) -> None:
        self._loader = loader
        self._is_set = is_set

    def __getattr__(self, attribute: str) -> "Any":
        return getattr(self._loader, attribute)

    def exec_module(self, module: "Any") -> None:
        if module.__spec__ and module.__spec__.loader is self:
            module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        activate(self._is_set)
