"""When a call waits for its stream. This is a rule so that it can be set like any other."""

from .rule import Changes, Draft, Facts, Rule


@Rule("first-event", "on-rejection", errors=[])
def first_event(draft: Draft, facts: Facts) -> Changes:
    """A stream opens with a rejection in place of its first event.

    To heal that, the call waits for the first event. On an event loop it waits only if the guard
    has changed the request, or if a stream to this model has opened with a rejection within the
    hour. With `always` it waits there too, and with `off` it [never waits](healing.md#streams).
    """
    return ()  # the hook does the waiting, and asks when this rule runs
