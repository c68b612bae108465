"""The switches: for every client, for one client, and from the environment.

A program that never makes a Bedrock client loads no more than this.
"""

import inspect
import logging
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from . import __version__
from ._switch import CLEARERS, RULES_VARIABLE, forget, switch, warn_once

if TYPE_CHECKING:
    from ._boto.log import Report

SERVICE = "bedrock-runtime"
_CLIENT_CLASS = "BedrockRuntime"

Mode = Literal["repair", "report"]
OnRepair = Callable[["Report"], object]


class Options(NamedTuple):
    """What install() or attach() was given, and what the variables said at that time."""

    mode: Mode | None
    rules: tuple[tuple[str, str], ...]
    on_repair: OnRepair | None
    rules_variable: str

    @property
    def only_reports(self) -> bool:
        return self.mode == "report"

    def over(self, base: "Options") -> "Options":
        on_repair = base.on_repair if self.on_repair is None else self.on_repair
        rules = (*base.rules, *self.rules)
        return Options(self.mode or base.mode, rules, on_repair, self.rules_variable)


installed: Options | None = None
unsaid: list[str] = []  # a log line that waits for the first call
CLEARERS.append(unsaid.clear)

is_decided = False  # once the guard is installed or uninstalled, the environment leaves it so
_is_watching = False


def install(
    *,
    mode: Mode = "repair",
    rules: Mapping[str, str] | None = None,
    on_repair: OnRepair | None = None,
) -> None:
    """Guard every bedrock-runtime client, old and new. Call it again to change the options."""
    global installed, is_decided
    if switch() == "off":
        return
    options = _checked(mode, rules, on_repair)
    is_decided = True
    from botocore.client import BaseClient

    _require_private_method(BaseClient)
    installed = options
    watch_new_clients()
    _guard_classes_below(BaseClient)
    _say_it_is_on("for every client", options)


def uninstall() -> None:
    """Undo install(), and forget what was learned. Attached clients stay guarded."""
    global installed, is_decided
    installed, is_decided = None, True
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
    options = _checked(mode, rules, on_repair)
    service = getattr(getattr(client, "meta", None), "service_model", None)
    if (name := getattr(service, "service_name", type(client).__name__)) != SERVICE:
        raise TypeError(f"attach() needs a {SERVICE} client, not {name}")
    _require_private_method(client.__class__)
    from ._boto.hook import guard_class, hook_of

    guard_class(client.__class__)
    hook_of(client).attached = options
    _say_it_is_on("for one client", options.over(installed or options))


def install_from_environment() -> None:
    if not is_decided:
        install()


def _checked(
    mode: Mode | None, rules: Mapping[str, str] | None, on_repair: OnRepair | None
) -> Options:
    if mode not in ("repair", "report", None):
        raise ValueError(f"unknown mode {mode!r}; the modes are 'repair' and 'report'")
    if on_repair is not None:
        _check_callback(on_repair)
    pairs: tuple[tuple[str, str], ...] = ()
    if rules is not None:
        from ._plan import checked_timings

        pairs = checked_timings(rules)
    mode = "report" if switch() == "report" else mode
    return Options(mode, pairs, on_repair, os.environ.get(RULES_VARIABLE, ""))


def _check_callback(on_repair: object) -> None:
    if not callable(on_repair):
        raise TypeError(f"on_repair must be callable, not {type(on_repair).__name__}")
    for function in (on_repair, type(on_repair).__call__):
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "on_repair must be a plain function, as nothing awaits it. "
                "To start a coroutine, call asyncio.create_task() from a plain one."
            )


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
        if installed:
            _guard_classes_below(new)
        elif new.__name__ == _CLIENT_CLASS and not is_decided and switch() in ("on", "report"):
            new._bedrock_guard_options = options = _checked("repair", None, None)
            _guard_classes_below(new)
            _say_once_it_is_on("for each new client", options)

    BaseClient.__init_subclass__ = classmethod(on_new_class)  # type: ignore


def _guard_classes_below(top: Any) -> None:
    if top.__name__ == _CLIENT_CLASS:
        try:
            _require_private_method(top)
            from ._boto.hook import guard_class

            guard_class(top)
        except Exception as error:
            warn_once(f"a client is not guarded: {error}")
    for below in top.__subclasses__():
        _guard_classes_below(below)


def _say_it_is_on(where: str, options: Options) -> None:
    logger = logging.getLogger("bedrock_guard")
    line = f"bedrock_guard: version {__version__} is on {where}"
    line = f"{line}, in report mode" if options.only_reports else line
    logger.info(line)
    # BEDROCK_GUARD acts on the import of botocore, before most programs set up their logging.
    is_early = switch() != "unset" and not logger.isEnabledFor(logging.INFO)
    unsaid[:] = [line] if is_early else []


_say_once_it_is_on = cache(_say_it_is_on)  # some programs make a client for each call


def say_what_waits() -> None:
    lines, unsaid[:] = unsaid[:], []
    for line in lines:
        logging.getLogger("bedrock_guard").info(line)
