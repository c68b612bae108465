"""What threads share: one lock, a signal to stop, and a dict of bounded size."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Generic, TypeVar

# Re-entrant, because a signal handler can interrupt its holder. A clean call never takes it.
LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):  # or a child could inherit it from a thread that it lacks
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )

# In a thread that works for an async call: set once nobody waits for its result.
CANCELLED: ContextVar[threading.Event | None] = ContextVar("bedrock_guard_cancelled", default=None)

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """Forgets what was put longest ago, once the values weigh more than `capacity`."""

    def __init__(self, capacity: int, weigh: Callable[[Value], int] = lambda _: 1) -> None:
        self._items: OrderedDict[Key, Value] = OrderedDict()
        self._capacity = capacity
        self._weigh = weigh
        self._weight = 0
        self.get = self._items.get

    def __len__(self) -> int:
        return len(self._items)

    def put(self, key: Key, value: Value) -> None:
        with LOCK:
            if key in self._items:
                self._weight -= self._weigh(self._items[key])
            self._items[key] = value  # in place, so that a reader never finds it missing
            self._items.move_to_end(key)
            self._weight += self._weigh(value)
            while self._weight > self._capacity:
                _, oldest = self._items.popitem(last=False)
                self._weight -= self._weigh(oldest)

    def clear(self) -> None:
        with LOCK:
            self._items.clear()
            self._weight = 0
