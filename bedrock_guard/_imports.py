"""Calls back once a module is imported. wrapt can too, but is too slow to load at start-up."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_callbacks: "dict[str, Callable[[], None]]" = {}


def after_import(name: str, callback: "Callable[[], None]") -> None:
    """Call back now if the module is loaded, and whenever it loads. One callback to a module."""
    _callbacks[name] = callback
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    if name in sys.modules:
        callback()


def forget() -> None:
    _callbacks.clear()


class _Finder:
    def __init__(self) -> None:
        self.asking_others = False  # Python holds its import lock around find_spec

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name not in _callbacks or self.asking_others:
            return None
        from importlib.util import find_spec

        self.asking_others = True
        try:
            spec: Any = find_spec(name)
        finally:
            self.asking_others = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, name)
        return spec  # type: ignore[no-any-return]


class _Loader:
    def __init__(self, loader: "Any", name: str) -> None:
        self._loader = loader
        self._name = name

    def __getattr__(self, attribute: str) -> "Any":
        return getattr(self._loader, attribute)

    def exec_module(self, module: "ModuleType") -> None:
        if module.__spec__ and module.__spec__.loader is self:  # type: ignore[comparison-overlap]
            module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if callback := _callbacks.get(self._name):
            callback()


_finder = _Finder()
