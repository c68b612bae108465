"""The one lock. It is held for a few lines at a time, and never on a clean call."""

import os
import threading

# Re-entrant, because a signal handler or the garbage collector can interrupt its holder.
LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):  # or a child could inherit it from a thread that it lacks
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
