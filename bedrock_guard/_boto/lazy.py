"""The way in to `recovery`, which loads the rules, and so is imported only when a call needs it.

If a step there fails, the call goes on as it would without the guard.
"""

import os
from collections.abc import Callable
from contextvars import copy_context
from functools import cache
from threading import Event
from typing import TYPE_CHECKING, TypeVar

from .._request.values import Json
from .._shared import CANCELLED, LOCK
from .._switch import warn_once
from .call import Call

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from . import recovery

Value = TypeVar("Value")

_is_loaded = False


def has_lessons(call: Call) -> bool:
    """Until `recovery` is loaded, nothing can have been learned."""
    return _is_loaded and recovery.has_lessons(call)


def repair(call: Call, params: Json) -> None:
    _safely(call, lambda: recovery.repair(call, params))


def finish_attempt(call: Call) -> bool:
    return bool(_safely(call, lambda: recovery.finish_attempt(call)))


def should_wait(call: Call, is_blocking: bool) -> bool:
    if not (_is_loaded or call.options.sets_rules):
        return is_blocking
    return bool(_safely(call, lambda: recovery.should_wait(call, is_blocking)))


def note_missed_error(call: Call, error: Exception) -> None:
    if hasattr(error, "response"):  # and not a lost connection, or the stream's end
        _safely(call, lambda: recovery.note_missed_error(call, error))


def _safely(call: Call, step: Callable[[], Value]) -> Value | None:
    global _is_loaded, recovery
    try:
        if not _is_loaded:
            with LOCK:  # or a thread, or a forked child, could meet a module that is half loaded
                from . import recovery, replies  # noqa: F401

                _is_loaded = True
        return step()
    except Exception as error:
        call.first_params = call.healing = None
        if _is_loaded:
            from . import log

            log.failure("could not repair a call, and left it as it was")
        else:
            warn_once(f"the rules could not be loaded: {error}")
        return None


async def off_the_loop(step: Callable[[], Value]) -> Value:
    """Shrinking images takes seconds. If the task is cancelled, the thread stops too."""
    import asyncio

    context, is_cancelled = copy_context(), Event()
    context.run(CANCELLED.set, is_cancelled)
    try:
        loop = asyncio.get_running_loop()
        done = loop.run_in_executor(_threads(os.getpid()), lambda: context.run(step))
    except RuntimeError:  # aiobotocore is running on trio, or Python is shutting down
        return step()
    try:
        return await done
    finally:
        is_cancelled.set()


@cache
def _threads(_process_id: int) -> "Executor":
    """Not the loop's own, which may all be waiting for this call. A forked child needs new ones."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="bedrock_guard")
